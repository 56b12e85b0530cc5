// A file keeps no categories, only their hashes. Yet those tell whether the categories were numbers or words, and
// a model that was trained on words would take every number for a category that it has never met.
import { getOrAdd, range } from "../../../base/lists.ts";
import { hashOfText, wrap } from "./city-hash.ts";
import { coefficientsOf, countTerms } from "./ctrs.ts";
import type { CatBoostModel } from "./model.ts";

/** Bounds the search for hashes in the keys of one combination. */
const MAX_TRIALS = 2 ** 16;
/** Whole numbers are tried from 0 up to this, and a few below 0. */
const MAX_NUMBER = 2 ** 16;
const NEGATIVES = 2 ** 7;
/** So many words have next to no chance of all sharing their hashes with those numbers, unless there are thousands. */
const ENOUGH_MATCHES = 8;

/** Modulo 2⁶⁴, by Newton's method. */
const inverse = (odd: bigint): bigint => range(6).reduce((x) => wrap(x * (2n - odd * x)), 1n);

/**
 * Some of the hashes that training met, for each categorical feature. A key is linear in its terms, so it can be
 * solved for one of them: only the right guess of the others gives a hash that fits in 32 bits.
 */
export function knownHashes({ oneHot, ctrs }: CatBoostModel): Map<number, Set<number>> {
  const known = new Map<number, Set<number>>();
  const add = (index: number, hash: number): unknown => getOrAdd(known, index, () => new Set()).add(hash);
  for (const { index, hash } of [...oneHot, ...ctrs.flatMap(({ combination }) => combination.equal)]) add(index, hash);
  const searched = new Set<number>();
  for (const { combination, table } of ctrs.toSorted((a, b) => countTerms(a.combination) - countTerms(b.combination))) {
    const { categorical } = combination;
    const [index, ...others] = categorical.filter((each) => !known.has(each));
    if (index === undefined || others.length > 0 || searched.has(index)) continue;
    const coefficients = coefficientsOf(combination);
    const place = categorical.indexOf(index);
    const choicesAt = (i: number): number[] =>
      i === place ? [0] : i < categorical.length ? [...(known.get(categorical[i]) ?? [])] : [0, 1];
    if (coefficients.reduce((product, _, i) => product * choicesAt(i).length, 1) > MAX_TRIALS) continue;
    searched.add(index);
    const guesses = coefficients.reduce(
      (sums, coefficient, i) => choicesAt(i).flatMap((term) => sums.map((sum) => sum + coefficient * BigInt(term))),
      [0n],
    );
    const factor = inverse(coefficients[place]);
    for (const key of [...table.lines.keys()].slice(0, MAX_TRIALS / guesses.length))
      for (const guess of guesses) {
        const hash = BigInt.asIntN(64, (key - guess) * factor);
        if (hash === BigInt.asIntN(32, hash)) add(index, Number(hash));
      }
  }
  return known;
}

/** Whether these are plainly the hashes of whole numbers. */
export function areNumbers(hashes: ReadonlySet<number>): boolean {
  let missing = Math.max(1, Math.min(hashes.size / 2, ENOUGH_MATCHES));
  for (let value = -NEGATIVES; value < MAX_NUMBER && missing > 0; value++)
    if (hashes.has(hashOfText(`${value}`))) missing--;
  return missing <= 0;
}
