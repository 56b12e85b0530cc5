import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { defined } from "../../src/base/errors.ts";
import { range } from "../../src/base/lists.ts";
import { compile, load, quantize } from "../../src/index.ts";
import { compareAnswers } from "../../src/quantize/fidelity.ts";
import { plansAround } from "../../src/quantize/plans.ts";
import { json, pretick } from "../support/command.ts";
import { node, writeModel } from "../support/onnx-writer.ts";
import { Random } from "../support/random.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";

const random = new Random(1);
const samples = (count: number, width: number, name = "x") =>
  range(count).map(() => ({ [name]: random.floats([width]).data as Float32Array }));
const rms = (values: readonly number[]) => Math.hypot(...values) / Math.sqrt(values.length);

function relativeError(exact: readonly number[][], other: readonly number[][]): number {
  const means = exact[0].map((_, k) => exact.reduce((sum, row) => sum + row[k], 0) / exact.length);
  return (
    rms(other.flatMap((row, i) => row.map((value, k) => value - exact[i][k]))) /
    rms(exact.flatMap((row) => row.map((value, k) => value - means[k])))
  );
}

/** Two layers with a ReLU between them, of whose units all but `alive` never fire. */
function network(width: number, hidden: number, alive = hidden) {
  const tensor = (dims: number[], scale: number) => ({
    dims,
    data: [...(random.floats(dims, scale).data as Float32Array)],
  });
  return writeModel({
    inputs: { x: [1, width] },
    initializers: {
      a: tensor([width, hidden], 2 / Math.sqrt(width)),
      bias: { dims: [hidden], data: range(hidden).map((i) => (i % (hidden / alive) === 0 ? 0.1 : -50)) },
      b: tensor([hidden, 8], 0.1),
    },
    nodes: [node("h", "Gemm", "x a bias"), node("r", "Relu", "h"), node("y", "MatMul", "r b")],
    outputs: ["y"],
  });
}

describe("error", () => {
  const y = (width: number) => [{ name: "y", dtype: "float32", dims: [1, width] }] as const;

  it("is relative to how much the output varies, not to its size", () => {
    const exact = Float64Array.from(range(100), (i) => 1000 + (i % 2 ? 1 : -1));
    expect(compareAnswers(y(1), [exact], [exact.map((value) => value + 0.5)]).error).toBeCloseTo(0.5);
    expect(compareAnswers(y(1), [exact], [exact.with(3, Number.NaN)]).error).toBe(Infinity);
  });

  it("counts flipped signs, flipped actions and new signals", () => {
    const exact = Float64Array.from(range(20), (i) => i - 9.5);
    expect(compareAnswers(y(1), [exact], [exact.with(9, 0.1).with(12, 30)])).toMatchObject({
      flips: 1 / 20,
      falseSignals: 1 / 5,
    });
    expect(compareAnswers(y(2), [Float64Array.of(1, 2, 4, 3)], [Float64Array.of(1, 2, 3, 4)]).flips).toBe(0.5);
  });
});

it("plans keep a sensitive layer in float32, and a layer that gains nothing", () => {
  const effects = [
    { format: "float32", micros: [10, 10, 1], errors: [0, 0, 0] },
    { format: "int8-dynamic", micros: [3, 3, 2], errors: [0.005, 0.2, 0] },
  ] as const;
  expect(plansAround(0.01, effects).at(-1)).toEqual(["int8-dynamic", "float32", "float32"]);
});

it("the search returns only what it measured to be faster and within the budget, and reports the true error", async () => {
  const [bytes, data] = [network(256, 512), samples(200, 256)];
  const { model, report } = await quantize(bytes, { data, maxError: 0.004 });
  const qualified = report.frontier.filter(
    ({ error, micros }) => error <= 0.004 && 1.03 * micros < report.before.micros,
  );
  expect(report.frontier.some(({ error }) => error > 0.004)).toBe(true);
  expect(report.after).toBe(qualified.toSorted((a, b) => a.micros - b.micros)[0]);
  expect(model === undefined).toBe(qualified.length === 0);

  const forced = await quantize(bytes, { data, precision: "int8-static" });
  const [exact, other] = [await compile(bytes), forced.model].map((own) => {
    const session = own?.createSession();
    return data.slice(100).map((sample) => [...(session?.run(sample).y ?? [])]);
  });
  const error = relativeError(exact, other);
  expect(forced.report.after?.error).toBeCloseTo(error, 8);
  expect(error).toBeLessThan(0.03);
});

it("measureLayers gives each layer the error that it alone causes on the held-out half", async () => {
  // Each layer has an output of its own, so the whole model's error is that of the worse layer.
  const weights = range(2).map(() => ({ dims: [32, 16], data: [...(random.floats([32, 16]).data as Float32Array)] }));
  const bytes = writeModel({
    inputs: { x: [1, 32], z: [1, 32] },
    initializers: { a: weights[0], b: weights[1] },
    nodes: [node("p", "MatMul", "x a"), node("q", "MatMul", "z b")],
    outputs: ["p", "q"],
  });
  const data = samples(60, 32).map(({ x }, i) => ({ x, z: x.map((value) => value ** 3 + (i < 30 ? 0 : 2)) }));
  const { model, report } = await quantize(bytes, { data, precision: "int8", measureLayers: true });
  const sessions = [await compile(bytes), defined(model)].map((own) => own.createSession());
  const errors = ["p", "q"].map((output) => {
    const [exact, other] = sessions.map((session) => data.slice(30).map((sample) => [...session.run(sample)[output]]));
    return relativeError(exact, other);
  });
  expect(report.layers.map(({ error }) => error).sort()).toEqual(
    errors.sort().map((error) => expect.closeTo(error, 8)),
  );
  expect(errors[1]).toBeGreaterThan(1.5 * errors[0]);
});

