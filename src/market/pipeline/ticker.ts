// Node's side of a compiled pipeline's tick. It hands over events and reads rows; all else happens in the generated code.
import { PretickError } from "../../base/errors.ts";
import { roundUp } from "../../base/lists.ts";
import { ALIGNMENT } from "../../base/machine.ts";
import { BACKING, FailedCheck } from "../../runtime/executable.ts";
import { IdleWork } from "../../runtime/idle.ts";
import { MORE_TO_PREPARE } from "../../runtime/manifest.ts";
import { MODEL_KINDS, NO_ROW, type PipelineManifest, STATUSES, type Status } from "../../runtime/pipeline-manifest.ts";
import { EVENT_BYTES, EventBuffer } from "../events.ts";
import type { ContextUse } from "../formula/formulas.ts";
import { createMarkets, type Feed, type Market } from "../market.ts";
import { bindScorer, exchangeBytes, MODEL_CALLS } from "./binding.ts";
import type { CompiledPlugin } from "./compile.ts";
import { instrumentSymbols, type PipelineConfig } from "./config.ts";
import type { ModelEngine } from "./engine.ts";
import {
  type Callback,
  type Levels,
  levelsAt,
  type PipelineEntries,
  type PipelineExecutable,
  type PipelineMemory,
} from "./executable.ts";
import { RunningPlugin } from "./plugins.ts";
import type { Scorer } from "./scorer.ts";
import type { Side } from "./side.ts";

/** Few enough to stay in the first-level cache. */
export const BUFFERED_EVENTS = 512;
const PLUGIN_CALL = MODEL_CALLS.length;

/** A pipeline's books, statuses and features, compiled. */
export interface LoadedFeatures {
  readonly code: PipelineExecutable;
  readonly plugins: readonly CompiledPlugin[];
  readonly contexts: readonly ContextUse[];
}

/** The answer to a tick. The next answer overwrites it. */
export interface Signal {
  readonly status: Status;
  /** NaN unless the tick was ready. */
  readonly score: number;
  /** 1 to buy, -1 to sell. Always 0 unless the tick was ready. */
  readonly side: Side;
}

export const rowIntervalOf = ({ sample }: PipelineConfig): number | undefined =>
  sample && "nanos" in sample ? sample.nanos : undefined;

export function marketsFor(events: EventBuffer, { instruments }: PipelineManifest, config: PipelineConfig): Market[] {
  const symbols = instrumentSymbols(config);
  const markets = createMarkets(events, instruments);
  for (const market of markets) {
    market.symbol = symbols[market.index];
    market.rowInterval = rowIntervalOf(config);
  }
  return markets;
}

/** The part of a pipeline that takes one message at a time. */
export class Ticker implements Signal {
  readonly manifest: PipelineManifest;
  /** The first instrument's. `market.instrument(name)` gives the others. */
  readonly market: Market;
  readonly features: {
    readonly names: readonly string[];
    readonly row: Float64Array;
    readonly contexts: readonly ContextUse[];
  };
  readonly scorer: Scorer<ModelEngine> | undefined;
  status: Status = "warming";
  score = Number.NaN;
  side: Side = 0;
  /** Whether the last message made a row. Only with `sample` can it be false. */
  madeRow = false;

  protected readonly memory: PipelineMemory;
  /** Those that write into its own buffer. */
  protected readonly ownMarkets: readonly Market[];
  readonly #cells: PipelineManifest["cells"];
  readonly #events: EventBuffer;
  readonly #entries: PipelineEntries;
  readonly #levels: Levels;
  readonly #plugins: readonly RunningPlugin[];
  /** Where a model that native code cannot call gets its rows. */
  readonly #exchangeAt: number;
  #modelStreams = false;
  /** Throws if the model cannot be called. */
  readonly #requireModel: (() => void) | undefined;
  /** What a plugin or a model threw while the code was running, or while the feed was idle. */
  #thrown: { readonly error: unknown } | undefined = undefined;
  #unanswered = false;
  /** Empties the buffer of events. `play` puts another here. */
  #drain: () => void = this.#takeRows;
  readonly #idle = new IdleWork(() => this.#prepareWhileIdle());

