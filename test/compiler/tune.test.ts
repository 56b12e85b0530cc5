import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { describe, expect, it } from "vitest";
import { combinations, range } from "../../src/base/lists.ts";
import { buildGraph, readModel } from "../../src/compiler/build.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { assemble } from "../../src/compiler/translate.ts";
import { Contest } from "../../src/compiler/tune/contest.ts";
import { Decisions, nameOf } from "../../src/compiler/tune/decisions.ts";
import { compile, load, quantize } from "../../src/index.ts";
import { decodeBundle, encodeBundle } from "../../src/runtime/bundle.ts";
import { hostInstructionSets, hostMachine } from "../../src/runtime/host.ts";
import { json, pretick } from "../support/command.ts";
import { compileGraph, crampedMachine, differences, runCompiled, unusualChooser } from "../support/compiled.ts";
import { node, writeModel } from "../support/onnx-writer.ts";
import { forSeeds, Random } from "../support/random.ts";
import { randomGraph, randomStreamModel } from "../support/random-graph.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";
import { expectPredictsOneByOne } from "../support/series.ts";

const anyMachine = (random: Random) => random.pick([hostMachine, crampedMachine])(random.pick(hostInstructionSets()));

describe("whatever tuning may choose", () => {
  it("a session has the usual bits", () =>
    forSeeds(4, async (random) => {
      const { graph, inputs } = randomGraph(random, 4);
      const options = { machine: anyMachine(random), threads: random.pick([1, 1, 2]) };
      const usual = await runCompiled(graph, inputs, options);
      const tuned = await runCompiled(graph, inputs, { ...options, chooser: unusualChooser(random) });
      expect(differences(tuned, usual, { atol: 0, rtol: 0 })).toEqual([]);
    }));

  it("a stream has the bits of its blocks, whose kernels are others", () =>
    forSeeds(3, async (random) => {
      const { graph, options } = randomStreamModel(random);
      const chooser = unusualChooser(random);
      const model = await compileGraph(graph, { ...options, machine: anyMachine(random), predict: true, chooser });
      await expectPredictsOneByOne(model, random, 60);
      model.dispose();
    }));
});

describe("a contest", () => {
  function search(timeOf: (traits: readonly string[]) => number) {
    const traits = combinations([range(6).map((i) => `tile ${i}`), ["plain", "paired"], ["once", "twice"]]);
    const contest = new Contest(traits.map((own) => ({ value: 0, traits: own, cycles: () => 1 })));
    let timings = 0;
    for (let one = contest.next(); one; one = contest.next(), timings++) contest.record(one, timeOf(one.traits));
    return { winner: nameOf(contest.winner), timings };
  }

  it("finds gains in several traits without timing every combination", () => {
    const { winner, timings } = search((traits) => 0.9 ** traits.filter((one) => /4|paired/.test(one)).length);
    expect([winner, timings < 24]).toEqual(["tile 4, paired, once", true]);
  });

  it("is not won by one lucky timing, or by a gain within the noise", () => {
    const seen = new Set<string>();
    const luckyOnce = (traits: readonly string[]) => (seen.size < seen.add(`${traits}`).size ? 0.5 : 1.02);
    expect([search(luckyOnce).winner, search(() => 0.99).winner]).toEqual(range(2).map(() => "tile 0, plain, once"));
  });
});

function network(seed: number, width = 96): string {
  const random = new Random(seed);
  const weights = (...dims: number[]) => ({ dims, data: [...random.floats(dims).data] as number[] });
  const model = writeModel({
    inputs: { x: [12, 40] },
    initializers: { a: weights(40, width), b: weights(width, 24) },
    nodes: [node("h", "MatMul", "x a"), node("g", "Tanh", "h"), node("y", "MatMul", "g b")],
    outputs: ["y"],
  });
  return scratchFile("model.onnx", model);
}

