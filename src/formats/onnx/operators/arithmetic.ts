import { bytesPer, isFloat } from "../../../base/tensor.ts";
import type { Arithmetic } from "../../../graph/elementwise.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import type { Family, Lowering, OperatorCall } from "../call.ts";
import { convert, elementType } from "../element-types.ts";
import { peekScalar } from "../static-values.ts";
import { STRING } from "../words.ts";
import { clamp, isNaNAt, power } from "./common.ts";
import { logarithm } from "./logarithms.ts";

const unary =
  (fn: Arithmetic): Lowering =>
  (ops, call) =>
    ops.apply(fn, call.input(0));
const binary =
  (fn: Arithmetic): Lowering =>
  (ops, call) =>
    ops.apply(fn, call.input(0), call.input(1));
const swapped =
  (fn: Arithmetic): Lowering =>
  (ops, call) =>
    ops.apply(fn, call.input(1), call.input(0));
const folded =
  (fn: Arithmetic) =>
  (ops: Ops, call: OperatorCall): Node =>
    call.variadic().reduce((a, b) => ops.apply(fn, a, b));

function pow(ops: Ops, call: OperatorCall): Node {
  const [x, exponent] = [call.input(0), call.input(1)];
  const [base] = ops.broadcastAll([ops.cast(x, isFloat(x.dtype) ? x.dtype : "float64"), exponent]);
  const fixed = peekScalar(ops, exponent);
  const result = fixed === undefined ? ops.apply("pow", base, ops.cast(exponent, base.dtype)) : power(ops, base, fixed);
  // A whole power of an integer is whole, even where the C library's is an ulp short.
  const whole = !isFloat(x.dtype) && !isFloat(exponent.dtype);
  return ops.cast(
    whole ? ops.where(ops.apply("lt", exponent, 0), result, ops.apply("round", result)) : result,
    x.dtype,
  );
}

function mod(ops: Ops, call: OperatorCall): Node {
  const divisor = call.input(1);
  const remainder = ops.apply("rem", call.input(0), divisor);
  if (call.flag("fmod")) return remainder;
  const signsDiffer = ops.apply("xor", ops.apply("lt", remainder, 0), ops.apply("lt", divisor, 0));
  const wraps = ops.apply("and", signsDiffer, ops.not(ops.apply("eq", remainder, 0)));
  return ops.where(wraps, ops.add(remainder, divisor), remainder);
}

/** These attributes concern only the 8-bit floats. */
const FLOAT8_ATTRIBUTES = ["saturate", "round_mode"];

export const arithmetic: Family = {
  title: "Arithmetic, logic and casts",
  operators: {
    Abs: unary("abs"),
    Neg: unary("neg"),
    Sqrt: unary("sqrt"),
    Exp: unary("exp"),
    Log: (ops, call) => logarithm(ops, call.input(0)),
    Erf: unary("erf"),
    Sin: unary("sin"),
    Cos: unary("cos"),
    Tan: unary("tan"),
    Asin: unary("asin"),
    Acos: unary("acos"),
    Atan: unary("atan"),
    Sinh: unary("sinh"),
    Cosh: unary("cosh"),
    Asinh: unary("asinh"),
    Acosh: unary("acosh"),
    Atanh: unary("atanh"),
    Floor: unary("floor"),
    Ceil: unary("ceil"),
    Round: unary("round"),
    Reciprocal: (ops, call) => ops.div(1, call.input(0)),
    Sign: (ops, call) => {
      const x = call.input(0);
      return ops.where(ops.apply("lt", 0, x), 1, ops.where(ops.apply("lt", x, 0), -1, x));
    },

    Add: binary("add"),
    Sub: binary("sub"),
    Mul: binary("mul"),
    Div: binary("div"),
    Pow: pow,
    Mod: mod,
    Max: folded("max"),
    Min: folded("min"),
    Sum: folded("add"),
    Mean: (ops, call) => ops.div(folded("add")(ops, call), call.values.length),
    Clip: (ops, call) => {
      const bound = (index: number, name: string): Node | number | undefined =>
        call.optional(index) ?? (isFloat(call.input(0).dtype) ? call.find("float", name) : undefined);
      return clamp(ops, call.input(0), bound(1, "min"), bound(2, "max"));
    },

    Equal: binary("eq"),
    Less: binary("lt"),
    LessOrEqual: binary("le"),
    Greater: swapped("lt"),
    GreaterOrEqual: swapped("le"),
    IsNaN: (ops, call) => isNaNAt(ops, call.input(0)),
    IsInf: (ops, call) => {
      const x = call.input(0);
      const detect = (flag: string, infinity: number): Node =>
        call.flag(flag, true) && isFloat(x.dtype) ? ops.apply("eq", x, infinity) : ops.full("bool", x.shape, 0);
      return ops.apply("or", detect("detect_negative", -Infinity), detect("detect_positive", Infinity));
    },
    Not: (ops, call) => ops.not(call.input(0)),
    And: binary("and"),
    Or: binary("or"),
    Xor: binary("xor"),
    Where: (ops, call) => ops.where(call.input(0), call.input(1), call.input(2)),

    BitwiseAnd: binary("and"),
    BitwiseOr: binary("or"),
    BitwiseXor: binary("xor"),
    BitwiseNot: (ops, call) => ops.apply("xor", call.input(0), -1),
    BitShift: (ops, call) => {
      const [x, count] = [call.input(0), call.input(1)];
      check(x.dtype.startsWith("uint"), `it shifts unsigned integers, not ${x.dtype}`);
      const shifted = ops.apply(call.choice<Arithmetic>("direction", { LEFT: "shl", RIGHT: "shr" }), x, count);
      return ops.where(ops.apply("lt", count, 8 * bytesPer(x.dtype)), shifted, 0);
    },

    Cast: (ops, call) => {
      call.ignore(...FLOAT8_ATTRIBUTES);
      if (call.value(0).words && call.int("to") === STRING) return call.value(0);
      check(!call.value(0).words, "it cannot read numbers from strings; export the model with numbers in their place");
      return convert(ops, call.input(0), elementType(call.int("to")));
    },
    CastLike: (ops, call) => {
      call.ignore(...FLOAT8_ATTRIBUTES);
      return convert(ops, call.input(0), { dtype: call.input(1).dtype, half: call.value(1).half });
    },
    BitCast: (ops, call) => {
      const { dtype, half } = elementType(call.int("to"));
      check(!half && !call.value(0).half, "16-bit floats are held as float32, so their bits cannot be reinterpreted");
      return ops.bitcast(call.input(0), dtype);
    },
  },
  notes: {
    BitCast: "Not to or from a 16-bit float.",
    BitShift: "Unsigned integers only.",
    Log: "Of a sigmoid, a softmax, `1 + exp` and the like, it is computed without the value in between, which could underflow or overflow.",
    Pow: "Integer powers are computed in float64, so they are exact up to 2^53.",
  },
};
