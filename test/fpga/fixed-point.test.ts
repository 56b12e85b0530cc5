import { describe, expect, test } from "vitest";
import { openModelFile } from "../../src/compiler/source.ts";
import { fidelityOf, interpretRows } from "../../src/fpga/evaluate.ts";
import { inInt8, readForCircuit } from "../../src/fpga/prepare.ts";
import type { Graph } from "../../src/graph/node.ts";
import { buildVerilog, type Design } from "../../src/index.ts";
import type { FixedRow } from "../../src/passes/fixed-point/lower.ts";
import { forSeeds } from "../support/random.ts";
import { describeShared, loadCases, loadZoo } from "../support/shared.ts";
import { CASES, FILES, numbers } from "../trees/fixtures.ts";
import { ACTIVATIONS, mlp, Network, normalData, randomNetwork } from "./models.ts";

const data = normalData(400);

/** The worst error, as a share of the expected values' range. */
function worstError(actual: readonly number[], expected: readonly number[]) {
  expect(actual).toHaveLength(expected.length);
  const spread = Math.max(...expected) - Math.min(...expected) || Math.abs(expected[0]);
  return Math.max(...actual.map((value, i) => Math.abs(value - expected[i]))) / spread;
}

const gap = (graph: Graph, row: FixedRow, [answer]: FixedRow) =>
  Math.max(...interpretRows(graph, [row])[0][0].map((value, i) => Math.abs(value - answer[i])));

