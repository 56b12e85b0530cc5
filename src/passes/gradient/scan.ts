import { defined } from "../../base/errors.ts";
import { range, unique } from "../../base/lists.ts";
import { isFloat } from "../../base/tensor.ts";
import { repeated } from "../../graph/batch.ts";
import { identityMap, withLeadingAxis } from "../../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node, type NodeOf, scanOperands, topological } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { Tape } from "./tape.ts";
import { type Factors, type GradientTerm, sumTerms } from "./terms.ts";

/** A gradient for each output that has one. */
export type Seeds = readonly (Node | undefined)[];

/** Gives the terms of the gradient of each of `wanted`, which are inputs of the graph. */
export type BackwardPass = (
  ops: Ops,
  graph: Graph,
  tape: Tape,
  seeds: Seeds,
  wanted: readonly Node[],
) => Map<Node, GradientTerm[]>;

/**
 * The terms of each operand's gradient. Only the states' gradients have to be computed step by step, in a scan that runs
 * backwards. It stacks the factors of all other terms, so that a weight's gradient is one product over all of time.
 */
export function scanGradient(
  ops: Ops,
  scan: NodeOf<"scan">,
  tape: Tape,
  seeds: Seeds,
  isWanted: (operand: Node) => boolean,
  sweep: BackwardPass,
): GradientTerm[][] {
  const { body, length } = scan;
  const [own, given] = [body.inputs, tape.operandsOf(scan)].map((list) => scanOperands<Node>(scan, list));

  // One step is traced on stand-ins first, to learn which of the stacked values it reads.
  const { id: firstId } = ops.input("mark", "bool", []);
  const sequences = new Map<Node, Node>();
  const rowOf = (sequence: Node): Node => {
    const row = ops.input("row", sequence.dtype, sequence.shape.slice(1));
    sequences.set(row, sequence);
    return row;
  };
  const values = new Map<Node, Node>([
    ...[...defined(tape.stacks.get(scan))].map(([node, stack]) => [node, rowOf(stack)] as const),
    ...own.sequences.map((node, i) => [node, rowOf(given.sequences[i])] as const),
    ...own.fixed.map((node, i) => [node, given.fixed[i]] as const),
  ]);
  const carried = range(scan.states).filter((i) => isFloat(own.states[i].dtype));
  const later = carried.map((i) => ops.input("state", own.states[i].dtype, own.states[i].shape));
  const stepSeeds = body.outputs.map((_, i) =>
    i < scan.states ? later[carried.indexOf(i)] : seeds[i] && rowOf(seeds[i]),
  );
  const wanted = body.inputs.filter((_, i) => carried.includes(i) || isWanted(scan.inputs[i]));
  const found = sweep(ops, body, new Tape(ops, body, values), stepSeeds, wanted);
  const termsOf = (node: Node): GradientTerm[] => found.get(node) ?? [];

  ops.origin = scan.origin;
  const earlier = carried.map((i) => sumTerms(ops, own.states[i], termsOf(own.states[i])));
  const deferred = [...own.sequences, ...own.fixed].flatMap(termsOf).flatMap(({ factors }) => factors.map(baseOf));
  const stacked = unique(deferred).filter((node) => node.id > firstId && !node.known && !sequences.has(node));
  const read = topological([...earlier, ...stacked], ({ id }) => id < firstId).filter((node) => sequences.has(node));
  const results = ops.scan(
    length,
    carried.map((state, i) => seeds[state] ?? ops.full(later[i].dtype, later[i].shape, 0)),
    read.map((row) => ops.reverse(defined(sequences.get(row)), 0)),
    (now) => {
      const actual = [...now.states, ...now.rows];
      const step = ops.inline(
        { inputs: [...later, ...read] as NodeOf<"input">[], outputs: [...earlier, ...stacked] },
        actual,
      );
      return { states: step.slice(0, carried.length), rows: step.slice(carried.length) };
    },
  );

  for (const [i, node] of stacked.entries()) sequences.set(node, ops.reverse(results.rows[i], 0));
  const overTime = (factor: Node): Node => {
    const base = baseOf(factor);
    return ops.view(sequences.get(base) ?? repeated(ops, base, length), withLeadingAxis(mapOf(factor), length));
  };
  const allSteps = (node: Node, skipped: number): GradientTerm[] =>
    termsOf(node).map(({ map, factors: [a, b] }) => {
      const { shape, coordinates } = withLeadingAxis(map, length);
      const factors: Factors = b ? [overTime(a), overTime(b)] : [overTime(a)];
      return { map: { shape, coordinates: coordinates.slice(skipped) }, factors };
    });
  return [
    ...own.states.map(({ shape }, i): GradientTerm[] =>
      carried.includes(i) ? [{ map: identityMap(shape), factors: [results.states[carried.indexOf(i)]] }] : [],
    ),
    ...own.sequences.map((node) => allSteps(node, 0)),
    ...own.fixed.map((node) => allSteps(node, 1)),
  ];
}
