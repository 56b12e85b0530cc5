// What ONNX's own operator tests leave out. Every answer here can be worked out on paper.
import { describe, expect, it } from "vitest";
import { type Tensor, tensorOf } from "../../src/base/tensor.ts";
import {
  type AttributeSpec,
  ELEMENT_TYPES,
  type GraphSpec,
  type ModelSpec,
  type NodeSpec,
  node,
  type TensorSpec,
  writeModel,
} from "../support/onnx-writer.ts";
import { runModel } from "./engine.ts";

const floats = (data: readonly number[], dims = [data.length]): Tensor => tensorOf("float32", dims, data);
const scalar = (dtype: TensorSpec["dtype"], value: number): TensorSpec => ({ dims: [], dtype, data: [value] });

/** The elements of each output of the last node, given the input "x". */
async function outputsOf(x: Tensor, nodes: readonly NodeSpec[], more: Partial<ModelSpec> = {}): Promise<number[][]> {
  const { outputs } = nodes[nodes.length - 1];
  const [results] = await runModel(writeModel({ inputs: { x: x.dims }, nodes, outputs, ...more }), {}, [{ x }]);
  return outputs.map((name) => Array.from<number | bigint, number>(results[name].data, Number));
}

const subgraph = (inputs: string[], nodes: NodeSpec[], outputs: string[]): AttributeSpec => {
  const graph: GraphSpec = { inputs: Object.fromEntries(inputs.map((name) => [name, []])), nodes, outputs };
  return { graph };
};