  /** A `market` that is given may serve other pipelines too, so its events come through `appendEvents`. */
  constructor(
    { code, plugins, contexts }: LoadedFeatures,
    scorer: Scorer<ModelEngine> | undefined,
    config: PipelineConfig,
    market?: Market,
  ) {
    const { manifest } = code;
    const exchangeAt = manifest.memoryBytes;
    const eventsAt = roundUp(exchangeAt + exchangeBytes(manifest), ALIGNMENT);
    const memory = code.allocate(eventsAt + BUFFERED_EVENTS * EVENT_BYTES);
    this.manifest = manifest;
    this.memory = memory;
    this.scorer = scorer;
    this.features = {
      names: manifest.features,
      row: memory.floatsAt(manifest.row, manifest.features.length),
      contexts,
    };
    this.#cells = manifest.cells;
    this.#levels = levelsAt(memory, manifest.levels);
    this.#entries = memory.entries;
    this.memory.call(this.#entries.reset);
    memory.set("events", memory.address + eventsAt);
    this.#events = new EventBuffer(memory.bytes.subarray(eventsAt), () => this.#drain());
    this.ownMarkets = marketsFor(this.#events, manifest, config);
    this.market = market ?? this.ownMarkets[0];

    this.#plugins = plugins.map((plugin) => new RunningPlugin(plugin, memory, manifest));
    if (plugins.length > 0) memory.setCallback(manifest.pluginCall, PLUGIN_CALL);
    this.#exchangeAt = exchangeAt;
    this.bind(scorer);
    const executable = scorer && BACKING.get(scorer.engine.instance)?.executable;
    this.#requireModel =
      executable &&
      (() => {
        executable.requireLoaded();
        scorer.stream?.requireEarlyInputs();
      });
  }

  /** The row's time, in nanoseconds since 1970. */
  get timestamp(): bigint {
    return this.memory.longs[this.#cells.time / 8];
  }

  /** The same, since the first message's second. */
  get time(): number {
    return this.memory.floats[this.#cells.sinceOrigin / 8];
  }

  /** The first instrument's best prices. */
  get bid(): number {
    return this.memory.floats[this.#cells.bid / 8];
  }

  get ask(): number {
    return this.memory.floats[this.#cells.ask / 8];
  }

  get mid(): number {
    return (this.bid + this.ask) / 2;
  }

  /** Whether those prices can be trusted, though the features may not be warm. */
  get priced(): boolean {
    return this.memory.halves[this.#cells.priced / 4] !== 0;
  }

  /** Whether a silence or a bad book lies between those prices and the last row's. */
  get afterBreak(): boolean {
    return this.memory.halves[this.#cells.afterBreak / 4] !== 0;
  }

  /** An instrument's own status on the last row, as deep as the features read it. */
  statusOf(name: string): Status {
    return STATUSES[this.memory.halves[this.manifest.instruments[this.market.instrument(name).index].status / 4]];
  }

  /** The first instrument's best 50 levels. The next call overwrites them. */
  levels(): Levels {
    this.memory.call(this.#entries.levels);
    return this.#levels;
  }

  /** Ends a message, and takes it into the features. The model is not asked, so there is no signal yet. */
  update(): Status {
    this.#endMessage();
    this.#takeRows();
    return this.status;
  }

  /** Asks the model about the last row. */
  answer(): Status {
    if (!this.#unanswered) return this.status;
    this.#unanswered = false;
    this.#readRow(this.memory.call(this.#entries.answer));
    return this.status;
  }

  tick(): Status {
    this.#endMessage();
    while (this.nextRow(true));
    return this.status;
  }

  /** Does the model's work for the next tick. */
  prepare(): void {
    this.#unanswered = false;
    if (!this.#modelStreams) return;
    this.#requireModel?.();
    this.#check(this.memory.call(this.#entries.prepare));
  }

  /** Does one short slice of that work, and tells whether more is left. */
  prepareStep(): boolean {
    this.#unanswered = false;
    if (!this.#modelStreams) return false;
    this.#requireModel?.();
    const result = this.memory.call(this.#entries.prepareStep);
    this.#check(result);
    return result === MORE_TO_PREPARE;
  }

  /** Whether the last row has not been answered, and still can be. */
  protected get awaitsAnswer(): boolean {
    return this.#unanswered;
  }

  /** Plays a feed to its end. `drain` takes the events whenever their buffer is full. */
  protected async play(feed: Feed, onTick: () => void, drain = this.#takeRows): Promise<void> {
    this.#drain = drain;
    try {
      await feed(this.market, onTick);
    } finally {
      this.#drain = this.#takeRows;
    }
  }

  /** Once `playing` has ended, the model is no longer prepared while idle, and what that threw is thrown. */
  protected async idleDuring(playing: Promise<void>): Promise<void> {
    try {
      await playing;
    } finally {
      this.#idle.stop();
    }
    this.#check(0);
  }

  /** Runs the waiting events into the code's own table. Returns false if that filled up before they ran out. */
  protected runEvents(): boolean {
    this.memory.set("eventCount", this.#events.count);
    this.#requireModel?.();
    const result = this.memory.call(this.#entries.run);
    this.#readRow(result);
    if (result === NO_ROW) this.#clearEvents();
    return result === NO_ROW;
  }

  /** Takes the waiting events and the last row, and has the code list what a snapshot holds. */
  protected listSpans(): void {
    this.#drain();
    this.#unanswered = false;
    this.#check(this.memory.call(this.#entries.spans));
  }

  /** Forgets the waiting events, and shows the row that lies in memory. */
  protected dropEvents(): void {
    this.#clearEvents();
    this.#unanswered = false;
    this.#readRow(0);
  }

  /** `run` calls it after each `onSignal`. A thread that polls its feed overrides it, and calls `prepareStep` itself. */
  protected afterSignal(): void {
    if (!this.#modelStreams) return;
    // Now, so that which early inputs the row meets does not depend on when a slice runs.
    if (this.status !== "ready") this.settle();
    this.#idle.start();
  }

  /** Makes the model take the last row, if that got no answer. */
  protected settle(): void {
    this.#unanswered = false;
    this.#check(this.memory.call(this.#entries.settle));
  }

  /** Gives the next rows to this model, or to none. Settle first, and keep the model alive while it is bound. */
  protected bind(scorer: Scorer | undefined): void {
    const { memory } = this;
    const callModel = scorer && bindScorer(memory, this.manifest, scorer, this.#exchangeAt);
    if (!scorer) memory.set("modelKind", MODEL_KINDS.none);
    memory.callback = callModel || this.#plugins.length > 0 ? this.#callback(callModel) : undefined;
    this.#modelStreams = scorer?.engine.streams ?? false;
  }

  protected appendEvents(events: EventBuffer): void {
    this.#events.append(events);
  }

  /** Whether any events are waiting to be taken. */
  protected get hasEvents(): boolean {
    return this.memory.halves[this.#cells.eventIndex / 4] !== this.#events.count;
  }

  /** Takes events until they make a row, which it returns true for, or run out. */
  protected nextRow(answering: boolean): boolean {
    if (!this.hasEvents) return this.#clearEvents();
    this.memory.halves[this.#cells.eventCount / 4] = this.#events.count;
    this.#requireModel?.();
    const result = this.memory.call(answering ? this.#entries.tick : this.#entries.update);
    if (result === NO_ROW) return this.#clearEvents();
    this.madeRow = true;
    this.#unanswered = !answering;
    this.#readRow(result);
    return true;
  }

  /** A check in the bound model has failed. */
  protected modelFailed(status: number): void {
    const executable = this.scorer && BACKING.get(this.scorer.engine.instance)?.executable;
    throw new FailedCheck(status, executable?.manifest.failures ?? []);
  }

  /** An error waits for the next row, or for the end of the feed. */
  #prepareWhileIdle(): boolean {
    try {
      return !this.#unanswered && this.prepareStep();
    } catch (error) {
      this.#thrown = { error };
      return false;
    }
  }

  #endMessage(): void {
    this.#events.endMessage();
    this.madeRow = false;
    this.score = Number.NaN;
    this.side = 0;
  }

  #takeRows(): void {
    while (this.nextRow(false));
  }

  #clearEvents(): false {
    this.#events.clear();
    this.memory.halves[this.#cells.eventIndex / 4] = 0;
    return false;
  }

  #readRow(result: number): void {
    const { halves, floats } = this.memory;
    const cells = this.#cells;
    const status = halves[cells.status / 4];
    if (status !== 0 || this.status !== "ready") this.#askForSnapshots();
    this.status = STATUSES[status];
    this.score = floats[cells.score / 8];
    this.side = halves[cells.side / 4] as Side;
    this.#check(result);
  }

  #askForSnapshots(): void {
    const instruments = this.ownMarkets;
    for (let i = 0; i < instruments.length; i++) {
      const status = STATUSES[this.memory.halves[this.manifest.instruments[i].status / 4]];
      instruments[i].knowsDepth = status !== "gap" && status !== "warming";
    }
  }

  #check(result: number): void {
    const thrown = this.#thrown;
    this.#thrown = undefined;
    if (thrown) throw thrown.error;
    if (result <= 0) return;
    const { failures } = this.manifest;
    if (result <= failures.length) throw new PretickError(failures[result - 1]);
    this.modelFailed(result - failures.length);
  }

  /** An exception must not pass through native code, so it waits until that has returned. */
  #callback(callModel: Callback | undefined): Callback {
    return (purpose) => {
      try {
        if (purpose !== PLUGIN_CALL) return callModel?.(purpose) ?? 0;
        this.#plugins[this.memory.halves[this.#cells.plugin / 4]].compute();
        return 0;
      } catch (error) {
        this.#thrown ??= { error };
        return 1;
      }
    };
  }
}
