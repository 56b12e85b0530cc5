import { type EventBuffer, splitTime } from "../../market/events.ts";
import type { Market } from "../../market/market.ts";
import { copyBooks, type HeldBooks } from "../../market/pipeline/books.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { type LoadedFeatures, Pipeline } from "../../market/pipeline/pipeline.ts";
import type { Scorer } from "../../market/pipeline/scorer.ts";
import { copyState, stateBytes, writeState } from "../../market/pipeline/snapshot.ts";
import { discardSparse } from "../../runtime/native/memory.ts";
import type { InstrumentLayout, Status } from "../../runtime/pipeline-manifest.ts";
import type { AdoptedEngine } from "./engine.ts";
import type { TickRing } from "./ring.ts";
import { EVENT, FAILURE_SHIFT, type RowTable } from "./tick.ts";

const PAGE_BYTES = 4096;
/** A message may have to wait for a model that runs only to stay warm, so no slower one does. */
const QUICK_MILLIS = 0.002;

/** A set of features that a thread has loaded. All its symbols share it. */
export interface HotFeatures {
  readonly number: number;
  readonly id: string;
  readonly loaded: LoadedFeatures;
  readonly config: PipelineConfig;
  readonly table: RowTable;
}

/** What a pipeline needs of the symbol that it serves. */
export interface Served {
  readonly pipeline: string;
  readonly index: number;
  readonly market: Market;
  readonly sequence: number;
  readonly swap: number;
}

