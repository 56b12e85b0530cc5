import { sizeOf } from "../base/tensor.ts";
import type { Builder } from "./builder.ts";
import { applyRule, type Node, type NodeOf, type Rules, topological } from "./node.ts";

/** Literals up to this size are compared by value. */
export const SMALL_LITERAL = 16;

/** Makes a node's copy from the copies of its operands, or returns undefined for a plain copy. */
export interface Rewriter {
  /** A `result` is given its copy as its one operand. */
  node?(node: Node, inputs: readonly Node[]): Node | undefined;
  scan?(scan: NodeOf<"scan">, operands: readonly Node[]): readonly Node[] | undefined;
}

const depthOf = (node: Node): number => node.inputs[0].shape.length - node.shape.length;

const REBUILD: Rules<[Builder, readonly Node[]], Node> = {
  input: (node) => node,
  constant: (node, b) =>
    node.parameter === undefined && sizeOf(node.shape) <= SMALL_LITERAL ? b.literal(node.value) : node,
  view: (node, b, [x]) => b.view(x, node.map),
  merge: (node, b, [x]) => b.merge(x, node.groups),
  concat: (node, b, parts) => b.concat(parts, node.axis),
  map: ({ fn, dtype }, b, operands) => {
    if (fn === "select") return b.select(operands[0], operands[1], operands[2]);
    return fn === "cast" || fn === "bitcast" ? b[fn](operands[0], dtype) : b.map(fn, ...operands);
  },
  reduce: (node, b, [x]) => b.reduce(node.fn, x, depthOf(node)),
  contract: (node, b, [x, y]) => b.contract(x, y, depthOf(node), node.bytes),
  gather: (_, b, [data, index]) => b.gather(data, index),
  forest: (node, b, [x]) => b.forest(x, node.trees),
  scatter: (node, b, [data, index, updates]) => b.scatter(node.fn, data, index, updates),
  scan: () => {
    throw new Error("internal error: a scan is rebuilt with rescan()");
  },
  result: (_, __, [copy]) => copy,
};

export const rebuild = (builder: Builder, node: Node, inputs: readonly Node[]): Node =>
  applyRule(REBUILD, node, builder, inputs);

export function substitute(
  builder: Builder,
  roots: readonly Node[],
  replacements: ReadonlyMap<Node, Node>,
  rewriter?: Rewriter,
): Node[] {
  const order = topological(roots, (node) => replacements.has(node) || (node.known && !rewriter));
  return copy(builder, roots, order, new Map(replacements), rewriter);
}

/**
 * `roots` with some ancestors exchanged for nodes of equal value, which may in turn read exchanged nodes.
 * Where two exchanges need each other, one reads the original, which is only more work.
 */
export function exchange(builder: Builder, roots: readonly Node[], equals: ReadonlyMap<Node, Node>): Node[] {
  const operandsOf = (node: Node): readonly Node[] => {
    const equal = equals.get(node);
    return equal ? [equal] : node.inputs;
  };
  return copy(
    builder,
    roots,
    topological(roots, ({ known }) => known, operandsOf),
    new Map(),
    undefined,
    equals,
  );
}

function copy(
  builder: Builder,
  roots: readonly Node[],
  order: readonly Node[],
  copies: Map<Node, Node>,
  rewriter?: Rewriter,
  equals?: ReadonlyMap<Node, Node>,
): Node[] {
  const scans = new Map<Node, readonly Node[]>();
  for (const node of order) {
    builder.origin = node.origin;
    const equal = equals?.get(node);
    const result = node.op === "result" ? scans.get(node.inputs[0])?.[node.index] : undefined;
    const inputs = result ? [result] : node.inputs.map((input) => copies.get(input) ?? input);
    if (equal) copies.set(node, copies.get(equal) ?? equal);
    else if (!rewriter && inputs.every((input, i) => input === node.inputs[i])) copies.set(node, node);
    else if (node.op === "scan")
      scans.set(node, rewriter?.scan?.(node, inputs) ?? builder.rescan(node, inputs, rewriter));
    else copies.set(node, rewriter?.node?.(node, inputs) ?? builder.rebuild(node, inputs));
  }
  return roots.map((root) => copies.get(root) ?? root);
}
