import { total } from "../../base/lists.ts";
import { type Shape, sizeOf } from "../../base/tensor.ts";
import { clampTo, hullOf, signedBounds } from "./bounds.ts";

/** How a tensor lies on a bus: row-major from `firstBit` up, each element a signed integer of `bits`. */
export interface FixedPort {
  readonly name: string;
  readonly dims: Shape;
  readonly firstBit: number;
  readonly bits: 16 | 32 | 64;
  /** Element i stands for `origins[i] + steps[i] · integer`. Without this, the integers are the bits of float32. */
  readonly fixed?: { readonly steps: readonly number[]; readonly origins: readonly number[] };
}

/** An input holds at least this many times the range that calibration saw. */
const HEADROOM = 4;
export const INPUT_BITS = 16;

export const busWidth = (ports: readonly Pick<FixedPort, "dims" | "bits">[]): number =>
  total(ports.map(({ dims, bits }) => sizeOf(dims) * bits));

export const sideBySide = (ports: readonly Omit<FixedPort, "firstBit">[]): FixedPort[] =>
  ports.map((port, i) => ({ ...port, firstBit: busWidth(ports.slice(0, i)) }));

/** Steps are powers of two, and origins zero unless the values are far from it, so that plain fixed point fits as it is. */
export function inputFormat(samples: readonly (readonly number[])[]): FixedPort["fixed"] {
  const formats = samples[0].map((_, i) => {
    const { low, high } = hullOf(samples.map((sample) => sample[i]));
    const spread = high - low || Math.abs(high) || 1;
    const middle = (low + high) / 2;
    const step = 2 ** Math.ceil(Math.log2(HEADROOM * spread) - INPUT_BITS);
    return { step, origin: Math.abs(middle) <= spread / 2 ? 0 : Math.round(middle / step) * step };
  });
  return { steps: formats.map(({ step }) => step), origins: formats.map(({ origin }) => origin) };
}

/** Values beyond a port's range become its ends. */
export function encode({ fixed, bits }: FixedPort, values: readonly number[]): number[] {
  if (!fixed) return [...new Int32Array(Float32Array.from(values).buffer)];
  return values.map((value, i) => clampTo(Math.round((value - fixed.origins[i]) / fixed.steps[i]), signedBounds(bits)));
}

export function decode({ fixed }: FixedPort, integers: readonly number[]): number[] {
  if (!fixed) return [...new Float32Array(Int32Array.from(integers).buffer)];
  return integers.map((integer, i) => fixed.origins[i] + fixed.steps[i] * integer);
}
