// The document that XGBoost's `save_model` writes, as JSON or UBJSON.
import { range } from "../../base/lists.ts";
import { at, check, choose, refuse } from "../checks.ts";
import type { Booster } from "./booster.ts";
import { type CodedColumn, codedColumn } from "./categories.ts";
import { find, list, numbers, text } from "./document.ts";
import { counted, entry, MAX_FEATURES, MAX_FORKS, MAX_OUTPUTS, type SplitTree, TreeBuilder } from "./splits.ts";
import { refuseUnknownFields, setting } from "./xgboost-fields.ts";
import { objectiveOf, type XgboostObjective } from "./xgboost-objectives.ts";

const NEWEST_MAJOR_VERSION = 3;

/** The categories that each categorical node sends right. */
function setsOf(tree: unknown): Map<number, number[]> {
  const [nodes, sizes, categories] = ["categories_nodes", "categories_sizes", "categories"].map((key) =>
    numbers(tree, key, []),
  );
  let end = 0;
  return new Map(
    nodes.map((node, i) => {
      const size = counted(entry(sizes, i, "categories_sizes"), "a set's size", 0, categories.length - end);
      end += size;
      return [node, categories.slice(end - size, end)];
    }),
  );
}

/** A tree whose leaves hold `width` outputs becomes a tree for each. */
function readTree(tree: unknown, width: number, weight: number, treeBuilder: TreeBuilder): SplitTree[] {
  const [leftOf, rightOf, featureOf, conditionOf, defaultsLeft] = [
    "left_children",
    "right_children",
    "split_indices",
    "split_conditions",
    "default_left",
  ].map((key) => {
    const values = numbers(tree, key);
    return (node: number) => entry(values, node, key);
  });
  const types = numbers(tree, "split_type", []);
  const sets = setsOf(tree);
  // Vectors lie by node, or in later versions by leaf, with the leaf's number in place of its right child.
  const byLeaf = find(tree, "leaf_weights") !== undefined;
  const vectors = width > 1 ? numbers(tree, byLeaf ? "leaf_weights" : "base_weights") : [];
  const leafOf = (node: number, output: number): number =>
    width > 1 ? entry(vectors, (byLeaf ? rightOf(node) : node) * width + output, "its weights") : conditionOf(node);
  return range(width).map((output) =>
    treeBuilder.grow(0, (node) => {
      const left = leftOf(node);
      const right = rightOf(node);
      const feature = featureOf(node);
      if (left === -1) return weight * Math.fround(leafOf(node, output));
      if (!counted(types[node] ?? 0, "a split_type", 0, 1)) {
        const missing = defaultsLeft(node) ? "left" : "right";
        return { test: { feature, threshold: Math.fround(conditionOf(node)), inclusive: false, missing }, left, right };
      }
      const members = sets.get(node) ?? refuse(`node ${node} is categorical, but has no categories`);
      const missing = defaultsLeft(node) ? "right" : "left";
      return { test: { feature, members, rounding: "down", missing }, left: right, right: left };
    }),
  );
}

function readTrees(booster: unknown, model: unknown, features: number, outputs: number): Booster["trees"] {
  const trees = list(model, "trees");
  const outputOf = numbers(model, "tree_info");
  // DART's weights lie beside the model, or from version 3.4 in it.
  const weighted = [model, booster].find((owner) => find(owner, "weight_drop") !== undefined);
  const weights = weighted ? numbers(weighted, "weight_drop") : trees.map(() => 1);
  const parallel = setting(model, "gbtree_model_param.num_parallel_tree", 1, MAX_FORKS, "1");
  const roundStarts = find(model, "iteration_indptr") ? numbers(model, "iteration_indptr") : undefined;
  const treeBuilder = new TreeBuilder(features);
  let round = 0;
  return trees.flatMap((tree, i) =>
    at(`tree ${i}`, () => {
      if (roundStarts) while (entry(roundStarts, round + 1, "iteration_indptr") <= i) round++;
      else round = Math.floor(i / (outputs * parallel));
      const width = setting(tree, "tree_param.size_leaf_vector", 0, outputs, "1") || 1;
      const first = counted(entry(outputOf, i, "tree_info"), "its output", 0, outputs - width);
      const grown = readTree(tree, width, Math.fround(entry(weights, i, "weight_drop")), treeBuilder);
      return grown.map((each, output) => ({ tree: each, round, output: first + output }));
    }),
  );
}

