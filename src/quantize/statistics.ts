// Calibration statistics of each layer's input channels, and what follows from them.
import { range, total } from "../base/lists.ts";
import { evaluate } from "../graph/interpreter.ts";
import { Ops } from "../graph/ops.ts";
import type { Layer } from "../passes/precision/layers.ts";
import type { Pruning } from "../passes/precision/prune.ts";
import type { Arrays } from "../runtime/ports.ts";

/** What calibration saw of one channel of a layer's input, and how strongly the layer's weights take it in. */
export interface Channel {
  readonly low: number;
  readonly high: number;
  readonly mean: number;
  readonly variance: number;
  readonly gain: number;
  /** Its value when the model's inputs are at rest. */
  readonly rest: number;
}

/** A value within this many standard deviations of the mean may serve as the centre. */
const NEAR = 2;
/** Fewer units than a vector's worth save nothing. */
const UNITS_AT_A_TIME = 16;

/** Gathers the outputs of `statisticsGraph` for one layer, a sample at a time. Samples with a NaN are left out. */
export class ChannelStatistics {
  private readonly layer: Layer;
  private readonly channels: { low: number; high: number; mean: number; squares: number; count: number }[];

  constructor(layer: Layer) {
    this.layer = layer;
    this.channels = range(layer.channels?.count ?? 0).map(() => ({
      low: Infinity,
      high: -Infinity,
      mean: 0,
      squares: 0,
      count: 0,
    }));
  }

  add(sample: Float32Array): void {
    const { length } = this.channels;
    for (const [i, seen] of this.channels.entries()) {
      const [low, high, mean, variance] = [
        sample[i],
        sample[length + i],
        sample[2 * length + i],
        sample[3 * length + i],
      ];
      if (!Number.isFinite(variance)) continue;
      const shift = mean - seen.mean;
      seen.mean += shift / ++seen.count;
      seen.squares += variance + shift * (mean - seen.mean);
      seen.low = Math.min(seen.low, low);
      seen.high = Math.max(seen.high, high);
    }
  }

  /** `atRest` is the output for `restingInputs`. Undefined if the layer has no channels, or one was never finite. */
  result(atRest: Float32Array): Channel[] | undefined {
    const { channels } = this.layer;
    if (!channels || this.channels.some(({ count }) => count === 0)) return undefined;
    const ops = new Ops();
    const weights = ops.withoutBroadcast(this.layer.weights);
    const axes = range(weights.shape.length);
    const squares = evaluate(ops.einsum(weights, axes, weights, axes, [channels.axis])).data as Float32Array;
    return this.channels.map(({ low, high, mean, squares: own, count }, i) => ({
      low,
      high,
      mean,
      variance: own / count,
      gain: Math.sqrt(squares[i]),
      rest: atRest[4 * channels.count + i],
    }));
  }
}

/** What inputs come to when nothing moves: zero, or the mean for those that lie far from it, as prices do. */
export function restingInputs(samples: readonly Arrays[]): Arrays {
  const atRest = (name: string, i: number): number => {
    const values = samples.map((sample) => Number(sample[name][i])).filter(Number.isFinite);
    const mean = total(values) / values.length;
    const variance = total(values.map((value) => (value - mean) ** 2)) / values.length;
    return mean ** 2 > NEAR ** 2 * variance ? mean : 0;
  };
  return Object.fromEntries(
    Object.entries(samples[0]).map(([name, first]) => [
      name,
      first instanceof Float32Array || first instanceof Float64Array ? first.map((_, i) => atRest(name, i)) : first,
    ]),
  );
}

/**
 * The values from which to measure a layer's input, or undefined for zeros. Measured from rest, the rounding shrinks
 * with the inputs in a calm market. Where rest is far from all that calibration saw, the mean serves.
 */
export function centreOf(channels: readonly Channel[]): number[] | undefined {
  const distance = total(channels.map(({ rest, mean, gain }) => ((rest - mean) * gain) ** 2));
  const isNear = distance <= NEAR ** 2 * total(channels.map(({ variance, gain }) => variance * gain ** 2));
  const centre = channels.map(({ rest, mean }) => (isNear ? rest : mean));
  return centre.some((value) => value !== 0) ? centre : undefined;
}

/** Drops the channels that together make at most `share` of the variation in the layer's result. */
export function pruningOf(channels: readonly Channel[], share: number): Pruning | undefined {
  const effects = channels.map(({ variance, gain }) => variance * gain ** 2);
  const weakestFirst = range(channels.length).sort((a, b) => effects[a] - effects[b]);
  let allowance = share ** 2 * total(effects);
  const droppable = weakestFirst.filter((i) => {
    allowance -= effects[i];
    return allowance >= 0;
  }).length;
  const kept = Math.max(1, Math.ceil((channels.length - droppable) / UNITS_AT_A_TIME)) * UNITS_AT_A_TIME;
  return kept < channels.length
    ? { keep: weakestFirst.slice(-kept).sort((a, b) => a - b), mean: channels.map(({ mean }) => mean) }
    : undefined;
}
