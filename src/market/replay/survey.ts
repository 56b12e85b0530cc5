import { percentile } from "../../measure/latency.ts";
import { STATUSES, type Status } from "../../runtime/pipeline-manifest.ts";
import type { Feed } from "../market.ts";
import type { Levels } from "../pipeline/executable.ts";
import type { Pipeline } from "../pipeline/pipeline.ts";

export interface Survey {
  readonly ticks: number;
  readonly statuses: Readonly<Record<Status, number>>;
  /** Ticks that said buy or sell. */
  readonly signals: number;
  /** The median time from a message to its answer. */
  readonly serviceNs: number;
  /** The median time that a streaming model then takes to prepare for the next tick. */
  readonly prepareNs: number;
  /** The imbalance that as many ticks exceeded as gave a signal. */
  readonly baselineThreshold: number;
}

const TIMED_TICKS = 1 << 16;
const BINS = 10_000;
const THRESHOLD_WITHOUT_MODEL = 0.5;

/** The best level's imbalance; 0 for data without sizes. */
export const tiltOf = ({ bidSizes, askSizes }: Levels): number =>
  (bidSizes[0] - askSizes[0]) / (bidSizes[0] + askSizes[0]) || 0;

/** A first pass over the feed, which counts and times its ticks. */
export async function survey(pipeline: Pipeline, feed: Feed): Promise<Survey> {
  const statuses = Object.fromEntries(STATUSES.map((status) => [status, 0])) as Record<Status, number>;
  const [answering, preparing] = [new Float64Array(TIMED_TICKS), new Float64Array(TIMED_TICKS)];
  const stream = pipeline.scorer?.stream;
  const tilts = new Float64Array(BINS + 1);
  let [ticks, signals, start] = [0, 0, performance.now()];
  await pipeline.run(feed, ({ status }) => {
    const answered = performance.now();
    pipeline.prepare();
    if (status === "ready") {
      answering[statuses.ready % TIMED_TICKS] = answered - start;
      if (stream) preparing[statuses.ready % TIMED_TICKS] = performance.now() - answered;
      tilts[Math.ceil(BINS * Math.abs(tiltOf(pipeline.levels())))]++;
    }
    ticks++;
    statuses[status]++;
    if (pipeline.side !== 0) signals++;
    start = performance.now();
  });
  const medianNs = (millis: Float64Array): number =>
    Math.round(1e6 * (percentile(millis.subarray(0, statuses.ready).sort(), 0.5) ?? 0));
  let bin = BINS;
  for (let above = 0; bin > 0 && above < signals; bin--) above += tilts[bin];
  return {
    ticks,
    statuses,
    signals,
    serviceNs: medianNs(answering),
    prepareNs: medianNs(preparing),
    baselineThreshold: pipeline.scorer ? bin / BINS : THRESHOLD_WITHOUT_MODEL,
  };
}
