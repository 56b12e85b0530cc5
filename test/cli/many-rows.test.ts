import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { encodeNpy, encodeNpz, readNumpy, UNNAMED } from "../../src/data/numpy.ts";
import { modelFile, scaling, summing } from "../server/server.ts";
import { json, pretick } from "../support/command.ts";
import { node } from "../support/onnx-writer.ts";
import { scratchFile, scratchFolder } from "../support/scratch.ts";

/** More than 4 MiB of pairs, and so several chunks. */
const ROWS = 530_000;
const data = Float32Array.from({ length: 2 * ROWS }, (_, i) => (i * i) % 7);

async function answers(model: string, ...flags: string[]) {
  const cache = scratchFolder();
  vi.stubEnv("PRETICK_CACHE", cache);
  onTestFinished(() => void vi.unstubAllEnvs());
  const input = scratchFile("rows.npy", encodeNpy({ dims: [ROWS, 2], data }));
  const output = join(scratchFolder(), "answers.npy");
  await json("run", model, "--input", input, "--output", output, ...flags);
  const libraries = readdirSync(cache, { recursive: true }).filter((name) => `${name}`.endsWith(".so"));
  expect(libraries).toHaveLength(1);
  return (await readNumpy(output)).get(UNNAMED)?.data as Float32Array;
}

it("answers a large file with one build, on two threads", async () => {
  const actual = await answers(modelFile(scaling(3)), "--threads", "2");
  expect([actual.length, actual.findIndex((value, i) => value !== 3 * data[i])]).toEqual([data.length, -1]);
});

it("slides a window across chunks", async () => {
  const nodes = [node("y", "ReduceSum", "x", { keepdims: 0 })];
  const actual = await answers(modelFile({ inputs: { x: [3, 2] }, nodes, outputs: ["y"] }), "--window", "x=0");
  const sumAt = (row: number) => data.subarray(2 * row, 2 * row + 6).reduce((sum, value) => sum + value);
  expect([actual.length, actual.findIndex((value, row) => value !== sumAt(row))]).toEqual([ROWS - 2, -1]);
});

it("carries a state across chunks", async () => {
  const actual = await answers(modelFile(summing(1)), "--state", "sum=next");
  const isWrong = (value: number, i: number) => value !== (actual[i - 2] ?? 0) + data[i];
  expect([actual.length, actual.findIndex(isWrong)]).toEqual([data.length, -1]);
});

it("takes float64 rows whole, from an archive too, and refuses a file that is cut short", async () => {
  const array = { dims: [ROWS, 2], data: Float64Array.from(data) };
  const [model, output] = [modelFile(scaling(3)), join(scratchFolder(), "answers.npy")];
  const flags = (name: string, bytes: Uint8Array) => [
    "run",
    model,
    "--input",
    scratchFile(name, bytes),
    "--output",
    output,
  ];
  for (const args of [flags("rows.npy", encodeNpy(array)), flags("rows.npz", encodeNpz([["x", array]]))]) {
    await json(...args);
    const actual = (await readNumpy(output)).get(UNNAMED)?.data as Float32Array;
    expect([actual.length, actual.findIndex((value, i) => value !== 3 * data[i])]).toEqual([data.length, -1]);
  }
  const { stderr } = await pretick(...flags("short.npy", encodeNpy(array).subarray(0, -20)));
  expect(stderr).toContain(`cut short after ${ROWS - 2} of its ${ROWS} rows`);
});

it("prints the answers before a sample that fails a check, and names that sample", async () => {
  const model = modelFile({
    inputs: { i: { dims: [1], dtype: "int64" } },
    initializers: { table: { dims: [2], data: [10, 20] } },
    nodes: [node("y", "Gather", "table i")],
    outputs: ["y"],
  });
  const { code, stdout, stderr } = await pretick("run", model, "--input", scratchFile("i.csv", "1\n0\n5\n1\n"));
  expect([code !== 0, stdout]).toEqual([true, "y: [20]\ny: [10]\n"]);
  expect(stderr).toMatch(/i\.csv, sample 3: (?!at row)/);
});
