import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { range } from "../../src/base/lists.ts";
import { GPU } from "../../src/base/machine.ts";
import { tensorOf } from "../../src/base/tensor.ts";
import { assemble } from "../../src/compiler/translate.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import { compile, load, quantize } from "../../src/index.ts";
import { loadPipeline } from "../../src/market/index.ts";
import { hostInstructionSets } from "../../src/runtime/host.ts";
import type { Model } from "../../src/runtime/model.ts";
import { printCuda } from "../../src/targets/cuda/print.ts";
import { json, pretick } from "../support/command.ts";
import { compileGraph, differences, graphOf, runCompiled } from "../support/compiled.ts";
import { Random } from "../support/random.ts";
import { example, ROOT, scratchFolder } from "../support/scratch.ts";
import { execute } from "../support/tools.ts";
import { describeOnStandIn, standIn } from "./stand-in.ts";

const MODEL = example("signal.onnx");
const STREAM = { window: { ticks: 1 }, backend: "cuda" } as const;
const ROWS = range(30).map((row) => range(4).map((i) => Math.fround(Math.sin(4 * row + i))));
const PYTHON = process.env.PRETICK_PYTHON ?? "python3";

function answersOf(model: Model) {
  const stream = model.createStream();
  return ROWS.flatMap((ticks) => (stream.tick({ ticks }) === "ready" ? [...stream.outputs.odds] : []));
}

/** Wide enough to need every block. */
function twoLayers(random: Random) {
  const weights = [random.floats([512, 1024], 0.05), random.floats([1024, 256], 0.05)];
  return graphOf([{ dtype: "float32", dims: [2, 512] }], (ops, x) =>
    weights.reduce((row, own) => ops.apply("tanh", ops.matmul(row, ops.parameter("w", own))), ops.at(x, 0, 1)),
  );
}

