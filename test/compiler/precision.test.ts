import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { INSTRUCTION_SETS } from "../../src/base/machine.ts";
import { type Tensor, tensorOf } from "../../src/base/tensor.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { ModelGraph, Node } from "../../src/graph/node.ts";
import { roundToHalf } from "../../src/graph/packed-format.ts";
import { allNodes, countFlops } from "../../src/graph/work.ts";
import { runPasses } from "../../src/passes/order.ts";
import { layersOf } from "../../src/passes/precision/layers.ts";
import { prune } from "../../src/passes/precision/prune.ts";
import { canTake, type Precision, quantize } from "../../src/passes/precision/quantize.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { crampedMachine, differences, graphOf, RUNNABLE_SETS, runCompiled } from "../support/compiled.ts";
import { forSeeds, Random } from "../support/random.ts";
import { GraphMaker } from "../support/random-graph.ts";

const centre = (count: number) => range(count).map((i) => 0.1 * Math.sin(i));

/** Each with the error that it may cause, relative to the result's size. */
const FORMATS: [(channels: number) => Precision, number][] = [
  [() => ({ weights: "float16" }), 5e-4],
  [() => ({ weights: "bfloat16" }), 4e-3],
  [() => ({ weights: "int8" }), 1e-2],
  [(channels) => ({ weights: "int8", centre: centre(channels) }), 1e-2],
  [() => ({ weights: "int16" }), 1e-3],
  [(channels) => ({ weights: "int16", centre: centre(channels) }), 1e-3],
  [() => ({ weights: "int4" }), 0.11],
  [(channels) => ({ weights: "int4", centre: centre(channels) }), 0.11],
];

function distance(a: Tensor, b: Tensor) {
  const [x, y] = [a.data, b.data] as Float32Array[];
  return Math.hypot(...x.map((value, i) => value - y[i])) / Math.hypot(...y);
}

/** One layer of odd size per format, side by side. */
function layersInEachFormat(random: Random) {
  const maker = new GraphMaker(random);
  maker.extent = () => random.pick([33, 48, 70]);
  const inputs = FORMATS.map((_, i) =>
    maker.ops.input(`x${i}`, "float32", [random.pick([1, 1, 5, 14]), random.pick([9, 32, 67, 256])]),
  );
  const outputs = inputs.map((x) => (random.chance() ? maker.layers.causalConvolution(x) : maker.linear(x)));
  return {
    graph: { inputs, outputs, outputNames: outputs.map((_, i) => `y${i}`) },
    values: inputs.map(({ shape }) => random.floats(shape)),
  };
}

