import { expect, it } from "vitest";
import { PretickError } from "../../src/base/errors.ts";
import { range } from "../../src/base/lists.ts";
import { readOnnx } from "../../src/formats/onnx/read.ts";
import {
  type FunctionSpec,
  type GraphSpec,
  type ModelSpec,
  type NodeSpec,
  node,
  type TensorSpec,
  writeModel,
} from "../support/onnx-writer.ts";

const integers = (...data: number[]): TensorSpec => ({ dims: [data.length], dtype: "int64", data });

function model(nodes: readonly NodeSpec[], more: Partial<ModelSpec> = {}): Uint8Array {
  return writeModel({ inputs: { x: [2, 3], n: { dims: [1], dtype: "int64" } }, nodes, outputs: ["y"], ...more });
}

const define = (name: string, ...nodes: NodeSpec[]): FunctionSpec => ({ ...node("y", name, "x"), nodes });

/** Each calls the next twice. */
const doubling = range(30).map((i) =>
  i === 29
    ? define("my.F29", node("y", "Identity", "x"))
    : define(`my.F${i}`, node("t", `my.F${i + 1}`, "x"), node("y", `my.F${i + 1}`, "t")),
);

const nested = (depth: number): GraphSpec => ({
  nodes: depth === 0 ? [] : [node("y", "If", "x", { then_branch: { graph: nested(depth - 1) } })],
  outputs: ["y"],
});

const endless: GraphSpec = { inputs: { i: [], go: [], v: [] }, nodes: [], outputs: ["go", "v"] };

