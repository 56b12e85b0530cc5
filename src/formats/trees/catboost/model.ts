// What CatBoost's two formats both hold. Its numeric and its categorical features are each numbered from 0.
import { refuse } from "../../checks.ts";

export interface CatBoostFeature {
  /** Among the features of its kind. */
  readonly index: number;
  /** In the row. */
  readonly column: number;
  readonly name: string;
}

export const nameOf = ({ name, column }: CatBoostFeature): string => name || `${column}`;

export interface NumericFeature extends CatBoostFeature {
  readonly borders: readonly number[];
  /** NaN is above every border. Otherwise it is below. */
  readonly nanIsHighest: boolean;
}

/** Holds where a numeric feature is above the border. */
export interface Above {
  readonly index: number;
  readonly border: number;
}

/** Holds where a categorical feature's hash is this int32. */
export interface Equal {
  readonly index: number;
  readonly hash: number;
}

/** The categorical features and tests that together pick a line in a table of counts. */
export interface Combination {
  readonly categorical: readonly number[];
  readonly above: readonly Above[];
  readonly equal: readonly Equal[];
}

/** In the order of their numbers in a .cbm file. */
export const CTR_TYPES = [
  "Borders",
  "Buckets",
  "BinarizedTargetMeanValue",
  "FloatTargetMeanValue",
  "Counter",
  "FeatureFreq",
] as const;
export type CtrType = (typeof CTR_TYPES)[number];

/** What training counted for each key of a combination: the rows of each class, a sum and a count, or only a count. */
export interface CtrTable {
  readonly lines: ReadonlyMap<bigint, readonly number[]>;
  readonly denominator: number;
}

/** The key of a free place in CatBoost's hash tables, which its JSON lists too. */
export const FREE_KEY = 2n ** 64n - 1n;

/** A number that stands for a combination's value, such as the share of its training rows that were positive. */
export interface Ctr {
  readonly combination: Combination;
  readonly type: CtrType;
  readonly table: CtrTable;
  readonly targetBorder: number;
  readonly priorNumerator: number;
  readonly priorDenominator: number;
  readonly shift: number;
  readonly scale: number;
  readonly borders: readonly number[];
}

/** A leaf's value for an output, or the number of a split with those of its children. */
export type TreeNode = number | { readonly split: number; readonly left: number; readonly right: number };

/** Describes a tree's nodes, of which 1 is the root. */
export type NumberedTree = (node: number, output: number) => TreeNode;
export const ROOT = 1;

/** Splits are numbered through the numeric features' borders, then the one-hot tests, then the CTRs' borders. */
export interface CatBoostModel {
  readonly numeric: readonly NumericFeature[];
  readonly categorical: readonly CatBoostFeature[];
  readonly oneHot: readonly Equal[];
  readonly ctrs: readonly Ctr[];
  readonly outputs: number;
  readonly trees: readonly NumberedTree[];
  readonly scale: number;
  /** One for each output, or none. */
  readonly bias: readonly number[];
  /** An entry of its metadata: JSON, as text or parsed. */
  info(key: string): unknown;
}

export const MAX_SYMMETRIC_DEPTH = 16;

/** Split `i` gives bit `i` of a leaf's number, so the last is at the root. */
export function symmetricTree(
  splits: readonly number[],
  leafValue: (leaf: number, output: number) => number,
): NumberedTree {
  const leaves = 2 ** splits.length;
  return (node, output) =>
    node >= leaves
      ? leafValue(node - leaves, output)
      : { split: splits[splits.length - 32 + Math.clz32(node)], left: 2 * node, right: 2 * node + 1 };
}

export function refuseFeatures(kind: "text" | "embedding", [first]: readonly CatBoostFeature[]): void {
  if (first)
    refuse(
      `it has ${kind} features, such as ${JSON.stringify(nameOf(first).slice(0, 40))}, which are not supported; train without them, or on numbers made from them`,
    );
}
