import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { range, total } from "../../src/base/lists.ts";
import { tensorOf } from "../../src/base/tensor.ts";
import { readOnnx } from "../../src/formats/onnx/read.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import { foldConstants } from "../../src/passes/fold-constants.ts";
import { layersOf } from "../../src/passes/precision/layers.ts";
import { quantize } from "../../src/passes/precision/quantize.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { createModel, createTrainer, Diverged, readParameters, splitByTime, train } from "../../src/train/index.ts";
import { node } from "../support/onnx-writer.ts";
import { forSeeds, Random } from "../support/random.ts";
import { scratchFolder } from "../support/scratch.ts";
import { makeRows, perceptron, QUICK, runOnnxRuntime } from "./support.ts";

const features = ["a", "b", "c"];
const WIDTHS = { features: 3, targets: 1 };
const curved = makeRows(2000, 3, (at) => at(0, 0) * at(0, 1) + 0.5 * at(0, 2));
const distance = (a: ArrayLike<number>, b: ArrayLike<number>) =>
  Math.sqrt(total(range(a.length).map((i) => (a[i] - b[i]) ** 2)));

describe("a trainer", () => {
  it("serves round after round: the same start and seed give the same bits", async () => {
    const trainer = await createTrainer(perceptron());
    const start = trainer.getParameters();
    expect(start).toEqual(readParameters(perceptron()));
    const round = (options: object) => {
      trainer.setParameters(start);
      trainer.fit(curved, { epochs: 2, learningRate: 0.01, ...options });
      return trainer.getParameters();
    };
    const [first, other, held, again] = [{ seed: 1 }, { seed: 2 }, { seed: 1, proximal: 10 }, { seed: 1 }].map(round);
    expect(again).toEqual(first);
    expect(other).not.toEqual(first);
    expect(distance(held, start)).toBeLessThan(0.2 * distance(first, start));
  });

  it("keeps its parameters when a fit diverges", async () => {
    const trainer = await createTrainer(perceptron(), QUICK);
    const huge = { ...curved, targets: curved.targets.with(1500, 1e30) };
    expect(() => trainer.fit(huge)).toThrow(Diverged);
    expect(() => trainer.fit(curved, { learningRate: 1e12, steps: 1 })).toThrow(Diverged);
    expect(trainer.getParameters()).toEqual(readParameters(perceptron()));
    expect(() => trainer.fit(curved, { learningrate: 1 } as never)).toThrow("learningrate");
    expect(() => trainer.fit({ ...curved, targets: curved.targets.subarray(1) })).toThrow("does not fit");
  });

  it("leaves alone the layers of another output", async () => {
    const nodes = [node("h", "Gemm", "x body.weight body.bias"), node("y", "Gemm", "h head.weight head.bias")];
    const model = perceptron(3, 1, { nodes, outputs: ["h", "y"] });
    await expect(createTrainer(model, QUICK)).rejects.toThrow('name the output to train: one of "h", "y"');
    await expect(createTrainer(model, { ...QUICK, output: "h", layers: ["head"] })).rejects.toThrow("no gradient");
    const trainer = await createTrainer(model, { ...QUICK, output: "h" });
    trainer.fit(curved, { weightDecay: 1 });
    expect(trainer.unreached).toEqual(["head.bias", "head.weight"]);
    expect(readParameters(trainer.toOnnx(), { layers: ["head"] })).toEqual(readParameters(model, { layers: ["head"] }));
  });

  it("takes a logit and the sigmoid of it as the same binary classifier", async () => {
    const layers = [node("h", "Gemm", "x body.weight body.bias"), node("z", "Gemm", "h head.weight head.bias")];
    const rows = makeRows(50, 3, (at) => Number(at(0, 0) > 0));
    const [logit, sigmoid] = await Promise.all(
      ["Identity", "Sigmoid"].map(async (last) => {
        const model = perceptron(3, 8, { nodes: [...layers, node("y", last, "z")] });
        return (await createTrainer(model, { ...QUICK, loss: "cross-entropy" })).evaluate(rows);
      }),
    );
    const expected =
      total(range(50).map((i) => -Math.log(rows.targets[i] ? sigmoid.predictions[i] : 1 - sigmoid.predictions[i]))) /
      50;
    expect([logit.loss, sigmoid.loss]).toEqual([expect.closeTo(expected, 5), expect.closeTo(expected, 5)]);
  });

  it.each([
    ["int8", 128],
    ["int4", 128],
    ["int4", 126],
    ["int4", 77],
  ] as const)("rounds as %s quantization does with %i channels, and learns through that", async (format, channels) => {
    const rows = makeRows(200, channels, (at) => at(0, 0) - at(0, 1));
    const model = perceptron(channels, 16);
    const [exact, rounding] = await Promise.all(
      [undefined, format].map((quantize) => createTrainer(model, { ...QUICK, quantize })),
    );
    const graph = foldConstants(readOnnx(model));
    const real = quantize(
      graph,
      layersOf(graph).map(() => ({ weights: format })),
      hostMachine(),
    );
    const answers = range(40).map((i) =>
      Number(interpret(real, [tensorOf("float32", [1, channels], rows.features.subarray(channels * i))])[0].data[0]),
    );
    const [far, near] = [exact, rounding].map((trainer) => distance(answers, trainer.evaluate(rows).predictions));
    expect(near).toBeLessThan(0.02 * far);
    const before = rounding.evaluate(rows).loss;
    rounding.fit(rows, { epochs: 30, learningRate: 0.003 });
    expect(rounding.evaluate(rows).loss).toBeLessThan(0.05 * before);
  });
});

