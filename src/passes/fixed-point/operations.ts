import { isFloat, limitsOf } from "../../base/tensor.ts";
import { type Elementwise, scalarFunction } from "../../graph/elementwise.ts";
import type { Node, NodeOf } from "../../graph/node.ts";
import type { FixedArithmetic } from "./arithmetic.ts";
import { boundsOf, covers, hullOf, type IntegerFunction, signedBounds } from "./bounds.ts";
import { affine, clamped, needsTable, type Real, type RealValue, realOf, UNBOUNDED, valueAt } from "./real.ts";
import type { Integer } from "./signals.ts";
import { type Algebra, isConstant, unsupported, varies } from "./unroll.ts";

type MapNode = NodeOf<"map">;

/** Smooth functions, which a table follows closely. */
const TABULATED: readonly Elementwise[] = ["exp", "log", "sqrt", "pow", "tanh", "sigmoid", "softplus", "erf"];

/** Calibrated inputs of an int8 layer take 8 bits. These leave room for a wider market. */
const LEVEL_BITS = 10;

/** Operations with a constant that keep a function affine. */
function withConstant({ fn, dtype }: MapNode, [a, b]: readonly RealValue[]): RealValue | undefined {
  if (fn === "neg") return affine(a, -1, 0);
  const [x, constant] = isConstant(b) ? [a, b] : [b, a];
  if (!isConstant(constant)) return undefined;
  if (fn === "add") return affine(x, 1, constant);
  if (fn === "sub") return x === a ? affine(x, 1, -constant) : affine(x, -1, constant);
  if (fn === "mul") return affine(x, constant, 0);
  if (fn === "div" && x === a && isFloat(dtype)) return affine(x, 1 / constant, 0);
  if (fn === "max" || fn === "min") return clamped(x, { ...UNBOUNDED, [fn === "max" ? "low" : "high"]: constant });
  return undefined;
}

const isWhole = (x: RealValue): boolean =>
  (isConstant(x) ? [x] : Object.values(x.line ?? [NaN])).every((value) => Math.round(value) === value);

