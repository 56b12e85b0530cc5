import { PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { isFloat, sizeOf, type TypedArray } from "../base/tensor.ts";
import type { Model } from "../runtime/model.ts";
import type { Stream } from "../runtime/stream.ts";
import { type Latency, measure, randomNormal, refresher, type Subject, summarize, type TimingPlan } from "./latency.ts";

/** A stream that has its early inputs and a full window, with the arrays that each tick is to refresh. */
export interface ReadyStream {
  readonly stream: Stream<TypedArray>;
  readonly inputs: Subject["inputs"];
}

export function readyStream(model: Model): ReadyStream {
  const stream = model.createStream<TypedArray>();
  const early = stream.takes.early.map(({ name, dtype, dims }) => [
    name,
    range(sizeOf(dims)).map(isFloat(dtype) ? randomNormal : () => 0),
  ]);
  stream.set(Object.fromEntries(early));
  const inputs = stream.takes.tick.map((input) => ({ ...input, data: stream.inputs[input.name] }));
  const refreshers = inputs.map(refresher);
  let status = "warming";
  while (status === "warming") {
    for (const refresh of refreshers) refresh();
    status = stream.tick();
  }
  return { stream, inputs };
}

function answer(stream: Stream<TypedArray>): undefined {
  if (stream.tick() !== "ready")
    throw new PretickError("the model's state overflows on random inputs, so its ticks cannot be timed");
}

/** The tick alone. It says nothing of how soon the next tick can come: see `timeSustained`. */
export const timeTicks = ({ stream, inputs }: ReadyStream, schedule: TimingPlan): Promise<Latency> =>
  measure({ inputs, before: () => stream.prepare(), run: () => answer(stream) }, schedule);

export function timeSustained({ stream, inputs }: ReadyStream, schedule: TimingPlan): Promise<Latency> {
  const run = (): undefined => {
    stream.prepare();
    answer(stream);
  };
  return measure({ inputs, run }, schedule);
}

/** Times in microseconds of arrivals that come at random, `rate` a second on average. */
export function* poissonArrivals(rate: number): Generator<number> {
  for (let time = 0; ; time -= (1e6 / rate) * Math.log(1 - Math.random())) yield time;
}

/** Longer pauses are cut to this, so that a short run sees more of a recording. */
const LONGEST_PAUSE_MICROS = 10_000;
const MAX_ARRIVALS = 2 ** 22;

export interface QueuedLatency extends Latency {
  /** The share of rows that were pushed, because the next one was waiting already. */
  readonly pushed: number;
}

/**
 * From each row's scheduled arrival to the first answer that takes it in. One thread spins until a row is due, pushes
 * all waiting rows but the newest, ticks on that, and prepares if nothing else is waiting.
 */
export function timeArrivals(
  { stream, inputs }: ReadyStream,
  arrivals: Iterable<number>,
  seconds: number,
): QueuedLatency {
  const due: number[] = [];
  let previous: number | undefined;
  for (const time of arrivals) {
    due.push((due.at(-1) ?? 0) + Math.min(Math.max(time - (previous ?? time), 0), LONGEST_PAUSE_MICROS));
    previous = time;
    if (due[due.length - 1] > seconds * 1e6 || due.length === MAX_ARRIVALS) break;
  }
  const refreshers = inputs.map(refresher);
  const latencies = new Float64Array(due.length);
  const clock = performance;
  let pushed = 0;
  stream.prepare();
  const start = clock.now();
  const now = (): number => (clock.now() - start) * 1000;
  for (let row = 0, answered = 0; row < due.length; row++) {
    for (let i = 0; i < refreshers.length; i++) refreshers[i]();
    let time = now();
    while (time < due[row]) time = now();
    if (due[row + 1] <= time) {
      stream.push();
      pushed++;
      continue;
    }
    answer(stream);
    for (time = now(); answered <= row; answered++) latencies[answered] = time - due[answered];
    if (due[row + 1] > time) stream.prepare();
  }
  return { ...summarize(latencies.sort()), pushed: pushed / due.length };
}
