// Where a model and its values come from: its exporter, and the feature that an element holds.
import { quoted } from "../../base/errors.ts";
import { total } from "../../base/lists.ts";
import { rowMajorStrides, sizeOf } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { peek } from "./static-values.ts";

export interface Provenance {
  readonly producer: string;
  /** For the messages of failed checks. */
  readonly featureNames?: () => readonly string[] | undefined;
}

const provenances = new WeakMap<Ops, Provenance>();

export function setProvenance(ops: Ops, provenance: Provenance): void {
  provenances.set(ops, provenance);
}

/** Such a file must answer as scikit-learn does, where ONNX cannot say what that is. */
export const isFromScikitLearn = (ops: Ops): boolean =>
  ["skl2onnx", "pretick.sklearn"].includes(provenances.get(ops)?.producer ?? "");

interface Element {
  readonly node: Node;
  readonly index: readonly number[];
}

/** How many elements to look at in search of a feature. */
const MAX_STEPS = 256;

const dot = (a: readonly number[], b: readonly number[]): number => total(a.map((value, i) => value * b[i]));

/** The elements that one is computed from, unless it mixes many. */
function operandsOf(ops: Ops, { node, index }: Element): Element[] | undefined {
  const [first, second] = node.inputs;
  const position = dot(index, rowMajorStrides(node.shape));
  if (node.op === "map") return node.inputs.map((operand) => ({ node: operand, index }));
  if (node.op === "view")
    return [{ node: first, index: node.map.coordinates.map(({ offset, steps }) => offset + dot(index, steps)) }];
  if (node.op === "merge") {
    const split = rowMajorStrides(first.shape).map((stride, axis) => Math.floor(position / stride) % first.shape[axis]);
    return [{ node: first, index: split }];
  }
  if (node.op === "concat") {
    let along = index[node.axis];
    for (const part of node.inputs) {
      if (along < part.shape[node.axis]) return [{ node: part, index: index.with(node.axis, along) }];
      along -= part.shape[node.axis];
    }
  }
  if (node.op !== "gather") return undefined;
  if (first.known) return [{ node: second, index }];
  const [picks, extent] = [peek(ops, second), first.shape[index.length]];
  return picks && [{ node: first, index: [...index, (Number(picks.data[position]) + extent) % extent] }];
}

/** Names the one feature of the model's input that the first element of `x` depends on, if there is just one. */
export function describeFeature(ops: Ops, x: Node): string | undefined {
  const elements: Element[] = [{ node: x, index: x.shape.map(() => 0) }];
  const seen = new Set<string>();
  const features = new Set<string>();
  for (const element of elements) {
    const { node, index } = element;
    const key = `${node.id} ${index}`;
    if (node.known || seen.has(key)) continue;
    seen.add(key);
    const operands = node.op === "input" ? [] : operandsOf(ops, element);
    if (!operands || seen.size > MAX_STEPS) return undefined;
    elements.push(...operands);
    if (node.op === "input")
      features.add(describeColumn(ops, node.name, sizeOf(node.shape.slice(-1)), index.at(-1) ?? 0));
  }
  return features.size === 1 ? [...features][0] : undefined;
}

function describeColumn(ops: Ops, input: string, width: number, column: number): string {
  const names = provenances.get(ops)?.featureNames?.();
  const place =
    width === 1 ? `input ${quoted([input])}` : `column ${column} of input ${quoted([input])}, counting from 0`;
  return names?.length === width ? `feature ${quoted([names[column]])} (${place})` : place;
}
