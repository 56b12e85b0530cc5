import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { buildVerilog } from "../../src/index.ts";
import { json, pretick } from "../support/command.ts";
import { Random } from "../support/random.ts";
import { scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";
import { FILES } from "../trees/fixtures.ts";
import { mlp, Network, normalData, randomNetwork } from "./models.ts";

const data = normalData(200);
const csv = (features: number) =>
  scratchFile(
    "data.csv",
    normalData(1000)([{ name: "x", dims: [features] }])
      .map(({ x }) => x.join())
      .join("\n"),
  );

function damage(path: string, from: string | RegExp, to: string) {
  const text = readFileSync(path, "utf8");
  expect(text.replace(from, to)).not.toBe(text);
  writeFileSync(path, text.replace(from, to));
  return () => writeFileSync(path, text);
}

describeWith(["verilator --version", "make --version", "g++ --version"], "in Verilator", () => {
  test("a 16-64-32-32-5 network answers within 30 cycles, every cycle", async () => {
    const model = scratchFile("mlp.onnx", mlp([16, 64, 32, 32, 5]));
    const flags = ["--target", "verilog", "--data", csv(16), "--simulate"];
    const { simulation } = await json("build", model, "-o", scratchFolder(), ...flags);
    expect(simulation).toMatchObject({ passed: true, interval: 1 });
    expect(simulation.latency).toBeLessThanOrEqual(30);
  });

  test("every kind of layer matches the interpreter with shared multipliers", async () => {
    const random = new Random(Number(process.env.PRETICK_SEED ?? 1));
    const network = new Network(17, random);
    const scores = network.dense(network.add("Tanh", network.dense("x", 17, 16)), 16, 16);
    const outputs = [network.add("ArgMax", scores, { axis: 1 }), network.add("Softmax", network.dense("x", 17, 3))];
    const design = await buildVerilog(randomNetwork(random, 4, network, outputs), { data, reuse: 3, name: "mixed" });
    expect(await (await design.save(scratchFolder())).simulate()).toMatchObject({ passed: true, interval: 3 });
  });

  test("the overflow flag is raised at the ports' ends, and the bench notices one that is not", async () => {
    const folder = scratchFolder();
    const saved = await (await buildVerilog(mlp([2, 2]), { data })).save(folder);
    const [, ...answers] = readFileSync(join(folder, "model_outputs.hex"), "utf8").trim().split("\n");
    expect([answers[0][0], answers.at(-1)?.[0]]).toEqual(["1", "0"]);
    expect(await saved.simulate()).toMatchObject({ passed: true });
    damage(join(folder, "model_axis.v"), /(\+: 1\] = ).*/, "$10;");
    expect(await saved.simulate()).toMatchObject({ verdict: expect.stringContaining("an overflow flag is wrong") });
  });

  test("trees match the interpreter, and the bench notices a wrong bit, a lost answer and a missed reset", async () => {
    const folder = scratchFolder();
    const saved = await (await buildVerilog(FILES["lightgbm binary.txt"])).save(folder);
    expect(await saved.simulate()).toMatchObject({ passed: true, interval: 1 });
    for (const [file, from, to] of [
      ["model_outputs.hex", /\n\w+\n$/, "\n7fff\n"],
      ["model_axis.v", /!owed\[\d+\]/, "1"],
      ["model_axis.v", "pause, moving} <= 0", "pause} <= 0"],
    ] as const) {
      const repair = damage(join(folder, file), from, to);
      expect(await saved.simulate()).toMatchObject({ passed: false, verdict: expect.stringMatching(/^FAIL/) });
      repair();
    }
  });
});

describeWith(["yosys -V", "make --version"], "in Yosys", () => {
  test("each multiplier of a small network becomes a DSP slice", async () => {
    const design = await buildVerilog(mlp([8, 2]), { data, reuse: 4 });
    const { dsps, flipFlops, luts } = await (await design.save(scratchFolder())).synthesize();
    expect([dsps, design.report.multipliers]).toEqual([4, 4]);
    expect(Math.min(flipFlops, luts)).toBeGreaterThan(0);
  });
});

test("reuse trades multipliers for cycles, and changes no answer", async () => {
  const samples = data([{ name: "x", dims: [32] }]);
  const [few, fewer] = await Promise.all([4, 16].map((reuse) => buildVerilog(mlp([32, 32, 8]), { data, reuse })));
  expect([few.report.interval, fewer.report.interval]).toEqual([4, 16]);
  expect(few.report.multipliers - fewer.report.multipliers).toBe((32 * 32 + 32 * 8) * (1 / 4 - 1 / 16));
  expect(fewer.run(samples)).toEqual(few.run(samples));
});

describe("the folder", () => {
  test("is written again, but never over a user's file", async () => {
    const [design, folder] = [await buildVerilog(mlp([2, 2]), { data }), scratchFolder()];
    await design.save(folder);
    await design.save(folder);
    const theirs = join(scratchFile("Makefile", "all:"), "..");
    await expect(design.save(theirs)).rejects.toThrow(/Makefile exists, and Pretick did not write it/);
    expect(readdirSync(theirs)).toEqual(["Makefile"]);
  });

  test("has the model's names only in the description of the ports", async () => {
    const network = new Network(2);
    network.nodes.push({ operator: "Relu", inputs: ["x"], outputs: ["*/ $system(evil)"] });
    const folder = scratchFolder();
    const { files } = await (await buildVerilog(network.write(["*/ $system(evil)"]), { data })).save(folder);
    expect(files.filter((file) => readFileSync(join(folder, file), "utf8").includes("evil"))).toEqual(["model.json"]);
  });

  test("is not saved by the library either if the error is above 5%", async () => {
    const samples = data([{ name: "x", dims: [2] }]).map(({ x }, i) => ({
      x: x.map((value) => (i < 100 ? value : 100 * value)),
    }));
    const [design, folder] = [await buildVerilog(mlp([2, 2]), { data: samples }), join(scratchFolder(), "out")];
    expect(design.report.overflows).toBeGreaterThan(0.9);
    await expect(design.save(folder)).rejects.toThrow(/above maxError, 0.05/);
    expect(existsSync(folder)).toBe(false);
  });

  test("is not written if the error is too large, or the flags are for another target", async () => {
    const [model, folder] = [scratchFile("mlp.onnx", mlp([16, 16])), join(scratchFolder(), "out")];
    const build = (...flags: string[]) => pretick("build", model, "-o", folder, "--range", "-1,1", ...flags);
    expect(await build("--target", "verilog", "--max-error", "0.01%")).toMatchObject({ code: 1 });
    expect(await build()).toMatchObject({ code: 2, stderr: expect.stringMatching(/add --target verilog/) });
    expect(existsSync(folder)).toBe(false);
  });
});
