// The tree ensembles of ai.onnx.ml.
import { getOrAdd, range } from "../../../base/lists.ts";
import { isFloat, tensorOf } from "../../../base/tensor.ts";
import { evaluate } from "../../../graph/interpreter.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { at, check, choose, refuse } from "../../checks.ts";
import { identity, type Link, logistic, softmax } from "../../trees/booster.ts";
import { sumTrees } from "../../trees/columns.ts";
import { counted, type Described, entry, MAX_OUTPUTS, type SplitTree, TreeBuilder } from "../../trees/splits.ts";
import type { Family, OperatorCall, Result } from "../call.ts";
import { asRows, classify, labelsOf, postTransform, probit, softmaxOfNonzero } from "./classical.ts";

/** In the order of their numbers. A mode that is `negated` is another with its sides swapped. */
const MODES = {
  BRANCH_LEQ: { test: "atMost", negated: false },
  BRANCH_LT: { test: "below", negated: false },
  BRANCH_GTE: { test: "below", negated: true },
  BRANCH_GT: { test: "atMost", negated: true },
  BRANCH_EQ: { test: "among", negated: false },
  BRANCH_NEQ: { test: "among", negated: true },
  BRANCH_MEMBER: { test: "among", negated: false },
} as const;

interface Branch {
  readonly mode: string;
  readonly feature: number;
  /** A threshold, or the members of a set. */
  readonly values: readonly number[];
  readonly missingIsTrue: boolean;
  readonly whenTrue: number;
  readonly whenFalse: number;
}

function described({ mode, feature, values, missingIsTrue, whenTrue, whenFalse }: Branch): Described {
  const { test, negated } = choose("a node's mode", mode, MODES);
  // NaN is unequal to everything, whatever the node says of missing values.
  const missing = (missingIsTrue || mode === "BRANCH_NEQ") === negated ? "right" : "left";
  return {
    test:
      test === "among"
        ? { feature, members: values, rounding: "none", missing }
        : { feature, threshold: values[0], inclusive: test === "atMost", missing },
    left: negated ? whenFalse : whenTrue,
    right: negated ? whenTrue : whenFalse,
  };
}

/** Converters spell a set as a chain of equalities that share their true side. */
function joinEqualities(first: Branch, branchAt: (node: number) => Branch | undefined): Branch {
  if (first.mode !== "BRANCH_EQ") return first;
  const continues = (next?: Branch): next is Branch =>
    next?.mode === first.mode && next.feature === first.feature && next.whenTrue === first.whenTrue;
  const values = [...first.values];
  const passed = new Set<number>();
  let { whenFalse, missingIsTrue } = first;
  for (let next = branchAt(whenFalse); continues(next); next = branchAt(whenFalse)) {
    check(!passed.has(whenFalse), `node ${whenFalse} is reached twice, so this is not a tree`);
    passed.add(whenFalse);
    values.push(...next.values);
    missingIsTrue ||= next.missingIsTrue;
    whenFalse = next.whenFalse;
  }
  return { ...first, values, missingIsTrue, whenFalse };
}

/** A list of floats, which may be a tensor so as to hold float64. */
function reals(call: OperatorCall, tensorName: string, listName?: string): number[] {
  const tensor = call.find("tensor", tensorName);
  const listed = listName === undefined ? undefined : call.find("floats", listName);
  if (!tensor) return [...(listed ?? [])];
  return Array.from<number | bigint, number>(
    evaluate(call.surroundings.constants.attribute(tensor, tensorName).node).data,
    Number,
  );
}

/** Reads an attribute by an index that came from the file. */
function column(call: OperatorCall, name: string, values: readonly number[] = call.get("ints", name)) {
  return (index: number): number => entry(values, index, name);
}

/** What all three operators say of a node in the same way. */
function commonFields(call: OperatorCall): (node: number) => Pick<Branch, "feature" | "missingIsTrue"> {
  call.ignore("nodes_hitrates", "nodes_hitrates_as_tensor");
  const feature = column(call, "nodes_featureids");
  const tracksTrue = call.get("ints", "nodes_missing_value_tracks_true", []);
  return (node) => ({ feature: feature(node), missingIsTrue: Boolean(tracksTrue[node]) });
}

function rowsOf(ops: Ops, call: OperatorCall): Node {
  const x = asRows(ops, call.input(0, 1, 2));
  return isFloat(x.dtype) ? x : ops.cast(x, "float64");
}

