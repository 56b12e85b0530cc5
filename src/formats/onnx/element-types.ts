import type { DType } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { refuse } from "../checks.ts";
import { BFLOAT16, FLOAT16, type HalfFormat } from "../half-floats.ts";

export interface ElementType {
  readonly dtype: DType;
  readonly half?: HalfFormat;
  /** An integer of 4 bits, which is held in a byte. */
  readonly nibble?: boolean;
}

export interface MaskedAxis {
  readonly axis: number;
  /** One bool for each entry of the axis, in row-major order. It keeps its own axes, so that equal masks are one node. */
  readonly mask: Node;
}

/** A tensor of the model: its node, and the narrower format that the model gives it, if any. */
export interface OnnxValue {
  readonly node: Node;
  readonly half?: HalfFormat;
  /** Set if only some entries of one axis count, as in x[mask]. */
  readonly selection?: MaskedAxis;
  /** A tensor of strings holds indices into these. */
  readonly words?: readonly string[];
  readonly nibble?: boolean;
}

/** By their numbers in ONNX. A string names a type that is not supported. */
const ELEMENT_TYPES: readonly (ElementType | string)[] = [
  "undefined",
  { dtype: "float32" },
  { dtype: "uint8" },
  { dtype: "int8" },
  { dtype: "uint16" },
  { dtype: "int16" },
  { dtype: "int32" },
  { dtype: "int64" },
  "string",
  { dtype: "bool" },
  { dtype: "float32", half: FLOAT16 },
  { dtype: "float64" },
  { dtype: "uint32" },
  { dtype: "uint64" },
  "complex64",
  "complex128",
  { dtype: "float32", half: BFLOAT16 },
  "float8e4m3fn",
  "float8e4m3fnuz",
  "float8e5m2",
  "float8e5m2fnuz",
  "uint4",
  "int4",
  "float4e2m1",
  "float8e8m0",
  "uint2",
  "int2",
];

export function elementType(code: number): ElementType {
  const type = ELEMENT_TYPES[code] ?? `number ${code}`;
  return typeof type === "string"
    ? refuse(`element type ${type} is not supported; export with float32 or an integer type`)
    : type;
}

const NIBBLES: Readonly<Record<number, ElementType>> = {
  21: { dtype: "uint8", nibble: true },
  22: { dtype: "int8", nibble: true },
};

/** Stored and quantized tensors may also be uint4 or int4, which no arithmetic takes. */
export const storageType = (code: number): ElementType => NIBBLES[code] ?? elementType(code);

const FLOAT32_EXPONENT_BITS = 0x7f800000;

/** Rounds to the nearest value of the format, ties to even. Every scaling is by a power of two, and so exact. */
function roundToHalf(ops: Ops, x: Node, { fractionBits, maxExponent }: HalfFormat): Node {
  const leadingBit = ops.bitcast(ops.apply("and", ops.bitcast(x, "int32"), FLOAT32_EXPONENT_BITS), "float32");
  const unit = ops.apply("min", ops.apply("max", leadingBit, 2 ** (1 - maxExponent)), 2 ** maxExponent);
  const steps = ops.apply("round", ops.mul(ops.div(x, unit), 2 ** fractionBits));
  const rounded = ops.mul(ops.mul(steps, 2 ** -fractionBits), unit);
  const greatest = (2 - 2 ** -fractionBits) * 2 ** maxExponent;
  return ops.where(ops.apply("lt", greatest, ops.apply("abs", rounded)), ops.mul(rounded, Infinity), rounded);
}

export function convert(ops: Ops, x: Node, { dtype, half }: ElementType): OnnxValue {
  const node = ops.cast(x, dtype);
  return { node: half ? roundToHalf(ops, node, half) : node, half };
}
