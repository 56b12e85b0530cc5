// Collects the rows that a pipeline makes in bulk, as columns, and labels them.
import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { allocateTable } from "../../runtime/native/memory.ts";
import { TABLE_COLUMNS } from "../../runtime/pipeline-manifest.ts";
import type { PipelineExecutable, PipelineMemory } from "./executable.ts";

export interface PipelineTable extends Readonly<Record<Exclude<(typeof TABLE_COLUMNS)[number], "time">, Float64Array>> {
  readonly rows: number;
  /** In nanoseconds since 1970. */
  readonly time: BigInt64Array;
  readonly features: readonly Float64Array[];
  readonly labels: readonly Float64Array[];
}

/** `process` failed at the event `index`, and took none after it. */
export class EventError extends PretickError {
  readonly index: number;
  /** The rows that the call had made until then. */
  readonly rows: PipelineTable;

  constructor(cause: Error, index: number, rows: PipelineTable) {
    super(`event ${index}: ${cause.message}`, { cause });
    this.index = index;
    this.rows = rows;
  }
}

const BUFFER_BYTES = 2 ** 30;

/** Columns share few buffers, since each large allocation costs a collection. */
function newColumns(count: number, rows: number): Float64Array[] {
  const together = Math.max(1, Math.floor(BUFFER_BYTES / (8 * rows)));
  const columns: Float64Array[] = [];
  while (columns.length < count) {
    const here = Math.min(together, count - columns.length);
    const { buffer, byteOffset } = allocateTable(8 * rows * here);
    for (const i of range(here)) columns.push(new Float64Array(buffer, byteOffset + 8 * rows * i, rows));
  }
  return columns;
}

export class TableBuilder {
  rows = 0;
  readonly #code: PipelineExecutable;
  /** Those that the code writes, and then the labels. */
  #columns: Float64Array[];
  #labelling: PipelineMemory | undefined;

  constructor(code: PipelineExecutable, expectedRows: number) {
    const { table, labels } = code.manifest;
    this.#code = code;
    this.#columns = newColumns(table.columns + labels.length, expectedRows);
  }

  /** Takes the rows that `run` has made. */
  append(memory: PipelineMemory): void {
    const { offset, stride, columns } = this.#code.manifest.table;
    const added = memory.get("tableRows");
    if (added === 0) return;
    if (this.rows + added > this.#columns[0].length) this.#grow(2 * (this.rows + added));
    for (let i = 0; i < columns; i++) this.#columns[i].set(memory.floatsAt(offset + 8 * i * stride, added), this.rows);
    this.rows += added;
    memory.set("tableRows", 0);
  }

  /** Fills the labels. Returns how many rows, from the first on, need no later row for theirs. */
  label(): number {
    const { table, features, labelBytes } = this.#code.manifest;
    const { rows } = this;
    const read = [this.#columns[0], ...this.#columns.slice(TABLE_COLUMNS.length + features.length, table.columns)];
    const written = this.#columns.slice(table.columns);
    const bytes = labelBytes + 8 * rows * (read.length + written.length);
    if (!this.#labelling || this.#labelling.bytes.length < bytes) this.#labelling = this.#code.allocate(bytes);
    const memory = this.#labelling;
    const columnAt = (i: number): Float64Array => memory.floatsAt(labelBytes + 8 * rows * i, rows);
    for (const [i, column] of read.entries()) columnAt(i).set(column.subarray(0, rows));
    memory.set("labelTable", memory.address + labelBytes);
    memory.set("labelStride", rows);
    memory.set("labelRows", rows);
    memory.call(memory.entries.label);
    for (const [i, column] of written.entries()) column.set(columnAt(read.length + i));
    return memory.get("labelledRows");
  }

  /** Views of the first rows. */
  table(rows = this.rows): PipelineTable {
    const { table, features } = this.#code.manifest;
    const columns = this.#columns.map((column) => column.subarray(0, rows));
    const [{ buffer, byteOffset }, status, bid, ask, score, side, modelEvents] = columns;
    return {
      rows,
      time: new BigInt64Array(buffer, byteOffset, rows),
      ...{ status, bid, ask, score, side, modelEvents },
      features: columns.slice(TABLE_COLUMNS.length, TABLE_COLUMNS.length + features.length),
      labels: columns.slice(table.columns),
    };
  }

  dropFirst(rows: number): void {
    for (const column of this.#columns) column.copyWithin(0, rows, this.rows);
    this.rows -= rows;
  }

  #grow(rows: number): void {
    const larger = newColumns(this.#columns.length, rows);
    for (const [i, column] of this.#columns.entries()) larger[i].set(column.subarray(0, this.rows));
    this.#columns = larger;
  }
}
