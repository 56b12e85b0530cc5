import { defined } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Machine } from "../../base/machine.ts";
import { sizeOf, tensorOf } from "../../base/tensor.ts";
import { type Constant, roundToHalf } from "../../graph/halves.ts";
import { along, boxMap, image, within } from "../../graph/index-map.ts";
import { evaluate } from "../../graph/interpreter.ts";
import { baseOf, type Graph, mapOf, type Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { rewrite } from "../rewrite.ts";
import { INTEGERS, type Integers, quantizeWeights } from "./integer-weights.ts";
import { type Layer, layerOf, layersOf } from "./layers.ts";
import { multiplyWords, nearestInteger, packWords } from "./words.ts";

/** What calibration saw of a layer's input, for each of its channels. */
export interface Activations {
  readonly low: readonly number[];
  readonly high: readonly number[];
  readonly mean: readonly number[];
}

export type Precision =
  | { readonly weights: "float16" | "bfloat16" }
  /** With `activations`, inputs are quantized to those ranges, and clipped; without, each row to its own range. */
  | { readonly weights: Integers; readonly activations?: Activations };

/** By the layers' places in `layersOf`. The others stay float32. */
export type Precisions = readonly (Precision | undefined)[];

/** int4 weights have a scale for each group of at most this many channels. */
const INT4_GROUP = 64;
/** An int32 sum of products of bytes cannot overflow below this many terms. */
const MAX_TERMS = 2 ** 16;

const isInteger = (precision: Precision): precision is Extract<Precision, { weights: Integers }> =>
  precision.weights in INTEGERS;

/** Whether a layer can take a precision. */
export function canTake(layer: Layer, precision: Precision): boolean {
  const { node, x, channels } = layer;
  if (!(evaluate(baseOf(layer.weights)).data as Float32Array).every(Number.isFinite)) return false;
  if (!isInteger(precision)) return true;
  if (!channels || sizeOf(x.shape.slice(node.shape.length)) > MAX_TERMS) return false;
  // A row's scale moves out of the sum only if the sum stays within that row.
  return precision.activations !== undefined || x.shape.length === node.shape.length + 1;
}

export function quantize(graph: Graph, precisions: Precisions, machine: Machine): Graph {
  const chosen = new Map(layersOf(graph).map(({ node }, i) => [node, precisions[i]]));
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      const precision = chosen.get(node);
      const layer = precision && layerOf(node, inputs);
      return layer && quantizeLayer(layer, precision, machine, ops);
    },
  }));
}

/** The layer's result in another precision. Norms, activations and states around it stay float32. */
export function quantizeLayer(layer: Layer, precision: Precision, machine: Machine, ops: Ops): Node {
  return isInteger(precision)
    ? integerProduct(layer, precision.weights, precision.activations, machine, ops)
    : halfProduct(layer, precision.weights, ops);
}

const largest = (x: Node, axes: readonly number[], ops: Ops): Node =>
  ops.apply("max", ops.reduceAxes("max", ops.apply("abs", x), axes, true), 1e-30);

function halfProduct(layer: Layer, halving: "float16" | "bfloat16", ops: Ops): Node {
  const { node, x } = layer;
  const folded = range(x.shape.length).slice(node.shape.length);
  const exact = ops.withoutBroadcast(layer.weights);
  // float16 has few exponents, so each output's weights are brought near 1 by a power of two.
  const exponents = ops.apply("round", ops.div(ops.apply("log", largest(exact, folded, ops)), Math.LN2));
  const scale = halving === "float16" ? ops.apply("pow", 2, exponents) : ops.full("float32", exponents.shape, 1);
  const { dims, data } = evaluate(ops.div(exact, scale));
  const value: Constant = { dtype: "float32", dims, data: roundToHalf(data as Float32Array, halving), halving };
  const product = ops.contract(x, ops.broadcast(ops.parameter(node.origin, value), x.shape), folded.length);
  return halving === "float16"
    ? ops.mul(product, ops.reshape(scale, scale.shape.slice(0, node.shape.length)))
    : product;
}

