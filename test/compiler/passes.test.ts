import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { type Tensor, tensorOf } from "../../src/base/tensor.ts";
import { translate } from "../../src/compiler/translate.ts";
import { readOnnx } from "../../src/formats/onnx/read.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { ModelGraph, Node } from "../../src/graph/node.ts";
import type { Ops } from "../../src/graph/ops.ts";
import { allNodes } from "../../src/graph/work.ts";
import { optimize } from "../../src/passes/order.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { differences, graphOf, runCompiled } from "../support/compiled.ts";
import { Random } from "../support/random.ts";
import { GraphMaker } from "../support/random-graph.ts";
import { describeShared, loadZoo } from "../support/shared.ts";

const machine = { ...hostMachine(), caches: { l1: 32 << 10, l2: 1 << 20, l3: 32 << 20 } };
const random = new Random(1);
const weights = (ops: Ops, ...dims: number[]) => ops.parameter("w", random.floats(dims, dims[0] ** -0.5));
const manifestOf = (graph: ModelGraph, ...disable: string[]) => translate(graph, { machine, disable }).manifest;
const flopsOf = (graph: ModelGraph, ...disable: string[]) => manifestOf(graph, ...disable).report.flops.compiled;
const scansOf = (graph: ModelGraph) => [...allNodes(optimize(graph, { machine }))].filter((node) => node.op === "scan");

function layered(dims: number[], build: (maker: GraphMaker, x: Node) => Node): ModelGraph {
  const maker = new GraphMaker(new Random(2));
  const x = maker.ops.input("x", "float32", dims);
  return { inputs: [x], outputs: [build(maker, x)], outputNames: ["y"] };
}

async function expectRight(graph: ModelGraph, inputs: Tensor[], atol = 1e-5) {
  expect(differences(await runCompiled(graph, inputs), interpret(graph, inputs), { atol, rtol: 1e-5 })).toEqual([]);
}

describe("slicing", () => {
  it("computes only the last row", () => {
    const graph = layered([40, 8], (maker, x) => maker.ops.at(maker.ops.apply("tanh", maker.linear(x, 16)), 0, 39));
    expect([flopsOf(graph), flopsOf(graph, "slice")]).toEqual([2 * 8 * 16, 40 * 2 * 8 * 16]);
  });

  it("stops a scan at the last row that is read", () => {
    const graph = layered([40, 8], ({ ops }, x) => ops.at(ops.cumulative("add", x, 0), 0, 9));
    expect(scansOf(graph).map(({ length }) => length)).toEqual([10]);
  });
});

describe("folding linear maps", () => {
  it("joins two layers, unless the middle is a bottleneck", () => {
    const through = (middle: number) => layered([10, 32], (maker, x) => maker.linear(maker.linear(x, middle), 32));
    expect(flopsOf(through(64))).toBe(2 * 10 * 32 * 32);
    expect(flopsOf(through(4))).toBe(2 * 2 * 10 * 32 * 4);
  });

  it("leaves no product of rank-one embeddings", () => {
    const graph = layered([10, 4], (maker, x) => maker.layers.embedEach(x));
    expect(flopsOf(graph)).toBe(0);
  });

  const prices = tensorOf(
    "float32",
    [4, 24],
    range(96).map(() => 100_000 + random.int(-8, 8) / 4),
  );
  const differencing = tensorOf(
    "float32",
    [24, 23],
    range(24 * 23).map((i) => [1, -1][Math.floor(i / 23) - (i % 23)] ?? 0),
  );
  it.each<[string, (ops: Ops, x: Node) => Node]>([
    ["a shift and a scale", (ops, x) => ops.div(ops.sub(x, 100_000), 0.5)],
    ["a negative bias", (ops, x) => ops.add(ops.mul(x, 2), -200_000)],
    ["a layer that takes differences", (ops, x) => ops.matmul(x, ops.parameter("d", differencing))],
  ])("keeps the digits of large prices through %s", (_, centre) => {
    const graph = graphOf([prices], (ops, x) => {
      const centred = centre(ops, x);
      return ops.matmul(centred, weights(ops, centred.shape[1], 3));
    });
    return expectRight(graph, [prices]);
  });
});

describe("recurrences", () => {
  it("rolls every step of an unrolled cell into one scan, and hoists its input product", () => {
    const graph = graphOf([random.floats([30, 8]), random.floats([5])], (ops, rows, first) => {
      const [w, r] = [weights(ops, 8, 5), weights(ops, 5, 5)];
      const step = (h: Node, t: number) =>
        ops.apply("tanh", ops.add(ops.matmul(ops.at(rows, 0, t), w), ops.matmul(h, r)));
      return range(30).reduce(step, first);
    });
    const [scan, ...others] = scansOf(graph);
    expect([scan.length, others]).toEqual([30, []]);
    expect([...allNodes(scan.body)].filter(({ op }) => op === "contract")).toHaveLength(1);
  });

  it("leaves alone a step that only looks like the others", async () => {
    const x = random.floats([12, 6]);
    const graph = graphOf([x], (ops, rows) => {
      const w = weights(ops, 6, 6);
      const step = (h: Node, t: number) =>
        ops.apply(t === 8 ? "sigmoid" : "tanh", ops.add(ops.matmul(h, w), ops.at(rows, 0, t)));
      return range(12).reduce(step, ops.at(rows, 0, 11));
    });
    expect(scansOf(graph).map(({ length }) => length)).toEqual([8]);
    await expectRight(graph, [x]);
  });
});

