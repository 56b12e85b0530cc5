import { range } from "../base/lists.ts";
import type { Graph, Node } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { withoutGradient } from "../passes/gradient/elementwise.ts";
import { layerOf } from "../passes/precision/layers.ts";
import { rewrite } from "../passes/rewrite.ts";
import type { QUANTIZED } from "./options.ts";

/** The greatest level of a weight, and how many channels at most share a scale. Inputs always have 8 bits. */
const FORMATS = { int8: { top: 127, group: Infinity }, int4: { top: 7, group: 64 } };

/** Rounds to `top` levels either side of 0, scaled to the largest value along `axes`. The gradient passes straight through. */
function rounded(ops: Ops, x: Node, axes: readonly number[], top: number): Node {
  const step = ops.div(ops.apply("max", ops.reduceAxes("max", ops.apply("abs", x), axes, true), 1e-30), top);
  const error = ops.sub(ops.mul(ops.apply("round", ops.div(x, step)), step), x);
  return ops.add(x, withoutGradient(ops, error));
}

/** Gives each layer that `quantize` could take the rounding that it would have: weights per output, inputs per row. */
export function withRounding(graph: Graph, format: (typeof QUANTIZED)[number]): Graph {
  const { top, group } = FORMATS[format];
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      const layer = layerOf(node, inputs);
      if (!layer?.channels) return undefined;
      const { axis, count } = layer.channels;
      const folded = range(layer.x.shape.length).slice(node.shape.length);
      const exact = ops.withoutBroadcast(layer.weights);
      const size = range(Math.min(count, group) + 1).findLast((size) => count % size === 0) as number;
      const grouped = ops.reshape(exact, exact.shape.toSpliced(axis, 1, count / size, size));
      const shared = [...folded, exact.shape.length].filter((other) => other !== axis);
      const weights = ops.reshape(rounded(ops, grouped, shared, top), exact.shape);
      const x = rounded(ops, ops.withoutBroadcast(layer.x), folded, FORMATS.int8.top);
      return ops.contract(ops.broadcast(x, layer.x.shape), ops.broadcast(weights, layer.x.shape), folded.length);
    },
  }));
}
