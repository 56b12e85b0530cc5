import { RowQueue } from "../../market/buffers.ts";
import type { PricedTick } from "../outcomes.ts";

const [TIME, MID, PRICED, AFTER_BREAK, SCORE, WIDTH] = Array(6).keys();
/** One side may have no rows for long, as when it samples by volume. */
const MOST_WAITING = 1 << 16;

export type PairListener = (tick: PricedTick, running: number, candidate: number) => void;

/**
 * Lines up two releases' scores for one symbol by the times of their rows, whichever come first and however each
 * samples. At each row of either, it gives the latest score of both.
 */
export class ScorePairs {
  readonly #queues = { running: new RowQueue(WIDTH), candidate: new RowQueue(WIDTH) };
  readonly #scores = { running: Number.NaN, candidate: Number.NaN };
  readonly #tick = { time: 0, status: "ready" as const, mid: Number.NaN, priced: false, afterBreak: true };
  readonly #emit: PairListener;

  constructor(emit: PairListener) {
    this.#emit = emit;
  }

  /** A score is NaN where its model gave none. */
  add(side: "running" | "candidate", { time, mid, priced, afterBreak }: PricedTick, score: number): void {
    const { running, candidate } = this.#queues;
    const queue = this.#queues[side];
    const at = queue.append();
    queue.values.set([time, mid, Number(priced), Number(afterBreak), score], at);
    if (queue.length > MOST_WAITING) this.#takeOldest(side);
    while (running.length > 0 && candidate.length > 0) {
      const lead = candidate.values[candidate.start + TIME] - running.values[running.start + TIME];
      if (lead >= 0) this.#takeOldest("running");
      if (lead <= 0) this.#takeOldest("candidate");
      this.#emit(this.#tick, this.#scores.running, this.#scores.candidate);
      this.#tick.afterBreak = false;
    }
  }

  #takeOldest(side: "running" | "candidate"): void {
    const { values, start } = this.#queues[side];
    const tick = this.#tick;
    tick.time = values[start + TIME];
    tick.mid = values[start + MID];
    tick.priced = values[start + PRICED] === 1;
    tick.afterBreak ||= values[start + AFTER_BREAK] === 1;
    this.#scores[side] = values[start + SCORE];
    this.#queues[side].dropOldest();
  }
}
