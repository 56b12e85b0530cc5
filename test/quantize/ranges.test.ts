import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { compile, load, type Model, quantize } from "../../src/index.ts";
import { compareAnswers } from "../../src/quantize/fidelity.ts";
import { collectAnswers } from "../../src/quantize/trials.ts";
import { node, writeModel } from "../support/onnx-writer.ts";
import { Random } from "../support/random.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";

type Samples = { x: Float32Array }[];

const [STEPS, CHANNELS, HIDDEN] = [16, 12, 32];
const random = new Random(1);
const weights = (dims: number[], scale: number) => ({ dims, data: random.floats(dims, scale).data as Float32Array });
const windows = (count: number): Samples =>
  range(count).map(() => ({ x: random.floats([STEPS, CHANNELS]).data as Float32Array }));
const changed = (samples: Samples, change: (value: number, channel: number) => number): Samples =>
  samples.map(({ x }) => ({ x: x.map((value, i) => change(value, i % CHANNELS)) }));

/** Three causal convolutions and a head, which takes each channel in its own `unit`, from its own `origin`. */
function tcn(unit = (_: number) => 1, origin = 0) {
  const first = weights([HIDDEN, CHANNELS, 3], 0.4);
  first.data = first.data.map((weight, i) => weight / unit(Math.floor(i / 3) % CHANNELS));
  const bias = weights([HIDDEN], 0.2);
  for (const [i, weight] of first.data.entries()) bias.data[Math.floor(i / (3 * CHANNELS))] -= weight * origin;
  return writeModel({
    inputs: { x: [1, STEPS, CHANNELS] },
    initializers: {
      w0: first,
      b0: bias,
      w1: weights([HIDDEN, HIDDEN, 3], 0.25),
      b1: weights([HIDDEN], 0.2),
      w2: weights([HIDDEN, HIDDEN, 3], 0.25),
      b2: weights([HIDDEN], 0.2),
      last: { dims: [], dtype: "int64", data: [-1] },
      head: weights([HIDDEN, 8], 0.3),
    },
    nodes: [
      node("h0", "Transpose", "x", { perm: [0, 2, 1] }),
      ...[1, 2, 4].flatMap((dilation, i) => [
        node(`c${i}`, "Conv", `h${i} w${i} b${i}`, { dilations: [dilation], pads: [2 * dilation, 0] }),
        node(`h${i + 1}`, "Relu", `c${i}`),
      ]),
      node("newest", "Gather", "h3 last", { axis: 2 }),
      node("y", "MatMul", "newest head"),
    ],
    outputs: ["y"],
  });
}

function errorOn(samples: Samples, exact: Model, other: Model | undefined) {
  const [expected, actual] = [exact, other as Model].map((model) => {
    const session = model.createSession();
    return collectAnswers(exact.outputs, samples.length, (i) => session.run(samples[i]));
  });
  return compareAnswers(exact.outputs, expected, actual).error;
}

const [bytes, data, later] = [tcn(), windows(200), windows(100)];

const WIDER = {
  "5 times": changed(later, (value) => 5 * value),
  "1000 times": changed(later, (value) => 1000 * value),
  "one channel 5 times": changed(later, (value, channel) => (channel === 3 ? 5 * value : value)),
  "one channel 1000 times": changed(later, (value, channel) => (channel === 3 ? 1000 * value : value)),
};
const NARROWER = {
  "a tenth": changed(later, (value) => value / 10),
  "a thousandth": changed(later, (value) => value / 1000),
};

