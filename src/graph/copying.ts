// Copies graphs, with some nodes replaced or rewritten.
import { type Node, type NodeOf, topological } from "./node.ts";

/** Makes a node's copy from the copies of its operands, or returns undefined for a plain copy. */
export interface Rewriter {
  /** A `result` is given its copy as its one operand. */
  node?(node: Node, inputs: readonly Node[]): Node | undefined;
  scan?(scan: NodeOf<"scan">, operands: readonly Node[]): readonly Node[] | undefined;
}

/** What copying needs of a builder. */
interface Rebuilder {
  origin: string;
  rebuild(node: Node, inputs: readonly Node[]): Node;
  rescan(scan: NodeOf<"scan">, operands: readonly Node[], rewriter?: Rewriter): readonly Node[];
}

export function substitute(
  builder: Rebuilder,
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
export function exchange(builder: Rebuilder, roots: readonly Node[], equals: ReadonlyMap<Node, Node>): Node[] {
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
  builder: Rebuilder,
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
