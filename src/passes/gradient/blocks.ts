// Cache blocking for the long sums of weight gradients.
import { leastBy, range, total } from "../../base/lists.ts";
import type { Machine } from "../../base/machine.ts";
import { bytesPer, sizeOf } from "../../base/tensor.ts";
import { boxShape, flatIndex, image } from "../../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node, trailingAxes, variesAlong } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { rewrite } from "../rewrite.ts";

/** The share of the second-level cache for one block of the operands. The sums, twice, take up to as much again. */
const L2_SHARE = 0.5;
/** A shorter sum would spend its time adding to the total. */
const MIN_TERMS = 128;
/** Operands that are read fewer times than this gain nothing from staying in the cache. */
const MIN_REUSE = 8;

const elementsOf = (x: Node): number => sizeOf(boxShape(image(mapOf(x))));

function inBlocks(node: Node, operands: readonly Node[], budget: number, ops: Ops): Node | undefined {
  const [{ shape }] = operands;
  const elements = total(operands.map(elementsOf));
  if (elements <= budget || 2 * sizeOf(node.shape) > budget || sizeOf(shape) < MIN_REUSE * elements) return undefined;
  const folded = range(shape.length).slice(node.shape.length);
  const shared = folded.filter((axis) => operands.every((x) => variesAlong(x, axis)));
  if (shared.length === 0) return undefined;
  const largest = leastBy(operands, (x) => -elementsOf(x));
  const { steps } = flatIndex(mapOf(largest), baseOf(largest).shape);
  const axis = leastBy(shared, (own) => -Math.abs(steps[own]));
  const terms = sizeOf(trailingAxes(node));
  const counts = range(shape[axis] + 1).filter((count) => shape[axis] % count === 0 && terms >= count * MIN_TERMS);
  const count = counts.find((blocks) => elements <= blocks * budget) ?? counts.at(-1) ?? 1;
  if (count === 1) return undefined;

  const rows = shape[axis] / count;
  const blocks = operands.map((operand) => {
    const x = ops.withoutBroadcast(operand);
    return ops.moveAxis(ops.reshape(x, x.shape.toSpliced(axis, 1, count, rows)), axis, 0);
  });
  const { states } = ops.scan(count, [ops.full(node.dtype, node.shape, 0)], blocks, (now) => {
    const [a, b] = now.rows.map((x) => ops.broadcast(x, shape.with(axis, rows)));
    return { states: [ops.add(now.states[0], ops.contract(a, b, folded.length))], rows: [] };
  });
  return states[0];
}

/**
 * A weight's gradient sums over the whole batch and all of time, and each tile of it would fetch both operands from
 * beyond the cache. So such a sum becomes a scan over blocks of its terms.
 */
export function blockLongSums(graph: Graph, { caches }: Machine): Graph {
  return rewrite(graph, (ops) => ({
    node: (node, operands) =>
      node.op === "contract" && !node.known && !node.bytes
        ? inBlocks(node, operands, (L2_SHARE * caches.l2) / bytesPer(node.dtype), ops)
        : undefined,
  }));
}
