// When rows arrive, and how long they would wait for a runtime that has no streams. All times are in microseconds.
import { seededUniform } from "../base/random.ts";
import { type Latency, summarize } from "./latency.ts";

export const MAX_ARRIVALS = 2 ** 22;

export interface ScheduleLimits {
  readonly seconds?: number;
  readonly rows?: number;
  /** Longer pauses are cut to this, so that a short run sees more of a recording. */
  readonly longestPause?: number;
}

export interface QueuedLatency extends Latency {
  /** The share of rows that got no answer of their own, because the next one was waiting already. */
  readonly pushed: number;
}

/** Arrivals at random, `rate` a second on average. */
export function* poissonArrivals(rate: number): Generator<number> {
  for (let time = 0; ; time -= (1e6 / rate) * Math.log(1 - Math.random())) yield time;
}

/** Fitted to Binance's feeds, where about k^-1.7 of the bursts have k rows or more: half of all rows follow another. */
const BURST = { exponent: 1.7, mostRows: 100, shortestGap: 0.4, longestGap: 3, shortestPause: 300, longestPause: 15e3 };

/** Arrivals in bursts, the same at every call. */
export function* burstyArrivals(): Generator<number> {
  const uniform = seededUniform(1);
  const logUniform = (low: number, high: number): number => low * (high / low) ** uniform();
  for (let time = 0; ; time += logUniform(BURST.shortestPause, BURST.longestPause)) {
    const rows = Math.min(Math.floor((1 - uniform()) ** (-1 / BURST.exponent)), BURST.mostRows);
    for (let row = 0; row < rows; row++) {
      yield time;
      time += logUniform(BURST.shortestGap, BURST.longestGap);
    }
  }
}

/** When each row is due, counted from the first. A row that is dated before the last one comes together with it. */
export function scheduleOf(
  arrivals: Iterable<number>,
  { seconds = Infinity, rows = MAX_ARRIVALS, longestPause = 3000 }: ScheduleLimits = {},
): Float64Array {
  const due: number[] = [];
  let previous: number | undefined;
  for (const time of arrivals) {
    due.push((due.at(-1) ?? 0) + Math.min(Math.max(time - (previous ?? time), 0), longestPause));
    previous = time;
    if (due[due.length - 1] > seconds * 1e6 || due.length === rows) break;
  }
  return Float64Array.from(due);
}

/**
 * The latency from arrival of a runtime whose every run takes `runMicros`. Over a window, one run answers all rows
 * that are waiting when it starts. A state has to be carried through each of them.
 */
export function modelPeer(due: Float64Array, runMicros: number, hasWindow: boolean): QueuedLatency {
  const latencies = new Float64Array(due.length);
  let runs = 0;
  for (let row = 0, end = 0; row < due.length; runs++) {
    const start = Math.max(end, due[row]);
    end = start + runMicros;
    do latencies[row] = end - due[row];
    while (++row < due.length && hasWindow && due[row] <= start);
  }
  return { ...summarize(latencies.sort()), pushed: (due.length - runs) / due.length };
}
