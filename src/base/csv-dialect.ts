import { pipeline } from "node:stream";
import { CsvError, type Options, Parser } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { PretickError } from "./errors.ts";
import { leastBy } from "./lists.ts";
import type { Scalar } from "./tensor.ts";
import { readBytes, readHead } from "./unpack.ts";

export type DecimalMark = "." | ",";

export interface Dialect {
  readonly delimiter: string;
  readonly decimal: DecimalMark;
  /** The most cells that any early row fills. Titles fill far fewer. */
  readonly width: number;
}

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
}

/** The comma comes after those that may separate numbers with decimal commas, so that they win a tie. */
const DELIMITERS = ["\t", ";", "|", ",", " "];
const HEAD_BYTES = 1 << 18;

/** A comma that cannot be grouping thousands, as the one in 1,234 might. */
const DECIMAL_COMMA = /^[+-]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,})?,\d+)(e[+-]?\d+)?$/i;

const PARSING: Options = {
  bom: true,
  trim: true,
  record_delimiter: ["\r\n", "\n", "\r"],
  relax_column_count: true,
  relax_quotes: true,
  skip_records_with_empty_values: true,
};

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** Undefined for anything but a number. Whole numbers too large for a double become bigints. */
export function parseNumber(text: string): Scalar | undefined {
  if (/^[+-]?\d{16,}$/.test(text)) return BigInt(text);
  if (DECIMAL.test(text)) return Number(text);
  if (/^[+-]?inf(inity)?$/i.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true" ? 1 : 0;
  return /^[+-]?nan$/i.test(text) ? Number.NaN : undefined;
}

export function parseCell(cell: string, decimal: DecimalMark): Scalar | undefined {
  if (decimal === "," && cell.includes(".")) return undefined;
  return parseNumber(cell.replace(decimal, ".").replace("−", "-"));
}

export const filled = (cells: readonly string[]): string[] => cells.filter((cell) => cell !== "");

export const widthOf = (cells: readonly string[]): number => cells.findLastIndex((cell) => cell !== "") + 1;

export const looksNumeric = (cell: string): boolean => (parseCell(cell, ".") ?? parseCell(cell, ",")) !== undefined;

export function isTitle({ cells }: Row, { width }: Dialect): boolean {
  return 2 * filled(cells).length <= width && !filled(cells).every(looksNumeric);
}

/** The delimiter is the one that cuts the start of the file into the most numbers. */
export async function sniffDialect(path: string, decimal?: DecimalMark): Promise<Dialect> {
  const head = await readHead(path, HEAD_BYTES);
  const readings = DELIMITERS.map((delimiter) => {
    const rows: string[][] = parseAll(head, { ...PARSING, delimiter, skip_records_with_error: true });
    return { delimiter, rows, numbers: rows.flat().filter(looksNumeric) };
  });
  const { delimiter, rows, numbers } = leastBy(readings, (reading) => -reading.numbers.length);
  return {
    delimiter,
    decimal: decimal ?? (numbers.some((cell) => DECIMAL_COMMA.test(cell)) ? "," : "."),
    width: rows.reduce((widest, row) => Math.max(widest, filled(row).length), 0),
  };
}

/** The parser's own way to number lines copies all of its state for each. */
class RowParser extends Parser {
  readonly #spaced = `${this.options.delimiter}` === " ";

  override push(record: string[] | null): boolean {
    const cells = record && this.#spaced ? filled(record) : record;
    return super.push(cells && { line: this.info.lines, cells });
  }
}

/** The rows that are not blank, in constant memory. */
export async function* readRows(path: string, { delimiter }: Dialect): AsyncGenerator<Row> {
  // An error on the way reaches the loop through the parser.
  try {
    yield* pipeline(readBytes(path), new RowParser({ ...PARSING, delimiter }), () => {});
  } catch (cause) {
    throw cause instanceof CsvError ? new PretickError(cause.message, { cause }) : cause;
  }
}
