import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import { isZstd, unzstd } from "./zstd.ts";

const CHUNK_BYTES = 1 << 18;
const GZIP = "1f8b";
const ZIP = "504b0304";

/** A file's content in constant memory, unpacked if it is gzip or Zstandard. */
export async function* readBytes(path: string): AsyncGenerator<Buffer> {
  const head = await buffer(createReadStream(path, { end: 3 }));
  const magic = head.toString("hex");
  if (magic === ZIP) throw new PretickError("it is a zip archive or a workbook; unpack it, or save it as CSV");
  const file = createReadStream(path, { highWaterMark: CHUNK_BYTES });
  try {
    // An error on the way reaches the reader through the last stream.
    if (magic.startsWith(GZIP)) yield* pipeline(file, createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
    else yield* isZstd(head) ? unzstd(file) : file;
  } catch (cause) {
    throw new PretickError(`it is damaged or cut short: ${(cause as Error).message}`, { cause });
  }
}

export async function readHead(path: string, length: number): Promise<Buffer> {
  let head = Buffer.alloc(0);
  for await (const chunk of readBytes(path)) {
    head = Buffer.concat([head, chunk]);
    if (head.length >= length) break;
  }
  return head.subarray(0, length);
}
