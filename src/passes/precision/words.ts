// Packs small integers into 32-bit words, and multiplies such words.
import { range } from "../../base/lists.ts";
import { INSTRUCTION_SETS, type Machine } from "../../base/machine.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";

/** Adding this to a small float leaves the nearest integer in its low bits. */
const ROUNDER = 1.5 * 2 ** 23;
const ROUNDER_BITS = 0x4b400000;

/** Flipping these takes 128 from each unsigned byte of a word, and leaves it signed. */
export const TOP_BITS = 0x80808080 | 0;

/** The nearest int32 to a float32 of at most 22 bits. Unlike a cast it has nothing to saturate, so it takes two steps. */
export const nearestInteger = (x: Node, ops: Ops): Node =>
  ops.sub(ops.bitcast(ops.add(x, ROUNDER), "int32"), ROUNDER_BITS);

/** How many integers share a word: four bytes, or two int16. */
export type PerWord = 2 | 4;

/** The first channel that goes into each part of the words. Where two ranges overlap, the later one's weights must be zeros. */
export function partOffsets(count: number, perWord: PerWord): number[] {
  const words = Math.ceil(count / perWord);
  return range(perWord).map((part) => Math.min(part * words, count - words));
}

/** Packs small int32 values, none negative, into words. They lie far apart on the axis, so nothing moves between lanes. */
export function packWords(values: Node, axis: number, perWord: PerWord, ops: Ops): Node {
  const count = values.shape[axis];
  const [first, ...others] = partOffsets(count, perWord).map((start) =>
    ops.slice(values, axis, start, Math.ceil(count / perWord)),
  );
  return others.reduce((word, part, i) => ops.map("or", word, ops.apply("shl", part, (32 / perWord) * (i + 1))), first);
}

/**
 * Sums products of unsigned bytes with signed ones, by whichever instruction the machine has, to the same result.
 * `spread` views the packed inputs as the product's operand, and `sums` are those of each result's weights.
 */
export function multiplyWords(
  inputs: Node,
  spread: (words: Node) => Node,
  weights: Node,
  sums: Node,
  depth: number,
  machine: Machine,
  ops: Ops,
): Node {
  const { bytes } = INSTRUCTION_SETS[machine.instructionSet];
  // These weights come from elsewhere, and may be -128.
  if (bytes !== "signed") return ops.contract(spread(inputs), weights, depth, "unsigned");
  return ops.add(ops.contract(spread(ops.apply("xor", inputs, TOP_BITS)), weights, depth, bytes), ops.mul(sums, 128));
}
