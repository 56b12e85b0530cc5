// CatBoost knows a category by the low 32 bits of its text's CityHash64, in that function's first version.
// Words are hashed while compiling. A whole number is written out in decimal, and hashed, by the model itself.
import { range } from "../../../base/lists.ts";
import { tensorOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";

const K0 = 0xc3a5c85c97cb3127n;
const K1 = 0xb492b66fbe98f273n;
const K2 = 0x9ae16a3b2f90404fn;
const K3 = 0xc949d7c7509e6557n;
const PAIR = 0x9ddfea08eb382d69n;

export const wrap = (value: bigint): bigint => BigInt.asUintN(64, value);

/** Unsigned 64-bit arithmetic, on numbers or on nodes. */
type Arithmetic<T> = Record<"add" | "sub" | "mul" | "and" | "xor" | "shl" | "shr", (a: T | bigint, b: T | bigint) => T>;

/** The hashes of short texts, by their length. `first` and `last` hold the 8 bytes at each end, or all that there are. */
function shortHashes<T>({ add, sub, mul, and, xor, shl, shr }: Arithmetic<T>) {
  const mix = (x: T): T => xor(x, shr(x, 47n));
  const rotate = (x: T, by: T | bigint): T => xor(shr(x, by), shl(x, sub(64n, by)));
  const pair = (u: T, v: T): T => mul(mix(mul(xor(v, mix(mul(xor(u, v), PAIR))), PAIR)), PAIR);
  const from = (text: T, byte: T): T => shr(text, shl(byte, 3n));
  return {
    mix,
    rotate,
    pair,
    upTo3(text: T, length: T): T {
      const y = add(and(text, 255n), shl(and(from(text, shr(length, 1n)), 255n), 8n));
      const z = add(length, shl(from(text, sub(length, 1n)), 2n));
      return mul(mix(xor(mul(y, K2), mul(z, K3))), K2);
    },
    upTo8: (text: T, length: T): T => pair(add(length, shl(and(text, 0xffffffffn), 3n)), from(text, sub(length, 4n))),
    upTo16: (first: T, last: T, length: T): T => xor(pair(first, rotate(add(last, length), length)), last),
  };
}

const exact = shortHashes<bigint>({
  add: (a, b) => wrap(a + b),
  sub: (a, b) => wrap(a - b),
  mul: (a, b) => wrap(a * b),
  and: (a, b) => a & b,
  xor: (a, b) => a ^ b,
  shl: (a, b) => wrap(a << b),
  shr: (a, b) => a >> b,
});

function cityHash(bytes: Uint8Array): bigint {
  const size = bytes.length;
  const length = BigInt(size);
  const at = (start: number): bigint =>
    bytes.subarray(start, start + 8).reduceRight((word, byte) => (word << 8n) | BigInt(byte), 0n);
  if (size === 0) return K2;
  if (size <= 3) return exact.upTo3(at(0), length);
  if (size <= 8) return exact.upTo8(at(0), length);
  if (size <= 16) return exact.upTo16(at(0), at(size - 8), length);

  // Sums and products may pass 64 bits until they are shifted.
  const rotate = (x: bigint, by: number): bigint => exact.rotate(wrap(x), BigInt(by));
  const mix = (x: bigint): bigint => exact.mix(wrap(x));
  const { pair } = exact;
  if (size <= 32) {
    const [a, b, c, d] = [at(0) * K1, at(8), at(size - 8) * K2, at(size - 16) * K0];
    return pair(rotate(a - b, 43) + rotate(c, 30) + d, a + rotate(b ^ K3, 20) - c + length);
  }
  if (size <= 64) {
    const half = (start: number, seed: bigint): bigint[] => {
      const [second, z] = [seed + at(start + 8), at(start + 24)];
      const third = second + at(start + 16);
      return [third + z, rotate(seed + z, 52) + rotate(third, 31) + rotate(seed, 37) + rotate(second, 7)];
    };
    const v = half(0, at(0) + (length + at(size - 16)) * K0);
    const w = half(size - 32, at(16) + at(size - 32));
    return mix(mix((v[0] + w[1]) * K2 + (w[0] + v[1]) * K0) * K0 + v[1]) * K2;
  }
  const block = (start: number, a: bigint, b: bigint): bigint[] => {
    const [first, z] = [a + at(start), at(start + 24)];
    const sum = first + at(start + 8) + at(start + 16);
    return [sum + z, rotate(b + first + z, 21) + rotate(sum, 44) + first].map(wrap);
  };
  let y = at(size - 16) ^ K1;
  let v = block(size - 64, length, y);
  let w = block(size - 32, length * K1, K0);
  let z = (at(size - 56) ^ K0) + mix(v[1]) * K1;
  let x = rotate(z + at(0), 39) * K1;
  y = rotate(y, 33) * K1;
  for (let start = 0; start + 64 < size; start += 64) {
    x = (rotate(x + y + v[0] + at(start + 16), 37) * K1) ^ w[1];
    y = (rotate(y + v[1] + at(start + 48), 42) * K1) ^ v[0];
    z = rotate(z ^ w[0], 33);
    v = block(start, v[1] * K1, x + w[0]);
    w = block(start + 32, z + w[1], y);
    [x, z] = [z, x];
  }
  return pair(pair(v[0], w[0]) + mix(y) * K1 + z, pair(v[1], w[1]) + x);
}

const encoder = new TextEncoder();

/** As an int32. */
export const hashOfText = (text: string): number => Number(BigInt.asIntN(32, cityHash(encoder.encode(text))));

/** The int32 hash of each element of `x`, which must be a whole number of at most `digits` digits, 15 or fewer. */
export function hashOfNumber(ops: Ops, x: Node, digits: number): Node {
  const word = (value: Node | bigint): Node =>
    typeof value === "bigint" ? ops.literal(tensorOf("uint64", [], [value])) : value;
  const [add, sub, mul, div, and, xor, shl, shr, le] = (
    ["add", "sub", "mul", "div", "and", "xor", "shl", "shr", "le"] as const
  ).map((fn) => (a: Node | bigint, b: Node | bigint) => ops.apply(fn, word(a), word(b)));
  const { upTo3, upTo8, upTo16 } = shortHashes<Node>({ add, sub, mul, and, xor, shl, shr });

  /** Eight digits as text, with zeros in front. Each step halves all the fields of a word at once. */
  const spell = (value: Node): Node => {
    const split = (fields: Node, high: Node, base: bigint, bits: bigint): Node =>
      add(high, shl(sub(fields, mul(high, base)), bits));
    const fours = split(value, div(value, 10000n), 10000n, 32n);
    const twos = split(fours, and(shr(mul(fours, 10486n), 20n), 0x7f0000007fn), 100n, 16n);
    return add(split(twos, and(shr(mul(twos, 103n), 10n), 0xf000f000f000fn), 10n, 8n), 0x3030303030303030n);
  };
  const size = ops.cast(ops.cast(ops.apply("abs", x), "int64"), "uint64");
  const minus = ops.cast(ops.apply("lt", x, 0), "uint64");
  const further = range(digits - 1).map((i) => ops.cast(le(10n ** BigInt(i + 1), size), "uint64"));
  const length = further.reduce(add, add(minus, 1n));
  const high = digits > 8 ? div(size, 10n ** 8n) : word(0n);
  const last = spell(sub(size, mul(high, 10n ** 8n)));
  // "-" is 3 less than the "0" whose place it takes.
  const signed = (text: Node): Node => sub(text, mul(minus, 3n));
  const whole = signed(shr(last, shl(sub(8n, length), 3n)));
  const first = signed(xor(shr(spell(high), shl(sub(16n, length), 3n)), shl(shl(last, 8n), shl(sub(length, 9n), 3n))));
  const longer = ops.where(le(length, 8n), upTo8(whole, length), upTo16(first, last, length));
  return ops.cast(ops.where(le(length, 3n), upTo3(whole, length), longer), "int32");
}
