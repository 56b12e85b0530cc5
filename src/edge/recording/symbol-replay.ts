import { PretickError } from "../../base/errors.ts";
import { parseJson } from "../../base/json-file.ts";
import { EVENT_BYTES, EventBuffer } from "../../market/events.ts";
import type { RecordingHeader } from "../../market/feeds/node-recording/format.ts";
import type { RecordedLine } from "../../market/feeds/node-recording/lines.ts";
import { parseStart, SymbolPlayer } from "../../market/feeds/node-recording/symbol-player.ts";
import { createMarkets, type Market } from "../../market/market.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import type { LoadedFeatures } from "../../market/pipeline/pipeline.ts";
import type { Scorer } from "../../market/pipeline/scorer.ts";
import { BUFFERED_EVENTS } from "../../market/pipeline/ticker.ts";
import type { DigestedAnswer } from "./digest.ts";
import { MARK, type RecordingMark } from "./marks.ts";
import { ReplayedPipeline } from "./replayed-pipeline.ts";
import type { StretchCheck } from "./stretch-check.ts";

const SECOND = 1_000_000_000n;

/** A run's features and models, by their numbers. They throw a `MissingRelease` for one that was not kept. */
export interface RunReleases {
  features(number: number): { readonly loaded: LoadedFeatures; readonly config: PipelineConfig };
  model(swap: number, width: number): { readonly release: string; readonly scorer: Scorer } | undefined;
}

export class MissingRelease extends PretickError {}

/**
 * Plays one symbol's lines, and does what its marks say. A mark follows the message that it falls in, so events wait
 * until later ones have been read.
 */
export class SymbolReplay {
  /** Why the rest cannot be compared. */
  interruption: string | undefined;
  /** What its pipeline or its decoder threw. */
  failure: string | undefined;
  /** How many ticks came before its last message. */
  ticksBeforeLast = 0;
  readonly check: StretchCheck;
  readonly #releases: RunReleases;
  readonly #player = new SymbolPlayer(() => this.#endMessage());
  readonly #buffer = new EventBuffer(new Uint8Array(BUFFERED_EVENTS * EVENT_BYTES), () => this.#emptyBuffer());
  #markets: readonly Market[] | undefined;
  /** Each is its events, in pieces. */
  readonly #messages: Uint8Array[][] = [];
  #pieces: Uint8Array[] = [];
  #waitingEvents = 0;
  readonly #marks: RecordingMark[] = [];
  #events = 0;
  #rows = 0;
  #pipelines = new Map<number, ReplayedPipeline>();
  #serving: ReplayedPipeline | undefined;
  #release: string | undefined;
  /** Under coalescing, the last row as it stands without an answer. */
  #unanswered: DigestedAnswer | undefined;
  #coalesces = false;

  constructor(releases: RunReleases, check: StretchCheck) {
    this.#releases = releases;
    this.check = check;
    this.#player.takesBooks = false;
  }

  open(header: RecordingHeader): void {
    const needs = header.instruments.map(({ name, columns }) => ({ name, columns, depth: 0 }));
    this.#markets ??= createMarkets(this.#buffer, needs);
    this.#player.open(header, this.#markets, true);
  }

  take(line: RecordedLine): void {
    if (this.interruption !== undefined || this.failure !== undefined) return;
    try {
      if (line.word === "mark") this.#marks.push(parseJson(MARK, line.text, "its #mark"));
      else if (line.word === "start" && parseStart(line).after === "hole") this.finish("the recording has a hole");
      else this.#player.take(line);
    } catch (error) {
      this.#stop(error);
      if (this.failure !== undefined) this.#playWaiting(0);
    }
  }

  /** If it is `interrupted`, the marks of its last message may be missing, so that is not compared. */
  finish(interrupted: string | undefined): void {
    if (this.interruption !== undefined || this.failure !== undefined) return;
    if (interrupted === undefined && this.#pieces.length > 0) this.#messages.push(this.#pieces);
    this.#playWaiting(interrupted === undefined ? 0 : 1);
    if (interrupted === undefined || this.interruption !== undefined || this.failure !== undefined) return;
    this.check.compares = false;
    this.#playWaiting(0);
    this.failure = undefined;
    this.interruption = interrupted;
  }

  #playWaiting(left: number): void {
    try {
      while (this.#messages.length > left) this.#playMessage();
      if (left === 0) this.#obeyMarks();
    } catch (error) {
      this.#stop(error);
    }
  }

  #stop(error: unknown): void {
    if (error instanceof MissingRelease) this.interruption = error.message;
    else this.failure ??= error instanceof Error ? error.message : String(error);
  }

