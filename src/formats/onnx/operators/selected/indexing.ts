// Gathers and scatters, on selections and by them.
import { range } from "../../../../base/lists.ts";
import { isFloat, type Shape, sizeOf } from "../../../../base/tensor.ts";
import type { Node } from "../../../../graph/node.ts";
import type { Ops } from "../../../../graph/ops.ts";
import type { OperatorCall } from "../../call.ts";
import type { OnnxValue } from "../../element-types.ts";
import { aligned, capacityOf, compacted, countOf, filled, isSelected, selected } from "../../selection.ts";
import { numbersOf, peek } from "../../static-values.ts";
import { alongAxis, positions } from "../common.ts";
import { flatPositions, putAlong, scatterReduction, take } from "../indexing.ts";
import { isMask, type LowerWhole, like, rankOf, type SelectionRule, shapeOf, subject, unsupported } from "./rule.ts";

/** Indices that cannot fail where they do not count. Known ones stay known, so that a gather can become a view. */
function safeIndices(ops: Ops, index: OnnxValue, extents: Shape): Node {
  if (!isSelected(index)) return index.node;
  const known = peek(ops, index.node);
  const inside = known && numbersOf(known).every((value, i) => value >= 0 && value < extents[i % extents.length]);
  return inside ? index.node : filled(ops, index, 0);
}

/** Turns indices into a selection into indices into the whole tensor. */
function placesIn(ops: Ops, mask: Node, index: OnnxValue): Node {
  const capacity = capacityOf(mask);
  const count = countOf(ops, mask);
  const given = ops.cast(index.node, "int64");
  const rank = ops.where(ops.apply("lt", given, 0), ops.add(given, count), given);
  const inside = ops.apply("and", ops.apply("le", 0, rank), ops.apply("lt", rank, count));
  const checked = { ...index, node: ops.where(inside, rank, capacity) };
  const places = compacted(ops, selected({ node: positions(ops, [capacity], 0, "int64") }, 0, mask));
  return take(ops, places.node, 0, isSelected(checked) ? filled(ops, checked, 0) : checked.node);
}

/** The coordinates that GatherND or ScatterND is given, for the whole tensor. */
function wholeTuples(ops: Ops, call: OperatorCall): Node {
  const [x, tuples] = [call.value(0), call.value(1)];
  const last = call.input(1, 1).shape.length - 1;
  const depth = tuples.node.shape[last];
  if (tuples.selection?.axis === last || (x.selection && x.selection.axis >= depth)) unsupported();
  if (!x.selection) return safeIndices(ops, tuples, x.node.shape.slice(0, depth));
  const columns = shapeOf(x)
    .slice(0, depth)
    .map((extent, i) => {
      const column = { ...tuples, node: ops.slice(tuples.node, last, i, 1) };
      return isMask(extent) ? placesIn(ops, extent, column) : safeIndices(ops, column, [extent]);
    });
  return ops.concat(columns, last);
}

/** Entries that do not count become 1, so that no NaN which they would give can reach a gradient. */
function picked(ops: Ops, result: OnnxValue, axis: number, mask: Node): OnnxValue {
  const value = selected(result, axis, mask);
  return isFloat(result.node.dtype) ? { ...value, node: filled(ops, value, 1) } : value;
}

export const gather: SelectionRule = (ops, call, whole) => {
  const [x, index] = [call.value(0), call.value(1)];
  const axis = call.axis(x.node, 0);
  if (isSelected(x) && x.selection.axis !== axis) {
    const own = x.selection.axis;
    return like(subject(call), whole(), own < axis ? own : own + rankOf(index) - 1);
  }
  const places = x.selection ? placesIn(ops, x.selection.mask, index) : safeIndices(ops, index, [x.node.shape[axis]]);
  const [result] = whole({ 1: places });
  return index.selection ? picked(ops, result, axis + index.selection.axis, index.selection.mask) : result;
};

export const gatherNd: SelectionRule = (ops, call, whole) => {
  if (call.int("batch_dims", 0) !== 0) unsupported();
  const [result] = whole({ 1: wholeTuples(ops, call) });
  const { selection } = call.value(1);
  return selection ? picked(ops, result, selection.axis, selection.mask) : result;
};

