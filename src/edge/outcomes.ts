// What the price did after a live tick, for drift, trials and federation.
import { parseDuration } from "../base/duration.ts";
import { RowQueue } from "../market/buffers.ts";
import { BASIS_POINTS } from "../market/formula/market.ts";
import type { PipelineConfig } from "../market/pipeline/config.ts";
import type { Status } from "../runtime/pipeline-manifest.ts";

/** That of the first label that is a plain time, or else how long a trade is held. In nanoseconds. */
export const horizonOf = ({ labels, execution }: PipelineConfig): number =>
  labels.map((label) => parseDuration(label)).find((nanos) => nanos !== undefined) ?? execution.horizon;

/** These mean what a `Pipeline`'s do. */
export interface PricedTick {
  readonly time: number;
  readonly status: Status;
  readonly mid: number;
  readonly priced: boolean;
  readonly afterBreak: boolean;
}

/**
 * `values` is a row and then its outcome, and is valid only during the call. With `afterBreak` it does not directly follow
 * the last row, so no window of rows may hold both.
 */
export type OutcomeListener = (values: Float64Array, afterBreak: boolean) => void;

/** Where a waiting row has these, before its values. */
const [TIME, MID, AFTER_BREAK, VALUES] = Array(4).keys();

/**
 * Holds each ready row until its outcome is known: the mid's return over the horizon, in basis points. A row whose
 * future runs into a bad book or a silence is dropped.
 */
export class Outcomes {
  readonly #horizon: number;
  readonly #emit: OutcomeListener;
  readonly #waiting: RowQueue;
  readonly #emitting: Float64Array;
  #mid = Number.NaN;
  /** The last tick left a row. */
  #unbroken = false;
  #emitted = false;

  constructor(width: number, horizon: number, emit: OutcomeListener) {
    this.#horizon = horizon;
    this.#emit = emit;
    this.#waiting = new RowQueue(VALUES + width);
    this.#emitting = new Float64Array(width + 1);
  }

  /** Every tick brings a price. One with a `row` gets an outcome too, if it is ready. */
  add({ time, status, mid, priced, afterBreak }: PricedTick, row?: ArrayLike<number>): void {
    const waiting = this.#waiting;
    if (!priced || afterBreak) waiting.clear();
    this.#emitBefore(time);
    this.#mid = mid;
    const follows = this.#unbroken && !afterBreak;
    this.#unbroken = false;
    if (!row || status !== "ready" || !priced) return;
    this.#unbroken = true;
    const at = waiting.append();
    const { values } = waiting;
    values[at + TIME] = time;
    values[at + MID] = mid;
    values[at + AFTER_BREAK] = Number(!follows);
    for (let i = 0; i < row.length; i++) values[at + VALUES + i] = row[i];
  }

  /** The last mid held until `time`, so it settles every horizon that ended before then. */
  #emitBefore(time: number): void {
    const waiting = this.#waiting;
    while (waiting.start < waiting.end && waiting.values[waiting.start + TIME] + this.#horizon < time) {
      const { values, start } = waiting;
      const row = this.#emitting;
      for (let i = 0; i < row.length - 1; i++) row[i] = values[start + VALUES + i];
      row[row.length - 1] = BASIS_POINTS * (this.#mid / values[start + MID] - 1);
      this.#emit(row, this.#emitted && values[start + AFTER_BREAK] === 1);
      this.#emitted = true;
      waiting.dropOldest();
    }
  }
}
