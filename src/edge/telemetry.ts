import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";
import { defined } from "../base/errors.ts";
import { STATUSES, type Status } from "../runtime/pipeline-manifest.ts";
import { Durations } from "../service/durations.ts";
import type { DriftStatus } from "./drift-watch.ts";
import type { Tick } from "./hot/tick.ts";

const STAGES = ["answer", "features", "model", "after"] as const;
/** Percentiles are of the last whole stretch of this length, or of the present one if that has more ticks. */
const RECENT_MILLIS = 5000;

/** A node's metrics, for Prometheus. */
export class NodeMetrics {
  readonly registry = new Registry();
  readonly stages = new Histogram({
    name: "pretick_stage_seconds",
    help: "Of one tick in 13, or 101 with many symbols: the time from a message to its answer, its two parts, and what comes after it",
    labelNames: ["pipeline", "stage"],
    buckets: exponentialBuckets(50e-9, 2, 22),
    registers: [this.registry],
  });
  readonly ticks = this.#counter("pretick_ticks_total", "Ticks, by status", "status");
  readonly signals = this.#counter("pretick_signals_total", "Ticks whose side was not 0");
  readonly missed = this.#counter(
    "pretick_unrecorded_ticks_total",
    "Ticks that were answered, but came too fast to record",
  );
  readonly lostSignals = this.#counter("pretick_lost_signals_total", "Signals that did not reach an output", "output");
  readonly lostTicks = this.#counter(
    "pretick_lost_ticks_total",
    "Ticks without a signal that were asked for, and did not reach an output",
    "output",
  );
  readonly recording = this.#gauge("pretick_recording", "1 while the feed is recorded, and 0 once that has failed");
  readonly recordingLost = this.#counter("pretick_recording_lost_total", "Messages that came too fast to be written");
  readonly switches = this.#counter("pretick_switches_total", "Changes of release, for each symbol");
  readonly release = this.#gauge("pretick_release_info", "The release that is answering", "release");
  readonly drift = this.#gauge("pretick_drift_score", "The worst column's evidence; above 1, it has drifted", "of");
  readonly drifted = this.#gauge(
    "pretick_drifted_column",
    "The score of each column that has drifted",
    "of",
    "symbol",
    "column",
    "aspect",
    "direction",
  );

  #counter(name: string, help: string, ...labels: string[]): Counter {
    return new Counter({ name, help, labelNames: ["pipeline", ...labels], registers: [this.registry] });
  }

  #gauge(name: string, help: string, ...labels: string[]): Gauge {
    return new Gauge({ name, help, labelNames: ["pipeline", ...labels], registers: [this.registry] });
  }
}

/** Counts one pipeline's ticks, away from its thread. */
export class Telemetry {
  ticks = 0;
  signals = 0;
  readonly #stages: readonly Histogram.Internal<string>[];
  readonly #statuses: Readonly<Record<string, Counter.Internal>>;
  readonly #signals: Counter.Internal;
  /** A counter takes longer to increase than a tick to answer, so it hears of them in bulk. */
  readonly #unreported = { ticks: new Map<Status, { count: number }>(), signals: 0 };
  #stretches = [new Durations(), new Durations()];
  #stretchEnd = 0;
  readonly #metrics: NodeMetrics;
  readonly #pipeline: string;
  readonly #drifted: Record<string, string>[] = [];

  constructor(metrics: NodeMetrics, pipeline: string) {
    this.#metrics = metrics;
    this.#pipeline = pipeline;
    this.#stages = STAGES.map((stage) => metrics.stages.labels(pipeline, stage));
    this.#statuses = Object.fromEntries(STATUSES.map((status) => [status, metrics.ticks.labels(pipeline, status)]));
    // A counter that first appears at 1 shows no increase, so an alert would miss it.
    for (const counter of Object.values(this.#statuses)) counter.inc(0);
    for (const status of STATUSES) this.#unreported.ticks.set(status, { count: 0 });
    this.#signals = metrics.signals.labels(pipeline);
  }

  add({ status, side, isAnswered, nanosIn }: Tick): void {
    this.ticks++;
    defined(this.#unreported.ticks.get(status)).count++;
    if (side !== 0) this.addSignals(1);
    if (!isAnswered) return;
    if (nanosIn.after >= 0) this.#observe("after", nanosIn.after);
    if (!(nanosIn.answer >= 0)) return;
    for (const stage of ["answer", "features", "model"] as const) this.#observe(stage, nanosIn[stage]);
    this.#stretches[0].add(nanosIn.answer);
  }

  addSignals(count: number): void {
    this.signals += count;
    this.#unreported.signals += count;
  }

  /** Brings the counters up to date. */
  report(): void {
    const unreported = this.#unreported;
    for (const [status, ticks] of unreported.ticks) {
      this.#statuses[status].inc(ticks.count);
      ticks.count = 0;
    }
    this.#signals.inc(unreported.signals);
    unreported.signals = 0;
  }

  reportDrift(statuses: Readonly<Record<string, DriftStatus>>): void {
    const { drift, drifted } = this.#metrics;
    const pipeline = this.#pipeline;
    for (const labels of this.#drifted.splice(0)) drifted.remove(labels);
    for (const [of, { score, findings = [] }] of Object.entries(statuses)) {
      drift.set({ pipeline, of }, score);
      for (const { symbol = "", name: column, aspect, direction, score } of findings) {
        const labels = { pipeline, of, symbol, column, aspect, direction };
        drifted.set(labels, score);
        this.#drifted.push(labels);
      }
    }
  }

  /** Call it now and then. */
  age(): void {
    if (performance.now() < this.#stretchEnd) return;
    this.#stretches = [new Durations(), this.#stretches[0]];
    this.#stretchEnd = performance.now() + RECENT_MILLIS;
  }

  get recent(): Durations {
    const [present, last] = this.#stretches;
    return present.count >= last.count ? present : last;
  }

  #observe(stage: (typeof STAGES)[number], nanos: number): void {
    this.#stages[STAGES.indexOf(stage)].observe(nanos / 1e9);
  }
}
