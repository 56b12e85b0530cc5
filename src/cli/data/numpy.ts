import { readFile } from "node:fs/promises";
import { unzipSync, zipSync } from "fflate";
import { dump, parse } from "npyjs";
import { PretickError } from "../../base/errors.ts";
import { ARRAY_TYPES, formatShape, type Shape, sizeOf, type TypedArray } from "../../base/tensor.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import type { Arrays } from "../../runtime/ports.ts";
import { type Sample, type StoredArray, soleArray, splitSamples } from "./sample.ts";

/** Where the element at a row-major `index` lies in a column-major array, as pandas tends to save. */
function columnMajorIndex(index: number, dims: Shape): number {
  let position = 0;
  for (let axis = dims.length - 1, rest = index; axis >= 0; rest = Math.floor(rest / dims[axis--])) {
    position = position * dims[axis] + (rest % dims[axis]);
  }
  return position;
}

function parseArray(bytes: Uint8Array): StoredArray {
  const { data: stored, shape: dims, dtype, fortranOrder } = parse(new Uint8Array(bytes).buffer);
  if (!/^[biuf]/.test(dtype)) throw new PretickError(`an array of type ${dtype} does not hold real numbers`);
  const data = dtype === "b1" ? Uint8Array.from(stored as Uint8Array) : (stored as TypedArray);
  if (data.length !== sizeOf(dims)) {
    throw new PretickError(
      `an array of shape ${formatShape(dims)} holds ${data.length} values: is the file cut short?`,
    );
  }
  if (!fortranOrder) return { dims, data };
  return { dims, data: Array.from({ length: data.length }, (_, index) => data[columnMajorIndex(index, dims)]) };
}

export async function* readNpy(path: string, tensors: readonly TensorInfo[]): AsyncGenerator<Sample> {
  yield* splitSamples(soleArray(parseArray(await readFile(path)), tensors), tensors);
}

export async function* readNpz(path: string, tensors: readonly TensorInfo[]): AsyncGenerator<Sample> {
  const files = Object.entries(unzipSync(await readFile(path)));
  const arrays = new Map(files.map(([file, bytes]) => [file.replace(/\.npy$/, ""), parseArray(bytes)]));
  // What numpy.savez calls an array that was given no name.
  const unnamed = arrays.size === 1 && arrays.get("arr_0");
  yield* splitSamples(unnamed ? soleArray(unnamed, tensors) : arrays, tensors);
}

/** One .npy file per tensor, with several samples along a new first axis. The header needs their number first. */
async function collect(tensors: readonly TensorInfo[], results: AsyncIterable<Arrays>): Promise<Uint8Array[]> {
  const sizes = tensors.map(({ dims }) => sizeOf(dims));
  let [count, room] = [0, 0];
  let stacks = tensors.map(({ dtype }) => new ARRAY_TYPES[dtype](0));
  for await (const arrays of results) {
    if (count === room) {
      room = 2 * room + 1;
      stacks = stacks.map((stack, i) => {
        const larger = new ARRAY_TYPES[tensors[i].dtype](room * sizes[i]);
        larger.set(stack as never);
        return larger;
      });
    }
    for (const [i, { name }] of tensors.entries()) stacks[i].set(arrays[name] as never, count * sizes[i]);
    count++;
  }
  return tensors.map(
    ({ dims }, i) =>
      new Uint8Array(dump(stacks[i].slice(0, count * sizes[i]), count === 1 ? [...dims] : [count, ...dims])),
  );
}

export async function* encodeNpy(
  tensors: readonly TensorInfo[],
  results: AsyncIterable<Arrays>,
): AsyncGenerator<Uint8Array> {
  if (tensors.length !== 1) throw new PretickError(`a .npy file holds one array, not ${tensors.length}: write .npz`);
  yield* await collect(tensors, results);
}

export async function* encodeNpz(
  tensors: readonly TensorInfo[],
  results: AsyncIterable<Arrays>,
): AsyncGenerator<Uint8Array> {
  const files = await collect(tensors, results);
  yield zipSync(Object.fromEntries(tensors.map(({ name }, i) => [`${name}.npy`, files[i]])), { level: 0 });
}
