// Cuts the rows of a table into a model's samples.
import { PretickError } from "../../base/errors.ts";
import { range, total, unique } from "../../base/lists.ts";
import { formatShape, type Scalar, sizeOf } from "../../base/tensor.ts";
import { Row, type RowBatch } from "../../data/batch.ts";
import type { TextTableOptions } from "../../data/csv.ts";
import { filled, widthOf } from "../../data/numbers.ts";
import { openTable, type Table } from "../../data/table.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import { show } from "../../runtime/values.ts";
import { columnNames, type Sample } from "./sample.ts";

export interface CsvOptions extends TextTableOptions {
  /** Headings, numbers from 1, or ranges of numbers. */
  readonly columns?: readonly string[];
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

/** pandas heads unnamed columns 0, 1, 2, ... */
function refuseUnclearHeader({ header, first }: Table): void {
  const cells = filled(first.cells);
  if (header.length === 0 && cells.length > 2 && cells.every((cell, index) => cell === String(index))) {
    throw new PretickError(`line ${first.line} counts 0, 1, 2, ... and may be a header: say --header or --no-header`);
  }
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
  { first, header, source }: Table,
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
    const widths = unique([size, ...rowSizes]).join(" or ");
    const remedy = columns.length > size ? "; choose them with --columns" : "";
    throw new PretickError(
      `${source.rowName} ${first.line} has ${columns.length} columns, but ${shapes} takes ${widths}${remedy}`,
    );
  }
  return { tensors, columns, width, rowsPerSample: size / columns.length };
}

/**
 * A row is a whole sample, or else one row of the only tensor, and then consecutive rows make a sample. The next sample
 * overwrites the arrays.
 */
export async function* readTableSamples(
  path: string,
  tensors: readonly TensorInfo[],
  options: CsvOptions,
): AsyncGenerator<Iterable<Sample>> {
  const file = await openTable(path, options);
  if (options.header === undefined) refuseUnclearHeader(file);
  const { columns, width, rowsPerSample, tensors: fed } = await layoutOf(file, tensors, options);
  const table = file.withHeader(range(width).map((i) => file.header[i] || `column ${i + 1}`));
  // Integers stay as they were read, so that the model refuses those that its type cannot hold.
  const arrays = fed.map(({ dtype, dims }) =>
    dtype === "float32" ? new Float32Array(sizeOf(dims)) : Array<Scalar>(sizeOf(dims)).fill(0),
  );
  const sample = Object.fromEntries(fed.map(({ name }, i) => [name, arrays[i]]));
  let held = 0;

  function copy(row: Row): void {
    let at = 0;
    for (const array of arrays) {
      const count = array.length / rowsPerSample;
      for (let i = held * count; i < (held + 1) * count; i++) {
        if (Array.isArray(array)) array[i] = table.scalar(row, columns[at++]);
        else array[i] = table.number(row, columns[at++]);
      }
    }
  }

  function* samplesIn(batch: RowBatch): Generator<Sample> {
    for (let index = 0; index < batch.rows; index++) {
      table.read(new Row(batch, index), copy);
      held = (held + 1) % rowsPerSample;
      if (held === 0) yield sample;
    }
  }

  for await (const batch of table.source.batches()) yield samplesIn(batch);
  if (held > 0) throw new PretickError(`a sample takes ${rowsPerSample} rows, and the last has only ${held}`);
}
