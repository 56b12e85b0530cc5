import { total } from "../../src/base/lists.ts";

export function softmax(logits: number[]) {
  const weights = logits.map((logit) => Math.exp(logit - Math.max(...logits)));
  return weights.map((weight) => weight / total(weights));
}

/** Pearson's chi-squared of the draws against their chances, in standard deviations above its mean. Rare outcomes are pooled. */
export function deviation(draws: number[], chances: number[]) {
  if (draws.some((draw) => !chances[draw])) return Infinity;
  const cells = new Map<number, { seen: number; due: number }>();
  const cellOf = (outcome: number) => {
    const key = chances[outcome] * draws.length < 5 ? -1 : outcome;
    return cells.get(key) ?? cells.set(key, { seen: 0, due: 0 }).get(key) ?? { seen: 0, due: 0 };
  };
  for (const [outcome, chance] of chances.entries()) if (chance > 0) cellOf(outcome).due += chance * draws.length;
  for (const draw of draws) cellOf(draw).seen++;
  const freedom = cells.size - 1;
  return (
    (total([...cells.values()].map(({ seen, due }) => (seen - due) ** 2 / due)) - freedom) / Math.sqrt(2 * freedom)
  );
}
