// Computes a rectangular part of a node from parts of its operands.
import { sizeOf } from "../base/tensor.ts";
import { type Box, boxMap, type IndexMap, type Interval, wholeBox, withTrailingAxes } from "./index-map.ts";
import { applyRule, type Node, type NodeOf, type Rules, trailingAxes } from "./node.ts";
import type { Ops } from "./ops.ts";
import { partStarts, runsOf } from "./view-algebra.ts";

/** Supplies `operand` as seen through `map`. */
export type Fetch = (operand: Node, map: IndexMap) => Node;

const itself = (node: Node, box: Box, ops: Ops): Node => ops.view(node, boxMap(box));

/** All of an operand's trailing axes, for each index in the box. */
function pointwise(node: Node, box: Box, ops: Ops, fetch: Fetch): Node {
  return ops.rebuild(
    node,
    node.inputs.map((x) => fetch(x, withTrailingAxes(boxMap(box), trailingAxes(node, x)))),
  );
}

/** All of each operand's last axis, for the rows in the box. */
const wholeRows = (node: Node, box: Box, fetch: Fetch): Node[] =>
  node.inputs.map((x) => fetch(x, withTrailingAxes(boxMap(box.slice(0, -1)), x.shape.slice(-1))));

/** The smallest box of a run of axes that is flat in memory and covers an interval of their merged axis. */
function covering([start, end]: Interval, extents: readonly number[]): Box {
  const inner = sizeOf(extents.slice(1));
  const [first, last] = [Math.floor(start / inner), Math.floor((end - 1) / inner)];
  const narrows = first === last && extents.length > 1;
  return [
    [first, last + 1],
    ...(narrows
      ? covering([start - first * inner, end - first * inner], extents.slice(1))
      : wholeBox(extents.slice(1))),
  ];
}

function merged(node: NodeOf<"merge">, box: Box, ops: Ops, fetch: Fetch): Node {
  const runs = runsOf(node.inputs[0].shape, node.groups);
  const covers = runs.map((extents, axis) => covering(box[axis], extents));
  const skipped = covers.map((cover, axis) =>
    cover.reduce((position, [start], i) => position * runs[axis][i] + start, 0),
  );
  const wider = ops.merge(fetch(node.inputs[0], boxMap(covers.flat())), node.groups);
  return itself(
    wider,
    box.map(([start, end], axis) => [start - skipped[axis], end - skipped[axis]]),
    ops,
  );
}

function concatenated(node: NodeOf<"concat">, box: Box, ops: Ops, fetch: Fetch): Node {
  const { axis, inputs } = node;
  const parts = partStarts(node).flatMap((start, i) => {
    const from = Math.max(box[axis][0] - start, 0);
    const to = Math.min(box[axis][1] - start, inputs[i].shape[axis]);
    return from < to ? [fetch(inputs[i], boxMap(box.with(axis, [from, to])))] : [];
  });
  return ops.concat(parts, axis);
}

function needsWholeScan(): never {
  throw new Error("internal error: part of a scan's result is cut from the whole");
}

/** The axis rules: how each primitive computes a box of its result from parts of its operands. */
const PART: Rules<[Box, Ops, Fetch], Node> = {
  input: itself,
  constant: itself,
  view: (node, box, _, fetch) => fetch(node, boxMap(box)),
  merge: merged,
  concat: concatenated,
  map: pointwise,
  reduce: pointwise,
  contract: pointwise,
  gather: pointwise,
  forest: pointwise,
  sort: (node, box, ops, fetch) => {
    const [from, to] = box[box.length - 1];
    return ops.rebuild({ ...node, start: node.start + from, count: to - from }, wholeRows(node, box, fetch));
  },
  scatter: (node, box, ops, fetch) => {
    const scattered = ops.rebuild(node, wholeRows(node, box, fetch));
    return itself(scattered, wholeBox(scattered.shape).with(-1, box[box.length - 1]), ops);
  },
  scan: needsWholeScan,
  result: needsWholeScan,
};

/** Computes only `box` of `node`. */
export function partOf(node: Node, box: Box, ops: Ops, fetch: Fetch): Node {
  ops.origin = node.origin;
  return applyRule(PART, node, box, ops, fetch);
}
