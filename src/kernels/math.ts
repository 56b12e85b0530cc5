import type { DType } from "../base/tensor.ts";
import type { Elementwise } from "../graph/elementwise.ts";
import type { Emitter, Term } from "./emitter.ts";
import type { Value } from "./ir.ts";

// Minimax fits. The bounds that they reach in float32 are in docs/numerics.md, and are tested.
/** (e^r - 1) / r for |r| ≤ ln(2) / 2, fitted for the relative error of e^r. */
const EXP = [0.9999997019767761, 0.4999914765357971, 0.1666763722896576, 0.04189809784293175, 0.008290283381938934];
/** The same function, fitted for its own relative error. */
const EXPM1 = [
  1, 0.4999999701976776, 0.1666654348373413, 0.04166720062494278, 0.0083665382117033, 0.001388251781463623,
];
/** erf(x) / x as a ratio of polynomials in x², for |x| ≤ 4. */
const ERF_ABOVE = [1.12837914, 0.193545645, 0.0531018197, 0.0038833679, 0.000284566314, 1.98677657e-6];
const ERF_BELOW = [1, 0.504857917, 0.115350238, 0.0152072992, 0.00118557669, 3.74201359e-5];

/** ln(2) in two parts. The first has few bits, so its product with an exponent is exact even without fma. */
const LN2_HIGH = 355 / 512;
const LN2_LOW = Math.LN2 - LN2_HIGH;
/** Adding this to a small float leaves the nearest integer in its low bits. */
const ROUNDER = 1.5 * 2 ** 23;
const MANTISSA_BITS = 23;
const EXPONENT_BIAS = 127;
const LEAST_NORMAL = 2 ** -126;
const SQRT_HALF_BITS = 0x3f3504f3;

function polynomial(code: Emitter, x: Value, coefficients: readonly number[]): Value {
  const [highest, ...rest] = coefficients.toReversed();
  return rest.reduce(
    (sum: Value, coefficient) => code.apply("fma", sum, x, coefficient),
    code.literal("float32", highest),
  );
}

/** NaN passes through. */
const clamp = (code: Emitter, x: Value, low: number, high: number): Value =>
  code.apply("greater", low, code.apply("lesser", high, x));

/** Writes e^x as 2^n · e^r with a small r. Returns r, and 2^(n + shift). */
function reduceExponent(code: Emitter, x: Value, shift: number): [remainder: Value, power: Value] {
  const rounder = ROUNDER + EXPONENT_BIAS + shift;
  const biased = code.apply("fma", x, Math.LOG2E, rounder);
  const n = code.apply("sub", biased, rounder);
  const power = code.apply("shl", code.convert("bitcast", biased, "int32"), MANTISSA_BITS);
  return [
    code.apply("fma", n, -LN2_LOW, code.apply("fma", n, -LN2_HIGH, x)),
    code.convert("bitcast", power, "float32"),
  ];
}

function exp(code: Emitter, x: Value): Value {
  // Half the power times twice the polynomial reaches the largest floats. At the clamps the power is exactly 0 and ∞.
  const [r, halfPower] = reduceExponent(code, clamp(code, x, -87.3, 89.4), -1);
  return code.apply("mul", halfPower, polynomial(code, r, [2, ...EXP.map((c) => 2 * c)]));
}

/** Through e^2x - 1, which keeps small arguments accurate and saturates at exactly ±1. */
function tanh(code: Emitter, x: Value): Value {
  const [r, power] = reduceExponent(code, clamp(code, code.apply("add", x, x), -20, 20), 0);
  const grown = code.apply("fma", code.apply("mul", power, r), polynomial(code, r, EXPM1), code.apply("sub", power, 1));
  return code.apply("div", grown, code.apply("add", grown, 2));
}

function sigmoid(code: Emitter, x: Value): Value {
  return code.apply("div", 1, code.apply("add", exp(code, code.apply("neg", x)), 1));
}

/** ln(1 + f) as 2 atanh(s / 2) with s = f / (1 + f / 2), from that many terms of its series. */
function log1p(code: Emitter, f: Value, terms: number): Value {
  const s = code.apply("div", f, code.apply("fma", f, 0.5, 1));
  const series = Array.from({ length: terms }, (_, k) => 1 / ((2 * k + 1) * 4 ** k));
  return code.apply("mul", s, polynomial(code, code.apply("mul", s, s), series));
}

function log(code: Emitter, x: Value): Value {
  // x = 2^n · m with m between √½ and √2.
  const bits = code.apply("sub", code.convert("bitcast", x, "int32"), SQRT_HALF_BITS);
  const n = code.convert("cast", code.apply("shr", bits, MANTISSA_BITS), "float32");
  const m = code.convert(
    "bitcast",
    code.apply("add", code.apply("and", bits, 2 ** MANTISSA_BITS - 1), SQRT_HALF_BITS),
    "float32",
  );
  const finite = code.apply("fma", n, Math.LN2, log1p(code, code.apply("sub", m, 1), 5));
  const positive = code.apply("select", code.apply("lt", x, Infinity), finite, x);
  // The bits of a denormal do not split that way, so it counts as zero even where the machine cannot flush it.
  const otherwise = code.apply("select", code.apply("lt", code.apply("abs", x), LEAST_NORMAL), -Infinity, Number.NaN);
  return code.apply("select", code.apply("le", LEAST_NORMAL, x), positive, otherwise);
}

function softplus(code: Emitter, x: Value): Value {
  const small = exp(code, code.apply("neg", code.apply("abs", x)));
  return code.apply("add", code.apply("greater", 0, x), log1p(code, small, 7));
}