/** What each primitive of a float or quantized graph is in fixed point. `levels` are those of `Rounded`. */
export function operationsOf(arithmetic: FixedArithmetic, levels: ReadonlySet<Node>): Algebra<Real> {
  const { signals } = arithmetic;

  /** The values as counts of one step. Beside their own extreme, that is its step: the winner must equal it exactly. */
  function aligned(node: Node, values: readonly RealValue[]): { counts: Integer[]; step: number } {
    const own = values.filter(varies<Real>).find(({ extreme }) => values.some((value) => extreme?.of.includes(value)));
    const isExact = !isFloat(node.dtype) || values.every(isWhole);
    const step = own?.extreme?.step ?? (isExact ? 1 : arithmetic.stepsFor(values).high);
    return { counts: values.map((value) => arithmetic.count(value, step)), step };
  }

  function extreme(fn: "max" | "min", node: Node, values: readonly RealValue[]): RealValue {
    const { counts, step } = aligned(node, values);
    const result = realOf(signals.fold(fn, counts), step);
    return isConstant(result) ? result : { ...result, extreme: { fn, of: values, step } };
  }

  function subtract(node: Node, a: RealValue, b: RealValue): RealValue {
    if (isConstant(b) || b.extreme?.fn !== "max" || !b.extreme.of.includes(a)) return arithmetic.sum([a, b], [1, -1]);
    // As in a softmax. Knowing that this is never positive keeps the table of its exponential small.
    const { counts, step } = aligned(node, [a, b]);
    return clamped(realOf(signals.apply("sub", counts[0], counts[1]), step), { low: -Infinity, high: 0 });
  }

  function divide(node: Node, a: RealValue, b: RealValue): RealValue {
    if (isConstant(b) || !isFloat(node.dtype)) return unsupported("it divides integers");
    return arithmetic.product(a, { signal: b.signal, at: (level) => 1 / b.at(level) });
  }

  function select(node: Node, condition: RealValue, ...choices: RealValue[]): RealValue {
    const { counts, step } = aligned(node, choices);
    return realOf(signals.select(arithmetic.count(condition, 1), counts[0], counts[1]), step);
  }

  const test = (fn: IntegerFunction) => (node: Node, a: RealValue, b: RealValue) =>
    realOf(signals.fold(fn, aligned(node.inputs[0], [a, b]).counts));
  const logic = (fn: IntegerFunction) => (node: Node, a: RealValue, b: RealValue) =>
    node.dtype === "bool" ? test(fn)(node, a, b) : unsupported("it works on the bits of a number");

  const plain: Partial<Record<Elementwise, (node: Node, ...operands: RealValue[]) => RealValue>> = {
    add: (_, a, b) => arithmetic.sum([a, b], [1, 1]),
    sub: subtract,
    mul: (_, a, b) => arithmetic.product(a, b),
    div: divide,
    max: (node, ...values) => extreme("max", node, values),
    min: (node, ...values) => extreme("min", node, values),
    abs: (node, x) => extreme("max", node, [x, affine(x, -1, 0)]),
    select,
    eq: test("eq"),
    lt: test("lt"),
    le: test("le"),
    and: logic("and"),
    or: logic("or"),
    xor: logic("xor"),
  };

  function cast(node: MapNode, x: RealValue): RealValue {
    if (isFloat(node.dtype)) return x;
    if (node.dtype === "bool") return affine(test("eq")(node, x, 0), -1, 1);
    if (isFloat(node.inputs[0].dtype) && !isWhole(x)) unsupported("it truncates a fraction");
    const count = arithmetic.count(x, 1);
    const [low, high] = limitsOf(node.dtype).map(Number);
    return covers({ low, high }, boundsOf(count)) ? realOf(count) : unsupported(`it may not fit ${node.dtype}`);
  }

  function round(node: MapNode, x: RealValue): RealValue {
    const count = arithmetic.count(x, 1);
    if (!levels.has(node)) return realOf(count);
    const room = boundsOf(count).low < 0 ? signedBounds(LEVEL_BITS) : { low: 0, high: 2 ** LEVEL_BITS - 1 };
    return realOf(signals.saturate(count, room));
  }

  function map(node: MapNode, operands: readonly RealValue[]): RealValue {
    const { fn, dtype } = node;
    const [a, b] = operands;
    if (fn === "cast") return cast(node, a);
    if (fn === "round") return round(node, a);
    // The test for NaN, of which fixed point has none.
    if (fn === "eq" && a === b) return 1;
    const line = withConstant(node, operands);
    if (line !== undefined) return line;

    const spell = plain[fn];
    const [{ signal }, ...others] = operands.filter(varies<Real>);
    const isOfOneSignal = others.every((other) => other.signal === signal) && (isFloat(dtype) || dtype === "bool");
    if (!isOfOneSignal || !(spell || TABULATED.includes(fn))) {
      return spell?.(node, ...operands) ?? unsupported(`there is no circuit for its ${fn}`);
    }
    const meaning = scalarFunction(fn, isFloat(node.inputs[0].dtype) ? "float64" : "bool", dtype);
    const at = (level: number): number => {
      const [x, y, z] = operands.map((operand) => valueAt(operand, level));
      return Number(meaning(x, y, z));
    };
    const isPlain = dtype === "bool" || (fn !== "div" && !operands.some(needsTable));
    let spelled: RealValue | undefined;
    return { signal, at, spelledOut: spell && isPlain ? () => (spelled ??= spell(node, ...operands)) : undefined };
  }

  return {
    map,
    reduce(node, terms) {
      if (node.fn === "mul") return unsupported("there is no circuit for its product over an axis");
      return node.fn === "add" ? arithmetic.sum(terms, Array(terms.length).fill(1)) : extreme(node.fn, node, terms);
    },
    contract(_, terms, weights) {
      if (!weights.every(Number.isFinite)) unsupported("it has a weight that is not finite");
      return arithmetic.sum(terms, weights);
    },
    gather(_, table, index) {
      const step = table.every(Number.isInteger) ? 1 : arithmetic.stepFor(hullOf(table.map(Math.abs)).high);
      const entries = table.map((value) => Math.round(value / step));
      return realOf(signals.lookUp(entries, arithmetic.count(index, 1)), step);
    },
  };
}
