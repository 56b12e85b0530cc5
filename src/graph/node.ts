import type { Bytes } from "../base/machine.ts";
import { type DType, type Scalar, type Shape, sizeOf } from "../base/tensor.ts";
import type { Elementwise, Reducer } from "./elementwise.ts";
import { dependsOn, type IndexMap, identityMap } from "./index-map.ts";
import type { Constant } from "./packed-format.ts";
import type { Tree } from "./trees.ts";

/** A stretch of a sorted row. */
export interface Ranks {
  readonly descending: boolean;
  readonly start: number;
  readonly count: number;
}

/**
 * The primitives. Nothing broadcasts or transposes by itself: views do all such work, so a matrix product is a
 * `contract` of two views of shape [rows, columns, depth], and a convolution is one whose first view slides.
 */
export interface Primitives {
  /** A value that the caller supplies, or that a scan supplies to its body. */
  input: { readonly name: string };
  /** A named constant is a trainable parameter. One without a name is a literal, and may be written into code. */
  constant: { readonly value: Constant; readonly parameter?: string };
  /** `x[map(i)]`. */
  view: { readonly map: IndexMap };
  /** Flattens runs of neighbouring axes, `groups[k]` of them into axis `k`: the one reshape that is not a view. */
  merge: { readonly groups: readonly number[] };
  concat: { readonly axis: number };
  /** `fn(a[i], b[i], ...)` over operands of the result's shape. */
  map: { readonly fn: Elementwise };
  /** Folds the operand's trailing axes. */
  reduce: { readonly fn: Reducer };
  /**
   * Sums `a[i, k] · b[i, k]` over the operands' trailing axes. With `bytes`, each int32 holds several small
   * integers that multiply one by one: those of `b` are signed.
   */
  contract: { readonly bytes?: Bytes };
  /** `data[i, index[i]]`. A negative index counts from the end; one out of range fails the run, with `failure` for its message. */
  gather: { readonly failure?: string };
  /** Sums, in float64, the leaf that each tree gives the row of float32 `x[i, :]`. */
  forest: { readonly trees: readonly Tree[] };
  /**
   * The int32 positions of the elements of `x[i, :]` that a stable sort puts at `count` ranks from `start` on.
   * NaN is the greatest value.
   */
  sort: Ranks;
  /** A copy of `data[i, :]` in which, for each `k` in turn, `updates[i, k]` lands at `index[i, k]`. */
  scatter: { readonly fn: Reducer | "replace" };
  /**
   * Runs `body` `length` times. The inputs, and the body's, are the carried states, then the sequences (of which the
   * body sees one row), then the values that stay the same. The body's outputs are the next states, then rows to stack.
   * A scan has no value of its own: `result` nodes read it.
   */
  scan: { readonly body: Graph; readonly length: number; readonly states: number; readonly sequences: number };
  /** One output of a scan: a final state, or stacked rows. */
  result: { readonly index: number };
}

export type Op = keyof Primitives;
export type Operation<O extends Op = Op> = { [K in O]: { readonly op: K } & Primitives[K] }[O];

interface Common {
  readonly id: number;
  readonly inputs: readonly Node[];
  readonly dtype: DType;
  readonly shape: Shape;
  /** Depends on constants alone, so it can be computed while compiling. */
  readonly known: boolean;
  /** The layer of the user's model that this came from. For reports only: it never enters generated code. */
  readonly origin: string;
}

export type NodeOf<O extends Op> = Common & Operation<O>;
export type Node = { [O in Op]: NodeOf<O> }[Op];

export interface Graph {
  readonly inputs: readonly NodeOf<"input">[];
  readonly outputs: readonly Node[];
}

/** A graph as its user sees it, with a name for each output. */
export interface ModelGraph extends Graph {
  readonly outputNames: readonly string[];
  /** A classifier's classes, in the order of its scores. Where they are words, its label is an index into them. */
  readonly classes?: readonly string[] | readonly number[];
}

/** One rule per primitive, so that a missing rule fails type checking. */
export type Rules<Args extends unknown[], Result> = { [O in Op]: (node: NodeOf<O>, ...args: Args) => Result };

export function applyRule<Args extends unknown[], Result>(
  rules: Rules<Args, Result>,
  node: Node,
  ...args: Args
): Result {
  return (rules[node.op] as (node: Node, ...args: Args) => Result)(node, ...args);
}

/** What a view looks at; any other node itself. Views never nest. */
export const baseOf = (node: Node): Node => (node.op === "view" ? node.inputs[0] : node);
export const mapOf = (node: Node): IndexMap => (node.op === "view" ? node.map : identityMap(node.shape));

/** The value of a literal that is the same everywhere. */
export function uniformValue(node: Node): Scalar | undefined {
  const base = baseOf(node);
  return base.op === "constant" && base.parameter === undefined && sizeOf(base.shape) === 1
    ? base.value.data[0]
    : undefined;
}

/** False where the node is a broadcast along `axis`. */
export function variesAlong(node: Node, axis: number): boolean {
  return node.op === "view" ? dependsOn(node.map, axis) : node.shape[axis] > 1;
}

/** Computes each element from the same leading index of its operands. */
export function isPointwise(node: Node): boolean {
  return node.op === "map" || node.op === "reduce" || node.op === "contract" || node.op === "gather";
}

/** The operand's axes that a pointwise node folds away. */
export const trailingAxes = (node: Node, operand: Node = node.inputs[0]): Shape =>
  operand.shape.slice(node.shape.length);

/** All that `roots` need, operands first. Does not enter scan bodies, nor pass a node for which `stop` holds. */
export function topological(
  roots: readonly Node[],
  stop?: (node: Node) => boolean,
  operandsOf = (node: Node): readonly Node[] => node.inputs,
): Node[] {
  const order: Node[] = [];
  const seen = new Set<Node>();
  const stack = roots.map((node) => ({ node, expanded: false })).reverse();
  for (let top = stack.pop(); top; top = stack.pop()) {
    const { node, expanded } = top;
    if (expanded) order.push(node);
    if (seen.has(node) || stop?.(node)) continue;
    seen.add(node);
    stack.push({ node, expanded: true });
    for (const input of operandsOf(node).toReversed()) stack.push({ node: input, expanded: false });
  }
  return order;
}

/** Who reads each node, once per operand. */
export function usersOf(order: readonly Node[]): Map<Node, Node[]> {
  const users = new Map<Node, Node[]>(order.map((node) => [node, []]));
  for (const node of order) for (const input of node.inputs) users.get(input)?.push(node);
  return users;
}

/** Sorts a list that follows a scan's inputs into the three kinds. */
export function scanOperands<T>(
  scan: NodeOf<"scan">,
  list: readonly T[],
): Record<"states" | "sequences" | "fixed", T[]> {
  const fixedFrom = scan.states + scan.sequences;
  return {
    states: list.slice(0, scan.states),
    sequences: list.slice(scan.states, fixedFrom),
    fixed: list.slice(fixedFrom),
  };
}
