// What bundlers take for "pretick/runtime".
import { decodeBundle } from "../runtime/bundle.ts";
import { choose } from "../runtime/choose.ts";
import type { ModelSource } from "../runtime/files.ts";
import { Model } from "../runtime/model.ts";
import { checkAgainst, LOAD_RULES, type LoadOptions } from "../runtime/options.ts";
import { WasmExecutable } from "../runtime/wasm/executable.ts";
import { readSource } from "./fetch.ts";

export { PretickError } from "../base/errors.ts";

export async function load(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  checkAgainst(LOAD_RULES, options);
  const artifact = choose(await readSource(source, decodeBundle), options, () => "is native, and a browser needs wasm");
  return new Model(await WasmExecutable.load(artifact));
}
