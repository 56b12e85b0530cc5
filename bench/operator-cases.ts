// Small ONNX models of one operator each, whose job grows in proportion to a size `n`.
import { range } from "../src/base/lists.ts";
import { type Shape, sizeOf } from "../src/base/tensor.ts";
import { type ModelSpec, type NodeSpec, node, type TensorSpec } from "../test/support/onnx-writer.ts";

export interface OperatorCase {
  readonly sizes: readonly number[];
  /** Its inputs are float32, which is all that the native peer supplies. */
  readonly model: (n: number) => ModelSpec;
  /** What ONNX Runtime runs to check our answers, where its own to `model` are too far off. */
  readonly reference?: (n: number) => ModelSpec;
}

/** A shape is an input of the model, a tensor is an initializer, and `undefined` is left out. */
type Argument = Shape | TensorSpec | undefined;

const DOMAINS = { "ai.onnx.ml": 3, "com.microsoft": 1 };

/** A model of one node. */
export function single(
  operator: string,
  args: readonly Argument[],
  attributes?: NodeSpec["attributes"],
  outputs = "y",
): ModelSpec {
  const inputs: Record<string, Shape> = {};
  const initializers: Record<string, TensorSpec> = {};
  const names = args.map((argument, i) => {
    if (argument === undefined) return "-";
    if ("dims" in argument) initializers[`x${i}`] = argument;
    else inputs[`x${i}`] = argument;
    return `x${i}`;
  });
  const nodes = [node(outputs, operator, names.join(" "), attributes)];
  const domains = Object.fromEntries(Object.entries(DOMAINS).filter(([domain]) => operator.startsWith(domain)));
  return { inputs, initializers, nodes, domains, outputs: outputs.split(" ") };
}

export const integer = (value: number): TensorSpec => ({ dims: [], dtype: "int64", data: [value] });
export const integers = (...data: number[]): TensorSpec => ({ dims: [data.length], dtype: "int64", data });
const floats = (...data: number[]): TensorSpec => ({ dims: [data.length], data });

const weights = (...dims: number[]): TensorSpec => ({
  dims,
  data: range(sizeOf(dims)).map((i) => Math.sin(i * i + 1) / 8),
});

/** Below 128, since ONNX Runtime's integer products saturate on some processors. */
const bytes = (...dims: number[]): TensorSpec => ({ ...indices(128, ...dims), dtype: "uint8" });

/** Scattered indices below `extent`. The first `extent` of them differ. */
const indices = (extent: number, ...dims: number[]): TensorSpec => ({
  dims,
  dtype: "int64",
  data: range(sizeOf(dims)).map((i) => (i * 7919) % extent),
});

/** At the usual size, and at ten times that. */
export const usual = (n: number, model: OperatorCase["model"]): OperatorCase => ({ sizes: [n, 10 * n], model });

const recurrent = (operator: string, gates: number): OperatorCase =>
  usual(64, (n) =>
    single(operator, [[n, 1, 16], weights(1, 32 * gates, 16), weights(1, 32 * gates, 32)], { hidden_size: 32 }),
  );

/** The window grows with the series. */
const widePool = (operator: string): OperatorCase =>
  usual(256, (n) => single(operator, [[1, 8, n]], { kernel_shape: [n / 4] }));

const runningSum = (n: number): ModelSpec => ({
  inputs: { x: [n, 16], start: [16] },
  nodes: [
    node("last y", "Scan", "start x", {
      num_scan_inputs: 1,
      body: {
        graph: {
          name: "step",
          inputs: { sum: [16], row: [16] },
          nodes: [node("next", "Add", "sum row"), node("out", "Neg", "next")],
          outputs: ["next", "out"],
        },
      },
    }),
  ],
  outputs: ["y"],
});

const oneHot = (n: number): ModelSpec => ({
  inputs: { x: [n, 16] },
  initializers: { depth: integer(16), values: floats(0, 1) },
  nodes: [node("index", "ArgMax", "x", { axis: 1, keepdims: 0 }), node("y", "OneHot", "index depth values")],
  outputs: ["y"],
});

const stumps = (n: number): ModelSpec => {
  const perNode = <T>(...values: T[]): T[] => range(n).flatMap(() => values);
  return single("ai.onnx.ml.TreeEnsembleRegressor", [[1, 16]], {
    n_targets: 1,
    nodes_treeids: range(n).flatMap((tree) => [tree, tree, tree]),
    nodes_nodeids: perNode(0, 1, 2),
    nodes_featureids: range(n).flatMap((tree) => [tree % 16, 0, 0]),
    nodes_modes: { strings: perNode("BRANCH_LEQ", "LEAF", "LEAF") },
    nodes_values: { floats: range(3 * n).map(Math.sin) },
    nodes_truenodeids: perNode(1, 0, 0),
    nodes_falsenodeids: perNode(2, 0, 0),
    target_treeids: range(n).flatMap((tree) => [tree, tree]),
    target_nodeids: perNode(1, 2),
    target_ids: perNode(0, 0),
    target_weights: { floats: range(2 * n).map(Math.cos) },
  });
};

