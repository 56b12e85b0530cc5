// What every table format is read into: batches of typed columns.
import type { Scalar } from "../base/tensor.ts";
import type { DecimalMark } from "./numbers.ts";
import { type Instant, instantOfCount, parseTime, type TimeOptions, zonedInstant } from "./time.ts";

/** Null or undefined is a missing value. */
type Nullable<T> = ArrayLike<T | null | undefined>;

export interface TimeColumn {
  /** A `local` timestamp names no zone, so the user's applies to it. */
  readonly type: "utc" | "local" | "date" | "time-of-day";
  /** Counts since 1970, or since midnight. */
  readonly values: Nullable<Scalar>;
  readonly nanosPerCount: bigint;
}

export type TableColumn =
  | { readonly type: "text"; readonly values: Nullable<unknown> }
  | { readonly type: "number"; readonly values: Nullable<Scalar> }
  | TimeColumn;

export interface RowBatch {
  readonly rows: number;
  readonly columns: readonly TableColumn[];
  /** In a text file, each row's line. Elsewhere the first row's number, from 1. */
  readonly lines: readonly number[] | number;
  /** How many cells each row has, where that can vary. */
  readonly lengths?: readonly number[];
}

export interface TableSource {
  /** Empty if the file has none. */
  readonly header: readonly string[];
  readonly decimal: DecimalMark;
  /** Whether 1,234 is known to be a whole number. */
  readonly grouped?: boolean;
  readonly rowName: "line" | "row";
  /** The rows of data, afresh at each call. */
  batches(): AsyncIterable<RowBatch>;
}

export const NANOS_PER = { day: 86_400_000_000_000n, s: 1_000_000_000n, ms: 1_000_000n, us: 1_000n, ns: 1n };

/** The column that pandas adds for an index without a name. In CSV its heading is empty. */
export const headingOf = (name: string): string => (/^__index_level_\d+__$/.test(name) ? "" : name);

function instantOf(count: Scalar, { nanosPerCount }: TimeColumn): Instant {
  const total = BigInt(count) * nanosPerCount;
  const seconds = Number(total / NANOS_PER.s);
  const nanos = Number(total % NANOS_PER.s);
  return nanos < 0 ? { seconds: seconds - 1, nanos: nanos + 1e9 } : { seconds, nanos };
}

function formatTime(count: Scalar, column: TimeColumn): string {
  const { seconds, nanos } = instantOf(count, column);
  const iso = new Date(seconds * 1e3).toJSON();
  if (!iso) return `${count} (out of range)`;
  const clock = `${iso.slice(11, 19)}.${String(nanos).padStart(9, "0")}`;
  if (column.type === "time-of-day") return clock;
  return column.type === "date" ? iso.slice(0, 10) : `${iso.slice(0, 11)}${clock}${column.type === "utc" ? "Z" : ""}`;
}

/** A view of one row of a batch. */
export class Row {
  readonly batch: RowBatch;
  readonly index: number;

  constructor(batch: RowBatch, index: number) {
    this.batch = batch;
    this.index = index;
  }

  get line(): number {
    const { lines } = this.batch;
    return typeof lines === "number" ? lines + this.index : lines[this.index];
  }

  get length(): number {
    return this.batch.lengths?.[this.index] ?? this.batch.columns.length;
  }

  /** Every cell as text, for recognising a layout. */
  get cells(): string[] {
    return Array.from({ length: this.length }, (_, column) => this.text(column));
  }

  /** Empty for a missing value. */
  text(at: number): string {
    const column: TableColumn | undefined = this.batch.columns[at];
    const value = column?.values[this.index];
    if (!column || value === null || value === undefined) return "";
    if (column.type === "text" || column.type === "number") return typeof value === "string" ? value : String(value);
    return formatTime(value as Scalar, column);
  }

  time(at: number, options?: TimeOptions): Instant {
    const column = this.batch.columns[at];
    const count = column.type === "text" || column.type === "time-of-day" ? null : column.values[this.index];
    if (count === null || count === undefined) return parseTime(this.text(at), options);
    if (column.type === "number") return instantOfCount(count) ?? parseTime(this.text(at), options);
    const time = instantOf(count, column as TimeColumn);
    return column.type !== "utc" && options?.timeZone ? zonedInstant(time, options.timeZone) : time;
  }
}
