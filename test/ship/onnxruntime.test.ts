import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as real from "onnxruntime-node";
import { expect, onTestFinished, test, vi } from "vitest";
import { GRAPH, MODEL as MODEL_PROTO, VALUE_INFO } from "../../src/formats/onnx/schema.ts";
import * as ours from "../../src/onnxruntime/index.ts";
import { LAGGED, scaling } from "../server/server.ts";
import { type ModelSpec, node, writeModel } from "../support/onnx-writer.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeShared, loadCases, mismatches, type Tensors } from "../support/shared.ts";

type Runtime = Pick<typeof real, "InferenceSession" | "Tensor">;

const MODEL = example("signal.onnx");

const plain = (tensors: real.InferenceSession.ReturnType): Tensors =>
  Object.fromEntries(
    Object.entries(tensors).map(([name, { type, dims, data }]) => [name, { dtype: type, dims, data }]),
  ) as Tensors;

const refuses = (promise: Promise<unknown>): Promise<boolean> =>
  promise.then(
    () => false,
    () => true,
  );

/** The writer leaves an output's type open, and a session reports it. */
function withFloatOutputs(spec: ModelSpec): Uint8Array {
  const asFloat = (output: Uint8Array) => VALUE_INFO.edit(output, { type: null }, { type: { tensor: { element: 1 } } });
  return MODEL_PROTO.edit(writeModel(spec), { graph: (graph) => GRAPH.edit(graph, { outputs: asFloat }) });
}

/** What a user of onnxruntime-node might write. */
async function program({ InferenceSession, Tensor }: Runtime) {
  const session = await InferenceSession.create(MODEL, { executionProviders: ["cpu"], graphOptimizationLevel: "all" });
  const file = new Uint8Array([0, 0, ...readFileSync(MODEL)]).buffer;
  const fromBytes = await InferenceSession.create(file, 2);
  const ticks = (phase: number) =>
    new Tensor(
      "float32",
      Float32Array.from({ length: 64 }, (_, i) => Math.sin(i + phase)),
      [1, 16, 4],
    );
  const results = await Promise.all([
    session.run({ ticks: ticks(0) }),
    session.run({ ticks: ticks(1) }, ["odds"]),
    fromBytes.run({ ticks: ticks(2) }, { odds: null }),
  ]);
  const { inputNames, outputNames, inputMetadata, outputMetadata } = session;
  const refused = [
    await refuses(session.run({})),
    await refuses(session.run({ ticks: ticks(0) }, ["evens"])),
    await refuses(session.run({ ticks: ticks(0).reshape([1, 4, 16]) })),
    await refuses(session.run({ ticks: new Tensor(new Float64Array(64), [1, 16, 4]) })),
    await refuses(InferenceSession.create(example("ticks.csv"))),
    await refuses(session.release().then(() => session.run({ ticks: ticks(0) }))),
  ];
  return { results: results.map(plain), facts: { inputNames, outputNames, inputMetadata, outputMetadata, refused } };
}

test("a program for onnxruntime-node does the same on Pretick", async () => {
  const [actual, expected] = [await program(ours), await program(real)];
  expect(actual.facts).toEqual(expected.facts);
  expect(actual.facts.refused).not.toContain(false);
  for (const [i, result] of expected.results.entries())
    expect(mismatches(actual.results[i], result, { atol: 1e-6, rtol: 1e-5 })).toEqual([]);
});

test("it is Pretick that answers", async () => {
  await expect(ours.InferenceSession.create(example("ticks.csv"))).rejects.toMatchObject({ name: "PretickError" });
});

test("a tensor that the caller brings for an output is filled, if it fits", async () => {
  const session = await ours.InferenceSession.create(MODEL);
  const feeds = { ticks: new ours.Tensor(Float32Array.from({ length: 64 }, Math.sin), [1, 16, 4]) };
  const { odds } = await session.run(feeds);
  const own = new Float32Array(odds.size);
  await session.run(feeds, { odds: new ours.Tensor(own, odds.dims) });
  expect(own).toEqual(odds.data);
  await expect(session.run(feeds, { odds: new ours.Tensor(new Float32Array(99)) })).rejects.toThrow("of shape");
});

