import type { Tensor } from "../base/tensor.ts";

/**
 * Ways to keep a 32-bit element in 16 bits. `nibbles` is for words of four bytes whose low halves are zero.
 * A constant that names one holds only values that it can keep exactly, so this changes speed and never a result.
 */
export type PackedFormat = "float16" | "bfloat16" | "nibbles";

export interface Constant extends Tensor {
  readonly packedFormat?: PackedFormat;
}

const FLOAT16 = { greatest: 65504, leastNormal: 2 ** -14 };
const EXPONENT = 0x7f800000;

/** Rounds the bits of float32 values in place to the format's fraction: to nearest, ties to even. A NaN stays as it is. */
export function roundFraction(bits: Int32Array, format: "float16" | "bfloat16"): Int32Array {
  const dropped = format === "float16" ? 13 : 16;
  const low = (1 << dropped) - 1;
  for (let i = 0; i < bits.length; i++)
    if ((bits[i] & EXPONENT) !== EXPONENT) bits[i] = (bits[i] + (low >> 1) + ((bits[i] >>> dropped) & 1)) & ~low;
  return bits;
}

/** The nearest values of the format. In float16, values too small to be normal become zero, and large ones saturate. */
export function roundToHalf(values: Float32Array, format: "float16" | "bfloat16"): Float32Array {
  const rounded = values.slice();
  roundFraction(new Int32Array(rounded.buffer), format);
  if (format === "bfloat16") return rounded;
  return rounded.map((value) =>
    Math.abs(value) < FLOAT16.leastNormal ? 0 : Math.min(Math.max(value, -FLOAT16.greatest), FLOAT16.greatest),
  );
}
