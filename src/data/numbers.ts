import { pipeline } from "node:stream";
import { CsvError, type Options, Parser } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { PretickError } from "../base/errors.ts";
import { leastBy } from "../base/lists.ts";
import type { Scalar } from "../base/tensor.ts";
import { readBytes, readHead } from "./unpack.ts";

export type DecimalMark = "." | ",";

export interface Dialect {
  readonly delimiter: string;
  readonly decimal: DecimalMark;
  /** Whether the other mark is known to group thousands, so that 1,234 is a whole number. */
  readonly grouped: boolean;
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

const CURRENCY_SIGN = /^([+-]?)\p{Sc}\s?|\s?\p{Sc}$/u;
/** Numbers with their thousands grouped, by their decimal mark. */
const GROUPED = {
  ".": /^[+-]?[1-9]\d{0,2}([,'’\u00a0\u202f ])\d{3}(\1\d{3})*(\.\d+)?$/,
  ",": /^[+-]?[1-9]\d{0,2}([.'’\u00a0\u202f ])\d{3}(\1\d{3})*(,\d+)?$/,
};
/** The mark in 1,234 or 1.234 may be either kind. */
const AMBIGUOUS = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;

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

/** A number as it is shown to people, with a currency sign or grouped thousands. */
export function parseAmount(cell: string, decimal: DecimalMark, grouped: boolean): Scalar | undefined {
  const text = cell.replace(CURRENCY_SIGN, "$1");
  const separator = GROUPED[decimal].exec(text)?.[1];
  if (separator === undefined) return parseCell(text, decimal);
  return grouped || !AMBIGUOUS.test(text) ? parseCell(text.replaceAll(separator, ""), decimal) : undefined;
}

export const looksLikeAmount = (cell: string): boolean =>
  (parseAmount(cell, ".", true) ?? parseAmount(cell, ",", true)) !== undefined;

export const filled = (cells: readonly string[]): string[] => cells.filter((cell) => cell !== "");

export const widthOf = (cells: readonly string[]): number => cells.findLastIndex((cell) => cell !== "") + 1;

export const looksNumeric = (cell: string): boolean => (parseCell(cell, ".") ?? parseCell(cell, ",")) !== undefined;

export function isTitle({ cells }: Row, { width }: Dialect): boolean {
  return 2 * filled(cells).length <= width && !filled(cells).every(looksNumeric);
}

/** The mark that most numbers need, so that a stray list such as "1,81" is outvoted. */
function marksOf(numbers: readonly string[], stated?: DecimalMark): Pick<Dialect, "decimal" | "grouped"> {
  const clear = numbers.map((cell) => cell.replace(CURRENCY_SIGN, "$1")).filter((cell) => !AMBIGUOUS.test(cell));
  const unreadWith = (mark: DecimalMark): number =>
    clear.filter((cell) => parseAmount(cell, mark, false) === undefined).length;
  const decimal = stated ?? (unreadWith(",") < unreadWith(".") ? "," : ".");
  const other = decimal === "." ? "," : ".";
  return { decimal, grouped: stated !== undefined || clear.some((cell) => GROUPED[decimal].exec(cell)?.[1] === other) };
}

/** The delimiter is the one that cuts the start of the file into the most numbers. */
export async function sniffDialect(path: string, decimal?: DecimalMark): Promise<Dialect> {
  const head = await readHead(path, HEAD_BYTES);
  const readings = DELIMITERS.map((delimiter) => {
    const rows: string[][] = parseAll(head, { ...PARSING, delimiter, skip_records_with_error: true });
    return { delimiter, rows, numbers: rows.flat().filter(looksLikeAmount) };
  });
  const { delimiter, rows, numbers } = leastBy(readings, (reading) => -reading.numbers.length);
  return {
    delimiter,
    ...marksOf(numbers, decimal),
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
