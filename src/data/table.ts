// Opens a table of any format, and reads its cells by one set of rules.
import { PretickError } from "../base/errors.ts";
import type { Scalar } from "../base/tensor.ts";
import { Row, type TableSource } from "./batch.ts";
import { openCsv, type TextTableOptions } from "./csv.ts";
import { type DecimalMark, isMissing, looksLikeAmount, parseAmount, parseCell, widthOf } from "./numbers.ts";
import { located } from "./place.ts";
import type { BarStamp, ROLES } from "./series/layouts.ts";
import type { TimeOptions } from "./time.ts";
import { isNpz, readHead } from "./unpack.ts";

/** What a file may leave open. */
export interface DataOptions extends TimeOptions {
  /** Picks one instrument out of a file with several. */
  readonly symbol?: string;
  /** Picks one exchange out of a file with several. */
  readonly exchange?: string;
  readonly timeColumn?: string;
  /** In the codes of strftime, for times that are not recognised. */
  readonly timeFormat?: string;
  readonly priceColumn?: string;
  /** The headings of other columns, by what they hold. */
  readonly roles?: Readonly<Partial<Record<(typeof ROLES)[number], string>>>;
  /** Headings that mean nothing to the reader, whatever they look like. */
  readonly ignore?: readonly string[];
  /** Where in its bar a row's time lies. */
  readonly barStamp?: BarStamp;
  /** Such as "1min", for bars that are stamped at their start. */
  readonly barLength?: string;
  /** The headings of a file that has none. */
  readonly header?: readonly string[];
  readonly decimal?: DecimalMark;
}

const normalized = (heading: string): string =>
  heading
    .toLowerCase()
    .replace(/^<|>$/g, "")
    .replace(/[\s_]+/g, "_");

async function openSource(path: string, options: TextTableOptions): Promise<TableSource> {
  const head = await readHead(path, 1024);
  const text = head.toString("latin1");
  if (text.startsWith("PAR1")) return (await import("./parquet.ts")).openParquet(path);
  if (/^(ARROW1|\xff{4})/.test(text)) return (await import("./arrow.ts")).openArrow(path);
  if (text.startsWith("FEA1")) throw new PretickError("it is a Feather file of version 1; save it as version 2");
  if (text.startsWith("\x93NUMPY") || isNpz(head)) return (await import("./numpy.ts")).openNumpy(path);
  if (/^\s*\{\s*"/.test(head.toString())) return (await import("./json.ts")).openJsonLines(path);
  return openCsv(path, options);
}

/** The content shows the format. */
export async function openTable(path: string, options: TextTableOptions = {}): Promise<Table> {
  const source = await openSource(path, options);
  for await (const batch of source.batches()) return new Table(source, new Row(batch, 0), source.header);
  throw new PretickError("it holds no rows of data");
}

export class Table {
  readonly source: TableSource;
  readonly first: Row;
  readonly header: readonly string[];
  readonly #width: number;

  constructor(source: TableSource, first: Row, header: readonly string[]) {
    this.source = source;
    this.first = first;
    this.header = header;
    this.#width = widthOf(header);
  }

  withHeader(header = this.header): Table {
    return new Table(this.source, this.first, header);
  }

  /** The column of the first of these headings that it has, whatever their case; or -1. */
  find(...names: readonly string[]): number {
    const headings = this.header.map(normalized);
    const name = names.map(normalized).find((candidate) => headings.includes(candidate));
    if (name === undefined) return -1;
    if (headings.indexOf(name) !== headings.lastIndexOf(name)) throw new PretickError(`two columns are named ${name}`);
    return headings.indexOf(name);
  }

  require(...names: readonly string[]): number {
    const column = this.find(...names);
    if (column >= 0) return column;
    throw new PretickError(`it has no column ${names.join(" or ")}, only ${this.header.join(", ")}`);
  }

  /** NaN for a missing value. A whole number that a double cannot hold stays a bigint. */
  scalar(row: Row, column: number): Scalar {
    const stored = row.batch.columns[column];
    if (stored?.type === "number") return stored.values[row.index] ?? Number.NaN;
    const cell = row.text(column);
    const { decimal, grouped = false } = this.source;
    const value = parseCell(cell, decimal) ?? (isMissing(cell) ? Number.NaN : parseAmount(cell, decimal, grouped));
    if (value !== undefined) return value;
    const remedy = looksLikeAmount(cell) ? "; name the decimal mark with data.decimal" : "";
    throw new PretickError(`${this.#nameOf(column)} is ${JSON.stringify(cell)}, which is not a number${remedy}`);
  }

  number(row: Row, column: number): number {
    const values = row.batch.columns[column]?.values;
    if (values instanceof Float64Array) return values[row.index];
    const value = this.scalar(row, column);
    return typeof value === "number" ? value : Number(value);
  }

  finite(row: Row, column: number): number {
    const value = this.number(row, column);
    if (!Number.isFinite(value)) throw new PretickError(`${this.#nameOf(column)} has no value`);
    return value;
  }

  /** What `meanings` gives for the cell's word, whatever its case. */
  choice<T>(row: Row, column: number, meanings: Readonly<Record<string, T>>): T {
    const word = row.text(column).toLowerCase();
    if (Object.hasOwn(meanings, word)) return meanings[word];
    const expected = Object.keys(meanings).join(", ");
    throw new PretickError(`${this.#nameOf(column)} is ${JSON.stringify(row.text(column))}, not one of ${expected}`);
  }

  /** Any fault that `take` finds is reported with its line. */
  read<T>(row: Row, take: (row: Row) => T): T {
    try {
      const { length } = row;
      if (length < this.#width || (length > this.header.length && widthOf(row.cells) > this.header.length)) {
        throw new PretickError(`it has ${length} columns, not ${this.#width}`);
      }
      return take(row);
    } catch (error) {
      throw located(error, `${this.source.rowName} ${row.line}`);
    }
  }

  async forEach(take: (row: Row) => void): Promise<void> {
    for await (const batch of this.source.batches()) {
      for (let index = 0; index < batch.rows; index++) this.read(new Row(batch, index), take);
    }
  }

  /** Slower than `forEach`: for a reader that stops early, or merges tables. */
  async *rows(): AsyncGenerator<Row, void> {
    for await (const batch of this.source.batches()) {
      for (let index = 0; index < batch.rows; index++) yield new Row(batch, index);
    }
  }

  #nameOf(column: number): string {
    return this.header[column] || `column ${column + 1}`;
  }
}

/** Keeps the instruments of one file from being mixed into one book. */
export class InstrumentFilter {
  readonly #wanted: string | undefined;
  readonly #key: string;
  #first: string | number | undefined;

  /** `key` is the one under `data` that makes the choice. */
  constructor(wanted: string | undefined, key = "symbol") {
    this.#key = key;
    this.#wanted = wanted;
  }

  accepts(instrument: string | number): boolean {
    if (instrument === this.#first) return true;
    if (this.#wanted !== undefined && String(instrument) !== this.#wanted) return false;
    if (this.#first !== undefined) {
      throw new PretickError(`it holds both "${this.#first}" and "${instrument}"; choose one with data.${this.#key}`);
    }
    this.#first = instrument;
    return true;
  }
}
