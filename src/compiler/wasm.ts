// The WebAssembly half of `buildProgram`. It needs no tool and no file, so browsers can use it.
import { invariant } from "../base/errors.ts";
import { type InstructionSet, isWasm } from "../base/machine.ts";
import type { Program } from "../kernels/ir.ts";
import type { Artifact } from "../runtime/bundle.ts";
import { printWasm } from "../targets/wasm/print.ts";

/** A shared library or a WebAssembly module, with what it needs in order to run. */
export type BuiltCode = Pick<Artifact, "platform" | "needs" | "code">;

export function buildWasm(program: Program, instructionSet: InstructionSet): BuiltCode {
  invariant(isWasm(instructionSet), "native code needs a toolchain");
  invariant(program.threads === 1 && !program.profile, "WebAssembly has no threads and no clock");
  return { platform: "any", needs: [], code: printWasm(program, instructionSet) };
}
