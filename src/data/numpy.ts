import { unzipSync, zipSync } from "fflate";
import { dump, parse } from "npyjs";
import { PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { formatShape, type Shape, sizeOf, type TypedArray } from "../base/tensor.ts";
import { reading } from "../runtime/files.ts";
import type { TableColumn, TableSource } from "./batch.ts";
import { type FloatRows, openFloatRows, openRecords } from "./records.ts";
import { isNpz, npzEntries, readBytes, readBytesInPlace, readHead, readWhole } from "./unpack.ts";

/** Row-major. */
export interface NumpyArray {
  readonly dims: Shape;
  readonly data: TypedArray;
}

/** What numpy.savez calls an array that was given no name. */
export const UNNAMED = "arr_0";
const MAGIC = Buffer.from("\x93NUMPY", "latin1");

/** Where the element at a row-major `index` lies in a column-major array, as pandas tends to save. */
function columnMajorIndex(index: number, dims: Shape): number {
  let position = 0;
  for (let axis = dims.length - 1, rest = index; axis >= 0; rest = Math.floor(rest / dims[axis--])) {
    position = position * dims[axis] + (rest % dims[axis]);
  }
  return position;
}

function gather(data: TypedArray, length: number, indexOf: (index: number) => number): TypedArray {
  const gathered = data.slice(0, length);
  for (let i = 0; i < length; i++) gathered[i] = data[indexOf(i)];
  return gathered;
}

function parseArray(bytes: Uint8Array): NumpyArray {
  const { data: stored, shape, dtype, fortranOrder } = reading("an array", () => parse(new Uint8Array(bytes).buffer));
  if (!/^[biuf]/.test(dtype)) throw new PretickError(`an array of type ${dtype} does not hold real numbers`);
  const data = dtype === "b1" ? Uint8Array.from(stored as Uint8Array) : (stored as TypedArray);
  if (data.length !== sizeOf(shape)) {
    throw new PretickError(
      `an array of shape ${formatShape(shape)} holds ${data.length} values: is the file cut short?`,
    );
  }
  return { dims: shape, data: fortranOrder ? gather(data, data.length, (i) => columnMajorIndex(i, shape)) : data };
}

/** The arrays of a .npz file by name, or the one of a .npy file as `UNNAMED`. */
export async function readNumpy(path: string): Promise<Map<string, NumpyArray>> {
  const bytes = await readWhole(path);
  if (!isNpz(bytes)) return new Map([[UNNAMED, parseArray(bytes)]]);
  const files = Object.entries(reading("its arrays", () => unzipSync(bytes)));
  return new Map(files.map(([file, content]) => [file.replace(/\.npy$/, ""), parseArray(content)]));
}

/** A .npy file of floats, which need not be held whole. */
export async function openNumpyRows(path: string): Promise<FloatRows | undefined> {
  const head = await readHead(path, MAGIC.length);
  return head.equals(MAGIC) ? openFloatRows(() => readBytesInPlace(path)) : undefined;
}

export const encodeNpy = ({ data, dims }: NumpyArray): Uint8Array => new Uint8Array(dump(data, [...dims]));

export const encodeNpz = (arrays: readonly (readonly [string, NumpyArray])[]): Uint8Array =>
  zipSync(Object.fromEntries(arrays.map(([name, array]) => [`${name}.npy`, encodeNpy(array)])), { level: 0 });

/** A file of one array whose rows lie one after another is never held whole. */
async function openByRows(path: string): Promise<TableSource | undefined> {
  if (!isNpz(await readHead(path, 1024))) return openRecords(() => readBytes(path));
  const [entry, other] = await npzEntries(path);
  if (!entry || other) return undefined;
  const name = entry.name.replace(/\.npy$/, "");
  return openRecords(() => readBytes(path, entry), name === UNNAMED ? undefined : name);
}

/** The first axis counts the rows. An array with more axes gives the columns `name[0]`, `name[1]`, ... */
export async function openNumpy(path: string): Promise<TableSource> {
  const byRows = await openByRows(path);
  if (byRows) return byRows;
  const arrays = await readNumpy(path);
  const [rows] = [...arrays.values()][0].dims;
  const header: string[] = [];
  const columns: TableColumn[] = [];
  for (const [name, { dims, data }] of arrays) {
    if (dims[0] !== rows) throw new PretickError(`"${name}" has shape ${formatShape(dims)}, and not ${rows} rows`);
    const width = sizeOf(dims.slice(1));
    for (const at of range(width)) {
      header.push(width === 1 ? name : `${name}[${at}]`);
      columns.push({ type: "number", values: width === 1 ? data : gather(data, rows, (row) => row * width + at) });
    }
  }
  const batches = async function* () {
    if (rows > 0) yield { rows, columns, lines: 1 };
  };
  return { header: arrays.size === 1 && arrays.has(UNNAMED) ? [] : header, decimal: ".", rowName: "row", batches };
}
