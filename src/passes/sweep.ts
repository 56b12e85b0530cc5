// For passes that replace whole regions of a graph. To rebuild the graph after each region would take quadratic time.

import { defined } from "../base/errors.ts";
import { exchange } from "../graph/copying.ts";
import { type Node, topological, usersOf } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";

/** A region may show only once its neighbour is replaced, as with stacked layers. Longer chains stay as they are. */
const MAX_SWEEPS = 16;

/** One traversal of a graph, in which a pass replaces any number of regions that do not overlap. */
export class Sweep {
  readonly order: readonly Node[];
  readonly equals = new Map<Node, Node>();
  private readonly outputs: ReadonlySet<Node>;
  private readonly users: ReadonlyMap<Node, readonly Node[]>;
  private readonly positions: ReadonlyMap<Node, number>;
  private readonly replaced = new Set<Node>();

  constructor(outputs: readonly Node[]) {
    this.order = topological(outputs);
    this.outputs = new Set(outputs);
    this.users = usersOf(this.order);
    this.positions = new Map(this.order.map((node, i) => [node, i]));
  }

  /** In the graph, and in no region that is already replaced. */
  isFree(node: Node): boolean {
    return this.positions.has(node) && !this.replaced.has(node);
  }

  positionOf(node: Node): number {
    return defined(this.positions.get(node));
  }

  /** Who reads a node, directly or through a view. */
  readersOf(node: Node): Node[] {
    return defined(this.users.get(node)).flatMap((user) => (user.op === "view" ? this.readersOf(user) : [user]));
  }

  /** Whether anything outside `region` needs the node. */
  escapes(node: Node, region: ReadonlySet<Node>): boolean {
    const needs = (user: Node): boolean => (user.op === "view" ? this.escapes(user, region) : !region.has(user));
    return this.outputs.has(node) || defined(this.users.get(node)).some(needs);
  }

  /** `equals` has a stand-in for each node that escapes the region. */
  replace(region: Iterable<Node>, equals: ReadonlyMap<Node, Node>): void {
    for (const node of region) this.replaced.add(node);
    for (const [node, equal] of equals) this.equals.set(node, equal);
  }
}

/** Has `visit` sweep the graph until it replaces nothing more. */
export function replaceRegions(roots: readonly Node[], ops: Ops, visit: (sweep: Sweep) => void): readonly Node[] {
  let outputs = roots;
  for (let count = 0; count < MAX_SWEEPS; count++) {
    const sweep = new Sweep(outputs);
    visit(sweep);
    if (sweep.equals.size === 0) break;
    outputs = exchange(ops, outputs, sweep.equals);
  }
  return outputs;
}
