// Reads values that are known while compiling, such as shapes and axes.
import { quoted } from "../../base/errors.ts";
import { total } from "../../base/lists.ts";
import { isFloat, sizeOf, type Tensor } from "../../base/tensor.ts";
import { evaluate } from "../../graph/interpreter.ts";
import { baseOf, type Node, type NodeOf, topological } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { allNodes } from "../../graph/work.ts";
import { check, refuse } from "../checks.ts";
import { chargeBudget, MAX_TABLE } from "./budget.ts";
import { workOf } from "./limits.ts";

const evaluated = new WeakSet<Node>();

/** The value of a node, if it is constant and cheap enough that a hostile file cannot stall the reader with it. */
export function peek(ops: Ops, node: Node): Tensor | undefined {
  if (!node.known) return undefined;
  const pending = [...allNodes({ inputs: [], outputs: [node] }, (operand) => evaluated.has(operand))].filter(
    ({ known }) => known,
  );
  const work = total(pending.map(workOf)) + sizeOf(node.shape);
  if (work > MAX_TABLE) return undefined;
  chargeBudget(ops, work);
  for (const operand of pending) evaluated.add(operand);
  return evaluate(node);
}

export const numbersOf = ({ data }: Tensor): number[] => Array.from<number | bigint, number>(data, Number);

export const isParameter = (node: Node): node is NodeOf<"constant"> & { readonly parameter: string } =>
  node.op === "constant" && node.parameter !== undefined;

/** The value of a known node with one element. A parameter may be retrained, so it gives nothing. */
export function peekScalar(ops: Ops, node: Node): number | undefined {
  const fixed = sizeOf(node.shape) === 1 && !isParameter(baseOf(node));
  const value = fixed ? peek(ops, node) : undefined;
  return value && Number(value.data[0]);
}

/** The elements of a node that decides a shape, and so cannot wait until run time. */
export function requireKnown(ops: Ops, node: Node, what: string, modelInputs: ReadonlySet<Node>): number[] {
  const value = peek(ops, node);
  if (value) return numbersOf(value);
  check(!node.known, `${what} takes more than ${MAX_TABLE} operations to compute`);
  const sources = topological([node], ({ known }) => known).filter((source) => source.op === "input");
  check(
    sources.every((source) => modelInputs.has(source)),
    `${what} changes from one iteration to the next, but must be fixed`,
  );
  const names = quoted(sources.map(({ name }) => name));
  const otherwise = sources.some(({ dtype }) => isFloat(dtype))
    ? ", or export the model so that no shape depends on data"
    : "";
  return refuse(`${what} must be known when compiling; pass ${names} in \`constants\`${otherwise}`);
}