describe("tune", () => {
  it("shows progress, keeps the bits, and is remembered for a model with other weights", async () => {
    const [cache, progress] = [scratchFolder(), [] as number[]];
    const onProgress = ({ done }: { done: number }) => progress.push(done);
    const tuned = await compile(network(1), { tune: 3, cache, onProgress });
    const { tuning } = tuned.explain();
    expect(tuning).toMatchObject({ format: 1, times: [{ of: "run" }] });
    expect([progress, progress.at(-1)]).toEqual([progress.toSorted(), 1]);

    const x = new Random(2).floats([12, 40]).data;
    const usual = await compile(network(1));
    expect(tuned.createSession().run({ x }).y).toEqual(usual.createSession().run({ x }).y);

    progress.length = 0;
    const retrained = await compile(network(2), { tune: 3, cache, onProgress });
    expect([retrained.explain().tuning, progress]).toEqual([tuning, []]);
  });

  it("times a stream's tick, and saves without tuning again", async () => {
    let reports = 0;
    const options = { window: { ticks: 1 }, tune: 1, cache: false, onProgress: () => reports++ };
    const model = await compile(example("signal.onnx"), options);
    const [{ tuning }, before, bundle] = [model.explain(), reports, join(scratchFolder(), "model.ptk")];
    await model.save(bundle);
    expect(tuning?.times.map(({ of }) => of)).toEqual(["tick", "prepare + tick"]);
    expect([(await load(bundle)).explain().tuning, reports]).toEqual([tuning, before]);
  });

  it("builds the code of a tuned bundle again, and refuses one that does not fit", async () => {
    const [machine, usual] = [crampedMachine(hostInstructionSets()[0]), new Decisions({})];
    const { graph } = await readModel(openModelFile(network(1)), {});
    assemble(graph, { machine, chooser: usual });
    const sites = usual.sites.filter(({ kind, reports }) => kind === "schedule" && reports.length > 0);
    const choices = Object.fromEntries(sites.map(({ id, alternatives }) => [id, nameOf(alternatives()[1])]));
    const tuning = { format: 1, cpu: "another", choices, trials: 1, times: [] } as const;
    const { artifacts } = await buildGraph(graph, { predict: true, tuned: { machine, tuning } });
    const [stored, again, plain] = ["stored", "again", "plain"].map((name) => join(scratchFolder(), `${name}.ptk`));
    writeFileSync(stored, encodeBundle(artifacts, crc32));

    await json("build", network(2), "--tune", stored, "-o", again, "--no-cache");
    await json("build", network(2), "-o", plain);
    const codeOf = (path: string) => Buffer.from(decodeBundle(readFileSync(path))[0].code);
    expect([again, plain].map((path) => codeOf(path).equals(codeOf(stored)))).toEqual([true, false]);

    await expect(compile(network(1, 80), { tune: stored })).rejects.toThrow("was tuned for other shapes");
    await expect(compile(network(1), { tune: plain })).rejects.toThrow("was built without tuning");
    await expect(compile(network(1), { tune: network(1) })).rejects.toThrow("is no bundle");
  });

  it("tunes only the variant that quantizing has chosen", async () => {
    const random = new Random(3);
    const data = range(50).map(() => ({ x: random.floats([12, 40]).data }));
    const checks: string[] = [];
    const onProgress = ({ doing }: { doing: string }) => doing.startsWith("checking the winner") && checks.push(doing);
    const { model } = await quantize(network(1), { data, precision: "int8", tune: 0.5, onProgress, cache: false });
    expect([model?.explain().tuning?.format, checks.length]).toEqual([1, 1]);
  });

  it("is refused where nothing can be timed", async () => {
    await expect(compile(network(1), { tune: true, backend: "wasm" })).rejects.toThrow("tuning times native code");
    await expect(compile(network(1), { tune: 0 })).rejects.toThrow("option tune must be");
    const lookUp = writeModel({
      inputs: { x: [8] },
      initializers: { table: { dims: [1], data: [1] } },
      nodes: [node("index", "Cast", "x", { to: 7 }), node("y", "Gather", "table index")],
      outputs: ["y"],
    });
    await expect(compile(lookUp, { tune: 1 })).rejects.toThrow(/on random inputs.*an index outside/);
    expect((await pretick("serve", network(1), "--tune")).stderr).toContain("a server does not tune");
    expect((await pretick("bench", network(1), "--tune", "30")).stderr).toContain("a time with its unit");
  });
});
