import { open, readFile } from "node:fs/promises";
import { PretickError } from "../../base/errors.ts";
import { isFloat, type Scalar, type Shape, sizeOf, type TypedArray } from "../../base/tensor.ts";
import { parseNumber } from "../../data/numbers.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import type { Arrays } from "../../runtime/ports.ts";
import { isRecord, show } from "../../runtime/values.ts";
import { type Sample, type StoredArray, soleArray, splitSamples } from "./sample.ts";

/** A string, to be left alone, or else what Python writes and `JSON.parse` would refuse or round. */
const STRING_OR_PYTHON_NUMBER = /"(?:[^"\\]|\\.)*"|(NaN|-?Infinity|(?<![\d.eE+-])-?\d{16,}(?![\d.eE]))/g;

function parseJson(text: string): unknown {
  return JSON.parse(text.trim().replace(STRING_OR_PYTHON_NUMBER, (match, number) => (number ? `"${number}"` : match)));
}

function flatten(nested: unknown, name: string): StoredArray {
  const dims: number[] = [];
  for (let level = nested; Array.isArray(level); level = level[0]) dims.push(level.length);
  const data: Scalar[] = [];
  const visit = (item: unknown, axis: number): void => {
    if (axis < dims.length) {
      if (!Array.isArray(item) || item.length !== dims[axis]) {
        throw new PretickError(`${name} is ragged: ${show(item)} stands where a list of ${dims[axis]} should`);
      }
      for (const child of item) visit(child, axis + 1);
      return;
    }
    const value = typeof item === "number" ? item : typeof item === "object" ? undefined : parseNumber(String(item));
    if (value === undefined) throw new PretickError(`element ${data.length} of ${name} is ${show(item)}, not a number`);
    data.push(value);
  };
  visit(nested, 0);
  return { dims, data };
}

function* samplesOf(json: unknown, tensors: readonly TensorInfo[]): Generator<Sample> {
  if (Array.isArray(json) && json.every(isRecord)) {
    for (const record of json) yield* samplesOf(record, tensors);
  } else if (isRecord(json)) {
    const arrays = Object.entries(json).map(([name, nested]) => [name, flatten(nested, JSON.stringify(name))] as const);
    yield* splitSamples(new Map(arrays), tensors);
  } else {
    yield* splitSamples(soleArray(flatten(json, "the array"), tensors), tensors);
  }
}

export async function* readJson(path: string, tensors: readonly TensorInfo[]): AsyncGenerator<Sample> {
  yield* samplesOf(parseJson(await readFile(path, "utf8")), tensors);
}

export async function* readJsonLines(path: string, tensors: readonly TensorInfo[]): AsyncGenerator<Sample> {
  let number = 0;
  for await (const line of (await open(path)).readLines()) {
    number++;
    try {
      if (line.trim()) yield* samplesOf(parseJson(line), tensors);
    } catch (cause) {
      throw new PretickError(`line ${number}: ${(cause as Error).message}`, { cause });
    }
  }
}

/** Few digits that read back as the same float32: 0.1, not 0.10000000149011612. */
function formatFloat32(value: number): string {
  let digits = 6;
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return String(Number(value.toPrecision(digits)));
}

export function formatElements(data: TypedArray): string[] {
  return data instanceof Float32Array ? Array.from(data, formatFloat32) : Array.from<Scalar, string>(data, String);
}

export function nest(elements: readonly string[], dims: Shape, separator = ",", start = 0): string {
  if (dims.length === 0) return elements[start];
  const inner = dims.slice(1);
  const items = Array.from({ length: dims[0] }, (_, i) => nest(elements, inner, separator, start + i * sizeOf(inner)));
  return `[${items.join(separator)}]`;
}

/** JSON has no NaN or infinities, so they are written as strings. */
export function formatJson(tensors: readonly TensorInfo[], arrays: Arrays): string {
  const fields = tensors.map(({ name, dtype, dims }) => {
    const quote = (text: string): string => (isFloat(dtype) && !Number.isFinite(Number(text)) ? `"${text}"` : text);
    return `${JSON.stringify(name)}:${nest(formatElements(arrays[name]).map(quote), dims)}`;
  });
  return `{${fields.join(",")}}`;
}