const REFUSALS: Record<string, [Uint8Array, string | RegExp]> = {
  "an empty file": [new Uint8Array(), "not a whole ONNX model"],
  "a truncated file": [model([node("y", "Relu", "x")]).subarray(0, 20), "truncated, corrupt or not an ONNX model"],
  "every unsupported operator at once": [
    model([{ ...node("a", "Unique", "x"), name: "picker" }, node("b", "my.Magic", "a"), node("y", "constructor", "b")]),
    'node "picker" (Unique): this operator is not supported, nor are my.Magic, constructor',
  ],
  ...Object.fromEntries(
    ["RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"].map(
      (name) => [name, [model([node("y", name, "x")]), `${name} draws random numbers: export the deterministic model`]],
    ),
  ),
  ...Object.fromEntries(
    Object.entries({
      "a PyTorch file": "PK\x03\x04\0\0\x08\x08model/data.pkl",
      "a Keras model": "PK\x03\x04\x14\0metadata.json config.json model.weights.h5",
      "an HDF5 file": "\x89HDF\r\n\x1a\n",
      "a Python pickle or joblib file": "\x80\x04\x95\x10\0\0\0",
      compressed: "\x28\xb5\x2f\xfd\0\0",
      "a safetensors file": '\x08\0\0\0\0\0\0\0{"a":{}}',
      "in ONNX Runtime's .ort format": "\x14\0\0\0ORTM",
      "a Core ML model": "\x08\x01\x12\x0b\n\x09\n\x03mid\x1a\x02\x12\0",
      "CatBoost's export as source code": "###  Model data\nclass catboost_model(object):",
      "a TensorFlow SavedModel": "\x08\x01\x12\x02\n\0",
    }).map(([what, start]) => [`a file that is ${what}`, [Buffer.from(start, "latin1"), `the file is ${what}`]]),
  ),
  "a recent operator": [model([node("y", "Log1p", "x")]), "export with opset 23 or earlier"],
  "a loss": [model([node("y", "SoftmaxCrossEntropyLoss", "x x")]), "SoftmaxCrossEntropyLoss is a loss"],
  "an output whose length depends on data": [
    model([node("y", "NonZero", "x")]),
    /output "y": its length depends on data.*torch\.where/,
  ],
  "a selection in an operator that cannot take one": [
    model([node("a", "NonZero", "x"), node("y", "Trilu", "a")]),
    "(Trilu): it cannot take a tensor whose length depends on data",
  ],
  "a sequence as an output": [model([node("y", "SequenceConstruct", "x")]), 'output "y": it is a sequence'],
  "a sequence in place of a tensor": [
    model([node("s", "SequenceConstruct", "x"), node("y", "Relu", "s")]),
    "input 0 is a sequence, but must be a tensor",
  ],
  "a position outside a sequence": [
    model([node("s", "SequenceConstruct", "x"), node("y", "SequenceAt", "s i")], { initializers: { i: integers(1) } }),
    "position 1 is outside a sequence of 1",
  ],
  "an unknown attribute": [
    model([node("y", "Add", "x x", { broadcast: 1 })]),
    '(Add): attribute "broadcast" is not supported',
  ],
  "an attribute of the wrong type": [
    model([node("y", "Softmax", "x", { axis: "last" })]),
    '"axis" must be of type int',
  ],
  "an axis out of range": [
    model([node("y", "Softmax", "x", { axis: 2 })]),
    'node "y" (Softmax): axis 2 is out of range',
  ],
  "a missing input": [model([node("y", "Add", "x")]), "(Add): input 1 is missing"],
  "an undefined name": [model([node("y", "Relu", "ghost")]), 'nothing in the model defines "ghost"'],
  "a name computed twice": [model([node("y", "Relu", "x"), node("y", "Tanh", "x")]), '"y" is computed twice'],
  "a cycle": [model([node("a", "Relu", "y"), node("y", "Add", "a x")]), "depends on its own output"],
  "a fraction of an integer": [model([node("y", "LeakyRelu", "n")]), "needs floats, not int64"],
  "a string input": [model([], { inputs: { y: { dims: [1], dtype: "string" } } }), 'input "y": element type string'],
  "a shape that arrives at run time": [
    model([node("m", "Abs", "n"), node("y", "Reshape", "x m")]),
    '(Reshape): its input "shape" must be known when compiling; pass "n" in `constants`',
  ],
  "an index out of range": [
    model([node("y", "Gather", "x i")], { initializers: { i: integers(0, 2) } }),
    "index 2 is outside",
  ],
  "a tensor with too few values": [
    model([], { initializers: { y: { dims: [2 ** 28], data: [1] } } }),
    "it holds 1 values",
  ],
  "a huge tensor": [
    model([node("y", "ConstantOfShape", "s")], { initializers: { s: integers(1e6, 1e6) } }),
    "past the limit",
  ],
  "a huge range": [
    model([node("y", "Range", "one end one")], { initializers: { one: integers(1), end: integers(1e8) } }),
    "past the limit",
  ],
  "a shape that takes too long to compute": [
    model([node("big", "Expand", "s s"), node("sum", "ReduceSum", "big"), node("y", "Reshape", "x sum")], {
      initializers: { s: integers(2 ** 28) },
    }),
    "operations to compute",
  ],
  "a huge product of constants": [
    model(
      [
        node("row", "Range", "zero end one"),
        node("column", "Unsqueeze", "row one"),
        node("table", "Add", "row column"),
        node("y", "MatMul", "table table"),
      ],
      {
        initializers: { zero: integers(0), one: integers(1), end: integers(1e4) },
      },
    ),
    "constants take 1000100000000 operations",
  ],
  "a huge product at run time": [
    model([node("y", "MatMul", "x x")], { inputs: { x: [1e4, 1e4] } }),
    "one run would take 1000000000000 operations",
  ],
  "a huge sliding window": [
    model([node("y", "Conv", "x w")], { inputs: { x: [1, 1, 2e6 - 1], w: [1, 1, 1e6] } }),
    "(Conv): a tensor of shape [1, 1, 1, 1000000, 1000000] is past the limit",
  ],
  "too many large tables": [
    model(
      [
        ...range(100).map((i) => node(`r${i}`, "Range", "one end one")),
        node(
          "y",
          "Sum",
          range(100)
            .map((i) => `r${i}`)
            .join(" "),
        ),
      ],
      { initializers: { one: { dims: [], data: [1] }, end: { dims: [], data: [4e6] } } },
    ),
    "store them as initializers",
  ],
  "a recursive function": [
    model([node("y", "my.F", "x")], { functions: [define("my.F", node("y", "my.F", "x"))] }),
    "may not call itself",
  ],
  "functions that expand without bound": [
    model([node("y", "my.F0", "x")], { functions: doubling }),
    /add more than \d+ nodes/,
  ],
  "deep nesting": [model(nested(200).nodes), "nest more than"],
  "an endless loop": [model([node("y", "Loop", "- - x", { body: { graph: endless } })]), /\(Loop\).*past the limit/],
};

it.each(Object.keys(REFUSALS))("refuses %s", (fault) => {
  const [bytes, message] = REFUSALS[fault];
  const refusal = expect.objectContaining({
    name: PretickError.name,
    message: typeof message === "string" ? expect.stringContaining(message) : expect.stringMatching(message),
  });
  expect(() => readOnnx(bytes)).toThrow(refusal);
});
