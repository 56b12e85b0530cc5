// What the sweeps share: they test every fork of small trees, many trees side by side, to find where a row leaves each.
//
// Number the leaves from 1, left to right, so that fork i lies between leaves i and i + 1. If its test says "right",
// it rules out the leaves on its left side, from some `first` up to i, and the row ends at the lowest leaf that no fork
// rules out (Lucchese et al., QuickScorer). With the forks taken in order, that needs no bit masks:
//
//   if (right && first <= exit) exit = i + 1
//
// The code keeps `exit + 1`, and calls it the bound.
import { range, roundUp, total } from "../../base/lists.ts";
import type { Tensor } from "../../base/tensor.ts";
import { type Comparison, countLeaves, TREES_PER_TERM, type Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Address, Value } from "../ir.ts";
import { type Group, inGroups, type Locator, loadIndex, sumOf, table } from "./method.ts";

export const FIRST_BOUND = 2;

export interface SweptFork {
  /** Counted over all groups. */
  readonly step: number;
  /** Its tree's place in the group. */
  readonly member: number;
  readonly test: Comparison;
  readonly first: number;
}

/** Sweeps one group, whose steps begin at `start`. Returns the bounds, as int32 vectors in the order of its trees. */
export type GroupSweep = (start: Value, steps: Value) => readonly Value[];

/** A forest in groups of `size` trees. Those of like size run together. */
export class Exits {
  readonly groups: readonly Group[];
  /** Of all groups. */
  readonly steps: number;
  /** The int32 that it needs to work in, from the start of the scratch memory. */
  readonly scratch: number;
  /** All that its code depends on. */
  readonly key: string;
  readonly #size: number;
  readonly #order: readonly number[];
  readonly #padding: number;
  /** Where the order is not the summing order, a table says where each tree's exit is. */
  readonly #isReordered: boolean;

  constructor(trees: readonly Tree[], size: number) {
    const sizes = trees.map(countLeaves);
    this.#size = size;
    this.#order = range(trees.length).sort((a, b) => sizes[a] - sizes[b]);
    this.#isReordered = this.#order.some((tree, i) => tree !== i);
    this.#padding = roundUp(trees.length, size) - trees.length;
    const sorted = [...range(this.#padding).map(() => 0), ...this.#order.map((i) => trees[i])];
    this.groups = inGroups(sorted, size, (tree) => countLeaves(tree) - 1);
    this.steps = total(this.groups.map((group) => group.steps));
    this.scratch = sorted.length;
    this.key = `${trees.length} ${this.#isReordered}`;
  }

  /** Hands over each fork, and returns the tables that `emit` takes. */
  pack(place: (fork: SweptFork) => void): { tables: Tensor[]; bytesRead: number } {
    const leaves: number[] = [];
    const origins: number[] = [];
    let start = 0;
    for (const group of this.groups) {
      for (const [member, tree] of group.trees.entries()) {
        const before = leaves.length;
        const visit = (node: Tree): unknown => {
          if (typeof node === "number") return leaves.push(node);
          const first = leaves.length - before + 1;
          visit(node.left);
          place({ step: start + leaves.length - before - 1, member, test: node.test, first });
          return visit(node.right);
        };
        origins.push(before - FIRST_BOUND);
        visit(tree);
      }
      start += group.steps;
    }
    const counts = Int32Array.from(this.groups, (group) => group.steps);
    const places = new Int32Array(this.#isReordered ? this.#order.length : 0);
    if (this.#isReordered) for (const [i, tree] of this.#order.entries()) places[tree] = this.#padding + i;
    return {
      tables: [
        table("int32", counts),
        table("int32", Int32Array.from(origins)),
        table("float64", Float64Array.from(leaves)),
        table("int32", places),
      ],
      bytesRead: counts.byteLength + places.byteLength + (4 + 8) * origins.length,
    };
  }

  /** Sweeps each group, and adds up the leaves. */
  emit(
    code: Emitter,
    scratch: Locator,
    [counts, origins, leaves, places]: readonly Locator[],
    sweep: GroupSweep,
  ): Value {
    const { lanes } = code;
    code.loop(this.groups.length, [code.literal("int64", 0)], (group, [start]) => {
      const steps = loadIndex(code, counts(0, [group, 1]));
      for (const [i, bound] of sweep(start, steps).entries()) {
        const origin = code.load(origins(i * lanes, [group, this.#size]), true);
        code.store(scratch(i * lanes, [group, this.#size]), code.apply("add", origin, bound), lanes);
      }
      return [code.apply("add", start, steps)];
    });
    return code.loop(this.#order.length / TREES_PER_TERM, [code.literal("float64", 0)], (term, [sum]) => {
      const exitOf = (tree: number): Address =>
        this.#isReordered
          ? scratch(0, [loadIndex(code, places(tree, [term, TREES_PER_TERM])), 1])
          : scratch(this.#padding + tree, [term, TREES_PER_TERM]);
      const values = range(TREES_PER_TERM).map((tree) =>
        code.load(leaves(0, [loadIndex(code, exitOf(tree)), 1]), false),
      );
      return [code.apply("add", sum, sumOf(code, values))];
    })[0];
  }
}