describe("control flow", () => {
  const initializers = {
    yes: scalar("bool", 1),
    three: scalar("int64", 3),
    ten: scalar("int64", 10),
    limit: scalar("float32", 20),
  };

  it("picks a branch at run time", async () => {
    const branches = {
      then_branch: subgraph([], [node("a", "Neg", "x")], ["a"]),
      else_branch: subgraph([], [], ["limit"]),
    };
    const nodes = [node("small", "Less", "x limit"), node("y", "If", "small", branches)];
    expect(await outputsOf(floats([3], []), nodes, { initializers })).toEqual([[-3]]);
    expect(await outputsOf(floats([30], []), nodes, { initializers })).toEqual([[20]]);
  });

  describe("checks an index only where it counts", () => {
    const tables = { ...initializers, table: { dims: [3], data: [10, 20, 30] }, one: { dims: [1], data: [1] } };
    const index = node("i", "Cast", "x", { to: ELEMENT_TYPES.int64 });

    it.each([
      ["Gather", "table i", [30]],
      ["GatherElements", "table i", [30]],
      ["ScatterElements", "table i one", [10, 20, 1]],
    ])("%s in a branch", async (operator, operands, expected) => {
      const fallback = expected.length === 1 ? "one" : "table";
      const branches = {
        then_branch: subgraph([], [node("a", operator, operands)], ["a"]),
        else_branch: subgraph([], [], [fallback]),
      };
      const nodes = [index, node("small", "Less", "x limit"), node("y", "If", "small", branches)];
      const at = (x: number) => outputsOf(floats([x]), nodes, { initializers: tables });
      expect(await at(2)).toEqual([expected]);
      expect(await at(25)).toEqual([tables[fallback].data]);
      await expect(at(5)).rejects.toThrow("index outside -3..2");
    });

    it("Gather in a loop that has ended", async () => {
      const steps = [node("item", "Gather", "table i"), node("more", "Less", "item x")];
      const nodes = [node("y", "Loop", "ten yes x", { body: subgraph(["i", "go", "v"], steps, ["more", "item"]) })];
      const until = (x: number) => outputsOf(floats([x], []), nodes, { initializers: tables });
      expect(await until(15)).toEqual([[20]]);
      await expect(until(35)).rejects.toThrow("index outside -3..2");
    });
  });

  it("does not read a branch that is known not to be taken", async () => {
    const branches = {
      then_branch: subgraph([], [], ["x"]),
      else_branch: subgraph([], [node("a", "Unique", "x")], ["a"]),
    };
    expect(await outputsOf(floats([3]), [node("y", "If", "yes", branches)], { initializers })).toEqual([[3]]);
  });

  it("leaves a loop on a run-time condition, or at its bound", async () => {
    const body = subgraph(
      ["i", "go", "v"],
      [node("twice", "Add", "v v"), node("more", "Less", "twice limit")],
      ["more", "twice"],
    );
    const nodes = [node("y", "Loop", "ten yes x", { body })];
    expect(await outputsOf(floats([3], []), nodes, { initializers })).toEqual([[24]]);
    expect(await outputsOf(floats([-1], []), nodes, { initializers })).toEqual([[-1024]]);
  });

  it("unrolls a loop whose state grows, until its counter stops it", async () => {
    const steps = [node("longer", "Concat", "v x", { axis: 0 }), node("more", "Less", "i three")];
    const nodes = [
      node("y seen", "Loop", "- yes x", { body: subgraph(["i", "go", "v"], steps, ["more", "longer", "i"]) }),
    ];
    expect(await outputsOf(floats([7]), nodes, { initializers })).toEqual([
      [7, 7, 7, 7, 7],
      [0, 1, 2, 3],
    ]);
  });

  it("scans backwards along an inner axis", async () => {
    const body = subgraph(["sum", "column"], [node("next", "Add", "sum column")], ["next", "next"]);
    const along = {
      scan_input_axes: [1],
      scan_output_axes: [-1],
      scan_input_directions: [1],
      scan_output_directions: [1],
    };
    const nodes = [node("total sums", "Scan", "zero x", { body, num_scan_inputs: 1, ...along })];
    const results = await outputsOf(floats([1, 2, 3, 4, 5, 6], [2, 3]), nodes, {
      initializers: { zero: { dims: [2], data: [0, 0] } },
    });
    expect(results).toEqual([
      [6, 15],
      [6, 5, 3, 15, 11, 6],
    ]);
  });

  it("calls a function with given and default attributes, and an input left out", async () => {
    const body = [node("c", "Clip", "a - top"), node("b", "LeakyRelu", "c", { alpha: { reference: "slope" } })];
    const functions = [{ ...node("b", "my.Leak", "a top", { slope: { float: 0.5 } }), nodes: body }];
    const nodes = [node("t", "my.Leak", "x"), node("y", "my.Leak", "t limit", { slope: { float: 0.25 } })];
    expect(await outputsOf(floats([-8, 30]), nodes, { functions, initializers })).toEqual([[-1, 20]]);
  });
});

describe("16-bit floats", () => {
  it("rounds to float16 with ties to even, through subnormals and overflow", async () => {
    const x = floats([2049, 2051, 65519, -65520, 1.4 * 2 ** -24, 2 ** -25, Infinity, Number.NaN]);
    const [y] = await outputsOf(x, [node("y", "Cast", "x", { to: ELEMENT_TYPES.float16 })]);
    expect(y).toEqual([2048, 2052, 65504, -Infinity, 2 ** -24, 0, Infinity, Number.NaN]);
  });

  it("remembers which values are bfloat16", async () => {
    const nodes = [
      node("a", "Cast", "x", { to: ELEMENT_TYPES.bfloat16 }),
      node("b", "Neg", "a"),
      node("y", "CastLike", "x b"),
    ];
    expect(await outputsOf(floats([257, 259, 3.4e38]), nodes)).toEqual([[256, 260, Infinity]]);
  });
});

