// What bundlers take for "pretick".

import { PretickError } from "../base/errors.ts";
import { isWasm, MODEST_CACHES } from "../base/machine.ts";
import { type CompileOptions, checkOptions, instructionSetFor } from "../compiler/options.ts";
import { readGraph, snapshotIdentity } from "../compiler/read.ts";
import { assemble } from "../compiler/translate.ts";
import { buildWasm } from "../compiler/wasm.ts";
import type { ModelSource } from "../runtime/files.ts";
import { Model } from "../runtime/model.ts";
import { requireWasmSet } from "../runtime/wasm/engine.ts";
import { WasmExecutable } from "../runtime/wasm/executable.ts";
import { readSource } from "./fetch.ts";

export * from "./runtime.ts";

function readExternal(location: string): never {
  throw new PretickError(`the model keeps weights in ${JSON.stringify(location)}: for a browser, build a wasm bundle`);
}

export async function compile(source: ModelSource, options: CompileOptions = {}): Promise<Model> {
  checkOptions(options);
  const wanted = instructionSetFor(options);
  if (options.backend === "native" || (wanted && !isWasm(wanted)))
    throw new PretickError('a browser cannot run native code: its only backend is "wasm"');
  if (options.tune) throw new PretickError("tuning times native code, which a browser cannot run");
  const machine = { instructionSet: requireWasmSet(wanted), caches: MODEST_CACHES };
  const { bytes, graph } = await readSource(source, (bytes) => ({
    bytes,
    graph: readGraph({ bytes, readExternal }, options),
  }));
  const identity = await snapshotIdentity([bytes], graph, options);
  const { program, weights, manifest } = assemble({ ...graph, identity }, { ...options, machine });
  return new Model(await WasmExecutable.load({ ...buildWasm(program, machine.instructionSet), weights, manifest }));
}
