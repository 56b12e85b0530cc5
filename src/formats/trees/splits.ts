// The tests that tree libraries make, and the checked way from a file's numbered nodes to a tree.
import type { TreeOf } from "../../graph/trees.ts";
import { refuse } from "../checks.ts";

/** What LightGBM takes for zero. */
export const NEAR_ZERO = Math.fround(1e-35);

/** Sends a row left if its feature is below the threshold, or on it where that is `inclusive`. */
export interface NumericSplit {
  readonly feature: number;
  readonly threshold: number;
  readonly inclusive: boolean;
  /** Where NaN goes. */
  readonly missing: "left" | "right";
  /** Values within `NEAR_ZERO` of 0 go where NaN does. */
  readonly zeroIsMissing?: boolean;
}

/** Sends a row left if its feature, once rounded, is one of `members`. */
export interface SetSplit {
  readonly feature: number;
  readonly members: readonly number[];
  readonly rounding: "none" | "down" | "towardZero";
  readonly missing: "left" | "right";
}

export type TreeSplit = NumericSplit | SetSplit;
export type SplitTree = TreeOf<TreeSplit>;

const MAX_DEPTH = 1000;
export const MAX_FORKS = 2 ** 23;
export const MAX_FEATURES = 2 ** 20;
export const MAX_OUTPUTS = 2 ** 10;

/** A leaf's value, or a split with the numbers of its children. */
export type Described = number | { readonly test: TreeSplit; readonly left: number; readonly right: number };

/** `list[index]`, where both came from the file. */
export function entry<T>(list: ArrayLike<T>, index: number, name: string): T {
  return list[index] ?? refuse(`${name} has ${list.length} entries, and none at index ${index}`);
}

/** A whole number from the file. */
export function counted(value: number, name: string, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  return refuse(`${name} is ${value}, but must be a whole number from ${least} to ${most}`);
}

/** Builds the trees of one model, and refuses whatever is not a tree over its features. */
export class TreeBuilder {
  private readonly features: number;
  private forks = 0;

  constructor(features: number) {
    this.features = features;
  }

  grow(root: number, describe: (node: number) => Described): SplitTree {
    const seen = new Set<number>();
    const visit = (node: number, depth: number): SplitTree => {
      const described = describe(node);
      if (typeof described === "number")
        return Number.isFinite(described) ? described : refuse(`a leaf's value is ${described}`);
      const { test, left, right } = described;
      if (seen.has(node)) refuse(`node ${node} is reached twice, so this is not a tree`);
      seen.add(node);
      if (depth === MAX_DEPTH) refuse(`it is deeper than the limit of ${MAX_DEPTH} levels`);
      if (++this.forks > MAX_FORKS) refuse(`the model is past the limit of ${MAX_FORKS} splits`);
      counted(test.feature, "a split's feature", 0, this.features - 1);
      if ("threshold" in test && Number.isNaN(test.threshold)) refuse(`the threshold of node ${node} is NaN`);
      return { test, left: visit(left, depth + 1), right: visit(right, depth + 1) };
    };
    return visit(root, 0);
  }
}
