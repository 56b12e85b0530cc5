// LightGBM's linear trees. Forests find each tree's leaf, and ordinary nodes compute that leaf's model.
import { range } from "../../base/lists.ts";
import { type DType, type Shape, tensorOf } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { check } from "../checks.ts";
import { pickColumns, sumTrees } from "./columns.ts";
import type { SplitTree } from "./splits.ts";

export interface LinearLeaf {
  readonly constant: number;
  readonly terms: readonly { readonly feature: number; readonly slope: number }[];
  /** The leaf's value where one of its terms' features is missing. */
  readonly fallback: number;
}

interface LinearTree {
  /** Its leaves are indices of `leaves`. */
  readonly tree: SplitTree;
  readonly leaves: readonly LinearLeaf[];
  readonly output: number;
}

/** All the leaves, times the terms of the longest. */
const MAX_TERMS = 2 ** 25;
/** Of a whole number that a float64 holds exactly. */
const EXACT_BITS = 52;

const scaled = (tree: SplitTree, factor: number): SplitTree =>
  typeof tree === "number"
    ? tree * factor
    : { ...tree, left: scaled(tree.left, factor), right: scaled(tree.right, factor) };

/** The leaf that each tree gives each row: [rows, trees]. One forest serves several trees, as the digits of its sum. */
function leavesReached(ops: Ops, x: Node, trees: readonly LinearTree[]): Node {
  const bits = trees.reduce((most, { leaves }) => Math.max(most, 32 - Math.clz32(leaves.length - 1)), 1);
  const base = 2 ** bits;
  const digits = Math.floor(EXACT_BITS / bits);
  const groups = range(Math.ceil(trees.length / digits)).map((group) =>
    trees.slice(group * digits, (group + 1) * digits).map(({ tree }, digit) => scaled(tree, base ** digit)),
  );
  const sums = ops.reshape(sumTrees(ops, x, groups), [x.shape[0], groups.length, 1]);
  const shifts = range(digits).map((digit) => 2 ** (-bits * digit));
  const shifted = ops.apply("floor", ops.mul(sums, ops.literal(tensorOf("float64", [digits], shifts))));
  const leaves = ops.sub(shifted, ops.mul(ops.apply("floor", ops.mul(shifted, 1 / base)), base));
  return ops.slice(ops.reshape(ops.cast(leaves, "int32"), [x.shape[0], groups.length * digits]), 1, 0, trees.length);
}

/** For rows `x` of shape [rows, features], the float64 sum of each output's trees: [rows, outputs]. */
export function sumLinearTrees(ops: Ops, x: Node, trees: readonly LinearTree[], outputs: number): Node {
  const [rows, features] = x.shape;
  const all = trees.flatMap(({ leaves }) => leaves);
  const most = all.reduce((longest, { terms }) => Math.max(longest, terms.length), 1);
  check(all.length * most <= MAX_TERMS, `its linear leaves are past the limit of ${MAX_TERMS} terms`);
  const table = (name: string, dtype: DType, shape: Shape, values: readonly number[]): Node =>
    ops.parameter(name, tensorOf(dtype, shape, values));

  let count = 0;
  const starts = trees.map(({ leaves }) => {
    count += leaves.length;
    return count - leaves.length;
  });
  const reached = ops.add(leavesReached(ops, x, trees), table("first leaves", "int32", [trees.length], starts));
  /** `width` values of each tree's leaf: [rows, trees, width]. */
  const ofLeaves = (
    name: string,
    dtype: DType,
    width: number,
    value: (leaf: LinearLeaf, i: number) => number,
  ): Node => {
    const values = all.flatMap((leaf) => range(width).map((i) => value(leaf, i)));
    const byLeaf = ops.moveAxis(table(name, dtype, [all.length, width], values), 0, 1);
    const shape = [rows, trees.length, width];
    const index = ops.broadcast(ops.reshape(reached, [rows, trees.length, 1]), shape);
    return ops.gather(ops.broadcast(byLeaf, [...shape, all.length]), index);
  };

  // A shorter leaf's spare terms read a zero after the row's end.
  const columns = ofLeaves("leaf features", "int32", most, ({ terms }, i) => terms[i]?.feature ?? features);
  const padded = ops.pad(ops.cast(x, "float64"), 1, 0, 1, 0);
  const read = ops.reshape(pickColumns(ops, padded, ops.reshape(columns, [rows, trees.length * most])), columns.shape);
  const slopes = ofLeaves("slopes", "float64", most, ({ terms }, i) => terms[i]?.slope ?? 0);
  const constants = ofLeaves("constants", "float64", 1, ({ constant }) => constant);
  const values = ops.where(
    ops.reduceAxes("min", ops.apply("eq", read, read), [2], true),
    ops.add(constants, ops.reduceAxes("add", ops.mul(read, slopes), [2], true)),
    ofLeaves("fallbacks", "float64", 1, ({ fallback }) => fallback),
  );
  const outputOf = table(
    "outputs",
    "int32",
    [trees.length, 1],
    trees.map(({ output }) => output),
  );
  return ops.reduceAxes("add", ops.where(ops.apply("eq", outputOf, ops.iota("int32", [outputs], 0)), values, 0), [1]);
}
