// A series of rows for each input, as `predict` and `run` take it, and the arrays for its answers.
import { PretickError } from "../base/errors.ts";
import { ARRAY_TYPES, bytesPer, formatShape, sizeOf, type TypedArray } from "../base/tensor.ts";
import { FailedCheck, type RowColumn, type Series, type SeriesPort } from "./executable.ts";
import type { TensorInfo } from "./manifest.ts";
import { type Arrays, checkNames } from "./ports.ts";
import { copyInput, isList, show } from "./values.ts";

const isEarly = ({ role }: SeriesPort): boolean => role?.kind === "early";

function arrayOf(port: SeriesPort, values: unknown): TypedArray {
  const { name, dtype, dims } = port;
  if (!isList(values))
    throw new PretickError(`input ${JSON.stringify(name)} must be an array or a typed array, not ${show(values)}`);
  const data =
    dtype !== "bool" && values instanceof ARRAY_TYPES[dtype] ? values : new ARRAY_TYPES[dtype](values.length);
  if (data !== values) copyInput({ ...port, dims: [values.length] }, values, data);
  if (data.length % Math.max(1, sizeOf(dims)) !== 0)
    throw new PretickError(
      `a row of input ${JSON.stringify(name)} has shape ${formatShape(dims)}, and ${data.length} values are no whole number of such rows`,
    );
  return data;
}

/** Checks what a user gave to `method`. Arrays of the right type are not copied. */
export function readSeries(method: string, values: unknown, ports: readonly SeriesPort[], needsEarly: boolean): Series {
  const taken = ports.filter(({ role }) => role?.kind !== "state");
  checkNames(method, values, taken, (port) => needsEarly || !isEarly(port));
  const given = taken.flatMap((port) =>
    Object.hasOwn(values, port.name) ? { port, data: arrayOf(port, values[port.name]) } : [],
  );
  const rowsIn = ({ port, data }: (typeof given)[number]): number => data.length / sizeOf(port.dims);
  const filled = given.filter(({ port }) => sizeOf(port.dims) > 0);
  const first = filled.find(({ port }) => !isEarly(port));
  if (!first) throw new PretickError(`${method}() goes through the rows of a model's inputs, and this model has none`);
  const rows = rowsIn(first);
  const odd = filled.find((own) => rowsIn(own) !== rows && !(isEarly(own.port) && rowsIn(own) === 1));
  if (odd)
    throw new PretickError(
      `input ${JSON.stringify(first.port.name)} has ${rows} rows, but input ${JSON.stringify(odd.port.name)} has ${rowsIn(odd)}` +
        (isEarly(odd.port) ? ": an early input has as many, or one value for all" : ""),
    );
  const columns = ports.map((port) => {
    const own = filled.find((other) => other.port === port);
    return own && { ...own, step: rowsIn(own) === 1 && isEarly(port) ? 0 : sizeOf(port.dims) };
  });
  return { rows, columns };
}

export const stepBytesOf = ({ port, step }: RowColumn): number => step * bytesPer(port.dtype);

/** The values of one row, for the early inputs or for the others. */
export function rowOf({ columns }: Series, row: number, early: boolean): Arrays {
  const wanted = columns.flatMap((column) => (column && isEarly(column.port) === early ? column : []));
  return Object.fromEntries(
    wanted.map(({ port, data, step }) => [port.name, data.subarray(row * step, row * step + sizeOf(port.dims))]),
  );
}

export function allocateAnswers<Data extends TypedArray>(outputs: readonly TensorInfo[], count: number): Arrays<Data> {
  return Object.fromEntries(
    outputs.map(({ name, dtype, dims }) => [name, new ARRAY_TYPES[dtype](count * sizeOf(dims)) as Data]),
  );
}

export function storeAnswer(answers: Arrays, index: number, outputs: Arrays): void {
  for (const [name, values] of Object.entries(outputs)) answers[name].set(values as never, index * values.length);
}

/** The same error, saying at which row of a series it came. */
export function atRow(error: unknown, row: number): unknown {
  if (!(error instanceof FailedCheck)) return error;
  error.row = row;
  error.message = `at row ${row} (from 0): ${error.message}`;
  return error;
}
