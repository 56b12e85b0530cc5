// Wavefront parallelism: cuts stacked recurrences into segments of time that threads can overlap.
import { range } from "../base/lists.ts";
import { compose, image, within } from "../graph/index-map.ts";
import { baseOf, type Graph, isPointwise, mapOf, type Node, type NodeOf, topological } from "../graph/node.ts";
import { type Fetch, partOf } from "../graph/parts.ts";
import { countFlops } from "../graph/work.ts";
import { Cutter } from "./cutting.ts";
import { rewrite, sharedNodes } from "./rewrite.ts";

const SEGMENTS_PER_THREAD = 4;
/** Each segment loads its weights again, and hands its rows to another core. */
const MIN_SEGMENT = { steps: 5, flops: 100_000 };

function countSegments({ length, states, body }: NodeOf<"scan">, threads: number): number {
  if (threads === 1) return 1;
  const affordable = Math.floor((length * countFlops(body)) / MIN_SEGMENT.flops);
  const wanted =
    states > 0
      ? Math.min(SEGMENTS_PER_THREAD * threads, Math.floor(length / MIN_SEGMENT.steps))
      : Math.min(threads, length);
  return Math.max(1, Math.min(wanted, affordable));
}

/**
 * Cuts scans into segments of time, so that threads can share them out. A segment of one layer of a recurrence needs
 * only the same segment of the layer below, which lets the layers overlap in time. Without a state, the segments
 * need nothing of each other.
 */
export function cutForThreads(graph: Graph, threads: number): Graph {
  if (!topological(graph.outputs).some((node) => node.op === "scan" && countSegments(node, threads) > 1)) return graph;
  const sharedBefore = sharedNodes(graph);
  return rewrite(graph, (ops) => {
    const cutter = new Cutter(ops, () => []);
    const shared = new Set<Node>();
    /** Computes apart whatever only this segment of a sequence needs, such as its input product. */
    const forSegment: Fetch = (operand, outer) => {
      const base = baseOf(operand);
      const map = compose(mapOf(operand), outer);
      const box = image(map);
      const isPart = box.some(([start, end], axis) => end - start < base.shape[axis]);
      if (!isPart || !isPointwise(base) || base.known || shared.has(base)) return cutter.narrow(operand, outer);
      return ops.view(partOf(base, box, ops, forSegment), within(map, box));
    };
    return {
      node(node, inputs) {
        const copy = node.op === "view" ? cutter.narrow(inputs[0], node.map) : ops.rebuild(node, inputs);
        if (sharedBefore.has(node)) shared.add(baseOf(copy));
        return copy;
      },
      scan(scan, operands) {
        const { length, states } = scan;
        const count = countSegments(scan, threads);
        const cuts = range(count - 1).map((i) => Math.round(((i + 1) * length) / count));
        return cutter.inSegments(
          scan,
          operands,
          cuts,
          (segment, own) => ops.rescan(segment, own),
          states > 0 ? forSegment : undefined,
        );
      },
    };
  });
}
