// Reduces every kind of split to the one comparison that a `forest` makes, on columns derived from the features.
import { defined } from "../../base/errors.ts";
import { getOrAdd, range, unique } from "../../base/lists.ts";
import { tensorOf, zeros } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { Comparison, Tree } from "../../graph/trees.ts";
import { check } from "../checks.ts";
import { ranked } from "./ranks.ts";
import { NEAR_ZERO, type NumericSplit, type SetSplit, type SplitTree, type TreeSplit } from "./splits.ts";
import { leastAbove } from "./thresholds.ts";

/** For one feature: its distinct sets times its distinct categories. */
const MAX_MEMBERSHIPS = 2 ** 26;

/** Columns of shape [rows, some width], and the test on them that stands for each of some splits. */
interface Block {
  readonly columns: Node;
  readonly tests: readonly (readonly [TreeSplit, Comparison])[];
}

const isSet = (split: TreeSplit): split is SetSplit => "members" in split;
const isNumber = (ops: Ops, x: Node): Node => ops.apply("eq", x, x);

/** `table[row, index[row, column]]`. */
export function pickColumns(ops: Ops, table: Node, index: Node): Node {
  const [rows, width] = table.shape;
  const shape = [rows, index.shape[index.shape.length - 1]];
  return ops.gather(
    ops.broadcast(ops.reshape(table, [rows, 1, width]), [...shape, width]),
    ops.broadcast(index, shape),
  );
}

/** A numeric split sends a number right if it is at least the `threshold`, which is NaN if no number goes right. */
interface Cut extends Comparison {
  readonly split: NumericSplit;
}

/** The columns that `derive` makes from the features that some cuts read. */
function cutBlock(ops: Ops, x: Node, cuts: readonly Cut[], derive: (values: Node, features: number[]) => Node): Block {
  const used = unique(cuts.map(({ feature }) => feature));
  // Whole vectors are cheaper to derive than single features are to pick.
  const whole = 2 * used.length > x.shape[1];
  const features = whole ? range(x.shape[1]) : used;
  const values = whole ? x : pickColumns(ops, x, ops.literal(tensorOf("int32", [used.length], used)));
  const columnOf = new Map(features.map((feature, column) => [feature, column]));
  return {
    columns: derive(values, features),
    tests: cuts.map(({ split, feature, threshold }) => [split, { feature: defined(columnOf.get(feature)), threshold }]),
  };
}

/** Float32 features, and the cuts of them that decide as some splits do. Float64 features give way to their ranks. */
function inFloat32(ops: Ops, x: Node, splits: readonly NumericSplit[]): { x: Node; cuts: readonly Cut[] } {
  const cuts = splits.map((split): Cut => {
    return { split, feature: split.feature, threshold: leastAbove(split.threshold, !split.inclusive, x.dtype) };
  });
  if (x.dtype !== "float64") return { x, cuts };
  const { columns, tests } = cutBlock(ops, x, cuts, (values) => values);
  const comparisons = tests.map(([, comparison]) => comparison);
  const ranks = ranked(ops, columns, comparisons);
  return { x: ranks.columns, cuts: splits.map((split, i) => ({ split, ...ranks.narrow(comparisons[i]) })) };
}

/**
 * A forest sends NaN left. So each feature gets a stand-in for NaN: the least number that goes right wherever NaN must.
 * Often it also goes left wherever NaN must, and then one column serves all of the feature's splits.
 */
function numericBlocks(ops: Ops, given: Node, splits: readonly NumericSplit[]): Block[] {
  const { x, cuts } = inFloat32(ops, given, splits);
  const standIns = new Map<number, number>();
  const standIn = (feature: number): number => standIns.get(feature) ?? Number.NaN;
  for (const { split, feature, threshold } of cuts)
    if (split.missing === "right" && !Number.isNaN(threshold))
      standIns.set(feature, Math.max(threshold, standIns.get(feature) ?? threshold));

  const [filled, plain, flagged]: Cut[][] = [[], [], []];
  for (const cut of cuts)
    if (standIn(cut.feature) >= cut.threshold === (cut.split.missing === "right")) filled.push(cut);
    else if (cut.split.missing === "left") plain.push(cut);
    else flagged.push({ ...cut, threshold: 1 });

  const fill = (values: Node, features: number[]): Node => {
    const fills = ops.parameter("stand-ins", tensorOf(x.dtype, [features.length], features.map(standIn)));
    return ops.where(isNumber(ops, values), values, fills);
  };
  const flag = (values: Node): Node => ops.cast(ops.not(isNumber(ops, values)), "float32");
  return (
    [
      [filled, fill],
      [plain, (values: Node) => values],
      [flagged, flag],
    ] as const
  )
    .filter(([some]) => some.length > 0)
    .map(([some, derive]) => cutBlock(ops, x, some, derive));
}

