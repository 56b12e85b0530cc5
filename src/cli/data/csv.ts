import { stringify } from "csv-stringify/sync";
import { PretickError } from "../../base/errors.ts";
import { range, total } from "../../base/lists.ts";
import { formatShape, type Scalar, sizeOf } from "../../base/tensor.ts";
import {
  type DecimalMark,
  type Dialect,
  filled,
  isTitle,
  looksNumeric,
  parseCell,
  type Row,
  readRows,
  sniffDialect,
  widthOf,
} from "../../data/numbers.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import type { Arrays } from "../../runtime/ports.ts";
import { show } from "../../runtime/values.ts";
import { formatElements } from "./json.ts";
import { columnNames, type Sample } from "./sample.ts";

export interface CsvOptions {
  /** Headings, numbers from 1, or ranges of numbers. */
  readonly columns?: readonly string[];
  readonly decimal?: DecimalMark;
  /** Whether the first full row is a header. By default, it is if it holds no number. */
  readonly header?: boolean;
  /** Whether a header may name just some of the tensors. */
  readonly partial?: boolean;
  /** The file of the model that the tensors feed. If it lists its features, their columns are found by name. */
  readonly model?: string;
}

/** Which cells of a row feed which tensors. */
interface Layout {
  readonly tensors: readonly TensorInfo[];
  readonly columns: readonly number[];
  /** No row may fill a cell past these. */
  readonly width: number;
  readonly rowsPerSample: number;
}

function isHeader({ cells, line }: Row): boolean {
  const headings = filled(cells);
  if (headings.length > 2 && headings.every((cell, index) => cell === String(index))) {
    throw new PretickError(`line ${line} counts 0, 1, 2, ... and may be a header: say --header or --no-header`);
  }
  return !headings.some(looksNumeric);
}

export function chosenColumns(choice: string, header: readonly string[], width: number): number[] {
  if (header.includes(choice)) return [header.indexOf(choice)];
  const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(choice) ?? [];
  if (Number(first) >= 1 && Number(first) <= Number(last) && Number(last) <= width) {
    return range(Number(last)).slice(Number(first) - 1);
  }
  throw new PretickError(
    `it has no column ${show(choice)}; its ${width} columns are ${show(header.length ? header : "unnamed")}`,
  );
}

/** The `offered` columns, with those of the model's features in the model's order. */
async function inModelOrder(
  offered: readonly number[],
  header: readonly string[],
  tensors: readonly TensorInfo[],
  { model, columns: chosen }: CsvOptions,
): Promise<readonly number[]> {
  if (model === undefined || header.length === 0) return offered;
  const { featureColumns } = await import("./named-columns.ts");
  const sizes = tensors.map(({ dims }) => sizeOf(dims));
  // A row that holds a whole window has headings of its own.
  const fits = (count: number, anyNamed: boolean): boolean =>
    sizes.includes(count) || (tensors.length === 1 && (anyNamed || offered.length !== sizes[0]));
  const features = featureColumns(model, { header, columns: offered, chosen: chosen !== undefined }, fits);
  if (!features || tensors.length === 1) return features ?? offered;
  const owner = sizes.indexOf(features.length);
  const others = tensors.toSpliced(owner, 1).flatMap(columnNames);
  const rest = others.every((name) => header.includes(name))
    ? others.map((name) => header.indexOf(name))
    : offered.filter((column) => !features.includes(column));
  return rest.toSpliced(total(sizes.slice(0, owner)), 0, ...features);
}

async function layoutOf(
  first: Row,
  header: readonly string[],
  tensors: readonly TensorInfo[],
  options: CsvOptions,
): Promise<Layout> {
  const width = Math.max(widthOf(first.cells), widthOf(header));
  const positions = new Map(header.map((heading, column) => [heading, column]));
  const named = tensors.filter((tensor) => columnNames(tensor).every((name) => positions.has(name)));
  if (!options.columns && named.length >= (options.partial ? 1 : tensors.length)) {
    const columns = named.flatMap(columnNames).map((name) => positions.get(name) as number);
    return { tensors: named, columns, width, rowsPerSample: 1 };
  }
  // A column without a heading, among others that have one, is a row index or a margin.
  const offered =
    options.columns?.flatMap((choice) => chosenColumns(choice, header, width)) ??
    range(width).filter((column) => header[column] !== "");
  const columns = await inModelOrder(offered, header, tensors, options);
  const size = total(tensors.map(({ dims }) => sizeOf(dims)));
  const rowSizes = tensors.length === 1 ? tensors[0].dims.map((_, axis) => sizeOf(tensors[0].dims.slice(axis))) : [];
  if (![size, ...rowSizes].includes(columns.length)) {
    const shapes = tensors.map(({ name, dims }) => `${JSON.stringify(name)} ${formatShape(dims)}`).join(", ");
    const widths = [...new Set([size, ...rowSizes])].join(" or ");
    const remedy = columns.length > size ? "; choose them with --columns" : "";
    throw new PretickError(`line ${first.line} has ${columns.length} columns, but ${shapes} takes ${widths}${remedy}`);
  }
  return { tensors, columns, width, rowsPerSample: size / columns.length };
}

function valuesOf({ line, cells }: Row, { columns, width }: Layout, { decimal }: Dialect): Scalar[] {
  if (widthOf(cells) > width) throw new PretickError(`line ${line} has ${widthOf(cells)} columns, not ${width}`);
  return columns.map((column) => {
    const cell = cells[column] ?? "";
    const value = parseCell(cell, decimal);
    if (value !== undefined) return value;
    const place = `line ${line}, column ${column + 1}`;
    if (cell === "") throw new PretickError(`${place} is empty; write NaN for a missing value`);
    const remedy = looksNumeric(cell) ? ` with "${decimal}" as the decimal mark; name the mark with --decimal` : "";
    throw new PretickError(`${place}: ${show(cell)} is not a number${remedy}`);
  });
}

/** A row is a whole sample, or else one row of the only tensor, and then consecutive rows make a sample. */
export async function* readCsv(
  path: string,
  tensors: readonly TensorInfo[],
  options: CsvOptions,
): AsyncGenerator<Sample> {
  const dialect = await sniffDialect(path, options.decimal);
  let header: readonly string[] = [];
  let layout: Layout | undefined;
  let rows: Scalar[][] = [];
  for await (const row of readRows(path, dialect)) {
    if (!layout) {
      if (isTitle(row, dialect)) continue;
      if (options.header === undefined ? isHeader(row) : options.header && header.length === 0) {
        header = row.cells;
        continue;
      }
      layout = await layoutOf(row, header, tensors, options);
    }
    rows.push(valuesOf(row, layout, dialect));
    if (rows.length < layout.rowsPerSample) continue;
    const values = rows.length === 1 ? rows[0] : rows.flat();
    rows = [];
    yield Object.fromEntries(layout.tensors.map(({ name, dims }) => [name, values.splice(0, sizeOf(dims))]));
  }
  if (rows.length > 0) {
    throw new PretickError(`a sample takes ${layout?.rowsPerSample} rows, and the last has only ${rows.length}`);
  }
}

export async function* encodeCsv(
  tensors: readonly TensorInfo[],
  results: AsyncIterable<Arrays>,
): AsyncGenerator<string> {
  yield stringify([tensors.flatMap(columnNames)], { escape_formulas: true });
  for await (const arrays of results) yield `${tensors.flatMap(({ name }) => formatElements(arrays[name])).join()}\n`;
}
