// The one program that gives the rings their newest rows. A tick, a burst and a refill all run it, so their bits are equal.
import { defined } from "../../base/errors.ts";
import { unique } from "../../base/lists.ts";
import { applyToBatch, repeated } from "../../graph/batch.ts";
import { image, withLeadingAxis } from "../../graph/index-map.ts";
import { baseOf, mapOf, type Node, type NodeOf, topological } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { canFail, countFlops } from "../../graph/work.ts";
import { type Handover, joined } from "./cut.ts";
import type { Ring } from "./rings.ts";
import type { WindowInput } from "./sliding.ts";
import { graphFor } from "./taint.ts";

/** How many rows of a burst share one pass over the weights. */
export const BATCH_ROWS = 4;

export interface BatchedRows {
  /** For each window's arriving row, the input that holds `BATCH_ROWS` of them. */
  readonly arriving: ReadonlyMap<Node, NodeOf<"input">>;
  /** As many rows for each ring. */
  readonly outputs: readonly Node[];
}

export interface ComputedRows {
  /** A ring's last rows. Those before the new ones are read from the ring. */
  rowsOf(ring: Ring, count: number): Node;
  /** For each step's input, its new rows. */
  readonly batches: ReadonlyMap<Node, Node>;
}

interface BatchSources {
  countOf(source: Node): number;
  /** At least the last `count` rows, if `source` is a window's row. */
  arrived(source: Node, count: number): Node | undefined;
}

export class RowProgram {
  /** With their newest rows as views of the steps' inputs, or of the arriving rows. */
  readonly rings: readonly Ring[];
  /** Each value reads the inputs of earlier steps. */
  readonly steps: readonly Handover[];
  readonly #ops: Ops;
  readonly #standIns: ReadonlyMap<Node, Node>;

  /** `split` rewrites the steps' values, given their inputs, and so settles the order of every sum. */
  constructor(rings: readonly Ring[], ops: Ops, split: (values: Node[], inputs: Node[]) => readonly Node[]) {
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
    const windowOf = new Map([...rows].map(([window, row]) => [row, window]));
    const kept = ({ older, first }: Ring): number => older.shape[0] - first;
    const demand = new Map<Node, number>();
    const want = (source: Node, count: number): unknown => demand.set(source, Math.max(count, demand.get(source) ?? 0));
    for (const ring of this.rings) want(baseOf(ring.newest), kept(ring));
    for (const user of this.#sources().toReversed())
      for (const { source, reach } of this.#leavesOf(user).map((leaf) => this.#originOf(leaf)))
        want(source, defined(demand.get(user)) + reach);

    const { rowsOf } = this.#batched({
      countOf: (source) => defined(demand.get(source)),
      arrived(row, count) {
        const window = windowOf.get(row);
        if (!window) return undefined;
        const known = window.input.shape[window.axis] - 1;
        const byTime = ops.slice(ops.moveAxis(window.input, window.axis, 0), 0, 0, known);
        const all = ops.reshape(byTime, [known, ...row.shape]);
        // A step may be handed rows that it makes no use of, and those may lie before the window.
        return count > known ? ops.pad(all, 0, count - known, 0, 0) : all;
      },
    });
    return this.rings.map((ring) => rowsOf(ring, kept(ring)));
  }

  /** The next `BATCH_ROWS` rows of each ring. Where fewer have come the last is repeated, so no step may be able to fail. */
  batch(rows: readonly Node[]): BatchedRows | undefined {
    const graph = graphFor(this.steps.map(({ value }) => value));
    if (canFail(graph) || countFlops(graph) === 0) return undefined;
    const arriving = new Map(rows.map((row) => [row, this.#ops.input("rows", row.dtype, [BATCH_ROWS, ...row.shape])]));
    const { rowsOf } = this.forRows(arriving, BATCH_ROWS);
    return { arriving, outputs: this.rings.map((ring) => rowsOf(ring, BATCH_ROWS)) };
  }

  /** The program for `count` new rows, of which `arriving` has a stack for each window's row. */
  forRows(arriving: ReadonlyMap<Node, Node>, count: number): ComputedRows {
    return this.#batched({ countOf: () => count, arrived: (row) => arriving.get(row) });
  }

  #batched({ countOf, arrived }: BatchSources): ComputedRows {
    const ops = this.#ops;
    const batches = new Map<Node, Node>();
    const tail = (all: Node, count: number): Node => ops.slice(all, 0, all.shape[0] - count, count);
    const rowsOf = ({ newest, older }: Ring, count: number): Node => {
      const all = defined(batches.get(baseOf(newest)));
      const computed = Math.min(count, all.shape[0]);
      const rows = ops.view(tail(all, computed), withLeadingAxis(mapOf(newest), computed));
      return computed < count ? ops.concat([tail(older, count - computed), rows], 0) : rows;
    };
    const argument = (leaf: Node, count: number): Node => {
      const ring = this.#ringOf(leaf);
      if (!ring) return tail(defined(batches.get(leaf)), count);
      const { reach } = this.#originOf(leaf);
      const { shape, coordinates } = mapOf(leaf);
      const sliding = coordinates.map(({ offset, steps }, axis) =>
        axis === 0
          ? { offset: offset + reach - ring.older.shape[0], steps: [1, ...steps] }
          : { offset, steps: [0, ...steps] },
      );
      return ops.view(rowsOf(ring, count + reach), { shape: [count, ...shape], coordinates: sliding });
    };
    for (const source of this.#sources()) {
      const [count, value] = [countOf(source), this.#valueOf(source)];
      const inputs = this.#leavesOf(source) as NodeOf<"input">[];
      const given = inputs.map((leaf) => argument(leaf, count));
      batches.set(
        source,
        value
          ? applyToBatch(ops, { inputs, outputs: [value] }, given, count)[0]
          : (arrived(source, count) ?? repeated(ops, source, count)),
      );
    }
    return { rowsOf, batches };
  }

  /** The steps' inputs and all else that the rings come from, each after what it reads. */
  #sources(): Node[] {
    const roots = this.rings.map(({ newest }) => baseOf(newest));
    return topological(roots, undefined, (source) => this.#leavesOf(source).map((leaf) => this.#originOf(leaf).source));
  }

  #valueOf(source: Node): Node | undefined {
    return this.steps.find(({ input }) => input === source)?.value;
  }

  #ringOf(leaf: Node): Ring | undefined {
    return this.rings.find(({ older }) => older === baseOf(leaf));
  }

  /** The inputs that a step reads, but a ring only through its views, since no step reads all of one. */
  #leavesOf(source: Node): Node[] {
    const value = this.#valueOf(source);
    if (!value) return [];
    const operands = [value, ...topological([value]).flatMap((node) => (node.op === "view" ? [] : node.inputs))];
    return unique(operands.filter((x) => baseOf(x).op === "input").map((x) => (this.#ringOf(x) ? x : baseOf(x))));
  }

  /** What a leaf's rows come from, and how many rows back it reaches. */
  #originOf(leaf: Node): { source: Node; reach: number } {
    const ring = this.#ringOf(leaf);
    if (!ring) return { source: leaf, reach: 0 };
    return { source: baseOf(ring.newest), reach: ring.older.shape[0] - image(mapOf(leaf))[0][0] };
  }
}
