import { PretickError, quoted } from "../base/errors.ts";
import {
  ARRAY_TYPES,
  formatShape,
  isBigInt,
  isFloat,
  limitsOf,
  type Scalar,
  sizeOf,
  type TypedArray,
} from "../base/tensor.ts";
import type { TensorInfo } from "./manifest.ts";
import { isList, show } from "./show.ts";

export { isList, show };

/** A tensor's elements, flat and row-major. Whole numbers may be numbers or bigints, whatever the element type. */
export type Values = ArrayLike<Scalar | boolean>;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !isList(value) && Reflect.get(value, Symbol.toStringTag) !== "Map";

export const quoteNames = (tensors: readonly { readonly name: string }[]): string =>
  quoted(tensors.map(({ name }) => name));

/** Copies `values` into the input's array, refusing what would otherwise be wrapped, truncated or read as zero. */
export function copyInput({ name, dtype, dims }: TensorInfo, values: unknown, target: TypedArray): void {
  const refuse = (why: string): PretickError => new PretickError(`input ${JSON.stringify(name)} ${why}`);
  if (!isList(values)) throw refuse(`must be an array or a typed array, not ${show(values)}`);
  if (values.length !== target.length) {
    throw refuse(`has shape ${formatShape(dims)}, so it takes a flat list of ${sizeOf(dims)}, not ${values.length}`);
  }
  if (dtype !== "bool" && values instanceof ARRAY_TYPES[dtype]) {
    target.set(values as never);
    return;
  }
  const [least, greatest] = limitsOf(dtype);
  const convert = isBigInt(dtype) ? BigInt : Number;
  const whole = !isFloat(dtype);
  for (let i = 0; i < target.length; i++) {
    const value = dtype === "bool" && typeof values[i] === "boolean" ? Number(values[i]) : values[i];
    if (typeof value !== "number" && typeof value !== "bigint") {
      throw refuse(`takes a flat list of numbers, but element ${i} is ${show(value)}`);
    }
    if (whole && (value < least || value > greatest || (typeof value === "number" && !Number.isSafeInteger(value)))) {
      throw refuse(`is ${dtype}, which cannot hold element ${i}, ${value}, exactly`);
    }
    target[i] = convert(value);
  }
}