/** Inputs become levels from 0 up and weights signed integers, several channels to a word. */
function integerProduct(
  layer: Layer,
  format: Integers,
  activations: Activations | undefined,
  machine: Machine,
  ops: Ops,
): Node {
  const { node, x } = layer;
  const { axis, own, count } = defined(layer.channels);
  const rank = node.shape.length;
  const folded = range(x.shape.length).slice(rank);
  const { perWord } = INTEGERS[format];
  // Whole int16 would overflow the sum, so inputs and weights share the bits that it has.
  const topLevel =
    format === "int16"
      ? Math.min(INTEGERS.int16.top, Math.floor(Math.sqrt(2 ** 32 / sizeOf(x.shape.slice(rank)))))
      : 255;
  const middle = Math.ceil(topLevel / 2);
  const box = image(mapOf(x));
  const source = ops.view(baseOf(x), boxMap(box));
  const map = within(mapOf(x), box);
  /** For a tensor over the source's axes with one value for all channels: its value for each term of the product. */
  const perTerm = (perRow: Node): Node =>
    ops.view(perRow, {
      shape: map.shape.with(axis, 1),
      coordinates: map.coordinates.with(own, along(map.shape.length, -1)),
    });
  const perResult = (summed: Node): Node => ops.reshape(summed, summed.shape.slice(0, rank));
  const perChannel = (values: readonly number[], like: Node, at: number): Node =>
    ops.parameter(
      node.origin,
      tensorOf(
        "float32",
        like.shape.map((_, i) => (i === at ? count : 1)),
        values,
      ),
    );

  // An input is about centre + step · (level - centreLevel), where a row's own step is taken out of the sum.
  const steps =
    activations?.low.map((low, i) => Math.max(activations.high[i] - low, 1e-30) / topLevel) ??
    range(count).map(() => 1);
  const centreLevels =
    activations?.mean.map((mean, i) => (mean - activations.low[i]) / steps[i]) ?? range(count).map(() => middle);
  const rowStep = activations ? undefined : ops.div(largest(source, [own], ops), topLevel - middle);
  const levels = activations
    ? ops.apply(
        "min",
        ops.apply(
          "max",
          ops.mul(
            ops.sub(source, perChannel(activations.low, source, own)),
            perChannel(
              steps.map((step) => 1 / step),
              source,
              own,
            ),
          ),
          0,
        ),
        topLevel,
      )
    : ops.add(ops.mul(source, ops.div(1, defined(rowStep))), middle);

  const words = Math.ceil(count / perWord);
  const packed = packWords(nearestInteger(levels, ops), own, perWord, ops);
  const groupWords =
    format !== "int4"
      ? words
      : (range(INT4_GROUP / 4)
          .map((i) => INT4_GROUP / 4 - i)
          .find((size) => size > 3 && words % size === 0) ?? words);
  const exact = ops.withoutBroadcast(layer.weights);
  const weights = quantizeWeights(
    ops.mul(exact, perChannel(steps, exact, axis)),
    { axis, rank, groupWords, format, topLevel, name: node.origin },
    ops,
  );

  // The channel axis becomes the words of one group, and the groups become one more axis of the result.
  const shape = x.shape.with(axis, groupWords).toSpliced(rank, 0, words / groupWords);
  const coordinates = map.coordinates.map(({ offset, steps: moves }) => ({
    offset,
    steps: moves.toSpliced(rank, 0, moves[axis] * groupWords),
  }));
  const spread = (inputs: Node): Node => ops.view(inputs, { shape, coordinates });
  const weightWords = ops.broadcast(weights.words, shape);
  const sums =
    format === "int16"
      ? ops.contract(spread(packed), weightWords, folded.length, "paired")
      : multiplyWords(packed, spread, weightWords, weights.sums, folded.length, machine, ops);
  const scaled = ops.contract(ops.cast(sums, "float32"), ops.broadcast(weights.scales, sums.shape), 1);

  const sumOf = (terms: Node): Node => perResult(ops.reduceAxes("add", terms, folded, true));
  const atCentre = sumOf(ops.mul(weights.rounded, perChannel(centreLevels, exact, axis)));
  if (!activations) return ops.mul(ops.sub(scaled, atCentre), perResult(perTerm(defined(rowStep))));
  // Clipping would turn NaN and infinity into ordinary levels, and so into an ordinary answer.
  const zeroUnlessBroken = ops.einsum(
    source,
    range(box.length),
    ops.full("float32", [count], 0),
    [own],
    range(box.length).filter((i) => i !== own),
  );
  const broken = sumOf(perTerm(ops.reshape(zeroUnlessBroken, source.shape.with(own, 1))));
  return ops.add(
    ops.add(scaled, ops.sub(sumOf(ops.mul(exact, perChannel(activations.mean, exact, axis))), atCentre)),
    broken,
  );
}
