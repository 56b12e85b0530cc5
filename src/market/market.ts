import { PretickError } from "../base/errors.ts";
import type { Instant } from "../data/time.ts";
import { BookWriter, type SideWriter } from "./book/book.ts";
import { EVENT_KINDS, type EventBuffer, eventTag } from "./events.ts";

export type { Instant };

/** A source of ticks. It writes each change into `market`, then calls `onTick`, and resolves when it has ended. */
export type Feed = (market: Market, onTick: () => void) => Promise<void>;

/** What a pipeline's features read of one instrument. */
export interface InstrumentNeeds {
  readonly name: string;
  readonly depth: number;
  readonly columns: readonly string[];
}

/** Keeps the reader of a recording from running far ahead of those that it is merged with. */
export interface Merging {
  /** The feeds are those of one pipeline's instruments, whose features may read each other. */
  readonly sharesClock: boolean;
  readonly isAhead: boolean;
  /** Resolves when the others have caught up. Call it only while `isAhead`. */
  turn(): Promise<void>;
}

/** Lag is rounded down to this, so that few messages need an event for it. */
const LAG_STEP_NS = 1e7;

export const timestampOf = ({ seconds, nanos }: Instant): bigint => BigInt(seconds) * 1_000_000_000n + BigInt(nanos);

/** A market for each instrument. They write into one buffer, and share its clock. */
export function createMarkets(events: EventBuffer, instruments: readonly InstrumentNeeds[]): Market[] {
  const markets: Market[] = [];
  for (const [index, needs] of instruments.entries()) markets.push(new Market(events, needs, index, markets));
  return markets;
}

/** Turns what a feed tells of one instrument into events. */
export class Market implements Instant {
  readonly name: string;
  /** The instrument's number in events. */
  readonly index: number;
  /** All of the pipeline's instruments, this one included. */
  readonly instruments: readonly Market[];
  readonly events: EventBuffer;
  readonly book: BookWriter;
  /** How many levels the features read. On a node, a release can change it. */
  depth: number;
  /** The table columns that the features read. */
  readonly columnNames: readonly string[];

  /** As the pipeline's file gives it. */
  symbol: string | undefined = undefined;
  /** The pipeline clears this while its book lacks a level that the features read, to ask for a snapshot. */
  knowsDepth = true;
  /** The nanoseconds between the rows of a pipeline that samples by the clock. A live feed ticks just after each. */
  rowInterval: number | undefined = undefined;
  /** Set while this instrument's feed is merged with others. */
  merging: Merging | undefined = undefined;
  /** Hears each raw message and note of an exchange's feed, after `advance`. The bytes are valid only during the call. */
  tap: ((bytes: Uint8Array, start: number, end: number) => void) | undefined = undefined;
  /** What reads those, for a recording to note where it stands. */
  decoder: { readonly exchange: string; readonly position?: unknown } | undefined = undefined;

  trades = 0;
  /** The finest delay that the data can resolve. */
  resolution = 1e6;
  /** The data has prices but no quotes, so the book is one price with no spread and no limit on size. */
  priceOnly = false;
  /** For inverse contracts, what one is worth in the quote currency. */
  contractValue: number | undefined = undefined;

  // The first value is always written, as a pipeline that was restored from a snapshot may hold any.
  #suspended: boolean | undefined = undefined;
  #lagSteps = -1;

  constructor(events: EventBuffer, needs: InstrumentNeeds, index: number, instruments: readonly Market[]) {
    this.name = needs.name;
    this.index = index;
    this.instruments = instruments;
    this.events = events;
    this.book = new BookWriter(events, index);
    this.depth = needs.depth;
    this.columnNames = needs.columns;
  }

  get seconds(): number {
    return this.events.seconds;
  }

  get nanos(): number {
    return this.events.nanos;
  }

  /** Nanoseconds since the first message's second. It never falls. */
  get time(): number {
    return this.events.time;
  }

