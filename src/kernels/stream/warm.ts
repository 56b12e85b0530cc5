// What a stream loses when its weights overflow the cache, and how it brings them back before a tick.
import { range, total } from "../../base/lists.ts";
import { ALIGNMENT, isGpu, type Machine } from "../../base/machine.ts";
import { Emitter } from "../emitter.ts";
import { cyclesOf, type Routine, type Step } from "../ir.ts";
import { buffersOf, bytesOf } from "../memory-plan.ts";
import type { Buffer, Placement } from "../storage.ts";
import type { Word } from "./control.ts";

/** The share of the second-level cache to fill with the tick's weights. */
const SHARE = 0.85;
const LINE = ALIGNMENT / 4;
const LINES_PER_CALL = 1024;
const CYCLES_PER_LINE = 4;

const weightsOf = ({ steps }: Routine<Placement>): Buffer[] => buffersOf(steps).filter(({ constant }) => constant);

/** Whether running all of these pushes some of what they use out of the core's own cache. */
export function overflowsCache(routines: readonly Routine<Placement>[], machine: Machine): boolean {
  return total(buffersOf(routines.flatMap(({ steps }) => steps)).map(bytesOf)) > SHARE * machine.caches.l2;
}

/** The estimated cycles of a routine that runs again and again: weights that overflow the cache are fetched each time. */
export function repeatedCycles(routine: Routine<Placement>, machine: Machine): number {
  const fetched = overflowsCache([routine], machine) ? total(weightsOf(routine).map(bytesOf)) : 0;
  return Math.max(cyclesOf(routine.steps), (CYCLES_PER_LINE * fetched) / ALIGNMENT);
}

/** Reads each cache line of the first weights that `tick` needs, in short calls. They must be the first to be linked. */
export function warmWeights(tick: Routine<Placement>, sink: Word, machine: Machine): Step<Placement>[] {
  // Split over threads, they belong in several caches.
  if (tick.steps[0]?.kind === "parallel" || isGpu(machine)) return [];
  const weights = weightsOf(tick);
  const allLines = Math.floor(Math.min(total(weights.map(bytesOf)), SHARE * machine.caches.l2) / ALIGNMENT);
  if (allLines < 2) return [];
  const calls = Math.ceil(allLines / LINES_PER_CALL);
  const lines = Math.floor(allLines / calls);
  const code = new Emitter(1, [
    { dtype: "int32", written: true },
    { dtype: "int32", written: false },
  ]);
  // Backwards, so that what the tick needs first is nearest.
  const [mixed] = code.loop(lines, [code.literal("int32", 0)], (line, [sofar]) => [
    code.apply(
      "xor",
      sofar,
      code.load({ pointer: 1, offset: (lines - 1) * LINE, terms: line ? [[line, -LINE]] : [] }, false),
    ),
  ]);
  code.store({ pointer: 0, offset: 0, terms: [] }, mixed);
  const kernel = code.finish();
  const pass = range(calls).map((i): Step<Placement> => {
    const start = { buffer: weights[0], offset: (calls - 1 - i) * lines * LINE, steps: [], repeats: [] };
    return { kind: "call", kernel, args: [sink, start], cycles: CYCLES_PER_LINE * lines };
  });
  // A cache takes lines that are read only once for a passing stream, and drops them first.
  return [...pass, ...pass];
}