describe.each(RUNNABLE_SETS)("on %s", (instructionSet) => {
  it("each format computes what the interpreter does, and stays near float32", () =>
    forSeeds(3, async (random) => {
      const { graph, values } = layersInEachFormat(random);
      const machine = random.pick([hostMachine, crampedMachine])(instructionSet);
      const exact = runPasses("optimize", graph, { machine });
      const precisions = layersOf(exact).map(({ channels }, i) => FORMATS[i][0](channels?.count ?? 0));
      expect(layersOf(exact).map((layer, i) => canTake(layer, precisions[i]))).toEqual(FORMATS.map(() => true));
      const optimized = runPasses("afterQuantizing", quantize(exact, precisions, machine), { machine });
      const [compiled, expected, floats] = [
        await runCompiled(graph, values, { machine, optimized: () => optimized }),
        interpret(optimized, values),
        interpret(graph, values),
      ];
      for (const [i, [, bound]] of FORMATS.entries()) {
        // A fused multiply-add can round an input that lies half way to the other level.
        expect(distance(compiled[i], expected[i])).toBeLessThan(i < 2 ? 1e-6 : 5e-4);
        expect(distance(compiled[i], floats[i])).toBeLessThan(bound);
        expect(distance(compiled[i], floats[i])).toBeGreaterThan(1e-6);
      }
    }));

  it.each(["int8", "int16", "int4"] as const)(
    "%s scales each position of a strided 2-D convolution alone",
    async (weights) => {
      const random = new Random(1);
      const x = random.floats([7, 6, 128]);
      for (const i of range(x.data.length)) (x.data as Float32Array)[i] *= 1000 ** Math.floor(i / (6 * 128) - 3);
      const graph = graphOf([x], (ops, input) => {
        const shape = [3, 4, 20, 2, 3, 128];
        const steps = [
          [2, 0, 0, 1, 0, 0],
          [0, 1, 0, 0, 1, 0],
          [0, 0, 0, 0, 0, 1],
        ];
        const patches = ops.view(input, { shape, coordinates: steps.map((own) => ({ offset: 0, steps: own })) });
        const y = ops.contract(patches, ops.broadcast(ops.parameter("w", random.floats(shape.slice(2))), shape), 3);
        return range(3).map((row) => ops.at(y, 0, row));
      });
      const machine = hostMachine(instructionSet);
      const rows = await runCompiled(graph, [x], { machine, optimized: () => quantize(graph, [{ weights }], machine) });
      for (const [i, exact] of interpret(graph, [x]).entries())
        expect(distance(rows[i], exact)).toBeLessThan({ int8: 1e-2, int16: 1e-3, int4: 0.11 }[weights]);
    },
  );

  it("an int16 sum does not overflow when every input and weight is at its greatest", async () => {
    const full = (dims: number[]) => tensorOf("float32", dims, range(dims[0] * dims[1]).fill(1));
    const x = full([2, 999]);
    const graph = graphOf([x], (ops, input) => ops.matmul(input, ops.parameter("w", full([999, 16]))));
    const machine = hostMachine(instructionSet);
    const [y] = await runCompiled(graph, [x], {
      machine,
      optimized: () => quantize(graph, [{ weights: "int16" }], machine),
    });
    for (const value of y.data) expect(value).toBeCloseTo(999, 0);
  });

  const { bytes: own } = INSTRUCTION_SETS[instructionSet];
  const kinds = own === "symmetric" ? [own, "unsigned" as const] : [own];
  it.each(kinds)("products of %s bytes are exact where 16-bit sums would saturate", async (bytes) => {
    const random = new Random(1);
    const extremes = [0xffffffff, 0x80808080, 0x7f7f7f7f, 0x80ff7f01].map((word) => word | 0);
    const words = (rows: number) =>
      tensorOf(
        "int32",
        [rows, 37],
        range(rows * 37).map((i) => (i < 4 * 37 ? extremes[Math.floor(i / 37)] : random.int(-(2 ** 31), 2 ** 31 - 1))),
      );
    const [a, b] = [words(7), words(35)];
    const least = bytes === "symmetric" ? -127 : -128;
    const weights = new Int8Array(b.data.buffer);
    weights.set(weights.map((byte) => Math.max(least, byte)));
    const graph = graphOf([a], (ops, x) => {
      const [left, right] = ops.broadcastAll([ops.reshape(x, [7, 1, 37]), ops.parameter("w", b)]);
      return [
        ops.contract(left, right, 1, bytes),
        ops.contract(ops.at(ops.at(left, 0, 0), 0, 0), ops.at(ops.at(right, 0, 0), 0, 1), 1, bytes),
      ];
    });
    const results = await runCompiled(graph, [a], { machine: hostMachine(instructionSet) });
    expect(differences(results, interpret(graph, [a]), { atol: 0, rtol: 0 })).toEqual([]);
    expect(results[1].data[0]).toBe(37 * 4 * (bytes === "unsigned" ? 255 : -1) * least);
  });
});

it.each([2, 3, 4, 5, 6])(
  "a row with NaN or infinity gives NaN in integers, and no other row does (format %i)",
  async (format) => {
    const random = new Random(1);
    const x = random.floats([4, 32]);
    [x.data[33], x.data[95]] = [Number.NaN, -Infinity];
    const graph = graphOf([x], (ops, input) => ops.matmul(input, ops.parameter("w", random.floats([32, 16]))));
    const [y] = await runCompiled(graph, [x], {
      optimized: (machine) => quantize(graph, [FORMATS[format][0](32)], machine),
    });
    expect(range(64).map((i) => !Number.isNaN(y.data[i]))).toEqual(range(64).map((i) => i < 16 || i >= 48));
  },
);

