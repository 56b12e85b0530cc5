// A CTR is a function of the counts that training kept for a combination's key. All its values are worked out while
// compiling, so a run only makes each combination's key, finds its line, and reads the CTRs that lie there.
import { getOrAdd, range, total, unique } from "../../../base/lists.ts";
import { type DType, type Scalar, tensorOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, refuse } from "../../checks.ts";
import { pickColumns } from "../columns.ts";
import { wrap } from "./city-hash.ts";
import type { Combination, Ctr } from "./model.ts";

const MULTIPLIER = 0x4906ba494954cb65n;
/** Odd, with no pattern in its bits. */
const SCRAMBLER = 0x9e3779b97f4a7c15n;
const MAX_TERMS = 64;
const MAX_KEYS = 2 ** 23;
const MAX_VALUES = 2 ** 26;
const MAX_EVICTIONS = 500;
const MAX_ATTEMPTS = 8;

export const countTerms = ({ categorical, above, equal }: Combination): number =>
  categorical.length + above.length + equal.length;

/** CatBoost folds each term into a key as `M · (key + M · term)`, so a key is the sum of its terms times these. */
export function coefficientsOf(combination: Combination): bigint[] {
  const terms = countTerms(combination);
  check(terms <= MAX_TERMS, `a combination of ${terms} features is past the limit of ${MAX_TERMS}`);
  return range(terms).map((i) => wrap(MULTIPLIER ** BigInt(terms + 1 - i)));
}

/** In float32, as CatBoost has it. A key that training never met has no counts. */
function ctrValue(ctr: Ctr, counts: readonly number[]): number {
  const { type, targetBorder, table } = ctr;
  const [first = 0, second = 0] = counts;
  const [part, whole] =
    type === "Borders"
      ? [total(counts.slice(counts.length > 2 ? targetBorder + 1 : 1)), total(counts)]
      : type === "Buckets"
        ? [counts[targetBorder] ?? 0, total(counts)]
        : [first, type.endsWith("MeanValue") ? second : table.denominator];
  const f = Math.fround;
  const share = f(f(f(part) + ctr.priorNumerator) / f(f(whole) + ctr.priorDenominator));
  return f(f(share + ctr.shift) * ctr.scale);
}

/** Cuckoo hashing: each key lies in one of two slots, given by the high bits of its product with each factor. */
interface Slots {
  readonly factors: readonly bigint[];
  readonly bits: number;
  /** The number of the key in each slot, or -1. */
  readonly holders: Int32Array;
}

function placeKeys(keys: readonly bigint[]): Slots {
  const bits = Math.ceil(Math.log2(2.5 * keys.length + 16));
  const shift = BigInt(64 - bits);
  for (const attempt of range(MAX_ATTEMPTS)) {
    const factors = [1, 2].map((i) => wrap(SCRAMBLER ** BigInt(2 * attempt + i)));
    const [one, other] = factors.map((factor) => Int32Array.from(keys, (key) => Number(wrap(key * factor) >> shift)));
    const holders = new Int32Array(2 ** bits).fill(-1);
    const insert = (key: number): boolean => {
      let [moving, slot] = [key, one[key]];
      for (let evictions = 0; evictions < MAX_EVICTIONS; evictions++) {
        [moving, holders[slot]] = [holders[slot], moving];
        if (moving < 0) return true;
        slot ^= one[moving] ^ other[moving];
      }
      return false;
    };
    if (keys.every((_, key) => insert(key))) return { factors, bits, holders };
  }
  return refuse("the keys of its categories are not hashes; copy or save it again");
}

/** The CTRs of each distinct combination, by their numbers. */
export function byCombination(ctrs: readonly Ctr[]): number[][] {
  const groups = new Map<string, number[]>();
  for (const [i, { combination }] of ctrs.entries()) getOrAdd(groups, JSON.stringify(combination), () => []).push(i);
  return [...groups.values()];
}

