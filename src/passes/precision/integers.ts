// Vectorizes the integer operations of models that were quantized elsewhere.
import { range } from "../../base/lists.ts";
import type { Machine } from "../../base/machine.ts";
import { bytesPer, isFloat, limitsOf } from "../../base/tensor.ts";
import { boxMap, image, within } from "../../graph/index-map.ts";
import { evaluate } from "../../graph/interpreter.ts";
import { baseOf, type Graph, mapOf, type Node, variesAlong } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { rewrite } from "../rewrite.ts";
import { channelsOf } from "./layers.ts";
import { multiplyWords, nearestInteger, packWords } from "./words.ts";

const operandsOf = (node: Node, fn: string): readonly Node[] =>
  node.op === "map" && node.fn === fn ? node.inputs : [];

/** Surely a whole number, or not finite. */
function isWhole(operand: Node): boolean {
  const node = baseOf(operand);
  if (node.op === "constant")
    return node.parameter === undefined && (node.value.data as Float32Array).every(Number.isInteger);
  if (node.op !== "map") return false;
  return (
    node.fn === "round" ||
    (node.fn === "cast" && !isFloat(node.inputs[0].dtype)) ||
    (["add", "max", "min"].includes(node.fn) && node.inputs.every(isWhole))
  );
}

/**
 * Makes files that were quantized elsewhere fast, with the same results. Their small integers stay in 32-bit lanes on
 * the way from one layer to the next, and their integer products use the machine's instruction for bytes.
 */
export function vectorizeIntegers(graph: Graph, machine: Machine): Graph {
  return rewrite(graph, (ops) => {
    /** For int32 nodes that hold one byte: its least value. */
    const bytes = new Map<Node, number>();
    return {
      node(node, inputs) {
        if (node.known || node.dtype !== "int32") return undefined;
        if (node.op === "contract" && !node.bytes) return byteProduct(node, inputs, bytes, machine, ops);
        if (operandsOf(node, "cast").length === 0 || bytesPer(inputs[0].dtype) > 2) return undefined;
        const wide = widened(inputs[0], ops) ?? ops.rebuild(node, inputs);
        if (bytesPer(inputs[0].dtype) === 1) bytes.set(baseOf(wide), Number(limitsOf(inputs[0].dtype)[0]));
        return wide;
      },
    };
  });
}

/** A small integer as an int32, straight from the float that it was cast from. */
function widened(narrow: Node, ops: Ops): Node | undefined {
  const [source] = operandsOf(baseOf(narrow), "cast");
  if (source?.dtype !== "float32" || narrow.dtype === "bool" || !isWhole(source)) return undefined;
  const [least, greatest] = limitsOf(narrow.dtype).map(Number);
  const saturated = ops.where(
    ops.map("eq", source, source),
    ops.apply("min", ops.apply("max", source, least), greatest),
    0,
  );
  return ops.view(nearestInteger(saturated, ops), mapOf(narrow));
}

/** Σ (byte - zero) · w, where w fits a signed byte. */
function byteProduct(
  node: Node,
  operands: readonly Node[],
  bytes: ReadonlyMap<Node, number>,
  machine: Machine,
  ops: Ops,
): Node | undefined {
  const [centred, weights] = [false, true].map((known) => operands.find((operand) => operand.known === known));
  if (!centred || !weights) return undefined;
  const difference = operandsOf(baseOf(centred), "sub").map((operand) => ops.view(operand, mapOf(centred)));
  const [x, zero] = difference.length > 0 ? difference : [centred, ops.full("int32", centred.shape, 0)];
  const least = bytes.get(baseOf(x));
  const channels = channelsOf(node, x, weights);
  const rank = node.shape.length;
  const folded = range(x.shape.length).slice(rank);
  if (least === undefined || !channels || channels.count % 4 !== 0 || folded.some((axis) => variesAlong(zero, axis)))
    return undefined;
  if (!(evaluate(baseOf(weights)).data as Int32Array).every((value) => value >= -128 && value < 128)) return undefined;

  const box = image(mapOf(x));
  const shape = x.shape.with(channels.axis, channels.count / 4);
  const spread = (words: Node): Node =>
    ops.view(words, {
      ...within(mapOf(x), box),
      shape,
    });
  const inputs = packWords(ops.sub(ops.view(baseOf(x), boxMap(box)), least), channels.own, 4, ops);
  const words = ops.broadcast(
    packWords(ops.apply("and", ops.withoutBroadcast(weights), 0xff), channels.axis, 4, ops),
    shape,
  );
  const sums = ops.reduce("add", weights, folded.length);
  const shift = ops.sub(
    folded.reduce((rest) => ops.at(rest, rank, 0), zero),
    least,
  );
  return ops.sub(multiplyWords(inputs, spread, words, sums, folded.length, machine, ops), ops.mul(shift, sums));
}
