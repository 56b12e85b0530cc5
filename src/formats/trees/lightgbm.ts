// The text that LightGBM's `save_model` writes: a header and one section per tree, all of `key=value` lines.
import { getOrAdd, range } from "../../base/lists.ts";
import { at, check, choose, refuse } from "../checks.ts";
import { type BoostedTree, type Booster, exponential, identity, type Link, logistic, softmax } from "./booster.ts";
import { pandasColumns } from "./lightgbm-categories.ts";
import type { LinearLeaf } from "./linear-leaves.ts";
import {
  counted,
  entry,
  MAX_FEATURES,
  MAX_OUTPUTS,
  NEAR_ZERO,
  type NumericSplit,
  TreeBuilder,
  type TreeSplit,
} from "./splits.ts";

const SPELLED: ReadonlyMap<string, number> = new Map([
  ["inf", Infinity],
  ["-inf", -Infinity],
]);

/** All that LightGBM 2 to 4 write. Each is either read, or matters only in training. */
const HEADER_FIELDS =
  `tree version num_class num_tree_per_iteration label_index max_feature_idx objective average_output
  feature_names monotone_constraints feature_infos tree_sizes`.split(/\s+/);
const TREE_FIELDS =
  `num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child leaf_value
  leaf_weight leaf_count internal_value internal_weight internal_count cat_boundaries cat_threshold is_linear leaf_const
  num_features leaf_features leaf_coeff shrinkage`.split(/\s+/);
const OBJECTIVE_SETTINGS = ["sqrt", "sigmoid", "num_class"];
const VERSIONS = ["v2", "v3", "v4"];

function refuseUnknown(what: string, names: Iterable<string>, known: readonly string[]): void {
  for (const name of names)
    check(
      known.includes(name),
      `it has the unknown ${what} ${JSON.stringify(name.slice(0, 40))}, which could change its answers; upgrade Pretick, or train with LightGBM 4`,
    );
}

class Section {
  private readonly fields = new Map<string, string>();

  constructor(text: string) {
    for (const line of text.split("\n")) {
      const [key] = line.split("=", 1);
      if (key.trim()) this.fields.set(key.trim(), line.slice(key.length + 1).trim());
    }
  }

  allow(known: readonly string[]): void {
    refuseUnknown("field", this.fields.keys(), known);
  }

  has(key: string): boolean {
    return this.fields.has(key);
  }

  words(key: string, fallback?: string): string[] {
    return (this.fields.get(key) ?? fallback ?? refuse(`"${key}" is missing`)).split(" ").filter(Boolean);
  }

  /** Reads a list by an index that came from the file. */
  list(key: string): (index: number) => number {
    const values = this.words(key, "").map((word) => {
      const value = SPELLED.get(word) ?? Number(word);
      return Number.isNaN(value) ? refuse(`"${key}" holds ${JSON.stringify(word.slice(0, 20))}, not a number`) : value;
    });
    return (index) => entry(values, index, key);
  }

  count(key: string, least: number, most: number): number {
    return counted(Number(this.words(key)[0]), key, least, most);
  }
}

/** Each takes the words that follow the objective's name. */
type Objective = (settings: readonly string[]) => Link;

const regression: Objective = (settings) =>
  settings.includes("sqrt") ? (ops, scores) => ops.mul(scores, ops.apply("abs", scores)) : identity;

const scaledLogistic: Objective = (settings) => {
  const slope = Number(settings.find((word) => word.startsWith("sigmoid:"))?.split(":")[1]);
  check(slope > 0, "the objective's sigmoid parameter is missing or not positive");
  return (ops, scores) => logistic(ops, ops.mul(scores, slope));
};

const OBJECTIVES: Readonly<Record<string, Objective>> = {
  regression,
  regression_l1: regression,
  fair: regression,
  quantile: regression,
  mape: regression,
  huber: () => identity,
  poisson: () => exponential,
  gamma: () => exponential,
  tweedie: () => exponential,
  binary: scaledLogistic,
  multiclassova: scaledLogistic,
  multiclass: () => softmax,
  cross_entropy: () => logistic,
  cross_entropy_lambda: () => (ops, scores) => ops.apply("softplus", scores),
  lambdarank: () => identity,
  rank_xendcg: () => identity,
  custom: () => identity,
};

/** The bits of a `decision_type`. Those above them hold the kind of missing value. */
const [CATEGORICAL, DEFAULT_LEFT] = [1, 2];
const [NOTHING_MISSING, ZERO_MISSING, NAN_MISSING] = [0, 1, 2];

function numericSplit(feature: number, threshold: number, decision: number): NumericSplit {
  const kind = decision >> 2;
  // Where training met no missing value, NaN counts as 0.
  const missing = (kind === NOTHING_MISSING ? threshold >= 0 : decision & DEFAULT_LEFT) ? "left" : "right";
  const zeroIsMissing = kind === ZERO_MISSING;
  if (Math.abs(threshold) > NEAR_ZERO) return { feature, threshold, inclusive: true, missing, zeroIsMissing };
  // LightGBM reads all values this small as 0, so no threshold can part them.
  const inclusive = threshold >= 0;
  return { feature, threshold: inclusive ? NEAR_ZERO : -NEAR_ZERO, inclusive, missing, zeroIsMissing };
}

