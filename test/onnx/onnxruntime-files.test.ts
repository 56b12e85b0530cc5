// Files that ONNX Runtime has optimised or quantized, against its own answers.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { OPERATORS } from "../../src/formats/onnx/operators/table.ts";
import { decodeModel, qualifiedName } from "../../src/formats/onnx/schema.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import { separatesSamples } from "../../src/graph/samples.ts";
import { compile } from "../../src/index.ts";
import { type NodeSpec, node, writeModel } from "../support/onnx-writer.ts";
import { Random } from "../support/random.ts";
import { expectSameBitsOnAnySchedule } from "../support/schedules.ts";
import { ROOT } from "../support/scratch.ts";
import { expectPredictsOneByOne } from "../support/series.ts";
import { type Example, loadCases, mismatches } from "../support/shared.ts";
import { expectStoredTicks } from "../support/ticks.ts";
import { describeWith, execute } from "../support/tools.ts";
import { readModel, verify } from "./engine.ts";

const PYTHON = process.env.PRETICK_PYTHON ?? "python3";

function interpreted({ path, shapes, runs: [run], atol, rtol }: Example): string[] {
  const graph = readModel(path, { shapes });
  const outputs = interpret(
    graph,
    graph.inputs.map(({ name }) => run.inputs[name]),
  );
  const named = Object.fromEntries(graph.outputNames.map((name, i) => [name, outputs[i]]));
  return mismatches(named, run.outputs, { atol, rtol });
}

const operatorsOf = (path: string) => decodeModel(readFileSync(path)).graph?.nodes.map(qualifiedName) ?? [];

describeWith([`${PYTHON} -c "import importlib.util as u; assert u.find_spec('onnxruntime')"`], "its files", () => {
  let folder = "";
  let cases: Example[] = [];
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), "pretick-onnxruntime-"));
    execute(ROOT, PYTHON, "-B", "test/onnx/onnxruntime_files.py", folder);
    cases = loadCases(folder);
  });
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  const named = (name: string) => cases.find((example) => example.name === name) as Example;

  it("give its answers", () => {
    for (const example of cases) expect.soft(interpreted(example), example.name).toEqual([]);
  });

  it("hold each of its operators that it can run on a CPU", () => {
    const met = new Set(cases.flatMap(({ path }) => operatorsOf(path)));
    const others = [...OPERATORS.keys()].filter((name) => name.startsWith("com.microsoft.") && !met.has(name));
    expect(others).toEqual(["com.microsoft.BiasSoftmax"]);
  });

  it.each(["mlp_operators", "mlp_blocks"])("compile: %s", (name) => verify(named(name), "wasm"));

  it.each(["cnn_qdq_optimised", "lstm_dynamic_optimised", "transformer_fused"])(
    "stream and predict: %s",
    async (name) => {
      const example = { ...named(name), window: { x: 1 } };
      const { path, shapes, window } = example;
      const model = await compile(path, { shapes, window, predict: true, backend: "wasm" });
      expectStoredTicks(model, example);
      expectSameBitsOnAnySchedule(model, new Random(1), 40);
      await expectPredictsOneByOne(model, new Random(2), 10);
      model.dispose();
    },
  );

  it("have a batch axis, unless one scale is found for all samples", () => {
    for (const { name, path } of cases.filter(({ name }) => /^(mlp|cnn|lstm|gru|transformer)_/.test(name))) {
      const [single, whole] = [1, 3].map((batch) => readModel(path, { shapes: { x: [batch, 12, 4] } }));
      expect.soft(separatesSamples(single, whole, 3), name).toBe(!name.includes("dynamic"));
    }
  });

  it("are refused with the way round if they are laid out for one processor", ({ skip }) => {
    const path = join(folder, "image_optimised.onnx");
    skip(!operatorsOf(path).includes("com.microsoft.nchwc.Conv"), "it has no such layout for this processor");
    expect(() => readModel(path, {})).toThrow(/laid out these weights for the processor.*ORT_ENABLE_EXTENDED/);
  });
});

describe("its operators", () => {
  const random = new Random(1);
  const read = (stored: Record<string, number[]>, ...nodes: NodeSpec[]) => {
    const initializers = Object.entries(stored).map(([name, dims]) => [name, new Random(2).floats(dims)]);
    const spec = { inputs: { x: [2, 3, 4] }, initializers: Object.fromEntries(initializers), nodes, outputs: ["y"] };
    return readModel(writeModel(spec), {});
  };

  it.each([
    [1, [2, 1, 4]],
    [0, [1, 3, 4]],
  ])("BiasSoftmax with is_inner_broadcast %i is a sum and a softmax", (is_inner_broadcast, b) => {
    const x = random.floats([2, 3, 4]);
    const fused = read({ b }, node("y", "com.microsoft.BiasSoftmax", "x b", { axis: 2, is_inner_broadcast }));
    const plain = read({ b }, node("sum", "Add", "x b"), node("y", "Softmax", "sum"));
    expect(interpret(fused, [x])).toEqual(interpret(plain, [x]));
  });

  it.each([
    ["Attention", "x w - - - - w", { num_heads: 2 }, "its input 6 is not supported"],
    ["Attention", "x w", { num_heads: 2, do_rotary: 1 }, 'attribute "do_rotary" must be 0'],
    ["Attention", "x w", { num_heads: 2, window: 3 }, 'attribute "window" is not supported'],
    ["MultiHeadAttention", "x x x - - - - - w", { num_heads: 2 }, "its input 8 is not supported"],
    ["Gelu", "x w", {}, "its input 1 is not supported"],
    ["FusedGemm", "w w", { transB: 1, activation: "Cube" }, 'attribute "activation" is "Cube"'],
  ])("%s(%s) refuses what it would otherwise ignore", (operator, inputs, attributes, message) => {
    expect(() => read({ w: [4, 12] }, node("y", `com.microsoft.${operator}`, inputs, attributes))).toThrow(message);
  });
});
