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

/** Rounds to nearest, ties to even. In float16, values too small to be normal become zero. */
export function roundToHalf(values: Float32Array, format: "float16" | "bfloat16"): Float32Array {
  const dropped = format === "float16" ? 13 : 16;
  const bits = new Uint32Array(values.slice().buffer).map(
    (word) => ((word + 2 ** (dropped - 1) - 1 + ((word >>> dropped) & 1)) >>> dropped) << dropped,
  );
  const rounded = new Float32Array(bits.buffer);
  if (format === "bfloat16") return rounded;
  return rounded.map((value) =>
    Math.abs(value) < FLOAT16.leastNormal ? 0 : Math.min(Math.max(value, -FLOAT16.greatest), FLOAT16.greatest),
  );
}
