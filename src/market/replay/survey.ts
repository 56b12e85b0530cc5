import { STATUSES, type Status } from "../../runtime/pipeline-manifest.ts";
import { percentile } from "../../timing/latency.ts";
import type { Feed } from "../market.ts";
import type { Levels } from "../pipeline/executable.ts";
import type { Pipeline } from "../pipeline/pipeline.ts";
import { sideOf } from "../pipeline/side.ts";

/** Medians. All but the first are 0 unless the model streams. */
export interface PipelineTimes {
  /** From a message to its answer, once the model has prepared. */
  readonly serviceNs: number;
  /** All the preparing that follows a tick. */
  readonly prepareNs: number;
  /** One slice of it. */
  readonly sliceNs: number;
  /** How much longer an answer takes in a burst, which leaves no time to prepare. */
  readonly catchUpNs: number;
}

/** A threshold for the score, and the baseline's that matches it. */
export interface SignalRule {
  readonly threshold: number;
  /** Ticks that said buy or sell. */
  readonly signals: number;
  /** The imbalance that as many ticks exceeded as gave a signal. */
  readonly baselineThreshold: number;
}

export interface Survey extends PipelineTimes {
  readonly ticks: number;
  readonly statuses: Readonly<Record<Status, number>>;
  /** One for each threshold. */
  readonly rules: readonly SignalRule[];
}

const TIMED_TICKS = 1 << 16;
/** A stream is timed on so many ticks with preparing between them, then on as many without, and so on. */
const BURST_TICKS = 8;
const BINS = 10_000;
const THRESHOLD_WITHOUT_MODEL = 0.5;

/** The best level's imbalance; 0 for data without sizes. */
export const tiltOf = ({ bidSizes, askSizes }: Levels): number =>
  (bidSizes[0] - askSizes[0]) / (bidSizes[0] + askSizes[0]) || 0;

/** The last so many times. */
class Times {
  readonly #millis = new Float64Array(TIMED_TICKS);
  #count = 0;

  add(millis: number): void {
    this.#millis[this.#count++ % TIMED_TICKS] = millis;
  }

  get medianNs(): number {
    return Math.round(1e6 * (percentile(this.#millis.slice(0, this.#count).sort(), 0.5) ?? 0));
  }
}

/** Prepares in full, and returns how many slices that took. */
function prepareInSlices(pipeline: Pipeline): number {
  let slices = 1;
  while (pipeline.prepareStep()) slices++;
  return slices;
}

/** The tilt that so many ticks exceeded. `tilts` counts the ticks in each bin. */
function tiltExceededBy(ticks: number, tilts: Float64Array): number {
  let bin = BINS;
  for (let above = 0; bin > 0 && above < ticks; bin--) above += tilts[bin];
  return bin / BINS;
}

/** A first pass over the feed, which counts and times its ticks. */
export async function survey(pipeline: Pipeline, feed: Feed, thresholds: readonly number[] = []): Promise<Survey> {
  const statuses = Object.fromEntries(STATUSES.map((status) => [status, 0])) as Record<Status, number>;
  const times = { prepared: new Times(), unprepared: new Times(), preparing: new Times(), slice: new Times() };
  const stream = pipeline.scorer?.stream;
  const tilts = new Float64Array(BINS + 1);
  const signals = new Float64Array(thresholds.length);
  let ticks = 0;
  let wasPrepared = true;
  let start = performance.now();
  await pipeline.run(feed, ({ status, score }) => {
    const answered = performance.now();
    const prepares = !stream || statuses.ready % (2 * BURST_TICKS) < BURST_TICKS;
    const slices = stream && prepares ? prepareInSlices(pipeline) : 0;
    if (status === "ready") {
      if (wasPrepared && slices > 0) {
        const millis = performance.now() - answered;
        times.preparing.add(millis);
        times.slice.add(millis / slices);
      }
      (wasPrepared ? times.prepared : times.unprepared).add(answered - start);
      tilts[Math.ceil(BINS * Math.abs(tiltOf(pipeline.levels())))]++;
    }
    wasPrepared = prepares;
    ticks++;
    statuses[status]++;
    for (let i = 0; i < signals.length; i++) if (sideOf(score, thresholds[i]) !== 0) signals[i]++;
    start = performance.now();
  });
  const serviceNs = times.prepared.medianNs;
  return {
    ticks,
    statuses,
    serviceNs,
    prepareNs: times.preparing.medianNs,
    sliceNs: times.slice.medianNs,
    catchUpNs: Math.max(0, times.unprepared.medianNs - serviceNs),
    rules: thresholds.map((threshold, i) => ({
      threshold,
      signals: signals[i],
      baselineThreshold: pipeline.scorer ? tiltExceededBy(signals[i], tilts) : THRESHOLD_WITHOUT_MODEL,
    })),
  };
}