/** [rows, ctrs] of float32. `terms` is [rows, some width] of int32, and `placesOf` finds a combination's among them. */
export function ctrColumns(
  ops: Ops,
  ctrs: readonly Ctr[],
  terms: Node,
  placesOf: (combination: Combination) => number[],
): Node {
  const groups = byCombination(ctrs);
  // All combinations share one table, in which a salt keeps their keys apart.
  const salts = groups.map((_, group) => wrap(SCRAMBLER * BigInt(group + 1) ** 3n));
  const keys: bigint[] = [];
  const starts: number[] = [];
  const values: number[] = [];
  const unknownStarts = groups.map((members, group) => {
    const own = members.map((i) => ctrs[i]);
    const known = unique(unique(own.map(({ table }) => table)).flatMap(({ lines }) => [...lines.keys()]));
    check(
      keys.length + known.length <= MAX_KEYS && values.length + known.length * own.length <= MAX_VALUES,
      `its CTRs are past the limit of ${MAX_KEYS} keys or ${MAX_VALUES} values; train with a lower max_ctr_complexity`,
    );
    for (const key of known) {
      keys.push(wrap(key + salts[group]));
      starts.push(values.length);
      for (const ctr of own) values.push(ctrValue(ctr, ctr.table.lines.get(key) ?? []));
    }
    for (const ctr of own) values.push(ctrValue(ctr, []));
    return values.length - own.length;
  });

  const table = (name: string, dtype: DType, data: readonly Scalar[], shape = [data.length]): Node =>
    ops.parameter(name, tensorOf(dtype, shape, data));
  const lookUp = (data: Node, index: Node): Node =>
    ops.gather(ops.broadcast(data, [...index.shape, ...data.shape]), index);
  const word = (value: bigint): Node => ops.literal(tensorOf("uint64", [], [value]));

  const combinations = groups.map(([first]) => ctrs[first].combination);
  const places = combinations.map(placesOf);
  const coefficients = combinations.map(coefficientsOf);
  const words = ops.cast(ops.cast(terms, "int64"), "uint64");
  const key = range(places.reduce((most, { length }) => Math.max(most, length), 0)).reduce(
    (sum, i) => {
      const columns = places.map((each) => each[i] ?? 0);
      const factors = coefficients.map((each) => each[i] ?? 0n);
      const term = pickColumns(ops, words, table(`terms ${i}`, "int32", columns));
      return ops.add(sum, ops.mul(term, table(`coefficients ${i}`, "uint64", factors)));
    },
    ops.broadcast(table("salts", "uint64", salts), [terms.shape[0], groups.length]),
  );

  const { factors, bits, holders } = placeKeys(keys);
  // A free slot repeats the first key and its line, so whatever matches is right.
  const held = Array.from(holders, (holder) => Math.max(holder, 0));
  const slotKeys = table(
    "keys",
    "uint64",
    held.map((i) => keys[i] ?? 0n),
  );
  const slotStarts = table(
    "lines",
    "int32",
    held.map((i) => starts[i] ?? 0),
  );
  const start = factors.reduce(
    (otherwise, factor) => {
      const slot = ops.cast(ops.apply("shr", ops.mul(key, word(factor)), word(BigInt(64 - bits))), "int32");
      return ops.where(ops.apply("eq", lookUp(slotKeys, slot), key), lookUp(slotStarts, slot), otherwise);
    },
    table("lines of unknown keys", "int32", unknownStarts),
  );

  const [groupOf, offsetOf] = [range(ctrs.length), range(ctrs.length)];
  for (const [group, members] of groups.entries())
    for (const [offset, ctr] of members.entries()) [groupOf[ctr], offsetOf[ctr]] = [group, offset];
  const line = pickColumns(ops, start, table("combinations", "int32", groupOf));
  return lookUp(table("CTRs", "float32", values), ops.add(line, table("places in lines", "int32", offsetOf)));
}