/** Both the keys and the values to look up grow. */
const labelEncoder = (n: number): ModelSpec => ({
  inputs: { x: [n] },
  initializers: { spread: floats(n) },
  domains: DOMAINS,
  nodes: [
    node("wide", "Mul", "x spread"),
    node("key", "Floor", "wide"),
    node("y", "ai.onnx.ml.LabelEncoder", "key", {
      keys_floats: { floats: range(n).map((i) => 2 * i - n) },
      values_floats: { floats: range(n).map(Math.sin) },
    }),
  ],
  outputs: ["y"],
});

const supportVectors = (n: number): ModelSpec =>
  single("ai.onnx.ml.SVMRegressor", [[1, 16]], {
    kernel_type: "RBF",
    kernel_params: { floats: [1 / 16, 0, 3] },
    n_supports: n,
    support_vectors: { floats: range(16 * n).map(Math.sin) },
    coefficients: { floats: range(n).map(Math.cos) },
    rho: { floats: [1] },
  });

/** ONNX Runtime's float32 loses digits on a long signal, so the answers are checked against its float64. */
const spectrum = (sizes: readonly number[], parts: number, attributes?: NodeSpec["attributes"]): OperatorCase => ({
  sizes,
  model: (n) => single("DFT", [[1, n, parts]], attributes),
  reference: (n) => ({
    inputs: { x0: [1, n, parts] },
    nodes: [node("x", "Cast", "x0", { to: 11 }), node("z", "DFT", "x", attributes), node("y", "Cast", "z", { to: 1 })],
    outputs: ["y"],
  }),
});

/** 509 is a prime. */
const SORTED_SIZES = [16, 64, 509, 3000, 65536];

const topK = (shape: Shape, k: number, attributes?: NodeSpec["attributes"]): ModelSpec =>
  single("TopK", [shape, integers(k)], attributes, "y order");

/** The `k` largest of `x`, once the nodes `before` have made it from the input `given`. */
const topKAfter = (n: number, k: number, ...before: NodeSpec[]): ModelSpec => ({
  inputs: { given: [n] },
  initializers: { k: integers(k), axis: integer(0), zero: floats(0) },
  nodes: [...before, node("y order", "TopK", "x k")],
  outputs: ["order"],
});

/** Its steps are whole, so that no way to round the sums changes their order. */
const RISING = [node("sizes", "Abs", "given"), node("steps", "Ceil", "sizes"), node("x", "CumSum", "steps axis")];

/** As PyTorch exports it: a whole sort, of which one rank is read. */
const median = (n: number): ModelSpec => ({
  inputs: { x: [n, 8] },
  initializers: { k: integers(n), middle: integer(n >> 1) },
  nodes: [node("sorted order", "TopK", "x k", { axis: 0, largest: 0 }), node("y", "Gather", "sorted middle")],
  outputs: ["y"],
});

