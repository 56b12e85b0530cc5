// Plays hftbacktest's events, and builds the book from them as its local side does.
import { PretickError } from "../../base/errors.ts";
import { Row } from "../../data/batch.ts";
import type { Table } from "../../data/table.ts";
import type { SideWriter } from "../book/book.ts";
import { SortedLevels } from "../book/levels.ts";
import { Orders } from "../book/orders.ts";
import type { Instant, Market } from "../market.ts";
import type { FileReading } from "./file-reading.ts";
import { POWERS_OF_TEN } from "./scanner.ts";

const KIND = { depth: 1, trade: 2, clear: 3, snapshot: 4, best: 5, add: 10, cancel: 11, modify: 12 } as const;
const FLAG = { exchange: 1 << 31, local: 1 << 30, buy: 1 << 29, sell: 1 << 28 };
const KIND_BITS = FLAG.sell - 1;
const PLAYED_KINDS = new Set<number>(Object.values(KIND));
const HEADINGS = ["ev", "exch_ts", "local_ts", "px", "qty"];
/** Version 1 has a column for the side, and no flags. Its arrays have no names. */
const OLD_HEADINGS = ["event", "exch_timestamp", "local_timestamp", "side", "price", "qty"];
const OLD_ROW = /^([1-4]|1\d\d),(-1|\d{13,19}),(-1|\d{13,19}),(-1|0|1),[^,]+,[^,]+$/;
const PRICE_DIGITS = 14;

interface BookEvent {
  readonly kind: number;
  /** 1 for a bid or a buy, -1 for an ask or a sell, and 0 for neither. */
  readonly side: number;
  readonly price: number;
  readonly size: number;
}

const has = (table: Table, headings: readonly string[]): boolean => headings.every((name) => table.find(name) >= 0);
const isOldArray = ({ header, first }: Table): boolean =>
  header.every((name) => name.endsWith("]")) && OLD_ROW.test(first.cells.join());

export const isHftbacktest = (table: Table): boolean =>
  has(table, HEADINGS) || has(table, OLD_HEADINGS) || isOldArray(table);

/** Some prices are a count of ticks times the tick size, and 0.1 * 3 must be the same level as 0.3. */
function withoutNoise(price: number): number {
  const scale: number | undefined = POWERS_OF_TEN[PRICE_DIGITS - 1 - Math.floor(Math.log10(Math.abs(price)))];
  return scale ? Math.round(price * scale) / scale : price;
}

/** Writes one side's levels, and remembers their prices, since an event may remove a range of them. */
class ClearableSide {
  readonly #listed: SortedLevels;
  readonly #writer: SideWriter;

  constructor(writer: SideWriter, sign: 1 | -1) {
    this.#writer = writer;
    this.#listed = new SortedLevels(sign);
  }

  set(price: number, size: number): void {
    this.#listed.add(price, size > 0 ? 1 : -Infinity);
    this.#writer.set(price, size);
  }

  /** Removes the levels from the best one to `price`, or all if that is not finite. */
  clearTo(price: number): void {
    const { prices, sizes, sign } = this.#listed;
    const least = Number.isFinite(price) ? sign * price : -Infinity;
    let count = 0;
    while (count < prices.length && sign * prices[count] >= least) this.#writer.set(prices[count++], 0);
    if (count === 0) return;
    prices.splice(0, count);
    sizes.splice(0, count);
  }

  forget(): void {
    this.#listed.clear();
  }
}

/** Files continue each other. The events of one local time are a message. */
export class HftbacktestPlayer {
  readonly #market: Market;
  readonly #onTick: () => void;
  readonly #bids: ClearableSide;
  readonly #asks: ClearableSide;
  readonly #orders: Orders;
  /** The pipeline has a book, and nothing is known of its levels. */
  readonly #isResumed: boolean;
  #started = false;
  #clearedSide = 0;
  /** That of the message which has not made its tick yet. */
  #time: Instant | undefined;
  /** A file of one snapshot has no times. It is played with the first event of the next file. */
  #initialBook: BookEvent[] = [];

  constructor(market: Market, onTick: () => void, isResumed: boolean) {
    this.#market = market;
    this.#onTick = onTick;
    this.#isResumed = isResumed;
    this.#bids = new ClearableSide(market.book.bids, 1);
    this.#asks = new ClearableSide(market.book.asks, -1);
    this.#orders = new Orders(market.book);
  }

