// Reads a zip archive by its directory, one entry at a time and in constant memory.
import { createReadStream, statSync } from "node:fs";
import { pipeline } from "node:stream";
import { crc32, createInflateRaw } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import { wholeOf } from "./whole.ts";

export interface ZipEntry {
  readonly name: string;
  readonly method: number;
  readonly isEncrypted: boolean;
  readonly checksum: number;
  readonly packedBytes: number;
  readonly offset: number;
}

const METHOD = { stored: 0, deflated: 8 };
/** The directory's end, the longest comment after it, and the two records of ZIP64 before it. */
const TAIL_BYTES = 22 + 0xffff + 76;
const MAX_DIRECTORY_BYTES = 1 << 26;
/** A 32-bit field with this value is given in 64 bits elsewhere. */
const WIDER = 0xffffffff;
const ZIP64_EXTRA = 1;
const CHUNK_BYTES = 1 << 16;

const readPart = (path: string, start: number, length: number): Promise<Buffer> =>
  wholeOf(createReadStream(path, { start, end: start + Math.max(length, 1) - 1 }));

const wideAt = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at));

async function readDirectory(path: string): Promise<Buffer> {
  const tail = await readPart(path, Math.max(0, statSync(path).size - TAIL_BYTES), TAIL_BYTES);
  const end = tail.lastIndexOf("PK\x05\x06");
  if (end < 0) throw new Error("the zip archive has no directory");
  const isWide = end >= 76 && tail.toString("latin1", end - 76, end - 72) === "PK\x06\x06";
  const length = isWide ? wideAt(tail, end - 36) : tail.readUInt32LE(end + 12);
  if (length > MAX_DIRECTORY_BYTES) throw new Error("the zip archive's directory is longer than 64 MiB");
  return readPart(path, isWide ? wideAt(tail, end - 28) : tail.readUInt32LE(end + 16), length);
}

export async function zipEntries(path: string): Promise<ZipEntry[]> {
  const directory = await readDirectory(path);
  const entries: ZipEntry[] = [];
  for (let at = 0; directory.toString("latin1", at, at + 4) === "PK\x01\x02"; ) {
    const nameEnd = at + 46 + directory.readUInt16LE(at + 28);
    const extraEnd = nameEnd + directory.readUInt16LE(at + 30);
    let extra = nameEnd;
    while (extra + 4 <= extraEnd && directory.readUInt16LE(extra) !== ZIP64_EXTRA) {
      extra += 4 + directory.readUInt16LE(extra + 2);
    }
    let widened = 0;
    const [, packedBytes, offset] = [24, 20, 42]
      .map((field) => directory.readUInt32LE(at + field))
      .map((value) => (value === WIDER ? wideAt(directory, extra + 4 + 8 * widened++) : value));
    entries.push({
      name: directory.toString("utf8", at + 46, nameEnd),
      method: directory.readUInt16LE(at + 10),
      isEncrypted: (directory.readUInt16LE(at + 8) & 1) !== 0,
      checksum: directory.readUInt32LE(at + 16),
      packedBytes,
      offset,
    });
    at = extraEnd + directory.readUInt16LE(at + 32);
  }
  return entries;
}

export async function* readZipEntry(path: string, entry: ZipEntry): AsyncGenerator<Buffer> {
  if (entry.isEncrypted || !Object.values(METHOD).includes(entry.method)) {
    throw new PretickError(`${entry.name} has a password, or is packed by another method than deflate; unpack it`);
  }
  if (entry.packedBytes === 0) return;
  const header = await readPart(path, entry.offset, 30);
  const start = entry.offset + 30 + header.readUInt16LE(26) + header.readUInt16LE(28);
  const file = createReadStream(path, { start, end: start + entry.packedBytes - 1, highWaterMark: CHUNK_BYTES });
  let checksum = 0;
  try {
    const isStored = entry.method === METHOD.stored;
    for await (const chunk of isStored
      ? file
      : pipeline(file, createInflateRaw({ chunkSize: CHUNK_BYTES }), () => {})) {
      checksum = crc32(chunk, checksum);
      yield chunk;
    }
  } finally {
    file.destroy();
  }
  if (checksum !== entry.checksum) throw new Error("its checksum does not match");
}
