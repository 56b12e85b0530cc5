// Reads the features, targets and times that `train` learns from.
import { PretickError, quoted } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Row } from "../../data/batch.ts";
import { looksNumeric } from "../../data/numbers.ts";
import { requireReadable } from "../../data/place.ts";
import { keyOf } from "../../data/series/headings.ts";
import { TableInstruments } from "../../data/series/instruments.ts";
import { openSeries } from "../../data/series/open.ts";
import { RowOrder } from "../../data/series/row-order.ts";
import { type DataOptions, InstrumentFilter, openTable, type Table } from "../../data/table.ts";
import { looksLikeTime } from "../../data/time.ts";
import { check } from "../../formats/checks.ts";
import { canonicalName } from "../../market/formula/names.ts";
import type { Rows } from "../../train/rows.ts";
import { withFlagNames } from "./read.ts";
import { chosenColumns } from "./table-samples.ts";

/** A gibibyte of float32. */
const MAX_VALUES = 2 ** 28;

const TIME_HEADING = /^(time_ns|date|time|datetime|timestamp)$/i;
/** These hold times only if their values look the part, since "queue_time" may be a feature. */
const TIMELIKE_HEADING = /time|date|^ts_|^unix/i;
const INSTRUMENT_HEADING = /^(symbol|ticker)$/i;
const EXCHANGE_HEADINGS = ["exchange", "venue", "exch", "market"];
const LABEL_HEADING = /^label\((.*)\)$/;

export interface TableChoice
  extends Pick<DataOptions, "decimal" | "dateOrder" | "timeColumn" | "symbol" | "exchange" | "ignore"> {
  readonly symbolColumn?: string;
  readonly predict: readonly string[];
  /** By default, all but times, labels and the targets. */
  readonly columns?: readonly string[];
}

export interface TrainingTable extends Rows {
  /** As a pipeline would name them. */
  readonly featureNames: readonly string[];
  readonly targetNames: readonly string[];
  /** In nanoseconds, if the table has times. */
  readonly times?: Float64Array;
}

/** How far a column that `replay --features-out` wrote looks ahead. */
export const horizonOf = (heading: string): string | undefined => LABEL_HEADING.exec(heading)?.[1];

/** A typed array that grows, since a table does not say how long it is. */
class GrowingArray<Data extends Float32Array | Float64Array> {
  private readonly create: (length: number) => Data;
  data: Data;
  private length = 0;

  constructor(create: (length: number) => Data) {
    this.create = create;
    this.data = create(1024);
  }

  /** Makes room for `count` more values, and returns where they go in `data`. */
  extend(count: number): number {
    while (this.length + count > this.data.length) {
      check(this.data.length < MAX_VALUES, `it is past the limit of ${MAX_VALUES} values; train on a shorter period`);
      const larger = this.create(2 * this.data.length);
      larger.set(this.data);
      this.data = larger;
    }
    this.length += count;
    return this.length - count;
  }

  /** With its rows of `width` values in the opposite order, if `reversed`. */
  finish(width: number, reversed: boolean): Data {
    const data = this.data.subarray(0, this.length) as Data;
    if (!reversed) return data;
    data.reverse();
    for (let at = 0; at < data.length; at += width) data.subarray(at, at + width).reverse();
    return data;
  }
}

function columnsFor(table: Table, choices: readonly string[]): number[] {
  return choices.map(canonicalName).flatMap((name) => {
    const column = table.find(name, /^column\((.*)\)$/.exec(name)?.[1] ?? name);
    return column >= 0 ? [column] : chosenColumns(name, table.header, table.header.length);
  });
}