  async play(file: Table): Promise<Pick<FileReading, "holds" | "columns">> {
    const isOld = !has(file, HEADINGS);
    const table = isOldArray(file) ? file.withHeader(OLD_HEADINGS) : file;
    const names = isOld ? OLD_HEADINGS.filter((name) => name !== "side") : HEADINGS;
    const [code, , clock, price, size] = names.map((name) => table.require(name));
    const [side, order] = [table.find("side"), table.find("order_id")];
    let hasOrders = false;
    let untimed: BookEvent[] | undefined = [];

    const take = (row: Row): void => {
      const bits = table.finite(row, code);
      const kind = bits & KIND_BITS;
      if (!isOld && !(bits & (FLAG.exchange | FLAG.local))) {
        throw new PretickError(
          "ev has neither EXCH_EVENT nor LOCAL_EVENT; pass the events through correct_event_order",
        );
      }
      if (!PLAYED_KINDS.has(kind) || !(isOld || bits & FLAG.local)) return;
      const event = {
        kind,
        side: isOld ? Math.sign(table.finite(row, side)) : bits & FLAG.buy ? 1 : bits & FLAG.sell ? -1 : 0,
        price: withoutNoise(kind === KIND.clear ? table.number(row, price) : table.finite(row, price)),
        size: kind === KIND.clear ? 0 : table.finite(row, size),
      };
      // In version 1, a local time of -1 marks an event that only the exchange sees.
      if (table.finite(row, clock) <= 0) {
        if (kind === KIND.snapshot) untimed?.push(event);
        return;
      }
      untimed = undefined;
      this.#advance(row.time(clock));
      hasOrders ||= kind >= KIND.add;
      if (kind < KIND.add) this.#take(event);
      else this.#takeOrder(event, BigInt(table.scalar(row, order < 0 ? table.require("order_id") : order) || 0));
    };
    for await (const batch of table.source.batches()) {
      for (let index = 0; index < batch.rows; index++) table.read(new Row(batch, index), take);
      if (this.#market.merging?.isAhead) await this.#market.merging.turn();
    }
    if (this.#time) this.#onTick();
    this.#time = undefined;
    if (untimed) this.#initialBook = untimed;
    const read = [code, clock, price, size, isOld ? side : -1, hasOrders ? order : -1];
    const used = table.header.filter((_, column) => read.includes(column));
    const ignored = table.header.filter((_, column) => !read.includes(column));
    return { holds: hasOrders ? "orders" : "levels", columns: { used, ignored } };
  }

  #advance(time: Instant): void {
    if (time.seconds === this.#time?.seconds && time.nanos === this.#time.nanos) return;
    if (this.#time) this.#onTick();
    this.#time = time;
    this.#market.advance(time);
    const hasSnapshot = this.#initialBook.length > 0;
    if (hasSnapshot || !this.#started) this.#clear();
    if (!hasSnapshot && !this.#started && this.#isResumed) this.#market.book.broken = true;
    this.#started = true;
    if (hasSnapshot) for (const event of this.#initialBook.splice(0)) this.#take(event);
  }

  #clear(): void {
    this.#bids.forget();
    this.#asks.forget();
    this.#orders.clear();
  }

  #take({ kind, side, price, size }: BookEvent): void {
    if (kind === KIND.trade) {
      this.#market.tradeBy(side, size, price);
      return;
    }
    if (kind === KIND.clear) this.#clearedSide = side;
    // One of its converters gives a snapshot's side only in the clear before it.
    const sign = side || (kind === KIND.snapshot ? this.#clearedSide : 0);
    const own = sign > 0 ? this.#bids : this.#asks;
    // A snapshot is the only end of a gap.
    if (kind === KIND.clear && (sign === 0 || this.#market.book.broken)) this.#clear();
    else if (sign === 0) throw new PretickError("this change of the book has no side");
    else if (kind === KIND.clear || kind === KIND.best) own.clearTo(price);
    if (kind === KIND.clear) return;
    // The levels that a new one crosses are gone, though the feed may never say so.
    if (size > 0) (sign > 0 ? this.#asks : this.#bids).clearTo(price);
    own.set(price, size);
  }

  #takeOrder({ kind, side, price, size }: BookEvent, id: bigint): void {
    const [idLow, idHigh] = [id, id >> 32n].map((half) => Number(BigInt.asIntN(32, half)));
    const nothing = { idLow, idHigh, isBid: side > 0, price, size: 0 };
    if (kind !== KIND.add && !this.#orders.reduce(nothing)) this.#market.book.broken = true;
    this.#orders.put(kind === KIND.cancel ? nothing : { ...nothing, size });
  }
}
