// Group-wise quantized products, for language models.
import { INSTRUCTION_SETS, type Machine } from "../../base/machine.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { largest, stepFor } from "./scales.ts";
import { nearestInteger, packWords, TOP_BITS } from "./words.ts";

/**
 * The product of rows with integer weights, where both have a scale for each group of channels. A channel far larger
 * than the rest, as language models have, then coarsens only its own group.
 *
 * `words` is [columns, groups, words of a group], with channels placed as `packWords` does, and `scales` is
 * [columns, groups]. Where the machine multiplies unsigned bytes, it is the weights that have 128 added: what that adds
 * to a sum then depends on the row alone, and takes no room among the weights.
 */
export function groupedProduct(x: Node, words: Node, scales: Node, machine: Machine, ops: Ops): Node {
  const { bytes } = INSTRUCTION_SETS[machine.instructionSet];
  const [[rows], [columns, groups, length]] = [x.shape, words.shape];
  const grouped = ops.reshape(x, [rows, groups, 4 * length]);
  const magnitude = largest(grouped, [2], ops);
  const levels = nearestInteger(ops.add(ops.mul(grouped, ops.div(127, magnitude)), 128), ops);
  const signed = ops.apply("xor", packWords(levels, 2, 4, ops), TOP_BITS);

  const forColumns = (perRow: Node, ...trailing: number[]): Node =>
    ops.broadcast(ops.reshape(perRow, [rows, 1, groups, ...trailing]), [rows, columns, groups, ...trailing]);
  const inputs = forColumns(signed, length);
  const dots = ops.contract(ops.broadcast(words, inputs.shape), inputs, 1, bytes);
  const surplus = (): Node => ops.contract(ops.full("int32", signed.shape, TOP_BITS), signed, 1, bytes);
  const sums = bytes === "unsigned" ? ops.sub(dots, forColumns(surplus())) : dots;
  return ops.contract(ops.mul(ops.cast(sums, "float32"), scales), forColumns(stepFor(magnitude, 127, ops)), 1);
}
