// Limits the operations that a model may take, while compiling and in one run.
import { total } from "../../base/lists.ts";
import { sizeOf } from "../../base/tensor.ts";
import { type Graph, type Node, topological } from "../../graph/node.ts";
import { allNodes } from "../../graph/work.ts";
import { check } from "../checks.ts";

/** The most operations in one run: several seconds of a core. */
export const MAX_RUN_WORK = 2 ** 38;

/** The most operations on constants alone, which the slow interpreter does while compiling. Large models get more. */
export const MAX_CONSTANT_WORK = { base: 2 ** 27, perStoredElement: 64 };

/** The elements touched in computing one node from its operands. */
export function workOf(node: Node): number {
  if (node.op === "input" || node.op === "constant" || node.op === "view") return 0;
  if (node.op === "scan") return node.length * (1 + runTimeWork(node.body));
  if (node.op === "sort") return sizeOf(node.inputs[0].shape) * Math.ceil(Math.log2(node.inputs[0].shape.at(-1) ?? 1));
  const folds = node.op === "reduce" || node.op === "contract";
  const updates = node.op === "scatter" ? sizeOf(node.inputs[1].shape) : 0;
  return sizeOf(folds ? node.inputs[0].shape : node.shape) + updates;
}

const runTimeWork = ({ outputs }: Graph): number => total(topological(outputs, ({ known }) => known).map(workOf));

/** Views cost no memory, so a file of a few bytes can ask for days of work on tensors that are all within limits. */
export function checkWork(graph: Graph): void {
  const known = [...allNodes(graph)].filter(({ known }) => known);
  const stored = total(known.map(({ op, shape }) => (op === "constant" ? sizeOf(shape) : 0)));
  const allowed = MAX_CONSTANT_WORK.base + MAX_CONSTANT_WORK.perStoredElement * stored;
  const constant = total(known.map(workOf));
  const perRun = runTimeWork(graph);
  check(
    constant <= allowed,
    `the model's constants take ${constant} operations to compute, past the limit of ${allowed}; store them as initializers`,
  );
  check(perRun <= MAX_RUN_WORK, `one run would take ${perRun} operations, past the limit of ${MAX_RUN_WORK}`);
}
