// What the rules for selections share.
import type { Node } from "../../../../graph/node.ts";
import type { Ops } from "../../../../graph/ops.ts";
import type { OperatorCall } from "../../call.ts";
import type { OnnxValue } from "../../element-types.ts";
import { type AxisLength, aligned, isSelected, refuseLength, type Selected, selected } from "../../selection.ts";

/** The operator's usual lowering, on whole tensors. Some of its inputs may be replaced, by position. */
export type LowerWhole = (replaced?: Readonly<Record<number, Node>>) => OnnxValue[];
export type SelectionRule = (ops: Ops, call: OperatorCall, whole: LowerWhole) => OnnxValue | OnnxValue[];

export const unsupported = (): never => refuseLength("it cannot work along an axis whose length depends on data");
export const rankOf = ({ node }: OnnxValue): number => node.shape.length;
export const isMask = (extent: AxisLength): extent is Node => typeof extent !== "number";
export const shapeOf = ({ node, selection }: OnnxValue): AxisLength[] =>
  node.shape.map((extent, axis) => (axis === selection?.axis ? selection.mask : extent));

/** The first input, where no other may be a selection. */
export function subject(call: OperatorCall): Selected {
  const [x, ...others] = call.values;
  return isSelected(x) && !others.some(isSelected) ? x : unsupported();
}

export const like = ({ selection }: Selected, results: readonly OnnxValue[], axis = selection.axis): OnnxValue[] =>
  results.map((result) => selected(result, axis, selection.mask));

/** Brings operands that broadcast together under one mask. `fromEnd` is the masked axis, counted from the back. */
export function underMask(ops: Ops, values: OperatorCall["values"], fromEnd: number, mask: Node): Record<number, Node> {
  const nodes: Record<number, Node> = {};
  for (const [i, value] of values.entries())
    if (value && (value.selection || (value.node.shape.at(-fromEnd) ?? 1) !== 1))
      nodes[i] = aligned(ops, value, rankOf(value) - fromEnd, mask);
  return nodes;
}

export const elementwise: SelectionRule = (ops, call, whole) => {
  const x = call.values.find(isSelected) ?? unsupported();
  const fromEnd = rankOf(x) - x.selection.axis;
  const results = whole(underMask(ops, call.values, fromEnd, x.selection.mask));
  return like(x, results, rankOf(results[0]) - fromEnd);
};