/** The widths of the unsigned types of category, which are stored as signed. */
const UNSIGNED_BITS: Readonly<Record<number, number>> = { 12: 16, 14: 32, 16: 64 };

/** From version 3.1, a file keeps the categories of a data frame's columns: numbers, or UTF-8 strings end to end. */
function codedColumns(model: unknown, features: number): CodedColumn[] {
  const columns = list(model, "cats.enc", []);
  check(columns.length <= features, `it has categories for ${columns.length} of ${features} features`);
  return columns.flatMap((column, feature) => {
    const [values, offsets] = [numbers(column, "values"), numbers(column, "offsets", [])];
    const bits = UNSIGNED_BITS[find(column, "type") as number];
    const word = (end: number, i: number): string =>
      new TextDecoder().decode(Uint8Array.from(values.slice(offsets[i], end)));
    const number = (value: number): number => (bits && value < 0 ? value + 2 ** bits : value);
    return codedColumn(feature, offsets.length > 0 ? offsets.slice(1).map(word) : values.map(number));
  });
}

/** One number, or from version 3.1 a list in brackets, with one for each output. */
function baseScores(parameters: unknown, outputs: number, { unlink }: XgboostObjective): number[] {
  const written = text(parameters, "base_score");
  const scores = written
    .replace(/^\[|\]$/g, "")
    .split(",")
    .map((word) => Math.fround(Number.parseFloat(word)))
    .map(unlink);
  check(
    scores.every(Number.isFinite) && (scores.length === 1 || scores.length === outputs),
    `base_score ${written.slice(0, 40)} does not suit its objective and ${outputs} outputs`,
  );
  return range(outputs).map((output) => scores[output % scores.length]);
}

export function readXgboost(document: unknown): Booster {
  const learner = find(document, "learner");
  check(learner, 'it has no "learner". Write the model with save_model(), not dump_model()');
  const version = numbers(document, "version", [1, 0]);
  check(version[0] <= NEWEST_MAJOR_VERSION, `it was written by version ${version.join(".")}; upgrade Pretick`);
  const parameters = find(learner, "learner_model_param");
  const features = setting(parameters, "num_feature", 1, MAX_FEATURES);
  const outputs = Math.max(
    1,
    ...["num_class", "num_target"].map((key) => setting(parameters, key, 0, MAX_OUTPUTS, "1")),
  );
  const objective = objectiveOf(text(learner, "objective.name"), version);
  const booster = find(learner, "gradient_booster");
  const kind = text(booster, "name");
  const model = find(
    booster,
    choose("the booster", kind, { gbtree: "model", dart: "gbtree.model", gblinear: "model" }),
  );
  refuseUnknownFields(document);

  // The scikit-learn classes leave this mark. Before version 2 it holds their settings too.
  const estimator = text(learner, "attributes.scikit_learn", "");
  const [, missing] = /"missing": (-?[\d.][^,}]*|-?Infinity)/.exec(estimator) ?? [];
  const common = {
    dtype: "float32",
    features,
    baseScores: baseScores(parameters, outputs, objective),
    link: objective.link,
    missing: missing === undefined ? undefined : Number(missing),
  } as const;
  if (kind === "gblinear") {
    const linear = numbers(model, "weights").map(Math.fround);
    check(linear.length === (features + 1) * outputs, `its ${linear.length} weights do not fit ${features} features`);
    // This booster starts every output from the first base score.
    return { ...common, baseScores: common.baseScores.map(() => common.baseScores[0]), trees: [], linear };
  }
  const stoppedEarly = find(learner, "attributes.best_iteration") !== undefined;
  return {
    ...common,
    trees: readTrees(booster, model, features, outputs),
    codedColumns: codedColumns(model, features),
    bestRounds: stoppedEarly ? setting(learner, "attributes.best_iteration", 0, MAX_FORKS) + 1 : undefined,
    stopsAtBest: stoppedEarly && estimator !== "",
  };
}

export const xgboostFeatureNames = (document: unknown): string[] =>
  list(document, "learner.feature_names", []).map(String);
