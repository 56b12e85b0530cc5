import { range } from "../../../base/lists.ts";
import { isFloat } from "../../../base/tensor.ts";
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

  if (operands.length === 1) return ops.einsum(operands[0], labels[0], ops.full(operands[0].dtype, [], 1), [], result);
  let [product, held] = [operands[0], labels[0]];
  for (let i = 1; i < operands.length; i++) {
    const needed = new Set([...result, ...labels.slice(i + 1).flat()]);
    const kept = [...needed].filter((label) => held.includes(label) || labels[i].includes(label));
    [product, held] = [ops.einsum(product, held, operands[i], labels[i], kept), kept];
  }
  return product;
}

export const products: Family = {
  title: "Matrix products",
  operators: {
    MatMul: (ops, call) => ops.matmul(call.input(0), call.input(1)),
    Gemm: gemm,
    Einsum: einsum,
  },
  notes: { Einsum: "Operands are multiplied from left to right." },
};
