// Cuts JSON's nested lists into a model's samples.
import { PretickError } from "../../base/errors.ts";
import type { Scalar } from "../../base/tensor.ts";
import { parseNumber } from "../../data/numbers.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import { isRecord, show } from "../../runtime/values.ts";
import { type Sample, type StoredArray, soleArray, splitSamples } from "./sample.ts";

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
    const value =
      typeof item === "number"
        ? item
        : item === null
          ? Number.NaN
          : typeof item === "object"
            ? undefined
            : parseNumber(String(item));
    if (value === undefined) throw new PretickError(`element ${data.length} of ${name} is ${show(item)}, not a number`);
    data.push(value);
  };
  visit(nested, 0);
  return { dims, data };
}

export function* samplesOf(json: unknown, tensors: readonly TensorInfo[]): Generator<Sample> {
  if (Array.isArray(json) && json.every(isRecord)) {
    for (const record of json) yield* samplesOf(record, tensors);
  } else if (isRecord(json)) {
    const arrays = Object.entries(json).map(([name, nested]) => [name, flatten(nested, JSON.stringify(name))] as const);
    yield* splitSamples(new Map(arrays), tensors);
  } else {
    yield* splitSamples(soleArray(flatten(json, "the array"), tensors), tensors);
  }
}
