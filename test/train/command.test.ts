import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { readTrainingTable } from "../../src/cli/data/training-table.ts";
import { FEATURES_KEY } from "../../src/compiler/source.ts";
import { withMetadata } from "../../src/formats/onnx/edit.ts";
import { json, pretick } from "../support/command.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";
import { perceptron } from "./support.ts";

describe("pretick train", () => {
  it("goes from a feed to features, to a model, to a replay that trades on it", async () => {
    const folder = scratchFolder();
    const [table, model] = ["features.csv", "model.onnx"].map((name) => join(folder, name));
    const { features } = JSON.parse(readFileSync(example("binance/pipeline.json"), "utf8"));
    const pipeline = (settings: object) => {
      writeFileSync(
        join(folder, "pipeline.json"),
        JSON.stringify({ features, labels: ["50ms"], execution: { horizon: "50ms" }, ...settings }),
      );
      return ["replay", join(folder, "pipeline.json"), "--synthetic", "--latency", "0", "--service", "1us"];
    };
    await json(...pipeline({}), "--features-out", table);

    const data = ["--data", table, "--predict", "label(50ms)", "-o", model];
    const trained = await json("train", "lstm", ...data, "--rows", "4", "--hidden", "8", "--epochs", "2");
    expect(trained).toMatchObject({ written: model, features: { length: features.length } });
    expect(trained.after).toBeLessThan(trained.before);
    const times = readFileSync(table, "utf8")
      .trim()
      .split("\n")
      .slice(1)
      .map((line) => BigInt(line.split(",")[0]));
    const { training, purged } = trained.rows;
    expect([training - 1, training].map((row) => times[training + purged] - times[row] > 50_000_000n)).toEqual([
      true,
      false,
    ]);

    const replayed = await json(
      ...pipeline({ model: { file: model, options: { window: { features: 1 } }, threshold: 0.1 } }),
    );
    expect(replayed.statuses.ready).toBeGreaterThan(0.9 * times.length);
    expect(replayed.latencies[0].edgeBpInterval[0]).toBeGreaterThan(0);
  });

  it("fine-tunes by the features beside a model, and keeps the old file if it gets worse", async () => {
    const model = scratchFile("model.onnx", perceptron());
    writeFileSync(`${model}.features.json`, JSON.stringify(["column(c)", "column(a)", "column(b)"]));
    const lines = range(300).map((i) => [Math.sin(i), Math.cos(3 * i), 9, Math.sin(7 * i), 2 * Math.sin(i)].join());
    const data = scratchFile("rows.csv", ["a,b,unused,c,y", ...lines].join("\n"));
    const output = join(scratchFolder(), "tuned.onnx");
    const common = ["--data", data, "--predict", "y", "-o", output, "--backend", "wasm"];
    const tuned = await json("train", model, ...common, "--layers", "head", "--learning-rate", "0.01");
    expect(tuned).toMatchObject({
      features: ["column(c)", "column(a)", "column(b)"],
      parameters: 9,
      rows: { purged: 3 },
    });

    const kept = readFileSync(output);
    const start = scratchFile("start.onnx", kept);
    const { code, stdout } = await pretick("train", start, ...common, "--learning-rate", "1e12");
    expect([code, stdout]).toEqual([1, expect.stringMatching(/diverged.*\n.*Nothing was written/)]);
    expect(readFileSync(output)).toEqual(kept);
  });

  it.each([
    ["dates", (row: number) => new Date(Date.UTC(2024, 0, 1, 0, row)).toISOString()],
    ["a count for a clock", String],
  ])("trains on the chosen rows and columns alone, in a table with %s", async (_, timeOf) => {
    const cells = (row: number) => [Math.sin(row), Math.cos(3 * row), 2 * Math.sin(row)];
    const alone = range(100).map((row) => [timeOf(row), ...cells(row)].join());
    const mixed = range(100).flatMap((row) => [
      [timeOf(row), "NQ", "CME", "text", ...cells(row + 1)].join(),
      [timeOf(row), "ES", "CME", "text", ...cells(row)].join(),
      [timeOf(row), "ES", "ICE", "text", ...cells(row + 2)].join(),
    ]);
    const trainedOn = async (lines: string[], ...flags: string[]) => {
      const output = join(scratchFolder(), "model.onnx");
      const data = ["--data", scratchFile("rows.csv", lines.join("\n")), "--predict", "y", "-o", output];
      const { features, rows } = await json("train", "mlp", ...data, "--epochs", "3", "--backend", "wasm", ...flags);
      return { features, rows, model: readFileSync(output) };
    };
    const flags = ["--symbol-column", "product", "--symbol", "ES", "--exchange", "CME", "--ignore", "note"];
    const chosen = await trainedOn(["time,product,exchange,note,a,b,y", ...mixed], ...flags);
    expect(chosen.features).toEqual(["column(a)", "column(b)"]);
    expect(chosen).toEqual(await trainedOn(["time,a,b,y", ...alone]));
  });

  it("refuses a list of features that disagrees with the model's own, or with --columns", async () => {
    const model = scratchFile("model.onnx", withMetadata(perceptron(), FEATURES_KEY, JSON.stringify(["a", "b", "c"])));
    const output = join(scratchFolder(), "tuned.onnx");
    const data = scratchFile("rows.csv", `a,b,c,y\n${"1,2,3,4\n".repeat(20)}`);
    const refusal = async (listed: string[], ...flags: string[]) => {
      writeFileSync(`${model}.features.json`, JSON.stringify(listed));
      const { code, stderr } = await pretick("train", model, "--data", data, "--predict", "y", "-o", output, ...flags);
      expect([code, existsSync(output)]).toEqual([2, false]);
      return stderr;
    };
    expect(await refusal(["a", "c", "b"])).toContain(`feature 2 is b in the model, but c in ${model}.features.json`);
    for (const listed of [
      ["a", "b", "c"],
      ["column(a)", "column(b)", "column(c)"],
    ])
      expect(await refusal(listed, "--columns", "a,c,b")).toContain('lists "column(c)", "column(b)" in another place');
  });

  it("refuses a table that does not fit the model", async () => {
    const [model, data] = [
      scratchFile("model.onnx", perceptron()),
      scratchFile("rows.csv", `a,y\n${"1,2\n".repeat(20)}`),
    ];
    const output = join(scratchFolder(), "tuned.onnx");
    const { code, stderr } = await pretick(
      "train",
      model,
      "--data",
      data,
      "--predict",
      "y",
      "-o",
      output,
      "--backend",
      "wasm",
    );
    expect([code, stderr, existsSync(output)]).toEqual([
      2,
      expect.stringContaining("takes 3 features a row, but the table gives 1"),
      false,
    ]);
  });
});

