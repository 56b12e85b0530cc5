import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Row } from "../../data/batch.ts";
import { located, requireReadable } from "../../data/place.ts";
import { openTable, type Table } from "../../data/table.ts";
import { nanosOf, parseTime } from "../../data/time.ts";
import { LevelBook, LevelsWriter, SortedLevels } from "../book/levels.ts";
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
    if (!existsSync(file)) throw new PretickError(`LOBSTER's ${name} file must lie beside it, and ${file} is missing`);
    requireReadable(file);
    return openTable(file);
  };
  const [messages, books] = [await open("message"), await open("orderbook")];
  const midnight = parseTime(date, { timeZone: "America/New_York" }).seconds;
  const bookRows = books.rows();
  const book = new LevelBook();
  const writer = new LevelsWriter(market.book);
  const asks = new CheckedSide(book.asks, books);
  const bids = new CheckedSide(book.bids, books);
  const day = { midnight, masksHiddenSide: date >= HIDDEN_SIDE_MASKED_FROM, bids, asks };
  market.resolution = RESOLUTION_NS;

  try {
    let isFirst = true;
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
        market.advance(message);
        // A halt ends with its day.
        if (isFirst) market.suspended = false;
        isFirst = false;
        writeMessage(message, day, market);
        writer.write(book);
      } catch (error) {
        throw located(error, `line ${line}`);
      }
      onTick();
      if (market.merging?.isAhead) await market.merging.turn();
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
  if (type === TYPE.halt) market.suspended = price !== TRADING_RESUMES;
  if (type === TYPE.execute || type === TYPE.executeHidden || type === TYPE.cross) {
    market.tradeBy(aggressorOf(message, day), size, price / PRICE_SCALE);
  }
}

/** 1 for a buyer, -1 for a seller. Where the file does not say, it is the side of the mid, and 0 at the mid itself. */
function aggressorOf({ type, price, direction }: Message, { masksHiddenSide, bids, asks }: Day): number {
  if (type === TYPE.cross) return 0;
  if (type === TYPE.execute || !masksHiddenSide) return -direction;
  return Math.sign(2 * price - Math.round((bids.best + asks.best) * PRICE_SCALE)) || 0;
}

/** One side of the book as the messages give it. */
class CheckedSide {
  readonly #levels: SortedLevels;
  /** Those of the row in hand. */
  readonly #listed: SortedLevels;
  readonly #table: Table;
  readonly #columns: readonly number[];
  /** The worst rank of the row before: all levels down to it follow from the messages. */
  #edge = Infinity;

  constructor(levels: SortedLevels, table: Table) {
    this.#levels = levels;
    this.#listed = new SortedLevels(levels.sign);
    this.#table = table;
    this.#columns = range(Math.floor(table.first.length / 4)).map((level) => 4 * level + (levels.sign < 0 ? 0 : 2));
  }

  get best(): number {
    return this.#levels.prices[0] ?? Number.NaN;
  }

  add(price: number, size: number): void {
    this.#levels.add(price, size);
  }

  reconcile(row: Row): void {
    const depth = this.#columns.length;
    if (row.length < 4 * depth) throw new PretickError("its row in the order-book file is cut short");
    const { prices, sizes, sign } = this.#levels;
    const listed = this.#listed;
    listed.clear();
    for (const [level, column] of this.#columns.entries()) {
      const size = this.#table.finite(row, column + 1);
      const price = size > 0 ? this.#table.finite(row, column) / PRICE_SCALE : Number.NaN;
      const ours = prices[level] ?? Number.NaN;
      if ((sign * price >= this.#edge || sign * ours >= this.#edge) && (price !== ours || size !== sizes[level])) {
        const given = `${sizes[level] ?? 0} at ${ours}`;
        throw new PretickError(`the messages give ${given}, but the order-book file has ${size} at ${price}`);
      }
      if (size > 0) listed.add(price, size);
    }
    listed.truncated = listed.prices.length === depth;
    this.#edge = listed.edge;
    this.#levels.copy(listed);
  }
}
