import { type ColumnData, parquetMetadataAsync, parquetRead, parquetSchema, type SchemaTree } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { PretickError } from "../base/errors.ts";
import { headingOf, NANOS_PER, type RowBatch, type TableColumn, type TableSource } from "./batch.ts";
import { openRandomAccess } from "./unpack.ts";

const NANOS_PER_UNIT = { MILLIS: NANOS_PER.ms, MICROS: NANOS_PER.us, NANOS: NANOS_PER.ns };

const ARRAYS_BY_TYPE: Readonly<Record<string, new (length: number) => Float64Array | BigInt64Array>> = {
  FLOAT: Float64Array,
  DOUBLE: Float64Array,
  INT64: BigInt64Array,
};

/** Times stay counts, since a `Date` would drop the nanoseconds. */
const keep = <T>(count: T): T => count;
const parsers = {
  timestampFromMilliseconds: keep,
  timestampFromMicroseconds: keep,
  timestampFromNanoseconds: keep,
  dateFromDays: keep,
};

function columnOf({ element, children }: SchemaTree, values: ArrayLike<never>): TableColumn {
  const { type, logical_type: logical, converted_type: converted } = element;
  if (logical?.type === "TIMESTAMP") {
    return { type: logical.isAdjustedToUTC ? "utc" : "local", values, nanosPerCount: NANOS_PER_UNIT[logical.unit] };
  }
  if (logical?.type === "TIME") return { type: "time-of-day", values, nanosPerCount: NANOS_PER_UNIT[logical.unit] };
  if (logical?.type === "DATE" || converted === "DATE") return { type: "date", values, nanosPerCount: NANOS_PER.day };
  if (type === "INT96") return { type: "utc", values, nanosPerCount: NANOS_PER.ns };
  const [kind, unit] = converted?.split("_") ?? [];
  if (kind === "TIME" || kind === "TIMESTAMP") {
    const nanosPerCount = unit === "MILLIS" ? NANOS_PER.ms : NANOS_PER.us;
    return { type: kind === "TIME" ? "time-of-day" : "utc", values, nanosPerCount };
  }
  const isNumber = /^(INT|FLOAT|DOUBLE)/.test(type ?? "") || converted === "DECIMAL" || logical?.type === "FLOAT16";
  const isNested = children.length > 0 || element.repetition_type === "REPEATED";
  return isNumber && !isNested ? { type: "number", values } : { type: "text", values };
}

function joinPages(pages: readonly ColumnData[], rows: number, { element }: SchemaTree): ArrayLike<never> {
  const parts = pages.map(({ columnData }) => columnData as never[]);
  if (parts.reduce((sum, part) => sum + part.length, 0) !== rows) throw new Error("a column is cut short");
  // A column that may hold nulls comes as lists, even if it holds none. Typed arrays are faster to read and to collect.
  const Type = ARRAYS_BY_TYPE[element.type ?? ""];
  const fits = (part: unknown[]): boolean =>
    (element.type === "INT64" ? typeof part[0] === "bigint" : typeof part[0] === "number") &&
    (!Array.isArray(part) || !(part.includes(null) || part.includes(undefined)));
  if (!Type || element.converted_type === "UINT_64" || element.logical_type?.type === "INTEGER" || !parts.every(fits)) {
    if (parts.length === 1) return parts[0];
    return ([] as never[]).concat(...parts.map((part) => (Array.isArray(part) ? part : Array.from<never>(part))));
  }
  const whole = new Type(rows);
  let at = 0;
  for (const part of parts) {
    whole.set(part as never, at);
    at += part.length;
  }
  return whole as unknown as never[];
}

function damaged(cause: Error): never {
  throw new PretickError(`this Parquet file cannot be read: ${cause.message}`, { cause });
}

/** Each row group is a batch. */
export async function openParquet(path: string): Promise<TableSource> {
  const file = await openRandomAccess(path);
  const metadata = await parquetMetadataAsync(file).catch(damaged);
  const fields = parquetSchema(metadata).children;
  const names = fields.map(({ element }) => element.name);

  async function readGroup(rowStart: number, rows: number): Promise<RowBatch> {
    const pages = new Map(names.map((name) => [name, [] as ColumnData[]]));
    const onChunk = (page: ColumnData): void => void pages.get(page.columnName)?.push(page);
    await parquetRead({ file, metadata, compressors, parsers, rowStart, rowEnd: rowStart + rows, onChunk });
    const columns = fields.map((field, i) => columnOf(field, joinPages(pages.get(names[i]) ?? [], rows, field)));
    return { rows, columns, lines: rowStart + 1 };
  }

  // Recognising a table reads its start several times.
  let first: RowBatch | undefined;
  async function* batches(): AsyncGenerator<RowBatch> {
    let start = 0;
    for (const rows of metadata.row_groups.map(({ num_rows }) => Number(num_rows)).filter(Boolean)) {
      first ??= await readGroup(0, rows).catch(damaged);
      yield start === 0 ? first : await readGroup(start, rows).catch(damaged);
      start += rows;
    }
  }
  return { header: names.map(headingOf), decimal: ".", rowName: "row", batches };
}
