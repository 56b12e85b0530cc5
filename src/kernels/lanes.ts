// Operations across vector lanes: horizontal reductions and strided loads.
import { range } from "../base/lists.ts";
import type { Emitter } from "./emitter.ts";
import type { Address, Value } from "./ir.ts";

/** Up to this stride, picking lanes out of consecutive vectors beats transposing. */
export const SHORT_STRIDE = 4;

const shifted = (address: Address, by: number): Address => ({ ...address, offset: address.offset + by });

/** One butterfly of a transposition: swaps the lanes of `a` that have `bit` set with those of `b` that do not. */
function butterfly(code: Emitter, a: Value, b: Value, bit: number, half: "low" | "high"): Value {
  return code.shuffle(a, b, (lane) => (lane & bit ? code.lanes : 0) + (half === "low" ? lane & ~bit : lane | bit));
}

/** 0, 1, 2 and so on, as an int32 vector. */
export function laneNumbers(code: Emitter): Value {
  const bits = range(Math.log2(code.lanes)).map((i) => 2 ** i);
  const all = (value: number): Value => code.splat(code.literal("int32", value));
  return bits
    .map((bit) => code.shuffle(all(0), all(bit), (lane) => (lane & bit ? code.lanes : 0) + lane))
    .reduce((a, b) => code.apply("or", a, b));
}

/** Folds each vector's lanes. Lane `i` of the result is the fold of `vectors[i]`. */
export function foldLanes(code: Emitter, vectors: readonly Value[], combine: (a: Value, b: Value) => Value): Value {
  const fold = (index: number, bit: number): Value => {
    if (bit === code.lanes) return vectors[index];
    const a = fold(index, 2 * bit);
    if (index + bit >= vectors.length)
      return combine(
        a,
        code.shuffle(a, a, (lane) => lane ^ bit),
      );
    const b = fold(index + bit, 2 * bit);
    return combine(butterfly(code, a, b, bit, "low"), butterfly(code, a, b, bit, "high"));
  };
  return fold(0, 1);
}

/**
 * Loads `count` lanes that lie `stride` apart, from `column` elements past `address`.
 * Loads that differ only in their column share one transposition.
 */
export function loadStrided(code: Emitter, address: Address, stride: number, count: number, column: number): Value {
  const { lanes } = code;
  if (stride > 0 && stride <= SHORT_STRIDE && column < stride) {
    const position = (lane: number): number => Math.min(lane, count - 1) * stride + column;
    let result = code.load(address, true);
    for (let chunk = 1, first = true; first || chunk * lanes <= position(lanes); chunk++, first = false) {
      const next = chunk * lanes <= position(lanes) ? code.load(shifted(address, chunk * lanes), true) : result;
      result = code.shuffle(result, next, (lane) => {
        if (first) return position(lane) % (2 * lanes);
        return Math.floor(position(lane) / lanes) === chunk ? lanes + (position(lane) % lanes) : lane;
      });
    }
    return result;
  }
  const transposed = (index: number, bit: number): Value => {
    if (bit === lanes) return code.load(shifted(address, index * stride), true);
    const a = transposed(index & ~bit, 2 * bit);
    const b = ((index | bit) & (2 * bit - 1)) < count ? transposed(index | bit, 2 * bit) : a;
    return butterfly(code, a, b, bit, index & bit ? "high" : "low");
  };
  return transposed(column, 1);
}

/** The same on a GPU, where each lane can load from an address of its own. */
export function gatherStrided(code: Emitter, address: Address, stride: number, count: number): Value {
  const lane = count < code.lanes ? code.apply("min", laneNumbers(code), count - 1) : laneNumbers(code);
  return code.load({ ...address, terms: [...address.terms, [lane, stride]] }, true);
}
