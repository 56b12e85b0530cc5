// The document that CatBoost's `save_model(path, format="json")` writes.
import { getOrAdd, range } from "../../../base/lists.ts";
import { check, refuse } from "../../checks.ts";
import { find, isObject, list, number, numbers, text } from "../document.ts";
import { counted, entry, MAX_OUTPUTS } from "../splits.ts";
import {
  type CatBoostFeature,
  type CatBoostModel,
  type Combination,
  CTR_TYPES,
  type Ctr,
  type CtrTable,
  FREE_KEY,
  MAX_SYMMETRIC_DEPTH,
  type NumberedTree,
  ROOT,
  refuseFeatures,
  symmetricTree,
} from "./model.ts";

const FIELDS = ["ctr_data", "features_info", "model_info", "oblivious_trees", "scale_and_bias", "trees"];
const FEATURE_FIELDS = ["float_features", "categorical_features", "ctrs", "cat_features_hash"];
const EMPTY_FIELDS = ["text_features", "embedding_features"];

function refuseUnknown(object: unknown, known: readonly string[]): void {
  for (const name of Object.keys(object ?? {}))
    check(
      known.includes(name),
      `it has the unknown field ${JSON.stringify(name.slice(0, 40))}, which could change its answers; upgrade Pretick, or train with CatBoost 1.2`,
    );
}

const float = (object: unknown, key: string): number => Math.fround(number(object, key));
const bordersOf = (feature: unknown): number[] => numbers(feature, "borders", []).map(Math.fround);

const readFeature = (feature: unknown): CatBoostFeature => ({
  index: number(feature, "feature_index"),
  column: number(feature, "flat_feature_index"),
  name: text(feature, "feature_id", "") || text(feature, "feature_name", ""),
});

const hashOf = (value: number): number => counted(value, "a category's hash", -(2 ** 31), 2 ** 32 - 1) | 0;

function readCombination(elements: readonly unknown[]): Combination {
  const ofKind = (kind: string): unknown[] => elements.filter((each) => text(each, "combination_element") === kind);
  const combination = {
    categorical: ofKind("cat_feature_value").map((each) => number(each, "cat_feature_index")),
    above: ofKind("float_feature").map((each) => ({
      index: number(each, "float_feature_index"),
      border: float(each, "border"),
    })),
    equal: ofKind("cat_feature_exact_value").map((each) => ({
      index: number(each, "cat_feature_index"),
      hash: hashOf(number(each, "value")),
    })),
  };
  check(
    Object.values(combination).flat().length === elements.length,
    "a combination has an element of an unknown kind",
  );
  return combination;
}

/** `hash_map` holds each key, as text, followed by its counts. */
function readCounts(table: unknown): CtrTable {
  check(table, "it lacks the counts for its categories; save it again, or as .cbm");
  const cells = list(table, "hash_map");
  const stride = counted(number(table, "hash_stride"), "hash_stride", 2, 2 ** 16);
  check(cells.length % stride === 0, "a hash_map is cut short");
  const lines = new Map<bigint, number[]>();
  for (let at = 0; at < cells.length; at += stride) {
    const [key, ...counts] = cells.slice(at, at + stride);
    check(typeof key === "string" && /^\d{1,20}$/.test(key), "a hash_map has a key that is not a whole number");
    check(counts.every(Number.isFinite), "a hash_map has a count that is not a number");
    lines.set(BigInt(key), counts.map(Number));
  }
  lines.delete(FREE_KEY);
  return { lines, denominator: number(table, "counter_denominator", 0) };
}

/** CatBoost's JSON keeps one table for each type and combination, even where training made several. */
function refuseLostTables(settings: unknown): void {
  const perFeature = Object.values(find(settings, "per_feature_ctrs") ?? {});
  for (const ctrs of [find(settings, "simple_ctrs"), find(settings, "combinations_ctrs"), ...perFeature]) {
    const targets = new Map<unknown, string>();
    for (const ctr of [ctrs].flat()) {
      const target = JSON.stringify(find(ctr, "target_binarization") ?? null);
      check(
        getOrAdd(targets, find(ctr, "ctr_type"), () => target) === target,
        "it has CTRs of one type with different target borders, which CatBoost's JSON mixes up; save it as .cbm",
      );
    }
  }
}

