import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { compile, load, type Model } from "../../src/index.ts";
import { loadPipeline, syntheticFeed } from "../../src/market/index.ts";
import { decodeBundle, encodeBundle } from "../../src/runtime/bundle.ts";
import { HOST_PLATFORM, hostFeatures, hostInstructionSets } from "../../src/runtime/host.ts";
import { AdoptedStream, handleOf } from "../../src/runtime/native/handle.ts";
import { json, pretick } from "../support/command.ts";
import { example, scratchFolder } from "../support/scratch.ts";

const MODEL = example("signal.onnx");
const STORED = readFileSync(join(import.meta.dirname, "signal.v1.ptk"));
const TICKS = Float32Array.from({ length: 64 }, (_, i) => Math.sin(i));

const oddsOf = (model: Model): number[] => [...model.createSession().run({ ticks: TICKS }).odds];

test("a saved model loads without a compiler or a temporary folder, and gives the same bits", async () => {
  const folder = scratchFolder();
  const model = await compile(MODEL, { window: { ticks: 1 } });
  await model.save(join(folder, "signal.ptk"));
  vi.stubEnv("CC", "absent").stubEnv("TMPDIR", join(folder, "absent"));
  const loaded = await load(join(folder, "signal.ptk")).finally(vi.unstubAllEnvs);
  expect(oddsOf(loaded)).toEqual(oddsOf(model));
  // A bundle also holds the constants of `predict`.
  const { weightBytes } = loaded.explain();
  expect(weightBytes).toBeGreaterThanOrEqual(model.explain().weightBytes);
  expect(loaded.explain()).toEqual({ ...model.explain(), weightBytes });
  expect(readdirSync(folder)).toEqual(["signal.ptk"]);
});

test.runIf(HOST_PLATFORM === "linux-x64")("a bundle of format 1 still runs and streams", async () => {
  const model = await load(STORED);
  const expected = oddsOf(await compile(MODEL)).map((odds) => expect.closeTo(odds, 5));
  expect(oddsOf(model)).toEqual(expected);
  const stream = model.createStream();
  const adopted = new AdoptedStream(handleOf(stream).call);
  for (let i = 0; i < TICKS.length; i += 4) {
    expect((i % 8 === 0 ? stream : adopted).prepareStep()).toBe(false);
    stream.tick({ ticks: TICKS.subarray(i, i + 4) });
  }
  expect([...stream.outputs.odds]).toEqual(expected);
});

test.runIf(HOST_PLATFORM === "linux-x64")(
  "a bundle of format 1 is a pipeline's model, and prepares in one step",
  async () => {
    const scoresOf = async (source: string, options = {}): Promise<number[]> => {
      const features = ["imbalance(1)", "imbalance(2)", "imbalance(3)", "spread"];
      const file = join(scratchFolder(), basename(source));
      copyFileSync(source, file);
      writeFileSync(`${file}.features.json`, JSON.stringify(features));
      const pipeline = (await loadPipeline({ features, model: { file, options, index: 0 } })).create();
      const scores: number[] = [];
      await pipeline.run(syntheticFeed(1), ({ status, score }) => {
        if (status === "ready") scores.push(score);
        if (source !== MODEL) expect(pipeline.prepareStep()).toBe(false);
      });
      return scores;
    };
    const expected = await scoresOf(MODEL, { window: { ticks: 1 } });
    expect(expected.length).toBeGreaterThan(0);
    const stored = await scoresOf(join(import.meta.dirname, "signal.v1.ptk"));
    expect(stored).toEqual(expected.map((score) => expect.closeTo(score, 5)));
  },
);

test("a model built with -march=native needs all that this CPU has", async () => {
  const path = join(scratchFolder(), "signal.ptk");
  vi.stubEnv("PRETICK_CFLAGS", "-march=native");
  await compile(MODEL, { instructionSet: "baseline" })
    .then((model) => model.save(path))
    .finally(vi.unstubAllEnvs);
  expect(decodeBundle(readFileSync(path))[0].needs).toEqual(hostFeatures());
});

test("equal weights are stored once", () => {
  const [artifact] = decodeBundle(STORED);
  const twice = encodeBundle([artifact, { ...artifact, weights: Uint8Array.from(artifact.weights) }]);
  const [first, second] = decodeBundle(twice);
  expect(second.weights.byteOffset).toBe(first.weights.byteOffset);
});

describe("load refuses", () => {
  const [artifact] = decodeBundle(STORED);
  const here = { ...artifact, platform: HOST_PLATFORM };
  test.each([
    ["another kind of file", readFileSync(MODEL), "not a bundle"],
    ["a flipped bit", STORED.with(-9, STORED[STORED.length - 9] ^ 1), "damaged"],
    ["a short file", STORED.subarray(0, -1), "cut short"],
    ["a bare signature", STORED.subarray(0, 6), "cut short"],
    ["a newer format", STORED.with(4, 99), "has format 99"],
    ["another system", encodeBundle([{ ...artifact, platform: "aix-ppc64" }]), "is for aix-ppc64"],
    ["another CPU", encodeBundle([{ ...here, needs: ["avx1024"] }]), "needs a CPU with avx1024"],
    ["code that is no library", encodeBundle([{ ...here, code: new Uint8Array(99) }]), "cannot load the model's code"],
  ])("%s", (_, bytes, message) => expect(load(bytes)).rejects.toThrow(message));

  test("an option that only compile takes", () =>
    expect(load(STORED, { threads: 2 } as never)).rejects.toThrow('no option "threads"'));
});

test("pretick build writes several targets, and the other commands take the bundle", async () => {
  const path = join(scratchFolder(), "signal.ptk");
  const [best] = hostInstructionSets();
  await json("build", MODEL, "-o", path, "--target", `baseline,${best}`);
  expect((await load(path, { instructionSet: "baseline" })).explain().machine.instructionSet).toBe("baseline");
  const run = ["run", path, "--input", example("ticks.csv")];
  expect(await json(...run, "--expect", example("odds.json"))).toMatchObject({ passed: true });
  expect(await json("bench", path, "--time", "5ms")).toMatchObject({ instructionSet: best });
  expect(await json("inspect", path)).toMatchObject({ inputs: [{ name: "ticks" }] });
  expect((await pretick(...run, "--threads", "2")).stderr).toContain("--threads needs the original model");
  expect(await json("build", path, "-o", join(scratchFolder(), "baseline.ptk"), "--target", "baseline")).toMatchObject({
    targets: [{ instructionSet: "baseline" }],
  });
});
