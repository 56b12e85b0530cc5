// Writes a table in the format that its name's ending says. Ticks come in synchronous runs, so writing is synchronous too.
import { closeSync, fsyncSync, openSync, writeFileSync } from "node:fs";
import { extname } from "node:path";
import { gzipSync } from "node:zlib";
import { stringify } from "csv-stringify/sync";
import type { SchemaElement } from "hyparquet";
import { PretickError } from "../base/errors.ts";
import { ARRAY_TYPES, type DType, rawBytes, type TypedArray } from "../base/tensor.ts";
import { replaceFile } from "../runtime/files.ts";
import { formatterOf } from "./numbers.ts";

export interface TableField {
  readonly name: string;
  /** Text is a word of our own, which needs no quotes. */
  readonly type: DType | "text";
}

type ColumnValues = TypedArray | string[];
export type ByteSink = (chunk: string | Uint8Array) => void;

/** Set each column's value at `row`, then call `next()`. */
export interface TableWriter {
  readonly columns: readonly ColumnValues[];
  readonly row: number;
  next(): void;
  /** Adds the rows from `start` to `end` of some columns, each of its field's type. */
  append(source: readonly ColumnValues[], start: number, end: number): void;
}

interface BatchEncoder {
  add(columns: ColumnValues[]): void;
  finish?(): void;
}
type OpenEncoder = (fields: readonly TableField[], write: ByteSink) => Promise<BatchEncoder>;

const BATCH_VALUES = 1 << 18;
const PARQUET_TYPES: Partial<Record<TableField["type"], Pick<SchemaElement, "type" | "converted_type">>> = {
  text: { type: "BYTE_ARRAY", converted_type: "UTF8" },
  float32: { type: "FLOAT" },
  float64: { type: "DOUBLE" },
  int64: { type: "INT64" },
  uint64: { type: "INT64", converted_type: "UINT_64" },
  uint32: { type: "INT32", converted_type: "UINT_32" },
};

/** `decorate` gives what a line holds for a cell. */
function lineEncoder(write: ByteSink, ending: string, decorate: (text: string, at: number) => string): BatchEncoder {
  return {
    add(columns) {
      const formats = columns.map(formatterOf);
      let text = "";
      for (let row = 0; row < columns[0].length; row++) {
        for (let at = 0; at < columns.length; at++) text += decorate(formats[at](columns[at][row] as number), at);
        text += ending;
        if (text.length < 1 << 16) continue;
        write(text);
        text = "";
      }
      write(text);
    },
  };
}

const delimited =
  (delimiter: string): OpenEncoder =>
  async (fields, write) => {
    write(stringify([fields.map(({ name }) => name)], { delimiter, escape_formulas: true }));
    return lineEncoder(write, "\n", (text, at) => (at === 0 ? text : delimiter + text));
  };

const jsonLines: OpenEncoder = async (fields, write) => {
  const keys = fields.map(({ name }, at) => `${at === 0 ? "{" : ","}${JSON.stringify(name)}:`);
  return lineEncoder(write, "}\n", (text, at) => {
    if (fields[at].type === "text" || text.endsWith("Infinity")) return keys[at] + JSON.stringify(text);
    return keys[at] + (text === "NaN" ? "null" : text);
  });
};

const parquet: OpenEncoder = async (fields, write) => {
  const { ByteWriter, ParquetWriter } = await import("hyparquet-writer");
  const bytes = new ByteWriter();
  const leaves = fields.map(({ name, type }) => ({
    name,
    repetition_type: "REQUIRED" as const,
    type: "INT32" as const,
    ...PARQUET_TYPES[type],
  }));
  const file = new ParquetWriter({ writer: bytes, schema: [{ name: "root", num_children: fields.length }, ...leaves] });
  const flush = (): void => {
    write(new Uint8Array(bytes.buffer, 0, bytes.index));
    bytes.index = 0;
  };
  return {
    add(columns) {
      const columnData = columns.map((data, at) => ({
        name: fields[at].name,
        data: data as Float64Array,
        // Floats and times seldom repeat, and finding that out takes longer than writing them.
        encoding: /^(float|int64)/.test(fields[at].type) ? ("PLAIN" as const) : undefined,
      }));
      file.write({ columnData, rowGroupSize: columns[0].length });
      flush();
    },
    finish() {
      file.finish();
      flush();
    },
  };
};

export function joinArrays(type: DType, parts: readonly TypedArray[]): TypedArray {
  const bytes = Buffer.concat(parts.map(rawBytes));
  return new ARRAY_TYPES[type](new Uint8Array(bytes).buffer);
}