describe("a new model", () => {
  it("standardizes prices, starts at the mean, and learns", async () => {
    const rows = {
      features: curved.features.map((x) => 5000 + 10 * x),
      targets: curved.targets.map((y) => 300 + 40 * y),
    };
    const trainer = await createTrainer(createModel(rows, { architecture: "mlp", features }), QUICK);
    const start = trainer.evaluate(rows);
    expect(start.predictions[0]).toBeCloseTo(total([...rows.targets]) / 2000, 2);
    trainer.fit(rows, { epochs: 15, learningRate: 0.01 });
    expect(trainer.evaluate(rows).loss).toBeLessThan(0.02 * start.loss);
  });

  it("as an LSTM, remembers earlier rows, and spans no break", async () => {
    const rows = makeRows(1500, 3, (at) => at(3, 0) - at(1, 2));
    rows.features[3 * 100] = Number.NaN;
    const trainer = await createTrainer(
      createModel(rows, { architecture: "lstm", features, window: 6, hidden: [12, 8] }),
    );
    const start = trainer.evaluate(rows);
    expect(range(1500).filter((row) => Number.isNaN(start.losses[row]))).toEqual([
      0, 1, 2, 3, 4, 100, 101, 102, 103, 104, 105,
    ]);
    trainer.fit(rows, { epochs: 20, learningRate: 0.01 });
    const { loss, predictions } = trainer.evaluate(rows);
    expect(loss).toBeLessThan(0.05 * start.loss);
    const theirs = await runOnnxRuntime(trainer.toOnnx(), rows.features.slice(0, 36), [2, 6, 3]);
    expect(theirs).toEqual([5, 11].map((row) => expect.closeTo(predictions[row], 4)));
  });

  it("finds the quantiles of noise whose size varies", async () => {
    const make = (seed: number) =>
      makeRows(4000, 3, (at, random) => at(0, 0) + (1.2 + at(0, 1)) * (2 * random.uniform() - 1), seed);
    const [rows, later] = [make(1), make(2)];
    const loss = { loss: "quantile" as const, quantiles: [0.1, 0.5, 0.8] };
    const trainer = await createTrainer(createModel(rows, { architecture: "mlp", features, ...loss }), {
      ...QUICK,
      ...loss,
    });
    trainer.fit(rows, { epochs: 8, learningRate: 0.003 });
    const { predictions } = trainer.evaluate(later);
    for (const [k, level] of loss.quantiles.entries()) {
      const truth = (i: number) => later.features[3 * i] + (1.2 + later.features[3 * i + 1]) * (2 * level - 1);
      expect(total(range(4000).map((i) => Math.abs(predictions[3 * i + k] - truth(i)))) / 4000).toBeLessThan(0.12);
    }
  });

  it("tells classes apart, and refuses targets that are none", async () => {
    const rows = makeRows(1000, 3, (at) => Number(at(0, 0) > -0.3) + Number(at(0, 0) > 0.3));
    const loss = "cross-entropy";
    const trainer = await createTrainer(createModel(rows, { architecture: "mlp", features, loss }), { ...QUICK, loss });
    trainer.fit(rows, { epochs: 15, learningRate: 0.01 });
    const { predictions } = trainer.evaluate(rows);
    expect(range(1000).filter((i) => predictions[3 * i + rows.targets[i]] > 0.5).length).toBeGreaterThan(950);
    const theirs = await runOnnxRuntime(trainer.toOnnx(), rows.features.slice(0, 3), [1, 3]);
    expect(theirs).toEqual(range(3).map((i) => expect.closeTo(predictions[i], 5)));
    expect(() => trainer.fit({ ...rows, targets: rows.targets.with(9, -1) })).toThrow("a class from 0 to 2");
  });
});

