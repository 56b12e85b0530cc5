import { z } from "zod";
import { PretickError } from "../../../base/errors.ts";
import { validate } from "../../../base/json-file.ts";

const BUDGET = z.strictObject({ epsilon: z.number().positive(), delta: z.number().min(1e-15).lt(1) });
export type PrivacyBudget = z.output<typeof BUDGET>;

/** Two clipped changes, from any two sets of data, are at most twice the clip apart. */
const SENSITIVITY = 2;

const density = (x: number): number => Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI);

/** The normal distribution's upper tail over its density, for x from 0: by its series, or Laplace's continued fraction. */
function millsRatio(x: number): number {
  let rest = 0;
  if (x < 2) {
    for (let k = 40; k > 0; k--) rest = ((1 + rest) * x * x) / (2 * k + 1);
    return 0.5 / density(x) - x * (1 + rest);
  }
  for (let k = 200; k > 0; k--) rest = k / (x + rest);
  return 1 / (x + rest);
}

/** The exact delta of a Gaussian mechanism whose means are `distance` deviations apart, with no exp(epsilon) to overflow. */
function deltaAt(epsilon: number, distance: number): number {
  const near = epsilon / distance - distance / 2;
  const tail = density(near) * millsRatio(Math.abs(near));
  return (near < 0 ? 1 - tail : tail) - density(near) * millsRatio(near + distance);
}

/** Gaussian rounds compose to one Gaussian mechanism: the squares of their distances add. */
const costOf = (noise: number): number => (SENSITIVITY / noise) ** 2;

function epsilonOf(spent: number, delta: number): number {
  const distance = Math.sqrt(spent);
  if (spent === 0 || deltaAt(0, distance) <= delta) return 0;
  let [low, high] = [0, spent / 2 + 9 * distance];
  for (let step = 0; step < 60; step++) {
    const middle = (low + high) / 2;
    if (deltaAt(middle, distance) > delta) low = middle;
    else high = middle;
  }
  return high;
}

export const epsilonAfter = (rounds: number, noise: number, delta: number): number =>
  epsilonOf(rounds * costOf(noise), delta);

/** Where a node keeps its account, so that a restart does not renew the budget. */
export interface Ledger {
  /** What was last saved, or 0. */
  readonly spent: number;
  save(spent: number): Promise<void> | void;
}

/** One node's privacy budget. It is the node's own, so no coordinator can raise it. */
export class PrivacyAccountant {
  readonly budget: PrivacyBudget;
  private readonly ledger: Ledger;
  private spent: number;

  constructor(budget: PrivacyBudget, ledger: Ledger) {
    this.budget = validate(BUDGET, budget, "privacy budget");
    this.spent = validate(z.number().nonnegative(), ledger.spent, "privacy ledger");
    this.ledger = ledger;
  }

  /** Of all the rounds so far, at the budget's delta. */
  get epsilon(): number {
    return epsilonOf(this.spent, this.budget.delta);
  }

  /** Refuses a round with this noise if the budget does not cover it. */
  check(noise: number): void {
    const after = epsilonOf(this.spent + costOf(noise), this.budget.delta);
    if (after <= this.budget.epsilon) return;
    throw new PretickError(
      `this round would take its epsilon to ${after.toPrecision(4)}, past its privacy budget of ${this.budget.epsilon}`,
    );
  }

  /** Resolves once the cost is saved. Only then may the change leave the node. */
  async spend(noise: number): Promise<void> {
    this.check(noise);
    this.spent += costOf(noise);
    await this.ledger.save(this.spent);
  }
}
