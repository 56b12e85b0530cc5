import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { load } from "../../src/index.ts";
import { EVENT_FLAGS, EVENT_KINDS, EVENT_OFFSETS } from "../../src/market/events.ts";
import { decode, loadPipeline, type PipelinePlan, STATUSES } from "../../src/market/index.ts";
import { HOST_PLATFORM } from "../../src/runtime/host.ts";
import { json, pretick } from "../support/command.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";
import { bars, rowsOf, twoFeeds, writeGained, writeLeadLag } from "./pipelines.ts";
import { hasNumpy, runPython } from "./python.ts";

const BARE = { features: ["total = rollingSum(column(close), 2)"], labels: ["next = future(column(close), 1)"] };
const formatOf = (path: string): number => readFileSync(path).readUInt32LE(4);
const play = async (plan: PipelinePlan) => rowsOf(plan.create().process(await decode(plan, twoFeeds())));

test("a bundle runs without a compiler or its files, and so does its WebAssembly", async () => {
  const folder = scratchFolder();
  const bundle = join(scratchFolder(), "x.ptk");
  await json("build", writeLeadLag(folder), "-o", bundle, "--target", "wasm,baseline");
  const baseline = { file: "window.onnx", options: { window: { x: 1 }, instructionSet: "baseline" }, threshold: 0.5 };
  const expected = await play(await loadPipeline(writeLeadLag(folder, { model: baseline })));
  rmSync(folder, { recursive: true });

  vi.stubEnv("CC", "absent");
  const plans = Promise.all([loadPipeline(bundle), loadPipeline(bundle, { backend: "wasm" })]);
  const [native, wasm] = await plans.finally(vi.unstubAllEnvs);
  expect([native.name, formatOf(bundle), wasm.manifest.machine.instructionSet]).toEqual(["lead-lag", 2, "wasm"]);
  expect(await play(native)).toEqual(expected);
  const withoutScores = (rows: typeof expected) => rows.map((row) => row.toSpliced(2, 2));
  expect(withoutScores(await play(wasm))).toEqual(withoutScores(expected));

  await expect(
    loadPipeline(bundle, { features: { magic: () => ({ depth: 1, memory: 0, update: () => 1 }) } }),
  ).rejects.toThrow("magic");
  await expect(load(bundle)).rejects.toThrow("loadPipeline()");
  expect(await json("build", bundle, "-o", `${bundle}.small`, "--target", "wasm")).toMatchObject({
    targets: [{ instructionSet: "wasm" }],
  });
  expect(await json("inspect", bundle)).toMatchObject({
    targets: ["baseline", "wasm"],
    instruments: [{ name: "eth", depth: 3 }, { name: "btc" }],
    warmUp: { rows: 39 },
    windows: expect.arrayContaining([{ window: "40 rows", maxRows: 40, bytes: expect.any(Number) }]),
  });
});

test("its model may be a bundle, which stays in format 1", async () => {
  const folder = scratchFolder();
  const [model, bundle] = [join(folder, "model.ptk"), join(folder, "x.ptk")];
  writeLeadLag(folder);
  await json("build", join(folder, "window.onnx"), "--window", "x", "--target", "baseline", "-o", model);
  const file = writeLeadLag(folder, { model: { file: "model.ptk" } });
  await json("build", file, "-o", bundle);
  expect(formatOf(model)).toBe(1);
  expect(await play(await loadPipeline(bundle))).toEqual(await play(await loadPipeline(file)));
  await expect(loadPipeline(model)).rejects.toThrow("holds only a model");
  expect((await pretick("build", file, "-o", bundle, "--target", "wasm")).stderr).toContain("has no wasm code");
  expect((await pretick("build", file, "--emit", "c", "-o", join(folder, "c"))).stderr).toContain("original model");
  expect((await pretick("build", file, "-o", model)).code).toBe(2);
});

test("build refuses a plugin by its name, and a model's options", async () => {
  const plugin = scratchFile("own.mjs", "export const magic = () => ({ depth: 1, memory: 0, update: () => 1 });");
  const file = scratchFile("own.json", JSON.stringify({ plugins: [plugin], features: ["magic"] }));
  const output = join(scratchFolder(), "own");
  for (const emit of ["bundle", "c"])
    expect((await pretick("build", file, "--emit", emit, "-o", output)).stderr).toContain("write magic as a formula");
  expect(await json("inspect", file)).toMatchObject({ plugins: ["magic"] });
  const { stderr } = await pretick("build", example("binance/pipeline.json"), "--threads", "2", "-o", output);
  expect(stderr).toContain("--threads is for a model");
});

test.runIf(HOST_PLATFORM === "linux-x64")(
  "a stored bundle of format 2 runs, and takes its stored snapshot",
  async () => {
    const stored = (name: string): string => join(import.meta.dirname, name);
    for (const source of [stored("gained.v2.ptk"), writeGained(scratchFolder())]) {
      const pipeline = (await loadPipeline(source)).create();
      // It was taken after bars 1 to 4, with a gain of 10.
      pipeline.restore(readFileSync(stored("gained.v1.snapshot")));
      expect([...pipeline.process(bars(5, 2)).score]).toEqual([110, 130]);
    }
  },
);

describeWith(["make --version", "clang --version"], "a pipeline's C library", () => {
  test("takes early inputs, explains failures, and keeps users' text as text", async () => {
    const folder = scratchFolder();
    await json("build", writeGained(folder), "--emit", "c", "--name", "gained", "-o", folder);
    execute(folder, "make", "-f", "gained.mk", "CC=clang");
    const main = join(import.meta.dirname, "early-input.c");
    execute(folder, "clang", "-Wall", "-Werror", "-I.", main, "libgained_pipeline.a", "-lm", "-o", "main");
    expect(execute(folder, "./main").split("\n")).toEqual([
      'column(*/ "pretick_%s\\)',
      "an early input has no value yet",
      "21 36 55 an event names a column that the pipeline does not read",
      "",
    ]);
  });

  test("needs no model", async () => {
    const folder = join(scratchFolder(), "bare");
    await json("build", scratchFile("bare.json", JSON.stringify(BARE)), "--emit", "c", "-o", folder);
    const main =
      '#include "bare_pipeline.h"\nint main(void) { return bare_pipeline_next(bare_pipeline_new()) != BARE_NO_ROW; }';
    writeFileSync(join(folder, "main.c"), main);
    execute(folder, "make", "-f", "bare.mk");
    execute(folder, "cc", "main.c", "libbare_pipeline.a", "-lm", "-o", "main");
    expect(execute(folder, "./main")).toBe("");
  });
});

describeWith([hasNumpy()], "Python's pipelines", () => {
  test("pass their tests", async () => {
    const folder = scratchFolder();
    await json("build", writeGained(folder), "-o", join(folder, "gained.ptk"));
    await json("build", scratchFile("bare.json", JSON.stringify(BARE)), "-o", join(folder, "bare.ptk"));
    await json("build", join(folder, "gained.onnx"), "-o", join(folder, "model.ptk"));
    const constants = { kinds: EVENT_KINDS, flags: EVENT_FLAGS, offsets: EVENT_OFFSETS, statuses: STATUSES };
    writeFileSync(join(folder, "node.json"), JSON.stringify(constants));
    runPython(folder, ["-m", "unittest", "test_pipeline"]);
  });
});
