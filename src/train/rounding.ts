import { range } from "../base/lists.ts";
import type { Graph, Node } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { withoutGradient } from "../passes/gradient/elementwise.ts";
import { layerOf } from "../passes/precision/layers.ts";
import { rewrite } from "../passes/rewrite.ts";

/** The greatest level of a weight. Inputs always have 8 bits. */
const TOP = { int8: 127, int4: 7 };
/** A word holds a channel from each quarter of a layer's, and from 4 to 16 words of int4 share a scale. */
const [PER_WORD, GROUP_WORDS] = [4, range(17).slice(4)];

/** Splits the channels into three axes, of which the middle one counts the scales. */
function groupsOf(count: number, format: keyof typeof TOP): number[] {
  const words = format === "int4" ? GROUP_WORDS.findLast((size) => count % (PER_WORD * size) === 0) : undefined;
  return words ? [PER_WORD, count / PER_WORD / words, words] : [1, 1, count];
}

/** Rounds to `top` levels either side of 0, scaled to the largest value along `axes`. The gradient passes straight through. */
function rounded(ops: Ops, x: Node, axes: readonly number[], top: number): Node {
  const step = ops.div(ops.apply("max", ops.reduceAxes("max", ops.apply("abs", x), axes, true), 1e-30), top);
  const error = ops.sub(ops.mul(ops.apply("round", ops.div(x, step)), step), x);
  return ops.add(x, withoutGradient(ops, error));
}

/** Gives each layer that `quantize` could take the rounding that it would have: weights per output, inputs per row. */
export function withRounding(graph: Graph, format: keyof typeof TOP): Graph {
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      const layer = layerOf(node, inputs);
      if (!layer?.channels) return undefined;
      const { axis, count } = layer.channels;
      const folded = range(layer.x.shape.length).slice(node.shape.length);
      const exact = ops.withoutBroadcast(layer.weights);
      const grouped = ops.reshape(exact, exact.shape.toSpliced(axis, 1, ...groupsOf(count, format)));
      const shared = range(grouped.shape.length).filter((other) => other >= node.shape.length && other !== axis + 1);
      const weights = ops.reshape(rounded(ops, grouped, shared, TOP[format]), exact.shape);
      const x = rounded(ops, ops.withoutBroadcast(layer.x), folded, TOP.int8);
      return ops.contract(ops.broadcast(x, layer.x.shape), ops.broadcast(weights, layer.x.shape), folded.length);
    },
  }));
}
