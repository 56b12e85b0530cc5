import { PretickError } from "../../base/errors.ts";
import type { Row } from "../batch.ts";
import type { Instant } from "../time.ts";
import { TimeSteps } from "./bar-ends.ts";
import { type Clock, nanosBetween } from "./clock.ts";
import type { Headings } from "./headings.ts";

/** Vendors repeat the odd bar with a correction. With two instruments, half of the rows repeat a time. */
const MAX_REPEATED_SHARE = 0.1;

/** Reads the rows' times, and checks that they run one way and that rows which share one may do so. */
export class RowOrder {
  readonly steps = new TimeSteps();
  rows = 0;
  readonly #clock: Clock;
  readonly #headings: Headings;
  #last: { readonly time: Instant; readonly row: Row } | undefined;
  #direction = 0;
  #repeats = 0;
  #firstRepeat: string | undefined;

  constructor(clock: Clock, headings: Headings) {
    this.#clock = clock;
    this.#headings = headings;
  }

  get isNewestFirst(): boolean {
    return this.#direction < 0;
  }

  take(row: Row): Instant {
    const time = this.#clock.read(row);
    if (this.#last) {
      const step = nanosBetween(this.#last.time, time);
      if (step * this.#direction < 0) {
        throw new PretickError(`${this.#clock.text(row)} is out of order; sort the rows by time`);
      }
      if (step === 0) this.#takeRepeat(this.#last.row, row);
      else this.steps.add(Math.abs(step));
      this.#direction ||= Math.sign(step);
    }
    this.#last = { time, row };
    this.rows++;
    return time;
  }

  /** For bars, after the last row. */
  requireOneInstrument(): void {
    if (this.#repeats <= MAX_REPEATED_SHARE * this.rows) return;
    throw new PretickError(
      `${this.#repeats} of its ${this.rows} bars repeat a time, first ${this.#firstRepeat}; if they are of several ` +
        "instruments, choose one with data.roles.symbol and data.symbol, and otherwise give each its own time",
    );
  }

  #takeRepeat(earlier: Row, row: Row): void {
    const { unread, text } = this.#clock;
    this.#repeats++;
    this.#firstRepeat ??= text(row);
    if (unread === undefined || earlier.text(unread) === row.text(unread)) return;
    const heading = this.#headings.nameOf(unread);
    throw new PretickError(
      `two rows have the time ${text(row)}, and ${heading}, "${row.text(unread)}", is not understood as a part of it; ` +
        `name the column of times with data.timeColumn, or list "${heading}" in data.ignore`,
    );
  }
}
