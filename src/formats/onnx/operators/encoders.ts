// The operators of ai.onnx.ml that turn categories into numbers, or numbers into words.
import { range } from "../../../base/lists.ts";
import { isFloat, type Scalar, tensorOf } from "../../../base/tensor.ts";
import { evaluate } from "../../../graph/interpreter.ts";
import { baseOf, mapOf, type Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, refuse } from "../../checks.ts";
import type { Family, OperatorCall } from "../call.ts";
import { classesOfLabel } from "../classes.ts";
import type { OnnxValue } from "../element-types.ts";
import { guardedIndex } from "../guard.ts";
import { describeFeature, isFromScikitLearn } from "../provenance.ts";
import { numbersOf, peek } from "../static-values.ts";
import { withSharedWords, wordsFrom } from "../words.ts";
import { addAxis, positions, vector } from "./common.ts";
import { pick, placeAmong } from "./lookup.ts";

/** Up to so many columns have a failed check each, which names the feature. */
const MAX_NAMED_COLUMNS = 64;

/** The values of the first of these attributes that the node has. Each name ends in its type. */
function listed(ops: Ops, call: OperatorCall, ...names: string[]): OnnxValue | undefined {
  const read = (name: string): OnnxValue | undefined => {
    const type = name.slice(name.lastIndexOf("_") + 1);
    if (type === "tensor") {
      const tensor = call.find("tensor", name);
      const value = tensor && call.surroundings.constants.attribute(tensor, name);
      return value && { ...value, node: ops.merge(value.node, [value.node.shape.length]) };
    }
    const isList = type.endsWith("s");
    if (type.startsWith("string")) {
      const texts = call.find(isList ? "strings" : "string", name);
      return texts === undefined ? undefined : wordsFrom(ops, [texts].flat());
    }
    const isReal = type.startsWith("float");
    const numbers = call.exact(isReal ? (isList ? "floats" : "float") : isList ? "ints" : "int", name);
    return numbers === undefined ? undefined : { node: vector(ops, isReal ? "float32" : "int64", [numbers].flat()) };
  };
  return names.map(read).find(Boolean);
}

/** The floats that `x` was cast from, if it was. A cast would take NaN for 0, and 2.5 for 2. */
function beforeCast(ops: Ops, x: Node): Node {
  const base = baseOf(x);
  const wasFloat = x.dtype === "int64" && base.op === "map" && base.fn === "cast" && isFloat(base.inputs[0].dtype);
  return wasFloat ? ops.view(base.inputs[0], mapOf(x)) : x;
}

const truncated = (ops: Ops, x: Node): Node =>
  ops.where(ops.apply("lt", x, 0), ops.apply("ceil", x), ops.apply("floor", x));

/** For each element of the node's input, its place among `keys`, or else their number. */
function placesIn(ops: Ops, call: OperatorCall, keys: OnnxValue): Node {
  const given = call.value(0);
  check(!given.words === !keys.words, `its input and its keys must both be strings, or both numbers`);
  const [{ node: x }, { node: known }] = withSharedWords(ops, [given, keys]);
  const list = Array.from<Scalar>(evaluate(known).data);
  const source = beforeCast(ops, x);
  const numbers = list.map(Number);
  if (!isFloat(known.dtype) && !(isFloat(source.dtype) && numbers.every(Number.isSafeInteger)))
    return placeAmong(ops, ops.cast(x, "int64"), list);
  const real = isFloat(known.dtype) ? x : isFromScikitLearn(ops) ? source : truncated(ops, source);
  const isNarrow = real.dtype === "float32" && numbers.every((key) => Object.is(key, Math.fround(key)));
  return placeAmong(ops, ops.cast(real, isNarrow ? "float32" : "float64"), numbers);
}

/** `table[places]`, where a place past the table's end is a failed check. */
function pickOrFail(ops: Ops, call: OperatorCall, table: Node, places: Node): Node {
  const checked = (place: Node, x?: Node): Node => {
    const source = (x && describeFeature(ops, x)) ?? `the input of node "${ops.origin}"`;
    const failure = `unknown category in ${source}; give one that the encoder was trained on, or train it with handle_unknown`;
    return pick(ops, table, guardedIndex(ops, place), failure);
  };
  const x = call.input(0);
  const last = x.shape.length - 1;
  if (last < 0) return checked(places, x);
  if (x.shape[last] > MAX_NAMED_COLUMNS || x.shape.includes(0)) return checked(places);
  const columns = range(x.shape[last]).map((i) => checked(ops.slice(places, last, i, 1), ops.slice(x, last, i, 1)));
  return ops.concat(columns, last);
}