describe("networks", () => {
  test("have the levels and weights of their int8 graph", async () => {
    const model = mlp([16, 32, 16, 16]);
    const samples = data([{ name: "x", dims: [16] }]);
    const rows = samples.map(({ x }) => [[...x]]);
    const design = await buildVerilog(model, { data: samples });
    const answers = design.run(samples).map((answer) => Object.values(answer));
    const float = readForCircuit(openModelFile(model), {});
    const int8 = await inInt8(float, rows.slice(0, 200));
    // Only a value on the edge between two levels can fall the other way.
    const agreeing = rows.filter((row, i) => gap(int8, row, answers[i]) < 0.002).length;
    expect(agreeing / rows.length).toBeGreaterThan(0.8);
    expect(rows.filter((row, i) => gap(float, row, answers[i]) < 0.002)).toEqual([]);
    expect(design.report.error).toBeCloseTo(fidelityOf(float, rows.slice(200), answers.slice(200)).error, 9);
  });

  test.each(ACTIVATIONS)("%s is within 0.002 between small layers", async (activation) => {
    expect((await buildVerilog(mlp([5, 6, 3], activation), { data })).report.error).toBeLessThan(0.002);
  });

  test("random ones are within 1%", () =>
    forSeeds(12, async (random) => {
      expect((await buildVerilog(randomNetwork(random, 2), { data })).report.error).toBeLessThan(0.01);
    }));

  test("a deep one keeps its precision and its widths", async () => {
    const { report } = await buildVerilog(mlp([8, ...Array(20).fill(8)], "LeakyRelu"), { data });
    expect(report.error).toBeLessThan(0.01);
    expect(report.outputs[0].bits).toBeLessThanOrEqual(32);
  });

  test.each([0, 1e-30, 1e-12, 1e-6])("units whose weights have decayed by %d do no harm", async (decay) => {
    for (const width of [4, 32]) {
      const network = new Network(16);
      const hidden = network.dense(network.add("Relu", network.dense("x", 16, width)), width, width);
      const output = network.dense(network.add("Tanh", hidden), width, 8);
      for (const { dims, data: values } of Object.values(network.initializers).filter(({ dims }) => dims.length > 1)) {
        const weights = values as Float32Array;
        for (const i of weights.keys()) if (i % dims[1] < 2 || i < dims[1]) weights[i] *= decay;
      }
      const samples = normalData(1000)([{ name: "x", dims: [16] }]).map(({ x }) => ({ x: x.with(0, 0) }));
      const { report } = await buildVerilog(network.write([output]), { data: samples });
      expect(report.error).toBeLessThan(width > 4 ? 0.03 : 0.002);
    }
  });

  test.each([1, 1e6])("arg-max finds the winner among absolute values of size %d", async (size) => {
    const network = new Network(4);
    const uneven = network.add("Mul", `x ${network.constant({ dims: [4], data: [1, 0.4, 0.2, 3] })}`);
    const model = network.write([network.add("ArgMax", network.add("Abs", uneven), { axis: 1 })]);
    expect((await buildVerilog(model, { range: [-size, size] })).report.flips).toBeLessThan(0.005);
  });

  test("a price far from zero keeps its cents, and a sigmoid that was always off can still fire", async () => {
    const network = new Network(1);
    const centred = network.add("Sub", `x ${network.constant({ dims: [], data: [100_000] })}`);
    const model = network.write([centred, network.add("Sigmoid", centred)]);
    const prices = Array.from({ length: 100 }, (_, i) => ({ x: [99_970 + (i % 20)] }));
    const [answer] = (await buildVerilog(model, { data: prices })).run([{ x: [100_010.25] }]);
    expect(Object.values(answer).flat()).toEqual([10.25, expect.closeTo(1, 3)]);
  });

  test.each(["Relu", "Tanh", "Softplus"])(
    "with %s, a wider input is answered well or is an overflow",
    async (activation) => {
      const model = mlp([16, 32, 16, 4], activation);
      const [design, float] = [await buildVerilog(model, { data }), readForCircuit(openModelFile(model), {})];
      expect(design.report.overflows).toBe(0);
      const samples = normalData(12)([{ name: "x", dims: [16] }]);
      const outcomes = [1.5, 5, 8, 1000].map((width) =>
        samples.map(({ x }) => {
          const wide = x.map((value) => width * value);
          let answer: FixedRow;
          try {
            answer = Object.values(design.run([{ x: wide }])[0]);
          } catch (error) {
            expect(String(error)).toMatch(/sample 0 overflows the circuit/);
            return "overflow";
          }
          expect(gap(float, [[...wide]], answer)).toBeLessThan(0.1 * width);
          return "answer";
        }),
      );
      expect([new Set(outcomes[0]), new Set(outcomes[3])]).toEqual([new Set(["answer"]), new Set(["overflow"])]);
    },
  );

  test("a unit that leaves its range is an overflow, though every input is within its own", async () => {
    const network = new Network(16);
    const summing = network.constant({ dims: [16, 16], data: Array(256).fill(1) });
    const model = network.write([network.dense(network.add("Relu", network.add("MatMul", `x ${summing}`)), 16, 16)]);
    const design = await buildVerilog(model, { range: [-1, 1] });
    expect(design.run([{ x: Array(16).fill(1) }, { x: Array(16).fill(-3) }])).toHaveLength(2);
    expect(() => design.run([{ x: Array(16).fill(1) }, { x: Array(16).fill(3) }])).toThrow(/sample 1 overflows/);
  });

  test.each([
    ["Log", -0.5],
    ["Sqrt", -0.5],
    ["Exp", 16],
  ])("%s of %d, which its table does not hold, is an overflow", async (operator, x) => {
    const network = new Network(1);
    const design = await buildVerilog(network.write([network.add(operator, "x")]), { range: [1, 7] });
    expect(design.run([{ x: [8] }])).toHaveLength(1);
    expect(() => design.run([{ x: [x] }])).toThrow(/overflows/);
  });

  test("samples with NaN are left out, and cannot be run", async () => {
    const samples = [{ x: [NaN, 0] }, ...data([{ name: "x", dims: [2] }])];
    const design = await buildVerilog(mlp([2, 2]), { data: samples });
    expect(design.report.samples).toEqual({ calibration: 200, heldOut: 200, madeUp: false });
    expect(() => design.run(samples)).toThrow(/cannot hold NaN/);
  });
});

describe("trees give their library's predictions", () => {
  const exact = CASES.filter(({ file, options }) => !file.startsWith("lightgbm") || options.features === "float32");
  test.each(exact)("$name", async ({ file, rows, options, x, y }) => {
    const samples = Array.from({ length: rows }, (_, row) => ({
      x: numbers(x.slice((row * x.length) / rows, ((row + 1) * x.length) / rows)),
    }));
    const design = await buildVerilog(FILES[file], { ...options, data: samples });
    const answers = design.run(samples).flatMap((answer) => Object.values(answer)[0]);
    expect(worstError(answers, numbers(y))).toBeLessThan(0.001);
  });
});

