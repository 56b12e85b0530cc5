// Compiled code has no text. A tensor of strings is a tensor of indices into a list of words that is known when compiling.
import { range, unique } from "../../base/lists.ts";
import { sizeOf, tensorOf } from "../../base/tensor.ts";
import type { Ops } from "../../graph/ops.ts";
import { at, check, checkedShape } from "../checks.ts";
import type { OnnxValue } from "./element-types.ts";
import type { TensorProto } from "./schema.ts";

/** The number of the element type. */
export const STRING = 8;

export function wordsFrom(ops: Ops, texts: readonly string[], shape: readonly number[] = [texts.length]): OnnxValue {
  const words = unique(texts);
  const places = new Map(words.map((word, place) => [word, place]));
  const indices = texts.map((text) => places.get(text) ?? 0);
  return { node: ops.literal(tensorOf("int64", shape, indices)), words };
}

export function storedWords(ops: Ops, { name, strings, dims }: TensorProto): OnnxValue {
  return at(`tensor "${name}"`, () => {
    check(strings.length === sizeOf(checkedShape(dims)), "its shape does not fit its strings; export the model again");
    return wordsFrom(ops, strings, dims);
  });
}

/** The same values, with one list of words for all that have any. It begins with the first one's. */
export function withSharedWords<Value extends OnnxValue | undefined>(
  ops: Ops,
  values: readonly Value[],
): readonly Value[] {
  if (!values.some((value) => value?.words)) return values;
  const all = wordsFrom(
    ops,
    values.flatMap((value) => value?.words ?? []),
  );
  const { words = [] } = all;
  let start = 0;
  return values.map((value) => {
    if (!value?.words) return value;
    const { node, words: own } = value;
    const renumbered = ops.slice(all.node, 0, start, own.length);
    start += own.length;
    if (range(own.length).every((place) => own[place] === words[place])) return { ...value, words };
    return { ...value, node: ops.gather(ops.broadcast(renumbered, [...node.shape, own.length]), node), words };
  });
}

/** These only move elements, so their results have the words of their inputs. */
const MOVING = new Set([
  ...["Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"],
  ...["Slice", "Split", "Concat", "Gather", "GatherElements", "Where", "ai.onnx.ml.ArrayFeatureExtractor"],
]);

/** These give the same answer for indices as for words, or look at the words themselves. */
const READING = new Set([
  ...["Shape", "Size", "Equal", "Cast"],
  ...["LabelEncoder", "CategoryMapper", "OneHotEncoder"].map((name) => `ai.onnx.ml.${name}`),
]);

/** The words of an operator's results, given inputs that share theirs. */
export function wordsThrough(operator: string, inputs: readonly (OnnxValue | undefined)[]): OnnxValue["words"] {
  const words = inputs.find((input) => input?.words)?.words;
  if (MOVING.has(operator)) return words;
  check(
    !words || READING.has(operator),
    "it does not take strings here; export the model with integers in their place",
  );
  return undefined;
}
