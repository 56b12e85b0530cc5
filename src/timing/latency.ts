import { range } from "../base/lists.ts";
import { isFloat, sizeOf, type TypedArray, tensorOf } from "../base/tensor.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import type { Model } from "../runtime/model.ts";
import type { Session } from "../runtime/session.ts";

/** Something to time, which reads its inputs from the given arrays. */
export interface Subject {
  readonly inputs: readonly (TensorInfo & { readonly data: TypedArray })[];
  /** Called before each call, and before any pause, but not timed. */
  before?(): void;
  run(): Promise<unknown> | undefined;
}

export interface TimingPlan {
  /** How long to measure. A quarter as much again goes first, to warm up. */
  readonly seconds: number;
  /** How long the thread sleeps before each call. */
  readonly gapMicros?: number;
}

export const PERCENTILES = { p50: 0.5, p95: 0.95, p99: 0.99, "p99.9": 0.999, max: 1 } as const;
export type Percentile = keyof typeof PERCENTILES;

/** Times are in microseconds. */
export interface Latency extends Readonly<Record<Percentile, number>> {
  readonly calls: number;
  readonly mean: number;
  /** How many calls took longer than the bound before, and at most `upTo`. */
  readonly histogram: readonly { readonly upTo: number; readonly calls: number }[];
}

const MAX_CALLS = 2 ** 23;
const DISTINCT_INPUTS = 4096;

/** Where the histogram's bins end, in multiples of the median: fine around it, coarse in the tail. */
const BIN_BOUNDS = [0.9, 1, 1.1, 1.25, 1.5, 2, 4, 10];

export function subjectOf(model: Model, session: Session<TypedArray> = model.createSession()): Subject {
  return {
    inputs: model.inputs.map((input) => ({ ...input, data: session.inputs[input.name] })),
    run: () => void session.run(),
  };
}

export const randomNormal = (): number =>
  Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());

/** Writes other values at each call, so that no branch is learnt. Integers may be indices, so they are 0 or 1. */
export function refresher({ dtype, dims, data }: Subject["inputs"][number]): () => void {
  const size = sizeOf(dims);
  const draw = isFloat(dtype) ? randomNormal : () => Math.round(Math.random());
  const pool = tensorOf(dtype, [size + DISTINCT_INPUTS], range(size + DISTINCT_INPUTS).map(draw)).data;
  const choices = range(DISTINCT_INPUTS).map((start) => pool.subarray(start, start + size));
  let next = 0;
  return () => {
    next = (next + 1) % DISTINCT_INPUTS;
    data.set(choices[next] as never);
  };
}

/** Times each call on its own, in microseconds, sorted. A time includes one reading of the clock: see `clockCost`. */
export async function timeCalls(subject: Subject, { seconds, gapMicros = 0 }: TimingPlan): Promise<Float64Array> {
  const refreshers = subject.inputs.map(refresher);
  const times = new Float64Array(MAX_CALLS);
  const neverWoken = new Int32Array(new SharedArrayBuffer(4));
  const clock = performance;
  let calls = 0;
  for (const millis of [seconds * 250, seconds * 1000]) {
    const deadline = clock.now() + millis;
    let end = 0;
    for (calls = 0; end < deadline && calls < MAX_CALLS; calls++) {
      subject.before?.();
      if (gapMicros > 0) Atomics.wait(neverWoken, 0, 0, gapMicros / 1000);
      for (let i = 0; i < refreshers.length; i++) refreshers[i]();
      const start = clock.now();
      const pending = subject.run();
      if (pending) await pending;
      end = clock.now();
      times[calls] = (end - start) * 1000;
    }
  }
  return times.slice(0, calls).sort();
}

/** By nearest rank, so always a time that was seen. */
export const percentile = (sorted: Float64Array, fraction: number): number =>
  sorted[Math.max(0, Math.ceil(fraction * sorted.length) - 1)];

export const median = (values: readonly number[]): number => percentile(Float64Array.from(values).sort(), 0.5);

export function summarize(sorted: Float64Array): Latency {
  const entries = Object.entries(PERCENTILES).map(([name, fraction]) => [name, percentile(sorted, fraction)]);
  const percentiles: Record<Percentile, number> = Object.fromEntries(entries);
  const { p50, max } = percentiles;
  const bounds = [...BIN_BOUNDS.map((multiple) => multiple * p50).filter((bound) => bound < max), max];
  const counts = bounds.map((bound) => sorted.findLastIndex((time) => time <= bound) + 1);
  return {
    calls: sorted.length,
    mean: sorted.reduce((sum, time) => sum + time, 0) / sorted.length,
    ...percentiles,
    histogram: bounds.map((upTo, bin) => ({ upTo, calls: counts[bin] - (counts[bin - 1] ?? 0) })),
  };
}

export const measure = async (subject: Subject, schedule: TimingPlan): Promise<Latency> =>
  summarize(await timeCalls(subject, schedule));

/** What timing nothing at all gives. It is reported, and never subtracted: no figure is better than what was seen. */
export async function clockCost(): Promise<number> {
  return percentile(await timeCalls({ inputs: [], run: () => undefined }, { seconds: 0.05 }), 0.5);
}
