import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";
import { STATUSES } from "../runtime/pipeline-manifest.ts";
import { Durations } from "../service/durations.ts";
import type { Tick } from "./hot/ring.ts";

const STAGES = ["answer", "features", "model", "after"] as const;
/** Percentiles are of the last whole stretch of this length, or of the present one if that has more ticks. */
const RECENT_MILLIS = 5000;

/** A node's metrics, for Prometheus. */
export class NodeMetrics {
  readonly registry = new Registry();
  readonly stages = new Histogram({
    name: "pretick_stage_seconds",
    help: "Of one tick in 13: the time from a message to its answer, its two parts, and what comes after it",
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
  readonly switches = this.#counter("pretick_switches_total", "Changes of model");
  readonly release = this.#gauge("pretick_release_info", "The release that is answering", "release");
  readonly drift = this.#gauge("pretick_drift_score", "Above 1, the last window has drifted", "of");

  #counter(name: string, help: string, ...labels: string[]): Counter {
    return new Counter({ name, help, labelNames: ["pipeline", ...labels], registers: [this.registry] });
  }

  #gauge(name: string, help: string, label: string): Gauge {
    return new Gauge({ name, help, labelNames: ["pipeline", label], registers: [this.registry] });
  }
}

/** Counts one pipeline's ticks, away from its thread. */
export class Telemetry {
  ticks = 0;
  signals = 0;
  readonly #stages: readonly Histogram.Internal<string>[];
  readonly #statuses: Readonly<Record<string, Counter.Internal>>;
  readonly #signals: Counter.Internal;
  #stretches = [new Durations(), new Durations()];
  #stretchEnd = 0;

  constructor(metrics: NodeMetrics, pipeline: string) {
    this.#stages = STAGES.map((stage) => metrics.stages.labels(pipeline, stage));
    this.#statuses = Object.fromEntries(STATUSES.map((status) => [status, metrics.ticks.labels(pipeline, status)]));
    // A counter that first appears at 1 shows no increase, so an alert would miss it.
    for (const counter of Object.values(this.#statuses)) counter.inc(0);
    this.#signals = metrics.signals.labels(pipeline);
  }

  add({ status, side, isAnswered, nanosIn }: Tick): void {
    this.ticks++;
    this.#statuses[status].inc();
    if (side !== 0) this.addSignals(1);
    if (!isAnswered) return;
    for (const [i, stage] of STAGES.entries()) if (nanosIn[stage] >= 0) this.#stages[i].observe(nanosIn[stage] / 1e9);
    this.#stretches[0].add(nanosIn.answer);
  }

  addSignals(count: number): void {
    this.signals += count;
    this.#signals.inc(count);
  }

  /** Call it now and then. */
  age(): void {
    if (Date.now() < this.#stretchEnd) return;
    this.#stretches = [new Durations(), this.#stretches[0]];
    this.#stretchEnd = Date.now() + RECENT_MILLIS;
  }

  get recent(): Durations {
    const [present, last] = this.#stretches;
    return present.count >= last.count ? present : last;
  }
}
