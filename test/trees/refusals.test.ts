import { expect, it } from "vitest";
import { PretickError } from "../../src/base/errors.ts";
import { range } from "../../src/base/lists.ts";
import type { ReadOptions } from "../../src/compiler/options.ts";
import { readGraph } from "../../src/compiler/read.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import type { Tree } from "../../src/graph/trees.ts";
import { allNodes } from "../../src/graph/work.ts";
import { forSeeds, type Random } from "../support/random.ts";
import { FILES, textOf } from "./fixtures.ts";

const [LIGHTGBM, XGBOOST] = ["lightgbm regression.txt", "xgboost regression.json"].map(textOf);

const read = (model: string | Uint8Array, options: ReadOptions = {}) =>
  readGraph(openModelFile(typeof model === "string" ? Buffer.from(model) : model), options);

/** One tree whose left children form a chain. */
function chain(depth: number): string {
  const line = (key: string, value: (i: number) => number, count = depth) =>
    `${key}=${range(count).map(value).join(" ")}`;
  return [
    ...["tree", "max_feature_idx=0", "num_tree_per_iteration=1", "Tree=0", `num_leaves=${depth + 1}`],
    ...["split_feature", "threshold", "decision_type"].map((key) => line(key, () => 0)),
    line("left_child", (i) => (i + 1 < depth ? i + 1 : ~depth)),
    line("right_child", (i) => ~i),
    line("leaf_value", (i) => i, depth + 1),
    "end of trees",
  ].join("\n");
}

function withCategories(text: string, infos?: string): string {
  const listed = text.replace(/pandas_categorical:.*/, `pandas_categorical:[[${range(40).map((code) => code + 1)}]]`);
  return infos ? listed.replace(/feature_infos=.*/, `feature_infos=${infos}`) : listed;
}

it.each<[string, string | Uint8Array, RegExp, ReadOptions?]>([
  ["an unknown field of a model", XGBOOST.replace('"tree_info"', '"scales":[2],$&'), /unknown field ".*model\.scales"/],
  ["an unknown field of a tree", XGBOOST.replace('"parents"', '"bias":1,$&'), /unknown field ".*trees\.bias"/],
  ["an unknown field of a loss", XGBOOST.replace('"scale_pos', '"link":"log",$&'), /field ".*loss_param\.link"/],
  ["an unknown kind of split", XGBOOST.replace(/"split_type":\[\d/, '"split_type":[2'), /split_type is 2/],
  ["a later XGBoost", XGBOOST.replace('"version":[3', '"version":[4'), /written by version 4\./],
  ["an unknown line of a header", LIGHTGBM.replace("label_index", "offset=1\n$&"), /unknown field "offset"/],
  ["an unknown line of a tree", LIGHTGBM.replace("shrinkage", "scale=2\n$&"), /tree 0: .*unknown field "scale"/],
  ["an unknown setting", LIGHTGBM.replace("=regression", "$& log"), /unknown setting of its objective "log"/],
  ["a later LightGBM", LIGHTGBM.replace("version=v4", "version=v5"), /unknown version "v5"/],
  ["a text that may have lost its categories", LIGHTGBM.slice(0, -100), /cut short/],
  [
    "categories that may be values or codes",
    withCategories(LIGHTGBM),
    /categories 1, 2, 3, 4, 5, \.\.\..*values or codes/,
  ],
  [
    "values for a feature that the file leaves open",
    withCategories(LIGHTGBM, "[0:1] [0:2] none none none").replace(/\[categorical_feature.*/, ""),
    /does not show which feature/,
    { categories: "values" },
  ],
  ["an unknown objective", LIGHTGBM.replace("=regression", "=novel"), /objective is "novel"/],
  ["a cycle", LIGHTGBM.replace(/left_child=\S+/, "left_child=0"), /node 0 is reached twice/],
  ["a cycle in JSON", XGBOOST.replace('"left_children":[1', '"left_children":[0'), /node 0 is reached twice/],
  ["a child outside its tree", LIGHTGBM.replace(/left_child=\S+/, "left_child=99"), /none at index 99/],
  ["a feature outside the row", LIGHTGBM.replace(/split_feature=\d/, "split_feature=5"), /feature is 5.* 0 to 4/],
  ["an output that is not there", XGBOOST.replace('"tree_info":[0', '"tree_info":[1'), /tree 0: its output is 1/],
  ["a lost tree", LIGHTGBM.replace("Tree=2", ""), /lists 4 trees, but holds 3/],
  ["half a text", LIGHTGBM.slice(0, 900), /cut short/],
  ["half a JSON file", XGBOOST.slice(0, 900), /not valid JSON/],
  ["half a UBJSON file", FILES["xgboost regression.ubj"].subarray(0, 900), /cut short/],
  ["a dump", '[{"nodeid": 0}]', /save_model\(\), not dump_model\(\)/],
  ["a tree past the depth limit", chain(1001), /deeper than the limit of 1000/],
  ["a best iteration that is not recorded", XGBOOST, /records no best iteration/, { iterations: "best" }],
  ["more rounds than there are", LIGHTGBM, /5 iterations .* has 4/, { iterations: 5 }],
  ["another row width", LIGHTGBM, /cannot be \[1, 6\]/, { shapes: { x: [1, 6] } }],
  [
    "a tree option on ONNX",
    FILES["BRANCH_LT.onnx"],
    /`iterations` is for LightGBM, XGBoost and CatBoost/,
    { iterations: 1 },
  ],
])("refuses %s", (_, model, message, options) => {
  expect(() => read(model, options)).toThrow(message);
});

it("reads a tree at the depth limit", () => {
  expect(read(chain(1000)).outputNames).toEqual(["y"]);
});

function damaged(random: Random, name: string): Uint8Array {
  if (/txt|json/.test(name) && random.chance(0.8)) {
    const odd = ["-1", "0", "1", "7", "0.5", "-2147483649", "4294967296", "1e999", "NaN", "null", "[]", "{}", ""];
    return Buffer.from(
      textOf(name).replace(/-?\d[\d.E-]*/g, (number) => (random.chance(0.004) ? random.pick(odd) : number)),
    );
  }
  const bytes = FILES[name].slice(0, random.chance(0.1) ? random.int(0, FILES[name].length) : undefined);
  for (let left = random.int(1, 3); left > 0; left--) bytes[random.int(0, bytes.length - 1)] = random.int(0, 255);
  return bytes;
}

const readsWithin = (tree: Tree, width: number): boolean =>
  typeof tree === "number" ||
  (tree.test.feature in range(width) && readsWithin(tree.left, width) && readsWithin(tree.right, width));

it("a damaged file is refused, or gives trees that stay inside their rows", async () => {
  const names = Object.keys(FILES).filter((name) => name !== "cases.json");
  const outcomes = new Set<string>();
  await forSeeds(3000, (random) => {
    try {
      for (const node of allNodes(read(damaged(random, random.pick(names)))))
        if (node.op === "forest")
          expect(node.trees.every((tree) => readsWithin(tree, node.inputs[0].shape[node.shape.length]))).toBe(true);
      outcomes.add("read");
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      outcomes.add("refused");
    }
  });
  expect(outcomes.size).toBe(2);
});
