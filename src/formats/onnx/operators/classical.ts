// The domain ai.onnx.ml, which scikit-learn's converter writes.
import { isFloat, sizeOf, tensorOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import type { Family, OperatorCall } from "../call.ts";
import { addAxis, isNaNAt, padOrCrop, vector, withBias } from "./common.ts";
import { take } from "./indexing.ts";
import { dividedByNorm } from "./normalizations.ts";
import { indexOfExtreme, normL1, normL2, normMax } from "./reductions.ts";

/** These operators give float32, whatever they take. */
const features = (ops: Ops, call: OperatorCall): Node => ops.cast(call.input(0, 1), "float32");
export const asRows = (ops: Ops, x: Node): Node => (x.shape.length === 1 ? addAxis(ops, x, 0) : x);

/** An attribute that holds trained numbers. */
function trained(call: OperatorCall, name: string, values = call.get("floats", name)): Node {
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

/** Applies "post_transform" to scores of shape [rows, classes]. */
export function postTransform(ops: Ops, call: OperatorCall, scores: Node): Node {
  return call.choice("post_transform", {
    NONE: () => scores,
    LOGISTIC: () => ops.apply("sigmoid", scores),
    SOFTMAX: () => ops.softmax(scores, [1]),
  })();
}

export function integerLabels(call: OperatorCall, name: string): readonly number[] {
  check(!call.find("strings", "classlabels_strings"), "its labels are strings; train the model on integer labels");
  return call.get("ints", name);
}

/** A classifier's two outputs: the winning label, and the transformed scores. */
export function classify(ops: Ops, call: OperatorCall, labels: readonly number[], given: Node): Node[] {
  // Two classes may share one score, which is that of the second.
  const scores = given.shape[1] === 1 ? ops.concat([ops.apply("neg", given), given], 1) : given;
  check(scores.shape[1] === labels.length, `it has ${labels.length} labels for ${scores.shape[1]} scores`);
  const winner = ops.at(indexOfExtreme(ops, "max", scores, 1), 1, 0);
  return [take(ops, vector(ops, "int64", labels), 0, winner), ops.cast(postTransform(ops, call, scores), "float32")];
}

function linearClassifier(ops: Ops, call: OperatorCall): Node[] {
  call.ignore("multi_class");
  return classify(ops, call, integerLabels(call, "classlabels_ints"), linearScores(ops, call));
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
    "ai.onnx.ml.OneHotEncoder": (ops, call) => {
      check(call.flag("zeros", true), 'it must fail on an unknown category; train it with handle_unknown="ignore"');
      const x = ops.cast(call.input(0), "int64");
      const categories = vector(ops, "int64", call.get("ints", "cats_int64s"));
      return ops.cast(ops.apply("eq", addAxis(ops, x, x.shape.length), categories), "float32");
    },
    "ai.onnx.ml.ArrayFeatureExtractor": (ops, call) => {
      const rows = asRows(ops, call.input(0, 1));
      const columns = call.input(1);
      return take(ops, rows, rows.shape.length - 1, ops.reshape(columns, [sizeOf(columns.shape)]));
    },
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
      "Integer labels. `post_transform` is `NONE`, `LOGISTIC` or `SOFTMAX`. One score s for two classes becomes [-s, s].",
    "ai.onnx.ml.OneHotEncoder": "Integer categories, with unknown ones giving zeros.",
    "ai.onnx.ml.ZipMap": "Gives the plain tensor, with its columns in the order of the labels.",
  },
};
