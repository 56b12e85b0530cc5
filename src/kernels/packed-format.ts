import type { PackedFormat } from "../graph/packed-format.ts";
import type { Emitter } from "./emitter.ts";
import type { Value } from "./ir.ts";

/** Keeps two elements in one word. Both functions work on the elements' bits. */
interface Codec {
  /** Instructions to get an element out, on average. */
  readonly cost: number;
  /** How far the second element's bits lie below the first's. */
  readonly shift: number;
  /** An element's bits as the first of a word. */
  encode(bits: number): number;
  decode(code: Emitter, word: Value): Value;
}

const HIGH_NIBBLES = 0xf0f0f0f0 | 0;
/** float32's exponent bias, less float16's. */
const REBIAS = 112;

export const CODECS: Record<PackedFormat, Codec> = {
  bfloat16: {
    cost: 1,
    shift: 16,
    encode: (bits) => bits & 0xffff0000,
    decode: (code, word) => code.convert("bitcast", code.apply("and", word, 0xffff0000 | 0), "float32"),
  },
  float16: {
    cost: 3,
    shift: 16,
    encode: (bits) =>
      (bits & 0x80000000) | (bits << 1 === 0 ? 0 : (((bits & 0x7fffffff) - (REBIAS << 23)) << 3) & 0x7fff0000),
    decode: (code, word) =>
      code.apply(
        "mul",
        code.convert("bitcast", code.apply("and", code.apply("shr", word, 3), 0x8fffe000 | 0), "float32"),
        2 ** REBIAS,
      ),
  },
  nibbles: {
    cost: 1,
    shift: 4,
    encode: (bits) => bits & HIGH_NIBBLES,
    decode: (code, word) => code.apply("and", word, HIGH_NIBBLES),
  },
};

export function packPair(packedFormat: PackedFormat, first: number, second: number): number {
  const { encode, shift } = CODECS[packedFormat];
  return encode(first) | (encode(second) >>> shift);
}

export function unpackElement(code: Emitter, packedFormat: PackedFormat, word: Value, half: number): Value {
  const { decode, shift } = CODECS[packedFormat];
  return decode(code, half === 0 ? word : code.apply("shl", word, shift));
}
