import { defined } from "../base/errors.ts";
import { withLeadingAxis } from "./index-map.ts";
import {
  applyRule,
  type Graph,
  type ModelGraph,
  type Node,
  type NodeOf,
  type Rules,
  scanOperands,
  topological,
} from "./node.ts";
import { Ops } from "./ops.ts";

/** A value in a batched computation. One that is the same for the whole batch is a broadcast, which costs nothing. */
export const repeated = (ops: Ops, x: Node, size: number): Node => ops.broadcast(x, [size, ...x.shape]);

const sameRule = (node: Node, ops: Ops, operands: readonly Node[]): Node[] => [ops.rebuild(node, operands)];

function batchScan(scan: NodeOf<"scan">, ops: Ops, operands: readonly Node[], size: number): Node[] {
  const { states, sequences, fixed } = scanOperands(scan, operands);
  const results = ops.scan(
    scan.length,
    states,
    sequences.map((x) => ops.moveAxis(x, 1, 0)),
    (now) => {
      const outputs = applyToBatch(ops, scan.body, [...now.states, ...now.rows, ...fixed], size);
      return { states: outputs.slice(0, scan.states), rows: outputs.slice(scan.states) };
    },
  );
  return [...results.states, ...results.rows.map((x) => ops.moveAxis(x, 1, 0))];
}

/** Each primitive on operands that all have one more leading axis. */
const BATCHED: Rules<[Ops, readonly Node[], number], Node[]> = {
  input: (node, ops, _, size) => [repeated(ops, node, size)],
  constant: (node, ops, _, size) => [repeated(ops, node, size)],
  view: (node, ops, [x], size) => [ops.view(x, withLeadingAxis(node.map, size))],
  merge: (node, ops, [x]) => [ops.merge(x, [1, ...node.groups])],
  concat: (node, ops, parts) => [ops.concat(parts, node.axis + 1)],
  map: sameRule,
  reduce: sameRule,
  contract: sameRule,
  gather: sameRule,
  forest: sameRule,
  sort: sameRule,
  scatter: sameRule,
  scan: batchScan,
  result: (node, _, results) => [results[node.index]],
};

/** Runs `graph` on `size` sets of arguments at once. Arguments and results have the batch as their first axis. */
export function applyToBatch(ops: Ops, graph: Graph, args: readonly Node[], size: number): Node[] {
  const batched = new Map<Node, Node[]>(graph.inputs.map((input, i) => [input, [args[i]]]));
  const valuesOf = (node: Node): Node[] =>
    node.known && node.op !== "scan" ? [repeated(ops, node, size)] : defined(batched.get(node));
  for (const node of topological(graph.outputs, (node) => node.known || batched.has(node))) {
    ops.origin = node.origin;
    batched.set(node, applyRule(BATCHED, node, ops, node.inputs.flatMap(valuesOf), size));
  }
  return graph.outputs.flatMap(valuesOf);
}

/** The same model with a new leading axis on every input and output. */
export function batchGraph(graph: ModelGraph, size: number): ModelGraph {
  const ops = new Ops();
  const inputs = graph.inputs.map(({ name, dtype, shape }) => ops.input(name, dtype, [size, ...shape]));
  return { ...graph, inputs, outputs: applyToBatch(ops, graph, inputs, size) };
}
