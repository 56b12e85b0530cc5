// The domain ai.onnx.ml, which scikit-learn's converter writes.
import { isFloat, sizeOf, tensorOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import type { Classes } from "../../../runtime/manifest.ts";
import { check } from "../../checks.ts";
import type { Family, OperatorCall, Result } from "../call.ts";
import { markAsLabel } from "../classes.ts";
import { numbersOf, peek } from "../static-values.ts";
import { wordsFrom } from "../words.ts";
import { addAxis, isNaNAt, padOrCrop, vector, withBias } from "./common.ts";
import { take } from "./indexing.ts";
import { dividedByNorm } from "./normalizations.ts";
import { indexOfExtreme, normL1, normL2, normMax } from "./reductions.ts";

/** These operators give float32, whatever they take. */
const features = (ops: Ops, call: OperatorCall): Node => ops.cast(call.input(0, 1), "float32");
export const asRows = (ops: Ops, x: Node): Node => (x.shape.length === 1 ? addAxis(ops, x, 0) : x);

/** An attribute that holds trained numbers. */
export function trained(call: OperatorCall, name: string, values = call.get("floats", name)): Node {
  return call.surroundings.constants.parameter(
    `${call.outputs[0]}.${name}`,
    tensorOf("float32", [values.length], values),
  );
}

function linearScores(ops: Ops, call: OperatorCall): Node {
  const rows = asRows(ops, ops.cast(call.input(0, 1, 2), "float32"));
  const coefficients = trained(call, "coefficients");
  const intercepts = call.get("floats", "intercepts", []);
  const [[count], [, width]] = [coefficients.shape, rows.shape];
  check(count > 0 && count % width === 0, `its ${count} coefficients do not fit rows of ${width} features`);
  const weights = ops.moveAxis(ops.reshape(coefficients, [count / width, width]), 0, 1);
  return withBias(
    ops,
    ops.matmul(rows, weights),
    intercepts.length > 0 ? trained(call, "intercepts", intercepts) : undefined,
  );
}

/** A softmax over the scores that are not zero. */
export function softmaxOfNonzero(ops: Ops, scores: Node): Node {
  const isZero = ops.apply("le", ops.apply("abs", scores), 1e-7);
  const weights = ops.apply("exp", ops.sub(scores, ops.reduceAxes("max", scores, [1], true)));
  const kept = ops.where(isZero, 0, weights);
  return ops.div(kept, ops.reduceAxes("add", kept, [1], true));
}

/** The normal distribution's quantile, by Winitzki's approximation, as ONNX Runtime computes it. */
export function probit(ops: Ops, shares: Node): Node {
  const shape = 0.147;
  const centred = ops.sub(ops.mul(ops.cast(shares, "float64"), 2), 1);
  const logarithm = ops.apply("log", ops.sub(1, ops.square(centred)));
  const middle = ops.add(ops.mul(logarithm, 0.5), 2 / (Math.PI * shape));
  const root = ops.apply("sqrt", ops.sub(ops.square(middle), ops.div(logarithm, shape)));
  const size = ops.apply("sqrt", ops.mul(ops.apply("max", ops.sub(root, middle), 0), 2));
  return ops.cast(ops.where(ops.apply("lt", centred, 0), ops.apply("neg", size), size), shares.dtype);
}

/** Applies "post_transform" to scores of shape [rows, classes]. */
export function postTransform(ops: Ops, call: OperatorCall, scores: Node): Node {
  return call.choice("post_transform", {
    NONE: () => scores,
    LOGISTIC: () => ops.apply("sigmoid", scores),
    SOFTMAX: () => ops.softmax(scores, [1]),
    SOFTMAX_ZERO: () => softmaxOfNonzero(ops, scores),
    PROBIT: () => probit(ops, scores),
  })();
}

/** A classifier's labels: words, or the integers in the attribute `name`. */
export function labelsOf(call: OperatorCall, name: string): Classes {
  const words = call.get("strings", "classlabels_strings", []);
  const integers = call.get("ints", name, words.length > 0 ? [] : undefined);
  return words.length > 0 ? words : integers;
}

const areWords = (labels: Classes): labels is readonly string[] => typeof labels[0] === "string";

/** The label of each row's greatest score, or of the first of several. */
export function labelOfBest(ops: Ops, labels: Classes, scores: Node): Result {
  const winner = ops.at(indexOfExtreme(ops, "max", scores, 1), 1, 0);
  if (!areWords(labels)) return markAsLabel(take(ops, vector(ops, "int64", labels), 0, winner), labels);
  const { node, words } = wordsFrom(ops, labels);
  return { node: take(ops, node, 0, winner), words };
}

/** A classifier's two outputs: the winning label, and the transformed scores. */
export function classify(ops: Ops, call: OperatorCall, labels: Classes, given: Node): Result[] {
  // Two classes may share one score, which is that of the second.
  const scores = given.shape[1] === 1 ? ops.concat([ops.apply("neg", given), given], 1) : given;
  check(scores.shape[1] === labels.length, `it has ${labels.length} labels for ${scores.shape[1]} scores`);
  return [labelOfBest(ops, labels, scores), ops.cast(postTransform(ops, call, scores), "float32")];
}

function featureExtractor(ops: Ops, call: OperatorCall): Node {
  const [x, columns] = [call.input(0, 1), call.input(1)];
  const rows = asRows(ops, x);
  const picked = take(ops, rows, rows.shape.length - 1, ops.reshape(columns, [sizeOf(columns.shape)]));
  // This is how the converter finds the label of a classifier that it writes in standard operators.
  const classes = x.shape.length === 1 && !isFloat(x.dtype) && !columns.known ? peek(ops, x) : undefined;
  return classes ? markAsLabel(picked, numbersOf(classes)) : picked;
}

function linearClassifier(ops: Ops, call: OperatorCall): Result[] {
  call.ignore("multi_class");
  return classify(ops, call, labelsOf(call, "classlabels_ints"), linearScores(ops, call));
}

function imputer(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0);
  const floats = call.find("floats", "imputed_value_floats");
  const missingFloat = call.float("replaced_value_float", 0);
  const missingInteger = call.int("replaced_value_int64", 0);
  const [values, missing] = floats
    ? [floats, missingFloat]
    : [call.get("ints", "imputed_value_int64s"), missingInteger];
  check(isFloat(x.dtype) === Boolean(floats), `its values do not have the input's type, ${x.dtype}`);
  const isMissing = Number.isNaN(missing) ? isNaNAt(ops, x) : ops.apply("eq", x, missing);
  return ops.where(isMissing, vector(ops, x.dtype, values), x);
}