it("pruning finds the dead units, at no error", async () => {
  const { report } = await quantize(network(256, 512, 64), {
    data: samples(100, 256),
    maxError: 0.001,
    precision: "float32",
  });
  expect(report.frontier[1]).toMatchObject({ summary: "2 float32, 448 units pruned", weightBytes: 4 * 64 * (256 + 8) });
  expect(report.frontier[1].error).toBeLessThan(1e-5);
});

it("by default no variant is pruned, since units that are dead in calm data fire in wider data", async () => {
  const { report } = await quantize(network(32, 128, 16), { data: samples(40, 32), maxError: 0.01 });
  expect(report.frontier.filter(({ summary }) => summary.includes("pruned"))).toEqual([]);
  expect(report.frontier.length).toBeGreaterThan(1);
});

it("a quantized stream on two threads equals its own session, from a bundle too", async () => {
  const ticks = samples(200, 4, "ticks");
  const { save } = await quantize(example("signal.onnx"), {
    data: ticks,
    precision: "int8",
    window: { ticks: 1 },
    threads: 2,
  });
  const path = join(scratchFolder(), "signal.ptk");
  await save(path, ["baseline"]);
  const model = await load(path);
  const [stream, session] = [model.createStream(), model.createSession()];
  expect(model.explain().stream?.kernels.some(({ summary }) => summary.includes("4-byte dot"))).toBe(true);
  for (const tick of ticks.slice(0, 40)) stream.tick(tick);
  session.run({ ticks: ticks.slice(24, 40).flatMap((tick) => [...tick.ticks]) });
  expect([...stream.outputs.odds]).toEqual([...session.outputs.odds].map((odds) => expect.closeTo(odds, 3)));
});

it.each([
  [{ data: samples(10, 32), maxError: 0.01 }, /at least 16 samples/],
  [{ data: samples(20, 31), maxError: 0.01 }, /"x" has shape/],
  [{ data: samples(20, 32) }, /needs a budget/],
  [{ data: samples(20, 32), maxError: 5 }, /0.01 is 1%/],
  [{ data: samples(20, 32), precision: "int3" }, /must be one of/],
  [{ maxError: 0.01 }, /option data/],
])("refuses bad options %#", async (options, message) => {
  await expect(quantize(network(32, 32), options as never)).rejects.toThrow(message);
});

describe("the command", () => {
  const files = () => [
    scratchFile("model.onnx", network(32, 64)),
    "--data",
    scratchFile(
      "rows.csv",
      samples(40, 32)
        .map(({ x }) => x.join())
        .join("\n"),
    ),
  ];

  it("writes a bundle that runs, and a chart", async () => {
    const [given, output, chart] = [files(), join(scratchFolder(), "model.ptk"), join(scratchFolder(), "chart.svg")];
    const report = await json("quantize", ...given, "--precision", "int8", "-o", output, "--chart", chart);
    expect(report).toMatchObject({
      written: output,
      layers: [{ before: { weightBytes: 8192 }, after: { weightBytes: 2048 } }, {}],
    });
    expect(await json("run", output, "--input", given[2])).toHaveLength(40);
    expect(readFileSync(chart, "utf8").match(/<circle/g)).toHaveLength(report.frontier.length);
  });

  it("writes a C library", async () => {
    const folder = join(scratchFolder(), "small");
    await json("quantize", ...files(), "--precision", "int8", "--emit", "c", "--target", "neondot", "-o", folder);
    expect(
      readdirSync(folder).some((file) => readFileSync(join(folder, file), "utf8").includes("= v_signedDot(")),
    ).toBe(true);
  });

  it("takes no pipeline's file for a model", async () => {
    const { stderr } = await pretick(
      "quantize",
      example("binance/pipeline.json"),
      ...files().slice(1),
      "--precision",
      "int8",
    );
    expect(stderr).toContain("pipeline.json is not a model. Give a pipeline file to");
  });

  it("writes nothing, and says so, if the default budget cannot be met", async () => {
    const output = join(scratchFolder(), "model.ptk");
    const page = join(scratchFolder(), "report.html");
    const result = await pretick("quantize", ...files(), "--precision", "int4", "-o", output, "--report", page);
    expect(result).toMatchObject({ code: 1, stdout: expect.stringContaining("No model was written") });
    expect(existsSync(output)).toBe(false);
    expect(readFileSync(page, "utf8")).toMatch(
      /does not keep the error.*Layers.*int4.*format, on 20 held-out samples/s,
    );
  });
});
