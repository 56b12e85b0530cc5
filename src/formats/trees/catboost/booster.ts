// CatBoost's model as trees with ordinary numeric splits, on the columns of columns.ts.
import { range } from "../../../base/lists.ts";
import { at, check } from "../../checks.ts";
import type { Booster } from "../booster.ts";
import { counted, entry, MAX_FEATURES, type NumericSplit, TreeBuilder } from "../splits.ts";
import { deriveColumns } from "./columns.ts";
import { readLoss } from "./losses.ts";
import { type CatBoostFeature, type CatBoostModel, nameOf, ROOT } from "./model.ts";

/** In the order of the row. */
function featuresOf({ numeric, categorical }: CatBoostModel): CatBoostFeature[] {
  const features = [...numeric, ...categorical].sort((a, b) => a.column - b.column);
  counted(features.length, "its number of features", 1, MAX_FEATURES);
  check(
    features.every(({ column }, place) => column === place),
    "its features do not fill a row, each in a place of its own; copy or save it again",
  );
  return features;
}

export const catBoostFeatureNames = (model: CatBoostModel): string[] => featuresOf(model).map(nameOf);

/** By their numbers in the file. */
function splitsOf({ numeric, oneHot, ctrs }: CatBoostModel, features: number): NumericSplit[] {
  const above = (feature: number, borders: readonly number[], nanIsHighest = false): NumericSplit[] =>
    borders.map((threshold) => ({ feature, threshold, inclusive: true, missing: nanIsHighest ? "right" : "left" }));
  return [
    ...numeric.flatMap(({ column, borders, nanIsHighest }) => above(column, borders, nanIsHighest)),
    ...oneHot.flatMap((_, i) => above(features + i, [0.5])),
    ...ctrs.flatMap(({ borders }, i) => above(features + oneHot.length + i, borders)),
  ];
}

export function catBoostBooster(model: CatBoostModel): Booster {
  const { outputs, scale, bias } = model;
  check(bias.length === 0 || bias.length === outputs, `it has ${bias.length} biases for ${outputs} outputs`);
  const features = featuresOf(model).length;
  const splits = splitsOf(model, features);
  const treeBuilder = new TreeBuilder(features + model.oneHot.length + model.ctrs.length);
  const trees = model.trees.flatMap((describe, round) =>
    range(outputs).map((output) => {
      const tree = at(`tree ${round}`, () =>
        treeBuilder.grow(ROOT, (number) => {
          const node = describe(number, output);
          if (typeof node === "number") return scale * node;
          return { test: entry(splits, node.split, "the list of borders"), left: node.left, right: node.right };
        }),
      );
      return { tree, round, output };
    }),
  );
  return {
    dtype: "float32",
    features,
    baseScores: range(outputs).map((output) => bias[output] ?? 0),
    trees,
    derive: (ops, x, categories) => deriveColumns(model, ops, x, categories),
    ...readLoss(model),
  };
}
