// The search among one site's alternatives.
import { getOrAdd, leastBy } from "../../base/lists.ts";
import type { Alternative } from "../../kernels/chooser.ts";

/** An alternative whose estimate is this many times the usual one's is not worth a build. */
const MOST_ESTIMATE = 1.6;
/** A smaller gain than this may be noise. */
const LEAST_GAIN = 0.015;
/** Among many alternatives, some look fast once by chance. */
const TIMINGS_TO_WIN = 2;

/** Climbs from the usual alternative: it changes one trait of the leader at a time, and takes the traits in turn. */
export class Contest {
  readonly usual: Alternative;
  readonly #alternatives: readonly Alternative[];
  readonly #estimates = new Map<Alternative, number>();
  /** Each timing of an alternative, over the usual one's time. */
  readonly #ratios = new Map<Alternative, number[]>();
  /** How often a change of each trait has been tried. */
  readonly #turns: number[];

  constructor(alternatives: readonly Alternative[]) {
    [this.usual] = alternatives;
    this.#alternatives = alternatives;
    this.#turns = this.usual.traits.map(() => 0);
  }

  get winner(): Alternative {
    return this.#bestOf([...this.#ratios].filter(([, ratios]) => ratios.length >= TIMINGS_TO_WIN).map(([one]) => one));
  }

  /** What to time next. Undefined if nothing is left. */
  next(): Alternative | undefined {
    const leader = this.#bestOf([...this.#ratios.keys()]);
    if (leader !== this.winner) return leader;
    const limit = MOST_ESTIMATE * this.#estimate(this.usual);
    const neighbours = this.#alternatives.flatMap((one) => {
      const changed = one.traits.flatMap((trait, i) => (trait === leader.traits[i] ? [] : [i]));
      const isNew = one !== this.usual && !this.#ratios.has(one);
      return isNew && changed.length === 1 && this.#estimate(one) <= limit ? [{ one, trait: changed[0] }] : [];
    });
    if (neighbours.length === 0) return undefined;
    const { one, trait } = leastBy(neighbours, ({ one, trait }) => this.#turns[trait] + this.#estimate(one) / limit);
    this.#turns[trait]++;
    return one;
  }

  record(alternative: Alternative, ratio: number): void {
    if (alternative !== this.usual) getOrAdd(this.#ratios, alternative, () => []).push(ratio);
  }

  /** Each counts with its worst timing. */
  #bestOf(timed: readonly Alternative[]): Alternative {
    return leastBy([this.usual, ...timed], (one) => Math.max(...(this.#ratios.get(one) ?? [1 - LEAST_GAIN])));
  }

  #estimate(alternative: Alternative): number {
    return getOrAdd(this.#estimates, alternative, () => alternative.cycles());
  }
}
