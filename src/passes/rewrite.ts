import { getOrAdd, unique } from "../base/lists.ts";
import type { Rewriter } from "../graph/copying.ts";
import { image, overlaps } from "../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { allNodes } from "../graph/work.ts";

/** Copies a graph, scan bodies included, through a rewriter. */
export function rewrite(graph: Graph, rewriterFor: (ops: Ops) => Rewriter): Graph {
  const ops = new Ops();
  return { inputs: graph.inputs, outputs: ops.inline(graph, graph.inputs, rewriterFor(ops)) };
}

/** Applies a transformation that works on one level of a graph to the body of each of its scans. */
export function rewriteBodies(graph: Graph, transform: (body: Graph) => Graph): Graph {
  return rewrite(graph, (ops) => ({
    scan: (scan, operands) => ops.rescan({ ...scan, body: transform(scan.body) }, operands),
  }));
}

/** Past this many readers a node counts as shared, whatever they read. */
const MAX_READERS = 8;

/** The nodes of which some element has two readers, so that they are computed whatever becomes of either. */
export function sharedNodes(graph: Graph): Set<Node> {
  const operands = [...allNodes(graph)].flatMap((node) => {
    if (node.op === "view") return [];
    return node.op === "scan" ? [...node.inputs, ...node.body.outputs] : unique(node.inputs);
  });
  const readers = new Map<Node, Node[]>();
  for (const operand of [...operands, ...graph.outputs]) getOrAdd(readers, baseOf(operand), () => []).push(operand);
  const isShared = (views: readonly Node[]): boolean =>
    views.length > MAX_READERS ||
    views.some((a, i) => views.slice(0, i).some((b) => overlaps(image(mapOf(a)), image(mapOf(b)))));
  return new Set([...readers].filter(([, views]) => isShared(views)).map(([node]) => node));
}
