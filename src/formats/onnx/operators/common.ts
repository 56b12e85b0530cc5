// Small compositions that several families of operators share.
import { range } from "../../../base/lists.ts";
import { type DType, type Scalar, type Shape, sizeOf, tensorOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Operand, Ops } from "../../../graph/ops.ts";
import { checkedShape } from "../../checks.ts";
import { chargeBudget, MAX_TABLE } from "../budget.ts";

export function vector(ops: Ops, dtype: DType, values: readonly Scalar[]): Node {
  return ops.literal(tensorOf(dtype, [values.length], values));
}

/** A literal whose element at each row-major position is `element(position)`. */
export function table(ops: Ops, dtype: DType, shape: Shape, element: (position: number) => number): Node {
  chargeBudget(ops, sizeOf(checkedShape(shape, MAX_TABLE)));
  return ops.literal(tensorOf(dtype, shape, range(sizeOf(shape)).map(element)));
}

/** Each element's own index along `axis`. */
export function positions(ops: Ops, shape: Shape, axis: number, dtype: DType = "int32"): Node {
  chargeBudget(ops, sizeOf(checkedShape([shape[axis]], MAX_TABLE)));
  return ops.iota(dtype, shape, axis);
}

export const axesFrom = (x: Node, first: number): number[] => range(x.shape.length).slice(first);

/** Shapes a list of values, or a single one, to broadcast along one axis of a tensor of `rank` axes. */
export function alongAxis(ops: Ops, values: Node, rank: number, axis: number): Node {
  return ops.reshape(
    values,
    range(rank).map((other) => (other === axis ? sizeOf(values.shape) : 1)),
  );
}

export const addAxis = (ops: Ops, x: Node, axis: number): Node => ops.reshape(x, x.shape.toSpliced(axis, 0, 1));
export const splitAxis = (ops: Ops, x: Node, axis: number, ...extents: number[]): Node =>
  ops.reshape(x, checkedShape(x.shape.toSpliced(axis, 1, ...extents)));
/** Like `pad`, but a negative margin crops. */
export function padOrCrop(ops: Ops, x: Node, axis: number, before: number, after: number, fill: Operand): Node {
  checkedShape(x.shape.with(axis, x.shape[axis] + before + after));
  const kept = ops.slice(x, axis, Math.max(-before, 0), x.shape[axis] + Math.min(before, 0) + Math.min(after, 0));
  return ops.pad(kept, axis, Math.max(before, 0), Math.max(after, 0), fill);
}

export const isNaNAt = (ops: Ops, x: Node): Node => ops.not(ops.apply("eq", x, x));
export const scaled = (ops: Ops, x: Node, factor: number): Node => (factor === 1 ? x : ops.mul(x, factor));
export const withBias = (ops: Ops, x: Node, bias: Node | undefined): Node =>
  bias ? ops.add(x, ops.broadcast(bias, x.shape)) : x;

export function clamp(ops: Ops, x: Node, least: Operand | undefined, greatest: Operand | undefined): Node {
  const raised = least === undefined ? x : ops.apply("max", x, least);
  return greatest === undefined ? raised : ops.apply("min", raised, greatest);
}

/** `x` to a fixed power, for a float `x`. */
export function power(ops: Ops, x: Node, exponent: number): Node {
  if ([-0.5, -1, -2].includes(exponent)) return ops.div(1, power(ops, x, -exponent));
  if (exponent === 0.5) return ops.apply("sqrt", x);
  if (exponent === 2 || exponent === 3) return ops.mul(power(ops, x, exponent - 1), x);
  return exponent === 1 ? x : ops.apply("pow", x, exponent);
}
