// Finds values among keys that are known when compiling, in a time that hardly grows with their number.
import { range } from "../../../base/lists.ts";
import { isFloat, type Scalar, sizeOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { addAxis, isNaNAt, vector } from "./common.ts";

/** Up to so many keys are all compared at once. */
const FEW_KEYS = 16;
/** Whole keys get a table with a place for each number in their span, if it has at most so many places for each key. */
const PLACES_PER_KEY = 8;

interface Entry {
  readonly key: Scalar;
  readonly place: number;
}

/** `table[index]`. An index past its end is the failed check `failure`. */
export const pick = (ops: Ops, table: Node, index: Node, failure?: string): Node =>
  ops.gather(ops.broadcast(table, [...index.shape, sizeOf(table.shape)]), index, failure);

const keysOf = (entries: readonly Entry[]): Scalar[] => entries.map(({ key }) => key);
const placesOf = (entries: readonly Entry[]): number[] => entries.map(({ place }) => place);

function byComparing(ops: Ops, x: Node, entries: readonly Entry[], absent: number): Node {
  const equal = ops.apply("eq", addAxis(ops, x, x.shape.length), vector(ops, x.dtype, keysOf(entries)));
  return ops.reduce("min", ops.where(equal, vector(ops, "int32", placesOf(entries)), absent), 1);
}

function byTable(ops: Ops, x: Node, entries: readonly Entry[], absent: number): Node {
  const [least, greatest] = [entries[0], entries[entries.length - 1]].map(({ key }) => Number(key));
  const span = greatest - least + 1;
  const places = range(span + 1).fill(absent);
  for (const { key, place } of entries) places[Number(key) - least] = place;
  const inside = ops.apply("and", ops.apply("le", least, x), ops.apply("le", x, greatest));
  const listed = isFloat(x.dtype) ? ops.apply("and", inside, ops.apply("eq", x, ops.apply("floor", x))) : inside;
  return pick(ops, vector(ops, "int32", places), ops.where(listed, ops.cast(ops.sub(x, least), "int32"), span));
}

function byBisection(ops: Ops, x: Node, entries: readonly Entry[], absent: number): Node {
  const keys = vector(ops, x.dtype, keysOf(entries));
  let low = ops.full("int32", x.shape, 0);
  for (let left = entries.length; left > 1; left -= left >> 1) {
    const middle = ops.add(low, left >> 1);
    low = ops.where(ops.apply("le", pick(ops, keys, middle), x), middle, low);
  }
  const place = pick(ops, vector(ops, "int32", placesOf(entries)), low);
  return ops.where(ops.apply("eq", pick(ops, keys, low), x), place, absent);
}

function methodFor(entries: readonly Entry[]): typeof byComparing {
  if (entries.length <= FEW_KEYS) return byComparing;
  const keys = keysOf(entries).map(Number);
  const isDense = keys[keys.length - 1] - keys[0] < Math.min(PLACES_PER_KEY * keys.length, 2 ** 24);
  return isDense && keys.every(Number.isSafeInteger) ? byTable : byBisection;
}

/**
 * For each element, the place of the last key that equals it, or else the number of keys. NaN equals NaN.
 * The type of `x` must hold every key exactly.
 */
export function placeAmong(ops: Ops, x: Node, keys: readonly Scalar[]): Node {
  const places = new Map(keys.map((key, place) => [key, place]));
  const entries = [...places]
    .filter(([key]) => !Number.isNaN(key))
    .map(([key, place]) => ({ key, place }))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  const absent = keys.length;
  const found = entries.length > 0 ? methodFor(entries)(ops, x, entries, absent) : ops.full("int32", x.shape, absent);
  const missing = places.get(Number.NaN);
  return missing === undefined ? found : ops.where(isNaNAt(ops, x), missing, found);
}
