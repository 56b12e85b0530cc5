import { roundUp, unique } from "../base/lists.ts";
import { ALIGNMENT } from "../base/machine.ts";
import { bytesPer } from "../base/tensor.ts";
import { callsOf, type Step, type Task } from "./ir.ts";
import type { Buffer, Placement } from "./storage.ts";

export const bytesOf = ({ dtype, size }: Buffer): number => roundUp(size * bytesPer(dtype), ALIGNMENT);

export const buffersOf = (steps: readonly Step<Placement>[]): Buffer[] =>
  unique(callsOf(steps).flatMap(({ args }) => args.map(({ buffer }) => buffer)));

/** The buffers that more than one of these lists of steps uses. */
export function sharedBuffers(lists: readonly (readonly Step<Placement>[])[]): Buffer[] {
  const seen = new Set<Buffer>();
  return unique(lists.flatMap(buffersOf).filter((buffer) => seen.size === seen.add(buffer).size));
}

/** Puts buffers one after another, `gap` bytes apart. Returns where the last one ends. */
export function placeInOrder(buffers: readonly Buffer[], offsets: Map<Buffer, number>, start = 0, gap = 0): number {
  return buffers.reduce((offset, buffer) => {
    offsets.set(buffer, offset);
    return offset + bytesOf(buffer) + gap;
  }, start);
}

export interface MemoryPlan {
  readonly offsets: ReadonlyMap<Buffer, number>;
  readonly end: number;
}

/** When each buffer is first and last needed, in order of first need. One that a scan only borrows lives through all of it. */
function lifetimes(steps: readonly Step<Placement>[]): Map<Buffer, { first: number; last: number }> {
  const lives = new Map<Buffer, { first: number; last: number }>();
  let now = 0;
  const walk = (block: readonly Step<Placement>[], depth: number): Buffer[] =>
    block.flatMap((step) => {
      // Only conditions have scratch memory inside them: loops over it are `repeat`s.
      if (step.kind === "times") return walk(step.body, depth);
      const first = step.kind === "call" && step.joinsPhase ? now - 1 : now++;
      const used =
        step.kind === "repeat"
          ? walk(step.body, depth + 1).filter((buffer) => buffer.depth <= depth)
          : buffersOf([step]);
      for (const buffer of used)
        lives.set(buffer, { first: Math.min(first, lives.get(buffer)?.first ?? first), last: now - 1 });
      return used;
    });
  walk(steps, 0);
  return new Map([...lives].sort(([, a], [, b]) => a.first - b.first));
}

/** Gives each scratch buffer the lowest free offset from `start` on, so that kernels keep reusing the same warm memory. */
export function planScratch(
  steps: readonly Step<Placement>[],
  isScratch: (buffer: Buffer) => boolean,
  start: number,
  gap: number,
): MemoryPlan {
  const [only] = steps;
  return only?.kind === "parallel"
    ? planLanes(only.lanes, isScratch, start, gap)
    : planInOrder(steps, isScratch, start, gap);
}

/** Threads run in no fixed order, so each reuses only its own memory, and what two of them touch is never reused. */
function planLanes(
  lanes: readonly (readonly Task<Placement>[])[],
  isScratch: (buffer: Buffer) => boolean,
  start: number,
  gap: number,
): MemoryPlan {
  const lists = lanes.map((tasks) => tasks.flatMap(({ steps }) => steps));
  const offsets = new Map<Buffer, number>();
  let end = placeInOrder(sharedBuffers(lists).filter(isScratch), offsets, start, gap);
  for (const steps of lists) {
    const plan = planInOrder(steps, (buffer) => isScratch(buffer) && !offsets.has(buffer), end, gap);
    for (const [buffer, offset] of plan.offsets) offsets.set(buffer, offset);
    end = plan.end;
  }
  return { offsets, end };
}

function planInOrder(
  steps: readonly Step<Placement>[],
  isScratch: (buffer: Buffer) => boolean,
  start: number,
  gap: number,
): MemoryPlan {
  const offsets = new Map<Buffer, number>();
  let live: { from: number; to: number; last: number }[] = [];
  let end = start;
  for (const [buffer, { first, last }] of lifetimes(steps)) {
    if (!isScratch(buffer)) continue;
    live = live.filter((other) => other.last >= first);
    const bytes = bytesOf(buffer) + gap;
    const gapStart = (i: number): number => live[i - 1]?.to ?? start;
    const hole = live.findIndex((other, i) => other.from - gapStart(i) >= bytes);
    const slot = hole < 0 ? live.length : hole;
    const from = gapStart(slot);
    live.splice(slot, 0, { from, to: from + bytes, last });
    offsets.set(buffer, from);
    end = Math.max(end, from + bytes);
  }
  return { offsets, end };
}
