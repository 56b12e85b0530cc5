import { defined, PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { rowMajorStrides, sizeOf, tensorOf } from "../../base/tensor.ts";
import { scalarFunction } from "../../graph/elementwise.ts";
import { flatIndex, forEachIndex } from "../../graph/index-map.ts";
import { evaluate } from "../../graph/interpreter.ts";
import { applyRule, type Node, type NodeOf, type Rules, topological, trailingAxes } from "../../graph/node.ts";

/** One element of a tensor: a constant, or whatever stands for a value that varies. */
export type Element<T> = T | number;
type Elements<T> = readonly Element<T>[];

/** How to compute one element of each primitive that computes. A missing rule refuses the node. */
export interface Algebra<T> {
  /** Some operand varies. */
  map(node: NodeOf<"map">, operands: Elements<T>): Element<T>;
  reduce?(node: NodeOf<"reduce">, terms: Elements<T>): Element<T>;
  contract?(node: NodeOf<"contract">, terms: Elements<T>, weights: readonly number[]): Element<T>;
  gather?(node: NodeOf<"gather">, table: readonly number[], index: T): Element<T>;
  forest?(node: NodeOf<"forest">, columns: Elements<T>): Element<T>;
}

export const isConstant = (element: unknown): element is number => typeof element === "number";
export const varies = <T>(element: Element<T>): element is T => !isConstant(element);

class Unsupported extends Error {}

/** Says why the current node cannot become a circuit. */
export function unsupported(reason: string): never {
  throw new Unsupported(reason);
}

/** Turns `unsupported` into an error that names the node. */
export function namingNode<T>(node: Node, action: () => T): T {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof Unsupported)) throw error;
    const name = node.op === "input" ? `input ${JSON.stringify(node.name)}` : `node ${JSON.stringify(node.origin)}`;
    throw new PretickError(`${name} cannot go on an FPGA: ${error.message}`);
  }
}

/** Applies `rule` to each result's own run of the operands' trailing axes. */
function perResult<T>(node: Node, rule: (row: (operand: Elements<T>) => Elements<T>, i: number) => Element<T>) {
  const depth = sizeOf(trailingAxes(node));
  return range(sizeOf(node.shape)).map((i) => rule((operand) => operand.slice(i * depth, (i + 1) * depth), i));
}

const missing = (node: Node): never => unsupported(`there is no circuit for its ${node.op} here`);

const rulesOf = <T>(algebra: Algebra<T>): Rules<[readonly Elements<T>[]], Elements<T>> => ({
  input: () => unsupported("trees read it, and so do other nodes"),
  constant: missing,
  view(node, [x]) {
    const elements: Element<T>[] = [];
    forEachIndex(node.shape, [flatIndex(node.map, node.inputs[0].shape)], ([at]) => elements.push(x[at]));
    return elements;
  },
  merge: (_, [x]) => x,
  concat(node, parts) {
    const runs = node.inputs.map(({ shape }) => shape[node.axis] * rowMajorStrides(shape)[node.axis]);
    const rows = range(sizeOf(node.shape.slice(0, node.axis)));
    return rows.flatMap((row) => parts.flatMap((part, i) => part.slice(row * runs[i], (row + 1) * runs[i])));
  },
  map: (node, operands) =>
    operands[0].map((_, i) => {
      const own = operands.map((operand) => operand[i]);
      return own.every(isConstant) ? applyToNumbers(node, own) : algebra.map(node, own);
    }),
  reduce: (node, [x]) => perResult<T>(node, (row) => algebra.reduce?.(node, row(x)) ?? missing(node)),
  contract: (node, [a, b]) =>
    perResult<T>(node, (row) => {
      const [terms, weights] = row(b).every(isConstant) ? [row(a), row(b)] : [row(b), row(a)];
      if (!weights.every(isConstant)) return unsupported("it sums products of two activations, not of weights");
      return algebra.contract?.(node, terms, weights) ?? missing(node);
    }),
  gather: (node, [data, indices]) =>
    perResult<T>(node, (row, i) => {
      const table = row(data);
      const index = indices[i];
      if (isConstant(index)) return table.at(index) ?? unsupported("its index is out of range");
      if (!table.every(isConstant)) return unsupported("it picks among activations by a computed index");
      return algebra.gather?.(node, table, index) ?? missing(node);
    }),
  forest: (node, [x]) => perResult<T>(node, (row) => algebra.forest?.(node, row(x)) ?? missing(node)),
  sort: missing,
  scatter: missing,
  scan: missing,
  result: missing,
});

/** A `map` on one element, as the interpreter computes it. */
export function applyToNumbers({ fn, dtype, inputs }: NodeOf<"map">, operands: readonly number[]): number {
  const [a, b, c] = operands.map((operand, i) => tensorOf(inputs[i].dtype, [], [operand]).data[0]);
  return Number(tensorOf(dtype, [], [scalarFunction(fn, inputs[0].dtype, dtype)(a, b, c)]).data[0]);
}

/** A circuit has no loops, so `roots` are computed element by element, from the `given` nodes. Each is row-major. */
export function unroll<T>(
  roots: readonly Node[],
  given: ReadonlyMap<Node, Elements<T>>,
  algebra: Algebra<T>,
): Elements<T>[] {
  const rules = rulesOf(algebra);
  const values = new Map(given);
  const elementsOf = (node: Node): Elements<T> =>
    node.known ? Array.from<number | bigint, number>(evaluate(node).data, Number) : defined(values.get(node));
  for (const node of topological(roots, (node) => node.known || given.has(node))) {
    values.set(
      node,
      namingNode(node, () => applyRule(rules, node, node.inputs.map(elementsOf))),
    );
  }
  return roots.map(elementsOf);
}
