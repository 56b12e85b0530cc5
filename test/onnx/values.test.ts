// Sequences, optionals and selections in the forms that the stored PyTorch models do not have.
import { expect, it } from "vitest";
import { tensorOf } from "../../src/base/tensor.ts";
import { type NodeSpec, node, writeModel } from "../support/onnx-writer.ts";
import { readModel, runTogether } from "./engine.ts";

const whole = (dims: number[], ...data: number[]) => ({ dims, dtype: "int64" as const, data });
const initializers = {
  zero: { dims: [], data: [0] },
  i0: whole([], 0),
  i2: whole([], 2),
  i3: whole([], 3),
  one: whole([1], 1),
  two: whole([1], 2),
  back: whole([1], -1),
  sizes: whole([2], 1, 3),
};

const graph = (inputs: string[], nodes: NodeSpec[], ...outputs: string[]) => ({
  graph: { inputs: Object.fromEntries(inputs.map((name) => [name, []])), nodes, outputs },
});

/** `up` and `down` are the positive and the negative elements of x, and `gains` says whether its sum is positive. */
const COMMON = [
  node("above", "Greater", "x zero"),
  node("below", "Less", "x zero"),
  node("up", "Compress", "x above"),
  node("down", "Compress", "x below"),
  node("total", "ReduceSum", "x", { keepdims: 0 }),
  node("gains", "Greater", "total zero"),
  node("items", "SplitToSequence", "x"),
];

async function run(nodes: NodeSpec[], x: number[]) {
  const model = writeModel({ inputs: { x: [4] }, initializers, nodes: [...COMMON, ...nodes], outputs: ["y"] });
  const [{ y }] = await runTogether(
    [{ graph: readModel(model, {}), inputs: { x: tensorOf("float32", [4], x) } }],
    "wasm",
  );
  return Array.from(y.data, Number);
}

const joined = node("y", "ConcatFromSequence", "s", { axis: 0 });
const summed = node("y", "ReduceSum", "s");
const maybe = node("maybe", "If", "gains", {
  then_branch: graph([], [node("some", "Optional", "x")], "some"),
  else_branch: graph([], [node("none", "Optional")], "none"),
});
const products = [node("s", "Mul", "up down"), summed];

const GAINS = [5, -1, 3, -2];
const LOSSES = [-5, 1, -3, 2];

/** The nodes, and their answers to GAINS and to LOSSES. */
const CASES: Record<string, [NodeSpec[], number[], number[]]> = {
  "maps a sequence": [
    [
      node("parts", "SplitToSequence", "x sizes"),
      node("s", "SequenceMap", "parts total", { body: graph(["a", "b"], [node("c", "Add", "a b")], "c") }),
      joined,
    ],
    [10, 4, 8, 3],
    [-10, -4, -8, -3],
  ],
  "picks from a sequence at run time": [
    [node("i", "ArgMax", "x", { keepdims: 0 }), node("y", "SequenceAt", "items i")],
    [5],
    [2],
  ],
  "carries a sequence through a loop that may stop": [
    [
      node("s", "Loop", "i3 gains items", {
        body: graph(
          ["i", "go", "list"],
          [
            node("head", "SequenceAt", "list i0"),
            node("rest", "SequenceErase", "list i0"),
            node("turned", "SequenceInsert", "rest head"),
            node("more", "Greater", "head zero"),
          ],
          "more",
          "turned",
        ),
      }),
      joined,
    ],
    [3, -2, 5, -1],
    LOSSES,
  ],
  "tests an optional at run time": [
    [
      maybe,
      node("has", "OptionalHasElement", "maybe"),
      node("y", "If", "has", {
        then_branch: graph([], [node("got", "OptionalGetElement", "maybe")], "got"),
        else_branch: graph([], [node("size", "Abs", "x")], "size"),
      }),
    ],
    GAINS,
    [5, 1, 3, 2],
  ],
  "fills an optional in a loop": [
    [
      node("none", "Optional"),
      node("last", "Loop", "i2 - none", {
        body: graph(
          ["i", "go", "held"],
          [
            node("has", "OptionalHasElement", "held"),
            node("value", "If", "has", {
              then_branch: graph([], [node("got", "OptionalGetElement", "held"), node("sum", "Add", "got x")], "sum"),
              else_branch: graph([], [], "x"),
            }),
            node("next", "Optional", "value"),
          ],
          "go",
          "next",
        ),
      }),
      node("y", "OptionalGetElement", "last"),
    ],
    [10, -2, 6, -4],
    [-10, 2, -6, 4],
  ],
  "pairs the entries of two masks": [products, [-11], [-11]],
  "chooses between selections": [
    [node("s", "If", "gains", { then_branch: graph([], [], "up"), else_branch: graph([], [], "down") }), summed],
    [8],
    [-8],
  ],
  "joins and slices selections": [
    [node("both", "Concat", "up down", { axis: 0 }), node("s", "Slice", "both one back"), summed],
    [2],
    [-3],
  ],
  "sums a selection as it goes": [[node("s", "CumSum", "up i0"), summed], [13], [4]],
  "multiplies selections as vectors": [[node("y", "MatMul", "up up")], [34], [5]],
  "ranks a selection": [[node("y at", "TopK", "down two")], [-1, -2], [-3, -5]],
  "ranks a selection upwards": [[node("y at", "TopK", "up two", { largest: 0 })], [3, 5], [1, 2]],
};

it.each(Object.keys(CASES))("%s", async (name) => {
  const [nodes, ...answers] = CASES[name];
  expect([await run(nodes, GAINS), await run(nodes, LOSSES)]).toEqual(answers);
});

it("fails a run that PyTorch would fail", async () => {
  await expect(run([maybe, node("y", "OptionalGetElement", "maybe")], LOSSES)).rejects.toThrow("index");
  await expect(run(products, [1, 2, 0, 0])).rejects.toThrow("index");
  await expect(run([node("y", "Gather", "up i2")], GAINS)).rejects.toThrow("index");
});