describe("the split by time", () => {
  it("purges exactly the rows whose targets reach the held-out period", () =>
    forSeeds(200, (random) => {
      let now = 0;
      const times = Float64Array.from(range(random.int(100, 200)), () => {
        now += random.int(0, 3);
        return now;
      });
      const rows = { features: Float32Array.from(times), targets: Float32Array.from(times) };
      const [horizon, share] = [random.int(0, 20), random.pick([0.1, 0.3])];
      const { training, validation, purged } = splitByTime(
        rows,
        { features: 1, targets: 1 },
        { times, horizon, validation: share },
      );
      expect(validation.targets).toEqual(rows.targets.subarray(-Math.ceil(share * times.length)));
      expect(training.targets).toEqual(rows.targets.filter((time) => time + horizon < validation.targets[0]));
      expect(training.targets.length + purged + validation.targets.length).toBe(times.length);
    }));

  it("counts in rows without times, and refuses rows out of order", () => {
    expect([undefined, 7].map((horizon) => splitByTime(curved, WIDTHS, { horizon }).purged)).toEqual([20, 7]);
    const times = Float64Array.from(new Random(1).shuffled(range(2000)));
    expect(() => splitByTime(curved, WIDTHS, { times })).toThrow("must be in time order");
    expect(() => splitByTime(curved, WIDTHS, { horizon: 1600 })).toThrow("none is left for training");
  });
});

describe("train", () => {
  const split = splitByTime(curved, WIDTHS);
  const options = { epochs: 4, learningRate: 0.01, proximal: 0.01, seed: 5 };

  it("goes on from a checkpoint in the middle of an epoch to the very same bits", async () => {
    const [whole, first, second] = await Promise.all(range(3).map(() => createTrainer(perceptron())));
    const expected = await train(whole, split, options);
    const checkpoint = join(scratchFolder(), "run.checkpoint");
    // Each reading of this clock ends a stretch of steps, so the run can be stopped after any one.
    const { now } = performance;
    let [time, reports] = [0, 0];
    const stop = new AbortController();
    performance.now = () => 101 * time++;
    const onProgress = () => void (++reports === 77 && stop.abort());
    const stopped = await train(first, split, { ...options, checkpoint, signal: stop.signal, onProgress }).finally(
      () => {
        performance.now = now;
      },
    );
    expect(stopped).toMatchObject({ stopped: "interrupted", steps: 77, epochs: expected.epochs.slice(0, 1) });
    expect(await train(second, split, { ...options, checkpoint })).toEqual({ ...expected, resumedSteps: 77 });
    expect(second.toOnnx()).toEqual(whole.toOnnx());
  });

  it("neither uses nor overwrites a file that is not this run's checkpoint", async () => {
    const trainer = await createTrainer(perceptron(), QUICK);
    const checkpoint = join(scratchFolder(), "run.checkpoint");
    const again = (changes = {}, data = split) => {
      trainer.setParameters(readParameters(perceptron()));
      return train(trainer, data, { ...options, epochs: 1, checkpoint, ...changes });
    };
    await again();
    const good = readFileSync(checkpoint);
    await expect(again({ seed: 6 })).rejects.toThrow("other settings");
    await expect(again({}, splitByTime(curved, WIDTHS, { horizon: 3 }))).rejects.toThrow("other data");
    const bad = {
      "not a checkpoint": Buffer.from("my notes"),
      damaged: good.subarray(0, -4),
      "version 2": good.with(20, 2),
    };
    for (const [message, bytes] of Object.entries(bad)) {
      writeFileSync(checkpoint, bytes);
      await expect(again()).rejects.toThrow(message);
      expect([...readFileSync(checkpoint)]).toEqual([...bytes]);
    }
  });

  it("leaves the starting parameters if training only harms validation, or diverges", async () => {
    const trainer = await createTrainer(perceptron(), QUICK);
    const validation = { ...split.validation, targets: trainer.evaluate(split.validation).predictions };
    const worse = await train(trainer, { ...split, validation }, { ...options, patience: 2 });
    expect(worse).toMatchObject({ bestEpoch: 0, stopped: "patience", after: worse.before, epochs: { length: 2 } });
    expect(await train(trainer, split, { learningRate: 1e12 })).toMatchObject({ bestEpoch: 0, stopped: "diverged" });
    expect(trainer.getParameters()).toEqual(readParameters(perceptron()));
  });
});
