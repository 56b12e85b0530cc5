// Sums that are taken strictly in order have the same bits however they are tiled or batched, but each term waits for the last.
import { range } from "../base/lists.ts";
import { GPU_WARPS, isGpu, type Machine } from "../base/machine.ts";
import { isFloat, sizeOf } from "../base/tensor.ts";
import { type Graph, type Node, trailingAxes, variesAlong } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { rewrite } from "./rewrite.ts";

interface Dealing {
  /** With this many sums side by side, there is enough to do while each waits. */
  readonly enough: number;
  readonly fewestTerms: number;
}

/** It is the same for every CPU. On a GPU the partial sums meet after a barrier, which only a long sum can pay for. */
export const sumsFor = (machine: Machine): Dealing =>
  isGpu(machine) ? { enough: 16 * GPU_WARPS, fewestTerms: 192 } : { enough: 64, fewestTerms: 32 };

const LANES = 8;

/** It has vectors along its result. Any other sum probably has its terms side by side in memory. */
const isMatrixProduct = (node: Node): boolean =>
  node.op === "contract" && node.inputs.some((x) => node.shape.some((_, axis) => !variesAlong(x, axis)));

/** Into how many partial sums a node's terms should be dealt. */
function waysFor(node: Node, { enough, fewestTerms }: Dealing): number {
  const terms = sizeOf(trailingAxes(node));
  if (terms < fewestTerms) return 1;
  const wanted = 2 ** Math.ceil(Math.log2(enough / sizeOf(node.shape)));
  if (isMatrixProduct(node) && wanted <= 4) return terms >= (fewestTerms / 2) * wanted ? wanted : 1;
  // The partial sums are added up in order too, so there are no more of them than each has terms.
  return Math.max(LANES, Math.min(wanted, 2 ** Math.floor(Math.log2(terms) / 2)));
}

function interleaved(node: Node, dealing: Dealing, ops: Ops): Node {
  const isSum = node.op === "contract" || (node.op === "reduce" && node.fn === "add");
  if (!isSum || !isFloat(node.dtype) || node.known) return node;
  const rank = node.shape.length;
  const sum = ([a, b]: readonly Node[], kept = rank): Node =>
    b ? ops.contract(a, b, a.shape.length - kept) : ops.reduce("add", a, a.shape.length - kept);
  // A product's longest loop goes innermost.
  const given = node.inputs[0].shape;
  const order = range(given.length).sort((a, b) =>
    isMatrixProduct(node) && Math.min(a, b) >= rank ? given[a] - given[b] : a - b,
  );
  const operands = node.inputs.map((x) => ops.transpose(x, order));
  const ways = waysFor(node, dealing);
  if (ways <= 1) return sum(operands);

  // Each partial sum has one index of the axes after `axis`, and every so many of its own.
  const { shape } = operands[0];
  const axis = shape.findLastIndex((_, own) => sizeOf(shape.slice(own)) >= ways);
  const every = Math.floor(ways / sizeOf(shape.slice(axis + 1)));
  const left = shape[axis] % every;
  const dealt = shape[axis] - left;
  const [folded, kept] = [range(axis + 1).slice(rank), range(shape.length + 1).slice(axis + 1)];
  const rounds = operands.map((x) => {
    const split = ops.reshape(ops.slice(x, axis, 0, dealt), shape.toSpliced(axis, 1, dealt / every, every));
    return ops.transpose(split, [...range(rank), ...kept, ...folded]);
  });
  const total = interleaved(sum([sum(rounds, rank + kept.length)]), dealing, ops);
  return left === 0 ? total : ops.add(total, sum(operands.map((x) => ops.slice(x, axis, dealt, left))));
}

/** Deals the terms of long sums out to several partial sums, so that they run fast in order. It must come before batching. */
export function interleaveSums(graph: Graph, machine: Machine): Graph {
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      if (node.op !== "reduce" && node.op !== "contract") return undefined;
      const copy = ops.rebuild(node, inputs);
      return copy.op === node.op ? interleaved(copy, sumsFor(machine), ops) : copy;
    },
  }));
}
