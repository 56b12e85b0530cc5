// The last step of every build: from a linked program to code. It knows nothing of models.
import { defined } from "../base/errors.ts";
import { unique } from "../base/lists.ts";
import { INSTRUCTION_SETS, isWasm } from "../base/machine.ts";
import type { Program } from "../kernels/ir.ts";
import { HOST_PLATFORM, hostCpu, hostFeatures } from "../runtime/host.ts";
import { printC } from "../targets/c/print.ts";
import { buildLibrary, widensInstructionSet } from "../targets/c/toolchain.ts";
import type { Backend } from "./backend.ts";
import { type Cache, digest, entryName } from "./cache.ts";
import { translateCuda } from "./cuda.ts";
import { type BuiltCode, buildWasm } from "./wasm.ts";

export interface BuiltProgram extends BuiltCode {
  /** The name of native code in the cache. WebAssembly has none: finding its entry would take as long as printing it. */
  readonly library?: string;
}

/** Builds a program for any backend. The C compiler runs only if the cache lacks a library of the same C. */
export async function buildProgram(program: Program, backend: Backend, cache?: Cache): Promise<BuiltProgram> {
  const { toolchain } = backend;
  const { instructionSet } = backend.machine;
  if (!toolchain || isWasm(instructionSet)) return buildWasm(program, instructionSet);

  const { sources, flags: ownFlags } =
    instructionSet === "cuda"
      ? await translateCuda(program, defined(backend.nvrtc), cache)
      : printC(program, instructionSet);
  // Whoever calls `predict` says how many threads it takes.
  const flags = unique([...ownFlags, ...(program.series?.block ? ["-pthread"] : [])]);
  const library = entryName(digest(JSON.stringify([flags, toolchain, hostCpu()]), ...sources), "so");
  const cached = await cache?.read(library);
  const code = cached ?? (await buildLibrary(toolchain, { sources, flags }));
  if (!cached) await cache?.write(library, code);
  const widened = toolchain.platform === HOST_PLATFORM && widensInstructionSet(toolchain);
  const needs = unique([...INSTRUCTION_SETS[instructionSet].features, ...(widened ? hostFeatures() : [])]);
  return { platform: toolchain.platform, needs, code, library };
}
