import { randomFillSync } from "node:crypto";
import type { Round } from "./settings.ts";

export const lengthOf = (values: Float32Array): number =>
  Math.sqrt(values.reduce((sum, value) => sum + value * value, 0));

export function clipTo(change: Float32Array, limit: number): Float32Array {
  const length = lengthOf(change);
  // The margin keeps the result within the limit after each value is rounded to float32.
  return length <= limit ? change : change.map((value) => value * (limit / length) * (1 - 2 ** -23));
}

/** Box and Muller's transform of the system's cryptographic generator, in doubles so that rounding hides its gaps. */
export function addNoise(change: Float32Array, deviation: number): Float32Array {
  const words = randomFillSync(new Uint32Array(4 * change.length));
  const uniform = (at: number): number => ((words[at] >>> 11) * 2 ** 32 + words[at + 1] + 1) / 2 ** 53;
  const normal = (at: number): number =>
    Math.sqrt(-2 * Math.log(uniform(at))) * Math.cos(2 * Math.PI * uniform(at + 2));
  return change.map((value, i) => value + deviation * normal(4 * i));
}

/** The greatest length of an honest node's change. Its noise passes this with a probability under 1e-13. */
export const lengthLimit = ({ size, settings: { clip = Infinity, noise = 0 } }: Round): number =>
  clip * (1 + noise * (Math.sqrt(size) + 8));
