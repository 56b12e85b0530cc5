import { PretickError, quoted } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { looksNumeric } from "../../data/numbers.ts";
import { requireReadable } from "../../data/place.ts";
import { type DataOptions, InstrumentFilter, openCsv, Table } from "../../data/table.ts";
import { looksLikeTime } from "../../data/time.ts";
import { readHead } from "../../data/unpack.ts";
import { check } from "../../formats/checks.ts";
import { canonicalName } from "../../market/features/syntax.ts";
import { playBars } from "../../market/feeds/bars.ts";
import { Market } from "../../market/market.ts";
import type { Rows } from "../../train/rows.ts";
import { chosenColumns } from "./csv.ts";

/** A gibibyte of float32. */
export const MAX_VALUES = 2 ** 28;

const TIME_HEADING = /^(time_ns|date|time|datetime|timestamp)$/i;
/** These hold times only if their values look the part, since "queue_time" may be a feature. */
const TIMELIKE_HEADING = /time|date|^ts_|^unix/i;
const INSTRUMENT_HEADING = /^(symbol|ticker)$/i;
const LABEL_HEADING = /^label\((.*)\)$/;

export interface TableChoice extends Pick<DataOptions, "decimal" | "dateOrder" | "timeColumn" | "symbol"> {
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
class Values<Data extends Float32Array | Float64Array> {
  private readonly create: (length: number) => Data;
  private data: Data;
  private length = 0;

  constructor(create: (length: number) => Data) {
    this.create = create;
    this.data = create(1024);
  }

  push(value: number): void {
    if (this.length === this.data.length) {
      check(this.length < MAX_VALUES, `it is past the limit of ${MAX_VALUES} values; train on a shorter period`);
      const larger = this.create(2 * this.length);
      larger.set(this.data);
      this.data = larger;
    }
    this.data[this.length++] = value;
  }

  finish(): Data {
    return this.data.subarray(0, this.length) as Data;
  }
}

function columnsFor(table: Table, choices: readonly string[]): number[] {
  return choices.map(canonicalName).flatMap((name) => {
    const column = table.find(name, /^column\((.*)\)$/.exec(name)?.[1] ?? name);
    return column >= 0 ? [column] : chosenColumns(name, table.header, table.header.length);
  });
}

async function readTable(path: string, choice: TableChoice): Promise<TrainingTable> {
  const source = (await readHead(path, 4)).toString().startsWith("PAR1")
    ? await (await import("../../data/parquet.ts")).openParquet(path)
    : await openCsv(path, choice.decimal);
  check(source.header.length > 0, "it needs a header that names the columns");
  const table = new Table(source, source.header.map(canonicalName));
  const { header } = table;
  const first = (column: number): string => source.first.cells[column] ?? "";
  const isDate = (column: number): boolean =>
    looksLikeTime(first(column)) && (TIMELIKE_HEADING.test(header[column]) || !looksNumeric(first(column)));
  const named = choice.timeColumn === undefined ? -1 : table.require(choice.timeColumn);
  const clocks = range(header.length).filter((i) => i === named || TIME_HEADING.test(header[i]) || isDate(i));

  const targets = columnsFor(table, choice.predict);
  const isFeature = (heading: string, i: number): boolean =>
    heading !== "" &&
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

  const [x, y] = range(2).map(() => new Values((length) => new Float32Array(length)));
  const times = new Values((length) => new Float64Array(length));
  const columns = [...features, ...targets];
  const take = (values: Iterable<number>): void => {
    let i = 0;
    for (const value of values) (i++ < features.length ? x : y).push(value);
  };
  const dated = named >= 0 || clocks.some((i) => looksLikeTime(first(i)));
  if (dated) {
    const market = new Market(
      0,
      columns.map((i) => header[i]),
    );
    const timeColumn = choice.timeColumn ?? (clocks.length === 1 ? header[clocks[0]] || undefined : undefined);
    await playBars(table, { ...choice, timeColumn }, market, () => {
      times.push(market.time);
      take(market.columns);
    });
  } else
    await readUndated(table, clocks.at(0), choice.symbol, (cells) => take(columns.map((i) => table.number(cells, i))));

  const isExport = header.some(horizonOf);
  return {
    features: x.finish(),
    targets: y.finish(),
    times: dated ? times.finish() : undefined,
    featureNames: features.map((i) =>
      isExport || header[i].startsWith("column(") ? header[i] : `column(${header[i]})`,
    ),
    targetNames: targets.map((i) => header[i]),
  };
}

/** A column of times in a unit of its own can still show that the rows are out of order. */
function readUndated(
  table: Table,
  clock: number | undefined,
  symbol: string | undefined,
  take: (cells: readonly string[]) => void,
): Promise<void> {
  const counts = clock !== undefined && looksNumeric(table.source.first.cells[clock] ?? "");
  const [instrument, filter] = [table.find("symbol", "ticker"), new InstrumentFilter(symbol)];
  let last = -Infinity;
  return table.forEach((cells) => {
    if (instrument >= 0 && !filter.accepts(cells[instrument])) return;
    const time = counts ? table.finite(cells, clock) : last;
    if (time < last) throw new PretickError(`${time} is out of order; sort the rows by time, oldest first`);
    last = time;
    take(cells);
  });
}

/** Reads a CSV or Parquet file, oldest row first. */
export async function readTrainingTable(path: string, choice: TableChoice): Promise<TrainingTable> {
  requireReadable(path);
  try {
    return await readTable(path, choice);
  } catch (cause) {
    if (!(cause instanceof PretickError)) throw cause;
    // What a pipeline sets in its file, this command takes as a flag.
    const asFlag = (_: string, key: string): string =>
      `--${key.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`)}`;
    const message = cause.message.replace(/\bdata\.(decimal|dateOrder|timeColumn|symbol)\b/, asFlag);
    const remedy = message.endsWith("not a number") && !choice.columns ? "; --columns can leave a column out" : "";
    throw new PretickError(`${path}: ${message}${remedy}`, { cause });
  }
}