/** The sums of the older two operators, which list leaves among the nodes: [rows, outputs]. */
function listedSums(
  ops: Ops,
  call: OperatorCall,
  prefix: string,
  outputs: number,
  outputOf = (id: number) => id,
): Node {
  const x = rowsOf(ops, call);
  const common = commonFields(call);
  const modes = call.get("strings", "nodes_modes");
  const [id, whenTrue, whenFalse] = ["nodeids", "truenodeids", "falsenodeids"].map((name) =>
    column(call, `nodes_${name}`),
  );
  const value = column(call, "nodes_values", reals(call, "nodes_values_as_tensor", "nodes_values"));
  /** By tree, the position of each node in the lists. A tree's first node is its root. */
  const positions = new Map<number, Map<number, number>>();
  for (const [i, tree] of call.get("ints", "nodes_treeids").entries())
    getOrAdd(positions, tree, () => new Map()).set(id(i), i);

  const [leaf, target] = ["nodeids", "ids"].map((name) => column(call, `${prefix}_${name}`));
  const weight = column(call, `${prefix}_weights`, reals(call, `${prefix}_weights_as_tensor`, `${prefix}_weights`));
  /** By output and tree, the value of each leaf. */
  const leaves = range(outputs).map(() => new Map<number, Map<number, number>>());
  for (const [i, tree] of call.get("ints", `${prefix}_treeids`).entries()) {
    const values = getOrAdd(entry(leaves, outputOf(target(i)), "the output"), tree, () => new Map<number, number>());
    values.set(leaf(i), (values.get(leaf(i)) ?? 0) + weight(i));
  }

  const treeBuilder = new TreeBuilder(x.shape[1]);
  const grow = (tree: number, values: ReadonlyMap<number, number>): SplitTree => {
    const nodes = positions.get(tree) ?? refuse("it has weights but no nodes");
    const branchAt = (node: number): Branch | undefined => {
      const i = nodes.get(node) ?? refuse(`it has no node ${node}`);
      const mode = entry(modes, i, "nodes_modes");
      if (mode === "LEAF") return undefined;
      return { ...common(i), mode, values: [value(i)], whenTrue: whenTrue(i), whenFalse: whenFalse(i) };
    };
    const [root] = nodes.keys();
    return treeBuilder.grow(root, (node) => {
      const branch = branchAt(node);
      return branch ? described(joinEqualities(branch, branchAt)) : (values.get(node) ?? 0);
    });
  };
  const lists = leaves.map((trees) => [...trees].map(([tree, values]) => at(`tree ${tree}`, () => grow(tree, values))));
  const sums = sumTrees(ops, x, lists);
  return call.choice("aggregate_function", { SUM: false, AVERAGE: true }) ? ops.div(sums, positions.size) : sums;
}

const baseValues = (call: OperatorCall): number[] => reals(call, "base_values_as_tensor", "base_values");

function withBase(ops: Ops, call: OperatorCall, sums: Node, base: readonly number[]): Node {
  if (base.length === 0) return sums;
  const values = tensorOf("float64", [base.length], base);
  return ops.add(sums, call.surroundings.constants.parameter(`${call.outputs[0]}.base_values`, values));
}

function regressor(ops: Ops, call: OperatorCall): Node {
  const sums = listedSums(ops, call, "target", counted(call.int("n_targets", 1), "n_targets", 1, MAX_OUTPUTS));
  return ops.cast(postTransform(ops, call, withBase(ops, call, sums, baseValues(call))), "float32");
}

/** A file's weights are rounded, which must not decide a tied vote. Shares that differ only by rounding become equal. */
function withTies(ops: Ops, shares: Node, weights: readonly number[]): Node {
  const rounding = weights.every((weight) => weight === Math.fround(weight)) ? 2 ** -22 : 2 ** -44;
  const most = ops.reduceAxes("max", shares, [1], true);
  return ops.where(ops.apply("le", ops.mul(most, 1 - rounding), shares), most, shares);
}

