// The support-vector machines of ai.onnx.ml, which are those of LIBSVM.
import { range, total } from "../../../base/lists.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import { counted } from "../../trees/splits.ts";
import type { Family, OperatorCall, Result } from "../call.ts";
import { asRows, classify, labelOfBest, labelsOf, postTransform, trained } from "./classical.ts";
import { addAxis, clamp, positions, power, table, vector } from "./common.ts";
import { take } from "./indexing.ts";

const MAX_CLASSES = 256;

/** LIBSVM keeps each pair's probability this far from 0 and 1. */
const LEAST_PROBABILITY = 1e-7;
/** It stops coupling them when no gradient is further than this, divided by the number of classes, from their mean. */
const COUPLING_TOLERANCE = 0.005;
/** Code has no early exit, so all these sweeps run. LIBSVM allows 100, but took at most 5 on random pairs of up to 30 classes. */
const COUPLING_SWEEPS = 8;

function rowsOf(ops: Ops, call: OperatorCall): Node {
  const x = asRows(ops, call.input(0, 1, 2));
  return x.dtype === "float64" ? x : ops.cast(x, "float32");
}

/** A trained attribute of this shape, in float64. */
function matrix(ops: Ops, call: OperatorCall, name: string, ...shape: number[]): Node {
  const values = trained(call, name);
  const wanted = shape.reduce((a, b) => a * b);
  check(values.shape[0] === wanted, `"${name}" has ${values.shape[0]} values, but must have ${shape.join(" × ")}`);
  return ops.cast(ops.reshape(values, shape), "float64");
}

/** Applies `weigh`, which is linear, to the kernel of each row with each of `count` support vectors. Sums are float64. */
function weighedKernels(ops: Ops, call: OperatorCall, count: number, weigh: (kernels: Node) => Node): Node {
  const x = rowsOf(ops, call);
  const [gamma = 0, offset = 0, degree = 0] = call.get("floats", "kernel_params", []);
  const vectors = ops.moveAxis(matrix(ops, call, "support_vectors", count, x.shape[1]), 0, 1);
  const products = (rows: Node): Node =>
    ops.add(ops.mul(ops.matmul(rows, ops.cast(vectors, rows.dtype)), gamma), offset);
  return call.choice("kernel_type", {
    // The support vectors fold into one weight for each feature.
    LINEAR: () => ops.matmul(ops.cast(x, "float64"), weigh(vectors)),
    // Powers are large and cancel, which float32 would not bear.
    POLY: () => weigh(power(ops, products(ops.cast(x, "float64")), degree)),
    SIGMOID: () => weigh(ops.cast(ops.apply("tanh", products(x)), "float64")),
    RBF: () => {
      const gaps = ops.sub(addAxis(ops, x, 2), ops.cast(vectors, x.dtype));
      const distances = ops.reduceAxes("add", ops.square(gaps), [1]);
      return weigh(ops.cast(ops.apply("exp", ops.mul(distances, -gamma)), "float64"));
    },
  })();
}

/** Without support vectors, the coefficients are the weights of the features. */
function linearScores(ops: Ops, call: OperatorCall, outputs: number): Node {
  call.ignore("kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b");
  const x = ops.cast(rowsOf(ops, call), "float64");
  return ops.matmul(x, ops.moveAxis(matrix(ops, call, "coefficients", outputs, x.shape[1]), 0, 1));
}

function withFirstOffset(ops: Ops, call: OperatorCall, scores: Node): Node {
  return ops.add(scores, ops.cast(ops.slice(trained(call, "rho"), 0, 0, 1), "float64"));
}

function regressor(ops: Ops, call: OperatorCall): Node {
  const count = call.int("n_supports", 0);
  const weigh = (kernels: Node): Node => ops.matmul(kernels, matrix(ops, call, "coefficients", count, 1));
  const scores = withFirstOffset(
    ops,
    call,
    count > 0 ? weighedKernels(ops, call, count, weigh) : linearScores(ops, call, 1),
  );
  const answers = call.flag("one_class") ? ops.where(ops.apply("lt", 0, scores), 1, -1) : scores;
  return ops.cast(postTransform(ops, call, answers), "float32");
}

/** Each pair of classes, in the order of their scores. */
const pairsOf = (classes: number): number[][] =>
  range(classes).flatMap((i) => range(classes - i - 1).map((gap) => [i, i + gap + 1]));

/** One score for each pair of classes, which is positive for its first: [rows, pairs]. */
function pairScores(ops: Ops, call: OperatorCall, counts: readonly number[]): Node {
  const others = counts.length - 1;
  const pairs = pairsOf(counts.length);
  // A support vector has a coefficient against each class but its own.
  const coefficients = ops.moveAxis(matrix(ops, call, "coefficients", others, total(counts)), 0, 1);
  const weigh = (kernels: Node): Node => {
    if (others === 1) return ops.matmul(kernels, coefficients);
    const byClass = counts.map((count, i) => {
      const start = total(counts.slice(0, i));
      return ops.matmul(ops.slice(kernels, 1, start, count), ops.slice(coefficients, 0, start, count));
    });
    const sums = ops.concat(byClass, 1);
    const side = (place: (pair: number[]) => number): Node =>
      take(ops, sums, 1, vector(ops, "int32", pairs.map(place)));
    return ops.add(
      side(([i, j]) => i * others + j - 1),
      side(([i, j]) => j * others + i),
    );
  };
  return ops.add(weighedKernels(ops, call, total(counts), weigh), matrix(ops, call, "rho", pairs.length));
}

