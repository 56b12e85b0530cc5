import { basename, dirname, join } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Ladder } from "../book/ladder.ts";
import type { Market } from "../market.ts";
import { located, requireReadable } from "./place.ts";
import { openCsv, Table } from "./table.ts";
import { nanosOf, parseTime } from "./time.ts";

const NAME = /_(\d{4}-\d\d-\d\d)_\d+_\d+_(message|orderbook)_\d+\./;
const PRICE_SCALE = 10_000;
const RESOLUTION_NS = 5000;
const TYPE = { add: 1, execute: 4, executeHidden: 5, cross: 6, halt: 7 } as const;
const TRADING_RESUMES = 1;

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
    return new Table(await openCsv(file));
  };
  const [messages, books] = [await open("message"), await open("orderbook")];
  const midnight = parseTime(date, { timeZone: "America/New_York" }).seconds;
  const bookRows = books.source.rows()[Symbol.asyncIterator]();
  const sides = [new CheckedSide(market.book.asks, books, 0), new CheckedSide(market.book.bids, books, 2)];
  market.resolution = RESOLUTION_NS;
  market.book.clear();

  try {
    for await (const { line, cells } of messages.source.rows()) {
      const row = await bookRows.next();
      try {
        if (row.done) throw new PretickError("the order-book file ends before this message");
        applyMessage(messages, cells, midnight, market);
        for (const side of sides) side.reconcile(row.value.cells);
      } catch (error) {
        throw located(error, `line ${line}`);
      }
      market.confirmBook();
      onTick();
    }
    if (!(await bookRows.next()).done) throw new PretickError("the message file ends before the order-book file");
  } finally {
    await bookRows.return?.();
  }
}

function applyMessage(table: Table, cells: readonly string[], midnight: number, market: Market): void {
  if (cells.length < 6) throw new PretickError(`it has ${cells.length} columns, not 6`);
  const [time, type, , size, price, direction] = range(6).map((column) => table.finite(cells, column));
  market.advance({ seconds: midnight + Math.floor(time), nanos: nanosOf(cells[0].split(/[.,]/)[1]) });
  if (type === TYPE.halt) market.suspended = price !== TRADING_RESUMES;
  // The direction is the resting order's, so the aggressor's is the other.
  if (type === TYPE.execute || type === TYPE.executeHidden) market.trade(-direction * size);
  if (type === TYPE.cross) market.trade(0);
  if (type > TYPE.execute) return;
  (direction > 0 ? market.book.bids : market.book.asks).add(price / PRICE_SCALE, type === TYPE.add ? size : -size);
}

class CheckedSide {
  readonly #ladder: Ladder;
  readonly #table: Table;
  readonly #columns: readonly number[];
  readonly #sign: number;
  /** The worst price of the row before: all levels up to it follow from the messages. */
  #edge: number;

  constructor(ladder: Ladder, table: Table, firstColumn: 0 | 2) {
    this.#ladder = ladder;
    this.#table = table;
    this.#columns = range(Math.floor(table.source.first.cells.length / 4)).map((level) => 4 * level + firstColumn);
    this.#sign = firstColumn === 0 ? -1 : 1;
    this.#edge = this.#sign * Infinity;
  }

  reconcile(cells: readonly string[]): void {
    const depth = this.#columns.length;
    if (cells.length < 4 * depth) throw new PretickError("its row in the order-book file is cut short");
    const [prices, sizes] = [new Float64Array(depth), new Float64Array(depth)];
    this.#ladder.copyTop(prices, sizes);
    this.#ladder.clear();
    const inView = (price: number): boolean => this.#sign * price >= this.#sign * this.#edge;
    let worst = Number.NaN;
    for (const [level, column] of this.#columns.entries()) {
      const size = this.#table.finite(cells, column + 1);
      worst = size > 0 ? this.#table.finite(cells, column) / PRICE_SCALE : Number.NaN;
      if ((inView(worst) || inView(prices[level])) && (worst !== prices[level] || size !== sizes[level])) {
        const ours = `${sizes[level]} at ${prices[level]}`;
        throw new PretickError(`the messages give ${ours}, but the order-book file has ${size} at ${worst}`);
      }
      if (size > 0) this.#ladder.set(worst, size);
    }
    this.#edge = Number.isNaN(worst) ? -this.#sign * Infinity : worst;
    if (!Number.isNaN(worst)) this.#ladder.markTruncated();
  }
}
