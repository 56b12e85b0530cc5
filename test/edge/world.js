import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** A market with a tick each millisecond, in which the imbalance moves the next price by `regime` basis points. A step returns the imbalance. */
export function worldOf(seed) {
  let [state, count, mid, tilt] = [seed * 7919, 0, 100, 0];
  const uniform = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  return (market, { regime = 1, size = 1 } = {}) => {
    mid *= 1 + (regime * tilt + 0.2 * (uniform() - 0.5)) / 1e4;
    tilt = 1.8 * (uniform() - 0.5);
    market?.advance({ seconds: 1_700_000_000 + Math.floor(count / 1000), nanos: (count++ % 1000) * 1e6 });
    market?.setBook([[mid - 0.001, size * (1 + tilt)]], [[mid + 0.001, size * (1 - tilt)]]);
    return tilt;
  };
}

/** Plays it as the JSON in a file says, which a test can change: `until` holds it at that tick, and `end` ends it there. */
export const worldFeed = (file, seed) => async (market, onTick) => {
  const next = worldOf(seed);
  for (let count = 0; ; await sleep(10)) {
    const { until = Infinity, end = false, burst = 10, ...conditions } = JSON.parse(readFileSync(file, "utf8"));
    for (const stop = Math.min(until, count + burst); count < stop; count++) {
      next(market, conditions);
      onTick();
    }
    if (end && count >= until) return;
  }
};
