import { beforeEach, describe, expect, test, vi } from "vitest";
import type { Machine } from "../../src/base/machine.ts";
import { buildGraph } from "../../src/compiler/build.ts";
import type { CompileOptions } from "../../src/compiler/options.ts";
import { readGraph } from "../../src/compiler/read.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { ModelGraph } from "../../src/graph/node.ts";
import type { Tree } from "../../src/graph/trees.ts";
import { layersOf } from "../../src/passes/precision/layers.ts";
import { quantize } from "../../src/passes/precision/quantize.ts";
import { encodeBundle } from "../../src/runtime/bundle.ts";
import { load } from "../../src/runtime/load.ts";
import type { Model } from "../../src/runtime/model.ts";
import { compileGraph, differences, graphOf, runNamed } from "../support/compiled.ts";
import { forSeeds, Random } from "../support/random.ts";
import { randomGraph } from "../support/random-graph.ts";
import { describeShared, type Example, loadCases, loadZoo, mismatches } from "../support/shared.ts";
import { expectStoredTicks, streamOptions } from "../support/ticks.ts";
import { describeWith } from "../support/tools.ts";
import { ARM_TOOLS, emulate } from "./emulated.ts";

const COMPILERS = { gcc: "aarch64-linux-gnu-gcc", clang: "clang --target=aarch64-linux-gnu" };

async function onArm(graph: ModelGraph, options = {}): Promise<Model> {
  const [artifact] = (await buildGraph(graph, options, ["neon"])).artifacts;
  return emulate(artifact);
}

const exampleOnArm = ({ path }: Example, options: CompileOptions): Promise<Model> =>
  onArm(readGraph(openModelFile(path), options), options);

async function expectStoredRuns(example: Example): Promise<void> {
  const model = await exampleOnArm(example, { shapes: example.shapes });
  for (const { inputs, outputs } of example.runs.slice(0, 3))
    expect(mismatches(runNamed(model, inputs), outputs, example)).toEqual([]);
}

describeWith([...ARM_TOOLS, "clang --version"], "Arm64 under emulation", () => {
  describe.each(Object.entries(COMPILERS))("built by %s", (_, compiler) => {
    beforeEach(() => {
      vi.stubEnv("PRETICK_CROSS_CC", compiler);
      return () => void vi.unstubAllEnvs();
    });

    test("random graphs agree with the interpreter", () => {
      return forSeeds(4, async (random) => {
        const { graph, inputs } = randomGraph(random, 6);
        const named = Object.fromEntries(graph.inputs.map(({ name }, i) => [name, inputs[i]]));
        const outputs = Object.values(runNamed(await onArm(graph), named));
        expect(differences(outputs, interpret(graph, inputs), { atol: 3e-5, rtol: 3e-5 })).toEqual([]);
      });
    });

    test("a sweep of bytes agrees with the interpreter", async () => {
      const random = new Random(2);
      const grow = (depth: number): Tree =>
        depth === 0
          ? random.uniform()
          : {
              test: { feature: random.int(0, 19), threshold: Math.fround(random.uniform() - 0.5) },
              left: grow(depth - 1),
              right: grow(depth - 1),
            };
      const [x, trees] = [random.floats([3, 20]), Array.from({ length: 200 }, () => grow(3))];
      const graph = graphOf([x], (ops, rows) => ops.forest(rows, trees));
      const [artifact] = (await buildGraph(graph, {}, ["neon"])).artifacts;
      expect(artifact.manifest.report.kernels.map(({ summary }) => summary).join()).toContain("sweep of bytes");
      expect(runNamed(emulate(artifact), { x0: x }).y0.data).toEqual(interpret(graph, [x])[0].data);
    });

    test.each(["neon", "neondot"] as const)("byte products on %s agree with portable code", async (target) => {
      const random = new Random(1);
      const [x, weights] = [random.floats([3, 70]), random.floats([70, 37])];
      const graph = graphOf([x], (ops, input) => ops.matmul(input, ops.literal(weights)));
      const precisions = layersOf(graph).map(() => ({ weights: "int8" }) as const);
      const optimized = (machine: Machine): ModelGraph => ({ ...graph, ...quantize(graph, precisions, machine) });
      const [artifact] = (await buildGraph(graph, { optimized }, [target])).artifacts;
      const machine = { ...artifact.manifest.machine, instructionSet: "baseline" } as const;
      const actual = runNamed(emulate(artifact), { x0: x });
      const expected = runNamed(await compileGraph(graph, { machine, optimized }), { x0: x });
      const tolerance = { atol: 3e-5, rtol: 3e-5 };
      expect(mismatches(actual, expected, tolerance)).toEqual([]);
      expect(mismatches(actual, { y0: interpret(graph, [x])[0] }, tolerance), "not quantized").not.toEqual([]);
    });
  });

  test.runIf(process.arch === "x64")("an Arm bundle is refused on x86", async () => {
    const graph = graphOf([{ dtype: "float32", dims: [4] }], (ops, x) => ops.mul(x, x));
    await expect(load(encodeBundle((await buildGraph(graph, {}, ["neon"])).artifacts))).rejects.toThrow(
      "is for linux-arm64",
    );
  });

  describeShared("shared models", () => {
    const cases = new Map(loadCases().map((example) => [example.name, example]));
    const named = (name: string): Example => cases.get(name) ?? loadZoo(name);

    test.each([
      ...["dqn", "cnn_tiny", "deeplob", "lstm_s", "encoder", "mamba2", "tft_64"],
      ...["nonfinite", "extreme_values", "float16_lstm", "int8_saturation"],
      ...["lightgbm_missing_types", "xgboost_categorical_multiclass", "sklearn_forest"],
    ])("%s gives its stored answers", (name) => expectStoredRuns(named(name)));

    test.each(["window_nan_row", "lstm_step", "lstm_s"])("%s streams", async (name) => {
      const example = named(name);
      expectStoredTicks(await exampleOnArm(example, streamOptions(example)), example);
    });
  });
});
