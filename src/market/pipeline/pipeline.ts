// A pipeline's ticks, and all that is built on them: feeds, tables and snapshots.
import { PretickError } from "../../base/errors.ts";
import type { Feed, Market } from "../market.ts";
import { type BulkHost, tableOfEvents, tablesOfFeed } from "./bulk.ts";
import type { PipelineConfig } from "./config.ts";
import type { ModelEngine } from "./engine.ts";
import { asOneFeed, type Feeds, playInBursts, type RunOptions } from "./playing.ts";
import type { Scorer } from "./scorer.ts";
import { restoreSnapshot, takeSnapshot } from "./snapshot.ts";
import type { PipelineTable } from "./table.ts";
import { type LoadedFeatures, type Signal, Ticker } from "./ticker.ts";

export type { Feeds, LoadedFeatures, RunOptions, Signal };
export { asOneFeed };

/** One path from market to signal. */
export class Pipeline extends Ticker {
  readonly #bulk: BulkHost;
  readonly #firstPlugin: string | undefined;

  constructor(
    features: LoadedFeatures,
    scorer: Scorer<ModelEngine> | undefined,
    config: PipelineConfig,
    market?: Market,
  ) {
    super(features, scorer, config, market);
    this.#firstPlugin = features.plugins.at(0)?.name;
    this.#bulk = {
      code: features.code,
      memory: this.memory,
      market: this.market,
      runEvents: () => this.runEvents(),
      dropEvents: () => this.dropEvents(),
    };
  }

  /** Calls `onSignal` with each row, whatever its status. While the feed is idle, it prepares the model in slices. */
  async run(feeds: Feeds, onSignal: (signal: this) => void, { coalesce = false }: RunOptions = {}): Promise<void> {
    const respond = (): void => {
      onSignal(this);
      this.afterSignal();
    };
    const feed = asOneFeed(feeds);
    await this.idleDuring(coalesce ? this.#answerBursts(feed, respond) : this.#answerEach(feed, respond));
  }

  /** Takes decoded events in bulk, and returns all their rows, labelled. A bad event throws an `EventError`. */
  process(events: Uint8Array): PipelineTable {
    return tableOfEvents(this.#bulk, events);
  }

  /** The same for a feed, in memory that grows only with the labels' horizon. Each table is valid during the call. */
  processFeed(feeds: Feeds, onRows: (rows: PipelineTable) => void): Promise<void> {
    const { events } = this.market;
    return tablesOfFeed(this.#bulk, (drain) => this.play(asOneFeed(feeds), () => events.endMessage(), drain), onRows);
  }

  /** All that the books, the features and the model remember, as bytes to store. Take it between two messages. */
  snapshot(): Uint8Array {
    this.#refusePlugins();
    this.listSpans();
    return takeSnapshot(this.memory, this.manifest, this.scorer?.stream);
  }

  /** Takes up where a pipeline of the same file stood. A snapshot that is refused changes nothing. */
  restore(snapshot: Uint8Array): void {
    this.#refusePlugins();
    restoreSnapshot(this.memory, this.manifest, this.scorer?.stream, snapshot, () => this.settle());
    this.dropEvents();
  }

  #answerEach(feed: Feed, respond: () => void): Promise<void> {
    const { events } = this.market;
    const drain = (): void => {
      while (this.nextRow(true)) respond();
    };
    const onTick = (): void => {
      events.endMessage();
      drain();
    };
    return this.play(feed, onTick, drain);
  }

  #answerBursts(feed: Feed, respond: () => void): Promise<void> {
    return playInBursts((onTick) => this.play(feed, onTick), {
      take: () => {
        this.update();
        return this.awaitsAnswer;
      },
      respond: () => {
        if (!this.awaitsAnswer) return;
        this.answer();
        respond();
      },
    });
  }

  #refusePlugins(): void {
    if (this.#firstPlugin !== undefined)
      throw new PretickError(
        `the plugin ${this.#firstPlugin} keeps its state in JavaScript, where a snapshot cannot reach it`,
      );
  }
}
