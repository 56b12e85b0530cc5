// Quantization-aware training: layers compute with rounded values, and gradients pass straight through the rounding.
import { range } from "../../base/lists.ts";
import type { Graph, Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { withoutGradient } from "../gradient/elementwise.ts";
import { rewrite } from "../rewrite.ts";
import { layerOf } from "./layers.ts";
import { absmaxRounded, groupWordsOf, INTEGERS } from "./rounding.ts";
import { equalizationScales } from "./scales.ts";

/** Rounds weights in the groups that the compiler gives them. The first `rank` axes are the result's. */
function roundedWeights(weights: Node, rank: number, axis: number, format: "int8" | "int4", ops: Ops): Node {
  const count = weights.shape[axis];
  const { perWord } = INTEGERS[format];
  const words = Math.ceil(count / perWord);
  const groupWords = groupWordsOf(words, format);
  const folded = (x: Node): number[] => range(x.shape.length).slice(rank);
  if (groupWords === words) return absmaxRounded(weights, folded(weights), format, ops);

  // As in `partOffsets`, the last part of the words ends with the last channel, so zeros come before its own.
  const cut = (perWord - 1) * words;
  const zeros = perWord * words - count;
  const head = (x: Node): Node => ops.slice(x, axis, 0, cut);
  const tail = (x: Node, start: number): Node => ops.slice(x, axis, start, count - cut);
  const padded = ops.concat([head(weights), ops.pad(tail(weights, cut), axis, zeros, 0, 0)], axis);
  const grouped = ops.reshape(padded, weights.shape.toSpliced(axis, 1, perWord, words / groupWords, groupWords));
  const withinGroup = folded(grouped).filter((other) => other !== axis + 1);
  const rounded = ops.reshape(absmaxRounded(grouped, withinGroup, format, ops), padded.shape);
  return ops.concat([head(rounded), tail(rounded, cut + zeros)], axis);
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
      const { axis } = layer.channels;
      const folded = range(layer.x.shape.length).slice(node.shape.length);
      const exact = ops.withoutBroadcast(layer.weights);
      const gains = equalizationScales(layer, ops);
      const levels = roundedWeights(ops.div(exact, gains), node.shape.length, axis, format, ops);
      const weights = straightThrough(ops, exact, ops.mul(levels, gains));
      const rows = ops.withoutBroadcast(layer.x);
      const x = straightThrough(ops, rows, ops.div(absmaxRounded(ops.mul(rows, gains), [axis], "int8", ops), gains));
      return ops.contract(ops.broadcast(x, layer.x.shape), ops.broadcast(weights, layer.x.shape), folded.length);
    },
  }));
}