/** For a library that encodes only whole tables. */
function wholeTable(fields: readonly TableField[], finish: (columns: [string, ColumnValues][]) => void): BatchEncoder {
  const batches: ColumnValues[][] = [];
  const joined = ({ name, type }: TableField, at: number): [string, ColumnValues] => {
    const parts = batches.map((columns) => columns[at]);
    return [name, type === "text" ? (parts as string[][]).flat() : joinArrays(type, parts as TypedArray[])];
  };
  return { add: (columns) => void batches.push(columns), finish: () => finish(fields.map(joined)) };
}

const arrow: OpenEncoder = async (fields, write) => {
  const { Column, columnFromArray, tableFromArrays, tableFromColumns, tableToIPC, utf8 } = await import(
    "@uwdata/flechette"
  );
  // The library takes a column's type from its first batch, and a table without rows has none.
  const empty = ({ type }: TableField) =>
    new Column([], type === "text" ? utf8() : columnFromArray(new ARRAY_TYPES[type](1)).type);
  return wholeTable(fields, (columns) => {
    const table =
      columns[0][1].length > 0
        ? tableFromArrays(columns, { maxBatchRows: 1 << 16 })
        : tableFromColumns(fields.map((field) => [field.name, empty(field)]));
    write(tableToIPC(table, { format: "file" }) as Uint8Array);
  });
};

const npz: OpenEncoder = async (fields, write) => {
  const text = fields.find(({ type }) => type === "text");
  if (text) throw new PretickError(`.npz holds numbers, and "${text.name}" is text: write .parquet or .csv`);
  const { encodeNpz } = await import("./numpy.ts");
  return wholeTable(fields, (columns) =>
    write(encodeNpz(columns.map(([name, data]) => [name, { dims: [data.length], data: data as TypedArray }]))),
  );
};

const ENCODERS: Readonly<Record<string, OpenEncoder>> = {
  ".tsv": delimited("\t"),
  ".jsonl": jsonLines,
  ".ndjson": jsonLines,
  ".parquet": parquet,
  ".arrow": arrow,
  ".feather": arrow,
  ".npz": npz,
};

/** The ending that names a file's format, beneath that of any compression. */
export const formatEnding = (path: string): string => extname(path.toLowerCase().replace(/\.(gz|zst|zstd|zip)$/, ""));

/** The file appears whole, or stays as it was. It is compressed if its name ends in .gz. */
export function writeBytes(path: string, fill: (write: ByteSink) => Promise<void>): Promise<void> {
  const compress = /\.gz$/i.test(path);
  return replaceFile(path, async (draft) => {
    const file = openSync(draft, "w");
    try {
      await fill((chunk) => writeFileSync(file, compress ? gzipSync(chunk) : chunk));
      fsyncSync(file);
    } finally {
      closeSync(file);
    }
  });
}

function copyRows(source: ColumnValues, start: number, end: number, target: ColumnValues, at: number): void {
  if (Array.isArray(target)) for (let row = start; row < end; row++) target[at + row - start] = source[row] as string;
  else (target as Float64Array).set((source as Float64Array).subarray(start, end), at);
}

/** A name whose ending says nothing gets CSV. */
export function writeTable(
  path: string,
  fields: readonly TableField[],
  fill: (writer: TableWriter) => Promise<void>,
): Promise<void> {
  return writeBytes(path, async (write) => {
    const encoder = await (ENCODERS[formatEnding(path)] ?? delimited(","))(fields, write);
    const capacity = Math.ceil(BATCH_VALUES / fields.length);
    const columns = fields.map(({ type }): ColumnValues => (type === "text" ? [] : new ARRAY_TYPES[type](capacity)));
    const flush = (): void => {
      encoder.add(columns.map((column) => column.slice(0, writer.row)));
      writer.row = 0;
    };
    const writer = {
      columns,
      row: 0,
      next(): void {
        if (++writer.row === capacity) flush();
      },
      append(source: readonly ColumnValues[], start: number, end: number): void {
        for (let from = start; from < end; ) {
          const to = Math.min(end, from + capacity - writer.row);
          for (const [i, column] of columns.entries()) copyRows(source[i], from, to, column, writer.row);
          writer.row += to - from;
          from = to;
          if (writer.row === capacity) flush();
        }
      },
    };
    await fill(writer);
    if (writer.row > 0) flush();
    encoder.finish?.();
  });
}
