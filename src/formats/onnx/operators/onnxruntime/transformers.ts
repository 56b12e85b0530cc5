// The embeddings, attention and normalization that ONNX Runtime finds in transformers.
import { range, total } from "../../../../base/lists.ts";
import { formatShape, type Shape, sizeOf } from "../../../../base/tensor.ts";
import type { Node } from "../../../../graph/node.ts";
import type { Ops } from "../../../../graph/ops.ts";
import { check } from "../../../checks.ts";
import type { OperatorCall, Result } from "../../call.ts";
import { joinHeads, rotaryEmbedding, splitHeads } from "../attentions.ts";
import { addAxis, alongAxis, positions, withBias } from "../common.ts";
import { take } from "../indexing.ts";
import { layerNormalization, rmsNormalization } from "../normalizations.ts";
import { contributed, requireDefault } from "./domain.ts";

/** The default in this domain, where the standard one has 1e-5. */
const EPSILON = 1e-12;

/** Inputs 0 and 1, and a bias. */
const residual = (ops: Ops, call: OperatorCall, bias: Node | undefined): Node =>
  withBias(ops, withBias(ops, call.input(0, 1), call.input(1)), bias);

function skipLayerNormalization(ops: Ops, call: OperatorCall): Result[] {
  const sum = residual(ops, call, call.optional(4));
  const normalizing = call.withInputs(sum, call.input(2), call.optional(3));
  const { y, mean, inverse } = layerNormalization(ops, normalizing, sum.shape.length - 1, EPSILON);
  return [y, { node: mean }, { node: inverse }, sum];
}

function skipRmsNormalization(ops: Ops, call: OperatorCall): Result[] {
  const sum = residual(ops, call, call.optional(3));
  const { y, inverse } = rmsNormalization(ops, call.withInputs(sum, call.input(2)), sum.shape.length - 1, EPSILON);
  return [y, { node: ops.full(inverse.dtype, inverse.shape, 0) }, { node: inverse }, sum];
}

/** Gives the normalized embeddings, the length of each sequence by its mask, and the embeddings before normalizing. */
export function embedLayerNormalization(ops: Ops, call: OperatorCall): Node[] {
  // It says only whether the lengths are among the outputs.
  call.ignore("mask_index_type");
  const tokens = call.input(0, 2, 2);
  const segments = call.optional(1, 2, 2);
  const mask = call.optional(7, 2, 2);
  const places = call.optional(8, 2, 2) ?? positions(ops, [tokens.shape[1]], 0);
  const embed = (table: number, index: Node): Node => take(ops, call.input(table, 2, 2), 0, index);
  const sum = withBias(ops, withBias(ops, embed(2, tokens), embed(3, places)), segments && embed(4, segments));
  const { y } = layerNormalization(ops, call.withInputs(sum, call.input(5), call.input(6)), 2, EPSILON);
  const counted = mask ? ops.cast(ops.apply("eq", mask, 1), "int32") : ops.full("int32", tokens.shape, 0);
  return [y, ops.reduce("add", counted, 1), sum];
}

/** Which keys are not padding, for scores of `shape`. A list holds each sequence's end, and then perhaps its start. */
function unpadded(ops: Ops, mask: Node, shape: Shape): Node {
  if (mask.shape.length > 1) {
    const perQuery = mask.shape.length === 2 ? addAxis(ops, mask, 1) : mask;
    return ops.apply("lt", 0, addAxis(ops, perQuery, 1));
  }
  const [batch] = shape;
  check(
    [batch, 2 * batch].includes(mask.shape[0]),
    `a mask of shape ${formatShape(mask.shape)} does not fit a batch of ${batch}`,
  );
  const key = positions(ops, shape, 3, mask.dtype);
  const bound = (index: number): Node => alongAxis(ops, ops.slice(mask, 0, index * batch, batch), 4, 0);
  const beforeEnd = ops.apply("lt", key, bound(0));
  return mask.shape[0] === batch ? beforeEnd : ops.apply("and", beforeEnd, ops.apply("le", bound(1), key));
}

interface AttentionExtras {
  readonly mask?: Node;
  /** Added to the scores. */
  readonly bias?: Node;
  /** The earlier keys and values. */
  readonly past: readonly (Node | undefined)[];
}

/** From queries, keys and values by head: the result with its heads joined, and all keys and values so far. */
function attend(ops: Ops, call: OperatorCall, [queries, ...fresh]: readonly Node[], extras: AttentionExtras): Node[] {
  const { mask, bias, past } = extras;
  const [keys, values] = fresh.map((x, i) => (past[i] ? ops.concat([past[i], x], 2) : x));
  const scale = call.float("scale", 0) || queries.shape[3] ** -0.5;
  const penalty = call.float("mask_filter_value", -10000);
  let scores = withBias(ops, ops.mul(ops.matmul(queries, ops.moveAxis(keys, 2, 3)), scale), bias);
  const { shape, dtype } = scores;
  if (mask) scores = withBias(ops, scores, ops.where(unpadded(ops, mask, shape), ops.full(dtype, [], 0), penalty));
  // A single query is taken to be the newest, and sees every key.
  if (call.flag("unidirectional") && shape[2] > 1) {
    check(fresh[0].shape[2] === shape[2], '"unidirectional" needs as many new keys as queries');
    const place = ops.add(positions(ops, shape, 2), shape[3] - shape[2]);
    scores = ops.where(ops.apply("le", positions(ops, shape, 3), place), scores, -Infinity);
  }
  return [joinHeads(ops, ops.matmul(ops.softmax(scores, [3]), values)), keys, values];
}

