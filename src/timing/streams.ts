import { PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { isFloat, sizeOf, type TypedArray } from "../base/tensor.ts";
import type { Model } from "../runtime/model.ts";
import type { Stream } from "../runtime/stream.ts";
import { burstyArrivals, type QueuedLatency, type ScheduleLimits, scheduleOf } from "./arrivals.ts";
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

export function answer(stream: Stream<TypedArray>): undefined {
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

/**
 * Plays rows at the times in `due`, which ends with Infinity, writes their latencies, and returns how many it pushed.
 * All that this loop costs counts as latency, so it reads the clock only when it must, and builds no objects.
 */
function play(
  stream: Stream<TypedArray>,
  refreshers: readonly (() => void)[],
  due: Float64Array,
  latencies: Float64Array,
): number {
  const clock = performance;
  let pushed = 0;
  stream.prepare();
  while (stream.prepareStep());
  const start = clock.now();
  for (let row = 0, answered = 0, time = 0; row < latencies.length; row++) {
    for (let more = true; time < due[row]; time = (clock.now() - start) * 1000) if (more) more = stream.prepareStep();
    for (let i = 0; i < refreshers.length; i++) refreshers[i]();
    if (due[row + 1] <= time) {
      stream.push();
      pushed++;
      if (due[row + 2] > time) time = (clock.now() - start) * 1000;
      continue;
    }
    answer(stream);
    time = (clock.now() - start) * 1000;
    for (; answered <= row; answered++) latencies[answered] = time - due[answered];
  }
  return pushed;
}

/** Short, and played many times, so that the JavaScript engine has optimised every path before the measurement. */
const WARM_UP: ScheduleLimits = { rows: 64, longestPause: 20 };

/**
 * From each row's scheduled arrival to the first answer that takes it in. One thread prepares, step by step, until a
 * row is due, pushes all waiting rows but the newest, and ticks on that.
 */
export function timeArrivals({ stream, inputs }: ReadyStream, due: Float64Array, warmUpSeconds = 0.25): QueuedLatency {
  const refreshers = inputs.map(refresher);
  const [warmUp, measured] = [scheduleOf(burstyArrivals(), WARM_UP), due].map((times) => ({
    due: Float64Array.from([...times, Infinity]),
    latencies: new Float64Array(times.length),
  }));
  const deadline = performance.now() + 1000 * warmUpSeconds;
  while (performance.now() < deadline) play(stream, refreshers, warmUp.due, warmUp.latencies);
  const pushed = play(stream, refreshers, measured.due, measured.latencies);
  return { ...summarize(measured.latencies.sort()), pushed: pushed / due.length };
}