function oneHotEncoder(ops: Ops, call: OperatorCall): Node {
  const categories = listed(ops, call, "cats_int64s", "cats_strings") ?? refuse("it lists no categories");
  const numbers = positions(ops, categories.node.shape, 0);
  const places = placesIn(ops, call, categories);
  const place = call.flag("zeros", true) ? places : pickOrFail(ops, call, numbers, places);
  return ops.cast(ops.apply("eq", addAxis(ops, place, place.shape.length), numbers), "float32");
}

/** Whether the input is sure to be among the keys, as a classifier's label may be. */
function isAlwaysFound(ops: Ops, call: OperatorCall, keys: OnnxValue): boolean {
  const { node, words } = call.value(0);
  const fixed = peek(ops, node);
  const possible = words ?? (fixed ? numbersOf(fixed) : classesOfLabel(node));
  const known = new Set<string | number>(keys.words ?? numbersOf(evaluate(keys.node)));
  return possible?.every((value) => known.has(value)) ?? false;
}

function standardDefault(ops: Ops, { node, words }: OnnxValue): OnnxValue {
  if (words) return wordsFrom(ops, ["_Unused"]);
  return { node: ops.literal(tensorOf(node.dtype, [1], [isFloat(node.dtype) ? -0 : -1])) };
}

/** Gives each key its value, and anything else the default. */
function mapped(ops: Ops, call: OperatorCall, keys: OnnxValue, values: OnnxValue): OnnxValue {
  const [[keyCount], [valueCount]] = [keys.node.shape, values.node.shape];
  check(keyCount === valueCount && keyCount > 0, `it has ${keyCount} keys and ${valueCount} values`);
  call.ignore("default_string", "default_float", "default_int64");
  const type = values.words ? "string" : isFloat(values.node.dtype) ? "float" : "int64";
  const stated = listed(ops, call, "default_tensor", `default_${type}`);
  const places = placesIn(ops, call, keys);
  if (isAlwaysFound(ops, call, keys)) return { ...values, node: pick(ops, values.node, places) };
  // An encoder that raises an error in scikit-learn is exported with no default.
  if (!stated && isFromScikitLearn(ops)) return { ...values, node: pickOrFail(ops, call, values.node, places) };
  const [own, fallback] = withSharedWords(ops, [values, stated ?? standardDefault(ops, values)]);
  check(fallback.node.shape[0] === 1 && !fallback.words === !own.words, "its default must be one of its values' type");
  return { ...own, node: pick(ops, ops.concat([own.node, ops.cast(fallback.node, own.node.dtype)], 0), places) };
}

/** Maps words to their numbers, or numbers to their words, whichever the input is. */
const mappedEitherWay = (ops: Ops, call: OperatorCall, words: OnnxValue, numbers: OnnxValue): OnnxValue =>
  call.value(0).words ? mapped(ops, call, words, numbers) : mapped(ops, call, numbers, words);

function labelEncoder(ops: Ops, call: OperatorCall): OnnxValue {
  const classes = listed(ops, call, "classes_strings");
  if (classes) return mappedEitherWay(ops, call, classes, { node: positions(ops, classes.node.shape, 0, "int64") });
  const [keys, values] = ["keys", "values"].map(
    (side) =>
      listed(ops, call, ...["tensor", "int64s", "floats", "strings"].map((type) => `${side}_${type}`)) ??
      refuse(`it lists no ${side}`),
  );
  return mapped(ops, call, keys, values);
}

function categoryMapper(ops: Ops, call: OperatorCall): OnnxValue {
  const [words, numbers] = ["cats_strings", "cats_int64s"].map(
    (name) => listed(ops, call, name) ?? refuse(`attribute "${name}" is missing`),
  );
  return mappedEitherWay(ops, call, words, numbers);
}

export const encoders: Family = {
  title: "Categories",
  operators: {
    "ai.onnx.ml.CategoryMapper": categoryMapper,
    "ai.onnx.ml.LabelEncoder": labelEncoder,
    "ai.onnx.ml.OneHotEncoder": oneHotEncoder,
  },
  notes: {
    "ai.onnx.ml.LabelEncoder":
      "In a file from scikit-learn, an unknown key is a failed check unless the node states a default. See [scikit-learn.md](scikit-learn.md).",
    "ai.onnx.ml.OneHotEncoder": "An unknown category gives zeros or, with `zeros` 0, is a failed check.",
  },
};
