// Tensors whose length depends on data, such as x[mask]. Each is held whole, with a mask that says which entries of one
// axis count. Work on it is done on every entry, so nothing moves unless two different masks meet.
import { range } from "../../base/lists.ts";
import { isFloat, type Scalar, sizeOf } from "../../base/tensor.ts";
import { baseOf, mapOf, type Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { checkedShape, MAX_RANK, refuse } from "../checks.ts";
import type { MaskedAxis, OnnxValue } from "./element-types.ts";
import { alongAxis, positions } from "./operators/common.ts";
import { putAlong, take } from "./operators/indexing.ts";
import { peek } from "./static-values.ts";

export type Selected = OnnxValue & { readonly selection: MaskedAxis };

/** A fixed extent, or the mask whose count it is. */
export type AxisLength = number | Node;

export const FIXED_SHAPE_ADVICE =
  "keep the shape fixed with torch.where(mask, a, b), or reduce the selection, as in x[mask].sum()";

export const refuseLength = (what: string): never => refuse(`${what}; ${FIXED_SHAPE_ADVICE}`);

export const isSelected = (value: OnnxValue | undefined): value is Selected => value?.selection !== undefined;

export const selected = (value: OnnxValue, axis: number, mask: Node): Selected => ({
  ...value,
  selection: { axis, mask },
});

export function maskOf(ops: Ops, condition: Node): Node {
  const mask = ops.squeeze(condition);
  return mask.op === "merge" ? maskOf(ops, mask.inputs[0]) : mask;
}

export const flagsOf = (ops: Ops, mask: Node): Node => ops.reshape(mask, [sizeOf(mask.shape)]);
export const countOf = (ops: Ops, mask: Node): Node => ops.reduce("add", ops.cast(mask, "int64"), mask.shape.length);
export const capacityOf = (extent: AxisLength): number => (typeof extent === "number" ? extent : sizeOf(extent.shape));

/** How many selected entries come before each entry. */
export function ranksOf(ops: Ops, mask: Node): Node {
  const ones = ops.cast(flagsOf(ops, mask), "int64");
  return ops.sub(ops.cumulative("add", ones, 0), ones);
}

/** The mask of an axis once it is merged with `before` elements ahead of it and `after` behind. */
export function widened(ops: Ops, mask: Node, before: number, after: number): Node {
  const shape = checkedShape([before, ...mask.shape, after]);
  return ops.squeeze(ops.broadcast(ops.reshape(mask, [...mask.shape, 1]), shape));
}

/** The node, with `fill` in the entries that do not count. */
export function filled(ops: Ops, { node, selection }: Selected, fill: Scalar): Node {
  const flags = alongAxis(ops, selection.mask, node.shape.length, selection.axis);
  return ops.where(flags, node, ops.full(node.dtype, [], fill));
}

/** `x`, but the run fails as on an index out of range unless the scalar `condition` holds. */
export function provided(ops: Ops, condition: Node, x: Node): Node {
  const index = ops.where(condition, ops.full("int32", [], 0), 2);
  return take(ops, ops.stack([x, ops.full(x.dtype, x.shape, 0)], 0), 0, index);
}

/** Where the selected entries lie, in order, and then zeros. */
function placesOf(ops: Ops, mask: Node): Node {
  const capacity = capacityOf(mask);
  const slots = ops.where(flagsOf(ops, mask), ranksOf(ops, mask), capacity);
  return putAlong(ops, "replace", ops.full("int32", [capacity + 1], 0), 0, slots, positions(ops, [capacity], 0));
}

/** The same tensor with its selected entries first, so that an index means what it does in the model. */
export function compacted(ops: Ops, value: Selected): Selected {
  const { axis, mask } = value.selection;
  const capacity = capacityOf(mask);
  const node = take(ops, value.node, axis, ops.slice(placesOf(ops, mask), 0, 0, capacity));
  const first = ops.apply("lt", positions(ops, [capacity], 0, "int64"), countOf(ops, mask));
  return selected({ ...value, node }, axis, first);
}

/** Lays the entries of `axis` out under `mask`. The run fails unless there is one, or as many as the mask selects. */
export function aligned(ops: Ops, { node, selection }: OnnxValue, axis: number, mask: Node): Node {
  if (selection && selection.axis !== axis) refuseLength("two of its axes have lengths that depend on data");
  if (selection?.mask === mask) return node;
  const have = selection ? countOf(ops, selection.mask) : ops.full("int64", [], node.shape[axis]);
  const single = ops.apply("eq", have, 1);
  const fits = ops.apply("or", single, ops.apply("eq", have, countOf(ops, mask)));
  const moves = ops.apply("and", flagsOf(ops, mask), ops.not(single));
  const ranks = provided(ops, fits, ops.where(moves, ranksOf(ops, mask), 0));
  return take(ops, node, axis, selection ? take(ops, placesOf(ops, selection.mask), 0, ranks) : ranks);
}

/** How far to follow the arithmetic that exporters do on shapes. */
const MAX_SHAPE_DEPTH = 12;

function extentOf(ops: Ops, scalar: Node, depth: number): AxisLength | undefined {
  const known = peek(ops, scalar);
  if (known) return Number(known.data[0]);
  if (depth > MAX_SHAPE_DEPTH || isFloat(scalar.dtype)) return undefined;
  const base = baseOf(scalar);
  const counts = base.op === "reduce" && base.fn === "add" && base.shape.length === 0;
  const terms = counts ? base.inputs[0] : scalar;
  const source = baseOf(terms);
  if (source.op !== "map") return undefined;
  const operands = source.inputs.map((operand) => ops.view(operand, mapOf(terms)));
  if (source.fn === "cast" && operands[0].dtype === "bool") return maskOf(ops, operands[0]);
  if (counts) return undefined;

  const operand = (i: number): AxisLength | undefined => extentOf(ops, operands[i], depth + 1);
  const a = operand(0);
  if (a === undefined) return undefined;
  if (source.fn === "cast") return source.dtype === "int64" || source.dtype === "int32" ? a : undefined;
  if (source.fn === "select") return typeof a === "number" ? operand(a ? 1 : 2) : undefined;
  const b = operands.length === 2 ? operand(1) : undefined;
  if (b === undefined) return undefined;
  const [mask, other] = typeof a === "number" ? [b, a] : [a, b];
  if (source.fn === "max" || source.fn === "min") return a === b ? a : undefined;
  if (typeof other !== "number") return undefined;
  if (source.fn === "eq") return typeof mask === "number" || other < 0 ? Number(a === b) : undefined;
  if (source.fn !== "mul") return undefined;
  if (typeof mask === "number") return mask * other;
  return other > 0 ? widened(ops, mask, 1, other) : undefined;
}

/** The entries of a shape that is computed at run time, if each is fixed or is the count of a mask. */
export function extentsOf(ops: Ops, shape: Node): AxisLength[] | undefined {
  const size = sizeOf(shape.shape);
  if (shape.known || shape.shape.length > 1 || size > MAX_RANK) return undefined;
  const extents = range(size).map((i) => extentOf(ops, ops.at(ops.reshape(shape, [size]), 0, i), 0));
  return extents.every((extent) => extent !== undefined) ? extents : undefined;
}
