// Measures how far a model's outputs are from the exact ones.
import { range, total } from "../base/lists.ts";
import { isFloat, sizeOf } from "../base/tensor.ts";
import type { TensorInfo } from "../runtime/manifest.ts";

/** For each output, its values for all samples, one sample after another. */
export type Answers = readonly Float64Array[];

/** How far one model's answers are from another's. Each figure is that of the worst output. */
export interface Fidelity {
  /** Root-mean-square error, over the standard deviation of the output from sample to sample. */
  readonly error: number;
  /** The share of decisions that differ: the best action of several values, the side of a single one. */
  readonly flips: number;
  /** Of the new model's signals, the share that the exact model does not give. */
  readonly falseSignals: number;
}

/** A signal is a decision that is as clear as this share of the exact model's. */
const SIGNAL_SHARE = 0.1;

function relativeError(exact: Float64Array, other: Float64Array, size: number): number {
  let squares = 0;
  let variation = 0;
  for (let element = 0; element < size; element++) {
    const samples = range(exact.length / size).map((sample) => sample * size + element);
    const finite = samples.filter((i) => Number.isFinite(exact[i]));
    const mean = total(finite.map((i) => exact[i])) / finite.length;
    variation += total(finite.map((i) => (exact[i] - mean) ** 2));
    // Where the exact model gives no number, the other must give none either.
    squares += total(
      samples.map((i) =>
        Number.isFinite(exact[i]) ? (other[i] - exact[i]) ** 2 : Number.isFinite(other[i]) ? Infinity : 0,
      ),
    );
  }
  return squares === 0 ? 0 : Number.isNaN(squares) ? Infinity : Math.sqrt(squares / variation);
}

function decisions(values: Float64Array, width: number, neutral: number): { choice: number; margin: number }[] {
  return range(values.length / width).map((row) => {
    const options = width === 1 ? [neutral, values[row]] : [...values.subarray(row * width, (row + 1) * width)];
    const [best, second] = options.toSorted((a, b) => b - a);
    return { choice: options.indexOf(best), margin: best - second };
  });
}

function fidelityOf({ dtype, dims }: TensorInfo, exact: Float64Array, other: Float64Array): Fidelity {
  if (!isFloat(dtype)) {
    const flips = exact.filter((value, i) => value !== other[i]).length / exact.length;
    return { error: flips, flips, falseSignals: flips };
  }
  // A single value that is always between 0 and 1 is a probability.
  const neutral = exact.every((value) => !(value < 0 || value > 1)) ? 0.5 : 0;
  const [before, after] = [exact, other].map((values) => decisions(values, dims.at(-1) ?? 1, neutral));
  const margins = before
    .map(({ margin }) => margin)
    .filter(Number.isFinite)
    .sort((a, b) => b - a);
  const threshold = margins[Math.floor(margins.length * SIGNAL_SHARE)];
  const signals = range(after.length).filter((i) => after[i].margin >= threshold);
  const isFalse = (i: number): boolean => before[i].choice !== after[i].choice || before[i].margin < threshold;
  return {
    error: relativeError(exact, other, sizeOf(dims)),
    flips: before.filter(({ choice }, i) => choice !== after[i].choice).length / before.length,
    falseSignals: signals.filter(isFalse).length / Math.max(1, signals.length),
  };
}

export function compareAnswers(outputs: readonly TensorInfo[], exact: Answers, other: Answers): Fidelity {
  const each = outputs.flatMap((output, i) => (exact[i].length > 0 ? [fidelityOf(output, exact[i], other[i])] : []));
  const worst = (key: keyof Fidelity): number => Math.max(0, ...each.map((fidelity) => fidelity[key]));
  return { error: worst("error"), flips: worst("flips"), falseSignals: worst("falseSignals") };
}
