// Finds the classes of a classifier, for its manifest.
import { baseOf, type ModelGraph, type Node } from "../../graph/node.ts";
import type { OnnxValue } from "./element-types.ts";

const labelled = new WeakMap<Node, readonly number[]>();

/** Notes that each element of `label` is one of these classes. */
export function markAsLabel(label: Node, classes: readonly number[]): Node {
  labelled.set(baseOf(label), classes);
  return label;
}

/** The classes of a label, which may since have been reshaped or cast. */
export function classesOfLabel(label: Node): readonly number[] | undefined {
  const base = baseOf(label);
  return labelled.get(base) ?? (base.op === "map" && base.fn === "cast" ? classesOfLabel(base.inputs[0]) : undefined);
}

export const classesOf = (outputs: readonly OnnxValue[]): ModelGraph["classes"] =>
  outputs.find(({ words }) => words)?.words ?? outputs.map(({ node }) => classesOfLabel(node)).find(Boolean);
