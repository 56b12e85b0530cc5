import { leastBy, range, unique } from "../../../base/lists.ts";
import { isFloat, sizeOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, MAX_RANK } from "../../checks.ts";
import type { Family, OperatorCall } from "../call.ts";
import { scaled, withBias } from "./common.ts";

/** Inputs 0 and 1, each transposed if its attribute says so. */
export const gemmOperands = (ops: Ops, call: OperatorCall): Node[] =>
  ["transA", "transB"].map((flag, i) => ops.transpose(call.input(i, 2, 2), call.flag(flag) ? [1, 0] : [0, 1]));

export function gemm(ops: Ops, call: OperatorCall): Node {
  const [a, b] = gemmOperands(ops, call);
  const alpha = call.float("alpha", 1);
  const beta = call.float("beta", 1);
  const bias = call.optional(2);
  check(isFloat(a.dtype) || [alpha, beta].every(Number.isInteger), "alpha and beta must be whole for integer operands");
  return withBias(ops, scaled(ops, ops.matmul(a, b), alpha), bias && beta !== 0 ? scaled(ops, bias, beta) : undefined);
}

/** One label per axis. Those of an ellipsis count from its end, so that they line up as in broadcasting. */
function labelsOf(term: string, ellipsisRank: number): string[] {
  const [head, tail] = term.split("...");
  return tail === undefined ? [...head] : [...head, ...range(ellipsisRank).reverse().map(String), ...tail];
}

function einsum(ops: Ops, call: OperatorCall): Node {
  const operands = call.variadic();
  const equation = call.get("string", "equation").replaceAll(" ", "");
  const [left, right, ...extra] = equation.split("->");
  const terms = left.split(",");
  const malformed = `the equation "${equation}" does not fit its operands`;
  const wellFormed = (term: string): boolean => /^[A-Za-z]*(\.\.\.[A-Za-z]*)?$/.test(term);
  check(extra.length === 0 && terms.length === operands.length && [...terms, right ?? ""].every(wellFormed), malformed);
  check(operands.length <= MAX_RANK, `it has more than ${MAX_RANK} operands`);

  const ellipsisRanks = terms.map((term, i) => Math.max(operands[i].shape.length - labelsOf(term, 0).length, 0));
  const labels = terms.map((term, i) => labelsOf(term, ellipsisRanks[i]));
  check(
    labels.every(({ length }, i) => length === operands[i].shape.length),
    malformed,
  );
  const usedOnce = [...left.replace(/[.,]/g, "")].filter((label) => left.indexOf(label) === left.lastIndexOf(label));
  const result = labelsOf(right ?? `...${usedOnce.sort().join("")}`, Math.max(...ellipsisRanks));
  check(
    result.every((label, i) => result.indexOf(label) === i && labels.flat().includes(label)),
    malformed,
  );

  return sumOfProducts(
    ops,
    operands.map((node, i) => ({ node, labels: labels[i] })),
    result,
  );
}

interface Factor {
  readonly node: Node;
  readonly labels: readonly string[];
}

/** Sums what only one factor has, and then multiplies the cheapest pair until one factor is left. */
function sumOfProducts(ops: Ops, given: readonly Factor[], result: readonly string[]): Node {
  const extents = new Map<string, number>();
  for (const { node, labels } of given)
    for (const [axis, label] of labels.entries()) if (node.shape[axis] !== 1) extents.set(label, node.shape[axis]);
  const volume = (labels: readonly string[]): number => sizeOf(labels.map((label) => extents.get(label) ?? 1));
  const labelsIn = (factors: readonly Factor[]): string[] => unique(factors.flatMap(({ labels }) => labels));
  const without = (all: readonly Factor[], some: readonly Factor[]): Factor[] => all.filter((x) => !some.includes(x));
  const keptOf = (some: readonly Factor[], all: readonly Factor[]): string[] =>
    unique([...result, ...labelsIn(without(all, some))]).filter((label) => labelsIn(some).includes(label));
  const one: Factor = { node: ops.full(given[0].node.dtype, [], 1), labels: [] };
  const product = ([a, b = one]: readonly Factor[], labels: readonly string[]): Factor => ({
    node: ops.einsum(a.node, a.labels, b.node, b.labels, labels),
    labels,
  });

  if (given.length === 1) return product(given, result).node;
  let factors = given.map((factor) => {
    const kept = keptOf([factor], given);
    return kept.length < unique(factor.labels).length ? product([factor], kept) : factor;
  });
  while (factors.length > 1) {
    const all = factors;
    const pairs = all.flatMap((a, i) => all.slice(i + 1).map((b) => [a, b]));
    const pair = leastBy(pairs, (each) => volume(labelsIn(each)) + volume(keptOf(each, all)));
    factors = [product(pair, keptOf(pair, all)), ...without(all, pair)];
  }
  return factors[0].node;
}

export const products: Family = {
  title: "Matrix products",
  operators: {
    MatMul: (ops, call) => ops.matmul(call.input(0), call.input(1)),
    Gemm: gemm,
    Einsum: einsum,
  },
  notes: { Einsum: "Of three or more operands, the cheapest pair is multiplied first." },
};
