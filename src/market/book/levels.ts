// For decoders whose data lists the best levels, or that sum or check them, before they become events.
import type { BookWriter, SideWriter } from "./book.ts";

/** One side's levels, best first. */
export class SortedLevels {
  readonly prices: number[] = [];
  readonly sizes: number[] = [];
  /** 1 for bids and -1 for asks, so that a price times it is higher for a better level. */
  readonly sign: 1 | -1;
  /** There may be worse levels than these. */
  truncated = false;

  constructor(sign: 1 | -1) {
    this.sign = sign;
  }

  /** The rank down to which all levels are listed. */
  get edge(): number {
    const { prices } = this;
    return this.truncated && prices.length > 0 ? this.sign * prices[prices.length - 1] : -Infinity;
  }

  clear(): void {
    this.prices.length = 0;
    this.sizes.length = 0;
    this.truncated = false;
  }

  /** A level whose size falls to 0 is removed. */
  add(price: number, size: number): void {
    const { prices, sizes } = this;
    const at = this.#countBetter(price);
    if (at < prices.length && prices[at] === price) {
      sizes[at] += size;
      if (sizes[at] > 0) return;
      prices.splice(at, 1);
      sizes.splice(at, 1);
    } else if (size > 0 && at === prices.length) {
      prices.push(price);
      sizes.push(size);
    } else if (size > 0) {
      prices.splice(at, 0, price);
      sizes.splice(at, 0, size);
    }
  }

  copy({ prices, sizes, truncated }: SortedLevels): void {
    this.prices.length = prices.length;
    this.sizes.length = prices.length;
    for (let at = 0; at < prices.length; at++) {
      this.prices[at] = prices[at];
      this.sizes[at] = sizes[at];
    }
    this.truncated = truncated;
  }

  #countBetter(price: number): number {
    const { prices, sign } = this;
    let high = prices.length;
    if (high === 0 || sign * prices[high - 1] > sign * price) return high;
    let low = 0;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (sign * prices[middle] > sign * price) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

export class LevelBook {
  readonly bids = new SortedLevels(1);
  readonly asks = new SortedLevels(-1);
  broken = false;

  clear(): void {
    this.bids.clear();
    this.asks.clear();
    this.broken = false;
  }
}

/** Writes one list of the best levels after another, as the events that lead from each to the next. */
export class LevelsWriter {
  readonly #book: BookWriter;
  readonly #written = new LevelBook();
  #continues = false;

  constructor(book: BookWriter) {
    this.#book = book;
  }

  write(next: LevelBook): void {
    const book = this.#book;
    const { bids, asks } = this.#written;
    const sameEdges = bids.edge === next.bids.edge && asks.edge === next.asks.edge;
    const bothTruncated = next.bids.edge > -Infinity && next.asks.edge > -Infinity;
    if (this.#continues && !book.broken && (sameEdges || bothTruncated)) {
      writeChanges(book.bids, bids, next.bids);
      writeChanges(book.asks, asks, next.asks);
      book.confirm();
      if (!sameEdges) book.markTruncated();
    } else {
      writeSnapshot(book, next);
    }
    book.broken = next.broken;
    bids.copy(next.bids);
    asks.copy(next.asks);
    this.#continues = true;
  }
}

/** Truncating leaves an empty side wholly known, so a side that is complete is written after that. */
function writeSnapshot(book: BookWriter, { bids, asks }: LevelBook): void {
  book.clear();
  if (bids.truncated) writeAll(book.bids, bids);
  if (asks.truncated) writeAll(book.asks, asks);
  if (bids.truncated || asks.truncated) {
    book.confirm();
    book.markTruncated();
  }
  if (!bids.truncated) writeAll(book.bids, bids);
  if (!asks.truncated) writeAll(book.asks, asks);
  if (!bids.truncated && !asks.truncated) book.confirm();
}

function writeAll(side: SideWriter, { prices, sizes }: SortedLevels): void {
  for (let at = prices.length - 1; at >= 0; at--) side.set(prices[at], sizes[at]);
}

/** Walks both lists from their worst levels. */
function writeChanges(side: SideWriter, before: SortedLevels, after: SortedLevels): void {
  const { sign } = after;
  let old = before.prices.length - 1;
  for (let at = after.prices.length - 1; at >= 0; at--) {
    const price = after.prices[at];
    for (; old >= 0 && sign * before.prices[old] < sign * price; old--) side.set(before.prices[old], 0);
    const kept = old >= 0 && before.prices[old] === price;
    if (!kept || before.sizes[old] !== after.sizes[at]) side.set(price, after.sizes[at]);
    if (kept) old--;
  }
  for (; old >= 0; old--) side.set(before.prices[old], 0);
}
