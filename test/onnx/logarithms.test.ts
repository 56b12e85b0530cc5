import { expect, it } from "vitest";
import { compile } from "../../src/index.ts";
import { type NodeSpec, node, writeModel } from "../support/onnx-writer.ts";

const X = [-300, -104, -90, -20, -1, 0, 0.5, 20, 90, 300];
const softplus = (x: number) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
const logCosh = (x: number) => x + softplus(-2 * x) - Math.LN2;

/** Each computes `p` from `x`. In float64 the sum of the row's exponentials is that of its last. */
it.each<[string, NodeSpec[], (x: number, i: number) => number]>([
  ["a sigmoid", [node("p", "Sigmoid", "x")], (x) => -softplus(-x)],
  ["1 - sigmoid", [node("s", "Sigmoid", "x"), node("p", "Sub", "one s")], (x) => -softplus(x)],
  ["-sigmoid + 1", [node("s", "Sigmoid", "x"), node("n", "Neg", "s"), node("p", "Add", "n one")], (x) => -softplus(x)],
  ["exp + 1", [node("e", "Exp", "x"), node("c", "CastLike", "whole x"), node("p", "Add", "e c")], softplus],
  [
    "1 / (1 + exp)",
    [node("e", "Exp", "x"), node("d", "Add", "one e"), node("p", "Reciprocal", "d")],
    (x) => -softplus(x),
  ],
  ["a softmax", [node("p", "Softmax", "x")], (x) => x - 300],
  [
    "a softmax, reshaped and picked from",
    [node("s", "Softmax", "x"), node("r", "Flatten", "s", { axis: 0 }), node("p", "Gather", "r order", { axis: 1 })],
    (_, i) => X[(3 * i) % X.length] - 300,
  ],
  ["a softmax by hand", [node("e", "Exp", "x"), node("t", "ReduceSum", "e"), node("p", "Div", "e t")], (x) => x - 300],
  [
    "a sum of two exponentials",
    [node("n", "Neg", "x"), node("a", "Exp", "x"), node("b", "Exp", "n"), node("p", "Add", "a b")],
    (x) => logCosh(x) + Math.LN2,
  ],
  ["cosh", [node("p", "Cosh", "x")], logCosh],
  ["1 - tanh²", [node("t", "Tanh", "x"), node("q", "Pow", "t two"), node("p", "Sub", "one q")], (x) => -2 * logCosh(x)],
  [
    "a product with any sign",
    [node("s", "Sigmoid", "two"), node("p", "Mul", "s x")],
    (x) => Math.log(x) - softplus(-2),
  ],
])("the logarithm of %s keeps its range", async (_, nodes, expected) => {
  const initializers = {
    one: { dims: [], data: [1] },
    two: { dims: [], data: [2] },
    whole: { dims: [], dtype: "int64", data: [1n] },
    order: { dims: [X.length], dtype: "int64", data: X.map((_, i) => BigInt((3 * i) % X.length)) },
  } as const;
  const spec = { inputs: { x: [1, X.length] }, initializers, nodes: [...nodes, node("y", "Log", "p")], outputs: ["y"] };
  const { y } = (await compile(writeModel(spec))).createSession().run({ x: X });
  const isRight = (want: number, i: number) =>
    Object.is(y[i], want) || Math.abs(y[i] - want) <= 3e-7 + 1e-6 * Math.abs(want);
  expect(X.map(expected).map((want, i) => isRight(want, i) || `${y[i]}, not ${want}`)).toEqual(X.map(() => true));
});