it.each([1e-20, 1, 3e38])("float16 keeps weights of size %d beside ones a million times smaller", async (size) => {
  const w = tensorOf(
    "float32",
    [16, 16],
    range(256).map((i) => (i < 16 ? size : 1e-6 * size)),
  );
  const x = tensorOf(
    "float32",
    [2, 16],
    range(32).map((i) => (i === 0 || i === 17 ? 0.5 : 0)),
  );
  const graph = graphOf([x], (ops, input) => ops.matmul(input, ops.parameter("w", w)));
  const [y] = await runCompiled(graph, [x], {
    optimized: (machine) => quantize(graph, [{ weights: "float16" }], machine),
  });
  expect([Number(y.data[0]) / size, (1e6 * Number(y.data[16])) / size]).toEqual(Array(2).fill(expect.closeTo(0.5, 3)));
});

it("bfloat16 is not for weights that would round to infinity", () => {
  const w = tensorOf("float32", [16, 16], range(256).fill(3.4e38));
  const graph = graphOf([w], (ops, input) => ops.matmul(input, ops.parameter("w", w)));
  expect(canTake(layersOf(graph)[0], { weights: "bfloat16" })).toBe(false);
});

it("rounds to the nearest half-precision number, ties to even", () => {
  const values = Float32Array.of(1 + 2 ** -11, 1 + 3 * 2 ** -11, -0.1, 1e6, 1e-5);
  expect([...roundToHalf(values, "float16")]).toEqual([1, 1 + 2 ** -9, -0.0999755859375, 65504, 0]);
  expect([...roundToHalf(Float32Array.of(1 + 2 ** -8, 1 + 3 * 2 ** -8, -0.1), "bfloat16")]).toEqual([
    1,
    1 + 2 ** -6,
    -0.10009765625,
  ]);
});

it("pruning takes units out of both layers, and puts their means in the bias", () => {
  const random = new Random(1);
  const [first, second, x] = [random.floats([20, 48]), random.floats([48, 30]), random.floats([3, 20])];
  const keep = range(48).filter((unit) => unit % 3 === 0);
  const mean = range(48).map((unit) => unit / 50);
  const network = (between: (ops: GraphMaker["ops"], h: Node) => Node): ModelGraph =>
    graphOf([x], (ops, input) =>
      ops.matmul(
        between(ops, ops.apply("tanh", ops.matmul(input, ops.parameter("a", first)))),
        ops.parameter("b", second),
      ),
    );
  const pruned = prune(
    network((_, h) => h),
    [undefined, { keep, mean }],
  );
  const frozen = network((ops, h) =>
    ops.where(
      ops.literal(
        tensorOf(
          "bool",
          [48],
          range(48).map((unit) => Number(keep.includes(unit))),
        ),
      ),
      h,
      ops.literal(tensorOf("float32", [48], mean)),
    ),
  );
  expect(countFlops(pruned)).toBe(2 * 3 * 16 * (20 + 30));
  expect(differences(interpret(pruned, [x]), interpret(frozen, [x]), { atol: 1e-5, rtol: 1e-5 })).toEqual([]);
});

it.each(RUNNABLE_SETS)("a product quantized elsewhere runs on bytes on %s, exactly", async (instructionSet) => {
  const random = new Random(1);
  const x = random.floats([5, 72], 300);
  const weights = tensorOf(
    "int8",
    [72, 19],
    range(72 * 19).map(() => random.int(-128, 127)),
  );
  const graph = graphOf([x], (ops, input) =>
    (["uint8", "int8"] as const).map((dtype) => {
      const zero = ops.cast(ops.cast(ops.at(ops.at(input, 0, 0), 0, 0), dtype), "int32");
      return ops.matmul(
        ops.sub(ops.cast(ops.cast(ops.apply("round", input), dtype), "int32"), zero),
        ops.cast(ops.literal(weights), "int32"),
      );
    }),
  );
  const machine = hostMachine(instructionSet);
  expect(
    [...allNodes(runPasses("optimize", graph, { machine }))].filter((node) => node.op === "contract" && node.bytes),
  ).toHaveLength(2);
  expect(differences(await runCompiled(graph, [x], { machine }), interpret(graph, [x]), { atol: 0, rtol: 0 })).toEqual(
    [],
  );
});
