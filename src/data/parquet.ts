import { asyncBufferFromFile, parquetMetadataAsync, parquetRead, parquetSchema, type SchemaElement } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { PretickError } from "../base/errors.ts";
import type { Row } from "./numbers.ts";
import type { TableSource } from "./table.ts";

/** A `Date` would drop the nanoseconds. */
function isoTime(count: bigint, perSecond: bigint): string {
  const nanos = (count * 1_000_000_000n) / perSecond;
  const fraction = ((nanos % 1_000_000_000n) + 1_000_000_000n) % 1_000_000_000n;
  const second = new Date(Number((nanos - fraction) / 1_000_000n)).toISOString().slice(0, 19);
  return `${second}.${String(fraction).padStart(9, "0")}Z`;
}

const parsers = {
  timestampFromMilliseconds: (count: bigint) => isoTime(count, 1_000n),
  timestampFromMicroseconds: (count: bigint) => isoTime(count, 1_000_000n),
  timestampFromNanoseconds: (count: bigint) => isoTime(count, 1_000_000_000n),
  dateFromDays: (days: number) => isoTime(BigInt(days) * 86_400n, 1n).slice(0, 10),
};

const PER_SECOND = { MILLIS: 1_000n, MICROS: 1_000_000n, NANOS: 1_000_000_000n };

/** The units in a second, for a column of times of day. */
function clockUnitOf({ logical_type: logical, converted_type: converted }: SchemaElement): bigint | undefined {
  if (logical?.type === "TIME") return PER_SECOND[logical.unit];
  if (converted === "TIME_MILLIS") return PER_SECOND.MILLIS;
  return converted === "TIME_MICROS" ? PER_SECOND.MICROS : undefined;
}

/** A time that was stored without a zone names none here either, so that `data.timeZone` applies to it. */
function cellReader(element: SchemaElement): (value: unknown) => string {
  const { logical_type: logical } = element;
  const perSecond = clockUnitOf(element);
  if (perSecond) {
    return (value) =>
      typeof value === "number" || typeof value === "bigint" ? isoTime(BigInt(value), perSecond).slice(11, -1) : "";
  }
  const isLocal = logical?.type === "TIMESTAMP" && !logical.isAdjustedToUTC;
  return (value) => (isLocal ? String(value ?? "").replace(/Z$/, "") : String(value ?? ""));
}

function damaged(cause: Error): never {
  throw new PretickError(`this Parquet file cannot be read: ${cause.message}`, { cause });
}

/** Holds one row group in memory at a time. */
export async function openParquet(path: string): Promise<TableSource> {
  const file = await asyncBufferFromFile(path);
  const metadata = await parquetMetadataAsync(file).catch(damaged);
  const columns = parquetSchema(metadata).children.map(({ element }) => element);
  const [header, readers] = [columns.map(({ name }) => name), columns.map(cellReader)];

  async function* rows(): AsyncGenerator<Row> {
    let line = 0;
    for (const { num_rows } of metadata.row_groups) {
      let group: unknown[][] = [];
      const onComplete = (read: unknown[][]): void => {
        group = read;
      };
      const range = { rowStart: line, rowEnd: line + Number(num_rows) };
      await parquetRead({ file, metadata, compressors, parsers, ...range, onComplete }).catch(damaged);
      for (const values of group) yield { line: ++line, cells: values.map((value, i) => readers[i](value)) };
    }
  }

  for await (const first of rows()) return { header, first, decimal: ".", rowName: "row", rows };
  throw new PretickError("it holds no rows");
}
