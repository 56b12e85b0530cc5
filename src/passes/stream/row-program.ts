// The one program that gives the rings their newest rows. A tick, a pushed row and a refill all run it, so their bits are equal.
import { defined } from "../../base/errors.ts";
import { getOrAdd, unique } from "../../base/lists.ts";
import { applyToBatch, repeated } from "../../graph/batch.ts";
import { image, withLeadingAxis } from "../../graph/index-map.ts";
import { baseOf, mapOf, type Node, type NodeOf, topological } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { type Handover, joined } from "./cut.ts";
import type { Ring } from "./rings.ts";
import type { WindowInput } from "./sliding.ts";

export class RowProgram {
  /** With their newest rows as views of the steps' inputs, or of the arriving rows. */
  readonly rings: readonly Ring[];
  /** Each value reads the inputs of earlier steps. */
  readonly steps: readonly Handover[];
  readonly #ops: Ops;
  readonly #standIns: ReadonlyMap<Node, Node>;

  /** `split` rewrites the steps' values, given their inputs, and so settles the order of every sum. */
  constructor(rings: readonly Ring[], ops: Ops, split: (values: Node[], inputs: Node[]) => Node[]) {
    const computed = new Set(rings.map(({ newest }) => baseOf(newest)).filter(({ op }) => op !== "input"));
    const nodes = topological([...computed]).filter((node) => computed.has(node));
    const standIns = new Map(nodes.map((node) => [node, ops.input("newest row", node.dtype, node.shape)]));
    const direct = nodes.map(
      (node) => ops.substitute([node], new Map([...standIns].filter(([other]) => other !== node)))[0],
    );
    const inputs = [...standIns.values()];
    this.#ops = ops;
    this.#standIns = standIns;
    this.steps = split(direct, inputs).map((value, i) => ({ input: inputs[i], value }));
    this.rings = rings.map((ring) => ({ ...ring, newest: this.reading([ring.newest])[0] }));
  }

  /** `outputs`, with the steps' inputs in place of what this program computes. */
  reading(outputs: readonly Node[]): Node[] {
    return this.#ops.substitute(outputs, this.#standIns);
  }

  /** The steps' values as one graph. */
  linked(): Node[] {
    const done: Handover[] = [];
    for (const { input, value } of this.steps) done.push({ input, value: joined([value], done, this.#ops)[0] });
    return done.map(({ value }) => value);
  }

  /** The rows that each ring keeps, all at once, from windows whose last row has not come yet. */
  refilled(rows: ReadonlyMap<WindowInput, Node>): Node[] {
    const ops = this.#ops;
    const ringOf = new Map<Node, Ring>(this.rings.map((ring) => [ring.older, ring]));
    const stepOf = new Map<Node, Node>(this.steps.map(({ input, value }) => [input, value]));
    const windowOf = new Map([...rows].map(([window, row]) => [row, window]));
    /** The inputs that a step reads, but a ring only through its views, since no step reads all of one. */
    const leavesOf = (source: Node): Node[] => {
      const value = stepOf.get(source);
      if (!value) return [];
      const operands = [value, ...topological([value]).flatMap((node) => (node.op === "view" ? [] : node.inputs))];
      return unique(
        operands.filter((x) => baseOf(x).op === "input").map((x) => (ringOf.has(baseOf(x)) ? x : baseOf(x))),
      );
    };
    /** What a leaf's rows come from, and how many rows back it reaches. */
    const originOf = (leaf: Node): { source: Node; reach: number } => {
      const ring = ringOf.get(baseOf(leaf));
      if (!ring) return { source: leaf, reach: 0 };
      return { source: baseOf(ring.newest), reach: ring.older.shape[0] - image(mapOf(leaf))[0][0] };
    };

    const kept = ({ older, first }: Ring): number => older.shape[0] - first;
    const roots = this.rings.map(({ newest }) => baseOf(newest));
    const order = topological(roots, undefined, (source) => leavesOf(source).map((leaf) => originOf(leaf).source));
    const demand = new Map<Node, number>();
    const want = (source: Node, count: number): unknown => demand.set(source, Math.max(count, demand.get(source) ?? 0));
    for (const [i, ring] of this.rings.entries()) want(roots[i], kept(ring));
    for (const user of order.toReversed())
      for (const { source, reach } of leavesOf(user).map(originOf)) want(source, defined(demand.get(user)) + reach);

    const batches = new Map<Node, Node>();
    const batchOf = (source: Node): Node =>
      getOrAdd(batches, source, () => {
        const count = defined(demand.get(source));
        const window = windowOf.get(source);
        if (window) {
          const known = window.input.shape[window.axis] - 1;
          const all = ops.reshape(ops.slice(ops.moveAxis(window.input, window.axis, 0), 0, 0, known), [
            known,
            ...source.shape,
          ]);
          // A step may be handed rows that it makes no use of, and those may lie before the window.
          return count > known ? ops.pad(all, 0, count - known, 0, 0) : all;
        }
        const value = stepOf.get(source);
        if (!value) return repeated(ops, source, count);
        const inputs = leavesOf(source) as NodeOf<"input">[];
        return applyToBatch(
          ops,
          { inputs, outputs: [value] },
          inputs.map((leaf) => argument(leaf, count)),
          count,
        )[0];
      });
    const lastRows = (source: Node, count: number): Node => {
      const all = batchOf(source);
      return ops.slice(all, 0, all.shape[0] - count, count);
    };
    const rowsOf = ({ newest }: Ring, count: number): Node =>
      ops.view(lastRows(baseOf(newest), count), withLeadingAxis(mapOf(newest), count));
    const argument = (leaf: Node, count: number): Node => {
      const ring = ringOf.get(baseOf(leaf));
      if (!ring) return lastRows(leaf, count);
      const { reach } = originOf(leaf);
      const { shape, coordinates } = mapOf(leaf);
      const sliding = coordinates.map(({ offset, steps }, axis) =>
        axis === 0
          ? { offset: offset + reach - ring.older.shape[0], steps: [1, ...steps] }
          : { offset, steps: [0, ...steps] },
      );
      return ops.view(rowsOf(ring, count + reach), { shape: [count, ...shape], coordinates: sliding });
    };
    for (const source of order) batchOf(source);
    return this.rings.map((ring) => rowsOf(ring, kept(ring)));
  }
}
