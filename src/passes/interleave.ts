// Sums that are taken strictly in order have the same bits however they are tiled or batched, but each term waits for the last.
import { range } from "../base/lists.ts";
import { isFloat, sizeOf } from "../base/tensor.ts";
import { type Graph, type Node, trailingAxes, variesAlong } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { rewrite } from "./rewrite.ts";

/** With this many sums side by side, a core has enough to do while each waits. It is the same for every processor. */
const ENOUGH_SUMS = 64;
const LANES = 8;
const FEWEST_TERMS = 32;

/** Into how many partial sums a node's terms should be dealt. */
function waysFor(node: Node, terms: number): number {
  const sums = sizeOf(node.shape);
  // A matrix product has vectors along its result. Any other sum probably has its terms side by side in memory.
  const isMatrixProduct =
    node.op === "contract" && node.inputs.some((x) => node.shape.some((_, axis) => !variesAlong(x, axis)));
  const wanted = 2 ** Math.ceil(Math.log2(ENOUGH_SUMS / sums));
  if (isMatrixProduct && wanted <= 4) return terms >= (FEWEST_TERMS / 2) * wanted ? wanted : 1;
  // The partial sums are added up in order too, so there are no more of them than each has terms.
  return Math.max(LANES, Math.min(wanted, 2 ** Math.floor(Math.log2(terms) / 2)));
}

function interleaved(node: Node, ops: Ops): Node {
  const isSum = node.op === "contract" || (node.op === "reduce" && node.fn === "add");
  if (!isSum || !isFloat(node.dtype) || node.known) return node;
  const { shape } = node.inputs[0];
  const rank = node.shape.length;
  const depth = shape.length - rank;
  const sum = ([a, b]: readonly Node[]): Node => (b ? ops.contract(a, b, depth) : ops.reduce("add", a, depth));
  // The longest loop goes innermost.
  const order = range(shape.length).sort((a, b) => (Math.min(a, b) < rank ? a - b : shape[a] - shape[b]));
  const operands = node.inputs.map((x) => ops.transpose(x, order));
  const last = shape.length - 1;
  const length = shape[order[last]];
  const terms = sizeOf(trailingAxes(node));
  const ways = terms < FEWEST_TERMS ? 1 : waysFor(node, terms);
  if (ways <= 1 || length < ways) return sum(operands);

  const dealt = length - (length % ways);
  const partial = sum(
    operands.map((x) => {
      const rounds = ops.reshape(ops.slice(x, last, 0, dealt), [...x.shape.slice(0, -1), dealt / ways, ways]);
      return ops.moveAxis(rounds, last + 1, rank);
    }),
  );
  const total = interleaved(ops.reduce("add", partial, 1), ops);
  return dealt === length ? total : ops.add(total, sum(operands.map((x) => ops.slice(x, last, dealt, length - dealt))));
}

/** Deals the terms of long sums out to several partial sums, so that they run fast in order. It must come before batching. */
export function interleaveSums(graph: Graph): Graph {
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      if (node.op !== "reduce" && node.op !== "contract") return undefined;
      const copy = ops.rebuild(node, inputs);
      return copy.op === node.op ? interleaved(copy, ops) : copy;
    },
  }));
}