describe("refusals", () => {
  const after = (operator: string, inputs = (x: string) => x, attributes = {}) => {
    const network = new Network(4);
    return network.write([network.add(operator, inputs(network.dense("x", 4, 4)), attributes)]);
  };

  test.each([
    [after("Sin"), /node "Sin1" cannot go on an FPGA: there is no circuit for its sin/],
    [after("Gemm", (x) => `${x} ${x}`, { transB: 1 }), /node "Gemm1" .* two activations/],
    [after("Cast", undefined, { to: 6 }), /node "Cast1" .* truncates/],
    [after("ReduceProd"), /node "ReduceProd1"/],
    [mlp([1024, 1024]), /node "Gemm0" .* past 524288 products/],
  ])("%#: a node is named", (model, message) => expect(buildVerilog(model, { data })).rejects.toThrow(message));

  test.each([
    [{}, /--data FILE, or their limits with --range/],
    [{ data: normalData(5) }, /at least 16/],
    [{ data: Array(20).fill({ x: [1] }) }, /input "x" has shape/],
    [{ data: Array(20).fill({ x: [1, 2] }) }, /all the same/],
    [{ data, range: [0, 1] }, /not both/],
    [{ range: [1, 1] }, /least value first/],
    [{ data, outputs: ["z"] }, /no output "z"; it has "Gemm0"/],
    [{ data, name: "a; rm" }, /name must be a letter/],
    [{ data, reuse: 0 }, /reuse/],
    [{ data, window: { x: 1 } }, /window does not apply/],
  ])("options %#", (options, message) => expect(buildVerilog(mlp([2, 2]), options as never)).rejects.toThrow(message));
});

describeShared("models from real exporters", () => {
  const cases = loadCases();
  const named = (name: string) => cases.find((example) => example.name === name) ?? loadZoo(name);
  const errorOn = (design: Design, { runs }: (typeof cases)[number], output: string) => {
    const samples = runs.map(({ inputs }) =>
      Object.fromEntries(Object.entries(inputs).map(([name, { data }]) => [name, data])),
    );
    const expected = runs.flatMap(({ outputs }) => Array.from<number | bigint, number>(outputs[output].data, Number));
    return worstError(
      design.run(samples).flatMap((answer) => answer[output]),
      expected,
    );
  };

  test("dqn answers within 30 cycles, every cycle, and near PyTorch", async () => {
    const design = await buildVerilog(named("dqn").path, { data });
    expect(design.report.latency).toBeLessThanOrEqual(30);
    expect(design.report.interval).toBe(1);
    expect(errorOn(design, named("dqn"), design.report.outputs[0].name)).toBeLessThan(0.03);
  });

  test("ppo's actor is near PyTorch", async () => {
    const design = await buildVerilog(named("ppo").path, { data, outputs: ["policy"] });
    expect(errorOn(design, named("ppo"), "policy")).toBeLessThan(0.03);
  });

  test.each(["int8_qdq", "int8_saturation"])("%s needs no data", async (name) => {
    const design = await buildVerilog(named(name).path);
    for (const output of design.report.outputs) expect(errorOn(design, named(name), output.name)).toBeLessThan(0.01);
  });

  test.each(["lightgbm_as_onnx", "xgboost_as_onnx", "xgboost_categorical_multiclass", "sklearn_forest"])(
    "%s needs no data",
    async (name) => {
      const design = await buildVerilog(named(name).path);
      for (const output of design.report.outputs) expect(errorOn(design, named(name), output.name)).toBeLessThan(0.002);
    },
  );

  test("an output that is constant has no error", async () => {
    expect((await buildVerilog(named("sb3_ppo").path, { data })).report.error).toBeLessThan(0.05);
  });

  test("a recurrence is refused before data is asked for", () =>
    expect(buildVerilog(named("extreme_values").path)).rejects.toThrow(/node "\/rnn\/LSTM" .* recurrence/));
});
