import { formatShape, type Shape } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, choose } from "../../checks.ts";
import type { Family, OperatorCall } from "../call.ts";
import { numbersOf, peek } from "../static-values.ts";
import { addAxis, alongAxis, padOrCrop, positions, splitAxis } from "./common.ts";
import { take } from "./indexing.ts";

/** From [batch, rows, heads · width] to [batch, heads, rows, width]. */
export const splitHeads = (ops: Ops, x: Node, heads: number): Node =>
  ops.moveAxis(splitAxis(ops, x, 2, heads, x.shape[2] / heads), 2, 1);

export function joinHeads(ops: Ops, x: Node): Node {
  const [batch, heads, rows, width] = x.shape;
  return ops.reshape(ops.moveAxis(x, 1, 2), [batch, rows, heads * width]);
}

/** An input as [batch, heads, rows, width], whether it comes so or as [batch, rows, heads · width]. */
function byHead(ops: Ops, call: OperatorCall, index: number, headCount: string): Node {
  const x = call.input(index, 3, 4);
  call.ignore(headCount);
  if (x.shape.length === 4) return x;
  return splitHeads(ops, x, call.count(headCount));
}

/** Undoes `byHead` for a result laid out like the first input. */
function likeFirstInput(ops: Ops, call: OperatorCall, y: Node): Node {
  return call.input(0).shape.length === 4 ? y : joinHeads(ops, y);
}

/** Multiplies each head of `x` by the matrix of its group, since several heads may share a key and a value. */
function perGroup(ops: Ops, x: Node, matrices: Node): Node {
  const [heads, groups] = [x.shape[1], matrices.shape[1]];
  check(heads % groups === 0, `${heads} query heads do not divide among ${groups} key heads`);
  const product = ops.matmul(splitAxis(ops, x, 1, groups, heads / groups), addAxis(ops, matrices, 2));
  return ops.reshape(product, product.shape.toSpliced(1, 2, heads));
}

/** Which keys each query may see, by position: one condition per rule that applies. */
function visibility(ops: Ops, call: OperatorCall, shape: Shape): Node[] {
  const [query, key] = [2, 3].map((axis) => positions(ops, shape, axis, "int64"));
  const given = call.optional(6);
  const lengths = given && alongAxis(ops, given, 4, 0);
  // Queries follow the keys that were cached before this call.
  const place = ops.add(query, lengths ? ops.sub(lengths, shape[2]) : (call.optional(4)?.shape[2] ?? 0));
  const [left, right] = [call.int("left_window_size", -1), call.int("right_window_size", -1)];
  return [
    call.flag("is_causal") && ops.apply("le", key, place),
    lengths && ops.apply("lt", key, lengths),
    left >= 0 && ops.apply("le", ops.sub(place, key), left),
    right >= 0 && ops.apply("le", ops.sub(key, place), right),
  ].flatMap((condition) => condition || []);
}

function masked(ops: Ops, call: OperatorCall, scores: Node): Node {
  const given = call.optional(3, 1);
  const keys = scores.shape[3];
  const conditions = visibility(ops, call, scores.shape);
  let biased = scores;
  if (given) {
    const last = given.shape.length - 1;
    const isBool = given.dtype === "bool";
    const values = isBool ? given : ops.cast(given, scores.dtype);
    // A mask that is too short hides the remaining keys.
    const missing = given.shape[last] === 1 ? 0 : Math.max(keys - given.shape[last], 0);
    const mask = ops.broadcast(padOrCrop(ops, values, last, 0, missing, isBool ? 0 : -Infinity), scores.shape);
    if (isBool) conditions.push(mask);
    else biased = ops.add(scores, mask);
  }
  return conditions.length > 0
    ? ops.where(
        conditions.reduce((a, b) => ops.apply("and", a, b)),
        biased,
        -Infinity,
      )
    : biased;
}

