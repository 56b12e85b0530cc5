// Numbers as text: reading them as people and programs spell them, and writing them.
import type { Scalar } from "../base/tensor.ts";

export type DecimalMark = "." | ",";

const CURRENCY_SIGN = /^([+-]?)\p{Sc}\s?|\s?\p{Sc}$/u;
/** Numbers with their thousands grouped, by their decimal mark. */
const GROUPED = {
  ".": /^[+-]?[1-9]\d{0,2}([,'’\u00a0\u202f ])\d{3}(\1\d{3})*(\.\d+)?$/,
  ",": /^[+-]?[1-9]\d{0,2}([.'’\u00a0\u202f ])\d{3}(\1\d{3})*(,\d+)?$/,
};
/** The mark in 1,234 or 1.234 may be either kind. */
const AMBIGUOUS = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;

const MISSING = /^(|null|none|n\/?a|#n\/a|-)$/i;
const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));

export const isMissing = (cell: string): boolean => MISSING.test(cell);

/** The usual cell, of at most 15 digits: they and the power of ten are exact, so one division rounds correctly. */
function parseShortDecimal(cell: string, mark: number): number | undefined {
  const start = cell.charCodeAt(0) === 45 ? 1 : 0;
  let digits = 0;
  let point = -1;
  if (cell.length > 15 + start) return undefined;
  for (let at = start; at < cell.length; at++) {
    const code = cell.charCodeAt(at);
    if (code >= 48 && code <= 57) digits = 10 * digits + (code - 48);
    else if (code === mark && point < 0) point = at;
    else return undefined;
  }
  if (cell.length === start + (point < 0 ? 0 : 1)) return undefined;
  const value = point < 0 ? digits : digits / POWERS_OF_TEN[cell.length - 1 - point];
  return start ? -value : value;
}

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
  const short = parseShortDecimal(cell, decimal.charCodeAt(0));
  if (short !== undefined) return short;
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
  (parseCell(cell, ".") ?? parseAmount(cell, ".", true) ?? parseAmount(cell, ",", true)) !== undefined;

export const filled = (cells: readonly string[]): string[] => cells.filter((cell) => cell !== "");

export const widthOf = (cells: readonly string[]): number => cells.findLastIndex((cell) => cell !== "") + 1;

export const looksNumeric = (cell: string): boolean => (parseCell(cell, ".") ?? parseCell(cell, ",")) !== undefined;

/** The mark that most numbers need, so that a stray list such as "1,81" is outvoted. */
export function marksOf(numbers: readonly string[], stated?: DecimalMark): { decimal: DecimalMark; grouped: boolean } {
  const clear = numbers.map((cell) => cell.replace(CURRENCY_SIGN, "$1")).filter((cell) => !AMBIGUOUS.test(cell));
  const unreadWith = (mark: DecimalMark): number =>
    clear.filter((cell) => (parseCell(cell, mark) ?? parseAmount(cell, mark, false)) === undefined).length;
  const decimal = stated ?? (unreadWith(".") > 0 && unreadWith(",") < unreadWith(".") ? "," : ".");
  const other = decimal === "." ? "," : ".";
  return { decimal, grouped: stated !== undefined || clear.some((cell) => GROUPED[decimal].exec(cell)?.[1] === other) };
}

/** Few digits that read back as the same float32: 0.1, not 0.10000000149011612. */
function formatFloat32(value: number): string {
  const size = Math.abs(value);
  const exponent = Math.floor(Math.log10(size));
  for (let digits = 6; digits <= 9; digits++) {
    const scale = POWERS_OF_TEN[digits - 1 - exponent];
    const rounded = scale ? Math.round(size * scale) / scale : Number(size.toPrecision(digits));
    if (Math.fround(rounded) === size) return String(value < 0 ? -rounded : rounded);
  }
  return String(value);
}

/** How to write the elements of an array. */
export const formatterOf = (values: ArrayLike<unknown>): ((value: number) => string) =>
  values instanceof Float32Array ? formatFloat32 : String;
