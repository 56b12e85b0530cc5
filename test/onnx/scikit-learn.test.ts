// What skl2onnx exports, against scikit-learn's own answers; and the operators of ai.onnx.ml that it does not write.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { tensorOf } from "../../src/base/tensor.ts";
import { compile } from "../../src/compiler/compile.ts";
import { readGraph } from "../../src/compiler/read.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { translate } from "../../src/compiler/translate.ts";
import { readOnnx } from "../../src/formats/onnx/read.ts";
import { topological } from "../../src/graph/node.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { printLibrary } from "../../src/targets/c/library.ts";
import { PRETICK_PYTHON, runPython } from "../ship/python.ts";
import { compileGraph, runNamed } from "../support/compiled.ts";
import { type NodeSpec, node, writeModel } from "../support/onnx-writer.ts";
import { type Example, loadCases, mismatches } from "../support/shared.ts";
import { describeWith } from "../support/tools.ts";

const GRADES = ['all "in" */', "flat", "long", "short"];
const SIDES = ["buy", "sell"];
const CLASSES = {
  words_linear: GRADES,
  words_bayes: GRADES,
  words_forest: GRADES,
  words_svc: GRADES,
  svc_two_classes: SIDES,
  svc_margin: SIDES,
  svc_votes: [-10, 0, 10],
  svc_pairs: GRADES,
  svr: undefined,
  one_class: undefined,
  isolation: undefined,
  one_hot: undefined,
  one_hot_ignoring: undefined,
  ordinal: undefined,
  ordinal_defaulting: undefined,
};

const hasConverter = `${PRETICK_PYTHON} -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('skl2onnx'))"`;

describeWith([hasConverter], "exports of skl2onnx", () => {
  let folder: string;
  let examples: Record<string, Example>;
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), "pretick-test-"));
    runPython(folder, [join(import.meta.dirname, "scikit-learn.py")]);
    examples = Object.fromEntries(loadCases(folder).map((example) => [example.name, example]));
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  it.each(Object.entries(CLASSES))("%s equals scikit-learn", async (name, classes) => {
    const example = examples[name];
    const [{ inputs, outputs }] = example.runs;
    const model = await compile(example.path, { shapes: example.shapes, instructionSet: "wasm" });
    expect(mismatches(runNamed(model, inputs), outputs, example)).toEqual([]);
    expect(model.classes).toEqual(classes);
  });

  it.each(["one_hot", "ordinal"])("%s fails on an unknown category, and names its feature", async (name) => {
    const names = ["side", "venue", "symbol"];
    const path = join(folder, `${name}.onnx`);
    writeFileSync(path, readFileSync(examples[name].path));
    writeFileSync(`${path}.features.json`, JSON.stringify(names));
    const session = (await compile(path)).createSession();
    const known = [0, 1, 0];
    for (const [column, feature] of names.entries())
      for (const value of [-10, 4, 1.5, 1e30, Number.NaN])
        expect(() => session.run({ X: known.with(column, value) })).toThrow(
          `unknown category in feature "${feature}" (column ${column} of input "X", counting from 0)`,
        );
    expect(() => session.run({ X: known })).not.toThrow();
  });

  it("a C header has the classes as text", () => {
    const model = translate(readGraph(openModelFile(examples.words_linear.path), {}), { machine: hostMachine() });
    expect(printLibrary("side", model).get("side_model.h")).toContain(
      String.raw`#define SIDE_CLASSES {"all \042in\042 \052\057", "flat", "long", "short"}`,
    );
  });
});

