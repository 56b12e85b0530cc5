// What a name in a model can stand for. Only tensors reach the graph: sequences and optionals end with the reader.
import { sameShape } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { OnnxValue } from "./element-types.ts";
import { flagsOf, selected } from "./selection.ts";

export interface SequenceValue {
  readonly items: readonly OnnxValue[];
}

export interface OptionalValue {
  /** A bool scalar. */
  readonly present: Node;
  /** Undefined if it is never present. */
  readonly element?: AnyValue;
}

export type AnyValue = OnnxValue | SequenceValue | OptionalValue;

export const isTensor = (value: AnyValue): value is OnnxValue => "node" in value;

export const asTensor = (value: AnyValue | undefined): OnnxValue | undefined =>
  value && isTensor(value) ? value : undefined;

/** A tensor whose shape is fixed. */
export const isPlain = (value: AnyValue): value is OnnxValue => isTensor(value) && !value.selection;

export function describeValue(value: AnyValue): string {
  if (isTensor(value)) return value.selection ? "a tensor whose length depends on data" : "a tensor";
  return "items" in value ? "a sequence" : "an optional";
}

/** Any other value is an optional that is always present. */
export const asOptional = (ops: Ops, value: AnyValue): OptionalValue =>
  "present" in value ? value : { present: ops.full("bool", [], 1), element: value };

function eitherTensor(ops: Ops, condition: Node, a: OnnxValue, b: OnnxValue): OnnxValue | undefined {
  if (!sameShape(a.node.shape, b.node.shape) || a.selection?.axis !== b.selection?.axis) return undefined;
  const chosen = { ...a, node: a.node === b.node ? a.node : ops.where(condition, a.node, b.node) };
  if (!a.selection || !b.selection || a.selection.mask === b.selection.mask) return chosen;
  const mask = ops.where(condition, flagsOf(ops, a.selection.mask), flagsOf(ops, b.selection.mask));
  return selected(chosen, a.selection.axis, mask);
}

function either(ops: Ops, condition: Node, a: AnyValue, b: AnyValue): AnyValue | undefined {
  if (isTensor(a) && isTensor(b)) return eitherTensor(ops, condition, a, b);
  if ("items" in a && "items" in b) {
    const items = eitherOfEach(ops, condition, a.items, b.items);
    return items && { items: items.filter(isTensor) };
  }
  if (!("present" in a || "present" in b)) return undefined;
  const [first, second] = [asOptional(ops, a), asOptional(ops, b)];
  const present = ops.where(condition, first.present, second.present);
  if (!first.element || !second.element) return { present, element: first.element ?? second.element };
  const element = either(ops, condition, first.element, second.element);
  return element && { present, element };
}

/** `a` where a run-time condition holds, and `b` otherwise. Undefined if they differ in a shape or a length. */
export function eitherOfEach(
  ops: Ops,
  condition: Node,
  a: readonly AnyValue[],
  b: readonly AnyValue[],
): AnyValue[] | undefined {
  if (a.length !== b.length) return undefined;
  const chosen = a.map((value, i) => either(ops, condition, value, b[i]));
  return chosen.every((value) => value !== undefined) ? chosen : undefined;
}