  /** Trading is halted, or the connection is down. */
  get suspended(): boolean {
    return this.#suspended === true;
  }

  set suspended(suspended: boolean) {
    if (suspended === this.#suspended) return;
    this.#suspended = suspended;
    this.#write(suspended ? EVENT_KINDS.halt : EVENT_KINDS.resume, 0, 0);
  }

  /** The market of another of the pipeline's instruments. */
  instrument(name: string): Market {
    const market = this.instruments.find((other) => other.name === name);
    if (market) return market;
    const names = this.instruments.map((other) => other.name).join(", ");
    throw new PretickError(`the pipeline has no instrument ${name}${names ? `, only ${names}` : ""}`);
  }

  /** Call it first for each message, with the time at which it was received. */
  advance(instant: Instant): void {
    this.events.advance(instant, this.index);
  }

  /** `signedSize` is positive if the buyer was the aggressor, and negative if the seller was. */
  trade(signedSize: number, price = Number.NaN): void {
    this.tradeBy(Math.sign(signedSize), Math.abs(signedSize), price);
  }

  /** `aggressor` is 1 for the buyer, -1 for the seller, and 0 if nobody knows, as in an auction. */
  tradeBy(aggressor: number, size: number, price: number): void {
    this.trades++;
    this.#write(aggressor > 0 ? EVENT_KINDS.buy : aggressor < 0 ? EVENT_KINDS.sell : EVENT_KINDS.trade, price, size);
  }

  /** Says that the book is current, whether it changed or not. */
  confirmBook(): void {
    this.book.confirm();
  }

  /** Replaces the book with its best levels, as `[price, size]`. */
  setBook(bids: Iterable<readonly number[]>, asks: Iterable<readonly number[]>): void {
    this.book.clear();
    setWorstFirst(this.book.bids, bids);
    setWorstFirst(this.book.asks, asks);
    this.book.confirm();
    this.book.markTruncated();
  }

  /** The best quotes, from a stream of their own. They are `outdated` if the levels are already newer. */
  setQuote(bidPrice: number, bidSize: number, askPrice: number, askSize: number, outdated = false): void {
    this.book.bids.quote(bidPrice, bidSize, outdated);
    this.book.asks.quote(askPrice, askSize, outdated);
  }

  /** For data without quotes. */
  setPrice(price: number): void {
    this.priceOnly = true;
    this.#write(EVENT_KINDS.price, price, 0);
  }

  /** `column` is a place in `columnNames`. The value holds until it is set again. */
  setColumn(column: number, value: number): void {
    this.#write(EVENT_KINDS.column, value, 0);
    this.events.setColumn(column);
  }

  /** The series breaks here, as when a contract rolls, so all that reads it starts again. */
  markBreak(): void {
    this.#write(EVENT_KINDS.break, 0, 0);
  }

  /** How many nanoseconds longer this message took from the exchange than the quickest did. */
  setLag(lag: number): void {
    const steps = Math.floor(lag / LAG_STEP_NS);
    if (steps === this.#lagSteps) return;
    this.#lagSteps = steps;
    this.#write(EVENT_KINDS.lag, steps * LAG_STEP_NS, 0);
  }

  /** Rows hold until the next one, as bars do, and lie at least `step` nanoseconds apart. */
  setPeriod(step: number): void {
    this.resolution = step;
    this.#write(EVENT_KINDS.period, step, 0);
  }

  #write(kind: number, price: number, size: number): void {
    this.events.write(eventTag(kind, this.index), price, size);
  }
}

/** A ladder keeps its best level last, so in this order no level has to move. */
function setWorstFirst(side: SideWriter, bestFirst: Iterable<readonly number[]>): void {
  const levels: readonly (readonly number[])[] = Array.isArray(bestFirst) ? bestFirst : [...bestFirst];
  for (let at = levels.length - 1; at >= 0; at--) side.set(levels[at][0], levels[at][1]);
}
