import { REALS } from "../base/reals.ts";
import {
  ARRAY_TYPES,
  bytesPer,
  type DType,
  isBigInt,
  isFloat,
  limitsOf,
  type Scalar,
  tensorOf,
  zeros,
} from "../base/tensor.ts";

/** What an elementwise function means. A missing column is a type that it does not accept. */
interface Meaning {
  readonly float?: (a: number, b: number) => number;
  /** Exact; the result is then wrapped to the type's width. Also serves booleans, as 0 and 1. */
  readonly integer?: (a: bigint, b: bigint, bits: bigint) => bigint;
  /** The result is a boolean. */
  readonly test?: (a: Scalar, b: Scalar) => boolean;
}

function roundHalfToEven(x: number): number {
  const nearest = Math.round(x);
  return nearest - x === 0.5 && nearest % 2 !== 0 ? nearest - 1 : nearest;
}

const MEANINGS = {
  neg: { float: (a) => -a, integer: (a) => -a },
  abs: { float: Math.abs, integer: (a) => (a < 0n ? -a : a) },
  sqrt: { float: Math.sqrt },
  exp: { float: REALS.exp },
  log: { float: REALS.log },
  tanh: { float: REALS.tanh },
  sigmoid: { float: REALS.sigmoid },
  softplus: { float: REALS.softplus },
  erf: { float: REALS.erf },
  sin: { float: REALS.sin },
  cos: { float: REALS.cos },
  tan: { float: REALS.tan },
  asin: { float: REALS.asin },
  acos: { float: REALS.acos },
  atan: { float: REALS.atan },
  sinh: { float: REALS.sinh },
  cosh: { float: REALS.cosh },
  asinh: { float: REALS.asinh },
  acosh: { float: REALS.acosh },
  atanh: { float: REALS.atanh },
  floor: { float: Math.floor },
  ceil: { float: Math.ceil },
  round: { float: roundHalfToEven },
  add: { float: (a, b) => a + b, integer: (a, b) => a + b },
  sub: { float: (a, b) => a - b, integer: (a, b) => a - b },
  mul: { float: (a, b) => a * b, integer: (a, b) => a * b },
  // Integer division truncates, and never traps.
  div: { float: (a, b) => a / b, integer: (a, b) => (b === 0n ? 0n : a / b) },
  rem: { float: REALS.rem, integer: (a, b) => (b === 0n ? 0n : a % b) },
  pow: { float: REALS.pow },
  // Either operand's NaN wins.
  max: { float: (a, b) => Math.max(a, b), integer: (a, b) => (a > b ? a : b) },
  min: { float: (a, b) => Math.min(a, b), integer: (a, b) => (a < b ? a : b) },
  and: { integer: (a, b) => a & b },
  or: { integer: (a, b) => a | b },
  xor: { integer: (a, b) => a ^ b },
  // The count is taken modulo the type's width.
  shl: { integer: (a, b, bits) => a << (b & (bits - 1n)) },
  shr: { integer: (a, b, bits) => a >> (b & (bits - 1n)) },
  eq: { test: (a, b) => a === b },
  lt: { test: (a, b) => a < b },
  le: { test: (a, b) => a <= b },
} satisfies Record<string, Meaning>;

/** Functions whose operands all have one type. */
export type Arithmetic = keyof typeof MEANINGS;
export type Elementwise = Arithmetic | "select" | "cast" | "bitcast";

/** Associative functions, which can fold an axis. */
export type Reducer = "add" | "mul" | "max" | "min";

export function isComparison(fn: string): boolean {
  return fn === "eq" || fn === "lt" || fn === "le";
}

export function accepts(fn: Arithmetic, dtype: DType): boolean {
  const meaning: Meaning = MEANINGS[fn];
  if (meaning.test) return true;
  if (dtype === "bool") return ["and", "or", "xor", "max", "min"].includes(fn);
  return (isFloat(dtype) ? meaning.float : meaning.integer) !== undefined;
}

export function identityOf(fn: Reducer, dtype: DType): Scalar {
  const [least, greatest] = limitsOf(dtype);
  return tensorOf(dtype, [], [{ add: 0, mul: 1, max: least, min: greatest }[fn]]).data[0];
}

function fromInteger(dtype: DType): (value: bigint) => Scalar {
  // Storing in a typed array wraps what is left.
  return isBigInt(dtype) ? (value) => value : (value) => Number(BigInt.asIntN(32, value));
}

/** Floats become integers by truncation; they saturate at the type's limits, and NaN becomes 0. */
function caster(from: DType, to: DType): (value: Scalar) => Scalar {
  if (to === "bool") return (value) => Number(Number(value) !== 0);
  if (isFloat(to)) return Number;
  const wrap = fromInteger(to);
  if (!isFloat(from)) return (value) => wrap(BigInt(value));
  const [least, greatest] = limitsOf(to);
  return (value) =>
    value <= least ? least : value >= greatest ? greatest : wrap(BigInt(Math.trunc(Number(value)) || 0));
}

function reinterpreter(from: DType, to: DType): (value: Scalar) => Scalar {
  const source = zeros(from, []).data;
  const target = new ARRAY_TYPES[to](source.buffer as ArrayBuffer);
  return (value) => {
    source[0] = value;
    return target[0];
  };
}

export type ScalarFunction = (a: Scalar, b: Scalar, c: Scalar) => Scalar;

/** `fn` on elements of type `from`. The result still has to be stored in an array of type `to`, which rounds it. */
export function scalarFunction(fn: Elementwise, from: DType, to: DType): ScalarFunction {
  if (fn === "select") return (condition, a, b) => (condition ? a : b);
  if (fn === "cast") return caster(from, to);
  if (fn === "bitcast") return reinterpreter(from, to);
  const { float, integer, test }: Meaning = MEANINGS[fn];
  if (test) return (a, b) => Number(test(a, b));
  if (isFloat(from) || !integer) return float as ScalarFunction;
  const wrap = fromInteger(to);
  const bits = BigInt(8 * bytesPer(to));
  return (a, b) => wrap(integer(BigInt(a), BigInt(b ?? 0), bits));
}
