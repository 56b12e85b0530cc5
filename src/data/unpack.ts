// A file's bytes or lines, with gzip, Zstandard or zip around them removed.
import { closeSync, createReadStream, openSync, type ReadStream, readSync, statSync } from "node:fs";
import { basename } from "node:path";
import { pipeline } from "node:stream";
import { constants, createGunzip, gunzipSync } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import { wholeOf } from "./whole.ts";
import { readZipEntry, type ZipEntry, zipEntries } from "./zip.ts";
import { isZstd, unzstd } from "./zstd.ts";

export const MAX_LINE_CHARS = 1 << 26;
/** What the files of a node's recording begin with. */
export const RECORDING_SIGN = "#pretick ";
const CHUNK_BYTES = 1 << 16;
const GZIP = "1f8b";
const ZIP = "504b0304";
const ZIP_NAME_OFFSET = 30;
/** Folders, and what macOS adds to an archive. */
const NOT_DATA = /\/$|^__MACOSX\/|(^|\/)\.DS_Store$/;
const WORKBOOK_PART = /^(\[Content_Types\]\.xml$|mimetype$|_rels\/|docProps\/|xl\/)/;

/** Reads parts of a file in any order. */
export interface RandomAccess {
  readonly byteLength: number;
  slice(start: number, end?: number): Promise<ArrayBuffer>;
}

/** A .npz file is a zip archive too, but a format of its own. */
export const isNpz = (head: Buffer): boolean =>
  head.length > ZIP_NAME_OFFSET &&
  head.toString("hex", 0, 4) === ZIP &&
  head.toString("utf8", ZIP_NAME_OFFSET, ZIP_NAME_OFFSET + head.readUInt16LE(26)).endsWith(".npy");

/** The one file of data in a zip archive. A .txt file of the same name as another is a note about that one. */
async function dataEntry(path: string): Promise<ZipEntry> {
  const files = (await zipEntries(path)).filter(({ name }) => !NOT_DATA.test(name));
  if (files.some(({ name }) => WORKBOOK_PART.test(name))) throw new PretickError("it is a workbook; save it as CSV");
  const notes = new Set(files.flatMap(({ name }) => (/\.csv$/i.test(name) ? `${name.slice(0, -4)}.txt` : [])));
  const [entry, other] = files.filter(({ name }) => !notes.has(name));
  if (other) throw new PretickError(`it is a zip archive of several files, ${entry.name} and ${other.name}; unpack it`);
  if (!entry) throw new PretickError("it is a zip archive with no file in it");
  return entry;
}

function damaged(cause: unknown): PretickError {
  if (cause instanceof PretickError) return cause;
  return new PretickError(`it is damaged or cut short: ${(cause as Error).message}`, { cause });
}

/** Whether these first bytes of a file, packed or not, are those of a node's recording. */
export function beginsRecording(head: Buffer): boolean {
  try {
    const isPacked = head.toString("hex", 0, 2) === GZIP;
    const start = isPacked ? gunzipSync(head, { finishFlush: constants.Z_SYNC_FLUSH }) : head;
    return start.toString("latin1", 0, RECORDING_SIGN.length) === RECORDING_SIGN;
  } catch {
    return false;
  }
}

async function packingOf(path: string): Promise<"gzip" | "recording" | "zip" | "zstd" | undefined> {
  const head = await wholeOf(createReadStream(path, { end: 1023 }));
  const magic = head.toString("hex", 0, 4);
  if (magic.startsWith(GZIP)) return beginsRecording(head) ? "recording" : "gzip";
  if (magic === ZIP && !isNpz(head)) return "zip";
  return isZstd(head) ? "zstd" : undefined;
}