function readLinearLeaves(section: Section, leaves: number, features: number): LinearLeaf[] {
  const [fallback, constant, size, feature, slope] = [
    ...["leaf_value", "leaf_const", "num_features", "leaf_features", "leaf_coeff"],
  ].map((key) => section.list(key));
  let next = 0;
  return range(leaves).map((leaf) => ({
    fallback: fallback(leaf),
    constant: constant(leaf),
    terms: range(counted(size(leaf), "a leaf's num_features", 0, features)).map(() => ({
      feature: counted(feature(next), "a leaf's feature", 0, features - 1),
      slope: slope(next++),
    })),
  }));
}

function readTree(
  section: Section,
  features: number,
  treeBuilder: TreeBuilder,
): Pick<BoostedTree, "tree" | "linearLeaves"> {
  section.allow(TREE_FIELDS);
  const leaves = section.count("num_leaves", 1, 2 ** 17);
  const isLinear = section.has("is_linear") && section.count("is_linear", 0, 1) === 1;
  const [feature, threshold, decision, left, right, leaf, setStart, setWord] = [
    ...["split_feature", "threshold", "decision_type", "left_child", "right_child", "leaf_value"],
    ...["cat_boundaries", "cat_threshold"],
  ].map((key) => section.list(key));
  const wordsRead = new Set<number>();
  const membersOf = (set: number): number[] => {
    const [start, end] = [setStart(set), setStart(set + 1)];
    const members: number[] = [];
    for (let at = start; at < end; at++) {
      const word = setWord(at);
      check(!wordsRead.has(at), "two splits share a set of categories");
      wordsRead.add(at);
      for (let bit = 0; bit < 32; bit++) if ((word >>> bit) & 1) members.push(32 * (at - start) + bit);
    }
    return members;
  };
  const splitAt = (node: number): TreeSplit => {
    const bits = counted(decision(node), "a decision_type", 0, (NAN_MISSING << 2) | DEFAULT_LEFT | CATEGORICAL);
    return bits & CATEGORICAL
      ? { feature: feature(node), members: membersOf(threshold(node)), rounding: "towardZero", missing: "right" }
      : numericSplit(feature(node), threshold(node), bits);
  };
  const splits = new Map<number, TreeSplit>();
  // Leaf i is node ~i.
  const leafOf = (index: number): number => (isLinear ? counted(index, "a leaf", 0, leaves - 1) : leaf(index));
  const tree = treeBuilder.grow(leaves === 1 ? ~0 : 0, (node) =>
    node < 0
      ? leafOf(-node - 1)
      : { test: getOrAdd(splits, node, () => splitAt(node)), left: left(node), right: right(node) },
  );
  return { tree, linearLeaves: isLinear ? readLinearLeaves(section, leaves, features) : undefined };
}

const TREE_START = /\nTree=.*/;

export const lightGbmFeatureNames = (text: string): string[] =>
  new Section(text.split(TREE_START, 1)[0]).words("feature_names", "");

export function readLightGbm(text: string): Booster {
  const end = text.indexOf("\nend of trees");
  check(end >= 0, 'it lacks the line "end of trees", so it is cut short; copy or save it again');
  const [header, ...sections] = text.slice(0, end).split(TREE_START);
  const model = new Section(header);
  const features = model.count("max_feature_idx", 0, MAX_FEATURES - 1) + 1;
  const outputs = model.count("num_tree_per_iteration", 1, MAX_OUTPUTS);
  check(
    sections.length > 0 && sections.length % outputs === 0,
    `its ${sections.length} trees do not make whole rounds of ${outputs}`,
  );
  const listed = model.has("tree_sizes") ? model.words("tree_sizes").length : sections.length;
  check(listed === sections.length, `it lists ${listed} trees, but holds ${sections.length}`);
  const [objective, ...settings] = model.words("objective", "custom");
  model.allow(HEADER_FIELDS);
  refuseUnknown("version", model.words("version", ""), VERSIONS);
  refuseUnknown(
    "setting of its objective",
    settings.map((word) => word.split(":")[0]),
    OBJECTIVE_SETTINGS,
  );
  const treeBuilder = new TreeBuilder(features);
  return {
    dtype: "float64",
    features,
    baseScores: range(outputs).map(() => 0),
    link: choose("the objective", objective, OBJECTIVES)(settings),
    averages: model.has("average_output"),
    codedColumns: pandasColumns(model.words("feature_infos", "").slice(0, features), text.slice(end)),
    trees: sections.map((section, i) => ({
      ...at(`tree ${i}`, () => readTree(new Section(section), features, treeBuilder)),
      round: Math.floor(i / outputs),
      output: i % outputs,
    })),
  };
}