/** Cuts the last axis of `x` into pieces of these widths. */
function pieces(ops: Ops, x: Node, widths: readonly number[]): Node[] {
  const last = x.shape.length - 1;
  check(
    widths.every(Number.isInteger) && total(widths) === x.shape[last],
    `${formatShape(x.shape)} does not divide into queries, keys and values`,
  );
  return widths.map((width, i) => ops.slice(x, last, total(widths.slice(0, i)), width));
}

/** Input 0 holds queries, keys and values side by side. Then come a mask, the past and a bias for the scores. */
export function packedAttention(ops: Ops, call: OperatorCall): Node[] {
  requireDefault(call, "do_rotary");
  requireDefault(call, "past_present_share_buffer");
  call.ignore("rotary_embedding_dim");
  const packed = call.input(0, 3, 3);
  const widths = call.get("ints", "qkv_hidden_sizes", Array<number>(3).fill(packed.shape[2] / 3));
  check(widths.length === 3, 'attribute "qkv_hidden_sizes" must hold 3 numbers');
  const parts = pieces(ops, packed, widths).map((x) => splitHeads(ops, x, call.count("num_heads")));
  const past = call.optional(2, 5, 5);
  const [y, ...present] = attend(ops, call, parts, {
    mask: call.optional(1, 1, 3),
    bias: call.optional(3),
    past: range(2).map((i) => past && ops.at(past, 0, i)),
  });
  return call.outputs[1] ? [y, ops.stack(present, 0)] : [y];
}

function attention(ops: Ops, call: OperatorCall): Node[] {
  const packed = withBias(ops, ops.matmul(call.input(0, 3, 3), call.input(1, 2, 2)), call.optional(2));
  return packedAttention(
    ops,
    call.withInputs(packed, call.optional(3, 1, 3), call.optional(4, 5, 5), call.optional(5)),
  );
}

function multiHeadAttention(ops: Ops, call: OperatorCall): Node[] {
  const heads = call.count("num_heads");
  const given = [call.input(0, 3, 3), call.input(1, 3, 4), call.input(2, 3, 4)];
  const bias = call.optional(3, 1, 1);
  const widths = given.map(({ shape }) => (shape.length === 3 ? shape[2] : shape[1] * shape[3]));
  const biases = bias && pieces(ops, bias, widths);
  // Keys and values that come by head are from a cache, and have had their bias.
  const parts = given.map((x, i) => (x.shape.length === 4 ? x : splitHeads(ops, withBias(ops, x, biases?.[i]), heads)));
  return attend(ops, call, parts, {
    mask: call.optional(4, 1, 3),
    bias: call.optional(5),
    past: [6, 7].map((index) => call.optional(index, 4, 4)),
  });
}

/** The standard operator with its inputs in another order. A single position is that of the first row. */
function rotary(ops: Ops, call: OperatorCall): Node {
  requireDefault(call, "is_packed_batching");
  check(call.float("scale", 1) === 1, 'attribute "scale" must be 1');
  const x = call.input(0, 3, 4);
  const given = call.input(1, 0, 2);
  const cos = call.input(2, 2, 2);
  const byHead = x.shape.length === 4;
  const heads = byHead ? x : splitHeads(ops, x, call.int("num_heads", 0) || x.shape[2] / (2 * cos.shape[1]));
  const places =
    sizeOf(given.shape) === 1 ? ops.add(given, positions(ops, [1, heads.shape[2]], 1, given.dtype)) : given;
  const y = rotaryEmbedding(ops, call.withInputs(heads, cos, call.input(3), places));
  return byHead ? y : joinHeads(ops, y);
}

export const transformerLayers = contributed(
  {
    title: "ONNX Runtime's transformer layers",
    operators: {
      SkipLayerNormalization: skipLayerNormalization,
      SkipSimplifiedLayerNormalization: skipRmsNormalization,
      EmbedLayerNormalization: embedLayerNormalization,
      Attention: attention,
      MultiHeadAttention: multiHeadAttention,
      RotaryEmbedding: rotary,
    },
    notes: {
      Attention: "Not `do_rotary`, a mask of four axes, or one buffer for past and present.",
      MultiHeadAttention: "Queries, keys and values are three inputs. Not one buffer for past and present.",
    },
  },
  {
    SimplifiedLayerNormalization: (ops, call) => {
      const { y, inverse } = rmsNormalization(ops, call, call.axis(call.input(0), -1));
      return [y, { node: inverse }];
    },
  },
);
