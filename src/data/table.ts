import { PretickError } from "../base/errors.ts";
import {
  type DecimalMark,
  isTitle,
  looksLikeAmount,
  looksNumeric,
  parseAmount,
  parseCell,
  type Row,
  readRows,
  sniffDialect,
  widthOf,
} from "./numbers.ts";
import { located } from "./place.ts";
import type { BarStamp, ROLES } from "./series/layouts.ts";
import { looksLikeTime, type TimeOptions } from "./time.ts";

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

export interface TableSource {
  /** Empty if the file has none. */
  readonly header: readonly string[];
  readonly first: Row;
  readonly decimal: DecimalMark;
  /** Whether 1,234 is known to be a whole number. */
  readonly grouped?: boolean;
  readonly rowName: "line" | "row";
  /** The rows of data, afresh at each call. */
  rows(): AsyncIterable<Row>;
}

const MISSING = /^(|null|none|n\/?a|#n\/a|-)$/i;
const normalized = (heading: string): string =>
  heading
    .toLowerCase()
    .replace(/^<|>$/g, "")
    .replace(/[\s_]+/g, "_");

/** Rows of text with headings, from a CSV or Parquet file. */
export class Table {
  readonly source: TableSource;
  readonly header: readonly string[];
  readonly #width: number;

  constructor(source: TableSource, header = source.header) {
    this.source = source;
    this.header = header;
    this.#width = widthOf(header);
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

  /** NaN for a missing value. */
  number(cells: readonly string[], column: number): number {
    const cell = cells[column];
    const { decimal, grouped = false } = this.source;
    const value = MISSING.test(cell) ? Number.NaN : (parseCell(cell, decimal) ?? parseAmount(cell, decimal, grouped));
    if (value !== undefined) return Number(value);
    const remedy = looksLikeAmount(cell) ? "; name the decimal mark with data.decimal" : "";
    throw new PretickError(`${this.#nameOf(column)} is ${JSON.stringify(cell)}, which is not a number${remedy}`);
  }

  finite(cells: readonly string[], column: number): number {
    const value = this.number(cells, column);
    if (!Number.isFinite(value)) throw new PretickError(`${this.#nameOf(column)} has no value`);
    return value;
  }

  /** What `meanings` gives for the cell's word, whatever its case. */
  choice<T>(cells: readonly string[], column: number, meanings: Readonly<Record<string, T>>): T {
    const word = cells[column].toLowerCase();
    if (Object.hasOwn(meanings, word)) return meanings[word];
    const expected = Object.keys(meanings).join(", ");
    throw new PretickError(`${this.#nameOf(column)} is ${JSON.stringify(cells[column])}, not one of ${expected}`);
  }

  /** Any fault that `take` finds is reported with its line. */
  read<T>({ line, cells }: Row, take: (cells: readonly string[]) => T): T {
    try {
      if (cells.length < this.#width || widthOf(cells) > this.header.length) {
        throw new PretickError(`it has ${cells.length} columns, not ${this.#width}`);
      }
      return take(cells);
    } catch (error) {
      throw located(error, `${this.source.rowName} ${line}`);
    }
  }

  async forEach(take: (cells: readonly string[]) => void): Promise<void> {
    for await (const row of this.source.rows()) this.read(row, take);
  }

  #nameOf(column: number): string {
    return this.header[column] || `column ${column + 1}`;
  }
}

export async function openCsv(path: string, decimal?: DecimalMark): Promise<TableSource> {
  const dialect = await sniffDialect(path, decimal);
  let header: readonly string[] = [];
  for await (const first of readRows(path, dialect)) {
    // Under the header, a row with a time is data, however few of its cells are filled.
    if (isTitle(first, dialect) && !(header.length > 0 && first.cells.some(looksLikeTime))) continue;
    if (!first.cells.some((cell) => looksNumeric(cell) || looksLikeTime(cell))) {
      // Further rows of text give units or tickers.
      if (header.length === 0) header = first.cells;
      continue;
    }
    const rows = async function* (): AsyncGenerator<Row> {
      for await (const row of readRows(path, dialect)) if (row.line >= first.line) yield row;
    };
    return { header, first, decimal: dialect.decimal, grouped: dialect.grouped, rowName: "line", rows };
  }
  throw new PretickError("it holds no rows of market data");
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
