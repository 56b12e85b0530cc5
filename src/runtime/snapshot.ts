import { crc32 } from "../base/checksum.ts";
import { PretickError } from "../base/errors.ts";
import { total } from "../base/lists.ts";

/**
 * A snapshot holds what a stream was given, never what it derived, so any build of the same model can take it up.
 *
 * Version 1, little-endian: "PTKS", the version, a CRC-32 of all that follows, the number of parts, each part's length
 * (all uint32), then the parts. The first is the model's identity. Then comes one for each input of the model: the rows
 * of a window, oldest first; a state; an early input, empty if it was never set; nothing for any other.
 */
const VERSION = 1;
const MAGIC = 0x534b5450;
const FIELDS = { magic: 0, version: 4, checksum: 8, count: 12, lengths: 16 };

/** For the C library, which writes the same bytes. */
export const SNAPSHOT_FORMAT = { magic: MAGIC, version: VERSION, fields: FIELDS };

/** The size of a snapshot whose parts, after the identity, have these lengths. */
export const snapshotBytes = (identity: string, lengths: readonly number[]): number =>
  FIELDS.lengths + 4 * (lengths.length + 1) + new TextEncoder().encode(identity).length + total(lengths);

export function encodeSnapshot(identity: string, inputs: readonly Uint8Array[]): Uint8Array {
  const parts = [new TextEncoder().encode(identity), ...inputs];
  let end = FIELDS.lengths + 4 * parts.length;
  const bytes = new Uint8Array(end + total(parts.map(({ length }) => length)));
  const view = new DataView(bytes.buffer);
  for (const [i, part] of parts.entries()) {
    view.setUint32(FIELDS.lengths + 4 * i, part.length, true);
    bytes.set(part, end);
    end += part.length;
  }
  view.setUint32(FIELDS.magic, MAGIC, true);
  view.setUint32(FIELDS.version, VERSION, true);
  view.setUint32(FIELDS.count, parts.length, true);
  view.setUint32(FIELDS.checksum, crc32(bytes.subarray(FIELDS.count)), true);
  return bytes;
}

export function decodeSnapshot(identity: string, bytes: unknown): Uint8Array[] {
  const view =
    bytes instanceof Uint8Array && bytes.length >= FIELDS.lengths
      ? new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
      : undefined;
  if (!(bytes instanceof Uint8Array) || view?.getUint32(FIELDS.magic, true) !== MAGIC)
    throw new PretickError("restore() takes the bytes that snapshot() returned");
  const version = view.getUint32(FIELDS.version, true);
  if (version !== VERSION)
    throw new PretickError(`this snapshot has format ${version}, and this Pretick reads format ${VERSION}: upgrade it`);
  const count = view.getUint32(FIELDS.count, true);
  let end = FIELDS.lengths + 4 * count;
  if (end > bytes.length || view.getUint32(FIELDS.checksum, true) !== crc32(bytes.subarray(FIELDS.count)))
    throw new PretickError("this snapshot is damaged or cut short");
  const [owner, ...inputs] = Array.from({ length: count }, (_, i) => {
    const start = end;
    end += view.getUint32(FIELDS.lengths + 4 * i, true);
    return bytes.subarray(start, end);
  });
  if (new TextDecoder().decode(owner) !== identity)
    throw new PretickError("this snapshot is of another model, or of other shapes, windows or states");
  return inputs;
}
