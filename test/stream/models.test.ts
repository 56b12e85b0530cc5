import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { CPU_BACKENDS } from "../../src/base/machine.ts";
import { compile } from "../../src/index.ts";
import { Random } from "../support/random.ts";
import { expectSameBitsOnAnySchedule } from "../support/schedules.ts";
import { expectPredictsOneByOne } from "../support/series.ts";
import { describeShared, type Example, loadCases, loadZoo } from "../support/shared.ts";
import { expectStoredTicks, streamOptions } from "../support/ticks.ts";

const compileStream = (example: Example, options = {}) =>
  compile(example.path, { ...streamOptions(example), predict: true, ...options });

async function checkTicks(example: Example, options = {}) {
  const model = await compileStream(example, options);
  expectStoredTicks(model, example);
  expectSameBitsOnAnySchedule(model, new Random(1), 400);
  await expectPredictsOneByOne(model, new Random(2), 60, true);
  return model;
}

const streams = ({ window, state }: Example) => Object.keys({ ...window, ...state }).length > 0;

describeShared("streams of shared models", () => {
  const cases = loadCases().filter(streams);
  const named = (name: string) => cases.find((example) => example.name === name) as Example;

  it.each(cases.map(({ name }) => name))("%s gives its stored answers", async (name) => {
    for (const backend of CPU_BACKENDS) (await checkTicks(named(name), { backend })).dispose();
  });

  it.each(["lstm_s", "lstm_step", "cnn_tiny", "mamba2", "tft_64"])("%s streams in WebAssembly", async (name) => {
    (await checkTicks(loadZoo(name), { backend: "wasm" })).dispose();
  });

  /** The share of a session's arithmetic that may be left on the tick, and in a tick with its preparation. */
  describe.each([
    ["lstm_s", 0.01, 0.72],
    ["cnn_tiny", 0.02, 0.13],
    ["deeplob", 0.01, 0.08],
    ["mamba2", 0.04, 1],
    ["tft_64", 0.11, 0.45],
    ["encoder", 1, 1.01],
    ["lstm_step", 0.52, 1.01],
    ["mamba2_step", 1.1, 1.1],
  ])("%s", (name, onTick, inAll) => {
    it("matches PyTorch, and saves the work that it should", async () => {
      // That pass shortens only the session, which is the yardstick here.
      const { flops, stream } = (await checkTicks(loadZoo(name), { disable: ["convolution"] })).explain();
      const share = (...phases: string[]) =>
        (stream?.kernels ?? []).reduce((sum, { phase, flops: own }) => sum + (phases.includes(phase) ? own : 0), 0) /
        flops.compiled;
      expect(share("tick")).toBeLessThanOrEqual(onTick);
      expect(share("tick", "prepare")).toBeLessThanOrEqual(inAll);
    });
  });

  it.each(["lstm_m", "tft_64"])("%s matches PyTorch on two threads", async (name) => {
    (await checkTicks(loadZoo(name), { threads: 2, predict: name === "lstm_m" })).dispose();
  });

  it("has no error that grows in 20,000 ticks", async () => {
    const model = await compileStream(loadZoo("mamba2"));
    const [stream, session, random] = [model.createStream(), model.createSession(), new Random(1)];
    for (const _ of range(20_000)) {
      const row = random.floats([20], 1.7).data as Float32Array;
      session.inputs.x.copyWithin(0, 20).set(row, 980);
      stream.tick({ x: row });
    }
    expect(stream.outputs.y[0]).toBeCloseTo(session.run().y[0], 5);
  });

  it.each([
    ["window_zscore", "onTick", /combines older rows with a value that depends on the tick/],
    ["window_full_attention", "onTick", /older rows/],
    ["bidirectional_lstm", "onTick", /steps of its recurrence/],
    ["window_position_only", "recomputed", /position in the window/],
    ["window_stride_two", "recomputed", /stride/],
  ] as const)("explains why %s cannot reuse its rows", async (name, list, reason) => {
    const notes = (await compileStream(named(name))).explain().stream?.[list];
    expect(notes).toContainEqual({ layer: expect.stringMatching(/./), reason: expect.stringMatching(reason) });
  });
});
