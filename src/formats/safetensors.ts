import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { z } from "zod";
import { PretickError } from "../base/errors.ts";
import { formatShape, type Shape, sameShape, sizeOf } from "../base/tensor.ts";
import { reading } from "../runtime/files.ts";
import { decodeHalf, FLOAT16 } from "./half-floats.ts";

/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;
const LENGTH_BYTES = 8;
const BYTES_PER = new Map(Object.entries({ F32: 4, F16: 2, BF16: 2 }));

const COUNT = z.int().nonnegative();
const HEADER = z.record(
  z.string(),
  z.object({ dtype: z.string(), shape: z.array(COUNT), data_offsets: z.tuple([COUNT, COUNT]) }),
);

interface Entry {
  readonly dtype: string;
  readonly shape: Shape;
  readonly path: string;
  readonly descriptor: number;
  readonly start: number;
  readonly bytes: number;
}

function readExactly(descriptor: number, into: Uint8Array, position: number): void {
  for (let done = 0; done < into.length; ) {
    const count = readSync(descriptor, into, done, Math.min(into.length - done, 2 ** 30), position + done);
    if (count === 0) throw new Error("it ends too soon");
    done += count;
  }
}

function readHeader(path: string, descriptor: number): [string, Entry][] {
  const { size } = fstatSync(descriptor);
  const prefix = Buffer.alloc(LENGTH_BYTES);
  readExactly(descriptor, prefix, 0);
  const length = Number(prefix.readBigUInt64LE());
  if (length > Math.min(MAX_HEADER_BYTES, size - LENGTH_BYTES))
    throw new Error(`${prefix}` === "version " ? "it is a Git LFS pointer: run git lfs pull" : "it is not safetensors");
  const text = Buffer.alloc(length);
  readExactly(descriptor, text, LENGTH_BYTES);
  const { __metadata__, ...tensors } = JSON.parse(`${text}`);
  const header = HEADER.safeParse(tensors);
  if (!header.success) throw new Error(`its header is damaged at ${header.error.issues[0].path.join(".")}`);
  return Object.entries(header.data).map(([name, { dtype, shape, data_offsets }]) => {
    const [start, end] = data_offsets.map((offset) => LENGTH_BYTES + length + offset);
    if (end > size) throw new Error(`it is cut short, at ${size} bytes`);
    return [name, { dtype, shape, path, descriptor, start, bytes: end - start }];
  });
}

let float16Table: Float32Array | undefined;

/** Widens the halves that fill the second half of `values`, in place. */
function widen(values: Float32Array, dtype: string): void {
  const { buffer, byteOffset, length } = values;
  const halves = new Uint16Array(buffer, byteOffset + 2 * length, length);
  if (dtype === "BF16") {
    const words = new Int32Array(buffer, byteOffset, length);
    for (let i = 0; i < length; i++) words[i] = halves[i] << 16;
    return;
  }
  float16Table ??= Float32Array.from({ length: 2 ** 16 }, (_, bits) => decodeHalf(bits, FLOAT16));
  for (let i = 0; i < length; i++) values[i] = float16Table[halves[i]];
}

/** The tensors of some safetensors files, which stay on disk until a part of one is asked for. */
export class Safetensors {
  readonly #entries = new Map<string, Entry>();
  readonly #descriptors: number[] = [];

  constructor(paths: readonly string[]) {
    try {
      for (const path of paths)
        reading(path, () => {
          const descriptor = openSync(path, "r");
          this.#descriptors.push(descriptor);
          for (const [name, entry] of readHeader(path, descriptor)) this.#entries.set(name, entry);
        });
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Changes whenever one of the files does. */
  get version(): string {
    const stats = this.#descriptors.map((descriptor) => fstatSync(descriptor, { bigint: true }));
    return `${stats.map(({ dev, ino, size, mtimeNs, ctimeNs }) => [dev, ino, size, mtimeNs, ctimeNs])}`;
  }

  /** As the file spells it, such as "BF16". Undefined if there is no such tensor. */
  typeOf(name: string): string | undefined {
    return this.#entries.get(name)?.dtype;
  }

  /** Refuses anything but floats of that shape. */
  require(name: string, shape: Shape): void {
    const entry = this.#entries.get(name);
    if (!entry) throw new PretickError(`the model's weights have no tensor ${name}`);
    const bytesPer = BYTES_PER.get(entry.dtype);
    const what = `${name} in ${entry.path}`;
    if (!bytesPer) throw new PretickError(`${what} is ${entry.dtype}, and only F32, F16 and BF16 are supported`);
    if (!sameShape(entry.shape, shape))
      throw new PretickError(
        `${what} has shape ${formatShape(entry.shape)}, but the config implies ${formatShape(shape)}`,
      );
    if (entry.bytes !== bytesPer * sizeOf(shape)) throw new PretickError(`${what} is not as long as its shape says`);
  }

  /** Fills `values` with the elements from `first` on, of a tensor that has passed `require`. */
  read(name: string, values: Float32Array, first = 0): Float32Array {
    const { dtype, path, descriptor, start } = this.#entries.get(name) as Entry;
    const bytesPer = BYTES_PER.get(dtype) as number;
    const length = bytesPer * values.length;
    const tail = new Uint8Array(values.buffer, values.byteOffset + values.byteLength - length, length);
    reading(path, () => readExactly(descriptor, tail, start + first * bytesPer));
    if (dtype !== "F32") widen(values, dtype);
    return values;
  }

  close(): void {
    for (const descriptor of this.#descriptors.splice(0)) closeSync(descriptor);
    this.#entries.clear();
  }
}
