import { defined, invariant } from "../../base/errors.ts";
import { unique } from "../../base/lists.ts";
import type { WasmSet } from "../../base/machine.ts";
import {
  type Argument,
  allRoutines,
  allSteps,
  callsOf,
  type Kernel,
  type Program,
  type Repeat,
  type Routine,
  type Step,
} from "../../kernels/ir.ts";
import { ENTRIES } from "../../runtime/manifest.ts";
import { EXTERNAL_IMPORT, HEAT, MEMORY_IMPORT, WEIGHTS_ADDRESS } from "../../runtime/wasm/abi.ts";
import { type Code, type DefinedFunction, encodeModule, type ImportedFunction } from "./encoding.ts";
import { access, call, get, i32, Locals, repeatWhile, set, stepped } from "./function.ts";
import { printKernel } from "./kernel.ts";
import { op } from "./opcodes.ts";
import { IMPORTS } from "./scalars.ts";
import { skippable, tierUpRoutine } from "./tier-up.ts";

type NumberOf = (callee: Kernel | Routine) => number;

/** It follows the imports that every module has. */
const EXTERNAL: ImportedFunction = { ...EXTERNAL_IMPORT, parameters: ["i32", "i32", "i32"], results: ["i32"] };

/** The one parameter of a routine. */
const MEMORY = get(0);
const wordAt = (offset: number): Code => access("i32.load", offset, MEMORY);

function placeIn(space: Argument["space"], offset: number): Code {
  if (space === "weights") return i32(WEIGHTS_ADDRESS + offset);
  return op("i32.add", space === "memory" ? MEMORY : wordAt(space.addressAt), i32(offset));
}

function printArgument({ space, offset, steps, cursors }: Argument, counters: ReadonlyMap<Repeat, number>): Code {
  return stepped(placeIn(space, offset), [
    ...steps.map(([repeat, bytes]) => [get(defined(counters.get(repeat))), bytes] as const),
    ...cursors.map(([word, bytes]) => [wordAt(word), bytes] as const),
  ]);
}

function defineRoutine({ steps }: Routine, numberOf: NumberOf): DefinedFunction {
  const frame = new Locals(1);
  const counters = new Map<Repeat, number>();
  const print = (step: Step): Code => {
    invariant(step.kind !== "parallel", "a program for WebAssembly has one thread");
    switch (step.kind) {
      case "call":
        return call(numberOf(step.kernel), ...step.args.map((argument) => printArgument(argument, counters)));
      case "invoke":
        return call(numberOf(step.routine), MEMORY);
      case "times":
        return frame.repeat({ atRunTime: wordAt(step.count.offset) }, step.body.map(print));
      case "while":
        return repeatWhile(access("i32.load", 0, printArgument(step.condition, counters)), step.body.map(print));
      case "external": {
        const words = [0, 8, 16].map((offset) => access("i32.load", offset, printArgument(step.target, counters)));
        return access("i32.store", 0, printArgument(step.result, counters), call(IMPORTS.length, ...words));
      }
      case "repeat": {
        const counter = frame.declare("i32");
        counters.set(step.repeat, counter);
        const pass = [step.body.map(print), set(counter, op("i32.add", get(counter), i32(1)))];
        const count = step.limit ? { atRunTime: wordAt(step.limit.offset) } : step.repeat.count;
        return [set(counter, i32(0)), frame.repeat(count, pass)];
      }
    }
  };
  return frame.finish(skippable(steps.map(print)));
}

function defineKernel(kernel: Kernel, relaxed: boolean): DefinedFunction {
  const frame = new Locals(kernel.pointers.length);
  return frame.finish(skippable(printKernel(frame, kernel, relaxed)));
}

function defineEntry(routine: Routine, numberOf: NumberOf): DefinedFunction {
  // With no other thread to hand its work to, that entry always does it at once, and says so.
  const status = routine.name === ENTRIES.prepareInBackground ? i32(-1) : wordAt(0);
  const code = [access("i32.store", 0, MEMORY, i32(0)), call(numberOf(routine), MEMORY), status];
  return { ...new Locals(1).finish(code, ["i32"]), exportedAs: routine.name };
}

/** Prints a program as a binary module. Nothing in it comes from a model's names or weights. */
export function printWasm({ entries }: Program, instructionSet: WasmSet): Uint8Array {
  const routines = allRoutines(entries);
  const kernels = unique(routines.flatMap(({ steps }) => callsOf(steps)).map(({ kernel }) => kernel));
  const callsOut = routines.some(({ steps }) => allSteps(steps).some(({ kind }) => kind === "external"));
  const imports = callsOut ? [...IMPORTS, EXTERNAL] : IMPORTS;
  const numbers = new Map([...kernels, ...routines].map((callee, i) => [callee, imports.length + i]));
  const numberOf: NumberOf = (callee) => defined(numbers.get(callee));
  const inner = [
    ...kernels.map((kernel) => defineKernel(kernel, instructionSet === "wasm-relaxed")),
    ...routines.map((routine) => defineRoutine(routine, numberOf)),
  ];
  return encodeModule({
    memory: MEMORY_IMPORT,
    imports,
    functions: [
      ...inner,
      ...entries.map((entry) => defineEntry(entry, numberOf)),
      { ...tierUpRoutine(inner, imports.length), exportedAs: HEAT },
    ],
  });
}
