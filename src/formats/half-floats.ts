/** A 16-bit float format. The graph holds its values as float32. */
export interface HalfFormat {
  readonly fractionBits: number;
  readonly maxExponent: number;
}

export const FLOAT16: HalfFormat = { fractionBits: 10, maxExponent: 15 };
export const BFLOAT16: HalfFormat = { fractionBits: 7, maxExponent: 127 };

export function decodeHalf(bits: number, { fractionBits, maxExponent }: HalfFormat): number {
  const sign = bits & 0x8000 ? -1 : 1;
  const biased = (bits & 0x7fff) >> fractionBits;
  const fraction = (bits & ((1 << fractionBits) - 1)) / (1 << fractionBits);
  if (biased > 2 * maxExponent) return fraction === 0 ? sign * Infinity : Number.NaN;
  return sign * (biased === 0 ? 2 * fraction : 1 + fraction) * 2 ** (biased - maxExponent);
}
