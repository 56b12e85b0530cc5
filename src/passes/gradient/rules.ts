import { defined } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Reducer } from "../../graph/elementwise.ts";
import { pickAxes } from "../../graph/index-map.ts";
import type { Node, Rules } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { partStarts } from "../../graph/view-algebra.ts";
import { DERIVATIVES } from "./elementwise.ts";
import type { Factors } from "./terms.ts";

/** What a rule works from: the node's value `y`, the gradient `g` of that, and its operands' values. */
interface Point {
  readonly ops: Ops;
  readonly g: Node;
  readonly y: Node;
  readonly operands: readonly Node[];
}

/** Repeats a result along the trailing axes of the operand that it came from. */
const across = (ops: Ops, result: Node, operand: Node): Node =>
  ops.view(result, pickAxes(operand.shape, range(result.shape.length)));

/** A reduction or a scatter: many terms fold into each element of the result. */
interface Folding {
  readonly terms: readonly Node[];
  /** Folds other values in the same way. */
  fold(fn: Reducer, values: readonly Node[]): Node;
  /** For each of the terms, the element of `result` that it folds into. */
  spread(result: Node): Node[];
}

function unfold(fn: Reducer, { ops, g, y }: Point, { terms, fold, spread }: Folding): Factors[] {
  if (fn === "add") return spread(g).map((share) => [share]);
  const count = (flags: readonly Node[]): Node =>
    fold(
      "add",
      flags.map((flag) => ops.cast(flag, y.dtype)),
    );
  if (fn !== "mul") {
    // Those that tie share the gradient.
    const won = spread(y).map((extreme, i) => ops.apply("eq", terms[i], extreme));
    return spread(ops.div(g, count(won))).map((share, i) => [ops.where(won[i], share, 0)]);
  }
  // The product of the others, without dividing by zero.
  const isZero = terms.map((term) => ops.apply("eq", term, 0));
  const safe = terms.map((term, i) => ops.where(isZero[i], 1, term));
  const zeroCounts = spread(count(isZero));
  return spread(ops.mul(g, fold("mul", safe))).map((product, i) => [
    ops.where(ops.apply("eq", zeroCounts[i], ops.cast(isZero[i], y.dtype)), ops.div(product, safe[i]), 0),
  ]);
}

function scatterGradient(fn: Reducer | "replace", point: Point): (Factors | undefined)[] {
  const { ops, g, operands } = point;
  const [data, index, updates] = operands;
  const last = index.shape.length - 1;
  const atIndex = (x: Node): Node =>
    ops.gather(ops.broadcast(ops.reshape(x, x.shape.toSpliced(last, 0, 1)), [...index.shape, x.shape[last]]), index);
  if (fn === "replace") {
    const turns = ops.iota("int32", index.shape, last);
    const lastWriter = ops.scatter("replace", ops.full("int32", data.shape, -1), index, turns);
    const stands = ops.apply("eq", atIndex(lastWriter), turns);
    return [[ops.where(ops.apply("lt", lastWriter, 0), g, 0)], undefined, [ops.where(stands, atIndex(g), 0)]];
  }
  const [ofData, ofUpdates] = unfold(fn, point, {
    terms: [data, updates],
    fold: (other, [into, values]) => ops.scatter(other, into, index, values),
    spread: (result) => [result, atIndex(result)],
  });
  return [ofData, undefined, ofUpdates];
}

const none = (): [] => [];

/** The gradient of each operand that has one, in that operand's shape. */
export const GRADIENTS: Rules<[Point], readonly (Factors | undefined)[]> = {
  input: none,
  constant: none,
  // The sweep looks through views, with `views.ts`, and hands a scan and its results to `scan.ts`.
  view: none,
  scan: none,
  result: none,
  merge: (_, { ops, g, operands: [x] }) => [[ops.reshape(g, x.shape)]],
  concat: (node, { ops, g }) =>
    partStarts(node).map((start, i) => [ops.slice(g, node.axis, start, node.inputs[i].shape[node.axis])]),
  map: (node, { ops, g, y, operands }) => DERIVATIVES[node.fn](ops, g, y, ...operands),
  reduce: (node, point) => {
    const { ops, operands } = point;
    return unfold(node.fn, point, {
      terms: operands,
      fold: (fn, [x]) => ops.reduce(fn, x, x.shape.length - node.shape.length),
      spread: (result) => [across(ops, result, operands[0])],
    });
  },
  contract: (_, { ops, g, operands: [a, b] }) => [
    [across(ops, g, a), b],
    [across(ops, g, a), a],
  ],
  // A product with a one-hot row, which for a table that all rows share is one contraction.
  gather: (_, { ops, g, operands: [data, index] }) => {
    const given = ops.cast(index, "int32");
    const fromStart = ops.where(ops.apply("lt", given, 0), ops.add(given, defined(data.shape.at(-1))), given);
    const picked = ops.apply("eq", across(ops, fromStart, data), ops.iota("int32", data.shape, index.shape.length));
    return [[across(ops, g, data), ops.cast(picked, g.dtype)]];
  },
  // Trees are flat almost everywhere.
  forest: none,
  // It gives positions. The gradient of sorted values goes through the gather that reads them.
  sort: none,
  scatter: (node, point) => scatterGradient(node.fn, point),
};
