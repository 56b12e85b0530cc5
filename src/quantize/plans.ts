// Chooses a format for each layer, given what each costs in time and in error.
import { leastBy, range, total } from "../base/lists.ts";
import type { Format } from "./precisions.ts";
import type { FormatPlan } from "./variants.ts";

/** What a format was measured to do to each layer. */
export interface Effect {
  readonly format: Format;
  readonly micros: readonly number[];
  readonly errors: readonly number[];
}

/** Errors only roughly add up as predicted, so plans are tried on both sides of the budget. */
const SHARES_OF_BUDGET = [0.3, 0.6, 0.85, 1.1, 1.6, 3];

/** The fastest plans at several predicted errors. Layers' errors are taken to be independent, so their squares add. */
export function plansAround(budget: number, effects: readonly Effect[]): FormatPlan[] {
  const layers = range(effects[0].micros.length);
  const choose = (price: number): Effect[] =>
    layers.map((i) =>
      leastBy(
        effects.filter(({ errors }) => Number.isFinite(errors[i])),
        ({ micros, errors }) => micros[i] + price * errors[i] ** 2,
      ),
    );
  const errorOf = (chosen: readonly Effect[]): number =>
    Math.sqrt(total(chosen.map(({ errors }, i) => errors[i] ** 2)));
  // Sweeps the Lagrange multiplier: the microseconds that a unit of error is worth.
  const byPrice = range(240).map((step) => choose(1e-4 * 1.2 ** step));
  return SHARES_OF_BUDGET.flatMap((share) => {
    const chosen = byPrice.find((candidate) => errorOf(candidate) <= share * budget);
    return chosen ? [chosen.map(({ format }) => format)] : [];
  });
}
