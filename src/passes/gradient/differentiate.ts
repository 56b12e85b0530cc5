import { getOrAdd } from "../../base/lists.ts";
import { isFloat, sizeOf } from "../../base/tensor.ts";
import { compose, identityMap } from "../../graph/index-map.ts";
import { applyRule, baseOf, type Graph, mapOf, type Node, topological, uniformValue } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { GRADIENTS } from "./rules.ts";
import { type BackwardPass, scanGradient } from "./scan.ts";
import { Tape } from "./tape.ts";
import { type Factors, type GradientTerm, sumTerms } from "./terms.ts";

export interface Differentiated {
  readonly outputs: readonly Node[];
  /** Undefined for an input that the first output does not depend on, or only through steps such as rounding. */
  readonly gradients: readonly (Node | undefined)[];
}

/** Copies `graph` onto `args`, with the gradient of its first output's sum with respect to each of its inputs `wanted`. */
export function differentiate(ops: Ops, graph: Graph, args: readonly Node[], wanted: readonly Node[]): Differentiated {
  const tape = new Tape(ops, graph, new Map(graph.inputs.map((input, i) => [input, args[i]])));
  const [{ dtype, shape }] = graph.outputs;
  const terms = sweep(ops, graph, tape, [ops.full(dtype, shape, 1)], wanted);
  return {
    outputs: graph.outputs.map((output) => tape.at(output)),
    gradients: wanted.map((input) => {
      const own = terms.get(input);
      return own && sumTerms(ops, input, own);
    }),
  };
}

const asTerms = (factors: Factors | undefined): GradientTerm[] =>
  factors ? [{ map: identityMap(factors[0].shape), factors }] : [];

/** Reverse mode: from the outputs back, each node's terms are summed, and its rule passes new ones to its operands. */
const sweep: BackwardPass = (ops, graph, tape, seeds, wanted) => {
  const order = topological(graph.outputs, ({ known }) => known);
  const active = new Set(wanted);
  const isActive = (node: Node): boolean => active.has(node);
  for (const node of order)
    if ((node.op === "scan" || isFloat(node.dtype)) && node.inputs.some(isActive)) active.add(node);

  const terms = new Map<Node, GradientTerm[]>();
  const pass = (operand: Node, given: readonly GradientTerm[]): void => {
    if (!isActive(operand) || sizeOf(operand.shape) === 0) return;
    for (const { map, factors } of given)
      if (!factors.some((factor) => uniformValue(factor) === 0))
        getOrAdd(terms, baseOf(operand), () => []).push({ map: compose(mapOf(operand), map), factors });
  };
  for (const [i, seed] of seeds.entries()) pass(graph.outputs[i], asTerms(seed && [seed]));

  const ofResults = new Map<Node, Node[]>();
  for (const node of order.toReversed()) {
    ops.origin = node.origin;
    const own = terms.get(node);
    const results = ofResults.get(node);
    let passed: readonly GradientTerm[][] = [];
    if (node.op === "scan" && results) passed = scanGradient(ops, node, tape, results, isActive, sweep);
    else if (own && node.op !== "input") {
      const g = sumTerms(ops, node, own);
      if (node.op === "result") getOrAdd(ofResults, node.inputs[0], () => [])[node.index] = g;
      else
        passed = applyRule(GRADIENTS, node, { ops, g, y: tape.at(node), operands: tape.operandsOf(node) }).map(asTerms);
    }
    for (const [i, given] of passed.entries()) pass(node.inputs[i], given);
  }
  return terms;
};