/** Which queries may see no key, as [batch, heads, queries, 1]; undefined if it is known that all see one. */
function seeingNothing(ops: Ops, call: OperatorCall, scores: Node): Node | undefined {
  if (!call.optional(3) && !call.optional(6) && call.int("left_window_size", -1) < 0) return undefined;
  const bias = masked(ops, call, ops.full(scores.dtype, scores.shape, 0));
  const hidden = ops.apply("eq", ops.reduceAxes("max", bias, [3], true), -Infinity);
  const known = peek(ops, ops.withoutBroadcast(hidden));
  return known && !numbersOf(known).includes(1) ? undefined : hidden;
}

function attention(ops: Ops, call: OperatorCall): Node[] {
  call.ignore("softmax_precision");
  const queries = byHead(ops, call, 0, "q_num_heads");
  const [keys, values] = [1, 2].map((index) => {
    const [fresh, past] = [byHead(ops, call, index, "kv_num_heads"), call.optional(index + 3, 4, 4)];
    return past ? ops.concat([past, fresh], 2) : fresh;
  });
  const scores = ops.mul(
    perGroup(ops, queries, ops.moveAxis(keys, 2, 3)),
    call.float("scale", queries.shape[3] ** -0.5),
  );
  const cap = call.float("softcap", 0);
  const capped = cap > 0 ? ops.mul(ops.apply("tanh", ops.div(scores, cap)), cap) : scores;
  // Before opset 25, some releases of ONNX cap the scores after adding the mask, and number the stages to match.
  const early = call.opset < 25;
  const addsMask = (call.optional(3)?.dtype ?? "bool") !== "bool";
  check(
    !(early && addsMask && cap > 0),
    '"softcap" with a float mask is ambiguous in this opset; export the model with opset 25 or later',
  );
  const logits = masked(ops, call, capped);
  const weights = ops.softmax(logits, [3]);
  const hidden = seeingNothing(ops, call, scores);
  const orZeros = (rows: Node): Node => (hidden ? ops.where(hidden, 0, rows) : rows);
  const stages = { 0: scores, 1: early && cap <= 0 ? logits : capped, 2: logits, 3: orZeros(weights) };
  const shown = choose('attribute "qk_matmul_output_mode"', `${call.int("qk_matmul_output_mode", 0)}`, stages);
  return [likeFirstInput(ops, call, orZeros(perGroup(ops, weights, values))), keys, values, shown];
}

export function rotaryEmbedding(ops: Ops, call: OperatorCall): Node {
  const x = byHead(ops, call, 0, "num_heads");
  const places = call.optional(3, 2, 2);
  const interleaved = call.flag("interleaved");
  const width = call.int("rotary_embedding_dim", 0) || x.shape[3];
  check(width % 2 === 0, `it cannot rotate ${width} columns of ${formatShape(x.shape)} in pairs`);
  const half = width / 2;
  const [cos, sin] = [1, 2].map((index) => {
    const angles = places ? take(ops, call.input(index, 2, 2), 0, places) : call.input(index, 3, 3);
    return addAxis(ops, ops.slice(angles, 2, 0, half), 1);
  });
  const [real, imaginary] = [0, 1].map((i) =>
    interleaved ? ops.slice(x, 3, i, half, 2) : ops.slice(x, 3, i * half, half),
  );
  const parts = [
    ops.sub(ops.mul(real, cos), ops.mul(imaginary, sin)),
    ops.add(ops.mul(real, sin), ops.mul(imaginary, cos)),
  ];
  const rotated = interleaved ? ops.reshape(ops.stack(parts, 4), x.shape.with(3, width)) : ops.concat(parts, 3);
  return likeFirstInput(ops, call, ops.concat([rotated, ops.slice(x, 3, width, x.shape[3] - width)], 3));
}

export const attentions: Family = {
  title: "Attention",
  operators: { Attention: attention, RotaryEmbedding: rotaryEmbedding },
  notes: { Attention: "A query that may see no key gives zeros. `softcap` with a float mask needs opset 25." },
};
