import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { compile, type TypedArray } from "../../src/index.ts";
import { RUNNABLE_SETS } from "../support/compiled.ts";
import { describeShared, type Example, loadCases, loadZoo, mismatches, SHARED } from "../support/shared.ts";
import { CASES, errorsOn, FILES, numbers, textOf } from "./fixtures.ts";

describe("a model equals its library's predict", () => {
  it.each(CASES)("$name", async (example) => expect(await errorsOn(example)).toEqual([]));

  it.each(["lightgbm regression.txt", "xgboost regression.json"])("%s, as Windows saves it", async (file) => {
    const saved = new TextEncoder().encode(`\ufeff${textOf(file)}\n`.replaceAll("\n", "\r\n"));
    expect(await errorsOn(CASES.filter(({ name }) => name === file)[0], saved)).toEqual([]);
  });

  it("and a model that lacks a round does not", async () => {
    expect(await errorsOn({ ...CASES[0], options: { iterations: 3 } })).not.toEqual([]);
  });
});

describeShared("trained ensembles", () => {
  const examples: Example[] = [
    ...loadCases().filter(({ name }) => /lightgbm|xgboost|forest|boosting/.test(name)),
    ...loadCases(join(SHARED, "reports/models"), /^(lightgbm|xgboost|forest)_/),
    loadZoo("gbt"),
  ];

  describe.each(RUNNABLE_SETS)("on %s", (instructionSet) => {
    it.each(examples)("$name", async (example) => {
      const model = await compile(example.path, { shapes: example.shapes, instructionSet });
      const session = model.createSession<TypedArray>();
      for (const { inputs, outputs } of example.runs) {
        session.run(Object.fromEntries(model.inputs.map(({ name }) => [name, inputs[name].data])));
        const actual = model.outputs.map((port) => [port.name, { ...port, data: session.outputs[port.name] }]);
        expect(mismatches(Object.fromEntries(actual), outputs, example)).toEqual([]);
      }
    });
  });
});

it.each(["float32", "float64"] as const)("predict gives the bits of a session, on %s features", async (features) => {
  const { file, options, x } = CASES.filter(({ name }) => name === "lightgbm multiclass.txt")[0];
  const model = await compile(FILES[file], { ...options, features });
  const width = model.inputs[0].dims[1];
  const given = numbers(x);
  const rows = range(700).map((row) => range(width).map((i) => given[(row * width + i) % given.length]));
  const session = model.createSession<TypedArray>();
  const { y } = await model.predict({ x: rows.flat() });
  expect([...y]).toEqual(rows.flatMap((row) => [...session.run({ x: row }).y]));
});

it("XGBoost rounds float64 features to float32, as its library does", async () => {
  const [example] = CASES.filter(({ name }) => name === "xgboost regression.json");
  const x = numbers(example.x).map((value) => `${value * (1 - 1e-12)}`);
  expect(await errorsOn({ ...example, x, options: { features: "float64" } })).toEqual([]);
});