export const classical: Family = {
  title: "Classical machine learning",
  operators: {
    "ai.onnx.ml.Scaler": (ops, call) => {
      const dtype = call.input(0).dtype === "float64" ? "float64" : "float32";
      const [offset, scale] = ["offset", "scale"].map((name) => ops.cast(trained(call, name), dtype));
      return ops.cast(ops.mul(ops.sub(ops.cast(call.input(0), dtype), offset), scale), "float32");
    },
    "ai.onnx.ml.Normalizer": (ops, call) => {
      const x = features(ops, call);
      const norm = call.choice("norm", { MAX: normMax, L1: normL1, L2: normL2 });
      return dividedByNorm(ops, x, norm(ops, x, [x.shape.length - 1]));
    },
    "ai.onnx.ml.Binarizer": (ops, call) => {
      const x = call.input(0);
      return ops.cast(
        ops.apply("lt", call.float("threshold", 0), isFloat(x.dtype) ? x : ops.cast(x, "float64")),
        x.dtype,
      );
    },
    "ai.onnx.ml.Imputer": imputer,
    "ai.onnx.ml.ArrayFeatureExtractor": featureExtractor,
    "ai.onnx.ml.FeatureVectorizer": (ops, call) => {
      const widths = call.get("ints", "inputdimensions");
      check(widths.length === call.variadic().length, '"inputdimensions" must list one width per input');
      const parts = widths.map((width, i) => {
        const rows = asRows(ops, ops.cast(call.input(i, 1, 2), "float32"));
        return padOrCrop(ops, rows, 1, 0, width - rows.shape[1], 0);
      });
      return ops.concat(parts, 1);
    },
    "ai.onnx.ml.LinearRegressor": (ops, call) => {
      call.ignore("targets");
      return postTransform(ops, call, linearScores(ops, call));
    },
    "ai.onnx.ml.LinearClassifier": linearClassifier,
    "ai.onnx.ml.ZipMap": (_, call) => {
      call.ignore("classlabels_int64s", "classlabels_strings");
      return call.input(0);
    },
  },
  notes: {
    "ai.onnx.ml.LinearClassifier":
      "A label that is a word comes out as its index. One score s for two classes becomes [-s, s].",
    "ai.onnx.ml.ZipMap": "Gives the plain tensor, with its columns in the order of the labels.",
  },
};
