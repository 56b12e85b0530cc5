import { range, roundUp, total } from "../base/lists.ts";

/** A leaf's value, or a test with a tree on either side. */
export type TreeOf<Test> = number | Fork<Test>;

export interface Fork<Test> {
  readonly test: Test;
  readonly left: TreeOf<Test>;
  readonly right: TreeOf<Test>;
}

/** Sends a row right if `row[feature] >= threshold`, so NaN goes left. The threshold is a float32. */
export interface Comparison {
  readonly feature: number;
  readonly threshold: number;
}

export type Tree = TreeOf<Comparison>;

export function leafFor(tree: Tree, featureAt: (feature: number) => number): number {
  let at = tree;
  while (typeof at !== "number") at = featureAt(at.test.feature) >= at.test.threshold ? at.right : at.left;
  return at;
}

export const countLeaves = (tree: Tree): number =>
  typeof tree === "number" ? 1 : countLeaves(tree.left) + countLeaves(tree.right);

/** The most tests on the way to a leaf. */
export const heightOf = (tree: Tree): number =>
  typeof tree === "number" ? 0 : 1 + Math.max(heightOf(tree.left), heightOf(tree.right));

/** How many trees' leaves are added up, in pairs, before they join a row's sum. */
export const TREES_PER_TERM = 16;

/**
 * The order in which every kernel adds up a row's leaves, so that a sum's bits depend on the trees alone. Trees of
 * like depth are neighbours, since kernels run neighbours in step. Leaves of 0 fill the first term up.
 */
export function inSummingOrder(trees: readonly Tree[]): Tree[] {
  const padding = range(roundUp(trees.length, TREES_PER_TERM) - trees.length).map(() => 0);
  return [...padding, ...trees]
    .map((tree) => ({ tree, height: heightOf(tree), leaves: countLeaves(tree) }))
    .sort((a, b) => a.height - b.height || a.leaves - b.leaves)
    .map(({ tree }) => tree);
}

/** A function from a row's features to the sum of its leaves. */
export function summing(trees: readonly Tree[]): (featureAt: (feature: number) => number) => number {
  const ordered = inSummingOrder(trees);
  return (featureAt) => {
    const inPairs = (first: number, count: number): number =>
      count === 1
        ? leafFor(ordered[first], featureAt)
        : inPairs(first, count / 2) + inPairs(first + count / 2, count / 2);
    return total(range(ordered.length / TREES_PER_TERM).map((term) => inPairs(term * TREES_PER_TERM, TREES_PER_TERM)));
  };
}

/** The best number of rows to give a forest at a time. It fills whole blocks of the bitwise method on every target. */
export const FOREST_BLOCK_ROWS = 512;