/** One set of features on one symbol, with a model that the node can change. It times its stages, and leaves its rows in a ring. */
export class TimedPipeline extends Pipeline {
  readonly featureSet: HotFeatures;
  engine: AdoptedEngine | undefined = undefined;
  readonly #served: Served;
  readonly #clock = performance;
  readonly #details = {
    seconds: 0,
    nanos: 0,
    symbol: 0,
    sequence: 0,
    featureSet: 0,
    events: 0,
    swap: 0,
    answer: Number.NaN,
    features: Number.NaN,
    after: Number.NaN,
  };
  /** When the last row's message came, if that row is timed. */
  #start = Number.NaN;
  /** The ring may hold earlier rows of these features, which its first does not follow. */
  #firstEvents: number = EVENT.reset;
  #scorer: Scorer<AdoptedEngine> | undefined = undefined;
  #quickEngine: AdoptedEngine | undefined = undefined;

  /** It takes its books from a pipeline that has followed the same feed. */
  constructor(featureSet: HotFeatures, served: Served, beside?: TimedPipeline) {
    super(featureSet.loaded, undefined, featureSet.config, served.market);
    this.featureSet = featureSet;
    this.#served = served;
    this.#details.symbol = served.index;
    this.#details.featureSet = featureSet.number;
    if (beside) copyBooks(beside.books, this.books);
  }

  /** The pipeline's name. */
  get pipeline(): string {
    return this.#served.pipeline;
  }

  get symbol(): string | undefined {
    return this.market.symbol;
  }

  /** The number of the present tick, from 0 when the node starts. */
  get sequence(): number {
    return this.#served.sequence;
  }

  /** Its last row was whole and warm. */
  get isWarm(): boolean {
    return (this.#details.events & EVENT.took) !== 0;
  }

  /** What its last row meant for a model, as flags of `EVENT`. */
  get rowEvents(): number {
    return this.memory.halves[this.manifest.cells.modelEvents / 4];
  }

  /** The size of what `snapshotFeatures` would return. */
  get featureBytes(): number {
    this.listSpans();
    return stateBytes(this.memory, this.manifest);
  }

  /** The bound model, if it keeps nothing between rows and has been seen to answer quickly. */
  get quickSession(): AdoptedEngine | undefined {
    const { engine } = this;
    return engine === this.#quickEngine && !engine?.streams && this.memory.isNative ? engine : undefined;
  }

  /** Whether events are left to take. */
  get isBehind(): boolean {
    return this.hasEvents;
  }

  knowsDepthOf(instrument: number): boolean {
    return this.ownMarkets[instrument].knowsDepth;
  }

  /** So that no tick takes a page fault. */
  touchMemory(): void {
    const { bytes } = this.memory;
    for (let at = 0; at < bytes.length; at += PAGE_BYTES) Atomics.or(bytes, at, 0);
  }

  /** Gives its memory back. It must never run again. */
  discard(): void {
    const { address, bytes, isNative } = this.memory;
    if (isNative) discardSparse(address, bytes.length);
  }

  /** Gives the next rows to this model, or to none. */
  serve(scorer: Scorer<AdoptedEngine> | undefined): void {
    this.settle();
    this.bind(scorer);
    this.engine = scorer?.engine;
    this.#scorer = scorer;
  }

  /** A copy of what the books and the features remember, without the model or any plugin. Take it between two messages. */
  snapshotFeatures(): Uint8Array<ArrayBuffer> {
    this.listSpans();
    return copyState(this.memory, this.manifest);
  }

  /** Takes such a copy from a pipeline whose manifest has the same `identity`. One that does not fit changes nothing. */
  restoreFeatures(state: Uint8Array): void {
    this.settle();
    writeState(this.memory, this.manifest, state);
    this.dropEvents();
  }

  /** Events of an instrument are missing, so it is as in `cold`, a snapshot from before any, and has a break on the next row. */
  interrupt({ state, feedBroke, seriesBroke }: InstrumentLayout, cold: Uint8Array): void {
    const { bytes, longs } = this.memory;
    const [start] = this.manifest.spans.first;
    const hasEnded = longs[seriesBroke / 8];
    for (const [at, length] of state) bytes.set(cold.subarray(at - start, at - start + length), at);
    longs[seriesBroke / 8] = hasEnded;
    longs[feedBroke / 8] = 1n;
  }

  /** Gives the model a row that an earlier process made. If a check fails, the model starts again after it. */
  replay(row: Float64Array): void {
    const scorer = this.#scorer;
    if (!scorer?.engine.streams) return;
    scorer.take(row);
    scorer.prepare();
    if (scorer.engine.failure === 0) return;
    scorer.reset();
    scorer.engine.failure = 0;
  }

  receive(events: EventBuffer): void {
    this.appendEvents(events);
  }

  /** Takes events until they make a row, which it returns true for, or run out. */
  makeRow(answering: boolean, timed: boolean): boolean {
    const start = timed ? this.#clock.now() : Number.NaN;
    if (!this.nextRow(answering && !timed)) return false;
    const details = this.#details;
    this.#start = start;
    details.features = this.#elapsed();
    details.answer = Number.NaN;
    details.events = this.memory.halves[this.manifest.cells.modelEvents / 4] | this.#firstEvents;
    this.#firstEvents = 0;
    if (answering && timed) this.answer();
    else if (answering) this.#judgeAnswer();
    return true;
  }

  override answer(): Status {
    super.answer();
    this.#judgeAnswer();
    const details = this.#details;
    details.answer = this.#elapsed();
    if (this.status === "ready" && details.answer - details.features < QUICK_MILLIS) this.#quickEngine = this.engine;
    return this.status;
  }

  /** The time since the answer goes into the next tick's record. */
  endTiming(): void {
    this.#details.after = this.#elapsed() - this.#details.answer;
    this.#start = Number.NaN;
  }

  /** The row's time, as the two halves of an int64. */
  copyTime(to: Int32Array, at: number): void {
    const from = this.manifest.cells.time / 4;
    to[at] = this.memory.halves[from];
    to[at + 1] = this.memory.halves[from + 1];
  }

  stage(ring: TickRing, standsBy = false): void {
    const details = this.#details;
    const { halves } = this.memory;
    const at = this.manifest.cells.time / 4;
    splitTime(halves[at], halves[at + 1], details);
    details.sequence = this.#served.sequence;
    details.swap = this.#served.swap;
    if (standsBy) details.events |= EVENT.standby;
    ring.stage(this, details, this.featureSet.table);
    details.after = Number.NaN;
  }

  protected override modelFailed(status: number): void {
    if (this.engine) this.engine.failure = status;
  }

  get books(): HeldBooks {
    return { memory: this.memory, layout: this.manifest.books };
  }

  /** Without a model a row is `warming`, and after a failed check it has no score. */
  #judgeAnswer(): void {
    const { engine } = this;
    const details = this.#details;
    if (engine === undefined) {
      if (this.status === "ready") this.status = "warming";
      return;
    }
    details.events |= EVENT.asked;
    if (engine.failure === 0 || !(details.events & EVENT.took)) return;
    details.events |= engine.failure << FAILURE_SHIFT;
    engine.failure = 0;
    this.status = "non-finite";
    this.score = Number.NaN;
    this.side = 0;
  }

  #elapsed(): number {
    return Number.isNaN(this.#start) ? Number.NaN : this.#clock.now() - this.#start;
  }
}
