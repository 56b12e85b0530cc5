import { EVENT_BYTES, EventBuffer } from "../../market/events.ts";
import type { Market } from "../../market/market.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import type { Scorer } from "../../market/pipeline/scorer.ts";
import { BUFFERED_EVENTS, marketsFor, rowIntervalOf } from "../../market/pipeline/ticker.ts";
import type { SymbolRecorder } from "../recording/symbol-recorder.ts";
import type { SymbolBoard } from "./board.ts";
import type { AdoptedEngine } from "./engine.ts";
import { ModelRows } from "./model-rows.ts";
import type { TickRing } from "./ring.ts";
import { type HotFeatures, type Served, TimedPipeline } from "./timed-pipeline.ts";

/** What a symbol needs of its thread. */
export interface RunnerHost {
  readonly pipeline: string;
  readonly ring: TickRing;
  readonly board: SymbolBoard;
  readonly coalesces: boolean;
  /** Whether the next row is to be timed. */
  readonly timesNextRow: boolean;
  /** Call it before each row, which a swap may be due for. */
  beforeRow(runner: SymbolRunner): void;
  madeRow(): void;
  /** It must call `record`. */
  onAnswer(runner: SymbolRunner): void;
  /** It must call `finishRow` when the burst is over. */
  answerLater(runner: SymbolRunner): void;
  afterMessage(runner: SymbolRunner): void;
  standbyFailed(features: HotFeatures, error: unknown): void;
}

/**
 * One symbol on a thread. Its feed writes events, and each of its pipelines gets them all: first the one that answers,
 * and then those that stand by to replace it.
 */
export class SymbolRunner implements Served {
  readonly index: number;
  readonly market: Market;
  serving: TimedPipeline;
  /** Of the next tick to be recorded. */
  sequence = 0;
  /** The number of the swap that brought its model. */
  swap = 0;
  /** The short id of its release, if it has one. */
  release = "";
  /** In a burst, its last row waits for an answer. */
  hasUnansweredRow = false;
  /** Its pipelines have not all taken the same events yet. */
  isMidMessage = false;
  /** Called once, before its pipelines take their first events. */
  beforeFirstEvents: ((events: EventBuffer) => void) | undefined = undefined;
  /** Kept only where rows hold until the next, since any other restart is a break. */
  readonly modelRows = new ModelRows();
  readonly #staleAfter: number;
  recorder: SymbolRecorder | undefined = undefined;
  readonly #host: RunnerHost;
  readonly #events = new EventBuffer(new Uint8Array(BUFFERED_EVENTS * EVENT_BYTES), () => this.#takeEvents());
  #standbys: readonly TimedPipeline[] = [];
  /** The markets have been told what the serving pipeline knows, and it has been ready ever since. */
  #isSettled = false;

