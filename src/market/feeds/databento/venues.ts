import type { BookWriter } from "../../book/book.ts";
import { LevelBook, LevelsWriter, type SortedLevels } from "../../book/levels.ts";
import { Orders } from "../../book/orders.ts";
import type { DatabentoRecord } from "./record.ts";

/** How many of each venue's levels go into the sum of several, unless the features read more. */
const SUMMED_LEVELS = 50;

/** What one publisher has told of an instrument. */
export class Venue {
  /** Its levels, unless its orders go straight to the market. */
  readonly own = new LevelBook();
  /** The last record by order was part of a snapshot. */
  inSnapshot = false;
  #book: BookWriter | LevelBook;
  #orders: Orders | undefined;
  #started = false;

  constructor(market?: BookWriter) {
    this.#book = market ?? this.own;
  }

  get writesToMarket(): boolean {
    return this.#book !== this.own;
  }

  /** A venue with orders and no snapshot has others that nobody knows of. */
  get lacksOrders(): boolean {
    const { broken, bids, asks } = this.own;
    return broken || (!this.#started && bids.prices.length + asks.prices.length > 0);
  }

  clear(): void {
    this.#started = true;
    (this.#orders ?? this.#book).clear();
  }

  put(record: DatabentoRecord): void {
    this.#orders ??= new Orders(this.#book);
    this.#orders.put(record);
  }

  cancel(record: DatabentoRecord): void {
    if (!this.#orders?.reduce(record) && this.#started) this.markBroken();
  }

  markBroken(): void {
    this.#book.broken = true;
  }

  setLevels({ levels, depth }: DatabentoRecord): void {
    this.#startList();
    for (let side = 0; side < 2; side++) {
      const own = side === 0 ? this.own.bids : this.own.asks;
      own.clear();
      for (let at = side; at < 4 * depth; at += 4) if (!Number.isNaN(levels[at])) own.add(levels[at], levels[at + 2]);
      // A side that does not fill the record has no more levels.
      own.truncated = !Number.isNaN(levels[4 * (depth - 1) + side]);
    }
  }

  /** One side's best level, from a venue that publishes no more than that. */
  setBest({ isBid, price, size }: DatabentoRecord): void {
    const own = isBid ? this.own.bids : this.own.asks;
    this.#startList();
    own.clear();
    if (!Number.isNaN(price)) own.add(price, size);
    own.truncated = true;
  }

  /** Goes on in its own book. */
  detach(): void {
    if (!this.writesToMarket) return;
    this.own.broken = this.#book.broken && this.#started;
    this.#book = this.own;
    this.#orders?.moveTo(this.own);
  }

  #startList(): void {
    this.detach();
    this.#started = true;
    this.own.broken = false;
  }
}

/** The venues of one instrument. A lone one's orders go straight to the market's book; several are summed into it. */
export class Venues {
  readonly #book: BookWriter;
  readonly #writer: LevelsWriter;
  readonly #byPublisher = new Map<number, Venue>();
  readonly #venues: Venue[] = [];
  readonly #sum = new LevelBook();
  readonly #depth: number;

  constructor(book: BookWriter, depth: number) {
    this.#book = book;
    this.#writer = new LevelsWriter(book);
    this.#depth = Math.max(depth, SUMMED_LEVELS);
  }

  of(publisher: number): Venue {
    return this.#byPublisher.get(publisher) ?? this.#add(publisher);
  }

  /** Call it before a tick. */
  publish(): void {
    const venues = this.#venues;
    if (venues.length > 1) this.#writer.write(this.#summed());
    else if (venues.length === 0) return;
    else if (venues[0].writesToMarket) this.#book.confirm();
    else this.#writer.write(venues[0].own);
  }

  #add(publisher: number): Venue {
    const first = this.#venues.at(0);
    const venue = new Venue(first ? undefined : this.#book);
    first?.detach();
    this.#venues.push(venue);
    this.#byPublisher.set(publisher, venue);
    return venue;
  }

  #summed(): LevelBook {
    const sum = this.#sum;
    sum.broken = this.#venues.some((venue) => venue.lacksOrders);
    for (const side of ["bids", "asks"] as const) {
      const lists = this.#venues.map(({ own }) => own[side]);
      sumLevels(sum[side], lists, this.#depth);
    }
    return sum;
  }
}

/** The sum is known only as deep as every venue's list goes. */
function sumLevels(sum: SortedLevels, lists: readonly SortedLevels[], depth: number): void {
  const { sign } = sum;
  let edge = -Infinity;
  for (const list of lists)
    edge = Math.max(edge, list.prices.length > depth ? sign * list.prices[depth - 1] : list.edge);
  sum.clear();
  for (const { prices, sizes } of lists) {
    for (let at = 0; at < prices.length && sign * prices[at] >= edge; at++) sum.add(prices[at], sizes[at]);
  }
  sum.truncated = edge > -Infinity;
}
