import { defined } from "../base/errors.ts";
import { total } from "../base/lists.ts";
import type { KernelReport, Phase } from "../runtime/manifest.ts";
import type { Model } from "../runtime/model.ts";
import { subjectOf, type TimingPlan, timeCalls } from "../timing/latency.ts";
import { readyStream, timeSustained } from "../timing/streams.ts";

export interface KernelTime extends KernelReport {
  /** Its part of the time in all kernels, from 0 to 1. */
  readonly share: number;
  readonly micros: number;
  /** In a stream. */
  readonly phase?: Phase;
}

export function sharesOf(kernelTicks: BigUint64Array | undefined): number[] {
  const ticks = Array.from(defined(kernelTicks, "the profile"), Number);
  const all = total(ticks) || 1;
  return ticks.map((own) => own / all);
}

/** Counting slows a profiling build, so its shares are applied to `micros`, the time without counters. */
export async function profileKernels(profiled: Model, micros: number, schedule: TimingPlan): Promise<KernelTime[]> {
  const { kernels, stream } = profiled.explain();
  const counted = stream ? await countTicks(profiled, schedule) : await countRuns(profiled, schedule);
  const shares = sharesOf(counted);
  const times = (stream?.kernels ?? kernels).map((kernel, i) => ({
    ...kernel,
    share: shares[i],
    micros: shares[i] * micros,
  }));
  return times.filter(({ phase }: KernelTime) => phase !== "catch-up");
}

async function countRuns(model: Model, schedule: TimingPlan): Promise<BigUint64Array | undefined> {
  const session = model.createSession();
  await timeCalls(subjectOf(model, session), schedule);
  return session.kernelTicks;
}

async function countTicks(model: Model, schedule: TimingPlan): Promise<BigUint64Array | undefined> {
  const ready = readyStream(model);
  ready.stream.kernelTicks?.fill(0n);
  await timeSustained(ready, schedule);
  return ready.stream.kernelTicks;
}
