import { isWasm, type NativeSet, type WasmSet } from "../../src/base/machine.ts";
import { REALS } from "../../src/base/reals.ts";
import type { Emitter } from "../../src/kernels/emitter.ts";
import type { Argument, Step } from "../../src/kernels/ir.ts";
import { openLibrary } from "../../src/runtime/native/library.ts";
import { allocateSession } from "../../src/runtime/native/memory.ts";
import { EXTERNAL_IMPORT, MEMORY_IMPORT, REALS_IMPORT } from "../../src/runtime/wasm/abi.ts";
import { engine } from "../../src/runtime/wasm/engine.ts";
import { printC } from "../../src/targets/c/print.ts";
import { buildLibrary, findToolchain } from "../../src/targets/c/toolchain.ts";
import { printWasm } from "../../src/targets/wasm/print.ts";

export const at = (offset: number, space: Argument["space"] = "memory"): Argument => ({
  space,
  offset,
  steps: [],
  cursors: [],
});

export const callOf = (code: Emitter, ...args: Argument[]): Step => ({
  kind: "call",
  kernel: code.finish(),
  args,
  cycles: 0,
});

export const programOf = (entries: Record<string, Step[]>) => ({
  entries: Object.entries(entries).map(([name, steps]) => ({ name, steps })),
  threads: 1,
});

/** Compiles entry points that have no weights, and gives them zeroed memory. */
export async function loadProgram(
  entries: Record<string, Step[]>,
  set: NativeSet | WasmSet,
  byteLength: number,
  external?: (first: number, second: number, third: number) => number,
) {
  const program = programOf(entries);
  if (!isWasm(set)) {
    const library = openLibrary(await buildLibrary(await findToolchain(), printC(program, set)));
    const { bytes, address } = allocateSession(byteLength);
    const run = (name: string): number => library.func(name, "int32_t", ["void *", "void *"])(0n, address);
    return { bytes, address, run, library };
  }
  const start = 1024;
  const pages = Math.ceil((start + byteLength) / 2 ** 16);
  const memory = new engine.Memory({ initial: pages, maximum: pages });
  const { exports } = await engine.instantiate(await engine.compile(printWasm(program, set)), {
    [MEMORY_IMPORT.module]: { [MEMORY_IMPORT.name]: memory, [EXTERNAL_IMPORT.name]: external },
    [REALS_IMPORT]: REALS,
  });
  const bytes = new Uint8Array(memory.buffer, start, byteLength);
  return { bytes, address: BigInt(start), run: (name: string) => exports[name](start) };
}
