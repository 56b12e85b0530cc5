// Simplifies views of merges and concatenations, for the builder's normal form.
import { getOrAdd, range } from "../base/lists.ts";
import { type Shape, sizeOf } from "../base/tensor.ts";
import { type Affine, compose, type IndexMap, mapKey, reach, rebase, unflatten, wholeBox } from "./index-map.ts";
import { baseOf, mapOf, type Node, type NodeOf } from "./node.ts";

/** A view that has not been made a node yet. */
export interface PendingView {
  readonly source: Node;
  readonly map: IndexMap;
}

/** Cuts a per-axis list into a merge's groups. */
export function runsOf<T>(list: readonly T[], groups: readonly number[]): T[][] {
  let next = 0;
  return groups.map((count) => range(count).map(() => list[next++]));
}

const knownStarts = new WeakMap<Node, readonly number[]>();

/** Where each part of a concatenation starts along its axis. Remembered, since each of thousands of parts may ask. */
export function partStarts(concat: NodeOf<"concat">): readonly number[] {
  return getOrAdd(knownStarts, concat, () => {
    let end = 0;
    return concat.inputs.map(({ shape }) => {
      end += shape[concat.axis];
      return end - shape[concat.axis];
    });
  });
}

/** The last part that starts at or before `index`. */
function partAt(starts: readonly number[], index: number): number {
  let low = 0;
  let high = starts.length - 1;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (starts[middle] <= index) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** The same elements, found one node nearer to where they are computed. */
export function lookThrough({ source, map }: PendingView): PendingView | undefined {
  const [operand] = source.inputs;
  if (source.op === "view") return { source: operand, map: compose(source.map, map) };
  if (source.op === "merge") {
    const digits = runsOf(operand.shape, source.groups).map((run, k) => unflatten(map.coordinates[k], map.shape, run));
    if (digits.every((run) => run !== undefined))
      return { source: operand, map: { ...map, coordinates: digits.flat() } };
  }
  if (source.op === "concat") {
    const { axis, inputs, shape } = source;
    const [first, end] = reach(map.coordinates[axis], wholeBox(map.shape));
    const starts = partStarts(source);
    const part = partAt(starts, first);
    if (end <= starts[part] + inputs[part].shape[axis])
      return { source: inputs[part], map: rebase(map, shape.map(() => 0).with(axis, starts[part])) };
  }
  return undefined;
}

/** A merge is a mere view of `baseOf(x)` where it rejoins axes that already step through it evenly. */
export function mergeAsView(x: Node, groups: readonly number[]): IndexMap | undefined {
  const extents = runsOf(x.shape, groups);
  const evenStep = (steps: readonly number[], run: Shape): number => {
    const step = steps[run.findLastIndex((extent) => extent > 1)] ?? 0;
    return run.every((extent, i) => extent === 1 || steps[i] === step * sizeOf(run.slice(i + 1))) ? step : Number.NaN;
  };
  const coordinates = mapOf(x).coordinates.map(({ offset, steps }) => ({
    offset,
    steps: runsOf(steps, groups).map((run, k) => evenStep(run, extents[k])),
  }));
  return coordinates.some(({ steps }) => steps.some(Number.isNaN))
    ? undefined
    : { shape: extents.map(sizeOf), coordinates };
}

/** Rejoins neighbouring parts of a concatenation that are consecutive slices of one tensor. */
export function joinAdjacentSlices(parts: readonly Node[], axis: number): PendingView[] {
  const joined: PendingView[] = [];
  for (const part of parts) {
    const source = baseOf(part);
    const map = mapOf(part);
    const last = joined.at(-1);
    const longer = last?.source === source ? continuation(last.map, map, axis) : undefined;
    if (longer) joined.pop();
    joined.push({ source, map: longer ?? map });
  }
  return joined;
}

function continuation(head: IndexMap, tail: IndexMap, axis: number): IndexMap | undefined {
  const length = head.shape[axis];
  const coordinates = head.coordinates.map(({ offset, steps }, i): Affine => {
    return { offset, steps: length > 1 ? steps : steps.with(axis, tail.coordinates[i].offset - offset) };
  });
  const expected = coordinates.map(({ offset, steps }) => ({
    offset: offset + length * steps[axis],
    steps: tail.shape[axis] > 1 ? steps : steps.with(axis, 0),
  }));
  if (mapKey({ shape: tail.shape, coordinates: expected }) !== mapKey(tail)) return undefined;
  return { shape: head.shape.with(axis, length + tail.shape[axis]), coordinates };
}
