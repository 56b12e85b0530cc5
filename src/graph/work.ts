// Counts a graph's nodes, parameters and floating-point operations.
import { total } from "../base/lists.ts";
import type { Bytes } from "../base/machine.ts";
import { sizeOf } from "../base/tensor.ts";
import { type Graph, type Node, topological } from "./node.ts";
import { countLeaves } from "./trees.ts";

/** Multiplications and additions in a graph's products, other than those of constants with constants. */
export function countFlops(graph: Graph): number {
  const flopsOf = (node: Node): number =>
    node.op === "scan"
      ? node.length * countFlops(node.body)
      : node.op === "contract"
        ? 2 * productsPerTerm(node.bytes) * sizeOf(node.inputs[0].shape)
        : 0;
  return total(topological(graph.outputs, ({ known }) => known).map(flopsOf));
}

/** Every node, those in scan bodies included. Does not pass a node for which `stop` holds. */
export function allNodes(graph: Graph, stop?: (node: Node) => boolean): Set<Node> {
  return new Set(
    topological(graph.outputs, stop).flatMap((node) =>
      node.op === "scan" ? [...allNodes(node.body, stop), node] : [node],
    ),
  );
}

export function countParameters(graph: Graph): number {
  return total(
    [...allNodes(graph)].map((node) => {
      if (node.op === "forest") return total(node.trees.map((tree) => 2 * countLeaves(tree) - 1));
      return node.op === "constant" && node.parameter !== undefined ? sizeOf(node.shape) : 0;
    }),
  );
}

export const productsPerTerm = (bytes?: Bytes): number => (bytes === "paired" ? 2 : bytes ? 4 : 1);

/** Whether it checks an index at run time. */
export const canFail = (graph: Graph): boolean =>
  [...allNodes(graph, (node) => node.known)].some(({ op }) => op === "gather" || op === "scatter");
