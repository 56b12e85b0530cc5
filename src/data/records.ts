// Reads NumPy's structured arrays, and plain matrices, a block of rows at a time.
import { PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { type Shape, sizeOf } from "../base/tensor.ts";
import { NANOS_PER, type RowBatch, type TableColumn, type TableSource } from "./batch.ts";

/** A field of each record. Its type is NumPy's, such as `<f8`. */
interface RecordField {
  readonly name: string;
  readonly type: string;
  readonly offset: number;
}

interface RecordLayout {
  readonly fields: readonly RecordField[];
  readonly recordBytes: number;
  readonly rows: number;
  /** Where the first record starts. */
  readonly start: number;
}

type NumberGetter = (view: DataView, at: number, little: boolean) => number;

const NUMBERS: Readonly<Record<string, NumberGetter>> = {
  b1: (view, at) => view.getUint8(at),
  u1: (view, at) => view.getUint8(at),
  i1: (view, at) => view.getInt8(at),
  u2: (view, at, little) => view.getUint16(at, little),
  i2: (view, at, little) => view.getInt16(at, little),
  u4: (view, at, little) => view.getUint32(at, little),
  i4: (view, at, little) => view.getInt32(at, little),
  f4: (view, at, little) => view.getFloat32(at, little),
  f8: (view, at, little) => view.getFloat64(at, little),
};
const TIME_UNITS: Readonly<Record<string, bigint>> = { ...NANOS_PER, D: NANOS_PER.day, m: 60n * NANOS_PER.s };
const NOT_A_TIME = -(2n ** 63n);
const OTHER_TYPES = /^([iu]8|[SUV]\d+|M8\[(D|m|s|ms|us|ns)\])$/;
const FIELD = /\('([^']*)', '([<>|][^']+)'(, \([^)]*\))?\)/g;
/** NumPy's own limit is 10,000. */
const MAX_HEADER_BYTES = 1 << 20;
const MAX_ROW_BYTES = 1 << 20;

const bytesOf = (type: string): number => Number.parseInt(type.slice(2), 10) * (type[1] === "U" ? 4 : 1);

interface Header {
  readonly text: string;
  readonly dims: readonly number[];
  /** Where the data starts. */
  readonly start: number;
}

async function headerOf(chunks: AsyncIterable<Buffer>): Promise<Header> {
  let head = Buffer.alloc(0);
  for await (const chunk of chunks) {
    head = Buffer.concat([head, chunk]);
    if (head.length < 12) continue;
    const [from, length] = head[6] === 1 ? [10, head.readUInt16LE(8)] : [12, head.readUInt32LE(8)];
    if (length > MAX_HEADER_BYTES) throw new PretickError("its array's header is longer than 1 MiB");
    if (head.length < from + length) continue;
    // Writers other than NumPy space it differently.
    const text = head.toString("utf8", from, from + length).replace(/('(descr|fortran_order|shape)':)\s*/g, "$1 ");
    const dims = (/'shape': \(([^)]*)\)/.exec(text)?.[1].match(/\d+/g) ?? []).map(Number);
    return { text, dims, start: from + length };
  }
  throw new PretickError("it is cut short in its array's header");
}

/** The names and types of a row's values. Undefined for an array that is not stored row by row. */
function typesOf(header: string, dims: readonly number[], name: string): string[][] | undefined {
  const [, plain, structured] = /'descr': (?:'([^']+)'|(\[.*\]))/.exec(header) ?? [];
  if (structured === undefined) {
    const isMatrix = dims.length === 2 && dims[1] > 1 && dims[1] <= 0xffff && header.includes("'fortran_order': False");
    return isMatrix && /^.[iuf][48]$/.test(plain) ? range(dims[1]).map((at) => [`${name}[${at}]`, plain]) : undefined;
  }
  if (dims.length !== 1 || structured.replace(FIELD, "").replace(/[, ]/g, "") !== "[]") {
    throw new PretickError("its records are nested, or lie along several axes; save one flat record for each row");
  }
  return [...structured.matchAll(FIELD)].map(([, field, type, shape]) => {
    if (!shape && (Object.hasOwn(NUMBERS, type.slice(1)) || OTHER_TYPES.test(type.slice(1)))) return [field, type];
    throw new PretickError(
      `its field "${field}" has type ${type}${shape ?? ""}; save a number, a time or a fixed string`,
    );
  });
}

function textAt(bytes: Buffer, at: number, type: string): string {
  const field = bytes.subarray(at, at + bytesOf(type));
  if (type[1] === "S") return field.toString().replace(/\0+$/, "");
  const points = range(field.length / 4).map((i) => field[type[0] === ">" ? "readUInt32BE" : "readUInt32LE"](4 * i));
  return String.fromCodePoint(...points.filter((point) => point > 0 && point <= 0x10ffff));
}