describe("a convolutional network beyond its calibration", () => {
  it.each([
    ["int8", { ...WIDER, ...NARROWER }],
    ["int16", { ...WIDER, ...NARROWER }],
    ["int4", { ...WIDER, ...NARROWER }],
    ["int8-static", WIDER],
  ] as const)("keeps its error in %s, natively and in WebAssembly", async (precision, markets) => {
    const { model, report, save } = await quantize(bytes, { data, precision, maxError: 0.5 });
    expect(report.after?.summary).not.toContain("float32");
    const path = join(scratchFolder(), "tcn.ptk");
    await save(path, ["wasm"]);
    const exact = await compile(bytes);
    for (const variant of [model, await load(path)] as Model[]) {
      for (const [market, samples] of Object.entries(markets))
        expect(errorOn(samples, exact, variant), market).toBeLessThan(2 * (report.after?.error ?? 0));
      for (const broken of [Number.NaN, Infinity, -Infinity]) {
        const { y } = variant.createSession().run({ x: later[0].x.with(-CHANNELS - 2, broken) });
        expect([...y]).toEqual(Array(8).fill(Number.NaN));
      }
    }
  });

  it("takes in a channel that never moved in calibration", async () => {
    const { model } = await quantize(bytes, {
      data: changed(data, (value, channel) => (channel === 3 ? 0 : value)),
      precision: "int8",
    });
    expect(errorOn(WIDER["one channel 1000 times"], await compile(bytes), model)).toBeLessThan(0.05);
  });

  it.each([
    ["in units of any size", (channel: number) => 10 ** (channel - 6), 0],
    ["far from zero", () => 1, 1000],
  ])("takes channels %s", async (_, unit, origin) => {
    const own = tcn(unit, origin);
    const inUnits = (samples: Samples) => changed(samples, (value, channel) => origin + value * unit(channel));
    const { model } = await quantize(own, { data: inUnits(data), precision: "int8" });
    expect(errorOn(inUnits(WIDER["5 times"]), await compile(own), model)).toBeLessThan(0.05);
  });

  it("as a stream answers as its session does, and forgets a spike that has left the window", async () => {
    const ticks = data
      .slice(0, 20)
      .flatMap(({ x }) => range(STEPS).map((t) => ({ x: x.slice(t * CHANNELS, (t + 1) * CHANNELS) })));
    const model = (await quantize(bytes, { data: ticks, precision: "int8", window: { x: 1 } })).model as Model;
    const [stream, calm, session] = [model.createStream(), model.createStream(), model.createSession()];
    const stormy = ticks
      .slice(0, 60)
      .map(({ x }, t) => ({ x: x.map((value) => (t >= 20 && t < 25 ? 1000 * value : value)) }));
    for (const [t, tick] of stormy.entries()) {
      stream.tick(tick);
      calm.tick(ticks[t]);
      if (t < STEPS) continue;
      const { y } = session.run({ x: stormy.slice(t + 1 - STEPS, t + 1).flatMap(({ x }) => [...x]) });
      // A value half way between two levels may fall either way.
      expect(Math.hypot(...y.map((value, i) => value - stream.outputs.y[i]))).toBeLessThan(0.005 * Math.hypot(...y));
      if (t >= 25 + STEPS) expect(stream.outputs.y).toEqual(calm.outputs.y);
    }
  });
});

it("a forced format has a budget of 5% unless one is given", async () => {
  const { model, report } = await quantize(bytes, { data, precision: "int4" });
  expect(report.maxError).toBe(0.05);
  expect(report.frontier[1].error).toBeGreaterThan(0.05);
  expect(model).toBeUndefined();
});

describeShared("daily bars", () => {
  const folder = join(SHARED, "reports/other/quantize_clips");
  /** Each file is a header of 128 bytes, then windows of 16 by 6 floats. */
  const years = (name: string): Samples => {
    const values = new Float32Array(Uint8Array.from(readFileSync(join(folder, name))).buffer, 128);
    return range(values.length / 96).map((i) => ({ x: values.slice(96 * i, 96 * (i + 1)) }));
  };

  it.each(["int8", "int8-static"] as const)("in %s, later years have the error of the calm ones", async (precision) => {
    const path = join(folder, "tcn.onnx");
    const { model, report } = await quantize(path, { data: years("calm_2012_2014.npy"), precision });
    const error = errorOn(years("later_2014_2017.npy"), await compile(path), model);
    expect(error).toBeLessThan(1.5 * (report.after?.error ?? 0));
  });
});
