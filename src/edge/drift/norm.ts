import { total } from "../../base/lists.ts";
import type { AspectMoments } from "./reference.ts";

/** Each estimate is taken to be wrong by so many standard errors, in the direction that makes an alarm harder. */
const [MEAN_ERRORS, CORRELATION_ERRORS, KURTOSIS_ERRORS] = [1, 0.25, 0.25];
/** A norm of so few windows may have seen only a calm spell, so its variance counts double. That soon fades. */
const FEW_WINDOWS = 40;
/** Below 1, so that a lasting shift leaves some evidence in every window. */
const MOST_CORRELATION = 0.97;

const correlationOf = ({ variance, covariance }: Pick<AspectMoments, "variance" | "covariance">): number =>
  variance > 0 ? Math.max(-1, Math.min(1, covariance / variance)) : 0;

/**
 * The normal deviate that is as unlikely as `t` is under Student's distribution, by Wallace's approximation. Aspects
 * grow with the logarithm of far values, which turns a power tail into an exponential one, so far out it is Laplace's.
 */
function normalScore(t: number, freedom: number): number {
  const student = freedom * Math.log1p((t * t) / freedom);
  const laplace = 2 * (Math.SQRT2 * Math.abs(t) - 2);
  return Math.sign(t) * ((8 * freedom + 1) / (8 * freedom + 3)) * Math.sqrt(Math.max(student, laplace));
}

/** Of one aspect in consecutive windows. */
export function momentsOf(values: readonly number[]): AspectMoments {
  const mean = total(values) / values.length;
  const offsets = values.map((value) => value - mean);
  const average = (of: (offset: number, before: number) => number): number =>
    total(offsets.map((offset, i) => of(offset, offsets[i - 1] ?? 0))) / (values.length - 1);
  const variance = average((offset) => offset * offset);
  const covariance = average((offset, before) => offset * before) + 0;
  const correlation = correlationOf({ variance, covariance });
  return { mean, variance, covariance, fourth: average((offset, before) => (offset - correlation * before) ** 4) };
}

/**
 * How one aspect of one column varies from window to window: an AR(1) process with Student's innovations. The fewer
 * windows it has learned, the more it allows for being wrong.
 */
export class Norm {
  windows: number;
  readonly #moments: AspectMoments;
  readonly #leastDeviation: number;
  #lastOffset = 0;
  #correlation = 0;
  #innovation = 0;
  #freedom = 0;

  constructor(moments: AspectMoments, windows: number, leastDeviation: number) {
    this.#moments = { ...moments };
    this.windows = windows;
    this.#leastDeviation = leastDeviation;
    this.#fit();
  }

  get mean(): number {
    return this.#moments.mean;
  }

  /** How far above the mean a window is, as a normal score. */
  distance(offset: number): number {
    return normalScore(offset / Math.max(this.#leastDeviation, Math.sqrt(this.#moments.variance)), this.#freedom);
  }

  /** The same, less what the window before it explains. Coming back from below the mean is no rise. */
  surprise(offset: number, before: number): number {
    const innovation = (offset - this.#correlation * Math.max(0, before)) / this.#innovation;
    return normalScore(innovation - MEAN_ERRORS / Math.sqrt(this.windows), this.#freedom);
  }

  learn(value: number): void {
    const moments = this.#moments;
    const weight = 1 / ++this.windows;
    const offset = value - moments.mean;
    moments.fourth += weight * ((offset - correlationOf(moments) * this.#lastOffset) ** 4 - moments.fourth);
    moments.covariance += weight * (offset * this.#lastOffset - moments.covariance);
    moments.variance += weight * (offset * offset - moments.variance);
    moments.mean += weight * offset;
    this.#lastOffset = offset;
    this.#fit();
  }

  #fit(): void {
    const { variance, fourth } = this.#moments;
    const { windows } = this;
    const seen = correlationOf(this.#moments);
    const positive = Math.max(0, seen);
    // A short series shows less correlation than it has.
    const bias = (1 + 3 * positive) / windows;
    const error = Math.sqrt((1 - positive ** 2) / windows);
    const correlation = Math.min(MOST_CORRELATION, positive + bias + CORRELATION_ERRORS * error);
    const least = this.#leastDeviation ** 2;
    const kurtosis = fourth / Math.max(least, variance * (1 - seen ** 2)) ** 2;
    const excess = Math.max(0, kurtosis - 3 + KURTOSIS_ERRORS * Math.sqrt(24 / windows));
    this.#correlation = correlation;
    const unexplained = variance * (1 + correlation ** 2 - 2 * correlation * seen);
    this.#innovation = Math.sqrt(Math.max(least, unexplained * (1 + Math.min(1, FEW_WINDOWS / windows) ** 3)));
    // Student's distribution has this excess, and an estimated variance gives it no more freedom than its windows.
    this.#freedom = Math.min(windows - 2, 4 + 6 / excess);
  }
}
