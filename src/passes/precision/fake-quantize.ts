// Quantization-aware training: layers compute with rounded values, and gradients pass straight through the rounding.
import { range } from "../../base/lists.ts";
import type { Graph, Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { withoutGradient } from "../gradient/elementwise.ts";
import { rewrite } from "../rewrite.ts";
import { layerOf } from "./layers.ts";
import { absmaxRounded, groupWordsOf, INTEGERS } from "./rounding.ts";
import { equalizationScales } from "./scales.ts";

/** Splits the channels into three axes: the parts of a word, the groups that have a scale each, and a group's words. */
function groupsOf(count: number, format: "int8" | "int4"): number[] {
  const { perWord } = INTEGERS[format];
  const words = count / perWord;
  const groupWords = groupWordsOf(words, format);
  return groupWords < words ? [perWord, words / groupWords, groupWords] : [1, 1, count];
}

/** Has the value of `coarse`, and the gradient of `exact`. */
const straightThrough = (ops: Ops, exact: Node, coarse: Node): Node =>
  ops.add(exact, withoutGradient(ops, ops.sub(coarse, exact)));

/** Gives each layer that `quantize` could take the rounding that it would have: weights per output, inputs per row. */
export function withRounding(graph: Graph, format: "int8" | "int4"): Graph {
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      const layer = layerOf(node, inputs);
      if (!layer?.channels) return undefined;
      const { axis, count } = layer.channels;
      const folded = range(layer.x.shape.length).slice(node.shape.length);
      const exact = ops.withoutBroadcast(layer.weights);
      const gains = equalizationScales(layer, ops);
      const grouped = ops.reshape(ops.div(exact, gains), exact.shape.toSpliced(axis, 1, ...groupsOf(count, format)));
      const shared = range(grouped.shape.length).filter((other) => other >= node.shape.length && other !== axis + 1);
      const levels = ops.reshape(absmaxRounded(grouped, shared, format, ops), exact.shape);
      const weights = straightThrough(ops, exact, ops.mul(levels, gains));
      const rows = ops.withoutBroadcast(layer.x);
      const x = straightThrough(ops, rows, ops.div(absmaxRounded(ops.mul(rows, gains), [axis], "int8", ops), gains));
      return ops.contract(ops.broadcast(x, layer.x.shape), ops.broadcast(weights, layer.x.shape), folded.length);
    },
  }));
}