function erf(code: Emitter, x: Value): Value {
  // The ratio passes 1 before the first clamp, so the second makes the tails exact.
  const near = clamp(code, x, -4.5, 4.5);
  const square = code.apply("mul", near, near);
  const above = code.apply("mul", near, polynomial(code, square, ERF_ABOVE));
  return clamp(code, code.apply("div", above, polynomial(code, square, ERF_BELOW)), -1, 1);
}

/** To nearest, ties to even. From 2^23 on, every float is whole. */
function round(code: Emitter, x: Value): Value {
  const size = code.apply("abs", x);
  const whole = code.apply("sub", code.apply("add", size, 2 ** MANTISSA_BITS), 2 ** MANTISSA_BITS);
  const sign = code.apply("and", code.convert("bitcast", x, "int32"), -(2 ** 31));
  const signed = code.convert("bitcast", code.apply("or", code.convert("bitcast", whole, "int32"), sign), "float32");
  return code.apply("select", code.apply("lt", size, 2 ** MANTISSA_BITS), signed, x);
}

function floor(code: Emitter, x: Value): Value {
  const nearest = round(code, x);
  return code.apply("select", code.apply("lt", x, nearest), code.apply("sub", nearest, 1), nearest);
}

/** `max` or `min` in which NaN wins. The machine's own forms let only the second operand's NaN through. */
function extreme(code: Emitter, instruction: "greater" | "lesser", a: Value, b: Value): Value {
  const isNumber = (value: Value): boolean => !Number.isNaN(Number(code.literalValue(value)));
  if (isNumber(a)) return code.apply(instruction, a, b);
  if (isNumber(b)) return code.apply(instruction, b, a);
  return code.apply("select", code.apply("eq", a, a), code.apply(instruction, a, b), a);
}

interface Recipe {
  /** Roughly, in simple instructions. */
  readonly cost: number;
  readonly emit?: (code: Emitter, a: Value, b: Value) => Value;
}

/** The functions that run on float32 vectors, and how. Scalars take the same steps, so a schedule never changes a result. */
const FLOAT32: Partial<Record<Elementwise | "fma", Recipe>> = {
  neg: { cost: 0.5 },
  abs: { cost: 0.5 },
  add: { cost: 1 },
  sub: { cost: 1 },
  mul: { cost: 1 },
  fma: { cost: 1 },
  div: { cost: 8 },
  sqrt: { cost: 12 },
  eq: { cost: 1 },
  lt: { cost: 1 },
  le: { cost: 1 },
  max: { cost: 2, emit: (code, a, b) => extreme(code, "greater", a, b) },
  min: { cost: 2, emit: (code, a, b) => extreme(code, "lesser", a, b) },
  round: { cost: 6, emit: round },
  floor: { cost: 8, emit: floor },
  ceil: { cost: 9, emit: (code, x) => code.apply("neg", floor(code, code.apply("neg", x))) },
  exp: { cost: 12, emit: exp },
  log: { cost: 24, emit: log },
  tanh: { cost: 20, emit: tanh },
  sigmoid: { cost: 18, emit: sigmoid },
  softplus: { cost: 28, emit: softplus },
  erf: { cost: 20, emit: erf },
};

export const costOf = (fn: Elementwise | "fma"): number => FLOAT32[fn]?.cost ?? 1;

/** Whether `fn`, from operands of type `from`, has a vector form. */
export function vectorizes(fn: Elementwise | "fma", from: DType, to: DType): boolean {
  if (fn === "select") return to === "float32" || to === "int32";
  if (fn === "bitcast") return [from, to].every((dtype) => dtype === "float32" || dtype === "int32");
  if (fn === "cast")
    return from === "int32" ? to === "float32" : [from, to].every((dtype) => dtype === "float32" || dtype === "bool");
  if (from === "float32") return fn in FLOAT32;
  return (
    ["and", "or", "xor", ...(from === "int32" ? ["add", "sub", "mul", "max", "min", "shl", "shr"] : [])].includes(fn) &&
    (from === "int32" || from === "bool")
  );
}

/** To and from bool by comparing and selecting, which works on masks too. */
export function cast(code: Emitter, x: Value, dtype: DType): Value {
  if (x.dtype === dtype) return x;
  if (dtype === "bool") return code.apply("xor", code.apply("eq", x, 0), 1);
  if (x.dtype === "bool") return code.apply("select", x, code.literal(dtype, 1), code.literal(dtype, 0));
  return code.convert("cast", x, dtype);
}

/** Emits any elementwise function, with a result of type `dtype`. */
export function compute(code: Emitter, fn: Elementwise | "fma", args: readonly Value[], dtype: DType): Value {
  if (fn === "cast") return cast(code, args[0], dtype);
  if (fn === "bitcast") return code.convert(fn, args[0], dtype);
  if ((fn === "shl" || fn === "shr") && dtype === "int32")
    return code.apply(fn, args[0], code.apply("and", args[1], 31));
  const emit = dtype === "float32" ? FLOAT32[fn]?.emit : undefined;
  return emit ? emit(code, args[0], args[1]) : code.apply(fn, ...(args as Term[]));
}

/** Combines values as a balanced tree, so that the steps overlap. */
export function pairwise(values: readonly Value[], combine: (a: Value, b: Value) => Value): Value {
  if (values.length === 1) return values[0];
  const half = values.length >> 1;
  return combine(pairwise(values.slice(0, half), combine), pairwise(values.slice(half), combine));
}