it("attention never stores the score matrix", () => {
  const graph = layered([700, 8], (maker, x) => maker.attention(x));
  const oneHead = 700 * 700 * 4;
  expect(manifestOf(graph).memoryBytes).toBeLessThan(oneHead / 4);
  expect(manifestOf(graph, "attention").memoryBytes).toBeGreaterThan(oneHead);
});

it("fuses a layer's bias and activation into its product", () => {
  const graph = graphOf([random.floats([5, 8])], (ops, x) =>
    ops.apply("tanh", ops.add(ops.matmul(x, weights(ops, 8, 32)), weights(ops, 32))),
  );
  expect([manifestOf(graph), manifestOf(graph, "fusion")].map(({ report }) => report.kernels.length)).toEqual([1, 3]);
});

describe("a product after a ReLU", () => {
  const layer = (w: Tensor) =>
    graphOf([{ dtype: "float32", dims: [203] }], (ops, x) => ops.matmul(ops.apply("max", x, 0), ops.parameter("w", w)));
  const w = random.floats([203, 437], 0.1);

  it.each([
    ["mixed", 1, 0],
    ["all zero", 1, -2],
    ["none zero", 1, 2],
    ["NaN", Number.NaN, 0],
  ])("skips zeros and is right when its inputs are %s", (_, first, shift) => {
    expect(manifestOf(layer(w)).report.kernels.at(-1)?.summary).toContain("skips zeros");
    const x = tensorOf(
      "float32",
      [203],
      (random.floats([203]).data as Float32Array).map((value, i) => (i === 0 ? first : value) + shift),
    );
    return expectRight(layer(w), [x]);
  });

  it("skips nothing where zero times a weight is NaN", () => {
    const broken = { ...w, data: (w.data as Float32Array).with(5, Infinity) };
    return expectRight(layer(broken), [tensorOf("float32", [203], range(203).fill(-1))]);
  });
});

it("keeps weights out of the code", () => {
  const sources = () =>
    translate(
      graphOf([random.floats([3, 1])], (ops, x) => ops.add(ops.matmul(x, weights(ops, 1, 1)), weights(ops, 1))),
      { machine },
    ).sources;
  expect(sources()).toEqual(sources());
});

describeShared("the zoo's unrolled TFT", () => {
  it("gets its four LSTM layers back, whole", () => {
    const scans = scansOf(readOnnx(readFileSync(loadZoo("tft_64").path))).filter(({ states }) => states > 0);
    expect(scans.map(({ length }) => length).sort()).toEqual([10, 10, 50, 50]);
  });
});

describe("fast convolution", () => {
  const convolution = (places: number, taps: number, filters = random.floats([taps, 48, 40], 0.05)) =>
    layered([places + taps - 1, 3, 48], ({ ops }, x) => {
      const steps = [
        [1, 0, 1, 0],
        [0, 1, 0, 0],
        [0, 0, 0, 1],
      ];
      const windows = ops.view(x, {
        shape: [places, 3, taps, 48],
        coordinates: steps.map((own) => ({ offset: 0, steps: own })),
      });
      return ops.einsum(windows, [..."pbtc"], ops.parameter("w", filters), [..."tco"], [..."pbo"]);
    });

  it.each([
    [64, 4],
    [71, 5],
    [130, 8],
  ])("saves work on %i places and %i taps, and spreads no NaN", async (places, taps) => {
    const graph = convolution(places, taps);
    expect(flopsOf(graph)).toBeLessThan(0.85 * flopsOf(graph, "convolution"));
    const x = random.floats(graph.inputs[0].shape);
    for (const row of [0, 21, 44, places + taps - 2]) x.data[row * 3 * 48 + 5] = Number.NaN;
    await expectRight(graph, [x]);
  });

  it("leaves one alone that a zero weight could hide a row from", () => {
    const filters = random.floats([4, 48, 40]);
    filters.data[7] = 0;
    const graph = convolution(64, 4, filters);
    expect(flopsOf(graph)).toBe(flopsOf(graph, "convolution"));
  });
});

describe("fusion", () => {
  it("keeps an activation out of a sum that runs in scalars", () => {
    const graph = layered([1, 16], (maker, x) => maker.linear(maker.ops.apply("tanh", maker.linear(x, 24)), 1));
    const [activated] = manifestOf(graph).report.kernels.filter(({ summary }) => summary.includes("tanh"));
    expect(activated.summary).not.toContain("scalar");
  });
});