/** A file's content in constant memory, or that of one `entry` of a zip archive. */
export async function* readBytes(path: string, entry?: ZipEntry): AsyncGenerator<Buffer> {
  const packing = entry ? "zip" : await packingOf(path);
  let file: ReadStream | undefined;
  try {
    if (packing === "zip") return yield* readZipEntry(path, entry ?? (await dataEntry(path)));
    file = createReadStream(path, { highWaterMark: CHUNK_BYTES });
    // A node may be killed, or still be writing, in the middle of a block.
    const finishFlush = packing === "recording" ? constants.Z_SYNC_FLUSH : constants.Z_FINISH;
    // An error on the way reaches the reader through the last stream.
    if (packing === "gzip" || packing === "recording")
      yield* pipeline(file, createGunzip({ chunkSize: CHUNK_BYTES, finishFlush }), () => {});
    else yield* packing === "zstd" ? unzstd(file) : file;
  } catch (cause) {
    throw damaged(cause);
  } finally {
    file?.destroy();
  }
}

/** The same, but each chunk may be overwritten by the next. A plain file then makes no garbage, and blocks to be read. */
export async function* readBytesInPlace(path: string): AsyncGenerator<Buffer> {
  if (await packingOf(path)) return yield* readBytes(path);
  const chunk = Buffer.allocUnsafeSlow(CHUNK_BYTES);
  const file = openSync(path, "r");
  try {
    for (let length = readSync(file, chunk); length > 0; length = readSync(file, chunk))
      yield chunk.subarray(0, length);
  } finally {
    closeSync(file);
  }
}

/** The file's own name or, for a zip archive, that of the file in it. */
export async function contentName(path: string): Promise<string> {
  return basename((await packingOf(path)) === "zip" ? (await dataEntry(path)).name : path);
}

/** The arrays of a .npz file. One inside further packing has none that can be read alone. */
export async function npzEntries(path: string): Promise<ZipEntry[]> {
  return (await packingOf(path)) ? [] : zipEntries(path).catch((cause: unknown) => Promise.reject(damaged(cause)));
}

export const readWhole = (path: string): Promise<Buffer> => wholeOf(readBytes(path));

export async function readHead(path: string, length: number): Promise<Buffer> {
  let head = Buffer.alloc(0);
  for await (const chunk of readBytes(path)) {
    head = Buffer.concat([head, chunk]);
    if (head.length >= length) break;
  }
  return head.subarray(0, length);
}

/** A packed file cannot be read out of order, so it is held whole. */
export async function openRandomAccess(path: string): Promise<RandomAccess> {
  if (await packingOf(path)) {
    const bytes = await readWhole(path);
    return { byteLength: bytes.length, slice: async (start, end) => new Uint8Array(bytes.subarray(start, end)).buffer };
  }
  const { size } = statSync(path);
  async function slice(start: number, end = size): Promise<ArrayBuffer> {
    if (start < 0 || end > size) throw new Error("it is cut short");
    const bytes = new Uint8Array(end - start);
    const file = openSync(path, "r");
    try {
      if (readSync(file, bytes, 0, bytes.length, start) < bytes.length) throw new Error("it is cut short");
    } finally {
      closeSync(file);
    }
    return bytes.buffer;
  }
  return { byteLength: size, slice };
}

/** The text in blocks of whole lines, each of which ends in "\n". */
export async function* readLineBlocks(path: string): AsyncGenerator<string> {
  const normalized = (text: string): string => (text.includes("\r") ? text.replace(/\r\n?/g, "\n") : text);
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let rest = "";
  for await (const chunk of readBytes(path)) {
    if (chunk.length === 0) continue;
    decoder ??= new TextDecoder(chunk[0] === 0xff && chunk[1] === 0xfe ? "utf-16le" : "utf-8");
    const text = decoder.decode(chunk, { stream: true });
    // A last "\r" may be half of "\r\n".
    const end = Math.max(text.lastIndexOf("\n"), text.slice(0, -1).lastIndexOf("\r")) + 1;
    if (end > 0) yield normalized(rest + text.slice(0, end));
    rest = end > 0 ? text.slice(end) : rest + text;
    if (rest.length > MAX_LINE_CHARS)
      throw new PretickError(`a line is past the limit of ${MAX_LINE_CHARS} characters`);
  }
  rest += decoder?.decode() ?? "";
  if (rest !== "") yield normalized(`${rest}\n`);
}
