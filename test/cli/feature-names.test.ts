import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import type { Shape } from "../../src/base/tensor.ts";
import { readSamples } from "../../src/cli/data/read.ts";
import type { CsvOptions } from "../../src/cli/data/table-samples.ts";
import { withMetadata } from "../../src/formats/onnx/edit.ts";
import { compile } from "../../src/index.ts";
import { readModelFor } from "../../src/market/pipeline/open-model.ts";
import { json, pretick } from "../support/command.ts";
import { node, writeModel } from "../support/onnx-writer.ts";
import { scratchFile } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { textOf } from "../trees/fixtures.ts";

const lightGbm = (names: string) =>
  scratchFile("model.txt", textOf("lightgbm regression.txt").replace(/(?<=feature_names=).*/, names));
const xgboost = (names: string[]) =>
  scratchFile("m.json", textOf("xgboost regression.json").replace(/(?<="feature_names":)\[\]/, JSON.stringify(names)));
const PLAIN = writeModel({ inputs: { x: [1, 3] }, nodes: [node("y", "Neg", "x")], outputs: ["y"] });
const onnx = (names: string[]) => scratchFile("m.onnx", withMetadata(PLAIN, "pretick.features", JSON.stringify(names)));

function listing(model: string, names: string[]): string {
  writeFileSync(`${model}.features.json`, JSON.stringify(names));
  return model;
}

async function read(model: string, table: string, options: CsvOptions = {}, shapes: Shape[] = [[1, 3]]) {
  const tensors = shapes.map((dims, i) => ({ name: "xz"[i], dtype: "float32", dims }) as const);
  const values = [];
  for await (const sample of readSamples(scratchFile("rows.csv", table), tensors, { ...options, model }))
    values.push(...Object.values(sample).flatMap((data) => Array.from(data)));
  return values;
}

const ABC = ["a", "b", "c"];

describe("a table's columns", () => {
  it.each<[string, () => string, string, CsvOptions?, Shape[]?]>([
    ["follow ONNX metadata", () => onnx(ABC), "time,c,a,b\n09:30,3,1,2"],
    ["follow a list beside the model", () => listing(scratchFile("m.onnx", PLAIN), ABC), "C;A;B\n3;1;2"],
    ["follow a pipeline's names", () => onnx(["column(a)", "ema(b,1s)", "c"]), 'c,"ema(b, 1s)",a\n3,2,1'],
    ["follow LightGBM's names", () => lightGbm("bid_size ema(b_1s) ofi_1s_"), 'ofi(1s),bid size,"ema(b,1s)"\n3,1,2'],
    ["follow XGBoost's names", () => xgboost(ABC), "b,c,a\n2,3,1"],
    ["follow names among those chosen", () => onnx(ABC), "c,a,b,a\n3,1,2,9", { columns: ["1-3"] }],
    ["fill a window", () => onnx(["a"]), "b,a\n9,1\n9,2\n9,3", {}, [[1, 3, 1]]],
    ["leave the rest to other inputs", () => onnx(["a", "b"]), "day,b,a\n3,2,1", {}, [[1, 2], [1]]],
    ["go by position under automatic names", () => lightGbm("Column_0 Column_1 Column_2"), "c,b,a\n1,2,3"],
    ["go by position without a header", () => onnx(ABC), "1,2,3"],
    ["go as chosen under other names", () => onnx(ABC), "r,q,a\n3,2,1", { columns: ["a", "q", "r"] }],
  ])("%s", async (_, model, table, options, shapes) => {
    expect(await read(model(), table, options, shapes)).toEqual([1, 2, 3]);
  });

  it.each<[string, RegExp, CsvOptions?]>([
    ["a,b,d\n1,2,3", /no column for the model's features "c"/],
    ["a,b,c,a\n1,2,3,4", /ambiguous about which column is the model's feature "a"/],
    ["b,a,d\n1,2,3", /lists "a", "b" in another place/, { columns: ["1-3"] }],
  ])("are refused in %j", async (table, message, options) => {
    await expect(read(onnx(ABC), table, options)).rejects.toThrow(message);
  });

  it("reach a bundle by name, from the command", async () => {
    const model = listing(scratchFile("m.onnx", PLAIN), ABC);
    await (await compile(model)).save(`${model}.pretick`);
    const [input, expected] = [scratchFile("x.csv", "c,a,b\n3,1,2"), scratchFile("y.csv", "-1,-2,-3")];
    expect(await json("run", `${model}.pretick`, "--input", input, "--expect", expected)).toMatchObject({
      passed: true,
    });
  });
});

describe("a pipeline", () => {
  const FEATURES = ["imbalance(1)", "ema(mid,1s)", "column(bid size)"];

  it("takes the names in a tree file, with or without a list that agrees", async () => {
    const model = lightGbm("imbalance(1) ema(mid_1s) bid_size");
    await readModelFor(model, FEATURES);
    await expect(readModelFor(model, FEATURES.toReversed())).rejects.toThrow(/feature 1 is imbalance\(1\)/);
    await readModelFor(listing(model, FEATURES), FEATURES);
    await readModelFor(listing(lightGbm("Column_0 Column_1 Column_2"), FEATURES), FEATURES);
  });

  it.each([
    () => lightGbm("ema(mid_1s) imbalance(1) bid_size"),
    () => lightGbm("imbalance(10) ema(mid_1s) bid_size"),
    () => xgboost(ABC),
    () => onnx(FEATURES.toReversed()),
  ])("refuses a list that disagrees with the model, %#", async (model) => {
    await expect(readModelFor(listing(model(), FEATURES), FEATURES)).rejects.toThrow(
      /feature 1 is .* in the model, but imbalance\(1\) in .*features\.json/,
    );
  });
});

describeShared("a model trained on pandas categories", () => {
  it("needs to be told what the rows hold, and is cached apart for each", async () => {
    const [model, x, y] = ["model.txt", "x.npy", "y.npy"].map((file) =>
      join(SHARED, "reports/other/lightgbm_pandas_categories", file),
    );
    await expect(compile(readFileSync(model))).rejects.toThrow(/--categories: values or codes/);
    const run = (kind: string) => pretick("run", model, "--input", x, "--expect", y, "--categories", kind);
    expect((await run("values")).stdout).toMatch(/^passed/m);
    expect((await run("codes")).stdout).toMatch(/^FAILED/m);
  });
});
