import { defined } from "../../base/errors.ts";
import { getOrAdd, range } from "../../base/lists.ts";
import { INSTRUCTION_SETS, type Machine } from "../../base/machine.ts";
import { tensorOf } from "../../base/tensor.ts";
import { type Affine, along, boxMap, image, within } from "../../graph/index-map.ts";
import { evaluate } from "../../graph/interpreter.ts";
import { baseOf, mapOf, type Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { quantizeWeights } from "./integer-weights.ts";
import type { Layer } from "./layers.ts";
import { groupWordsOf, INTEGERS, type Integers } from "./rounding.ts";
import { equalizationScales, largest, stepFor } from "./scales.ts";
import { nearestInteger, packWords, TOP_BITS } from "./words.ts";

const vectors = new WeakMap<Ops, Map<string, Node>>();

/** Equal vectors are one node, so that layers which read one input alike share its levels. */
function sharedVector(values: readonly number[], name: string, ops: Ops): Node {
  const known = vectors.get(ops) ?? new Map<string, Node>();
  vectors.set(ops, known);
  return getOrAdd(known, values.join(), () => ops.parameter(name, tensorOf("float32", [values.length], values)));
}

/**
 * A layer in integers. Each row of its input, which is the channels at one step or position, is scaled to its own
 * largest value, so nothing clips, and a row's levels depend on no other row. A convolution's taps read different rows:
 * each tap has an integer sum of its own, and those are added in float32.
 *
 * Inputs are measured from `centre`, whose own product is exact.
 */
export function integerProduct(
  layer: Layer,
  format: Integers,
  centre: readonly number[] | undefined,
  machine: Machine,
  ops: Ops,
): Node {
  const { node, x } = layer;
  const { axis, own, count } = defined(layer.channels);
  const rank = node.shape.length;
  const folded = range(x.shape.length).slice(rank);
  const box = image(mapOf(x));
  const source = ops.view(baseOf(x), boxMap(box));
  const exact = ops.withoutBroadcast(layer.weights);
  const perChannel = (values: readonly number[], like: Node, at: number): Node =>
    ops.reshape(sharedVector(values, node.origin, ops), like.shape.map(() => 1).with(at, count));

  const gains = [...(evaluate(equalizationScales(layer, ops)).data as Float32Array)];
  const centred = centre ? ops.sub(source, perChannel(centre, source, own)) : source;
  const inputs = gains.every((gain) => gain === 1) ? centred : ops.mul(centred, perChannel(gains, source, own));

  const { perWord } = INTEGERS[format];
  // Whole int16 would overflow the sum, so inputs and weights share the bits that it has.
  const topLevel = format === "int16" ? Math.min(INTEGERS.int16.top, Math.floor(Math.sqrt(2 ** 32 / count))) : 255;
  const middle = Math.ceil(topLevel / 2);
  const rowStep = stepFor(largest(inputs, [own], ops), topLevel - middle, ops);
  const levels = nearestInteger(ops.add(ops.mul(inputs, ops.div(1, rowStep)), middle), ops);
  const packed = packWords(levels, own, perWord, ops);

  const words = packed.shape[own];
  const groupWords = groupWordsOf(words, format);
  const balanced = ops.moveAxis(ops.div(exact, perChannel(gains, exact, axis)), axis, x.shape.length - 1);
  const weights = quantizeWeights(balanced, { rank, groupWords, format, topLevel, name: node.origin }, ops);

  // The integer product's axes are the result's, the taps, the groups, and the words of a group.
  const map = within(mapOf(x), box);
  const sumsShape = [...x.shape.toSpliced(axis, 1), words / groupWords];
  const shape = [...sumsShape, groupWords];
  const coordinates = map.coordinates.map(({ offset, steps }) => ({
    offset,
    steps: [...steps.toSpliced(axis, 1), steps[axis] * groupWords, steps[axis]],
  }));
  const bytes = format === "int16" ? "paired" : INSTRUCTION_SETS[machine.instructionSet].bytes;
  const isSigned = bytes === "signed" || bytes === "symmetric";
  const operand = ops.view(isSigned ? ops.apply("xor", packed, TOP_BITS) : packed, { shape, coordinates });
  const dots = ops.contract(operand, ops.broadcast(weights.words, shape), 1, bytes);
  const sums = ops.cast(isSigned ? dots : ops.sub(dots, ops.mul(weights.sums, middle)), "float32");

  const steps = ops.view(rowStep, {
    shape: sumsShape,
    coordinates: coordinates
      .map(({ offset, steps }): Affine => ({ offset, steps: steps.slice(0, -1) }))
      .with(own, along(sumsShape.length, -1)),
  });
  // Whichever factor is the same all through the outer sum is applied after it.
  const scales = ops.broadcast(weights.scales, sumsShape);
  const outerSum = (terms: Node, factors: Node): Node => ops.contract(terms, factors, folded.length);
  const once = (factors: Node): Node => folded.reduce((rest) => ops.at(rest, rank, 0), factors);
  const product =
    folded.length === 1
      ? ops.mul(outerSum(sums, scales), once(steps))
      : groupWords === words
        ? ops.mul(outerSum(sums, steps), once(scales))
        : outerSum(ops.mul(sums, scales), steps);
  if (!centre) return product;
  return ops.add(product, ops.reduceAxes("add", ops.mul(exact, perChannel(centre, exact, axis)), folded));
}