function classifier(ops: Ops, call: OperatorCall): Result[] {
  const labels = labelsOf(call, "classlabels_int64s");
  const classes = counted(labels.length, "the number of classes", 1, MAX_OUTPUTS);
  const shared = classes === 2 && new Set(call.get("ints", "class_ids")).size === 1;
  const sums = shared ? listedSums(ops, call, "class", 1, () => 0) : listedSums(ops, call, "class", classes);
  const scores = withBase(ops, call, sums, baseValues(call).slice(shared ? -1 : 0));
  // A forest's scores are shares of a vote already, and a booster's are margins.
  const weights = reals(call, "class_weights_as_tensor", "class_weights");
  const isVote = call.get("string", "post_transform", "NONE") === "NONE" && weights.every((weight) => weight >= 0);
  if (!isVote) return classify(ops, call, labels, scores);
  const shares = shared ? ops.concat([ops.sub(1, scores), scores], 1) : scores;
  return classify(ops, call, labels, withTies(ops, shares, weights));
}

/** The sets of the BRANCH_MEMBER nodes, in order, each ended by NaN. */
function membershipSets(call: OperatorCall): number[][] {
  const sets: number[][] = [[]];
  for (const value of reals(call, "membership_values"))
    if (Number.isNaN(value)) sets.push([]);
    else sets[sets.length - 1].push(value);
  return sets;
}

const TRANSFORMS: Readonly<Record<number, Link>> = {
  0: identity,
  1: softmax,
  2: logistic,
  3: softmaxOfNonzero,
  4: probit,
};

function ensemble(ops: Ops, call: OperatorCall): Node {
  const x = rowsOf(ops, call);
  const common = commonFields(call);
  const sets = membershipSets(call);
  const [split, weight] = ["nodes_splits", "leaf_weights"].map((name) => column(call, name, reals(call, name)));
  const target = column(call, "leaf_targetids");
  // Leaf i is node -i - 1.
  const [whenTrue, whenFalse] = ["true", "false"].map((side) => {
    const [id, isLeaf] = [column(call, `nodes_${side}nodeids`), column(call, `nodes_${side}leafs`)];
    return (node: number) =>
      isLeaf(node) ? -counted(id(node), "a leaf", 0, Infinity) - 1 : counted(id(node), "a node", 0, Infinity);
  });
  let setsTaken = 0;
  const branches = reals(call, "nodes_modes").map((number, i): Branch => {
    const mode = entry(Object.keys(MODES), number, "the list of modes");
    const values = mode === "BRANCH_MEMBER" ? entry(sets, setsTaken++, "membership_values") : [split(i)];
    return { ...common(i), mode, values, whenTrue: whenTrue(i), whenFalse: whenFalse(i) };
  });

  const treeBuilder = new TreeBuilder(x.shape[1]);
  const roots = call.get("ints", "tree_roots");
  const lists = range(counted(call.int("n_targets"), "n_targets", 1, MAX_OUTPUTS)).map((): SplitTree[] => []);
  for (const [tree, root] of roots.entries()) {
    // Growing the tree for one output finds the others that its leaves add to.
    const outputs = new Set<number>();
    const grow = (output?: number): SplitTree =>
      treeBuilder.grow(root, (node) => {
        if (node >= 0) return described(joinEqualities(entry(branches, node, "nodes_modes"), (next) => branches[next]));
        outputs.add(target(-node - 1));
        return target(-node - 1) === output ? weight(-node - 1) : 0;
      });
    at(`tree ${tree}`, () => {
      grow();
      for (const output of outputs) entry(lists, output, "the output").push(grow(output));
    });
  }
  const sums = sumTrees(ops, x, lists);
  const averages = choose("aggregate_function", `${call.int("aggregate_function", 1)}`, { 0: true, 1: false });
  const transform = choose("post_transform", `${call.int("post_transform", 0)}`, TRANSFORMS);
  return ops.cast(transform(ops, averages ? ops.div(sums, roots.length) : sums), x.dtype);
}

const LIMITS = "Sums and averages. See [trees.md](trees.md).";

export const ensembles: Family = {
  title: "Tree ensembles",
  operators: {
    "ai.onnx.ml.TreeEnsemble": ensemble,
    "ai.onnx.ml.TreeEnsembleClassifier": classifier,
    "ai.onnx.ml.TreeEnsembleRegressor": regressor,
  },
  notes: {
    "ai.onnx.ml.TreeEnsemble": LIMITS,
    "ai.onnx.ml.TreeEnsembleClassifier": `A label that is a word comes out as its index. One score s for two classes becomes [-s, s], or [1 - s, s] if it is a probability. ${LIMITS}`,
    "ai.onnx.ml.TreeEnsembleRegressor": LIMITS,
  },
};