function readCtrs(document: unknown): Ctr[] {
  const data = find(document, "ctr_data");
  const tables = new Map<string, CtrTable>();
  return list(document, "features_info.ctrs", []).map((ctr) => {
    const id = text(ctr, "identifier");
    const type = text(ctr, "ctr_type");
    return {
      combination: readCombination(list(ctr, "elements")),
      type: CTR_TYPES.find((known) => known === type) ?? refuse(`the CTR type ${JSON.stringify(type)} is unknown`),
      table: getOrAdd(tables, id, () => readCounts(isObject(data) && data[id])),
      targetBorder: number(ctr, "target_border_idx"),
      priorNumerator: float(ctr, "prior_numerator"),
      priorDenominator: float(ctr, "prior_denomerator"),
      shift: float(ctr, "shift"),
      scale: float(ctr, "scale"),
      borders: bordersOf(ctr),
    };
  });
}

/** Each of a tree's leaves has `outputs` values. */
interface ReadTree {
  readonly tree: NumberedTree;
  readonly outputs: number;
}

function readSymmetric(tree: unknown): ReadTree {
  const splits = list(tree, "splits", []).map((split) => number(split, "split_index"));
  const leaves = numbers(tree, "leaf_values");
  const outputs = leaves.length / 2 ** counted(splits.length, "a tree's depth", 0, MAX_SYMMETRIC_DEPTH);
  return { tree: symmetricTree(splits, (leaf, output) => leaves[leaf * outputs + output]), outputs };
}

function readNested(root: unknown): ReadTree {
  const queue = [root];
  const nodes: (number[] | { split: number; left: number; right: number })[] = [];
  for (const node of queue)
    if (find(node, "split") === undefined)
      nodes.push(Array.isArray(find(node, "value")) ? numbers(node, "value") : [number(node, "value")]);
    else {
      const left = ROOT + queue.length;
      nodes.push({ split: number(node, "split.split_index"), left, right: left + 1 });
      queue.push(find(node, "left"), find(node, "right"));
    }
  const tree: NumberedTree = (node, output) => {
    const found = nodes[node - ROOT];
    return Array.isArray(found) ? entry(found, output, "a leaf") : found;
  };
  return { tree, outputs: nodes.find(Array.isArray)?.length ?? 0 };
}

export function readCatBoostJson(document: unknown): CatBoostModel {
  const featuresOf = (kind: string): unknown[] => list(document, `features_info.${kind}_features`, []);
  for (const kind of ["text", "embedding"] as const) refuseFeatures(kind, featuresOf(kind).map(readFeature));
  refuseUnknown(document, FIELDS);
  refuseUnknown(find(document, "features_info"), [...FEATURE_FIELDS, ...EMPTY_FIELDS]);
  const ctrs = readCtrs(document);
  if (ctrs.length > 0) refuseLostTables(find(document, "model_info.params.cat_feature_params"));

  const trees = find(document, "trees")
    ? list(document, "trees").map(readNested)
    : list(document, "oblivious_trees").map(readSymmetric);
  const outputs = counted(trees[0]?.outputs ?? 1, "its number of outputs", 1, MAX_OUTPUTS);
  check(
    trees.every((tree) => tree.outputs === outputs),
    "its trees differ in their number of outputs",
  );
  // Before version 0.24, one bias served all outputs.
  const isOneBias = typeof find(document, "scale_and_bias.1") === "number";
  return {
    numeric: featuresOf("float").map((feature) => ({
      ...readFeature(feature),
      borders: bordersOf(feature),
      nanIsHighest: find(feature, "has_nans") === true && find(feature, "nan_value_treatment") === "AsTrue",
    })),
    categorical: featuresOf("categorical").map(readFeature),
    oneHot: featuresOf("categorical").flatMap((feature) =>
      numbers(feature, "values", []).map((hash) => ({ index: number(feature, "feature_index"), hash: hashOf(hash) })),
    ),
    ctrs,
    outputs,
    trees: trees.map(({ tree }) => tree),
    scale: number(document, "scale_and_bias.0", 1),
    bias: isOneBias
      ? range(outputs).map(() => number(document, "scale_and_bias.1"))
      : numbers(document, "scale_and_bias.1", []),
    info: (key) => find(document, `model_info.${key}`),
  };
}
