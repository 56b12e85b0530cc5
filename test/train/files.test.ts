import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { decodeModel } from "../../src/formats/onnx/schema.ts";
import { createTrainer, describeParameters, readParameters, writeParameters } from "../../src/train/index.ts";
import { node, writeModel } from "../support/onnx-writer.ts";
import { encode } from "../support/protobuf.ts";
import { Random } from "../support/random.ts";
import { example, scratchFolder } from "../support/scratch.ts";
import { describeShared, loadZoo, SHARED } from "../support/shared.ts";
import { makeRows, perceptron, QUICK, runOnnxRuntime, weights } from "./support.ts";

const namesIn = (...args: Parameters<typeof describeParameters>) => describeParameters(...args).map(({ name }) => name);
const rows = makeRows(64, 3, (at) => at(0, 0) - at(0, 1));

describe("a model's parameters", () => {
  it("lie in the order of their names, and come back as they were written", () => {
    const model = perceptron();
    expect(describeParameters(model).map(({ name, offset }) => [name, offset])).toEqual([
      ["body.bias", 0],
      ["body.weight", 8],
      ["head.bias", 32],
      ["head.weight", 33],
    ]);
    const values = new Random(1).floats([41]).data as Float32Array;
    expect(readParameters(writeParameters(model, values))).toEqual(values);
  });

  it("are all that changes in the file, whatever else it holds", () => {
    const extras = encode({ 6: "a description", 14: encode({ 1: "owner", 2: "desk 4" }), 999: "from a later ONNX" });
    const model = new Uint8Array(Buffer.concat([readFileSync(example("binance/model.onnx")), extras]));
    const values = readParameters(model);
    const changed = writeParameters(
      model,
      values.map((value) => value + 1),
    );
    expect(changed).not.toEqual(model);
    expect(writeParameters(changed, values)).toEqual(model);
  });

  it("leave out statistics, masks, coefficients and the scaling of inputs", () => {
    const random = new Random(1);
    const statistics = ["gain", "running_mean", "running_var", "norm.weight", "norm.bias"].map((name) => [
      name,
      random.floats([3]),
    ]);
    const model = writeModel({
      inputs: { x: [1, 3] },
      initializers: {
        ...Object.fromEntries(statistics),
        mask: { dims: [3], data: [0, 0, -1e9] },
        w: random.floats([3, 1]),
        b: random.floats([1]),
        half: { dims: [1], data: [0.5] },
      },
      nodes: [
        node("scaled", "Mul", "x gain"),
        node("normal", "BatchNormalization", "scaled norm.weight norm.bias running_mean running_var"),
        node("masked", "Add", "normal mask"),
        node("product", "MatMul", "masked w"),
        node("sum", "Add", "product b"),
        node("y", "Mul", "sum half"),
      ],
      outputs: ["y"],
    });
    expect(namesIn(model)).toEqual(["b", "norm.bias", "norm.weight", "w"]);
    expect(namesIn(example("binance/model.onnx"))).toEqual(["b0", "b1", "b2", "w0", "w1", "w2"]);
  });

  it("are refused if they cannot be the model's", () => {
    const model = perceptron();
    expect(() => writeParameters(model, new Float32Array(40))).toThrow("has 41 parameters, not 40");
    expect(() => writeParameters(model, new Float32Array(41).fill(Number.NaN))).toThrow("not finite");
    expect(() => readParameters(model, { layers: ["hed"] })).toThrow(
      'no layer "hed" has weights to train; there are "body", "head"',
    );
    expect(() => readParameters(model, { freeze: ["body", "head"] })).toThrow("nothing to train");
    expect(() => readParameters(model.subarray(0, 100))).toThrow("truncated");
  });

  it("come out of external files, so the result can lie anywhere", async () => {
    const folder = scratchFolder();
    const values = new Random(3).floats([3, 8]).data as Float32Array;
    writeFileSync(join(folder, "weights.bin"), Buffer.concat([Buffer.alloc(8), Buffer.from(values.buffer)]));
    const external = { dims: [3, 8], external: { location: "weights.bin", offset: "8", length: "96" } };
    writeFileSync(join(folder, "model.onnx"), perceptron(3, 8, { initializers: { "body.weight": external } }));
    const head = { layers: ["head"] };
    const written = writeParameters(join(folder, "model.onnx"), readParameters(perceptron(), head), head);
    const inline = perceptron(3, 8, { initializers: { "body.weight": { dims: [3, 8], data: values } } });
    const x = Float32Array.of(1, 2, 3);
    expect(await runOnnxRuntime(written, x, [1, 3])).toEqual(await runOnnxRuntime(inline, x, [1, 3]));
  });
});

