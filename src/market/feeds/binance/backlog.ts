import type { BookWriter, SideWriter } from "../../book/book.ts";
import { type BinanceMessage, FIELD } from "./message.ts";

/** Five seconds of the quickest stream. */
const WANTED_MESSAGES = 50;
const LEAST_VALUES = 1 << 10;
const MOST_LEVELS = 1 << 15;
const GROWTH = 1.5;
/** A message starts with its update id, and how many values its bids and its asks have. */
const HEADER = 3;
const MOST_VALUES = 2 * MOST_LEVELS + HEADER * WANTED_MESSAGES;

/**
 * The latest changes of levels, which bring a snapshot up to date that was on its way while they came. Its size
 * follows that of the symbol's messages, so a quiet one takes 8 KiB.
 */
export class Backlog {
  /** A ring of messages. Each is a header, then pairs of a price and a size. */
  #values = new Float64Array(0);
  #start = 0;
  #length = 0;
  #messages = 0;
  /** The changes follow one another from after the one id to the other. */
  #from = Number.NaN;
  #to = Number.NaN;

  get bytes(): number {
    return this.#values.byteLength;
  }

  keep({ fields, levels, bidsStart, bidsEnd, asksStart, asksEnd }: BinanceMessage): void {
    if (!(fields[FIELD.pu] <= this.#to)) {
      this.#length = this.#messages = 0;
      this.#from = fields[FIELD.pu];
    }
    this.#to = fields[FIELD.u];
    const size = HEADER + bidsEnd - bidsStart + asksEnd - asksStart;
    if (this.#length + size > this.#values.length && !this.#makeRoom(size)) {
      this.#from = this.#to;
      return;
    }
    const values = this.#values;
    const capacity = values.length;
    const first = this.#place(this.#length);
    values[first] = fields[FIELD.u];
    values[this.#place(this.#length + 1)] = bidsEnd - bidsStart;
    values[this.#place(this.#length + 2)] = asksEnd - asksStart;
    let at = this.#place(this.#length + HEADER);
    for (let from = bidsStart; from < bidsEnd; from++, at = at + 1 === capacity ? 0 : at + 1) values[at] = levels[from];
    for (let from = asksStart; from < asksEnd; from++, at = at + 1 === capacity ? 0 : at + 1) values[at] = levels[from];
    this.#length += size;
    this.#messages++;
  }

  /** Whether it has every change after the id `from`, up to `to`. */
  spans(from: number, to: number): boolean {
    return this.#from <= from && this.#to === to;
  }

  writeAfter(id: number, book: BookWriter): void {
    for (let offset = 0; offset < this.#length; offset += this.#sizeAt(offset)) {
      if (this.#at(offset) <= id) continue;
      const asks = offset + HEADER + this.#at(offset + 1);
      this.#write(book.bids, offset + HEADER, asks);
      this.#write(book.asks, asks, offset + this.#sizeAt(offset));
    }
  }

  #write(side: SideWriter, start: number, end: number): void {
    for (let offset = start; offset < end; offset += 2) side.set(this.#at(offset), this.#at(offset + 1));
  }

  /** Returns false, and is empty, if the message is too long to keep. */
  #makeRoom(size: number): boolean {
    const capacity = this.#values.length;
    if (capacity > LEAST_VALUES && this.#messages > 4 * WANTED_MESSAGES) {
      while (this.#messages > 2 * WANTED_MESSAGES) this.#dropOldest();
      this.#resize(this.#length + size);
    }
    while (this.#length + size > this.#values.length) {
      if (this.#messages < WANTED_MESSAGES && this.#values.length < MOST_VALUES)
        this.#resize(GROWTH * (this.#length + size));
      else if (this.#messages > 0) this.#dropOldest();
      else return false;
    }
    return true;
  }

  #resize(wanted: number): void {
    const values = new Float64Array(Math.min(MOST_VALUES, Math.max(LEAST_VALUES, Math.ceil(wanted))));
    for (let offset = 0; offset < this.#length; offset++) values[offset] = this.#at(offset);
    this.#values = values;
    this.#start = 0;
  }

  #dropOldest(): void {
    const size = this.#sizeAt(0);
    this.#from = this.#values[this.#start];
    this.#start = this.#place(size);
    this.#length -= size;
    this.#messages--;
  }

  #sizeAt(offset: number): number {
    return (HEADER + this.#at(offset + 1) + this.#at(offset + 2)) | 0;
  }

  #at(offset: number): number {
    return this.#values[this.#place(offset)];
  }

  #place(offset: number): number {
    const at = this.#start + offset;
    return at < this.#values.length ? at : at - this.#values.length;
  }
}
