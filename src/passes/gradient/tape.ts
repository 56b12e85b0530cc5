import { defined } from "../../base/errors.ts";
import { type Graph, type Node, type NodeOf, topological } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";

/**
 * The forward half: a copy of a graph that offers every value to the backward half. Scans stack all that their bodies
 * compute, which costs nothing, since what no gradient reads is never compiled.
 */
export class Tape {
  /** For each scan, the values that each node of its body took, one row per step. */
  readonly stacks = new Map<Node, ReadonlyMap<Node, Node>>();
  private readonly values: Map<Node, Node>;

  /** `given` has a value for each input, and for any other node that is not to be computed again. */
  constructor(ops: Ops, graph: Graph, given: ReadonlyMap<Node, Node>) {
    this.values = new Map(given);
    const results = new Map<Node, readonly Node[]>();
    for (const node of topological(graph.outputs, ({ known }) => known)) {
      if (given.has(node)) continue;
      ops.origin = node.origin;
      if (node.op === "scan") results.set(node, this.record(ops, node));
      else if (node.op === "result") this.values.set(node, defined(results.get(node.inputs[0]))[node.index]);
      else this.values.set(node, ops.rebuild(node, this.operandsOf(node)));
    }
  }

  at(node: Node): Node {
    return node.known ? node : defined(this.values.get(node), "a forward value");
  }

  operandsOf(node: Node): Node[] {
    return node.inputs.map((operand) => this.at(operand));
  }

  private record(ops: Ops, scan: NodeOf<"scan">): Node[] {
    const { inputs, outputs } = scan.body;
    const computed = topological(outputs, ({ known }) => known).filter(
      ({ op }) => op !== "view" && op !== "scan" && op !== "input",
    );
    const wanted = [...inputs.slice(0, scan.states), ...computed];
    const all = [...outputs, ...wanted.filter((node) => !outputs.includes(node, scan.states))];
    const results = ops.rescan({ ...scan, body: { inputs, outputs: all } }, this.operandsOf(scan));
    this.stacks.set(scan, new Map(wanted.map((node) => [node, results[all.indexOf(node, scan.states)]])));
    return results;
  }
}