export const scatterNd: SelectionRule = (ops, call, whole) => {
  const [x, { selection }, updates] = [call.value(0), call.value(1), call.value(2)];
  const tuples = wholeTuples(ops, call);
  if (!selection)
    return { ...x, node: whole({ 1: tuples, 2: updates.selection ? unsupported() : updates.node })[0].node };
  const indexed = x.node.shape.slice(0, tuples.shape.at(-1));
  const rows = sizeOf(indexed);
  const width = sizeOf(x.node.shape.slice(indexed.length));
  const grid = flatPositions(ops, tuples, indexed);
  const count = sizeOf(grid.shape);
  const flags = ops.broadcast(alongAxis(ops, selection.mask, grid.shape.length, selection.axis), grid.shape);
  const [places, counts] = [grid, flags].map((column) => ops.reshape(column, [count, 1]));
  const data = ops.reshape(x.node, [rows, width]);
  const values = ops.reshape(aligned(ops, updates, selection.axis, selection.mask), [count, width]);
  const fn = scatterReduction(call);
  const known = count === rows ? peek(ops, places) : undefined;
  // In x[mask] = ..., every update already lies over its place.
  if (known && numbersOf(known).every((place, i) => place === i)) {
    const next = fn === "replace" ? values : ops.apply(fn, data, values);
    return { ...x, node: ops.reshape(ops.where(counts, next, data), x.node.shape) };
  }
  // Updates that do not count land in a spare row.
  const targets = ops.where(counts, take(ops, positions(ops, [rows], 0), 0, places), rows);
  const written = putAlong(ops, fn, ops.pad(data, 0, 0, 1, 0), 0, ops.broadcast(targets, values.shape), values);
  return { ...x, node: ops.reshape(ops.slice(written, 0, 0, rows), x.node.shape) };
};

export const gatherElements: SelectionRule = (ops, call, whole) => {
  const [x, index] = [call.value(0), call.value(1)];
  const axis = call.axis(x.node, 0);
  const { axis: own, mask } = index.selection ?? unsupported();
  if (own === axis ? x.selection : !x.selection) unsupported();
  const data = own === axis ? x.node : aligned(ops, x, own, mask);
  return picked(ops, whole({ 0: data, 1: safeIndices(ops, index, [data.shape[axis]]) })[0], own, mask);
};

/** TorchScript edits a shape in this way. Its entries are kept apart, so that a mask's count can still be told. */
function scatterInShape(ops: Ops, call: OperatorCall, whole: LowerWhole): OnnxValue[] {
  const [usual] = whole();
  const [x, index, updates] = [call.input(0), peek(ops, call.input(1)), call.input(2)];
  if (x.shape.length !== 1 || !index || scatterReduction(call) !== "replace") return [usual];
  const places = numbersOf(index);
  if (places.some((place) => place < 0 || place >= x.shape[0])) return [usual];
  const entry = (i: number): Node => (places.includes(i) ? ops.at(updates, 0, places.lastIndexOf(i)) : ops.at(x, 0, i));
  return [{ node: ops.stack(range(x.shape[0]).map(entry), 0) }];
}

export const scatterElements: SelectionRule = (ops, call, whole) => {
  if (!call.values.some(isSelected)) return scatterInShape(ops, call, whole);
  const [x, index, updates] = [call.value(0), call.value(1), call.value(2)];
  const axis = call.axis(x.node, 0);
  if (x.selection || !isSelected(index) || index.selection.axis !== axis) return unsupported();
  const extent = x.node.shape[axis];
  // Updates that do not count land in a spare entry.
  const places = take(ops, positions(ops, [extent], 0), 0, safeIndices(ops, index, [extent]));
  const [written] = whole({
    0: ops.pad(x.node, axis, 0, 1, 0),
    1: filled(ops, { ...index, node: places }, extent),
    2: aligned(ops, updates, axis, index.selection.mask),
  });
  return { ...written, node: ops.slice(written.node, axis, 0, extent) };
};
