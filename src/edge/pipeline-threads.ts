import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { defined, PretickError } from "../base/errors.ts";
import { range, unique } from "../base/lists.ts";
import type { StatePolicy } from "../market/pipeline/config.ts";
import type { PipelineSource } from "../market/pipeline/load.ts";
import { EngineSet, type Servable, windowOf } from "./engine-set.ts";
import { FeedWatch } from "./feed-watch.ts";
import type { Command, HotOptions, Moment, Notice, SavedStates } from "./hot/protocol.ts";
import type { Start } from "./hot/resume.ts";
import type { Answer } from "./hot/signal-ring.ts";
import type { Tick } from "./hot/tick.ts";
import { HotThread, type ThreadListener } from "./hot-thread.ts";
import type { RecordingChannel } from "./recording/byte-ring.ts";
import type { FeatureSet } from "./release/feature-set.ts";
import { shortId } from "./release/release.ts";
import type { Gap } from "./ring-reader.ts";

const LOAD_SECONDS = 60;

/** What a swap brings. Without a version, the features run alone. */
export interface SwapTarget<Version> {
  readonly version: Version | undefined;
  readonly features: FeatureSet;
}

interface SwapRecord<Version> extends SwapTarget<Version> {
  readonly engines: EngineSet | undefined;
  /** Once no symbol serves it: for each thread, how far its ring must be read until no tick has met it either. */
  lastRecords?: readonly number[];
}

export interface SwapOptions extends Moment {
  /** Each symbol keeps its model until this one is ready. */
  readonly waits?: boolean;
}

interface Events<Version> {
  /** Each tick in turn, with the version and the features that it met. */
  tick: [tick: Tick, version: Version | undefined, features: FeatureSet];
  missed: [gap: Gap];
  recovered: [answer: Answer, version: Version | undefined];
  /** A run-time check in the model failed on that tick. */
  failed: [message: string, version: Version, tick: Tick];
  switched: [version: Version | undefined, sequence: number, symbol: number];
  /** Features that stood by have thrown. They run again only if they are added again. */
  dropped: [features: FeatureSet, message: string];
  /** The threads will know them by these numbers. */
  numberedFeatures: [number: number, features: FeatureSet];
  numberedSwap: [number: number, version: Version | undefined];
  symbolFailed: [symbol: number, message: string];
  saved: [states: SavedStates, thread: HotThread];
  started: [symbol: number, start: Start];
  warning: [message: string];
}

/** One pipeline's threads, as one: they share its symbols, and each swap goes to them all. */
export class PipelineThreads<Version extends Servable> extends EventEmitter<Events<Version>> {
  readonly threads: readonly HotThread[];
  readonly symbols: readonly string[] | undefined;
  /** One for each symbol. */
  readonly feeds: readonly FeedWatch[];
  /** What the last swap that reached every symbol has brought. */
  serving: Version | undefined;
  /** Waking this thread costs the pipeline's own, so it is done only for those who wait for signals. */
  wakesOnSignals = false;
  /** While this is true, a feed that can wait gets no more room in its ring. */
  holdsFeed = (): boolean => false;
  /** Its feeds never wait. */
  isLive = false;
  /** Resolves when the feeds have ended and all their ticks are read. Rejects if a thread fails. */
  readonly ended: Promise<unknown>;
  /** What a thread may still use, and what unread ticks have met, by the number of the swap. */
  readonly #swaps = new Map<number, SwapRecord<Version>>();
  /** The swap that each symbol serves. */
  readonly #served: number[];
  /** How many symbols serve each swap that any does. */
  readonly #serverCounts = new Map<number, number>();
  /** The features that the threads run, with the numbers that they know them by. */
  readonly #kept = new Map<FeatureSet, number>();
  readonly #dropped = new WeakSet<FeatureSet>();
  /** For each set that is being loaded, what each thread has said of it. */
  readonly #loading = new Map<number, (string | undefined)[]>();
  /** The threads call every model through the first one's code, which must therefore stay loaded. */
  #first: Version | undefined;
  #lastSwap = 0;
  #lastFeatureSet = 0;
  #waiting: { readonly number: number; readonly hurried: Set<number> } | undefined;

  /** `cpus` has a CPU for each thread, or undefined for one that may run anywhere. */
  constructor(
    source: PipelineSource,
    options: HotOptions,
    cpus: readonly (number | undefined)[],
    recordings: readonly RecordingChannel[] = [],
  ) {
    super();
    const symbols = range(source.config.symbols?.length ?? 1);
    this.symbols = source.config.symbols;
    const listener = this.#listener();
    // In turn, since lists tend to begin with the busiest symbols.
    const shareOf = (thread: number): number[] => symbols.filter((symbol) => symbol % cpus.length === thread);
    this.threads = cpus.map(
      (cpu, i) => new HotThread(source, shareOf(i), { ...options, cpu, recording: recordings[i] }, listener),
    );
    this.feeds = symbols.map(
      (symbol) => new FeedWatch(symbol, this.threads[symbol % cpus.length].board, source.config, options.speed),
    );
    this.#served = symbols.map(() => 0);
    this.#serverCounts.set(0, symbols.length);
    this.ended = Promise.all(this.threads.map(({ ended }) => ended)).then(() => {
      for (const feed of this.feeds) feed.hasEnded = true;
      const [{ failure }] = this.feeds;
      if (failure && this.feeds.every((feed) => feed.failure))
        throw new PretickError(`pipeline ${source.name}: every symbol has failed, the first with: ${failure}`);
    });
    this.ended.catch(() => {});
  }