describe("weights that a file stores once", () => {
  const layers = (second: string) => [
    node("a", "MatMul", "x one.weight"),
    node("h", "Tanh", "a"),
    node("b", "MatMul", `h ${second}`),
    node("y", "ReduceSum", "b"),
  ];
  const spec = {
    inputs: { x: [1, 3] },
    initializers: { "one.weight": weights(new Random(1), [3, 3]) },
    outputs: ["y"],
  };
  const tied = writeModel({ ...spec, nodes: layers("one.weight") });
  const merged = writeModel({
    ...spec,
    nodes: [node("two.weight", "Identity", "one.weight"), ...layers("two.weight")],
  });

  it("stay tied if two layers name them, with the sum of both gradients", async () => {
    const [once, twice] = await Promise.all([tied, merged].map((model) => createTrainer(model, QUICK)));
    for (const trainer of [once, twice]) trainer.fit(rows, { steps: 1 });
    const [sum, parts] = [once.getGradient(), twice.getGradient()];
    expect([...sum]).toEqual([...sum].map((_, i) => expect.closeTo(parts[i] + parts[9 + i], 5)));
  });

  it("part if the exporter only merged them, so a frozen copy stays as it was", async () => {
    const trainer = await createTrainer(merged, { ...QUICK, layers: ["one"] });
    trainer.fit(rows, { steps: 20, learningRate: 0.01 });
    const written = trainer.toOnnx();
    expect(namesIn(written)).toEqual(namesIn(merged));
    expect(readParameters(written, { layers: ["two"] })).toEqual(readParameters(tied));
    expect(readParameters(written, { layers: ["one"] })).not.toEqual(readParameters(tied));
    const [y] = await runOnnxRuntime(written, rows.features.slice(0, 3), [1, 3]);
    expect(y).toBeCloseTo(trainer.evaluate(rows).predictions[0], 5);
  });
});

describeShared("files from real exporters", () => {
  it("name their layers as PyTorch does", () => {
    expect(namesIn(loadZoo("lstm_s").path, { layers: ["rnn"] })).toHaveLength(6);
    expect(namesIn(loadZoo("mamba2").path, { layers: ["embed"] })).toEqual(["embed.bias", "val_0"]);
    expect(namesIn(loadZoo("deeplob").path).filter((name) => name.includes("running"))).toEqual([]);
  });

  it.each([
    ["zoo/models/lstm_s", [1, 64, 128]],
    ["cases/public_turbofan_lstm", undefined],
    ["cases/bidirectional_lstm", undefined],
    ["cases/dilated_tcn", undefined],
  ])("%s, fine-tuned, gives ONNX Runtime the trainer's answers", async (folder, given) => {
    const path = join(SHARED, folder, "model.onnx");
    const dims: number[] =
      given ??
      Object.values<{ dims: number[] }>(
        JSON.parse(readFileSync(join(SHARED, folder, "case.json"), "utf8")).runs[0].inputs,
      )[0].dims;
    const output = decodeModel(readFileSync(path)).graph?.outputs[0].name;
    const input = decodeModel(readFileSync(path)).graph?.inputs[0].name as string;
    const trainer = await createTrainer(path, { ...QUICK, batch: 1, output, shapes: { [input]: dims } });
    const { rows: length, features, targets } = trainer.layout;
    const random = new Random(1);
    const table = {
      features: random.floats([length, features]).data as Float32Array,
      targets: random.floats([length, targets]).data as Float32Array,
    };
    const before = trainer.evaluate(table).loss;
    trainer.fit(table, { steps: 3, learningRate: 1e-4 });
    const { loss, predictions } = trainer.evaluate(table);
    expect(loss).toBeLessThan(before);
    const expected = [...predictions.subarray(-targets)].map((value) => expect.closeTo(value, 4));
    expect(await runOnnxRuntime(trainer.toOnnx(), table.features, dims)).toEqual(expected);
  });

  it.each(["zoo/models/gbt", "cases/float16_lstm"])("%s is refused, having no float32 weights", (folder) => {
    expect(() => readParameters(join(SHARED, folder, "model.onnx"))).toThrow("no float32 weights");
  });
});
