import { PretickError } from "../../base/errors.ts";
import type { AuditRecord } from "../record.ts";
import type { NodeMetrics } from "../telemetry.ts";

/** A loss can go on for hours, and must not fill the disk with entries. */
const RECORD_EVERY_MILLIS = 1000;

/** The node has stopped, and has not delivered or recorded all that it should have. */
export class LossError extends PretickError {}

/** Of a pipeline's ticks from `from` up to `until`, so many did not reach an output. */
export interface SignalLoss {
  readonly pipeline: string;
  readonly output: string;
  readonly reason: string;
  readonly from: number;
  readonly until: number;
  readonly signals: number;
  /** Those without a signal, which `allTicks` asked for. */
  readonly ticks: number;
}

/** Counts what a node failed to emit, for its log, record, metrics and status. */
export class Losses {
  readonly #record: AuditRecord;
  readonly #metrics: NodeMetrics;
  readonly #unrecorded = new Map<string, SignalLoss>();
  #signals = 0;
  #ticks = 0;
  #reason: string | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(record: AuditRecord, metrics: NodeMetrics) {
    this.#record = record;
    this.#metrics = metrics;
  }

  /** A sentence about all losses so far, if there were any. */
  get summary(): string | undefined {
    const ticks = this.#ticks > 0 ? ` and ${this.#ticks} ticks without one` : "";
    return this.#reason && `${this.#signals} signals${ticks} were lost: ${this.#reason}`;
  }

  /** Starts the metrics at 0, so that the first loss shows as a rise. */
  expect(pipeline: string, output: string): void {
    this.#count({ pipeline, output, signals: 0, ticks: 0 });
  }

  add(loss: SignalLoss): void {
    if (loss.signals + loss.ticks === 0) return;
    this.#count(loss);
    this.#reason = loss.reason;
    const key = `${loss.pipeline} ${loss.output}`;
    const { from, until, signals, ticks } = this.#unrecorded.get(key) ?? { ...loss, signals: 0, ticks: 0 };
    this.#unrecorded.set(key, {
      ...loss,
      from: Math.min(from, loss.from),
      until: Math.max(until, loss.until),
      signals: signals + loss.signals,
      ticks: ticks + loss.ticks,
    });
    if (this.#timer) return;
    this.#timer = setTimeout(() => this.#recordAndWait(), 0);
  }

  /** Writes the entries that are being held back. */
  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const { pipeline, ...details } of this.#unrecorded.values()) this.#record.add(pipeline, "lost", details);
    this.#unrecorded.clear();
  }

  #recordAndWait(): void {
    const goesOn = this.#unrecorded.size > 0;
    this.flush();
    if (goesOn) this.#timer = setTimeout(() => this.#recordAndWait(), RECORD_EVERY_MILLIS);
  }

  #count({ pipeline, output, signals, ticks }: Pick<SignalLoss, "pipeline" | "output" | "signals" | "ticks">): void {
    this.#signals += signals;
    this.#ticks += ticks;
    this.#metrics.lostSignals.inc({ pipeline, output }, signals);
    this.#metrics.lostTicks.inc({ pipeline, output }, ticks);
  }
}
