import { PretickError } from "../../base/errors.ts";
import type { Row } from "../../data/batch.ts";
import { barLengths } from "../../data/series/bar-ends.ts";
import type { Clock } from "../../data/series/clock.ts";
import { TableInstruments } from "../../data/series/instruments.ts";
import type { BarStamp } from "../../data/series/layouts.ts";
import { openSeries } from "../../data/series/open.ts";
import { RowOrder } from "../../data/series/row-order.ts";
import type { DataOptions, Table } from "../../data/table.ts";
import type { Market } from "../market.ts";
import type { Census } from "../replay/census.ts";
import { ColumnWriter } from "./columns.ts";
import type { FileReading } from "./file-reading.ts";
import { type Prices, pricesOf } from "./prices.ts";
import { Spool } from "./spool.ts";

/** What a recording knows of a table, beyond its content. */
export interface TableContext {
  readonly path?: string;
  /** Shared by the files of one recording. */
  readonly instruments?: TableInstruments;
  readonly census?: Census;
}

/** Plays bars, or any table with a time in each row, oldest first. The whole file is checked before the first tick. */
export async function playBars(
  file: Table,
  options: DataOptions,
  market: Market,
  onTick: () => void,
  { path, instruments = new TableInstruments(options), census }: TableContext = {},
): Promise<FileReading> {
  const { layout, table, sample, headings, clock } = await openSeries(file, options, market.columnNames, path);
  const prices = pricesOf(headings, sample, layout, market.depth > 0);
  const filter = instruments.filterFor(headings);
  const nameOf = (row: Row): string => [...new Set(filter.columns.map((column) => row.text(column)))].join(" ");
  const features = market.columnNames.map((name) => table.require(name));
  const barStamp = barStampOf(clock, prices, options.barStamp, layout.barStamp);
  if (barStamp === "unknown" && market.merging?.sharesClock) {
    throw new PretickError(
      `its bars are merged with another feed, but nothing says whether their times are their starts or their ends; ` +
        `set data.barStamp of the instrument ${market.name} to "start" or "end"`,
    );
  }

  const spool = new Spool(2 + features.length + prices.width);
  const order = new RowOrder(clock, headings);
  const values = new Float64Array(2 + features.length + prices.width);
  try {
    await table.forEach((row) => {
      if (!(census ? census.admits(nameOf(row), () => filter.accepts(row)) : filter.accepts(row))) return;
      const { seconds, nanos } = order.take(row);
      values[0] = seconds;
      values[1] = nanos;
      for (let i = 0; i < features.length; i++) values[2 + i] = table.number(row, features[i]);
      const read = prices.read(row);
      for (let i = 0; i < read.length; i++) values[2 + features.length + i] = read[i];
      spool.write(values);
    });
    if (order.rows === 0) throw instruments.absent();
    if (prices.holds === "bars" && market.depth > 0) order.requireOneInstrument();
    const lengthOf = barStamp === "start" ? barLengths(options.barLength, order.steps) : () => 0;

    market.resolution = order.steps.least;
    const columns = new ColumnWriter(market);
    const time = { seconds: Number.NaN, nanos: 0 };
    let isFirst = true;
    const featureValues = values.subarray(2, 2 + features.length);
    const priceValues = values.subarray(2 + features.length);
    const play = (untilNext: number): void => {
      const length = lengthOf(untilNext);
      const nanos = values[1] + (length % 1e9);
      time.seconds = values[0] + Math.floor(length / 1e9) + Math.floor(nanos / 1e9);
      time.nanos = nanos % 1e9;
      market.advance(time);
      if (isFirst && !layout.ticks) market.setPeriod(order.steps.least);
      isFirst = false;
      columns.write(featureValues);
      prices.apply(priceValues, market);
      onTick();
    };
    // A row waits in `values` for the next, whose start may be its end.
    let isWaiting = false;
    for (const block of spool.blocks(order.isNewestFirst)) {
      for (let done = 0; done < block.length; done += values.length) {
        const at = order.isNewestFirst ? block.length - values.length - done : done;
        if (isWaiting) play((block[at] - values[0]) * 1e9 + block[at + 1] - values[1] || order.steps.least);
        for (let i = 0; i < values.length; i++) values[i] = block[at + i];
        isWaiting = true;
      }
      if (market.merging?.isAhead) await market.merging.turn();
    }
    play(Infinity);
  } finally {
    spool.close();
  }
  const read = new Set([...clock.columns, ...filter.columns, ...features, ...prices.columns]);
  const used = table.header.filter((_, column) => read.has(column));
  const ignored = table.header.filter((_, column) => !read.has(column));
  return { layout: layout.name, holds: prices.holds, barStamp, columns: { used, ignored } };
}

/** A column of ends is exact, so it comes first; then the user's word, the heading's and the vendor's. */
function barStampOf(clock: Clock, prices: Prices, stated?: BarStamp, vendors?: BarStamp): FileReading["barStamp"] {
  if (clock.stamp === "end") return "end";
  return stated ?? clock.stamp ?? vendors ?? (prices.holds === "bars" || clock.byDate ? "unknown" : undefined);
}
