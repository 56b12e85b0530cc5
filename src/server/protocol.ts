// The Open Inference Protocol's requests and responses, whichever transport carries them.
import { gunzipSync, inflateSync } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import {
  ARRAY_TYPES,
  bytesPer,
  type DType,
  formatShape,
  rawBytes,
  type Shape,
  sizeOf,
  type TypedArray,
} from "../base/tensor.ts";
import type { NamedTensor } from "../runtime/batch-runner.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { copyInput, quoteNames, show } from "../runtime/values.ts";
import { Refusal } from "../service/access.ts";

export type { NamedTensor };

export const DATATYPES: Readonly<Record<DType, string>> = {
  bool: "BOOL",
  uint8: "UINT8",
  uint16: "UINT16",
  uint32: "UINT32",
  uint64: "UINT64",
  int8: "INT8",
  int16: "INT16",
  int32: "INT32",
  int64: "INT64",
  float32: "FP32",
  float64: "FP64",
};

/** The most tensors or parameters in one request. */
export const MAX_ITEMS = 4096;
export const MAX_RANK = 32;

export interface GivenTensor {
  readonly name: string;
  readonly datatype: string;
  readonly shape: Shape;
  /** Little-endian bytes, or a flat list of elements. */
  readonly data: Uint8Array | readonly unknown[];
}

export type Parameters = Readonly<Record<string, unknown>>;

export interface InferRequest {
  readonly model: string;
  /** Empty for whichever is being served. */
  readonly version: string;
  readonly id: string;
  readonly parameters: Parameters;
  readonly inputs: readonly GivenTensor[];
  /** Empty for all. */
  readonly outputs: readonly { readonly name: string; readonly parameters: Parameters }[];
}

export interface InferResponse {
  readonly model: string;
  readonly version: string;
  readonly id: string;
  readonly parameters?: Readonly<Record<string, string | boolean>>;
  readonly outputs: readonly NamedTensor[];
}

/** The tensor of this name, of those that the model has. */
export function named<T extends TensorInfo>(tensors: readonly T[], name: string, kind: string): T {
  const tensor = tensors.find((each) => each.name === name);
  if (!tensor) throw new PretickError(`there is no ${kind} ${show(name)} here, only ${quoteNames(tensors)}`);
  return tensor;
}

/** Such an input's elements are not in the request, whatever else it brings. */
export function refuseSharedMemory(name: string, parameters: Parameters): void {
  if (parameters.shared_memory_region !== undefined)
    throw new PretickError(`input ${show(name)} must come in the request: shared memory is not supported`);
}

export function refuseShape({ name, shape }: GivenTensor, expected: Shape, hint = ""): never {
  throw new PretickError(
    `input ${JSON.stringify(name)} must have shape ${formatShape(expected)}, not ${formatShape(shape)}${hint}`,
  );
}

/** Checks every input but for its shape, which `dimsOf` settles, and copies it out of the request. */
export function readInputs(
  given: readonly GivenTensor[],
  ports: readonly TensorInfo[],
  dimsOf: (tensor: GivenTensor, port: TensorInfo) => Shape,
): Record<string, TypedArray> {
  const arrays: Record<string, TypedArray> = Object.create(null);
  for (const tensor of given) {
    const port = named(ports, tensor.name, "input");
    if (port.name in arrays) throw new PretickError(`input ${JSON.stringify(port.name)} is given twice`);
    arrays[port.name] = elementsOf(tensor, { ...port, dims: dimsOf(tensor, port) });
  }
  return arrays;
}

function elementsOf({ datatype, data }: GivenTensor, port: TensorInfo): TypedArray {
  const { name, dtype, dims } = port;
  const refuse = (why: string): PretickError => new PretickError(`input ${JSON.stringify(name)} ${why}`);
  if (datatype !== DATATYPES[dtype]) throw refuse(`must be ${DATATYPES[dtype]}, not ${show(datatype)}`);
  const raw = data instanceof Uint8Array;
  const length = sizeOf(dims) * (raw ? bytesPer(dtype) : 1);
  if (data.length !== length)
    throw refuse(`of shape ${formatShape(dims)} takes ${length} ${raw ? "bytes" : "elements"}, not ${data.length}`);
  const elements = new ARRAY_TYPES[dtype](sizeOf(dims));
  if (raw && dtype !== "bool") rawBytes(elements).set(data);
  else copyInput(port, data, elements);
  return elements;
}

export function requireAll(ports: readonly TensorInfo[], arrays: Readonly<Record<string, TypedArray>>): void {
  const missing = ports.filter(({ name }) => !(name in arrays));
  if (missing.length > 0) throw new PretickError(`the request lacks the input ${quoteNames(missing)}`);
}

export const tooLarge = (limit: number): Refusal =>
  new Refusal(
    413,
    `a request may have ${limit} bytes at most: send less at a time, or for inference raise --max-request`,
  );

export function decompress(body: Buffer, encoding: string | undefined, limit: number): Buffer {
  if (encoding === undefined || encoding === "identity") return body;
  if (encoding !== "gzip" && encoding !== "deflate")
    throw new Refusal(415, `a request may be compressed with gzip or deflate, not ${show(encoding)}`);
  try {
    return (encoding === "gzip" ? gunzipSync : inflateSync)(body, { maxOutputLength: limit });
  } catch (cause) {
    if (cause instanceof RangeError) throw tooLarge(limit);
    throw new PretickError(`the request is not valid ${encoding}: ${(cause as Error).message}`, { cause });
  }
}
