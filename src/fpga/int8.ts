import { range } from "../base/lists.ts";
import { tensorOf } from "../base/tensor.ts";
import { boxMap, image, within } from "../graph/index-map.ts";
import { baseOf, type ModelGraph, mapOf, type Node } from "../graph/node.ts";
import type { Rounded } from "../passes/fixed-point/lower.ts";
import { rewriteLayers } from "../passes/precision/layers.ts";
import { canTake } from "../passes/precision/quantize.ts";
import { largest } from "../passes/precision/scales.ts";
import type { Channel } from "../quantize/statistics.ts";

const TOP = { level: 255, weight: 127 };
/** Other data will reach further than the calibration data did. */
const HEADROOM = 1.3;
/** A channel that calibration saw little of still gets this share of a typical channel's range. */
const LEAST_RANGE = 0.5;

/** Each channel's input is about `origin + step · level`. One that no weight reads has the step 0. */
function gridsOf(channels: readonly Channel[]): { origin: number; step: number }[] {
  const effects = channels.map(({ low, high, gain }) => (high - low) * gain).sort((a, b) => a - b);
  const typical = effects[effects.length >> 1] || effects[effects.length - 1];
  // What comes out of a ReLU never goes below zero.
  const isRectified = channels.every(({ low }) => low >= 0);
  return channels.map(({ low, high, gain }) => {
    if (gain === 0) return { origin: 0, step: 0 };
    const width = Math.max(HEADROOM * (high - low), (LEAST_RANGE * typical) / gain, 1e-20);
    const middle = Math.fround((low + high) / 2);
    return { origin: isRectified && middle < width / 2 ? 0 : middle, step: width / TOP.level };
  });
}

/** Gives layers int8 weights, and inputs in fixed steps, as a circuit needs. `seen` is what calibration saw of each. */
export function withFixedSteps(graph: ModelGraph, seen: readonly (readonly Channel[] | undefined)[]): Rounded {
  const levelNodes = new Set<Node>();
  const rounded = rewriteLayers(graph, seen, (layer, channels, ops) => {
    if (!layer.channels || !canTake(layer, { weights: "int8" })) return undefined;
    const { axis, own, count } = layer.channels;
    const folded = range(layer.x.shape.length).slice(layer.node.shape.length);
    const box = image(mapOf(layer.x));
    const source = ops.view(baseOf(layer.x), boxMap(box));
    const exact = ops.withoutBroadcast(layer.weights);
    const grids = gridsOf(channels);
    const perChannel = (like: Node, at: number, valueFor: (channel: number) => number): Node =>
      ops.literal(tensorOf("float32", like.shape.map(() => 1).with(at, count), range(count).map(valueFor)));
    const perStep = (i: number): number => grids[i].step && 1 / grids[i].step;

    const offsets = ops.sub(
      source,
      perChannel(source, own, (i) => grids[i].origin),
    );
    const levels = ops.apply("round", ops.mul(offsets, perChannel(source, own, perStep)));
    levelNodes.add(baseOf(levels));
    const perLevel = ops.mul(
      exact,
      perChannel(exact, axis, (i) => grids[i].step),
    );
    const scale = ops.div(largest(perLevel, folded, ops), TOP.weight);
    const weights = ops.apply("round", ops.div(perLevel, scale));
    const terms = ops.view(levels, within(mapOf(layer.x), box));
    const sums = ops.contract(terms, ops.broadcast(weights, terms.shape), folded.length);

    // The bias makes the result exact at the mean input.
    const meanLevels = perChannel(exact, axis, (i) => (channels[i].mean - grids[i].origin) * perStep(i));
    const atMean = ops.mul(
      exact,
      perChannel(exact, axis, (i) => channels[i].mean),
    );
    const bias = ops.reduceAxes("add", ops.sub(atMean, ops.mul(ops.mul(weights, scale), meanLevels)), folded);
    return ops.add(ops.mul(sums, ops.reshape(scale, scale.shape.slice(0, layer.node.shape.length))), bias);
  });
  return { ...graph, ...rounded, levels: levelNodes };
}
