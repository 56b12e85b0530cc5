// Compares outputs with reference values, within a tolerance.
import type { Values } from "../runtime/values.ts";

/** A value passes when |error| ≤ atol + rtol·|expected|. */
export interface Tolerance {
  readonly atol: number;
  readonly rtol: number;
}

/** Equal infinities agree, and so do two NaNs. Any other non-finite value is infinitely wrong. */
function distance(actual: Values[number], expected: Values[number]): number {
  if (typeof actual === "bigint" && typeof expected === "bigint") return Math.abs(Number(actual - expected));
  if (Object.is(Number(actual), Number(expected))) return 0;
  const error = Math.abs(Number(actual) - Number(expected));
  return Number.isNaN(error) ? Infinity : error;
}

/** How far one output is from its reference, over any number of samples. */
export class Agreement {
  values = 0;
  /** How many values are past the tolerance. */
  failures = 0;
  largestError = 0;
  /** Where the largest error is, counting from 0. */
  worst: { sample: number; index: number; actual: number; expected: number } | undefined;
  readonly #tolerance: Tolerance;
  #samples = 0;

  constructor(tolerance: Tolerance) {
    this.#tolerance = tolerance;
  }

  add(actual: Values, expected: Values): this {
    const { atol, rtol } = this.#tolerance;
    const length = Math.max(actual.length, expected.length);
    for (let index = 0; index < length; index++) {
      const error = distance(actual[index], expected[index]);
      if (error === Infinity || error > atol + rtol * Math.abs(Number(expected[index]))) this.failures++;
      if (error <= this.largestError) continue;
      this.largestError = error;
      this.worst = { sample: this.#samples, index, actual: Number(actual[index]), expected: Number(expected[index]) };
    }
    this.values += length;
    this.#samples++;
    return this;
  }
}
