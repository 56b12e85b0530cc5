import type { Status } from "../../runtime/pipeline-manifest.ts";
import { RowQueue } from "../buffers.ts";
import { BASIS_POINTS } from "../formula/market.ts";
import type { Instant } from "../market.ts";

export interface LabelledRow extends Instant {
  /** The features, and then the labels. Valid only during the call. */
  readonly values: Float64Array;
  /** It does not directly follow the last row, so no window of rows may hold both. */
  readonly afterBreak: boolean;
}

/** Where a waiting row has these, before its values. */
const [TIME, SECONDS, NANOS, MID, AFTER_BREAK, VALUES] = [0, 1, 2, 3, 4, 5];

const isPriced = (status: Status, mid: number): boolean =>
  status !== "gap" && status !== "crossed" && status !== "stale" && !Number.isNaN(mid);

/** What labelling needs to know of a tick. */
export interface PricedTick extends Instant {
  readonly time: number;
  readonly mid: number;
  readonly status: Status;
  readonly afterSilence: boolean;
}

/**
 * Holds each ready row until its future is known, and labels it with the mid's return over each horizon, in basis
 * points. A row whose future runs into a bad book, a silence or the end of the data, is dropped.
 */
export class Labeller {
  readonly #horizons: readonly number[];
  readonly #emit: (row: LabelledRow) => void;
  readonly #waiting: RowQueue;
  /** For each horizon, how many of the waiting rows have that label. */
  readonly #labelled: number[];
  #mid = Number.NaN;
  /** The last tick left a row. */
  #unbroken = false;
  #emitted = false;

  constructor(width: number, horizons: readonly number[], emit: (row: LabelledRow) => void) {
    this.#horizons = horizons;
    this.#emit = emit;
    this.#waiting = new RowQueue(VALUES + width + horizons.length);
    this.#labelled = horizons.map(() => 0);
  }

  /** Every tick brings a price. One with a `row` gets a label too, if it is ready. */
  add({ time, seconds, nanos, mid, status, afterSilence }: PricedTick, row?: ArrayLike<number>): void {
    const waiting = this.#waiting;
    if (!isPriced(status, mid) || afterSilence) {
      waiting.clear();
      this.#labelled.fill(0);
    }
    this.#labelBefore(time);
    this.#mid = mid;
    const afterBreak = afterSilence || !this.#unbroken;
    this.#unbroken = false;
    if (!row || status !== "ready" || Number.isNaN(mid)) return;
    this.#unbroken = true;
    const at = waiting.append();
    waiting.values.set([time, seconds, nanos, mid, Number(afterBreak)], at);
    waiting.values.set(row, at + VALUES);
  }

  /** The last mid held until `time`, so it labels every horizon that ended before then. */
  #labelBefore(time: number): void {
    const waiting = this.#waiting;
    const labelled = this.#labelled;
    const { values, width } = waiting;
    for (const [i, horizon] of this.#horizons.entries()) {
      for (
        let at = waiting.start + labelled[i] * width;
        at < waiting.end && values[at + TIME] + horizon < time;
        at += width
      ) {
        values[at + width - labelled.length + i] = BASIS_POINTS * (this.#mid / values[at + MID] - 1);
        labelled[i]++;
      }
    }
    for (let whole = Math.min(...labelled); whole > 0; whole--) {
      const row = values.subarray(waiting.start, waiting.start + width);
      const afterBreak = this.#emitted && row[AFTER_BREAK] === 1;
      this.#emit({ seconds: row[SECONDS], nanos: row[NANOS], values: row.subarray(VALUES), afterBreak });
      this.#emitted = true;
      waiting.dropOldest();
      for (const i of labelled.keys()) labelled[i]--;
    }
  }
}
