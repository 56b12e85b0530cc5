import { expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { readGraph } from "../../src/compiler/read.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { readOnnx } from "../../src/formats/onnx/read.ts";
import { applyToBatch } from "../../src/graph/batch.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { Graph, Node } from "../../src/graph/node.ts";
import { Ops } from "../../src/graph/ops.ts";
import { separatesSamples } from "../../src/graph/samples.ts";
import { type NodeSpec, node, writeModel } from "../support/onnx-writer.ts";
import { forSeeds } from "../support/random.ts";
import { randomGraph } from "../support/random-graph.ts";
import { describeShared, loadCases } from "../support/shared.ts";
import { LAGGED } from "./server.ts";

const proves = (bytes: Uint8Array, batch: number) =>
  separatesSamples(readOnnx(bytes, {}), readOnnx(bytes, { batch }), batch);

const integers = (...data: number[]) => ({ dims: [data.length], dtype: "int64", data }) as const;
const initializers = {
  ...{ zero: integers(0), one: integers(1), last: integers(-1), before: integers(-99) },
  ...{ pairs: integers(-1, 2), fours: integers(-1, 4), tall: integers(4, -1) },
  ...{ tiny: { dims: [1], data: [1e-30] }, huge: { dims: [1], data: [1e30] } },
};

it.each<[string, boolean, ...NodeSpec[]]>([
  ["a softmax over features", true, node("y", "Softmax", "x", { axis: 1 })],
  ["a choice of feature", true, node("y", "ArgMax", "x", { axis: 1 })],
  ["a running sum over features", true, node("y", "CumSum", "x one")],
  [
    "rows that are regrouped within a sample",
    true,
    ...[node("p", "Reshape", "x pairs"), node("s", "Softmax", "p", { axis: 1 }), node("y", "Reshape", "s fours")],
  ],
  ["a softmax over samples", false, node("y", "Softmax", "x", { axis: 0 })],
  ["a running sum", false, node("y", "CumSum", "x zero")],
  ["a total", false, node("y", "ReduceSum", "x zero")],
  ["a reversal", false, node("y", "Slice", "x last before zero last")],
  ["a reshape in place of a transpose", false, node("t", "Reshape", "x tall"), node("y", "Transpose", "t")],
  ["the batch's size", false, node("n", "Size", "x"), node("f", "Cast", "n", { to: 1 }), node("y", "Div", "x f")],
  [
    "a trace of the other samples",
    false,
    ...[node("sum", "ReduceSum", "x zero"), node("trace", "Mul", "sum tiny"), node("y", "Add", "x trace")],
  ],
  [
    "other samples that matter only past any trial's range",
    false,
    ...[node("most", "ReduceMax", "x"), node("rare", "Greater", "most huge"), node("y", "Where", "rare most x")],
  ],
])("with %s, a batch is its samples apart: %s", (_, expected, ...nodes) => {
  const bytes = writeModel({ inputs: { x: ["batch", 4] }, initializers, nodes, outputs: ["y"] });
  expect([2, 3, 4, 16].map((batch) => proves(bytes, batch))).toEqual(Array(4).fill(expected));
});

it("a lag is found at every size at which it shows", () => {
  expect([2, 5, 6, 10, 1000].map((rows) => proves(writeModel(LAGGED), rows))).toEqual([
    true,
    true,
    false,
    false,
    false,
  ]);
});

/** Random layers on `count` samples, between two rearrangements that may or may not keep the samples apart. */
function batched(graph: Graph, count: number, shuffle: (ops: Ops, x: Node) => Node): Graph {
  const ops = new Ops();
  const inputs = graph.inputs.map(({ name, dtype, shape }) => ops.input(name, dtype, [count, ...shape]));
  const args = inputs.map((x) => shuffle(ops, x));
  return { inputs, outputs: applyToBatch(ops, graph, args, count).map((y) => shuffle(ops, y)) };
}

const SHUFFLES: ((ops: Ops, x: Node) => Node)[] = [
  (_, x) => x,
  (ops, x) => ops.reshape(ops.moveAxis(x, 0, x.shape.length - 1), x.shape),
  (ops, x) => ops.reverse(x, 0),
  (ops, x) => ops.slice(ops.pad(x, 0, 1, 0, 0), 0, 0, x.shape[0]),
  (ops, x) => ops.broadcast(ops.slice(x, 0, 0, 1), x.shape),
];

it("what it proves of random graphs holds in the interpreter, and it proves nearly all plain batches", async () => {
  const plain: boolean[] = [];
  await forSeeds(60, (random) => {
    const { graph } = randomGraph(random, 1);
    for (const shuffle of SHUFFLES) {
      const [single, whole] = [batched(graph, 1, shuffle), batched(graph, 2, shuffle)];
      const proved = separatesSamples(single, whole, 2);
      if (shuffle === SHUFFLES[0]) plain.push(proved);
      if (!proved) continue;
      const samples = range(2).map(() => random.floats(single.inputs[0].shape));
      const data = Float32Array.from(samples.flatMap((sample) => [...(sample.data as Float32Array)]));
      const apart = samples.map((sample) => interpret(single, [sample]));
      const together = interpret(whole, [{ dtype: "float32", dims: whole.inputs[0].shape, data }]);
      for (const [i, output] of together.entries())
        expect([...output.data]).toEqual(apart.flatMap((outputs) => [...outputs[i].data]));
    }
  });
  expect(plain.filter(Boolean).length).toBeGreaterThan(0.9 * plain.length);
});

describeShared("real exporters' batches", () => {
  it.each([
    ...["bidirectional_lstm", "category_embeddings", "causal_transformer", "public_pose_gru"],
    ...["public_turbofan_lstm", "sklearn_forest", "sklearn_mlp", "xgboost_as_onnx"],
  ])("%s is proved", (wanted) => {
    const [{ path, runs }] = loadCases().filter(({ name }) => name === wanted);
    const read = (size: number) => {
      const shapes = Object.entries(runs[0].inputs).map(([name, { dims }]) => [name, dims.with(0, size)]);
      return readGraph(openModelFile(path), { shapes: Object.fromEntries(shapes) });
    };
    expect([2, 4, 37].map((size) => separatesSamples(read(1), read(size), size))).toEqual([true, true, true]);
  });
});
