import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PASSES } from "../../src/passes/order.ts";
import { json, pretick } from "../support/command.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";

const MODEL = example("signal.onnx");
const RUN = ["run", MODEL, "--input", example("ticks.csv")];
const BENCH = ["bench", MODEL, "--time", "20ms"];
const ODDS: number[] = JSON.parse(readFileSync(example("odds.json"), "utf8")).odds[0];

describe("run", () => {
  test("prints what PyTorch computed", async () => {
    expect(await json(...RUN)).toEqual({ odds: [ODDS.map((odds) => expect.closeTo(odds, 5))] });
  });

  test("writes a file that it can later expect", async () => {
    const path = join(scratchFolder(), "odds.npy");
    expect(await json(...RUN, "--output", path)).toEqual({ samples: 1, written: path });
    expect(await json(...RUN, "--expect", path, "--atol", "0", "--rtol", "0")).toMatchObject({ passed: true });
  });

  test("exits 1 past the tolerance, and says where", async () => {
    const wrong = scratchFile("wrong.json", JSON.stringify(ODDS.with(2, ODDS[2] + 0.25)));
    const { code, stdout } = await pretick(...RUN, "--expect", wrong);
    expect(code).toBe(1);
    expect(stdout).toMatch(/odds +2\.5e-1 +1 of 3 .* at \[2\] of sample 1/);
  });

  test("refuses a reference with samples to spare", async () => {
    const { code, stderr } = await pretick(...RUN, "--expect", scratchFile("two.json", JSON.stringify([ODDS, ODDS])));
    expect([code, stderr]).toEqual([2, expect.stringContaining("more samples than the input")]);
  });

  test("agrees with ONNX Runtime", async () => {
    const result = await json(...RUN, "--against", "onnxruntime");
    expect(result).toMatchObject({ passed: true, checks: [{ output: "odds", values: 3 }] });
  });
});

describe("bench", () => {
  test("measures each batch back to back and spaced, and the rival", async () => {
    const { measurements } = await json(...BENCH, "--batch", "1,3", "--gap", "2ms", "--against", "onnxruntime");
    const row = (runtime: string, batch: number) => [0, 2000].map((gapMicros) => ({ runtime, batch, gapMicros }));
    expect(measurements).toMatchObject([...row("pretick", 1), ...row("pretick", 3), ...row("onnxruntime", 1)]);
  });

  test("shares the time out among kernels named after the model's layers", async () => {
    const { kernels }: { kernels: { share: number; layers: string[] }[] } = await json(...BENCH, "--profile");
    expect(kernels.reduce((sum, { share }) => sum + share, 0)).toBeCloseTo(1);
    expect(kernels.flatMap(({ layers }) => layers).join()).toMatch(/lstm/i);
  });

  test("exits 1 on a missed budget only", async () => {
    const missed = await pretick(...BENCH, "--budget", "p50=1000s,p95=1ns");
    expect([missed.code, missed.stdout]).toEqual([1, expect.stringMatching(/p50 .*met.*\n.*p95 .*MISSED/)]);
    expect((await pretick(...BENCH, "--budget", "max=1000s")).code).toBe(0);
  });
});

describe("inspect", () => {
  test("describes the model", async () => {
    const { stdout } = await pretick("inspect", MODEL, "--kernels", "--disable", PASSES[0].name);
    expect(stdout).toMatch(/input +ticks +float32 +\[1, 16, 4\]\noutput +odds +float32 +\[1, 3\]/);
    expect(stdout).toContain(`${PASSES[0].name} (off)`);
    expect(stdout).toMatch(/floor +[\d.]+ [nµm]s/);
  });

  test("lists the graphs and the code on request", async () => {
    const { graphs, code } = await json("inspect", MODEL, "--code", "--graph");
    expect(graphs.length).toBeGreaterThan(1);
    expect(code.join()).toContain("pretick_run");
  });
});

test.each([
  [["run", MODEL], "--input"],
  [["run", "missing.onnx", "--input", "x.csv"], "cannot read the model missing.onnx"],
  [["inspect", MODEL, "--disable", "magic"], "magic"],
  [[...BENCH, "--gap", "5"], "a time with its unit"],
  [[...BENCH, "--budget", "p42=1ms"], "one of p50, p95"],
])("bad usage %# exits 2 with one line", async (args, message) => {
  const { code, stderr } = await pretick(...args);
  expect([code, stderr.trim().split("\n")]).toEqual([2, [expect.stringContaining(message)]]);
});
