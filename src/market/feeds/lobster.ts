import { basename, dirname, join } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Row } from "../../data/batch.ts";
import { located, requireReadable } from "../../data/place.ts";
import { openTable, type Table } from "../../data/table.ts";
import { nanosOf, parseTime } from "../../data/time.ts";
import { Ladder } from "../book/ladder.ts";
import type { Instant, Market } from "../market.ts";

const NAME = /_(\d{4}-\d\d-\d\d)_\d+_\d+_(message|orderbook)_\d+\./;
const PRICE_SCALE = 10_000;
const RESOLUTION_NS = 5000;
const TYPE = { add: 1, execute: 4, executeHidden: 5, cross: 6, halt: 7 } as const;
const TRADING_RESUMES = 1;
/** From this day on, Nasdaq calls every hidden order a buy. */
const HIDDEN_SIDE_MASKED_FROM = "2014-07-14";

interface Day {
  readonly midnight: number;
  readonly masksHiddenSide: boolean;
  readonly bids: CheckedSide;
  readonly asks: CheckedSide;
}

interface Message extends Instant {
  readonly type: number;
  readonly size: number;
  /** In ten-thousandths. */
  readonly price: number;
  /** That of the resting order. */
  readonly direction: number;
}

export const isLobster = (path: string): boolean => NAME.test(basename(path));

/**
 * Plays a LOBSTER message file. The book starts from the order-book file's first row and follows the messages.
 * Later rows supply only the levels that scroll into view, of which no message tells; the rest of each is checked.
 */
export async function playLobster(path: string, market: Market, onTick: () => void): Promise<void> {
  const [, date, part] = NAME.exec(basename(path)) ?? [];
  const open = async (name: string): Promise<Table> => {
    const file = join(dirname(path), basename(path).replace(`_${part}_`, `_${name}_`));
    requireReadable(file);
    return openTable(file);
  };
  const [messages, books] = [await open("message"), await open("orderbook")];
  const midnight = parseTime(date, { timeZone: "America/New_York" }).seconds;
  const bookRows = books.rows();
  const asks = new CheckedSide("ask", books);
  const bids = new CheckedSide("bid", books);
  const day = { midnight, masksHiddenSide: date >= HIDDEN_SIDE_MASKED_FROM, bids, asks };
  market.resolution = RESOLUTION_NS;
  market.suspended = false;

  try {
    for await (const row of messages.rows()) {
      const { line } = row;
      const bookRow = await bookRows.next();
      try {
        if (bookRow.done) throw new PretickError("the order-book file ends before this message");
        const message = readMessage(messages, row, day);
        if (message.type <= TYPE.execute) {
          const change = message.type === TYPE.add ? message.size : -message.size;
          (message.direction > 0 ? bids : asks).add(message.price / PRICE_SCALE, change);
        }
        asks.reconcile(bookRow.value);
        bids.reconcile(bookRow.value);
        writeMessage(message, day, market);
      } catch (error) {
        throw located(error, `line ${line}`);
      }
      onTick();
    }
    if (!(await bookRows.next()).done) throw new PretickError("the message file ends before the order-book file");
  } finally {
    await bookRows.return();
  }
}

function readMessage(table: Table, row: Row, { midnight }: Day): Message {
  if (row.length < 6) throw new PretickError(`it has ${row.length} columns, not 6`);
  const [time, type, , size, price, direction] = range(6).map((column) => table.finite(row, column));
  const nanos = nanosOf(row.text(0).split(/[.,]/)[1]);
  return { seconds: midnight + Math.floor(time), nanos, type, size, price, direction };
}

function writeMessage(message: Message, day: Day, market: Market): void {
  const { type, size, price } = message;
  market.advance(message);
  if (type === TYPE.halt) market.suspended = price !== TRADING_RESUMES;
  if (type === TYPE.execute || type === TYPE.executeHidden) market.trade(aggressorOf(message, day) * size);
  if (type === TYPE.cross) market.trade(0);
  market.book.clear();
  day.bids.writeTo(market.book.bids);
  day.asks.writeTo(market.book.asks);
  market.confirmBook();
}

/** 1 for a buyer, -1 for a seller. Where the file does not say, it is the side of the mid, and 0 at the mid itself. */
function aggressorOf({ type, price, direction }: Message, { masksHiddenSide, bids, asks }: Day): number {
  if (type === TYPE.execute || !masksHiddenSide) return -direction;
  return Math.sign(2 * price - Math.round((bids.best + asks.best) * PRICE_SCALE)) || 0;
}

/** One side of the book as the messages give it. */
class CheckedSide {
  readonly #ladder: Ladder;
  /** The levels of the last row, best first. */
  readonly #prices: Float64Array;
  readonly #sizes: Float64Array;
  readonly #table: Table;
  readonly #columns: readonly number[];
  readonly #sign: number;
  /** The worst price of the row before: all levels up to it follow from the messages. */
  #edge: number;

  constructor(side: "bid" | "ask", table: Table) {
    const depth = Math.floor(table.first.length / 4);
    this.#ladder = new Ladder(side);
    this.#prices = new Float64Array(depth);
    this.#sizes = new Float64Array(depth);
    this.#table = table;
    this.#columns = range(depth).map((level) => 4 * level + (side === "ask" ? 0 : 2));
    this.#sign = side === "ask" ? -1 : 1;
    this.#edge = this.#sign * Infinity;
  }

  get best(): number {
    return this.#prices[0];
  }

  add(price: number, size: number): void {
    this.#ladder.add(price, size);
  }

  writeTo(ladder: Ladder): void {
    for (let level = this.#sizes.length - 1; level >= 0; level--) {
      if (this.#sizes[level] > 0) ladder.set(this.#prices[level], this.#sizes[level]);
    }
    if (Number.isFinite(this.#edge)) ladder.markTruncated();
  }

  reconcile(row: Row): void {
    const depth = this.#columns.length;
    if (row.length < 4 * depth) throw new PretickError("its row in the order-book file is cut short");
    const prices = this.#prices;
    const sizes = this.#sizes;
    this.#ladder.copyTop(prices, sizes);
    this.#ladder.clear();
    const inView = (price: number): boolean => this.#sign * price >= this.#sign * this.#edge;
    let worst = Number.NaN;
    for (const [level, column] of this.#columns.entries()) {
      const size = this.#table.finite(row, column + 1);
      worst = size > 0 ? this.#table.finite(row, column) / PRICE_SCALE : Number.NaN;
      if ((inView(worst) || inView(prices[level])) && (worst !== prices[level] || size !== sizes[level])) {
        const ours = `${sizes[level]} at ${prices[level]}`;
        throw new PretickError(`the messages give ${ours}, but the order-book file has ${size} at ${worst}`);
      }
      if (size > 0) this.#ladder.set(worst, size);
    }
    this.#edge = Number.isNaN(worst) ? -this.#sign * Infinity : worst;
    this.#ladder.copyTop(prices, sizes);
  }
}