  #emptyBuffer(): void {
    const buffer = this.#buffer;
    this.#pieces.push(buffer.bytes.slice(0, buffer.count * EVENT_BYTES));
    this.#waitingEvents += buffer.count;
    buffer.clear();
  }

  #endMessage(): void {
    this.#buffer.endMessage();
    this.#emptyBuffer();
    this.#messages.push(this.#pieces);
    this.#pieces = [];
    try {
      while (this.#messages.length > 1 && this.#waitingEvents > 2 * BUFFERED_EVENTS) this.#playMessage();
    } catch (error) {
      this.#messages.length = 0;
      throw error;
    }
  }

  #playMessage(): void {
    this.ticksBeforeLast = this.check.replayed;
    for (const piece of this.#messages.shift() ?? []) {
      this.#waitingEvents -= piece.length / EVENT_BYTES;
      for (let at = 0; at < piece.length; ) {
        this.#obeyMarks();
        const next = this.#marks.find(({ events }) => events > this.#events)?.events ?? Infinity;
        const slice = piece.subarray(at, at + (next - this.#events) * EVENT_BYTES);
        this.#playEvents(slice);
        at += slice.length;
      }
    }
  }

  #playEvents(events: Uint8Array): void {
    const serving = this.#serving;
    if (!serving) throw new PretickError("no mark says which features answer");
    serving.give(events);
    while (serving.step()) {
      if (this.#unanswered) this.check.add(this.#unanswered, this.#release);
      this.#rows++;
      if (this.#coalesces) this.#unanswered = this.#lastRow(serving);
      else this.#answer(serving);
      this.#obeyMarks();
    }
    for (const [number, standby] of this.#pipelines) {
      if (standby === serving) continue;
      try {
        standby.give(events);
        while (standby.step());
      } catch {
        // The node has dropped it too. If not, the mark at which it takes over will fail.
        this.#pipelines.delete(number);
      }
    }
    this.#events += events.length / EVENT_BYTES;
  }

  #answer(serving: ReplayedPipeline): void {
    this.#unanswered = undefined;
    serving.answerRow();
    this.check.add(this.#lastRow(serving), this.#release);
    serving.prepare();
  }

  #lastRow({ timestamp, status, score, side }: ReplayedPipeline): DigestedAnswer {
    const nanos = ((timestamp % SECOND) + SECOND) % SECOND;
    const seconds = Number((timestamp - nanos) / SECOND);
    return { sequence: this.#rows - 1, seconds, nanos: Number(nanos), status, score, side };
  }

  #obeyMarks(): void {
    const marks = this.#marks;
    while (marks.length > 0 && marks[0].events <= this.#events && marks[0].rows <= this.#rows) {
      const [mark] = marks.splice(0, 1);
      if (mark.kind === "keep") this.#keep(mark);
      else if (mark.kind === "serve") this.#serve(mark);
      else if (this.#serving && this.#unanswered) this.#answer(this.#serving);
    }
  }

  #keep({ features }: Extract<RecordingMark, { kind: "keep" }>): void {
    const kept = new Map<number, ReplayedPipeline>();
    for (const { number, identity, state } of features) {
      const { loaded, config } = this.#releases.features(number);
      const pipeline = state ? new ReplayedPipeline(loaded, config, identity, state) : this.#pipelines.get(number);
      if (pipeline) kept.set(number, pipeline);
    }
    this.#pipelines = kept;
  }

  #serve({ features, swap, snapshot, coalesces }: Extract<RecordingMark, { kind: "serve" }>): void {
    const pipeline = this.#pipelines.get(features);
    if (!pipeline) throw new PretickError("the features that take over have failed in the replay");
    const model = this.#releases.model(swap, pipeline.features.names.length);
    if (snapshot) model?.scorer.stream?.restore(snapshot);
    model?.scorer.prepare();
    this.#serving?.useModel(undefined);
    pipeline.useModel(model?.scorer);
    this.#serving = pipeline;
    this.#release = model?.release;
    this.#coalesces = coalesces;
  }
}
