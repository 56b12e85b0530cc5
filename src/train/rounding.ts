import { range } from "../base/lists.ts";
import type { Graph, Node } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { withoutGradient } from "../passes/gradient/elementwise.ts";
import { INT4_GROUP_WORDS } from "../passes/precision/integer-product.ts";
import { layerOf } from "../passes/precision/layers.ts";
import { channelGains, largest } from "../passes/precision/scales.ts";
import { rewrite } from "../passes/rewrite.ts";

/** The greatest level of a weight. Inputs always have 8 bits. */
const TOP = { int8: 127, int4: 7 };
/** A word holds a channel from each quarter of a layer's. */
const PER_WORD = 4;

/** Splits the channels into three axes, of which the middle one counts the scales. */
function groupsOf(count: number, format: keyof typeof TOP): number[] {
  const words = format === "int4" ? INT4_GROUP_WORDS.findLast((size) => count % (PER_WORD * size) === 0) : undefined;
  return words ? [PER_WORD, count / PER_WORD / words, words] : [1, 1, count];
}

/** Rounds to `top` levels either side of 0, scaled to the largest value along `axes`. */
function rounded(ops: Ops, x: Node, axes: readonly number[], top: number): Node {
  const step = ops.div(largest(x, axes, ops), top);
  return ops.mul(ops.apply("round", ops.div(x, step)), step);
}

/** Has the value of `coarse`, and the gradient of `exact`. */
const straightThrough = (ops: Ops, exact: Node, coarse: Node): Node =>
  ops.add(exact, withoutGradient(ops, ops.sub(coarse, exact)));

/** Gives each layer that `quantize` could take the rounding that it would have: weights per output, inputs per row. */
export function withRounding(graph: Graph, format: keyof typeof TOP): Graph {
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      const layer = layerOf(node, inputs);
      if (!layer?.channels) return undefined;
      const { axis, count } = layer.channels;
      const folded = range(layer.x.shape.length).slice(node.shape.length);
      const exact = ops.withoutBroadcast(layer.weights);
      const gains = channelGains(layer, ops);
      const grouped = ops.reshape(ops.div(exact, gains), exact.shape.toSpliced(axis, 1, ...groupsOf(count, format)));
      const shared = range(grouped.shape.length).filter((other) => other >= node.shape.length && other !== axis + 1);
      const levels = ops.reshape(rounded(ops, grouped, shared, TOP[format]), exact.shape);
      const weights = straightThrough(ops, exact, ops.mul(levels, gains));
      const rows = ops.withoutBroadcast(layer.x);
      const x = straightThrough(ops, rows, ops.div(rounded(ops, ops.mul(rows, gains), [axis], TOP.int8), gains));
      return ops.contract(ops.broadcast(x, layer.x.shape), ops.broadcast(weights, layer.x.shape), folded.length);
    },
  }));
}
