import type { BookWriter } from "../../book/book.ts";
import { type BinanceMessage, FIELD } from "./message.ts";

const MAX_LEVELS = 1 << 15;
const WIDTH = 3;

/** The latest changes of levels, which bring a snapshot up to date that was on its way while they came. */
export class Backlog {
  /** A ring of rows: an update id, which is negated for an ask, a price and a size. */
  readonly #rows = new Float64Array(WIDTH * MAX_LEVELS);
  #end = 0;
  #isFull = false;
  /** The changes follow one another from after the one id to the other. */
  #from = Number.NaN;
  #to = Number.NaN;

  keep({ fields, levels, bidsStart, bidsEnd, asksStart, asksEnd }: BinanceMessage): void {
    const rows = this.#rows;
    if (!(fields[FIELD.pu] <= this.#to)) {
      this.#end = 0;
      this.#isFull = false;
      this.#from = fields[FIELD.pu];
    }
    const id = fields[FIELD.u];
    const count = bidsEnd - bidsStart + asksEnd - asksStart;
    let end = this.#end;
    for (let at = 0; at < count; at += 2) {
      rows[end] = at >= bidsStart && at < bidsEnd ? id : -id;
      rows[end + 1] = levels[at];
      rows[end + 2] = levels[at + 1];
      end += WIDTH;
      if (end < rows.length) continue;
      end = 0;
      this.#isFull = true;
    }
    this.#end = end;
    this.#to = id;
  }

  /** Whether it has every change after the id `from`, up to `to`. A full ring may have lost some of its oldest message. */
  spans(from: number, to: number): boolean {
    return (this.#isFull ? Math.abs(this.#rows[this.#end]) : this.#from) <= from && this.#to === to;
  }

  writeAfter(id: number, book: BookWriter): void {
    const rows = this.#rows;
    const start = this.#isFull ? this.#end : 0;
    for (let offset = 0; offset < (this.#isFull ? rows.length : this.#end); offset += WIDTH) {
      const at = (start + offset) % rows.length;
      if (Math.abs(rows[at]) > id) (rows[at] > 0 ? book.bids : book.asks).set(rows[at + 1], rows[at + 2]);
    }
  }
}
