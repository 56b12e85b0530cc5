// A quantized model exists only as a bundle, and must still reach a C library and a fleet.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { packPipeline } from "../../src/edge/release/pack.ts";
import { quantize } from "../../src/index.ts";
import { decode, loadPipeline, syntheticFeed } from "../../src/market/index.ts";
import { readPipeline } from "../../src/market/pipeline/load.ts";
import { decodeBundle } from "../../src/runtime/bundle.ts";
import { json, pretick } from "../support/command.ts";
import { Random } from "../support/random.ts";
import { example, ROOT, scratchFolder } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";

/** Returns the path of a name in a new folder, which holds the example's model in 8 bits, and its pipeline. */
async function quantizedExample(): Promise<(name: string) => string> {
  const folder = scratchFolder();
  const at = (name: string): string => join(folder, name);
  const random = new Random(1);
  const { save } = await quantize(example("binance/model.onnx"), {
    data: async ({ inputs: [{ name }] }) => ({ data: range(64).map(() => ({ [name]: random.floats([10]).data })) }),
    precision: "int8",
    maxError: 0.5,
  });
  await save(at("small.ptk"));
  const file = JSON.parse(readFileSync(example("binance/pipeline.json"), "utf8"));
  writeFileSync(at("small.json"), JSON.stringify({ ...file, model: { ...file.model, file: "small.ptk" } }));
  return at;
}

describeWith(["make --version"], "a quantized model's bundle", () => {
  test("gives a pipeline's library the bits that it has in Node", async () => {
    const at = await quantizedExample();
    const [small, exact] = await Promise.all(
      [at("small.json"), example("binance/pipeline.json")].map((file) => loadPipeline(file)),
    );
    const events = await decode(small, syntheticFeed(20));
    writeFileSync(at("events"), events);
    await json("build", at("small.json"), "--emit", "c", "-o", at("alpha"));
    execute(at("alpha"), "make", "-f", "alpha.mk");
    copyFileSync(join(ROOT, "test/ship/scores.c"), at("alpha/scores.c"));
    execute(
      at("alpha"),
      "sh",
      "-c",
      "cc scores.c libalpha_pipeline.a -lm -o scores && ./scores < ../events > scores.bin",
    );
    const inC = readFileSync(at("alpha/scores.bin"));
    const matches = [small, exact].map((plan) =>
      inC.equals(new Uint8Array(plan.create().process(events).score.slice().buffer)),
    );
    expect(matches).toEqual([true, false]);
  });

  test("is written as a model's library, also after it has been copied", async () => {
    const at = await quantizedExample();
    await json("build", at("small.ptk"), "-o", at("copy.ptk"));
    await json("build", at("copy.ptk"), "--emit", "c", "-o", at("small"));
    execute(at("small"), "make", "-f", "small.mk");
    expect(readdirSync(at("small"))).toContain("libsmall_model.a");
  });

  test("is refused for a target that it lacks, as a library and as a release", async () => {
    const at = await quantizedExample();
    const { stderr } = await pretick(
      "build",
      at("small.json"),
      "--emit",
      "c",
      "--target",
      "baseline",
      "-o",
      at("other"),
    );
    expect(stderr).toContain("this bundle has no baseline code");
    await expect(packPipeline(readPipeline(at("small.json")), { targets: ["baseline"] })).rejects.toThrow(
      "model small.ptk: this bundle has no baseline code",
    );
  });

  test("goes to nodes without its C", async () => {
    const at = await quantizedExample();
    const { bundle } = await packPipeline(readPipeline(at("small.json")));
    const [saved, released] = [readFileSync(at("small.ptk")), bundle].map((bytes) => decodeBundle(bytes)[0]);
    expect([typeof saved.source, released.source]).toEqual(["string", undefined]);
    expect(Buffer.compare(released.code, saved.code)).toBe(0);
  });

  test("is the only kind that holds C", async () => {
    const folder = scratchFolder();
    await json("build", example("binance/model.onnx"), "-o", join(folder, "exact.ptk"));
    const { stderr } = await pretick("build", join(folder, "exact.ptk"), "--emit", "c", "-o", join(folder, "exact"));
    expect(stderr).toContain("a C library needs the original model");
  });
});
