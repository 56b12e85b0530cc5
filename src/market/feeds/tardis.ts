import type { Row } from "../../data/batch.ts";
import { located } from "../../data/place.ts";
import { Headings } from "../../data/series/headings.ts";
import { TableInstruments } from "../../data/series/instruments.ts";
import type { DataOptions, Table } from "../../data/table.ts";
import type { Instant, Market } from "../market.ts";

type RowReader = (row: Row) => void;

export interface TardisFile {
  readonly path: string;
  readonly table: Table;
}

/** A row that waits for its turn. Asking for the next one plays it. */
interface Waiting {
  readonly time: Instant;
  /** The changes of one message share a time, and the book is whole only after the last of them. */
  readonly isChange: boolean;
}

/** Its other files, such as tickers and bars, are read as any table is. */
export const isTardis = (table: Table): boolean =>
  [
    ["local_timestamp"],
    ["exchange"],
    ["amount", "bid_amount", "bids[0].amount"],
    ["side", "bid_price", "bids[0].price"],
  ].every((names) => table.find(...names) >= 0);

const holdsChanges = (table: Table): boolean => table.find("is_snapshot") >= 0;
const holdsTrades = ({ table }: TardisFile): boolean => !holdsChanges(table) && table.find("side") >= 0;
const compare = (a: Instant, b: Instant): number => a.seconds - b.seconds || a.nanos - b.nanos;

async function* rowsOf(
  files: readonly TardisFile[],
  market: Market,
  instruments: TableInstruments,
  hasBook: boolean,
): AsyncGenerator<Waiting, undefined> {
  for (const { path, table } of files) {
    try {
      const clock = table.require("local_timestamp");
      const { accepts } = instruments.filterFor(new Headings(table, { symbol: "symbol" }, [], []));
      let isEmpty = true;
      const isChange = holdsChanges(table);
      const read = isChange
        ? changeReader(table, market)
        : (topReader(table, market) ?? tradeReader(table, market, hasBook));
      for await (const row of table.rows()) {
        const time = table.read(row, (row) => accepts(row) && row.time(clock));
        if (!time) continue;
        isEmpty = false;
        yield { time, isChange };
        table.read(row, (row) => {
          market.advance(time);
          read(row);
        });
      }
      if (isEmpty) throw instruments.absent();
    } catch (error) {
      throw located(error, path);
    }
  }
}

/** Plays Tardis's incremental books, book snapshots or quotes, merged with its trades by their receive times. */
export async function playTardis(
  files: readonly TardisFile[],
  options: DataOptions,
  market: Market,
  onTick: () => void,
): Promise<void> {
  const instruments = new TableInstruments(options);
  const [trades, books] = [files.filter(holdsTrades), files.filter((file) => !holdsTrades(file))];
  const lanes = [trades, books].map((own) => rowsOf(own, market, instruments, books.length > 0));
  try {
    const heads = [(await lanes[0].next()).value, (await lanes[1].next()).value];
    for (;;) {
      const [trade, book] = heads;
      const lane = trade && (!book || compare(trade.time, book.time) <= 0) ? 0 : 1;
      const head = heads[lane];
      if (!head) return;
      const next = (await lanes[lane].next()).value;
      heads[lane] = next;
      if (!(head.isChange && next && compare(next.time, head.time) === 0)) onTick();
      if (market.merging?.isAhead) await market.merging.turn();
    }
  } finally {
    for (const lane of lanes) await lane.return(undefined);
  }
}

function changeReader(table: Table, market: Market): RowReader {
  const [snapshot, side, price, amount] = ["is_snapshot", "side", "price", "amount"].map((name) => table.require(name));
  const { book } = market;
  const clock = table.require("local_timestamp");
  // The rows of a snapshot share their receive time. Some venues send nothing but snapshots, one after another.
  let snapshotTime: string | undefined;
  return (row) => {
    const previous = snapshotTime;
    snapshotTime = table.choice(row, snapshot, { true: true, false: false }) ? row.text(clock) : undefined;
    if (snapshotTime !== undefined && snapshotTime !== previous) book.clear();
    const levels = table.choice(row, side, { bid: book.bids, ask: book.asks });
    levels.set(table.finite(row, price), table.finite(row, amount));
  };
}

function topReader(table: Table, market: Market): RowReader | undefined {
  const [bids, asks] = ["bid", "ask"].map((side) => {
    const prefixes = [`${side}_`, ...table.header.map((_, level) => `${side}s[${level}].`)];
    return prefixes
      .filter((prefix) => table.find(`${prefix}price`) >= 0)
      .map((prefix) => [table.require(`${prefix}price`), table.require(`${prefix}amount`)]);
  });
  if (bids.length === 0) return undefined;
  const levels = (row: Row, columns: number[][]): number[][] =>
    columns.filter(([price]) => row.text(price) !== "").map((pair) => pair.map((column) => table.finite(row, column)));
  return (row) => market.setBook(levels(row, bids), levels(row, asks));
}

function tradeReader(table: Table, market: Market, hasBook: boolean): RowReader {
  const [side, price, amount] = ["side", "price", "amount"].map((name) => table.require(name));
  return (row) => {
    const aggressor = table.choice(row, side, { buy: 1, sell: -1, unknown: 0 });
    market.tradeBy(aggressor, table.finite(row, amount), table.finite(row, price));
    if (!hasBook) market.setPrice(table.finite(row, price));
  };
}