  /** The symbols that a swap which waits has not reached. */
  get behind(): number[] {
    const waiting = this.#waiting;
    return waiting ? this.#served.flatMap((swap, symbol) => (swap === waiting.number ? [] : symbol)) : [];
  }

  /** Whether any symbol has it. */
  isServing(version: Version): boolean {
    return [...this.#serverCounts.keys()].some((swap) => this.#swaps.get(swap)?.version === version);
  }

  featuresOf(symbol: number): FeatureSet {
    return defined(this.#swaps.get(this.#served[symbol])).features;
  }

  /** The number that the records of these features' rows have, if the threads run them. */
  numberOf(features: FeatureSet): number | undefined {
    return this.#kept.get(features);
  }

  /** Resolves once the feeds and the handler have loaded, and each symbol has these features. */
  async open(features: FeatureSet): Promise<void> {
    await Promise.all(this.threads.map((thread) => thread.ready()));
    this.#swaps.set(0, { version: undefined, features, engines: undefined });
    await this.keep([features]);
  }

  async start(): Promise<void> {
    await this.#broadcast({ kind: "start" });
    for (const feed of this.feeds) feed.start();
  }

  requireRoomFor(version: Version): void {
    const rows = windowOf(version);
    const kept = this.threads[0].ring.capacity / 2;
    if (rows > kept) throw new PretickError(`its window of ${rows} rows is longer than the ${kept} that a node keeps`);
  }

  /** Has each symbol run these features beside those that it serves or waits for, and no others. */
  async keep(wanted: readonly FeatureSet[]): Promise<void> {
    const inUse = unique([...this.#served, this.#waiting?.number ?? this.#served[0]]);
    const all = unique([...inUse.map((swap) => defined(this.#swaps.get(swap)).features), ...wanted]);
    if (all.length === this.#kept.size && all.every((features) => this.#kept.has(features))) return;
    for (const features of all) if (!this.#kept.has(features)) await this.#load(features);
    await this.#broadcast({ kind: "keep", featureSets: all.map((features) => defined(this.#kept.get(features))) });
    for (const features of this.#kept.keys()) if (!all.includes(features)) this.#kept.delete(features);
  }

  /** Has each symbol run these features too. */
  add(features: FeatureSet): Promise<void> {
    if (this.#dropped.delete(features)) this.#kept.delete(features);
    return this.keep([...this.#kept.keys(), features]);
  }

  /**
   * Fills new engines from the last ticks, and hands them to the threads. Each symbol changes over between two ticks: at
   * once, or at a moment. Resolves when the threads have them.
   */
  async swap(next: SwapTarget<Version>, policy: StatePolicy, options: SwapOptions = {}): Promise<void> {
    const { version, features } = next;
    const { sequence = 0, time = 0, waits = false } = options;
    if (this.#waiting) await this.cancel();
    await this.add(features);
    const featureSet = defined(this.#kept.get(features));
    const [only, ...others] = unique(this.#served);
    const before = others.length === 0 ? this.#swaps.get(only)?.engines : undefined;
    // Symbols that are on different releases have no one state to carry.
    const possible = policy === "carry" && others.length > 0 ? "replay" : policy;
    const engines = version && new EngineSet(version, this.feeds.length, possible);
    const number = ++this.#lastSwap;
    const release = shortId(version?.id ?? "");
    this.emit("numberedSwap", number, version);
    this.#first ??= version;
    this.#swaps.set(number, { version, features, engines });
    this.#waiting = { number, hurried: new Set() };
    // A thread's clock never steps, so it may have parted from the system's since the node started.
    const ownTime = time && time - Date.now() + performance.timeOrigin + performance.now();
    const onFailure = (reason: string, tick: Tick): void => void this.emit("failed", reason, defined(version), tick);
    await Promise.all(
      this.threads.map((thread) => {
        const handed = engines?.handOver({ ring: thread.ring, symbols: thread.symbols, featureSet }, before, onFailure);
        return thread.send({
          kind: "swap",
          number,
          release,
          featureSet,
          engines: handed,
          waits,
          sequence,
          time: ownTime,
        });
      }),
    );
  }

  /** Takes back a swap from the symbols that it has not reached. */
  async cancel(): Promise<void> {
    await this.#broadcast({ kind: "cancel" });
    this.#waiting = undefined;
  }

  /** Call it often. */
  async step(): Promise<void> {
    const now = performance.now();
    for (const feed of this.feeds) feed.look(now);
    this.#forgetUnused();
    const { behind } = this;
    const hurried = this.#waiting?.hurried;
    if (!hurried || behind.length === this.feeds.length) return;
    // The release has been ready elsewhere. A symbol that gives no answers loses none, and would hold it up for ever.
    const symbols = behind.filter((symbol) => !hurried.has(symbol) && !this.feeds[symbol].isAnswering);
    for (const symbol of symbols) hurried.add(symbol);
    if (symbols.length > 0) await this.#broadcast({ kind: "hurry", symbols });
  }

  async close(): Promise<void> {
    await Promise.all(this.threads.map((thread) => thread.close()));
    for (const feed of this.feeds) feed.hasEnded = true;
  }

  async #broadcast(command: Command): Promise<void> {
    await Promise.all(this.threads.map((thread) => thread.send(command)));
  }

  async #load(built: FeatureSet): Promise<void> {
    const featureSet = ++this.#lastFeatureSet;
    const replies: (string | undefined)[] = [];
    this.#loading.set(featureSet, replies);
    const width = built.source.config.features.length;
    for (const thread of this.threads)
      await thread.send({ kind: "load", featureSet, built, table: thread.ring.addTable(featureSet, width) });
    const deadline = performance.now() + 1000 * LOAD_SECONDS;
    while (replies.length < this.threads.filter(({ isRunning }) => isRunning).length) {
      if (performance.now() < deadline) await sleep(2);
      else replies.push(`its plugins did not load within ${LOAD_SECONDS} s: the feed must let the event loop turn`);
    }
    this.#loading.delete(featureSet);
    const refusal = replies.find((message) => message !== undefined);
    if (refusal) throw new PretickError(refusal);
    this.#kept.set(built, featureSet);
    this.emit("numberedFeatures", featureSet, built);
  }

  #forgetUnused(): void {
    const { threads } = this;
    for (const [number, swap] of this.#swaps) {
      if (number === this.#waiting?.number || this.#serverCounts.has(number)) continue;
      swap.lastRecords ??= threads.map(({ ring }) => ring.refresh());
      if (swap.lastRecords.every((head, i) => threads[i].reader.position >= head)) this.#swaps.delete(number);
    }
    if (this.#swaps.size > 1 || this.#loading.size > 0) return;
    const numbers = [...this.#kept.values()];
    for (const { tables } of threads.map(({ ring }) => ring))
      for (const number of tables.keys()) if (!numbers.includes(number)) tables.delete(number);
  }

  #listener(): ThreadListener {
    const owner = this;
    return {
      get wakesOnSignals() {
        return owner.wakesOnSignals;
      },
      holdsFeed: () => this.holdsFeed(),
      tick: (tick) => {
        const { version, features } = defined(this.#swaps.get(tick.swap));
        this.feeds[tick.symbol].status = tick.status;
        if (version && tick.failure > 0)
          this.emit("failed", version.manifest.failures[tick.failure - 1], version, tick);
        this.emit("tick", tick, version, features);
      },
      recovered: (answer) => this.emit("recovered", answer, this.#swaps.get(answer.swap)?.version),
      missed: (gap) => this.emit("missed", gap),
      switched: (symbol, swap, since) => this.#switched(symbol, swap, since),
      notice: (notice, thread) => this.#notice(notice, thread),
    };
  }

  #switched(symbol: number, swap: number, since: number): void {
    const [before, version] = [this.#served[symbol], swap].map((number) => this.#swaps.get(number)?.version);
    const counts = this.#serverCounts;
    const left = defined(counts.get(this.#served[symbol])) - 1;
    if (left === 0) counts.delete(this.#served[symbol]);
    else counts.set(this.#served[symbol], left);
    counts.set(swap, (counts.get(swap) ?? 0) + 1);
    this.#served[symbol] = swap;
    if (counts.size === 1) {
      this.serving = version;
      if (swap === this.#waiting?.number) this.#waiting = undefined;
    }
    if (version !== before) this.emit("switched", version, since, symbol);
  }

  #notice(notice: Notice, thread: HotThread): void {
    if (notice.kind === "saved") this.emit("saved", notice.states, thread);
    if (notice.kind === "started") this.emit("started", notice.symbol, notice.start);
    if (notice.kind === "live") this.isLive = true;
    if (notice.kind === "warning") this.emit("warning", notice.message);
    if (notice.kind === "loaded") this.#loading.get(notice.featureSet)?.push(notice.message);
    if (notice.kind === "dropped")
      for (const [features, number] of this.#kept) {
        if (number !== notice.featureSet) continue;
        this.#dropped.add(features);
        this.emit("dropped", features, notice.message);
      }
    if (notice.kind !== "stopped") return;
    Object.assign(this.feeds[notice.symbol], { hasEnded: true, failure: notice.message });
    if (notice.message) this.emit("symbolFailed", notice.symbol, notice.message);
  }
}