describe("a training table", () => {
  const read = (text: string | Uint8Array, choice = {}) =>
    readTrainingTable(scratchFile("rows.csv", text), { predict: ["y"], ...choice });
  const columnData = [
    { name: "timestamp", data: [13, 14].map((day) => new Date(Date.UTC(2024, 0, day))) },
    { name: "queue_time", data: [2.5, 1] },
    { name: "y", data: [3, null] },
  ];

  it.each([
    ["plain", "time,queue_time,y\n2024-01-13,2.5,3\n2024-01-14,1,NaN\n"],
    ["newest first, from a spreadsheet", "\uFEFFDate;queue_time;Y\r\n14.01.2024;1;\r\n13.01.2024;2,5;3\r\n"],
    ["with an index and a symbol", ",symbol,open_time,queue_time,y\n0,ES,1705104000000,2.5,3\n1,ES,1705190400000,1,\n"],
    ["as Parquet", new Uint8Array(parquetWriteBuffer({ columnData }))],
  ])("reads the same %s", async (_, content) => {
    expect(await read(content)).toMatchObject({
      featureNames: ["column(queue_time)"],
      features: Float32Array.of(2.5, 1),
      targets: Float32Array.of(3, Number.NaN),
      times: Float64Array.of(0, 86_400e9),
    });
  });

  it("never takes a label for a feature", async () => {
    const text = 'time_ns,"zscore(mid, 1s)",label(1s),label(5s)\n1705104000000000000,1,2,3\n';
    expect(await read(text, { predict: ["label(5s)"] })).toMatchObject({ featureNames: ["zscore(mid,1s)"] });
    await expect(read(text, { predict: ["4"], columns: ["2-3"] })).rejects.toThrow('"label(1s)" looks into the future');
  });

  it.each([
    ["time,a,y\n2024-01-13,1,1\n2024-01-15,1,1\n2024-01-14,1,1\n", "line 4: 2024-01-14 is out of order"],
    ["time,a,y\n1,1,1\n3,1,1\n2,1,1\n", "line 4: 2 is out of order"],
    ["date,a,y\n01/02/2024,1,1\n", "set --date-order"],
    ["symbol,a,y\nES,1,1\nNQ,1,1\n", "choose one with --symbol"],
    ["a,y\n1,1\nlots,1\n", 'line 3: a is "lots"'],
    ["a,z\n1,1\n", "no column"],
    ["1,2\n3,4\n", "needs a header"],
  ])("refuses %j", (text, message) => expect(read(text)).rejects.toThrow(message));
});
