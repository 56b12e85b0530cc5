import { Book } from "../../book/book.ts";
import type { Ladder } from "../../book/ladder.ts";
import { Orders } from "../../book/orders.ts";
import { type DatabentoRecord, MAX_LEVELS } from "./record.ts";

/** How many of each venue's levels go into the sum of several, unless the features read more. */
const SUMMED_LEVELS = 50;

/** What one publisher has told of an instrument. It only writes to its book. */
export class Venue {
  book: Book;
  /** The last record by order was part of a snapshot. */
  inSnapshot = false;
  #orders: Orders | undefined;
  #started = false;
  #broken = false;
  /** The best `#depth` levels as a record has them, if it tells of those and not of orders. */
  readonly #levels = new Float64Array(4 * MAX_LEVELS).fill(Number.NaN);
  #depth = 0;

  constructor(book: Book) {
    this.book = book;
  }

  clear(): void {
    this.#orders?.clear();
    this.#levels.fill(Number.NaN);
    this.#depth = 0;
    this.#restart();
  }

  put(record: DatabentoRecord): void {
    this.#orders ??= new Orders(this.book);
    this.#orders.put(record);
  }

  cancel(record: DatabentoRecord): void {
    if (!this.#orders?.reduce(record) && this.#started) this.markBroken();
  }

  markBroken(): void {
    this.#broken = true;
    this.book.broken = true;
  }

  setLevels({ levels, depth }: DatabentoRecord): void {
    this.#levels.set(levels);
    this.#depth = depth;
    this.#restart();
  }

  /** One side's best level, from a venue that publishes no more than that. */
  setBest({ isBid, price, size }: DatabentoRecord): void {
    this.#levels[isBid ? 0 : 1] = price;
    this.#levels[isBid ? 2 : 3] = size;
    this.#depth = 1;
    this.#restart();
  }

  /** Goes on in a book of its own. */
  detach(): void {
    const broken = this.#broken;
    this.book = new Book();
    if (this.#started) this.#restart();
    this.#orders?.moveTo(this.book);
    if (broken) this.markBroken();
  }

  #restart(): void {
    this.#started = true;
    this.#broken = false;
    this.book.clear();
    if (this.#depth === 0) return;
    this.#writeSide(this.book.bids, 0);
    this.#writeSide(this.book.asks, 1);
  }

  #writeSide(ladder: Ladder, side: number): void {
    const levels = this.#levels;
    const worst = 4 * (this.#depth - 1) + side;
    for (let at = worst; at >= 0; at -= 4) if (!Number.isNaN(levels[at])) ladder.set(levels[at], levels[at + 2]);
    // A side that does not fill the record has no more levels.
    if (!Number.isNaN(levels[worst])) ladder.markTruncated();
  }
}

/** The venues of one instrument. A lone one writes straight to the market's book; several are summed into it. */
export class Venues {
  readonly #book: Book;
  readonly #byPublisher = new Map<number, Venue>();
  readonly #prices: Float64Array;
  readonly #sizes: Float64Array;

  constructor(book: Book, depth: number) {
    this.#book = book;
    this.#prices = new Float64Array(Math.max(depth, SUMMED_LEVELS));
    this.#sizes = new Float64Array(this.#prices.length);
  }

  of(publisher: number): Venue {
    return this.#byPublisher.get(publisher) ?? this.#add(publisher);
  }

  forget(): void {
    this.#byPublisher.clear();
  }

  /** Call it before a tick. */
  publish(): void {
    if (this.#byPublisher.size < 2) return;
    const books = Array.from(this.#byPublisher.values(), ({ book }) => book);
    this.#book.clear();
    this.#sum(books, "bids", 1);
    this.#sum(books, "asks", -1);
    // A venue with orders and no snapshot has others that nobody knows of.
    if (books.some(({ broken, started, bids, asks }) => broken || (!started && bids.depth + asks.depth > 0))) {
      this.#book.broken = true;
    }
  }

  #add(publisher: number): Venue {
    if (this.#byPublisher.size === 1) for (const first of this.#byPublisher.values()) first.detach();
    const venue = new Venue(this.#byPublisher.size === 0 ? this.#book : new Book());
    this.#byPublisher.set(publisher, venue);
    return venue;
  }

  /** The sum is known only as deep as every venue's list goes. */
  #sum(books: readonly Book[], side: "bids" | "asks", sign: 1 | -1): void {
    const prices = this.#prices;
    const sizes = this.#sizes;
    let edge = -Infinity;
    for (const { [side]: ladder } of books) {
      const count = Math.min(ladder.depth, prices.length);
      if (count === 0 || (count === ladder.depth && ladder.knows(count + 1))) continue;
      ladder.copyTop(prices, sizes);
      edge = Math.max(edge, sign * prices[count - 1]);
    }
    const sum = this.#book[side];
    for (const { [side]: ladder } of books) {
      ladder.copyTop(prices, sizes);
      for (let level = 0; level < prices.length && sign * prices[level] >= edge; level++) {
        sum.add(prices[level], sizes[level]);
      }
    }
    if (edge > -Infinity) sum.markTruncated();
  }
}
