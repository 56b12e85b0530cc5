import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chooseBackend } from "../../src/compiler/backend.ts";
import { inputsWithTimeAxis } from "../../src/compiler/batch-axis.ts";
import { buildFile } from "../../src/compiler/build.ts";
import { Cache } from "../../src/compiler/cache.ts";
import { compile } from "../../src/compiler/compile.ts";
import { buildProgram } from "../../src/compiler/program.ts";
import { readGraph } from "../../src/compiler/read.ts";
import { ShapeCache } from "../../src/compiler/shape-cache.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { assemble } from "../../src/compiler/translate.ts";
import { packPipeline } from "../../src/edge/release/pack.ts";
import { buildVerilog } from "../../src/fpga/design.ts";
import { checked } from "../../src/fpga/options.ts";
import { loadPipeline, readPipeline } from "../../src/market/pipeline/load.ts";
import { quantize } from "../../src/quantize/quantize.ts";
import { LAGGED, scaling } from "../server/server.ts";
import { writeModel } from "../support/onnx-writer.ts";
import { example, scratchFolder } from "../support/scratch.ts";

const lagged = writeModel(LAGGED);

test("a stream's identity is that of the first release, whose snapshots hold it", async () => {
  const options = { window: { ticks: 1 }, backend: "wasm", cache: false } as const;
  const { artifacts } = await buildFile(openModelFile(example("signal.onnx")), options);
  expect(artifacts[0].manifest.stream?.identity).toBe(
    "884acaf650d13754f40c1f393ec0c467268732dfa356805ae7d2a822b3190733",
  );
});

test.each(["native", "wasm"] as const)("a program becomes %s code without a manifest", async (name) => {
  const folder = scratchFolder();
  const backend = await chooseBackend({ backend: name });
  const { program } = assemble(readGraph(openModelFile(lagged), {}), backend);
  const { code, library } = await buildProgram(program, backend, await Cache.open(folder));
  expect(Buffer.from(code).toString("latin1", 1, 4) === "asm").toBe(name === "wasm");
  expect(readdirSync(folder)).toEqual(name === "wasm" ? [] : [library]);
});

test("whatever feeds a model rows refuses an open first axis that is time", async () => {
  const folder = scratchFolder();
  const pipeline = join(folder, "p.json");
  writeFileSync(join(folder, "lag.onnx"), lagged);
  writeFileSync(join(folder, "lag.onnx.features.json"), '["spread"]');
  writeFileSync(pipeline, JSON.stringify({ features: ["spread"], model: { file: "lag.onnx" } }));
  const advice = '"shapes": { "x": [ROWS, 1] }';
  const data = [{ x: [1] }];
  await expect(loadPipeline(pipeline)).rejects.toThrow(advice);
  await expect(packPipeline(readPipeline(pipeline))).rejects.toThrow(advice);
  await expect(quantize(lagged, { data, maxError: 0.01 })).rejects.toThrow(advice);
  await expect(buildVerilog(lagged, { data })).rejects.toThrow(advice);
  expect((await compile(lagged, { backend: "wasm" })).inputs[0].dims).toEqual([1, 1]);
});

test("the verdict on a first axis is cached for each model and its shapes", async () => {
  const cache = scratchFolder();
  for (let round = 0; round < 2; round++) {
    expect(await inputsWithTimeAxis(openModelFile(lagged), { cache })).toMatchObject([{ name: "x" }]);
    expect(await inputsWithTimeAxis(openModelFile(lagged), { cache, shapes: { x: [6, 1] } })).toEqual([]);
    expect(await inputsWithTimeAxis(openModelFile(writeModel(scaling(1))), { cache })).toEqual([]);
    expect(readdirSync(cache)).toHaveLength(3);
  }
});

test("a cache by shape drops what was used longest ago, and what failed", async () => {
  const cache = new ShapeCache<string>(2);
  const built: string[] = [];
  for (const key of "abacab") await cache.get(key, async () => `${built.push(key)}`);
  expect(built.join("")).toBe("abcb");
  await expect(cache.get("d", () => Promise.reject(new Error("no")))).rejects.toThrow("no");
  expect(await cache.get("d", async () => "yes")).toBe("yes");
});

test("Verilog takes the option categories", () => {
  expect(checked({ categories: "codes" })).toEqual({ categories: "codes" });
  expect(() => checked({ categories: "names" as never })).toThrow("values or codes");
});
