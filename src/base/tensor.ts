/** The typed array that holds each element type. Booleans are bytes, 0 or 1. */
export const ARRAY_TYPES = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
} as const;

export type DType = keyof typeof ARRAY_TYPES;
export type Shape = readonly number[];

/** An element: a bigint for the 64-bit integers, a number otherwise. */
export type Scalar = number | bigint;

export type TypedArray =
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | BigUint64Array;

/** Dense and row-major. */
export interface Tensor {
  readonly dtype: DType;
  readonly dims: Shape;
  readonly data: TypedArray;
}

export const isFloat = (dtype: DType): boolean => dtype === "float32" || dtype === "float64";
export const isSigned = (dtype: DType): boolean => dtype.startsWith("int");
export const isBigInt = (dtype: DType): boolean => dtype === "int64" || dtype === "uint64";
export const bytesPer = (dtype: DType): number => ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;

export const sizeOf = (shape: Shape): number => shape.reduce((size, extent) => size * extent, 1);
export const sameShape = (a: Shape, b: Shape): boolean => a.length === b.length && a.every((n, axis) => n === b[axis]);
export const formatShape = (shape: Shape): string => `[${shape.join(", ")}]`;

export function rowMajorStrides(shape: Shape): number[] {
  return shape.map((_, axis) => sizeOf(shape.slice(axis + 1)));
}

export function zeros(dtype: DType, dims: Shape): Tensor {
  return { dtype, dims, data: new ARRAY_TYPES[dtype](sizeOf(dims)) };
}

/** Whole numbers may be given as numbers or bigints, whatever the element type. */
export function tensorOf(dtype: DType, dims: Shape, values: ArrayLike<Scalar>): Tensor {
  const tensor = zeros(dtype, dims);
  const convert = isBigInt(dtype) ? BigInt : Number;
  for (let i = 0; i < tensor.data.length; i++) tensor.data[i] = convert(values[i]);
  return tensor;
}

/** The least and greatest values of a type. */
export function limitsOf(dtype: DType): [Scalar, Scalar] {
  if (isFloat(dtype)) return [-Infinity, Infinity];
  if (dtype === "bool") return [0, 1];
  const span = 1n << BigInt(8 * bytesPer(dtype));
  const [least, greatest] = isSigned(dtype) ? [-span / 2n, span / 2n - 1n] : [0n, span - 1n];
  return isBigInt(dtype) ? [least, greatest] : [Number(least), Number(greatest)];
}

/** The same memory, not a copy. */
export const rawBytes = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);