// biome-ignore format: a case to a line
export const OPERATOR_CASES: Readonly<Record<string, OperatorCase>> = {
  Add: usual(64, (n) => single("Add", [[n, 64], [64]])),
  Exp: usual(64, (n) => single("Exp", [[n, 64]])),
  Sin: usual(64, (n) => single("Sin", [[n, 64]])),
  Gelu: usual(64, (n) => single("Gelu", [[n, 64]])),
  Transpose: usual(64, (n) => single("Transpose", [[n, 64]])),
  Tile: usual(8, (n) => single("Tile", [[8, 64], integers(n, 1)])),
  Pad: usual(256, (n) => single("Pad", [[n, 16], integers(n / 2, 0, n / 2, 0)], { mode: "reflect" })),

  Gather: usual(256, (n) => single("Gather", [[n, 16], indices(n, n)])),
  GatherElements: usual(256, (n) => single("GatherElements", [[16, n], indices(n, 16, n)], { axis: 1 })),
  GatherND: usual(256, (n) => single("GatherND", [[n, 16], indices(16, n, 2)])),
  ScatterElements: usual(256, (n) => single("ScatterElements", [[n, 16], indices(n, n, 16), [n, 16]], { reduction: "add" })),
  ScatterND: usual(256, (n) => single("ScatterND", [[n, 16], indices(n, n / 2, 1), [n / 2, 16]])),
  OneHot: usual(256, oneHot),
  Trilu: usual(64, (n) => single("Trilu", [[n, 64]])),
  ReverseSequence: usual(64, (n) => single("ReverseSequence", [[n, 2, 16], integers(n, n / 2)])),

  ReduceSum: usual(256, (n) => single("ReduceSum", [[n, 16], integers(0)])),
  ArgMax: usual(3000, (n) => single("ArgMax", [[n]])),
  Softmax: usual(3000, (n) => single("Softmax", [[n]])),
  CumSum: usual(512, (n) => single("CumSum", [[n], integer(0)])),

  "TopK/best": { sizes: SORTED_SIZES, model: (n) => topK([n], 1) },
  "TopK/few": { sizes: SORTED_SIZES, model: (n) => topK([n], Math.min(20, n / 4)) },
  "TopK/half": { sizes: SORTED_SIZES, model: (n) => topK([n], n >> 1) },
  "TopK/all": { sizes: SORTED_SIZES, model: (n) => topK([n], n, { largest: 0 }) },
  "TopK/median": { sizes: SORTED_SIZES, model: median },
  "TopK/best-of-rows": { sizes: [16, 64, 512], model: (n) => topK([256, n], 1) },
  "TopK/least-of-rows": { sizes: [23, 64, 777], model: (n) => topK([256, n], 1, { largest: 0 }) },
  "TopK/all-of-rows": { sizes: [16, 64, 512], model: (n) => topK([256, n], n) },
  "TopK/columns": { sizes: [16, 64, 512], model: (n) => topK([n, 256], 5, { axis: 0 }) },
  "TopK/float64": { sizes: SORTED_SIZES, model: (n) => topKAfter(n, n >> 3, node("x", "Cast", "given", { to: 11 })) },
  "TopK/rising": { sizes: SORTED_SIZES, model: (n) => topKAfter(n, n, ...RISING) },
  "TopK/constant": { sizes: SORTED_SIZES, model: (n) => topKAfter(n, 8, node("x", "Mul", "given zero")) },

  MatMul: usual(64, (n) => single("MatMul", [[n, 64], weights(64, 64)])),
  "Einsum/chain": usual(64, (n) => single("Einsum", [[n, 8], [n, 8], [n, 8]], { equation: "id,jd,je->ie" })),
  "Einsum/sums": usual(64, (n) => single("Einsum", [[8, n], [8, n]], { equation: "bi,bj->b" })),
  Conv: usual(64, (n) => single("Conv", [[1, 16, n], weights(16, 16, 3)])),
  ConvTranspose: usual(4, (n) => single("ConvTranspose", [[1, 16, 64], weights(16, 16, 2 * n)], { strides: [n] })),
  AveragePool: widePool("AveragePool"),
  MaxPool: widePool("MaxPool"),
  LayerNormalization: usual(64, (n) => single("LayerNormalization", [[16, n], weights(n)])),
  LSTM: recurrent("LSTM", 4),
  GRU: recurrent("GRU", 3),
  Attention: usual(64, (n) => ({ ...single("Attention", [[1, 4, 8, 16], [1, 4, n, 16], [1, 4, n, 16]]), opset: 23 })),
  Resize: usual(256, (n) => single("Resize", [[1, 8, n], undefined, floats(1, 1, 2)], { mode: "linear" })),
  Scan: usual(64, runningSum),
  QuantizeLinear: usual(64, (n) => single("QuantizeLinear", [[n, 64], { dims: [], data: [1 / 32] }])),
  Normalizer: usual(64, (n) => single("ai.onnx.ml.Normalizer", [[n, 16]], { norm: "L2" })),
  LabelEncoder: usual(64, labelEncoder),
  SVMRegressor: usual(100, supportVectors),
  TreeEnsembleRegressor: usual(100, stumps),
  BiasGelu: usual(64, (n) => single("com.microsoft.BiasGelu", [[n, 64], weights(64)])),
  SkipLayerNormalization: usual(64, (n) => single("com.microsoft.SkipLayerNormalization", [[1, n, 64], [1, n, 64], weights(64)])),
  DynamicQuantizeMatMul: usual(64, (n) => single("com.microsoft.DynamicQuantizeMatMul", [[n, 64], bytes(64, 64), floats(1 / 64)])),
  MatMulNBits: usual(64, (n) => single("com.microsoft.MatMulNBits", [[1, 256], bytes(n, 8, 16), weights(8 * n)], { K: 256, N: n, bits: 4, block_size: 32 })),

  "DFT/real": spectrum([16, 64, 512, 4096, 65536], 1, { onesided: 1 }),
  "DFT/complex": spectrum([16, 64, 256, 1000, 1024, 8192, 65536], 2),
  "DFT/odd": spectrum([21, 225, 3003, 59049], 1, { onesided: 1 }),
  "DFT/prime": spectrum([17, 251, 4099, 65521], 2, { inverse: 1 }),
  "DFT/columns": usual(512, (n) => single("DFT", [[1, n, 4, 1], undefined, integer(1)], { onesided: 1 })),
  STFT: usual(128, (n) => single("STFT", [[1, 8 * n, 1], integer(n / 2), weights(n)])),
};
