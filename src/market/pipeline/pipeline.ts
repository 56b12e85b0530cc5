import type { FeatureSet } from "../features/set.ts";
import { type Feed, Market, timestampOf } from "../market.ts";
import type { PipelineConfig } from "./config.ts";
import { type Scoring, type Side, sideOf } from "./scorer.ts";

export const STATUSES = ["ready", "warming", "gap", "crossed", "stale", "non-finite"] as const;
export type Status = (typeof STATUSES)[number];

/** The answer to a tick. The next answer overwrites it. */
export interface Signal {
  readonly status: Status;
  /** NaN unless the tick was ready. */
  readonly score: number;
  /** 1 to buy, -1 to sell. Always 0 unless the tick was ready. */
  readonly side: Side;
}

export interface RunOptions {
  /** Answer only the last of the ticks that arrive together. For live feeds. */
  readonly coalesce?: boolean;
}

/** One instrument's path from market to signal. */
export class Pipeline implements Signal {
  readonly market: Market;
  readonly features: FeatureSet;
  readonly scorer: Scoring | undefined;
  status: Status = "warming";
  score = Number.NaN;
  side: Side = 0;
  /** A silence longer than `staleAfter` came before this tick, so the features and the model have started again. */
  afterSilence = false;
  #lastTime = Number.NaN;
  #lastBookTime = Number.NaN;
  readonly #staleAfter: number;
  readonly #trustBeyondSnapshot: boolean;
  /** The features have seen ticks since they were last reset. */
  #remembering = false;
  #unanswered = false;

  constructor(features: FeatureSet, scorer: Scoring | undefined, config: PipelineConfig) {
    this.market = new Market(features.depth, features.columnNames);
    this.features = features;
    this.scorer = scorer;
    this.#staleAfter = config.staleAfter;
    this.#trustBeyondSnapshot = config.trustBeyondSnapshot;
  }

  /** The tick's receive time, in nanoseconds since 1970. */
  get timestamp(): bigint {
    return timestampOf(this.market);
  }

  /** Takes the market's present state into the features. The model is not asked, so there is no signal yet. */
  update(): Status {
    const { features, market } = this;
    this.afterSilence = this.#followsSilence();
    this.#lastTime = market.time;
    this.#lastBookTime = market.bookTime;
    this.score = Number.NaN;
    this.side = 0;
    this.#unanswered = false;
    this.status = this.#bookStatus();
    if (this.#remembering && (this.afterSilence || this.status !== "ready")) this.#forget();
    if (this.status !== "ready") return this.status;
    this.#remembering = true;
    if (features.update(market)) {
      // A window must take even a row that is not finite, or it would close up over the hole.
      this.scorer?.take(features.row);
      this.#unanswered = allFinite(features.row);
      if (!this.#unanswered) this.status = "non-finite";
    } else {
      this.status = "warming";
    }
    return this.status;
  }

  /** Asks the model about the last update. */
  answer(): Status {
    const { scorer } = this;
    if (!this.#unanswered || !scorer) return this.status;
    this.#unanswered = false;
    if (scorer.answer() === "warming") {
      this.status = "warming";
    } else if (Number.isFinite(scorer.score)) {
      this.score = scorer.score;
      this.side = sideOf(this.score, scorer.threshold);
    } else {
      this.status = "non-finite";
    }
    return this.status;
  }

  tick(): Status {
    this.update();
    return this.answer();
  }

  /** Does the model's work for the next tick. */
  prepare(): void {
    this.scorer?.prepare();
  }

  /** Calls `onSignal` with each answer, whatever its status, and then prepares the model for the next tick. */
  async run(feed: Feed, onSignal: (signal: this) => void, { coalesce = false }: RunOptions = {}): Promise<void> {
    const respond = (): void => {
      this.answer();
      onSignal(this);
      this.prepare();
    };
    if (coalesce) return playInBursts(feed, this, respond);
    return feed(this.market, () => {
      this.update();
      respond();
    });
  }

  /** Rows that all lie further apart than `staleAfter`, such as daily bars, hold until the next one. */
  #followsSilence(): boolean {
    const { time, bookTime, depth, periodic, resolution } = this.market;
    if (periodic && resolution > this.#staleAfter) return false;
    return time - this.#lastTime > this.#staleAfter || (depth > 0 && bookTime - this.#lastBookTime > this.#staleAfter);
  }

  #bookStatus(): Status {
    const { market } = this;
    const { book, depth } = market;
    const view = this.features.view.copy(book);
    if (market.suspended || market.lag > this.#staleAfter) return "stale";
    if (book.broken) return "gap";
    if (depth === 0) return "ready";
    if (!book.knows(depth)) {
      if (!book.started) return "warming";
      if (!this.#trustBeyondSnapshot) return "gap";
    }
    if (Number.isNaN(view.mid)) return "non-finite";
    if (view.bidPrices[0] >= view.askPrices[0] && !market.priceOnly) return "crossed";
    return market.time - market.bookTime > this.#staleAfter ? "stale" : "ready";
  }

  /** What the features and the model remember now has a hole in it. */
  #forget(): void {
    this.#remembering = false;
    this.features.reset();
    this.scorer?.reset();
  }
}

/** A socket hands over all the messages of one read before any microtask runs, so those are a burst. */
function playInBursts(feed: Feed, pipeline: Pipeline, respond: () => void): Promise<void> {
  return new Promise((resolve, reject) => {
    let queued = false;
    let failure: { readonly error: unknown } | undefined;
    const afterBurst = (): void => {
      queued = false;
      try {
        respond();
      } catch (error) {
        failure = { error };
        reject(error);
      }
    };
    feed(pipeline.market, () => {
      if (failure) throw failure.error;
      pipeline.update();
      if (!queued) queueMicrotask(afterBurst);
      queued = true;
    }).then(resolve, reject);
  });
}

/** In float32 too, which is what most models take. */
function allFinite(row: Float64Array): boolean {
  for (let i = 0; i < row.length; i++) if (!Number.isFinite(Math.fround(row[i]))) return false;
  return true;
}
