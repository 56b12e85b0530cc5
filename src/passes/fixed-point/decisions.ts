// Trees keep their float32 inputs, since rounding one would send a row down another branch.
import { getOrAdd, range, total } from "../../base/lists.ts";
import { sizeOf } from "../../base/tensor.ts";
import type { Elementwise } from "../../graph/elementwise.ts";
import { type Graph, type Node, type NodeOf, topological } from "../../graph/node.ts";
import type { Tree, TreeOf } from "../../graph/trees.ts";
import { hullOf } from "./bounds.ts";
import { type Column, cutsOf, derive, featuresOf, floatOf, INFINITY_KEY, NAN_KEY, probesAround } from "./columns.ts";
import { powerOfTwoBelow, type RealValue, realOf } from "./real.ts";
import { type FixedSignal, type Integer, leavesOf, type Signals } from "./signals.ts";
import { type Algebra, applyToNumbers, type Element, isConstant, unroll, unsupported } from "./unroll.ts";

/** The tree whose leaves differ most has this many steps between them. */
const LEAF_STEPS = 2 ** 15;

/** Goes right if the feature's key reaches an odd number of the cuts. */
export interface FixedDecision {
  readonly feature: number;
  readonly cuts: readonly number[];
}

/** For each forest and each of its results, the trees. */
export type Forests = ReadonlyMap<Node, readonly (readonly TreeOf<FixedDecision>[])[]>;

/** What importers handle missing values and categories with. They leave a column monotonic between its marks. */
const DERIVING: readonly Elementwise[] = ["eq", "lt", "le", "select", "xor", "abs", "floor", "ceil", "cast"];

/** `marks` gains, for each feature, the values beside which a column may jump. */
const columnsOf = (marks: readonly Set<number>[]): Algebra<Column> => ({
  map(node, operands) {
    if (!DERIVING.includes(node.fn)) unsupported("it computes ahead of trees, which must read the inputs themselves");
    const column = derive(operands, (values) => applyToNumbers(node, values));
    if (node.dtype !== "bool" || isConstant(column)) return column;
    for (const constant of operands.filter(isConstant)) {
      for (const mark of [constant - 1, constant, constant + 1, -constant]) marks[column.feature].add(mark);
    }
    return column;
  },
  reduce(node, terms) {
    if (node.fn !== "add") unsupported("it computes ahead of trees, which must read the inputs themselves");
    const [sum, known] = [derive(terms, total), new Map<number, number>()];
    // All the sets of a feature's categories share this search.
    return isConstant(sum) ? sum : { ...sum, at: (x) => getOrAdd(known, x, () => sum.at(x)) };
  },
  gather: (_, table, index) => derive([index], ([at]) => table[at]),
});

/** Restates every test of every tree as cuts of one raw feature. */
export function findDecisions(graph: Graph): Forests {
  const forests = topological(graph.outputs).filter((node): node is NodeOf<"forest"> => node.op === "forest");
  const inputs = featuresOf(graph);
  const marks = [...inputs.values()].flat().map(() => new Set<number>());
  const operands = forests.map((forest) => forest.inputs[0]);
  const columns = unroll(operands, inputs, columnsOf(marks));
  const probes = marks.map(probesAround);

  function restate(tree: Tree, row: readonly Element<Column>[]): TreeOf<FixedDecision> {
    if (isConstant(tree)) return tree;
    const column = row[tree.test.feature];
    const { threshold } = tree.test;
    const [left, right] = [restate(tree.left, row), restate(tree.right, row)];
    if (isConstant(column)) return column >= threshold ? right : left;
    const holds = (key: number): boolean => column.at(floatOf(key)) >= threshold;
    const test = { feature: column.feature, cuts: cutsOf(holds, probes[column.feature]) };
    const fork = holds(NAN_KEY) ? { test, left: right, right: left } : { test, left, right };
    return test.cuts.length > 0 ? fork : fork.left;
  }
  return new Map(
    forests.map((forest, i) => {
      const width = columns[i].length / sizeOf(forest.shape);
      const rows = range(sizeOf(forest.shape)).map((row) => columns[i].slice(row * width, (row + 1) * width));
      return [forest, rows.map((row) => forest.trees.map((tree) => restate(tree, row)))];
    }),
  );
}

export const decisionsOf = (tree: TreeOf<FixedDecision>): FixedDecision[] =>
  isConstant(tree) ? [] : [tree.test, ...decisionsOf(tree.left), ...decisionsOf(tree.right)];

/** The key of the float32 with these bits. */
export function keySignal(signals: Signals, bits: FixedSignal): Integer {
  const size = signals.apply("and", bits, 2 ** 31 - 1);
  const key = signals.select(signals.apply("lt", bits, 0), signals.apply("sub", 0, size), size);
  return signals.select(signals.apply("lt", INFINITY_KEY, size), NAN_KEY, key);
}

/** The sum of the trees. Only the leaves are rounded, each tree's from its least. */
export function sumOfTrees(
  signals: Signals,
  keys: readonly Integer[],
  trees: readonly TreeOf<FixedDecision>[],
): RealValue {
  const leaves = trees.map((tree) => hullOf(leavesOf(tree)));
  const step = powerOfTwoBelow((hullOf(leaves.map(({ low, high }) => high - low)).high || 1) / LEAF_STEPS);
  const bits = new Map<Integer, number>();
  const rounded = (tree: TreeOf<FixedDecision>, least: number): Tree => {
    if (isConstant(tree)) return Math.round((tree - least) / step);
    const reached = tree.test.cuts.map((cut) => signals.apply("le", cut, keys[tree.test.feature]));
    const feature = getOrAdd(bits, signals.fold("xor", reached), () => bits.size);
    return { test: { feature, threshold: 1 }, left: rounded(tree.left, least), right: rounded(tree.right, least) };
  };
  const whole = trees.map((tree, i) => rounded(tree, leaves[i].low));
  return realOf(signals.forest([...bits.keys()], whole), step, total(leaves.map(({ low }) => low)));
}
