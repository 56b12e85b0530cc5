import { range } from "../base/lists.ts";
import { compose, image, within } from "../graph/index-map.ts";
import { baseOf, type Graph, isPointwise, mapOf, type Node, type NodeOf, topological } from "../graph/node.ts";
import { type Fetch, partOf } from "../graph/parts.ts";
import { countFlops } from "../graph/work.ts";
import { Cutter } from "./cutting.ts";
import { rewrite, sharedNodes } from "./rewrite.ts";

const STRETCHES_PER_THREAD = 4;
/** Each stretch loads its weights again, and hands its rows to another core. */
const MIN_STRETCH = { steps: 5, flops: 100_000 };

function countStretches({ length, states, body }: NodeOf<"scan">, threads: number): number {
  if (threads === 1) return 1;
  const affordable = Math.floor((length * countFlops(body)) / MIN_STRETCH.flops);
  const wanted =
    states > 0
      ? Math.min(STRETCHES_PER_THREAD * threads, Math.floor(length / MIN_STRETCH.steps))
      : Math.min(threads, length);
  return Math.max(1, Math.min(wanted, affordable));
}

/**
 * Cuts scans into stretches of time, so that threads can share them out. A stretch of one layer of a recurrence needs
 * only the same stretch of the layer below, which lets the layers run as a pipeline. Without a state, the stretches
 * need nothing of each other.
 */
export function cutForThreads(graph: Graph, threads: number): Graph {
  if (!topological(graph.outputs).some((node) => node.op === "scan" && countStretches(node, threads) > 1)) return graph;
  const sharedBefore = sharedNodes(graph);
  return rewrite(graph, (ops) => {
    const cutter = new Cutter(ops, () => []);
    const shared = new Set<Node>();
    /** Computes apart whatever only this stretch of a sequence needs, such as its input product. */
    const forStretch: Fetch = (operand, outer) => {
      const [base, map] = [baseOf(operand), compose(mapOf(operand), outer)];
      const box = image(map);
      const isPart = box.some(([start, end], axis) => end - start < base.shape[axis]);
      if (!isPart || !isPointwise(base) || base.known || shared.has(base)) return cutter.narrow(operand, outer);
      return ops.view(partOf(base, box, ops, forStretch), within(map, box));
    };
    return {
      node(node, inputs) {
        const copy = node.op === "view" ? cutter.narrow(inputs[0], node.map) : ops.rebuild(node, inputs);
        if (sharedBefore.has(node)) shared.add(baseOf(copy));
        return copy;
      },
      scan(scan, operands) {
        const { length, states } = scan;
        const count = countStretches(scan, threads);
        const cuts = range(count - 1).map((i) => Math.round(((i + 1) * length) / count));
        return cutter.inStretches(
          scan,
          operands,
          cuts,
          (stretch, own) => ops.rescan(stretch, own),
          states > 0 ? forStretch : undefined,
        );
      },
    };
  });
}