function rounded(ops: Ops, x: Node, rounding: SetSplit["rounding"]): Node {
  if (rounding === "none") return x;
  const down = ops.apply("floor", x);
  return rounding === "down" ? down : ops.where(ops.apply("lt", x, 0), ops.apply("ceil", x), down);
}

/** For splits on one feature: a column per distinct set, which is 1 where the row goes right and 0 elsewhere. */
function setBlock(ops: Ops, x: Node, splits: readonly SetSplit[]): Block {
  // The table has a line for values in no set, one for NaN, and then one per category.
  const [OTHER, MISSING, FIRST] = [0, 1, 2];
  const lines = new Map<number, number>();
  const sets = new Map<string, number>();
  const columnOf = new Map<TreeSplit, number>();
  for (const split of splits) {
    for (const member of split.members) getOrAdd(lines, member, () => FIRST + lines.size);
    columnOf.set(
      split,
      getOrAdd(sets, `${split.missing} ${split.members}`, () => sets.size),
    );
  }
  const [{ feature, rounding }] = splits;
  const rows = x.shape[0];
  const height = FIRST + lines.size;
  check(
    height * sets.size <= MAX_MEMBERSHIPS,
    `feature ${feature} has ${sets.size} sets of ${lines.size} categories; the limit on their product is ${MAX_MEMBERSHIPS}`,
  );
  const table = zeros("float32", [height, sets.size]);
  (table.data as Float32Array).fill(1);
  for (const split of splits) {
    const left = [
      ...split.members.map((member) => defined(lines.get(member))),
      ...(split.missing === "left" ? [MISSING] : []),
    ];
    for (const line of left) table.data[line * sets.size + defined(columnOf.get(split))] = 0;
  }

  const value = ops.slice(x, 1, feature, 1);
  const categories = ops.parameter(`categories ${feature}`, tensorOf(x.dtype, [lines.size], [...lines.keys()]));
  const numbers = ops.literal(tensorOf("float32", [lines.size], [...lines.values()]));
  const matches = ops.where(ops.apply("eq", rounded(ops, value, rounding), categories), numbers, OTHER);
  const line = ops.where(isNumber(ops, value), ops.reduceAxes("add", matches, [1], true), MISSING);
  const bySet = ops.moveAxis(ops.parameter(`sets ${feature}`, table), 0, 1);
  const index = ops.broadcast(ops.cast(line, "int32"), [rows, sets.size]);
  const columns = ops.gather(ops.broadcast(bySet, [rows, sets.size, height]), index);
  return { columns, tests: [...columnOf].map(([split, feature]) => [split, { feature, threshold: 1 }]) };
}

/** Splits with equal keys share their columns. */
const kindOf = (split: TreeSplit): string =>
  isSet(split) ? `${split.rounding} ${split.feature}` : `${Boolean(split.zeroIsMissing)}`;

function blocksFor(ops: Ops, x: Node, alike: readonly TreeSplit[]): Block[] {
  if (alike.every(isSet)) return [setBlock(ops, x, alike)];
  const splits = alike as readonly NumericSplit[];
  const isZero = (): Node => ops.apply("le", ops.apply("abs", x), NEAR_ZERO);
  return numericBlocks(ops, splits[0].zeroIsMissing ? ops.where(isZero(), Number.NaN, x) : x, splits);
}

/** Blocks side by side. */
function joined(ops: Ops, blocks: readonly Block[]): Block {
  let width = 0;
  const tests = blocks.flatMap(({ columns, tests }) => {
    const start = width;
    width += columns.shape[1];
    return tests.map(([split, { feature, threshold }]) => [split, { feature: start + feature, threshold }] as const);
  });
  const parts = blocks.map(({ columns }) => columns);
  return { columns: ops.concat(parts, 1), tests };
}

/** For float rows `x` of shape [rows, features], the float64 sum of each list of trees: [rows, lists]. */
export function sumTrees(ops: Ops, x: Node, lists: readonly (readonly SplitTree[])[]): Node {
  const alike = new Map<string, TreeSplit[]>();
  // The forks of a symmetric tree share their splits.
  const seen = new Set<TreeSplit>();
  const collect = (tree: SplitTree): void => {
    if (typeof tree === "number") return;
    if (!seen.has(tree.test)) getOrAdd(alike, kindOf(tree.test), () => []).push(tree.test);
    seen.add(tree.test);
    collect(tree.left);
    collect(tree.right);
  };
  lists.flat().forEach(collect);

  const blocks = [...alike.values()].flatMap((splits) => blocksFor(ops, x, splits));
  const { columns, tests }: Block =
    blocks.length > 0 ? joined(ops, blocks) : { columns: ops.cast(x, "float32"), tests: [] };
  const comparisons = new Map(tests);
  const reduce = (tree: SplitTree): Tree =>
    typeof tree === "number"
      ? tree
      : { test: defined(comparisons.get(tree.test)), left: reduce(tree.left), right: reduce(tree.right) };
  return ops.stack(
    lists.map((trees) => ops.forest(columns, trees.map(reduce))),
    1,
  );
}
