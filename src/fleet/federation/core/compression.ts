import { PretickError } from "../../../base/errors.ts";
import type { Settings } from "./settings.ts";

/** This many values share a scale, so that a layer that moved little keeps its precision beside one that moved much. */
const BLOCK = 128;

type Format = Pick<Settings, "bits" | "keep">;

/** A bitmap of the kept values if any are dropped, a scale for each block, and the values. The sender sets no length. */
function layout({ bits = 8, keep }: Format, size: number) {
  const count = Math.ceil(keep * size);
  const scalesAt = count < size ? Math.ceil(size / 8) : 0;
  const valuesAt = scalesAt + (bits === 32 ? 0 : 4 * Math.ceil(count / BLOCK));
  const width = bits / 8;
  return { count, scalesAt, valuesAt, width, levels: 2 ** (bits - 1) - 1, length: valuesAt + count * width };
}

export const compressedLength = (format: Format, size: number): number => layout(format, size).length;

/** Where the `count` largest values are, in order. */
function largest(change: Float32Array, count: number): number[] {
  const sizes = change.map(Math.abs);
  const sorted = sizes.toSorted().subarray(change.length - count);
  let ties = sorted.lastIndexOf(sorted[0]) + 1;
  return [...sizes.keys()].filter((i) => sizes[i] > sorted[0] || (sizes[i] === sorted[0] && ties-- > 0));
}

export function compress(change: Float32Array, format: Format): Buffer {
  const { count, scalesAt, valuesAt, width, levels, length } = layout(format, change.length);
  const bytes = Buffer.alloc(length);
  let values = change;
  if (count < change.length) {
    const kept = largest(change, count);
    for (const i of kept) bytes[i >> 3] |= 1 << (i & 7);
    values = Float32Array.from(kept, (i) => change[i]);
  }
  for (let start = 0; start < count; start += BLOCK) {
    const block = values.subarray(start, start + BLOCK);
    const scale = Math.max(...block.map(Math.abs));
    if (width < 4) bytes.writeFloatLE(scale, scalesAt + (4 * start) / BLOCK);
    block.forEach((value, i) => {
      const at = valuesAt + width * (start + i);
      if (width === 4) bytes.writeFloatLE(value, at);
      else bytes.writeIntLE(scale && Math.round((value / scale) * levels), at, width);
    });
  }
  return bytes;
}

export function decompress(bytes: Buffer, format: Format, size: number): Float32Array {
  const { count, scalesAt, valuesAt, width, levels, length } = layout(format, size);
  if (bytes.length !== length) throw new PretickError(`its update has ${bytes.length} bytes, not ${length}`);
  const valueAt = (i: number): number => {
    if (width === 4) return bytes.readFloatLE(valuesAt + 4 * i);
    const scale = bytes.readFloatLE(scalesAt + 4 * Math.floor(i / BLOCK));
    return (bytes.readIntLE(valuesAt + width * i, width) / levels) * scale;
  };
  const change = new Float32Array(size);
  let read = 0;
  for (let i = 0; i < size && read <= count; i++) {
    const isKept = count === size || (bytes[i >> 3] >> (i & 7)) & 1;
    if (isKept && read++ < count) change[i] = valueAt(read - 1);
  }
  if (read !== count) throw new PretickError(`the bitmap of its update does not mark exactly ${count} values`);
  return change;
}
