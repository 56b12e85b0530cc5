import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { formatShape, isFloat, type Shape, sameShape, sizeOf } from "../../base/tensor.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import { quoteNames, type Values } from "../../runtime/values.ts";

/** The values of each tensor, for one run. */
export type Sample = Readonly<Record<string, Values>>;

export interface SampleBatch extends Iterable<Sample> {
  /** The same samples end to end, where they are floats for all the tensors, and so none can be refused. */
  readonly joined?: { readonly count: number; readonly arrays: Readonly<Record<string, Float32Array | Float64Array>> };
}

/** An array as a file holds it: row-major, with one sample or several. */
export interface StoredArray {
  readonly dims: Shape;
  readonly data: Values & { slice(start: number, end: number): Values; subarray?(start: number, end: number): Values };
}

/** The headings of a tensor's elements in a table. */
export function columnNames({ name, dims }: TensorInfo): string[] {
  return sizeOf(dims) === 1 ? [name] : range(sizeOf(dims)).map((index) => `${name}[${index}]`);
}

/** Names an array that came without a name. */
export function soleArray(array: StoredArray, tensors: readonly TensorInfo[]): Map<string, StoredArray> {
  if (tensors.length === 1) return new Map([[tensors[0].name, array]]);
  throw new PretickError(`it holds one unnamed array, but needs ${quoteNames(tensors)}: use .npz or a JSON object`);
}

/** Axes of extent 1 do not count and a sample may be flat, but a transposed array is refused. */
export function countSamples({ name, dims }: TensorInfo, stored: Shape): number {
  const squeeze = (shape: Shape): Shape => shape.filter((extent) => extent !== 1);
  const isOne = (shape: Shape): boolean => sameShape(shape, squeeze(dims)) || sameShape(shape, [sizeOf(dims)]);
  const found = squeeze(stored);
  if (isOne(found)) return 1;
  if (isOne(found.slice(1))) return found[0];
  throw new PretickError(
    `${JSON.stringify(name)} has shape ${formatShape(stored)}, but the model's is ${formatShape(dims)}; ` +
      "several samples go along a first axis",
  );
}

/** Cuts named arrays into samples. An array that holds just one goes with every sample of the others. */
export function splitSamples(arrays: ReadonlyMap<string, StoredArray>, tensors: readonly TensorInfo[]): SampleBatch {
  if (arrays.size === 0 && tensors.length > 0) throw new PretickError(`it has none of ${quoteNames(tensors)}`);
  const parts = [...arrays].map(([name, { dims, data }]) => {
    const tensor = tensors.find((candidate) => candidate.name === name);
    if (!tensor) throw new PretickError(`${JSON.stringify(name)} is not one of the model's ${quoteNames(tensors)}`);
    return { name, data, dtype: tensor.dtype, size: sizeOf(tensor.dims), count: countSamples(tensor, dims) };
  });
  const samples = parts.find(({ count }) => count !== 1)?.count ?? 1;
  if (parts.some(({ count }) => count !== 1 && count !== samples)) {
    const counts = parts.map(({ name, count }) => `${JSON.stringify(name)} has ${count}`);
    throw new PretickError(`the arrays differ in their number of samples: ${counts.join(", ")}`);
  }
  const blank: Sample = Object.fromEntries(parts.map(({ name }) => [name, []]));
  function* each(): Generator<Sample> {
    for (let index = 0; index < samples; index++) {
      const sample = { ...blank };
      for (const { name, data, size, count } of parts) {
        const start = (index % count) * size;
        sample[name] = data.subarray?.(start, start + size) ?? data.slice(start, start + size);
      }
      yield sample;
    }
  }
  const floats = parts.flatMap(({ name, data, dtype, count }) =>
    isFloat(dtype) && count === samples && (data instanceof Float32Array || data instanceof Float64Array)
      ? [[name, data] as const]
      : [],
  );
  const joined = floats.length === tensors.length ? { count: samples, arrays: Object.fromEntries(floats) } : undefined;
  return { [Symbol.iterator]: each, joined };
}