/** From the share that each pair gives its first class, that of each class against each: [rows, classes, classes]. */
function againstEach(ops: Ops, shares: Node, classes: number): Node {
  const pairs = shares.shape[1];
  const all = ops.pad(ops.concat([shares, ops.sub(1, shares)], 1), 1, 0, 1, 0);
  const pairOf = (i: number, j: number): number => i * classes - (i * (i + 1)) / 2 + j - i - 1;
  const places = table(ops, "int32", [classes, classes], (position) => {
    const [i, j] = [Math.floor(position / classes), position % classes];
    return i === j ? 2 * pairs : i < j ? pairOf(i, j) : pairs + pairOf(j, i);
  });
  return take(ops, all, 1, places);
}

/**
 * The probabilities `p` that best fit those of the pairs, by Wu, Lin and Weng's second method, which minimises `pᵀQp`.
 * It takes the steps that LIBSVM takes and stops where that stops, since the exact minimum differs in the third digit.
 */
function coupled(ops: Ops, wins: Node): Node {
  const [rows, classes] = wins.shape;
  const losses = ops.moveAxis(wins, 1, 2);
  const sum = (x: Node): Node => ops.reduceAxes("add", x, [1], true);
  const isSame = ops.apply("eq", positions(ops, [classes, classes], 0), positions(ops, [classes, classes], 1));
  const diagonal = ops.reduceAxes("add", ops.square(losses), [2], true);
  const form = ops.where(isSame, diagonal, ops.apply("neg", ops.mul(wins, losses)));
  const byClass = [ops.moveAxis(form, 1, 0), ops.moveAxis(diagonal, 1, 0), ops.cast(isSame, "float64")];
  const sweep = (start: Node): Node => {
    const gradient = ops.reduceAxes("add", ops.mul(form, addAxis(ops, start, 1)), [2]);
    const error = ops.reduceAxes("max", ops.apply("abs", ops.sub(gradient, sum(ops.mul(start, gradient)))), [1], true);
    const { states } = ops.scan(
      classes,
      [start, gradient],
      byClass,
      ({ states: [p, slope], rows: [column, own, unit] }) => {
        const step = ops.div(sum(ops.mul(ops.sub(p, unit), slope)), own);
        const moved = (x: Node, direction: Node): Node =>
          ops.div(ops.add(x, ops.mul(step, direction)), ops.add(step, 1));
        return { states: [moved(p, unit), moved(slope, column)], rows: [] };
      },
    );
    return ops.where(ops.apply("lt", error, COUPLING_TOLERANCE / classes), start, states[0]);
  };
  const even = ops.full("float64", [rows, classes], 1 / classes);
  return ops.scan(COUPLING_SWEEPS, [even], [], ({ states }) => ({ states: [sweep(states[0])], rows: [] })).states[0];
}

/** Platt's sigmoid for each pair, then their coupling. */
function probabilities(ops: Ops, call: OperatorCall, scores: Node, classes: number): Node {
  const [slope, offset] = ["prob_a", "prob_b"].map((name) => matrix(ops, call, name, scores.shape[1]));
  const shares = ops.apply("sigmoid", ops.apply("neg", ops.add(ops.mul(scores, slope), offset)));
  return coupled(ops, againstEach(ops, clamp(ops, shares, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY), classes));
}

function classifier(ops: Ops, call: OperatorCall): Result[] {
  const labels = labelsOf(call, "classlabels_ints");
  const classes = counted(labels.length, "the number of classes", 2, MAX_CLASSES);
  const counts = call.get("ints", "vectors_per_class", []);
  if (total(counts) === 0)
    return classify(ops, call, labels, withFirstOffset(ops, call, linearScores(ops, call, classes)));
  check(
    counts.length === classes && counts.every((count) => count >= 0),
    '"vectors_per_class" needs a count for each class',
  );
  const scores = pairScores(ops, call, counts);
  const votes = ops.reduce("add", againstEach(ops, ops.cast(ops.apply("lt", 0, scores), "float32"), classes), 1);
  const isCalibrated = ["prob_a", "prob_b"]
    .map((name) => call.get("floats", name, []))
    .some(({ length }) => length > 0);
  const plain = classes === 2 ? ops.concat([ops.apply("neg", scores), scores], 1) : scores;
  const shown = isCalibrated ? probabilities(ops, call, scores, classes) : plain;
  return [labelOfBest(ops, labels, votes), ops.cast(postTransform(ops, call, shown), "float32")];
}

export const supportVectors: Family = {
  title: "Support-vector machines",
  operators: { "ai.onnx.ml.SVMClassifier": classifier, "ai.onnx.ml.SVMRegressor": regressor },
  notes: {
    "ai.onnx.ml.SVMClassifier": `Up to ${MAX_CLASSES} classes. The label wins the pairs' vote. The scores are probabilities if it has \`prob_a\`, and else those of the pairs.`,
  },
};