test("a session keeps the external weights that it was created with", async () => {
  const initializers = { w: { dims: [1], external: { location: "weights" } } };
  const spec = { inputs: { x: [1] }, initializers, nodes: [node("y", "Mul", "x w")], outputs: ["y"] };
  const path = scratchFile("model.onnx", withFloatOutputs(spec));
  const weights = join(dirname(path), "weights");
  writeFileSync(weights, Float32Array.of(2));
  const session = await ours.InferenceSession.create(path);
  writeFileSync(weights, Float32Array.of(-2));
  expect((await session.run({ x: new ours.Tensor(Float32Array.of(3)) })).y.data).toEqual(Float32Array.of(6));
  await expect(ours.InferenceSession.create(path, { externalData: ["other"] })).rejects.toThrow("not supported");
});

const counting = (...dims: number[]) =>
  new ours.Tensor(
    Float32Array.from({ length: dims[0] * dims[1] }, (_, i) => i + 1),
    dims,
  );

test("one build answers every size of batch", async () => {
  const cache = scratchFolder();
  vi.stubEnv("PRETICK_CACHE", cache);
  onTestFinished(() => void vi.unstubAllEnvs());
  const session = await ours.InferenceSession.create(withFloatOutputs(scaling(2)));
  for (const size of [2, 3, 50, 5000]) {
    const x = counting(size, 2);
    const { y } = await session.run({ x });
    expect([y.dims, y.data]).toEqual([x.dims, x.data.map((value) => 2 * value)]);
  }
  expect(readdirSync(cache, { recursive: true }).filter((name) => `${name}`.endsWith(".so"))).toHaveLength(1);
});

test.each([5, 5000])("a first axis that is time, with a lag of %i, is not split", async (lag) => {
  const integers = (...data: number[]) => ({ dims: [data.length], dtype: "int64", data }) as const;
  const initializers = { ...LAGGED.initializers, pads: integers(lag, 0, 0, 0), end: integers(-lag) };
  const session = await ours.InferenceSession.create(withFloatOutputs({ ...LAGGED, initializers }));
  const { y } = await session.run({ x: counting(lag + 3, 1) });
  expect(y.data.slice(-5)).toEqual(Float32Array.of(lag - 1, lag, lag, lag, lag));
});

describeShared("the drop-in on shared models", () => {
  const cases = loadCases();
  const open = async (name: string) => {
    const [found] = cases.filter((example) => example.name === name);
    const sessions = await Promise.all([ours, real].map((ort) => ort.InferenceSession.create(found.path)));
    const compare = async (inputs: Tensors) => {
      const tensors = Object.entries(inputs).map(([key, { dtype, data, dims }]) => [
        key,
        new ours.Tensor(dtype, data, dims),
      ]);
      const [actual, expected] = await Promise.all(sessions.map((session) => session.run(Object.fromEntries(tensors))));
      expect(mismatches(plain(actual), plain(expected), found)).toEqual([]);
    };
    return { inputs: found.runs[0].inputs, compare };
  };

  test.each(["awkward_names", "category_embeddings", "public_silero_vad_16k_op15"])("%s agrees", async (name) => {
    const { inputs, compare } = await open(name);
    await compare(inputs);
  });

  test("batches agree", async () => {
    const { inputs, compare } = await open("sklearn_mlp");
    const [[name, { dims, data }]] = Object.entries(inputs);
    for (const batch of [1, 3, 300, 1]) {
      const rows = Float32Array.from({ length: batch * dims[1] }, (_, i) => Number(data[i % data.length]) + i / 99);
      await compare({ [name]: { dtype: "float32", dims: [batch, dims[1]], data: rows } });
    }
  });
});
