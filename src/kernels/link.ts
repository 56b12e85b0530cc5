import { defined, PretickError } from "../base/errors.ts";
import { getOrAdd, unique } from "../base/lists.ts";
import { ALIGNMENT } from "../base/machine.ts";
import { bytesPer } from "../base/tensor.ts";
import { type Argument, allRoutines, type Routine, type Step } from "./ir.ts";
import { buffersOf, placeInOrder, planScratch, sharedBuffers } from "./memory-plan.ts";
import { type Buffer, isWeights, type Placement } from "./storage.ts";

/** Vector loads may run this far past the last tensor. */
const SLACK = 2 * ALIGNMENT;
/** Memory and weights are each one JavaScript buffer, and kernels index them with 32-bit displacements. */
const MAX_BYTES = 2 ** 31;

function withSlack(bytes: number, what: string): number {
  if (bytes + SLACK > MAX_BYTES)
    throw new PretickError(`${what} would take ${bytes} bytes, and the limit is ${MAX_BYTES}`);
  return bytes + SLACK;
}

export interface LinkedWeights {
  /** The constants. Given weights follow them, up to `byteLength`. */
  readonly bytes: Uint8Array;
  readonly byteLength: number;
  readonly offsets: ReadonlyMap<Buffer, number>;
}

/** Weights lie in the order of their first use, so that a run reads them front to back. */
export function linkWeights(routines: readonly Routine<Placement>[]): LinkedWeights {
  const offsets = new Map<Buffer, number>();
  const buffers = unique(allRoutines(routines).flatMap(({ steps }) => buffersOf(steps)));
  const [constants, given] = [buffers.filter(({ constant }) => constant), buffers.filter((buffer) => buffer.given)];
  const end = placeInOrder(constants, offsets);
  const byteLength = withSlack(placeInOrder(given, offsets, end), "this model's weights");
  const bytes = new Uint8Array(given.length > 0 ? end : byteLength);
  for (const buffer of constants) {
    const { data } = defined(buffer.constant);
    bytes.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), offsets.get(buffer));
  }
  return { bytes, byteLength, offsets };
}

export interface LinkedMemory {
  readonly entries: readonly Routine[];
  readonly bytes: number;
  offsetOf(placement: Placement): number;
}

/**
 * Lays out the memory that `entries` work on. First come the buffers that keep their contents: those given, and any that
 * two routines share. All routines share the scratch memory after them.
 */
export function linkMemory(
  entries: readonly Routine<Placement>[],
  given: readonly Buffer[],
  weights: LinkedWeights,
  threads: number,
): LinkedMemory {
  const routines = allRoutines(entries);
  const shared = sharedBuffers(routines.map(({ steps }) => steps)).filter((buffer) => !isWeights(buffer));
  // With threads, what a load reads past its tensor must not be something that another thread is writing.
  const gap = threads > 1 ? ALIGNMENT : 0;
  const offsets = new Map(weights.offsets);
  const scratchStart = placeInOrder(unique([...given, ...shared]), offsets, 0, gap);
  const plans = routines.map(({ steps }) => planScratch(steps, (buffer) => !offsets.has(buffer), scratchStart, gap));
  for (const plan of plans) for (const [buffer, offset] of plan.offsets) offsets.set(buffer, offset);

  const offsetOf = ({ buffer, offset }: Placement): number =>
    defined(offsets.get(buffer), "a buffer's offset") + offset * bytesPer(buffer.dtype);
  const argument = (placement: Placement): Argument => {
    const { buffer, repeats, cursors = [] } = placement;
    return {
      space: isWeights(buffer) ? "weights" : "memory",
      offset: offsetOf(placement),
      steps: repeats.map(([repeat, step]) => [repeat, step * bytesPer(buffer.dtype)]),
      cursors: cursors.map(([word, step]) => [offsetOf(word), step * bytesPer(buffer.dtype)]),
    };
  };
  const resolved = new Map<Routine<Placement>, Routine>();
  const resolveRoutine = (routine: Routine<Placement>): Routine =>
    getOrAdd(resolved, routine, () => ({ ...routine, steps: routine.steps.map(resolve) }));
  const resolve = (step: Step<Placement>): Step => {
    switch (step.kind) {
      case "call":
        return { ...step, args: step.args.map(argument) };
      case "repeat":
        return { ...step, limit: step.limit && argument(step.limit), body: step.body.map(resolve) };
      case "times":
        return { ...step, count: argument(step.count), body: step.body.map(resolve) };
      case "while":
        return { ...step, condition: argument(step.condition), body: step.body.map(resolve) };
      case "external":
        return { ...step, target: argument(step.target), result: argument(step.result) };
      case "parallel":
        return {
          ...step,
          lanes: step.lanes.map((tasks) => tasks.map((task) => ({ ...task, steps: task.steps.map(resolve) }))),
        };
      case "invoke":
        return { ...step, routine: resolveRoutine(step.routine) };
    }
  };
  const bytes = withSlack(Math.max(...plans.map(({ end }) => end)), "a session or stream of this model");
  return { entries: entries.map(resolveRoutine), bytes, offsetOf };
}
