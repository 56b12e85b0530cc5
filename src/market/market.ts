import { PretickError } from "../base/errors.ts";
import type { Instant } from "../data/time.ts";
import { Book } from "./book/book.ts";

export type { Instant };

/** A source of ticks. It writes each change into `market`, then calls `onTick`, and resolves when it has ended. */
export type Feed = (market: Market, onTick: () => void) => Promise<void>;

/** A clock that is being corrected steps back a little. More than this is data in the wrong order. */
const MAX_STEP_BACK_NS = 1e9;

export const timestampOf = ({ seconds, nanos }: Instant): bigint => BigInt(seconds) * 1_000_000_000n + BigInt(nanos);

/** All that a feed has told of one instrument. Times are nanoseconds since `epoch`, and never fall. */
export class Market implements Instant {
  readonly book = new Book();
  /** How many levels the features read. */
  readonly depth: number;
  /** The table columns that the features read, and their present values. */
  readonly columnNames: readonly string[];
  readonly columns: Float64Array;

  /** The first message's second. */
  epoch = Number.NaN;
  seconds = Number.NaN;
  nanos = 0;
  time = Number.NaN;
  /** When the book was last confirmed. */
  bookTime = Number.NaN;
  /** How much longer the last message took from the exchange than the quickest did. */
  lag = 0;
  /** Trading is halted, or the connection is down. */
  suspended = false;

  trades = 0;
  /** Size bought less size sold by aggressors, since the features last took it. */
  flow = 0;

  /** The finest delay that the data can resolve. */
  resolution = 1e6;
  /** The data has prices but no quotes, so the book is one price with no spread and no limit on size. */
  priceOnly = false;
  /** Rows hold until the next one, however long that takes. */
  periodic = false;
  /** For inverse contracts, what one is worth in the quote currency. */
  contractValue: number | undefined;

  constructor(depth = 1, columnNames: readonly string[] = []) {
    this.depth = depth;
    this.columnNames = columnNames;
    this.columns = new Float64Array(columnNames.length).fill(Number.NaN);
  }

  /** Call it first for each message, with the time at which it was received. */
  advance({ seconds, nanos }: Instant): void {
    if (Number.isNaN(this.epoch)) this.epoch = seconds;
    const time = (seconds - this.epoch) * 1e9 + nanos;
    if (time < this.time - MAX_STEP_BACK_NS) {
      throw new PretickError(`the time goes back by ${(this.time - time) / 1e9} s; data and files must be in order`);
    }
    if (time < this.time) return;
    this.seconds = seconds;
    this.nanos = nanos;
    this.time = time;
  }

  /** `signedSize` is positive if the buyer was the aggressor, and 0 if nobody knows. */
  trade(signedSize: number): void {
    this.flow += signedSize;
    this.trades++;
  }

  /** Call it after changing `book`. */
  confirmBook(): void {
    this.bookTime = this.time;
  }

  /** Replaces the book with its best levels, as `[price, size]`. */
  setBook(bids: Iterable<readonly number[]>, asks: Iterable<readonly number[]>): void {
    this.book.clear();
    for (const [price, size] of bids) this.book.bids.set(price, size);
    for (const [price, size] of asks) this.book.asks.set(price, size);
    this.book.markTruncated();
    this.confirmBook();
  }

  /** For data without quotes. */
  setPrice(price: number): void {
    const levels = Number.isNaN(price) ? [] : [[price, Infinity]];
    this.priceOnly = true;
    this.setBook(levels, levels);
  }
}