async function readTable(path: string, choice: TableChoice): Promise<TrainingTable> {
  const file = await openTable(path, { decimal: choice.decimal });
  check(file.header.length > 0, "it needs a header that names the columns");
  const table = file.withHeader(file.header.map(canonicalName));
  const { header } = table;
  const first = (column: number): string => table.first.text(column);
  const isDate = (column: number): boolean =>
    looksLikeTime(first(column)) && (TIMELIKE_HEADING.test(header[column]) || !looksNumeric(first(column)));
  const named = choice.timeColumn === undefined ? -1 : table.require(choice.timeColumn);
  const clocks = range(header.length).filter((i) => i === named || TIME_HEADING.test(header[i]) || isDate(i));

  const targets = columnsFor(table, choice.predict);
  const { ignore = [], symbolColumn, exchange } = choice;
  const notFeatures = [...ignore, symbolColumn ?? "", ...(exchange === undefined ? [] : EXCHANGE_HEADINGS)].map(keyOf);
  const isFeature = (heading: string, i: number): boolean =>
    !notFeatures.includes(keyOf(heading)) &&
    !clocks.includes(i) &&
    !targets.includes(i) &&
    !horizonOf(heading) &&
    !INSTRUMENT_HEADING.test(heading);
  const features = choice.columns
    ? columnsFor(table, choice.columns)
    : range(header.length).filter((i) => isFeature(header[i], i));
  check(features.length > 0, "it has no column of features");
  const leaking = features.filter((i) => targets.includes(i) || horizonOf(header[i])).map((i) => header[i]);
  check(leaking.length === 0, `${quoted(leaking)} looks into the future, so it cannot be a feature`);

  const [x, y] = range(2).map(() => new GrowingArray((length) => new Float32Array(length)));
  const times = new GrowingArray((length) => new Float64Array(length));
  const copy = (row: Row, columns: readonly number[], into: GrowingArray<Float32Array>): void => {
    const start = into.extend(columns.length);
    for (let i = 0; i < columns.length; i++) into.data[start + i] = table.number(row, columns[i]);
  };
  const take = (row: Row): void => {
    copy(row, features, x);
    copy(row, targets, y);
  };
  const dated = named >= 0 || clocks.some((i) => looksLikeTime(first(i)));
  let reversed = false;
  if (dated) {
    const timeColumn = choice.timeColumn ?? (clocks.length === 1 ? header[clocks[0]] || undefined : undefined);
    const options = { ...choice, timeColumn, roles: { symbol: symbolColumn } };
    const read = [...features, ...targets].map((i) => header[i]);
    reversed = await readDated(table, options, read, (row, nanos) => {
      const at = times.extend(1);
      times.data[at] = nanos;
      take(row);
    });
  } else await readUndated(table, clocks.at(0), choice, take);

  const isExport = header.some(horizonOf);
  const nanos = times.finish(1, reversed);
  return {
    features: x.finish(features.length, reversed),
    targets: y.finish(targets.length, reversed),
    times: dated ? fromFirstSecond(nanos) : undefined,
    featureNames: features.map((i) =>
      isExport || header[i].startsWith("column(") ? header[i] : `column(${header[i]})`,
    ),
    targetNames: targets.map((i) => header[i]),
  };
}

function fromFirstSecond(nanos: Float64Array): Float64Array {
  const start = Math.floor(nanos[0] / 1e9) * 1e9;
  return start === 0 ? nanos : nanos.map((time) => time - start);
}

/** Gives each row with its nanoseconds since the first row's second, and tells whether the newest came first. */
async function readDated(
  table: Table,
  options: DataOptions,
  columns: readonly string[],
  take: (row: Row, nanos: number) => void,
): Promise<boolean> {
  const { headings, clock } = await openSeries(table, options, columns);
  const instruments = new TableInstruments(options);
  const filter = instruments.filterFor(headings);
  const order = new RowOrder(clock, headings);
  let epoch: number | undefined;
  await table.forEach((row) => {
    if (!filter.accepts(row)) return;
    const { seconds, nanos } = order.take(row);
    epoch ??= seconds;
    take(row, (seconds - epoch) * 1e9 + nanos);
  });
  if (order.rows === 0) throw instruments.absent();
  return order.isNewestFirst;
}

/** A column of times in a unit of its own can still show that the rows are out of order. */
function readUndated(
  table: Table,
  clock: number | undefined,
  { symbol, symbolColumn, exchange }: TableChoice,
  take: (row: Row) => void,
): Promise<void> {
  const counts = clock !== undefined && looksNumeric(table.first.text(clock));
  const instrument = symbolColumn ? table.require(symbolColumn) : table.find("symbol", "ticker");
  const venue = exchange === undefined ? -1 : table.require(...EXCHANGE_HEADINGS);
  const filter = new InstrumentFilter(symbol);
  let last = -Infinity;
  return table.forEach((row) => {
    if (venue >= 0 && row.text(venue) !== exchange) return;
    if (instrument >= 0 && !filter.accepts(row.text(instrument))) return;
    const time = counts ? table.finite(row, clock) : last;
    if (time < last) throw new PretickError(`${time} is out of order; sort the rows by time, oldest first`);
    last = time;
    take(row);
  });
}

/** Oldest row first. */
export async function readTrainingTable(path: string, choice: TableChoice): Promise<TrainingTable> {
  requireReadable(path);
  try {
    return await readTable(path, choice);
  } catch (cause) {
    if (!(cause instanceof PretickError)) throw cause;
    const message = withFlagNames(cause.message);
    const remedy = message.endsWith("not a number") && !choice.columns ? "; --columns can leave a column out" : "";
    throw new PretickError(`${path}: ${message}${remedy}`, { cause });
  }
}
