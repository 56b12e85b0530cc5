// Chooses settings on the validation period, and runs them on the test period.
import { leastBy, range, total } from "../../src/base/lists.ts";
import { follow, type Outcome, type Recipe } from "./methods.ts";
import { mean, scoreOf } from "./scoring.ts";
import type { Period, Site } from "./sites.ts";

/** One seed's last outcome, and each site's test score. */
export interface Result extends Outcome {
  readonly scores: readonly number[];
}

export interface Choice extends Recipe {
  readonly validation: number;
}

/** Choosing has seeds of its own, so that no lucky start is both chosen and reported. */
const FIRST_CHOOSING_SEED = 100;
const RUINED = -1000;

export class Study {
  readonly sites: readonly Site[];
  readonly #seeds: readonly number[];
  readonly #choosingSeeds: readonly number[];

  constructor(sites: readonly Site[], seeds: number) {
    this.sites = sites;
    this.#seeds = range(seeds);
    this.#choosingSeeds = range(Math.ceil(seeds / 4)).map((i) => FIRST_CHOOSING_SEED + i);
  }

  /** The recipe, cut short at some round, with the best validation score over all sites. */
  async choose(recipes: readonly Recipe[]): Promise<Choice> {
    const choices: Choice[] = [];
    for (const recipe of recipes) {
      const curves: number[][] = [];
      for (const seed of this.#choosingSeeds) {
        const outcomes = await follow(recipe, this.sites, seed);
        curves.push(outcomes.map((outcome) => mean(this.#scores(outcome, "validation"))));
      }
      for (const round of range(recipe.rounds))
        choices.push({ ...recipe, rounds: round + 1, validation: mean(curves.map((curve) => curve[round])) });
    }
    return leastBy(choices, ({ validation }) => -validation);
  }

  async test(recipe: Recipe): Promise<Result[]> {
    const results: Result[] = [];
    for (const seed of this.#seeds) {
      const last = (await follow(recipe, this.sites, seed))[recipe.rounds - 1];
      results.push({ ...last, scores: this.#scores(last, "test") });
    }
    return results;
  }

  /** What the nodes send in all the rounds of one run. */
  async changes(recipe: Recipe): Promise<Float32Array[]> {
    return (await follow(recipe, this.sites, FIRST_CHOOSING_SEED)).flatMap(({ changes = [] }) => changes);
  }

  #scores({ models }: Outcome, period: Period): number[] {
    return this.sites.map((site, i) => scoreOf(models[i], site[period]));
  }
}

/** The mean and the standard deviation. */
export function spread(values: readonly number[]): string {
  const centre = mean(values);
  if (centre < RUINED) return `below ${RUINED}`;
  const deviation = Math.sqrt(total(values.map((value) => (value - centre) ** 2)) / (values.length - 1));
  return values.length > 1 ? `${centre.toFixed(1)} ± ${deviation.toFixed(1)}` : centre.toFixed(1);
}