  /** `config` is this symbol's own. */
  constructor(index: number, config: PipelineConfig, features: HotFeatures, host: RunnerHost) {
    this.index = index;
    this.#host = host;
    this.#staleAfter = config.staleAfter;
    [this.market] = marketsFor(this.#events, features.loaded.code.manifest, config);
    this.serving = new TimedPipeline(features, this);
  }

  get pipeline(): string {
    return this.#host.pipeline;
  }

  get standbys(): readonly TimedPipeline[] {
    return this.#standbys;
  }

  get coalesces(): boolean {
    return this.#host.coalesces;
  }

  readonly onTick = (): void => {
    this.#events.endMessage();
    this.#takeEvents();
    this.#host.board.markMessage(this.index, this.market.resolution);
    this.#host.afterMessage(this);
  };

  pipelineOf(featureSet: number): TimedPipeline | undefined {
    if (this.serving.featureSet.number === featureSet) return this.serving;
    return this.#standbys.find((standby) => standby.featureSet.number === featureSet);
  }

  /** Runs these features beside those that answer, and no others. Call it between two messages. */
  keep(wanted: readonly HotFeatures[]): void {
    for (const standby of this.#standbys) if (!wanted.includes(standby.featureSet)) standby.discard();
    this.#standbys = wanted
      .filter((features) => features !== this.serving.featureSet)
      .map((features) => this.pipelineOf(features.number) ?? new TimedPipeline(features, this, this.serving));
    this.#tellMarkets();
    this.recorder?.kept();
  }

  drop(features: HotFeatures): void {
    this.#standbys = this.#standbys.filter(({ featureSet }) => featureSet !== features);
  }

  /** From the next tick on, that pipeline of its own answers, with that model. The one before it stands by. */
  serve(pipeline: TimedPipeline, scorer: Scorer<AdoptedEngine> | undefined, swap: number): void {
    const before = this.serving;
    if (pipeline !== before) {
      before.serve(undefined);
      this.modelRows.clear();
      this.#standbys = this.#standbys.map((standby) => (standby === pipeline ? before : standby));
      this.serving = pipeline;
      this.#tellMarkets();
    }
    pipeline.serve(scorer);
    this.swap = swap;
    this.#host.board.markServing(this.index, swap, this.sequence);
  }

  /** Answers the row that waits, if one does. */
  finishRow(): void {
    if (!this.hasUnansweredRow) return;
    this.serving.answer();
    this.recorder?.answered();
    this.#host.onAnswer(this);
  }

  /** Call it once the signal is out. */
  record(): void {
    const { ring } = this.#host;
    this.hasUnansweredRow = false;
    this.serving.stage(ring);
    ring.publish();
    this.sequence++;
    if (this.serving.side !== 0) ring.wakeReader();
  }

  #takeEvents(): void {
    const host = this.#host;
    const events = this.#events;
    host.beforeRow(this);
    if (this.beforeFirstEvents) {
      this.beforeFirstEvents(events);
      this.beforeFirstEvents = undefined;
    }
    this.recorder?.takeEvents(events);
    const { serving } = this;
    const standbys = this.#standbys;
    serving.receive(events);
    for (let i = 0; i < standbys.length; i++) standbys[i].receive(events);
    events.clear();
    this.isMidMessage = true;
    try {
      while (this.#makeRow(serving)) if (serving.isBehind) host.beforeRow(this);
      for (let i = 0; i < standbys.length; i++) this.#follow(standbys[i]);
    } finally {
      this.isMidMessage = false;
    }
    if (!this.#isSettled || serving.status !== "ready") this.#askForSnapshots();
  }

  #makeRow(serving: TimedPipeline): boolean {
    const host = this.#host;
    const { coalesces, ring } = host;
    const waiting = this.hasUnansweredRow;
    // In a burst, the last row goes without an answer if these events make another.
    if (waiting && serving.isBehind) serving.stage(ring);
    if (!serving.makeRow(!coalesces, host.timesNextRow && serving.isBehind)) return false;
    host.madeRow();
    if (this.market.resolution > this.#staleAfter) this.modelRows.follow(serving.features.row, serving.rowEvents);
    this.hasUnansweredRow = coalesces;
    if (waiting) {
      ring.publish();
      this.sequence++;
    } else if (coalesces) host.answerLater(this);
    else host.onAnswer(this);
    return true;
  }

  /** Features that are not live yet must not stop those that are. */
  #follow(standby: TimedPipeline): void {
    const { ring } = this.#host;
    try {
      while (standby.makeRow(false, false)) {
        standby.stage(ring, true);
        ring.publish();
      }
    } catch (error) {
      this.#host.standbyFailed(standby.featureSet, error);
    }
  }

  #askForSnapshots(): void {
    const { serving } = this;
    const standbys = this.#standbys;
    for (const market of this.market.instruments) {
      let knows = serving.knowsDepthOf(market.index);
      for (const standby of standbys) knows &&= standby.knowsDepthOf(market.index);
      market.knowsDepth = knows;
    }
    this.#isSettled = serving.status === "ready" && standbys.length === 0;
  }

  #tellMarkets(): void {
    const all = [this.serving, ...this.#standbys];
    for (const market of this.market.instruments) {
      market.depth = Math.max(...all.map(({ manifest }) => manifest.instruments[market.index].depth));
      market.rowInterval = rowIntervalOf(this.serving.featureSet.config);
    }
    this.#isSettled = false;
  }
}
