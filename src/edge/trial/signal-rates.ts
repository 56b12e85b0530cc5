// How often two models signal over the same stretch of the market, each on its own rows.
import { getOrAdd } from "../../base/lists.ts";
import { sideOf } from "../../market/pipeline/side.ts";

/** Signals come in bursts, so they are counted in blocks of time, and a block is one observation. In nanoseconds. */
const LEAST_BLOCK = 10e9;
/** Past this many, blocks double in length, so that a long trial is not misled by long bursts. */
const MOST_BLOCKS = 64;

export type Contender = "running" | "candidate";
type Counts = Record<Contender, number>;

export interface SignalCounts extends Readonly<Counts> {
  /** Missing for all symbols together. */
  readonly symbol?: string;
  /** Sums over the blocks: of each model's count squared, and of the two counts' product. */
  readonly squares: Readonly<Counts>;
  readonly products: number;
}

export interface SignalRates {
  /** How long the models have been compared, in blocks of the first length. */
  readonly blocks: number;
  readonly all: SignalCounts;
  /** Empty for a pipeline without `symbols`. */
  readonly bySymbol: readonly SignalCounts[];
}

/**
 * By how many standard errors `more` signals over `factor` times as often as the other model. The sum over the blocks is
 * divided by its own root sum of squares, so n blocks give at most √n, however many signals they hold.
 */
export function excessOf(counts: SignalCounts, more: Contender, factor: number): number {
  const fewer = more === "running" ? "candidate" : "running";
  const { squares, products } = counts;
  const spread = Math.sqrt(squares[more] - 2 * factor * products + factor ** 2 * squares[fewer]);
  return spread > 0 ? (counts[more] - factor * counts[fewer]) / spread : 0;
}

class Blocks {
  /** Only those with a signal, by their place in time. */
  #blocks = new Map<number, Counts>();
  #length: number;

  constructor(length: number) {
    this.#length = length;
  }

  add(time: number, model: Contender): void {
    this.#at(Math.floor(time / this.#length))[model]++;
    while (this.#blocks.size > MOST_BLOCKS) this.#double();
  }

  result(symbol?: string): SignalCounts {
    const sums = { symbol, running: 0, candidate: 0, squares: { running: 0, candidate: 0 }, products: 0 };
    for (const block of this.#blocks.values()) {
      for (const model of ["running", "candidate"] as const) {
        sums[model] += block[model];
        sums.squares[model] += block[model] ** 2;
      }
      sums.products += block.running * block.candidate;
    }
    return sums;
  }

  #at(place: number): Counts {
    return getOrAdd(this.#blocks, place, () => ({ running: 0, candidate: 0 }));
  }

  #double(): void {
    const halves = this.#blocks;
    this.#blocks = new Map();
    this.#length *= 2;
    for (const [place, { running, candidate }] of halves) {
      const block = this.#at(Math.floor(place / 2));
      block.running += running;
      block.candidate += candidate;
    }
  }
}

export interface RateSettings {
  /** In nanoseconds. */
  readonly horizon: number;
  readonly thresholds: readonly [running: number, candidate: number];
  readonly symbols?: readonly string[];
}

export class RateTally {
  readonly #settings: RateSettings;
  readonly #length: number;
  readonly #all: Blocks;
  readonly #bySymbol = new Map<number, Blocks>();
  /** For each symbol, the models that have scored. Its signals count once both have, so a warm-up is held against neither. */
  readonly #warm = new Map<number, Set<Contender>>();
  #first = Infinity;
  #last = -Infinity;

  constructor(settings: RateSettings) {
    this.#settings = settings;
    this.#length = Math.max(LEAST_BLOCK, 2 * settings.horizon);
    this.#all = new Blocks(this.#length);
  }

  /** Takes one row of one model. The score is NaN where it gave none. */
  add(model: Contender, { time, symbol }: { readonly time: number; readonly symbol: number }, score: number): void {
    const warm = getOrAdd(this.#warm, symbol, () => new Set<Contender>());
    if (Number.isFinite(score)) warm.add(model);
    if (warm.size < 2) return;
    this.#first = Math.min(this.#first, time);
    this.#last = Math.max(this.#last, time);
    const { thresholds, symbols } = this.#settings;
    if (!sideOf(score, thresholds[model === "running" ? 0 : 1])) return;
    this.#all.add(time, model);
    if (symbols) getOrAdd(this.#bySymbol, symbol, () => new Blocks(this.#length)).add(time, model);
  }

  /** Both models begin that symbol anew. */
  restart(symbol: number): void {
    this.#warm.delete(symbol);
  }

  result(): SignalRates {
    return {
      blocks: Math.max(0, this.#last - this.#first) / this.#length,
      all: this.#all.result(),
      bySymbol: [...this.#bySymbol].map(([symbol, blocks]) => blocks.result(this.#settings.symbols?.[symbol])),
    };
  }
}
