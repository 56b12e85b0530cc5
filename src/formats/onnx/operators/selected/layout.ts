// Changes of shape and layout, on selections.
import { range } from "../../../../base/lists.ts";
import { type Shape, sizeOf } from "../../../../base/tensor.ts";
import type { Node } from "../../../../graph/node.ts";
import { broadcastShape, type Ops } from "../../../../graph/ops.ts";
import { checkedShape } from "../../../checks.ts";
import { axesIn, type OperatorCall } from "../../call.ts";
import type { OnnxValue } from "../../element-types.ts";
import {
  type AxisLength,
  aligned,
  capacityOf,
  countOf,
  extentsOf,
  flagsOf,
  isSelected,
  ranksOf,
  refuseLength,
  selected,
  widened,
} from "../../selection.ts";
import { positions, vector } from "../common.ts";
import { isMask, like, rankOf, type SelectionRule, shapeOf, subject, underMask, unsupported } from "./rule.ts";

/** The shape that an input asks for. */
export const wantedShape = (ops: Ops, call: OperatorCall, index: number): AxisLength[] =>
  extentsOf(ops, call.input(index)) ?? call.integers(index, "shape");

function maskedAxis(shape: readonly AxisLength[]): number {
  if (shape.filter(isMask).length > 1) refuseLength("two of its axes have lengths that depend on data");
  return shape.findIndex(isMask);
}

export function expanded(ops: Ops, x: OnnxValue, wanted: readonly AxisLength[]): OnnxValue {
  const rank = Math.max(rankOf(x), wanted.length);
  const [own, other] = [shapeOf(x), wanted].map((shape) => range(rank).map((axis) => shape.at(axis - rank) ?? 1));
  const shape = other.map((extent, axis) =>
    extent === 1 || (!isMask(extent) && own[axis] !== 1) ? own[axis] : extent,
  );
  const axis = maskedAxis(shape);
  const mask = shape[axis] ?? 0;
  if (isMask(mask) && !isMask(other[axis]) && other[axis] !== 1) unsupported();
  const node = (isMask(mask) && underMask(ops, [x], rank - axis, mask)[0]) || x.node;
  const full = broadcastShape([node.shape, checkedShape(shape.map(capacityOf))]);
  const result = { half: x.half, node: ops.broadcast(node, full) };
  return isMask(mask) ? selected(result, axis, mask) : result;
}

const around = (shape: Shape, axis: number): number[] => [sizeOf(shape.slice(0, axis)), sizeOf(shape.slice(axis + 1))];

export function reshaped(ops: Ops, x: OnnxValue, wanted: readonly AxisLength[]): OnnxValue {
  const size = sizeOf(x.node.shape);
  const [before, after] = x.selection ? around(x.node.shape, x.selection.axis) : [1, 1];
  const flat: OnnxValue = {
    node: ops.reshape(x.node, [size]),
    selection: x.selection && { axis: 0, mask: widened(ops, x.selection.mask, before, after) },
  };
  const open = wanted.indexOf(-1);
  const given = maskedAxis(wanted);
  const shape = checkedShape(wanted.map((extent) => (extent === -1 ? 1 : capacityOf(extent))));
  const mask = wanted[given] ?? 0;
  if (isMask(mask)) {
    if (open >= 0 && mask !== x.selection?.mask) unsupported();
    const full = open < 0 ? shape : checkedShape(shape.with(open, size / sizeOf(shape)));
    const [ahead, behind] = around(full, given);
    const node = aligned(ops, flat, 0, widened(ops, mask, ahead, behind));
    return selected({ half: x.half, node: ops.reshape(node, full) }, given, mask);
  }
  if (!x.selection) return unsupported();
  if (open < 0) {
    // The model says how many entries there are.
    const all = ops.full("bool", [sizeOf(shape)], 1);
    return { half: x.half, node: ops.reshape(aligned(ops, flat, 0, all), shape) };
  }
  const [ahead, behind] = around(shape, open);
  if (before % ahead !== 0 || after % behind !== 0) unsupported();
  const merged = widened(ops, x.selection.mask, before / ahead, after / behind);
  return selected({ half: x.half, node: ops.reshape(x.node, shape.with(open, capacityOf(merged))) }, open, merged);
}

export const slice: SelectionRule = (ops, call, whole) => {
  const x = call.value(0);
  const bounds = (index: number, name: string): AxisLength[] =>
    (call.values[index] && extentsOf(ops, call.input(index))) ?? call.requiredList(index, name);
  const [starts, ends] = [bounds(1, "starts"), bounds(2, "ends")];
  const axes = axesIn(rankOf(x), call.list(3, "axes") ?? range(starts.length));
  const axis = x.selection?.axis ?? axes[[...starts, ...ends].findIndex(isMask) % axes.length];
  const i = axes.indexOf(axis);
  if (i < 0) return like(subject(call), whole());
  const fixed = (list: readonly AxisLength[], fill: number): Node =>
    vector(
      ops,
      "int64",
      list
        .with(i, fill)
        .map((bound) => (isMask(bound) ? unsupported() : Math.max(Math.min(bound, 2 ** 53), -(2 ** 53)))),
    );
  if (call.opset < 10 || (call.list(4, "steps")?.[i] ?? 1) !== 1) unsupported();
  const capacity = x.node.shape[axis];
  const [result] = whole({ 1: fixed(starts, 0), 2: fixed(ends, capacity) });
  const [start, end] = [starts[i], ends[i]];
  const mask = x.selection?.mask;
  if (mask && start === 0 && (end === mask || (!isMask(end) && end >= capacity))) return selected(result, axis, mask);
  const length = mask ? countOf(ops, mask) : ops.full("int64", [], capacity);
  const place = (bound: AxisLength): Node => {
    if (isMask(bound)) return countOf(ops, bound);
    return bound < 0 ? ops.add(length, Math.max(bound, -capacity)) : ops.full("int64", [], Math.min(bound, capacity));
  };
  const ranks = mask ? ranksOf(ops, mask) : positions(ops, [capacity], 0, "int64");
  const within = ops.apply("and", ops.apply("le", place(start), ranks), ops.apply("lt", ranks, place(end)));
  return selected(result, axis, mask ? ops.apply("and", within, flagsOf(ops, mask)) : within);
};

export const concat: SelectionRule = (ops, call, whole) => {
  const x = call.values.find(isSelected) ?? unsupported();
  const { axis, mask } = x.selection;
  const parts = call.values.map((_, i) => call.value(i));
  if (call.axis(x.node) !== axis) return like(x, whole(parts.map((part) => aligned(ops, part, axis, mask))));
  const flags = parts.map(({ node, selection }) => {
    if (!selection) return ops.full("bool", [node.shape[axis]], 1);
    return selection.axis === axis ? flagsOf(ops, selection.mask) : unsupported();
  });
  return selected(whole()[0], axis, ops.concat(flags, 0));
};