function columnOf(bytes: Buffer, rows: number, stride: number, { type, offset }: RecordField): TableColumn {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const little = type[0] !== ">";
  const get: NumberGetter | undefined = NUMBERS[type.slice(1)];
  if (get) {
    const values = new Float64Array(rows);
    for (let row = 0; row < rows; row++) values[row] = get(view, row * stride + offset, little);
    return { type: "number", values };
  }
  if (type[1] === "S" || type[1] === "U") {
    return { type: "text", values: range(rows).map((row) => textAt(bytes, row * stride + offset, type)) };
  }
  const counts = new BigInt64Array(rows);
  for (let row = 0; row < rows; row++) counts[row] = view.getBigInt64(row * stride + offset, little);
  if (type[1] !== "M") return { type: "number", values: type[1] === "u" ? new BigUint64Array(counts.buffer) : counts };
  const unit = type.slice(4, -1);
  const values = Array.from(counts, (count) => (count === NOT_A_TIME ? null : count));
  return { type: unit === "D" ? "date" : "local", values, nanosPerCount: TIME_UNITS[unit] };
}

/** Whole records, as they arrive. `done` counts those before them. */
async function* blocksOf(
  chunks: AsyncIterable<Buffer>,
  layout: Omit<RecordLayout, "fields">,
): AsyncGenerator<{ bytes: Buffer; rows: number; done: number }> {
  const { recordBytes } = layout;
  let toSkip = layout.start;
  let done = 0;
  let bytes = Buffer.alloc(0);
  for await (const chunk of chunks) {
    if (done === layout.rows) continue;
    bytes = Buffer.concat([bytes, chunk.subarray(toSkip)]);
    toSkip = Math.max(0, toSkip - chunk.length);
    const rows = Math.min(Math.floor(bytes.length / recordBytes), layout.rows - done);
    if (rows === 0) continue;
    yield { bytes, rows, done };
    done += rows;
    bytes = bytes.subarray(rows * recordBytes);
  }
  if (done < layout.rows) throw new PretickError(`it is cut short after ${done} of its ${layout.rows} rows`);
}

async function* batchesOf(chunks: AsyncIterable<Buffer>, layout: RecordLayout): AsyncGenerator<RowBatch> {
  const { fields, recordBytes } = layout;
  for await (const { bytes, rows, done } of blocksOf(chunks, layout))
    yield { rows, columns: fields.map((field) => columnOf(bytes, rows, recordBytes, field)), lines: done + 1 };
}

export interface FloatRows {
  readonly dims: Shape;
  /** Stretches of the first axis. */
  blocks(): AsyncIterable<{ dims: Shape; data: Float32Array | Float64Array }>;
}

/** An array of floats that is stored row by row, in rows short enough to arrive whole. Undefined for any other. */
export async function openFloatRows(read: () => AsyncIterable<Buffer>): Promise<FloatRows | undefined> {
  const { text, dims, start } = await headerOf(read());
  const [, width] = (text.includes("'fortran_order': False") && /'descr': '<f([48])'/.exec(text)) || [];
  const recordBytes = Number(width) * sizeOf(dims.slice(1));
  if (dims.length === 0 || !(recordBytes > 0 && recordBytes <= MAX_ROW_BYTES)) return undefined;
  const Floats = width === "4" ? Float32Array : Float64Array;
  async function* blocks(): ReturnType<FloatRows["blocks"]> {
    for await (const { bytes, rows } of blocksOf(read(), { recordBytes, rows: dims[0], start }))
      yield {
        dims: dims.with(0, rows),
        data: new Floats(new Uint8Array(bytes.subarray(0, rows * recordBytes)).buffer),
      };
  }
  return { dims, blocks };
}

/** Undefined for any other array. `read` gives the bytes of a .npy file, and `name` heads a matrix's columns. */
export async function openRecords(read: () => AsyncIterable<Buffer>, name?: string): Promise<TableSource | undefined> {
  const { text, dims, start } = await headerOf(read());
  const types = typesOf(text, dims, name ?? "");
  if (!types) return undefined;
  const fields: RecordField[] = [];
  let recordBytes = 0;
  for (const [field, type] of types) {
    if (type[1] !== "V") fields.push({ name: field, type, offset: recordBytes });
    recordBytes += bytesOf(type);
  }
  if (recordBytes === 0) throw new PretickError("its records are empty");
  const header = name === undefined && dims.length === 2 ? [] : fields.map((field) => field.name);
  const batches = (): AsyncIterable<RowBatch> => batchesOf(read(), { fields, recordBytes, rows: dims[0], start });
  return { header, decimal: ".", rowName: "row", batches };
}
