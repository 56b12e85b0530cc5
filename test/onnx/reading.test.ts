import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { type OnnxOptions, readOnnx } from "../../src/formats/onnx/read.ts";
import { readTensor } from "../../src/formats/onnx/tensor.ts";
import { evaluate } from "../../src/graph/interpreter.ts";
import { type Node, topological } from "../../src/graph/node.ts";
import { type ModelSpec, node, writeModel, writeTensor } from "../support/onnx-writer.ts";

const read = (spec: ModelSpec, options?: OnnxOptions): ReturnType<typeof readOnnx> =>
  readOnnx(writeModel(spec), options);
const nodesOf = (spec: ModelSpec): Node[] => topological(read(spec).outputs);
const parametersOf = (spec: ModelSpec): string[] =>
  nodesOf(spec)
    .flatMap((each) => (each.op === "constant" && each.parameter) || [])
    .sort();
const matrix = { dims: [2, 2], data: [1, 2, 3, 4] };

describe("input shapes", () => {
  const model: ModelSpec = {
    inputs: { x: ["batch", "time", 3], h: [2, "batch"], mask: [1, "time"] },
    nodes: [],
    outputs: ["x"],
  };
  const shapes = (options: OnnxOptions): unknown => read(model, options).inputs.map(({ shape }) => shape.join("x"));

  it("applies a symbol that is given once everywhere", () => {
    expect(shapes({ shapes: { x: [4, 5, 3] } })).toEqual(["4x5x3", "2x4", "1x5"]);
  });

  it("takes the batch for a leading symbol", () => {
    expect(shapes({ shapes: { mask: [1, 5] } })).toEqual(["1x5x3", "2x1", "1x5"]);
    expect(shapes({ shapes: { mask: [1, 5] }, batch: 8 })).toEqual(["8x5x3", "2x8", "1x5"]);
  });

  it("drops a frozen input, and learns from its shape", () => {
    expect(shapes({ constants: { mask: { dims: [1, 2], data: [1, 0] } } })).toEqual(["1x2x3", "2x1"]);
  });

  it.each<[OnnxOptions, string]>([
    [
      {},
      'input "x": its shape [batch, time, 3] is not fixed; give it with --shape, or in `shapes` as { "x": [1, N, 3] }',
    ],
    [{ shapes: { x: [1, 5, 4] } }, 'input "x" has shape [batch, time, 3] in the model, so it cannot be [1, 5, 4]'],
    [{ shapes: { x: [1, 5] } }, "cannot be [1, 5]"],
    [{ shapes: { x: [1, 2.5, 3] } }, "not a valid shape"],
    [{ shapes: { x: [1e6, 1e6, 3] } }, "past the limit"],
    [{ shapes: { y: [1] } }, '`shapes` names "y", but the model\'s inputs are "x", "h", "mask"'],
    [{ constants: { y: { dims: [], data: [1] } } }, '`constants` names "y"'],
    [{ constants: { mask: { dims: [1, 2], data: [1] } } }, 'input "mask": its constant has 1 values'],
    [{ batch: 0 }, "positive whole number"],
  ])("refuses %j", (options, message) => expect(() => shapes(options)).toThrow(message));

  it("refuses a batch that the model has no room for", () => {
    expect(() => read({ inputs: { x: [1, 3] }, nodes: [], outputs: ["x"] }, { batch: 2 })).toThrow(
      "dynamic batch axis",
    );
  });
});

describe("stored tensors", () => {
  it("decodes a tensor file", () => {
    const file = writeTensor("t", { dims: [2], dtype: "int64", data: [-1n, 2n ** 60n + 1n] });
    expect(readTensor(file)).toEqual({ dtype: "int64", dims: [2], data: BigInt64Array.of(-1n, 2n ** 60n + 1n) });
  });

  it("tells weights from coefficients and masks, and unties shared weights", () => {
    const one = { dims: [1], data: [0.5] };
    const initializers = { w: matrix, "head.bias": one, epsilon: one, mask: { dims: [2], data: [0, -Infinity] } };
    const nodes = [node("tied", "Identity", "w"), node("y", "Sum", "w tied head.bias epsilon mask")];
    expect(parametersOf({ initializers, nodes, outputs: ["y"] })).toEqual(["head.bias", "tied", "w"]);
  });

  const external = (entries: Record<string, string>): ModelSpec => ({
    initializers: { w: { dims: [2], external: entries } },
    nodes: [],
    outputs: ["w"],
  });
  const readExternal = (location: string): Uint8Array => {
    expect(location).toBe("data/w.bin");
    return new Uint8Array(Float32Array.of(1, 2, 3, 4).buffer);
  };

  it("reads a stretch of an external file", () => {
    const { outputs } = read(external({ location: "data/w.bin", offset: "4", length: "8" }), { readExternal });
    expect([...evaluate(outputs[0]).data]).toEqual([2, 3]);
  });

  it.each(["/w.bin", "../w.bin", "data/../../w.bin", "..\\w.bin", "C:w.bin", ""])("does not ask for %j", (location) => {
    expect(() => read(external({ location }), { readExternal })).toThrow("must lie beside the model");
  });

  it("refuses external data that is short or out of reach", () => {
    expect(() => read(external({ location: "data/w.bin", offset: "12", length: "8" }), { readExternal })).toThrow(
      "bytes 12 to 20",
    );
    expect(() => read(external({ location: "data/w.bin" }))).toThrow("give the model by its path");
  });
});

describe("the graph", () => {
  it("names nodes after the model's layers", () => {
    const nodes = [
      { ...node("a", "MatMul", "x val_1"), name: "node_MatMul_1" },
      { ...node("b", "Add", "a first.bias"), name: "node_linear" },
      {
        ...node("c", "Tanh", "b"),
        name: "node_tanh",
        metadata: { "pkg.torch.onnx.name_scopes": "['', 'act.0', 'tanh']" },
      },
      { ...node("y", "Exp", "c"), name: "/head/Exp" },
    ];
    const spec = {
      inputs: { x: [2, 2] },
      initializers: { val_1: matrix, "first.bias": matrix },
      nodes,
      outputs: ["y"],
    };
    const computed = nodesOf(spec).filter(({ op }) => op === "map" || op === "contract");
    expect(computed.map(({ origin }) => origin)).toEqual(["first", "first", "act.0", "/head/Exp"]);
  });

  it("makes one view of a sliding-window index", () => {
    const index = { dims: [3, 2], dtype: "int64", data: [1, 2, 3, 4, 5, -1] } as const;
    const spec = {
      inputs: { x: [7] },
      initializers: { index },
      nodes: [node("y", "Gather", "x index")],
      outputs: ["y"],
    };
    expect(nodesOf(spec).map(({ op }) => op)).toEqual(["input", "view"]);
  });

  it("reads a long chain that is listed backwards", { timeout: 20_000 }, () => {
    const nodes = range(30_000)
      .map((i) => node(`v${i + 1}`, "Tanh", `v${i}`))
      .reverse();
    expect(nodesOf({ inputs: { v0: [2] }, nodes, outputs: ["v30000"] })).toHaveLength(30_001);
  });
});
