// What the models of LightGBM, XGBoost and CatBoost have in common, and the graph of one.
import { range } from "../../base/lists.ts";
import { type DType, formatShape, type Shape, sameShape, tensorOf } from "../../base/tensor.ts";
import type { ModelGraph, Node } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import { check } from "../checks.ts";
import { type CodedColumn, type GivenCategories, withCodes } from "./categories.ts";
import { sumTrees } from "./columns.ts";
import { type LinearLeaf, sumLinearTrees } from "./linear-leaves.ts";
import type { SplitTree } from "./splits.ts";

export interface BoosterOptions {
  /** The type of the input `x`. By default, the one in which the model's library compares. */
  readonly features?: "float32" | "float64";
  /** How many boosting rounds to use, from the first. By default, as many as the object that saved the file does. */
  readonly iterations?: number | "best" | "all";
  /**
   * What `x` holds for a data frame's category columns. It must be given where their values and codes differ.
   * CatBoost's files lack the categories, so in place of "codes" they take the lists that the codes count in.
   */
  readonly categories?: GivenCategories;
}

/** From raw scores of shape [rows, outputs] to predictions. */
export type Link = (ops: Ops, scores: Node) => Node;

export const identity: Link = (_, scores) => scores;
export const exponential: Link = (ops, scores) => ops.apply("exp", scores);
export const logistic: Link = (ops, scores) => ops.apply("sigmoid", scores);
export const softmax: Link = (ops, scores) => ops.softmax(scores, [1]);

export interface BoostedTree {
  readonly tree: SplitTree;
  readonly round: number;
  readonly output: number;
  /** If the tree has these, its own leaves are their numbers. */
  readonly linearLeaves?: readonly LinearLeaf[];
}

export interface Booster {
  /** What the library compares in, and predicts. */
  readonly dtype: DType;
  readonly features: number;
  /** Where each score starts. */
  readonly baseScores: readonly number[];
  readonly trees: readonly BoostedTree[];
  /** In place of trees: a row of weights for each feature, and then a row of biases. */
  readonly linear?: readonly number[];
  readonly codedColumns?: readonly CodedColumn[];
  /** The columns that the trees read, where those are more than the features. */
  derive?(ops: Ops, x: Node, categories: BoosterOptions["categories"]): Node;
  readonly classes?: ModelGraph["classes"];
  /** A value that is as missing as NaN. */
  readonly missing?: number;
  /** How many rounds scored best, if the file says. */
  readonly bestRounds?: number;
  /** Those rounds are the ones to use by default. */
  readonly stopsAtBest?: boolean;
  /** The scores are the mean over the rounds, as in a random forest. */
  readonly averages?: boolean;
  readonly link: Link;
}

function roundsToUse({ trees, bestRounds, stopsAtBest }: Booster, iterations: BoosterOptions["iterations"]): number {
  const all = (trees.at(-1)?.round ?? -1) + 1;
  const wanted = iterations ?? (stopsAtBest ? "best" : "all");
  const rounds = wanted === "best" ? bestRounds : wanted === "all" ? all : wanted;
  check(
    rounds !== undefined,
    "the file records no best iteration. XGBoost writes one after early stopping; LightGBM and CatBoost save only the rounds up to it",
  );
  check(rounds <= all, `${rounds} iterations were asked for, but the model has ${all}`);
  return rounds;
}

export interface BoosterGraphOptions extends BoosterOptions {
  readonly shapes?: Readonly<Record<string, Shape>>;
  readonly constants?: object;
  readonly batch?: number;
}

function inputShape(features: number, { shapes = {}, constants = {}, batch = 1 }: BoosterGraphOptions): Shape {
  check(Object.keys(constants).length === 0, "a tree model has no input to freeze, so `constants` must be empty");
  const { x: shape = [batch, features], ...others } = shapes;
  const [other] = Object.keys(others);
  check(other === undefined, `\`shapes\` names "${other}", but the model's one input is "x"`);
  check(
    shape[0] > 0 && sameShape(shape.slice(1), [features]),
    `input "x" has shape [rows, ${features}] in the model, so it cannot be ${formatShape(shape)}`,
  );
  return shape;
}

/** A missing feature adds nothing. */
function linearScores(ops: Ops, x: Node, weights: readonly number[]): Node {
  const features = x.shape[1];
  const table = ops.parameter("weights", tensorOf("float64", [features + 1, weights.length / (features + 1)], weights));
  const present = ops.cast(ops.where(ops.apply("eq", x, x), x, 0), "float64");
  return ops.add(ops.matmul(present, ops.slice(table, 0, 0, features)), ops.at(table, 0, features));
}

function treeScores(ops: Ops, x: Node, trees: readonly BoostedTree[], outputs: number): Node {
  const lists = range(outputs).map((): SplitTree[] => []);
  for (const { tree, output, linearLeaves } of trees) if (!linearLeaves) lists[output].push(tree);
  const linear = trees.flatMap(({ linearLeaves: leaves, ...rest }) => (leaves ? [{ ...rest, leaves }] : []));
  const sums = sumTrees(ops, x, lists);
  return linear.length > 0 ? ops.add(sums, sumLinearTrees(ops, x, linear, outputs)) : sums;
}

export function boosterGraph(booster: Booster, options: BoosterGraphOptions): ModelGraph {
  const { dtype, baseScores, linear, missing, codedColumns = [] } = booster;
  const rounds = roundsToUse(booster, options.iterations);
  const trees = booster.trees.filter(({ round }) => round < rounds);

  const ops = new Ops();
  const x = ops.input("x", options.features ?? dtype, inputShape(booster.features, options));
  ops.origin = "trees";
  const coded = booster.derive?.(ops, x, options.categories) ?? withCodes(ops, x, codedColumns, options.categories);
  const rounded = dtype === "float32" ? ops.cast(coded, dtype) : coded;
  const rows = missing === undefined ? rounded : ops.where(ops.apply("eq", rounded, missing), Number.NaN, rounded);
  const sums = linear ? linearScores(ops, rows, linear) : treeScores(ops, rows, trees, baseScores.length);
  ops.origin = "link";
  const base = ops.parameter("base scores", tensorOf("float64", [baseScores.length], baseScores));
  const scores = ops.add(booster.averages ? ops.div(sums, rounds) : sums, base);
  return {
    inputs: [x],
    outputs: [ops.cast(booster.link(ops, scores), dtype)],
    outputNames: ["y"],
    classes: booster.classes,
  };
}
