import type { Elementwise } from "../../graph/elementwise.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { Factors } from "./terms.ts";

/** From the result `y`, its gradient `g` and the operands, to the gradient of each operand that has one. */
type Derivative = (ops: Ops, g: Node, y: Node, ...operands: Node[]) => readonly (Factors | undefined)[];

const flat: Derivative = () => [];

/** Slopes are written in terms of the result where they can be, so that the operand need not be kept. */
const slope =
  (of: (ops: Ops, x: Node, y: Node) => Node): Derivative =>
  (ops, g, y, x) => [[g, of(ops, x, y)]];

/** The branch that a `select` did not take has no gradient, even where its slope overflows. */
const unlessUnused = (ops: Ops, g: Node, value: Node): Factors => [ops.where(ops.apply("eq", g, 0), 0, value)];

const steepSlope =
  (of: (ops: Ops, x: Node, y: Node) => Node): Derivative =>
  (ops, g, y, x) => [unlessUnused(ops, g, ops.mul(g, of(ops, x, y)))];

const either = (ops: Ops, first: Node, g: Node): Factors[] => [[ops.where(first, g, 0)], [ops.where(first, 0, g)]];
const overRoot = (ops: Ops, numerator: number, x: Node): Node => ops.div(numerator, ops.apply("sqrt", x));

export const DERIVATIVES: Record<Elementwise, Derivative> = {
  neg: (ops, g) => [[ops.apply("neg", g)]],
  abs: slope((ops, x) => ops.sub(ops.cast(ops.apply("lt", 0, x), x.dtype), ops.cast(ops.apply("lt", x, 0), x.dtype))),
  sqrt: steepSlope((ops, _, y) => ops.div(0.5, y)),
  exp: steepSlope((_, __, y) => y),
  log: steepSlope((ops, x) => ops.div(1, x)),
  tanh: slope((ops, _, y) => ops.sub(1, ops.square(y))),
  sigmoid: slope((ops, _, y) => ops.mul(y, ops.sub(1, y))),
  softplus: slope((ops, x) => ops.apply("sigmoid", x)),
  erf: slope((ops, x) => ops.mul(ops.apply("exp", ops.apply("neg", ops.square(x))), 2 / Math.sqrt(Math.PI))),
  sin: slope((ops, x) => ops.apply("cos", x)),
  cos: slope((ops, x) => ops.apply("neg", ops.apply("sin", x))),
  tan: slope((ops, _, y) => ops.add(ops.square(y), 1)),
  asin: steepSlope((ops, x) => overRoot(ops, 1, ops.sub(1, ops.square(x)))),
  acos: steepSlope((ops, x) => overRoot(ops, -1, ops.sub(1, ops.square(x)))),
  atan: slope((ops, x) => ops.div(1, ops.add(ops.square(x), 1))),
  sinh: steepSlope((ops, x) => ops.apply("cosh", x)),
  cosh: steepSlope((ops, x) => ops.apply("sinh", x)),
  asinh: slope((ops, x) => overRoot(ops, 1, ops.add(ops.square(x), 1))),
  acosh: steepSlope((ops, x) => overRoot(ops, 1, ops.sub(ops.square(x), 1))),
  atanh: steepSlope((ops, x) => ops.div(1, ops.sub(1, ops.square(x)))),
  floor: flat,
  ceil: flat,
  round: flat,
  add: (_, g) => [[g], [g]],
  sub: (ops, g) => [[g], [ops.apply("neg", g)]],
  mul: (_, g, __, a, b) => [
    [g, b],
    [g, a],
  ],
  div: (ops, g, y, _, b) => [[ops.div(g, b)], [ops.div(g, b), ops.apply("neg", y)]],
  rem: (ops, g, y, a, b) => [[g], [g, ops.apply("round", ops.div(ops.sub(y, a), b))]],
  pow: (ops, g, y, a, b) => {
    const byBase = ops.where(ops.apply("eq", b, 0), 0, ops.mul(b, ops.apply("pow", a, ops.sub(b, 1))));
    const byExponent = ops.where(ops.apply("eq", a, 0), 0, ops.mul(y, ops.apply("log", a)));
    return [byBase, byExponent].map((factor) => unlessUnused(ops, g, ops.mul(g, factor)));
  },
  // A tie goes to the second operand, so a ReLU is flat at 0.
  max: (ops, g, y, _, b) => either(ops, ops.apply("lt", b, y), g),
  min: (ops, g, y, _, b) => either(ops, ops.apply("lt", y, b), g),
  and: flat,
  or: flat,
  xor: flat,
  shl: flat,
  shr: flat,
  eq: flat,
  lt: flat,
  le: flat,
  select: (ops, g, _, condition) => [undefined, ...either(ops, condition, g)],
  cast: (ops, g, _, x) => [[ops.cast(g, x.dtype)]],
  bitcast: flat,
};

/** The same float32 value, through which no gradient flows. It compiles to nothing. */
export const withoutGradient = (ops: Ops, x: Node): Node => ops.bitcast(ops.bitcast(x, "int32"), "float32");