it("runs a recurrence both ways over rows of different lengths", async () => {
  const ones = { dims: [2, 1, 1], data: [1, 1] };
  const initializers = { ones, lengths: { dims: [2], dtype: "int32", data: [3, 2] } } as const;
  const layer = node("y last", "RNN", "x ones ones - lengths", {
    direction: "bidirectional",
    activations: { strings: ["Relu", "Relu"] },
  });
  expect(await outputsOf(floats([1, 10, 2, 20, 3, 30], [3, 2, 1]), [layer], { initializers })).toEqual([
    [1, 10, 6, 30, 3, 30, 5, 20, 6, 0, 3, 0],
    [6, 30, 6, 30],
  ]);
});

it.each([
  ["reflect", [1, 2, 3, 2, 1, 2, 3, 2, 1, 2]],
  ["wrap", [3, 1, 2, 3, 1, 2, 3, 1, 2, 3]],
])("pads by more than the axis in mode %s", async (mode, expected) => {
  const initializers = { pads: { dims: [2], dtype: "int64", data: [4, 3] } } as const;
  expect(await outputsOf(floats([1, 2, 3]), [node("y", "Pad", "x pads", { mode })], { initializers })).toEqual([
    expected,
  ]);
});

it("ranks NaN highest, and equal values by their position", async () => {
  const x = floats([2, Number.NaN, 5, 2, Number.NaN]);
  expect(await outputsOf(x, [node("y", "ArgMax", "x")])).toEqual([[1]]);
  const [, order] = await outputsOf(x, [node("y order", "TopK", "x", { k: 5 })], { opset: 9 });
  expect(order).toEqual([1, 4, 2, 0, 3]);
  const firstOf = async (row: typeof x) =>
    (await outputsOf(row, [node("y at", "TopK", "x", { k: 1 })], { opset: 9 }))[1];
  expect(await firstOf(x)).toEqual([1]);
  expect(await firstOf(floats([2, 5, 5, 1]))).toEqual([1]);
});

it("takes a softmax over all the trailing axes before opset 13", async () => {
  const [x, nodes] = [floats([0, 0, 0, 0], [1, 2, 2]), [node("y", "Softmax", "x", { axis: 1 })]];
  expect(await outputsOf(x, nodes, { opset: 12 })).toEqual([[0.25, 0.25, 0.25, 0.25]]);
  expect(await outputsOf(x, nodes, { opset: 13 })).toEqual([[0.5, 0.5, 0.5, 0.5]]);
});

it("runs a pipeline of classical preprocessing", async () => {
  const nodes = [
    node("filled", "ai.onnx.ml.Imputer", "x", {
      imputed_value_floats: { floats: [5, 7] },
      replaced_value_float: { float: Number.NaN },
    }),
    node("codes", "ai.onnx.ml.OneHotEncoder", "filled", { cats_int64s: [7] }),
    node("flags", "Flatten", "codes"),
    node("row", "ai.onnx.ml.FeatureVectorizer", "filled flags", { inputdimensions: [2, 2] }),
    node("y", "ai.onnx.ml.LinearRegressor", "row", {
      coefficients: { floats: [1, 10, 100, 1000] },
      intercepts: { floats: [0.5] },
    }),
  ];
  expect(await outputsOf(floats([2, Number.NaN], [1, 2]), nodes)).toEqual([[1072.5]]);
});

it("keeps all 64 bits of a Constant, as exporters write the end of x[2:]", async () => {
  const end = node("end", "Constant", "", { value_ints: [2n ** 63n - 1n] });
  const nodes = [node("start", "Constant", "", { value_ints: [2] }), end, node("y", "Slice", "x start end")];
  expect(await outputsOf(floats([1, 2, 3, 4]), nodes)).toEqual([[3, 4]]);
});

it("shrinks by a nearest Resize of opset 10 as ONNX Runtime does", async () => {
  const more = { opset: 10, initializers: { scales: { dims: [4], data: [1, 1, 1, 0.6] } } };
  const nodes = [node("y", "Resize", "x scales", { mode: "nearest" })];
  expect(await outputsOf(floats([1, 2, 3, 4], [1, 1, 1, 4]), nodes, more)).toEqual([[1, 3]]);
});
