// Operators that combine entries, on selections. Those that do not count are given a value that has no effect.
import { range } from "../../../../base/lists.ts";
import { isFloat, limitsOf, type Scalar, sizeOf } from "../../../../base/tensor.ts";
import { identityOf, type Reducer } from "../../../../graph/elementwise.ts";
import type { Node } from "../../../../graph/node.ts";
import type { Ops } from "../../../../graph/ops.ts";
import { axesIn, axisIn, type OperatorCall } from "../../call.ts";
import type { OnnxValue } from "../../element-types.ts";
import {
  aligned,
  capacityOf,
  compacted,
  countOf,
  extentsOf,
  filled,
  isSelected,
  provided,
  type Selected,
  selected,
} from "../../selection.ts";
import { vector } from "../common.ts";
import { isMask, type LowerWhole, like, rankOf, type SelectionRule, subject, unsupported } from "./rule.ts";

const neutral = (ops: Ops, x: Selected, fn: Reducer): Node => filled(ops, x, identityOf(fn, x.node.dtype));

/** The result of folding other axes than the masked one. */
function foldedBeside(x: Selected, results: readonly OnnxValue[], axes: readonly number[]): OnnxValue[] {
  const { axis } = x.selection;
  return like(x, results, rankOf(results[0]) === rankOf(x) ? axis : axis - axes.filter((other) => other < axis).length);
}

function reducedAxes(call: OperatorCall): number[] {
  const { length } = call.input(0).shape;
  const listed = call.list(1, "axes");
  if (listed?.length) return axesIn(length, listed);
  return call.flag("noop_with_empty_axes") ? [] : range(length);
}

export const reduction =
  (fn: Reducer): SelectionRule =>
  (ops, call, whole) => {
    const x = subject(call);
    const axes = reducedAxes(call);
    return axes.includes(x.selection.axis) ? whole({ 0: neutral(ops, x, fn) }) : foldedBeside(x, whole(), axes);
  };

export const mean: SelectionRule = (ops, call, whole) => {
  const x = subject(call);
  const axes = reducedAxes(call);
  const { axis, mask } = x.selection;
  const [usual] = whole();
  if (!axes.includes(axis)) return foldedBeside(x, [usual], axes);
  const others = sizeOf(axes.map((each) => (each === axis ? 1 : x.node.shape[each])));
  const count = ops.cast(ops.mul(countOf(ops, mask), others), x.node.dtype);
  const sum = ops.reduceAxes("add", neutral(ops, x, "add"), axes);
  return { ...usual, node: ops.reshape(ops.div(sum, count), usual.node.shape) };
};

/** For an operator that finds the `wanted` best entries. `worst` loses to every entry, or ties with it. */
function ranked(ops: Ops, x: Selected, whole: LowerWhole, worst: Scalar, wanted: number): OnnxValue[] {
  const enough = ops.apply("le", wanted, countOf(ops, x.selection.mask));
  return whole({ 0: provided(ops, enough, filled(ops, compacted(ops, x), worst)) });
}

export const argExtreme =
  (fn: Reducer): SelectionRule =>
  (ops, call, whole) => {
    const x = subject(call);
    const axis = call.axis(x.node, 0);
    if (axis !== x.selection.axis) return foldedBeside(x, whole(), [axis]);
    const [{ node }] = ranked(ops, x, whole, identityOf(fn, x.node.dtype), 1);
    return { node: ops.apply("min", node, ops.sub(countOf(ops, x.selection.mask), 1)) };
  };

export const topK: SelectionRule = (ops, call, whole) => {
  const x = subject(call);
  const { dtype } = x.node;
  if (call.axis(x.node, -1) !== x.selection.axis) return like(x, whole());
  const greatest = isFloat(dtype) ? NaN : limitsOf(dtype)[1];
  const worst = call.flag("largest", true) ? identityOf("max", dtype) : greatest;
  const [k] = (call.optional(1) && extentsOf(ops, call.input(1))) ?? [0];
  if (isMask(k)) {
    // A sort asks for as many entries as there are.
    if (k !== x.selection.mask) unsupported();
    const packed = compacted(ops, x);
    return like(packed, whole({ 0: filled(ops, packed, worst), 1: vector(ops, "int64", [capacityOf(k)]) }));
  }
  return ranked(ops, x, whole, worst, call.optional(1) ? call.integer(1, "K") : call.int("k"));
};

export const softmax: SelectionRule = (ops, call, whole) => {
  const x = subject(call);
  const { axis } = x.selection;
  const crosses =
    call.opset >= 13 ? call.axis(x.node, -1) === axis : call.axis(x.node, Math.min(1, rankOf(x) - 1)) <= axis;
  return like(x, whole(crosses ? { 0: neutral(ops, x, "max") } : {}));
};

export const running =
  (fn: Reducer): SelectionRule =>
  (ops, call, whole) =>
    like(subject(call), whole({ 0: neutral(ops, subject(call), fn) }));

/** A product of the first two inputs, which sums over the axes `depths`. `outer` is where any other axis goes. */
export function product(
  ops: Ops,
  call: OperatorCall,
  whole: LowerWhole,
  depths: readonly number[],
  outer: (side: number, axis: number, rank: number) => number,
): OnnxValue[] {
  const sides = [call.value(0), call.value(1)];
  const side = sides.findIndex(isSelected);
  const x = sides.find(isSelected) ?? unsupported();
  const { axis, mask } = x.selection;
  if (isSelected(call.values[2])) unsupported();
  if (axis === depths[side])
    return whole(
      sides.map((each, i) => filled(ops, selected({ node: aligned(ops, each, depths[i], mask) }, depths[i], mask), 0)),
    );
  if (sides[1 - side].selection || rankOf(sides[1 - side]) > 2) unsupported();
  const results = whole();
  const landing = outer(side, axis, rankOf(results[0]));
  if ((call.optional(2)?.shape.at(landing - 2) ?? 1) !== 1) unsupported();
  return like(x, results, landing);
}

/** For a layer that treats each entry of its first axis alone. */
export const batched: SelectionRule = (_, call, whole) =>
  subject(call).selection.axis === 0 ? like(subject(call), whole().slice(0, 1)) : unsupported();

/** For a layer that mixes the axes from its `axis` on. */
export const beforeAxis: SelectionRule = (_, call, whole) => {
  const x = subject(call);
  return axisIn(rankOf(x), call.int("axis", -1)) > x.selection.axis ? like(x, whole()) : unsupported();
};
