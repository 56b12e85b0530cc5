// The operators and functions that need only the present row. NaN means missing, and passes through all of them.
import type { Arithmetic } from "../../graph/elementwise.ts";
import { type Node, uniformValue } from "../../graph/node.ts";
import type { Operand, Ops } from "../../graph/ops.ts";
import type { FormulaFunction, FormulaFunctions } from "./call.ts";

export const isNumber = (ops: Ops, x: Node): Node => ops.apply("eq", x, x);
export const isFiniteNumber = (ops: Ops, x: Node): Node => ops.apply("lt", ops.apply("abs", x), Infinity);

/** 0, or NaN where `x` is NaN. */
export const zeroOrNan = (ops: Ops, x: Node): Node => ops.where(isNumber(ops, x), 0, x);

const real = (ops: Ops, value: number): Node => ops.full("float64", [], value);

/** 1 where `holds`, 0 where `fails`, and NaN where neither. */
const truth = (ops: Ops, holds: Node, fails: Node): Node =>
  ops.where(holds, 1, ops.where(fails, real(ops, 0), Number.NaN));

const less = (ops: Ops, a: Node, b: Node): Node => truth(ops, ops.apply("lt", a, b), ops.apply("le", b, a));
const atMost = (ops: Ops, a: Node, b: Node): Node => truth(ops, ops.apply("le", a, b), ops.apply("lt", b, a));
const equal = (ops: Ops, a: Node, b: Operand): Node =>
  truth(ops, ops.apply("eq", a, b), ops.apply("or", ops.apply("lt", a, b), ops.apply("lt", b, a)));

export const not = (ops: Ops, x: Node): Node => equal(ops, x, 0);

/** Small whole powers are products, which are exact where they can be. */
function power(ops: Ops, base: Node, exponent: Node): Node {
  const known = uniformValue(exponent);
  if (known === 0.5) return ops.apply("sqrt", base);
  if (known === 2) return ops.mul(base, base);
  if (known === 3) return ops.mul(ops.mul(base, base), base);
  // By the usual rules, 1 to any power is 1, and so is anything to the power 0.
  return ops.add(ops.apply("pow", base, exponent), ops.add(zeroOrNan(ops, base), zeroOrNan(ops, exponent)));
}

export type BinaryOperator = (ops: Ops, a: Node, b: Node) => Node;

const or: BinaryOperator = (ops, a, b) => ops.sub(1, ops.mul(not(ops, a), not(ops, b)));
const and: BinaryOperator = (ops, a, b) => ops.mul(ops.sub(1, not(ops, a)), ops.sub(1, not(ops, b)));

/** By precedence. Where one spelling begins another, the longer comes first. */
export const OPERATORS = {
  or: { "||": or, or },
  and: { "&&": and, and },
  comparison: {
    "<=": atMost,
    ">=": (ops, a, b) => atMost(ops, b, a),
    "==": equal,
    "!=": (ops, a, b) => ops.sub(1, equal(ops, a, b)),
    "<": less,
    ">": (ops, a, b) => less(ops, b, a),
  },
  sum: { "+": (ops, a, b) => ops.add(a, b), "-": (ops, a, b) => ops.sub(a, b) },
  product: { "*": (ops, a, b) => ops.mul(a, b), "/": (ops, a, b) => ops.div(a, b) },
  power: { "**": power, "^": power },
} satisfies Record<string, Record<string, BinaryOperator>>;

const unary =
  (fn: Arithmetic): FormulaFunction =>
  (call) =>
    call.ops.apply(fn, call.formula());

const binary =
  (fn: Arithmetic): FormulaFunction =>
  (call) =>
    call.ops.apply(fn, call.formula(), call.formula());

export const ELEMENTWISE: FormulaFunctions = {
  pi: ({ graph }) => graph.real(Math.PI),
  nan: ({ graph }) => graph.real(Number.NaN),
  abs: unary("abs"),
  sqrt: unary("sqrt"),
  exp: unary("exp"),
  log: unary("log"),
  tanh: unary("tanh"),
  sin: unary("sin"),
  cos: unary("cos"),
  floor: unary("floor"),
  ceil: unary("ceil"),
  round: unary("round"),
  min: binary("min"),
  max: binary("max"),
  pow: (call) => power(call.ops, call.formula(), call.formula()),
  log1p(call) {
    const { ops } = call;
    const x = call.formula();
    const sum = ops.add(x, 1);
    // The ratio undoes the rounding of the sum.
    const corrected = ops.mul(ops.apply("log", sum), ops.div(x, ops.sub(sum, 1)));
    return ops.where(ops.apply("or", ops.apply("eq", sum, 1), ops.apply("eq", x, Infinity)), x, corrected);
  },
  sign(call) {
    const { ops } = call;
    const x = call.formula();
    return ops.where(ops.apply("lt", 0, x), 1, ops.where(ops.apply("lt", x, 0), -1, x));
  },
  clip: (call) => call.ops.apply("min", call.ops.apply("max", call.formula(), call.formula()), call.formula()),
  where(call) {
    const { ops } = call;
    const [condition, whenTrue, whenFalse] = [call.formula(), call.formula(), call.formula()];
    return ops.where(
      ops.apply("eq", condition, 0),
      whenFalse,
      ops.where(isNumber(ops, condition), whenTrue, condition),
    );
  },
  isNan: (call) => call.ops.where(isNumber(call.ops, call.formula()), call.graph.real(0), 1),
  fillNan(call) {
    const x = call.formula();
    return call.ops.where(isNumber(call.ops, x), x, call.formula());
  },
  scale: (call) => call.ops.div(call.ops.sub(call.formula(), call.formula()), call.formula()),
};