describeOnStandIn(
  "on a GPU's stand-in",
  () => {
    test("a run is one launch, and disposing gives everything back", async () => {
      const before = standIn.counts().held;
      const model = await compile(MODEL, STREAM);
      const [session, stream] = [model.createSession(), model.createStream()];
      const { launches, held } = standIn.counts();
      for (const _ of range(5)) session.run();
      expect(standIn.counts().launches).toBe(launches + 5);
      expect(held).toBeGreaterThan(before);
      model.dispose();
      expect(standIn.counts()).toMatchObject({ held: before, running: 0 });
      expect(() => stream.tick()).toThrow("disposed");
    });

    test("a stream or a model that is dropped gives its memory back", async () => {
      const before = standIn.counts().held;
      const collect = (held: number) =>
        vi.waitFor(() => {
          gc?.();
          expect(standIn.counts().held).toBe(held);
        }, 20_000);
      await (async () => {
        const model = await compile(MODEL, STREAM);
        const { held } = standIn.counts();
        for (const _ of range(3)) model.createStream();
        await collect(held);
        expect(answersOf(model)).toHaveLength(45);
      })();
      await collect(before);
    });

    test("a resident kernel answers without a launch, leaves when idle, comes back, and ends with its model", async () => {
      const expected = answersOf(await compile(MODEL, STREAM));
      const model = await compile(MODEL, { ...STREAM, resident: true });
      const stream = model.createStream();
      const tick = (ticks: number[]) => (stream.tick({ ticks }) === "ready" ? [...stream.outputs.odds] : []);
      const { launches } = standIn.counts();
      const early = ROWS.slice(0, 20).flatMap(tick);
      expect(standIn.counts().launches).toBeLessThan(launches + 3);
      await vi.waitFor(() => expect(standIn.counts().running).toBe(0), 20_000);
      expect([...early, ...ROWS.slice(20).flatMap(tick)]).toEqual(expected);
      expect(standIn.counts().launches).toBeGreaterThan(launches);
      model.dispose();
      expect(standIn.counts().running).toBe(0);
    });

    test("no bit depends on the number of blocks, or on how many weights fit on the chip", async () => {
      const random = new Random(3);
      const graph = twoLayers(random);
      const options = { machine: GPU, window: { x0: 0 }, resident: true };
      expect(printCuda(assemble(graph, options).program).source).toContain("weights_for(0");
      const row = random.floats([512]);
      const answers = [];
      for (const [blocks, shared] of [
        [1, 1 << 10],
        [3, 400 << 10],
        [5, 4 << 20],
      ]) {
        standIn.set({ STAND_IN_BLOCKS: blocks, STAND_IN_SHARED_BYTES: shared });
        const model = await compileGraph(graph, options);
        const stream = model.createStream();
        for (const _ of range(2)) stream.tick({ x0: row.data });
        answers.push(tensorOf("float32", [256], stream.outputs.y0));
        model.dispose();
      }
      const whole = tensorOf("float32", [2, 512], [...row.data, ...row.data]);
      expect(differences([answers[0]], interpret(graph, [whole]), { atol: 1e-5, rtol: 1e-5 })).toEqual([]);
      expect(answers.slice(1)).toEqual([answers[0], answers[0]]);
    });

    test("a missing barrier is caught", async () => {
      standIn.set({ STAND_IN_LACKS_BARRIERS: 1 });
      await expect(compileGraph(twoLayers(new Random(4)), { machine: GPU })).rejects.toThrow("answers differ");
    });

    test("a device that computes wrongly is refused", async () => {
      standIn.set({ STAND_IN_FLAGS: "-DCOMPUTES_WRONGLY" });
      await expect(compile(MODEL, { ...STREAM, cache: false })).rejects.toThrow("answers differ from the CPU's");
    });

    test.each([
      [{ STAND_IN_FAULT: "no_device" }, /finds none that it can use \(CUDA_ERROR_NO_DEVICE\)/],
      [{ STAND_IN_FAULT: "no_memory" }, /too little free memory/],
      [{ STAND_IN_FAULT: "crash" }, /driver reported an error/],
      [{ STAND_IN_FAULT: "hang" }, /did not answer within 10 s/],
      [{ PRETICK_CUDA_ARCHITECTURES: "8.7" }, /no code that this GPU/],
      [{ PRETICK_CUDA_ARCHITECTURES: "hopper" }, /takes a list such as sm_87,sm_90/],
      [{ PRETICK_NVRTC: "/nowhere/libnvrtc.so" }, /needs NVIDIA's NVRTC library/],
    ])("%o is refused by its cause", async (settings, message) => {
      standIn.set(settings);
      await expect(compile(MODEL, STREAM)).rejects.toThrow(message);
    });

    test("a stream for which no memory is left harms no other", async () => {
      const model = await compile(MODEL, STREAM);
      const expected = answersOf(model);
      standIn.set({ STAND_IN_FAULT: "no_memory" });
      expect(() => model.createStream()).toThrow("too little free memory");
      standIn.set({ STAND_IN_FAULT: "" });
      expect(answersOf(model)).toEqual(expected);
    });

    test("an index out of range fails by name, and sorts, scatters and float64 work", async () => {
      const x = new Random(5).floats([70, 40]);
      const index = tensorOf(
        "int64",
        [70],
        range(70).map((i) => BigInt((7 * i) % 40)),
      );
      const graph = graphOf([x, index], (ops, values, places) => [
        ops.gather(values, places),
        ops.argsort(values, 1, { descending: true, start: 0, count: 5 }),
        ops.argsort(values, 1, { descending: false, start: 0, count: 40 }),
        ops.scatter("add", values, ops.reshape(places, [70, 1]), ops.slice(values, 1, 0, 1)),
        ops.apply("sin", ops.cast(values, "float64")),
      ]);
      const found = await runCompiled(graph, [x, index], { machine: GPU });
      expect(differences(found, interpret(graph, [x, index]), { atol: 1e-6, rtol: 0 })).toEqual([]);
      index.data[33] = 40n;
      await expect(runCompiled(graph, [x, index], { machine: GPU })).rejects.toThrow(/index/);
    });

    test.each(["float16", "int8"] as const)("%s from quantize agrees with the CPU's", async (precision) => {
      const random = new Random(6);
      const data = range(40).map(() => ({ ticks: random.floats([64]).data }));
      const { model, save } = await quantize(MODEL, { data, precision, maxError: 0.5 });
      const path = join(scratchFolder(), "small.ptk");
      await save(path, ["cuda"]);
      standIn.set({ STAND_IN_BLOCKS: 2 });
      const [onGpu, onCpu, exact] = [await load(path), model as Model, await compile(MODEL)].map((own) =>
        tensorOf("float32", [3], own.createSession().run(data[0]).odds),
      );
      expect(differences([onGpu], [onCpu], { atol: 2e-6, rtol: 0 })).toEqual([]);
      expect(onGpu).not.toEqual(exact);
    });

    test("what only a CPU can do is refused", async () => {
      await expect(compile(MODEL, { ...STREAM, threads: 2 })).rejects.toThrow("threads needs native code");
      await expect(compile(MODEL, { ...STREAM, profile: true })).rejects.toThrow("profiling needs native code");
      await expect(compile(MODEL, { ...STREAM, tune: 1 })).rejects.toThrow("tuning times native code");
      await expect(compile(MODEL, { resident: true })).rejects.toThrow("resident is for a GPU");
      const pipeline = example("binance/pipeline.json");
      const file = JSON.parse(readFileSync(pipeline, "utf8"));
      const model = { ...file.model, file: example("binance/model.onnx"), options: { backend: "cuda" } };
      await expect(loadPipeline({ ...file, model })).rejects.toThrow("not in a pipeline");
      const built = await pretick("build", pipeline, "--target", "cuda", "-o", join(scratchFolder(), "p.ptk"));
      expect(built.stderr).toContain("not in a pipeline");
    });

    test("a bundle gives Node and Python the same bits and snapshots, and its GPU's code only when asked", async () => {
      const folder = scratchFolder();
      const [cpu] = hostInstructionSets();
      const path = join(folder, "both.ptk");
      await json("build", MODEL, "--window", "ticks", "--target", `cuda,${cpu}`, "-o", path);
      expect(readFileSync(path).readUInt32LE(4)).toBe(3);
      expect((await load(path)).explain().machine.instructionSet).toBe(cpu);
      const model = await load(path, { backend: "cuda" });
      const stream = model.createStream();
      for (const ticks of ROWS.slice(0, 20)) stream.push({ ticks });
      writeFileSync(join(folder, "snapshot"), stream.snapshot());
      const script = `import json, pathlib, pretick
rows = ${JSON.stringify(ROWS)}
assert pretick.load("both.ptk").instruction_set == "${cpu}"
model = pretick.load("both.ptk", instruction_set="cuda")
assert pretick.compile("both.ptk", backend="cuda").instruction_set == "cuda"
original = dict(model=${JSON.stringify(MODEL)}, window="ticks", targets=["cuda", "${cpu}"])
assert pretick.compile(**original, backend="cuda").instruction_set == "cuda"
stream = model.create_stream()
stream.restore(pathlib.Path("snapshot").read_bytes())
assert stream.snapshot() == pathlib.Path("snapshot").read_bytes()
print(json.dumps([stream.run(rows[20:]).ravel().tolist(), model.predict(rows).ravel().tolist()]))
del stream
model.dispose()`;
      const env = { ...process.env, PYTHONPATH: join(ROOT, "python"), PRETICK_DIST: join(ROOT, "build") };
      const run = (LD_LIBRARY_PATH: string) =>
        execFileSync(PYTHON, ["-c", script], { cwd: folder, env: { ...env, LD_LIBRARY_PATH }, stdio: "pipe" });
      const expected = answersOf(model);
      expect(JSON.parse(run(standIn.folder).toString())).toEqual([expected.slice(-30), expected]);
      // On a machine with a driver of its own, this would find that one.
      if (!/libcuda\.so/.test(execute(folder, "/sbin/ldconfig", "-p")))
        expect(() => run("")).toThrow("is not installed");
    });

    test("a C library gives the C++ example the bits that Node gets", async () => {
      const folder = join(scratchFolder(), "signal");
      await json("build", MODEL, "--window", "ticks", "--target", "cuda", "--resident", "--emit", "c", "-o", folder);
      expect(readFileSync(join(folder, "signal_device.cu"), "utf8")).toContain("__global__");
      execute(folder, "make", "-f", "signal.mk");
      execute(folder, "c++", "-Wall", "-Werror", "-I.", example("signal.cpp"), "libsignal_model.a", "-o", "trade");
      const env = { ...process.env, LD_LIBRARY_PATH: standIn.folder };
      const printed = execFileSync(join(folder, "trade"), { input: ROWS.flat().join(" "), encoding: "utf8", env });
      expect(printed.trim().split(/\s/).map(Number).map(Math.fround)).toEqual(answersOf(await compile(MODEL, STREAM)));
    });
  },
  `${PYTHON} -c "import numpy"`,
  "make --version",
);