describe("files from other exporters", () => {
  const ml = (outputs: string, name: string, inputs: string, attributes: NodeSpec["attributes"]) =>
    node(outputs, `ai.onnx.ml.${name}`, inputs, attributes);
  const read = (width: number, nodes: NodeSpec[], outputs = ["y"]) =>
    readOnnx(writeModel({ inputs: { x: [1, width] }, nodes, outputs }));
  async function answers(x: number[], nodes: NodeSpec[], outputs = ["y"]) {
    const model = await compileGraph(read(x.length, nodes, outputs), { machine: hostMachine("wasm") });
    const results = runNamed(model, { x: tensorOf("float32", [1, x.length], x) });
    return { classes: model.classes, values: outputs.map((name) => [...results[name].data].map(Number)) };
  }
  const whole = node("n", "Cast", "x", { to: 7 });

  it("LabelEncoder has a default, finds NaN, and takes the last of equal keys", async () => {
    const attributes = { keys_floats: { floats: [0.5, Number.NaN, 0.5] }, values_int64s: [1, 2, 3] };
    const { values } = await answers([0.5, Number.NaN, 9], [ml("y", "LabelEncoder", "x", attributes)]);
    expect(values).toEqual([[3, 2, -1]]);
  });

  it("words pass from one encoder to the next, of every version", async () => {
    const nodes = [
      whole,
      ml("word", "LabelEncoder", "n", { classes_strings: { strings: ["a", "b"] }, default_string: "c" }),
      ml("code", "CategoryMapper", "word", { cats_strings: { strings: ["c", "b"] }, cats_int64s: [30, 20] }),
      ml("y", "LabelEncoder", "code", {
        keys_tensor: { tensor: { dims: [2], dtype: "int64", data: [20, 30] } },
        values_tensor: { tensor: { dims: [2], dtype: "float64", data: [0.2, 0.3] } },
        default_tensor: { tensor: { dims: [1], dtype: "float64", data: [9] } },
      }),
    ];
    expect(await answers([1.5, 0, 5], nodes, ["word", "y"])).toEqual({
      classes: ["a", "b", "c"],
      values: [
        [1, 0, 2],
        [0.2, 9, 0.3],
      ],
    });
  });

  it.each([
    ["close together", (i: number) => 3 * i - 50],
    ["far apart", (i: number) => i * i - 50],
  ])("finds each of many keys that lie %s, without comparing all", async (_, keyAt) => {
    const keys = range(3001).map(keyAt);
    const nodes = [whole, ml("y", "LabelEncoder", "n", { keys_int64s: keys.toReversed(), values_int64s: range(3001) })];
    const { values } = await answers([...keys, -51, -48, 1e9], nodes);
    expect(values).toEqual([[...range(3001).toReversed(), -1, -1, -1]]);
    const computed = topological(read(1, nodes).outputs).filter(({ known, op }) => !known && op !== "view");
    expect(computed.filter(({ shape }) => shape.some((extent) => extent > 1))).toEqual([]);
  });

  it("transforms scores by a probit, and by a softmax that leaves zeros", async () => {
    const nodes = ["PROBIT", "SOFTMAX_ZERO"].map((name) =>
      ml(name, "LinearRegressor", "x", { coefficients: { floats: [0, 0.5, 0.975] }, post_transform: name }),
    );
    const [probit, softmax] = (await answers([1], nodes, ["PROBIT", "SOFTMAX_ZERO"])).values;
    expect(probit.slice(1)).toEqual([0, expect.closeTo(1.96, 2)]);
    expect(softmax).toEqual([0, ...[0.475, -0.475].map((gap) => expect.closeTo(1 / (1 + Math.exp(gap)), 6))]);
  });

  it("takes support-vector machines that have no support vectors", async () => {
    const linear = { coefficients: { floats: [1, -2] }, rho: { floats: [0.5] } };
    const nodes = [
      ml("label scores", "SVMClassifier", "x", {
        ...linear,
        coefficients: { floats: [1, 0, 0, 1] },
        classlabels_ints: [7, 8],
      }),
      ml("y", "SVMRegressor", "x", linear),
      ml("inlier", "SVMRegressor", "x", { ...linear, one_class: 1 }),
    ];
    const { values } = await answers([1, 2], nodes, ["label", "scores", "y", "inlier"]);
    expect(values).toEqual([[8], [1.5, 2.5], [-2.5], [-1]]);
  });

  it("refuses arithmetic on words", () => {
    const words = ml("word", "CategoryMapper", "n", { cats_strings: { strings: ["a"] }, cats_int64s: [0] });
    expect(() => read(1, [whole, words, node("y", "Add", "word word")])).toThrow("it does not take strings");
    expect(() => read(1, [whole, words, node("y", "Cast", "word", { to: 1 })])).toThrow(
      "cannot read numbers from strings",
    );
  });
});
