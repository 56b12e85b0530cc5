// Two ways for the bitwise method to get from a block's conditions to the bits of each row's leaf.
import { range, roundUp, total } from "../../base/lists.ts";
import type { Tensor } from "../../base/tensor.ts";
import { type Comparison, countLeaves, TREES_PER_TERM, type Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { pairwise } from "../math.ts";
import { type Conditions, NEVER } from "./conditions.ts";
import {
  bitLength,
  from,
  inGroups,
  type Locator,
  loadIndex,
  type Memory,
  repeat,
  type SymmetricTree,
  table,
} from "./method.ts";

/** Trees whose forks take turns, since a fork waits for its parent's store. It divides TREES_PER_TERM. */
const IN_STEP = 4;
/** One pass merges the leaves whose numbers differ in this many low bits. */
const LOW_BITS = 3;
const LEAVES_PER_PASS = 2 ** LOW_BITS;

/** Takes a vector for each bit of a leaf's number, from the lowest, for the tree at `Σ index · step` in its term. */
export type UsePlanes = (
  planes: readonly Value[],
  ...tree: (readonly [index: Value | undefined, step: number])[]
) => void;

export interface Numbering {
  readonly name: string;
  /** In the largest tree, and in all. */
  readonly mostLeaves: number;
  readonly allLeaves: number;
  /** How many conditions it reads for a block. */
  readonly reads: number;
  /** How many int32 it needs after the conditions. */
  readonly scratch: number;
  /** `leaves` has each tree's values by their numbers. */
  pack(conditions: Conditions): { tables: Tensor[]; leaves: (readonly number[])[] };
  /** For one term's trees. `done` starts at 0, and each term gives the next one's. */
  emit(
    code: Emitter,
    memory: Memory,
    conditions: Conditions,
    term: Value | undefined,
    done: Value,
    use: UsePlanes,
  ): Value;
}

/** The conditions of a symmetric tree's levels are the bits already. */
export function byLevels(trees: readonly SymmetricTree[]): Numbering {
  const depth = trees[0].tests.length;
  return {
    name: "by levels",
    mostLeaves: 2 ** depth,
    allLeaves: total(trees.map(({ leaves }) => leaves.length)),
    reads: trees.length * depth,
    scratch: 0,
    pack: ({ offsetOf }) => ({
      tables: [table("int32", Int32Array.from(trees.flatMap(({ tests }) => tests.map(offsetOf).reverse())))],
      leaves: trees.map(({ leaves }) => leaves),
    }),
    emit(code, { scratch, tables: [offsets] }, _, term, done, use) {
      repeat(code, TREES_PER_TERM, (tree) => {
        const places = range(depth).map((bit) =>
          loadIndex(code, offsets(bit, [term, TREES_PER_TERM * depth], [tree, depth])),
        );
        use(
          places.map((place) => code.load(scratch(0, [place, 1]), true)),
          [tree, 1],
        );
      });
      return done;
    },
  };
}

/** A tree's forks level by level, each with the leaf that it divides, and the leaves' values by their numbers. */
function numbered(tree: Tree): { forks: { test: Comparison; leaf: number }[]; values: number[] } {
  const forks: { test: Comparison; leaf: number }[] = [];
  const values = range(countLeaves(tree));
  const queue: [Tree, number][] = [[tree, 0]];
  for (const [node, leaf] of queue)
    if (typeof node === "number") values[leaf] = node;
    else {
      forks.push({ test: node.test, leaf });
      queue.push([node.left, leaf], [node.right, forks.length]);
    }
  return { forks, values };
}

/**
 * All rows start in leaf 0. Fork i moves those that meet its condition from some earlier leaf to leaf i + 1, which
 * takes an `and` and an `xor`. Parents come before their children. The leaves' rows are then merged for each bit.
 */
export function byForks(trees: readonly Tree[], lanes: number): Numbering {
  // A group's steps are its leaves: it has one fork fewer.
  const groups = inGroups(trees, IN_STEP, (tree) => roundUp(countLeaves(tree), LEAVES_PER_PASS));
  const mostLeaves = groups.reduce((most, { steps }) => Math.max(most, steps), 0);
  const allLeaves = IN_STEP * total(groups.map(({ steps }) => steps));
  const numberBits = bitLength(mostLeaves - 1);
  const highBits = numberBits - LOW_BITS;

  const pack: Numbering["pack"] = ({ scratch: membersStart, offsetOf }) => {
    // A fork is two offsets: that of the rows in the leaf that it divides, and that of its condition.
    const forks = new Int32Array(2 * (allLeaves - trees.length));
    const leaves: number[][] = [];
    let done = 0;
    for (const group of groups) {
      for (const [t, tree] of group.trees.map(numbered).entries()) {
        leaves.push(tree.values);
        for (let i = 0; i < group.steps - 1; i++) {
          const fork = tree.forks.at(i);
          const at = 2 * ((done + i) * IN_STEP + t);
          forks[at] = membersStart + ((fork?.leaf ?? 0) * IN_STEP + t) * lanes;
          forks[at + 1] = fork ? offsetOf(fork.test) : NEVER;
        }
      }
      done += group.steps - 1;
    }
    const counts = Int32Array.from(groups, ({ steps }) => steps);
    // For each pass, a word of ones for each high bit that its leaves' numbers have.
    const highs = range(mostLeaves / LEAVES_PER_PASS).flatMap((pass) => range(highBits).map((b) => -((pass >> b) & 1)));
    return { tables: [counts, forks, Int32Array.from(highs)].map((data) => table("int32", data)), leaves };
  };

  /** Leaves in `members` the rows of each leaf of a group's trees. */
  function divide(code: Emitter, scratch: Locator, members: Locator, forks: Locator, count: Value): void {
    for (const t of range(IN_STEP)) code.store(members(t * lanes), code.splat(code.literal("int32", -1)), lanes);
    repeat(code, count, (i) => {
      for (const t of range(IN_STEP)) {
        const [leaf, condition] = range(2).map((field) => loadIndex(code, forks(2 * t + field, [i, 2 * IN_STEP])));
        const arrived = code.load(scratch(0, [leaf, 1]), true);
        const right = code.apply("and", arrived, code.load(scratch(0, [condition, 1]), true));
        code.store(members((IN_STEP + t) * lanes, [i, IN_STEP * lanes]), right, lanes);
        code.store(scratch(0, [leaf, 1]), code.apply("xor", arrived, right), lanes);
      }
    });
  }

  /** From the rows of each of a tree's leaves to those of each bit of a leaf's number. */
  function merge(code: Emitter, members: Locator, highs: Locator, count: Value): readonly Value[] {
    const none = code.splat(code.literal("int32", 0));
    const union = (sets: readonly Value[]): Value => pairwise(sets, (a, b) => code.apply("or", a, b));
    const initial = range(numberBits).map(() => none);
    return code.loop(code.apply("shr", count, LOW_BITS), initial, (pass, sofar) => {
      const step = IN_STEP * lanes;
      const leaves = range(LEAVES_PER_PASS).map((i) =>
        code.load(members(i * step, [pass, LEAVES_PER_PASS * step]), true),
      );
      const having = (bit: number): Value =>
        bit < LOW_BITS
          ? union(leaves.filter((_, i) => (i >> bit) & 1))
          : code.apply("and", union(leaves), code.load(highs(bit - LOW_BITS, [pass, highBits]), false));
      return sofar.map((plane, bit) => code.apply("or", plane, having(bit)));
    });
  }

  const emit: Numbering["emit"] = (
    code,
    { scratch, tables: [counts, forks, highs] },
    conditions,
    term,
    before,
    use,
  ) => {
    const members = from(scratch, conditions.scratch);
    const groupsPerTerm = TREES_PER_TERM / IN_STEP;
    return code.loop(groupsPerTerm, [before], (group, [done]) => {
      const leafCount = loadIndex(code, counts(0, [term, groupsPerTerm], [group, 1]));
      const forkCount = code.apply("sub", leafCount, 1);
      divide(code, scratch, members, from(forks, 0, [done, 2 * IN_STEP]), forkCount);
      repeat(code, IN_STEP, (tree) =>
        use(merge(code, from(members, 0, [tree, lanes]), highs, leafCount), [group, IN_STEP], [tree, 1]),
      );
      return [code.apply("add", done, forkCount)];
    })[0];
  };

  return {
    name: "by forks",
    mostLeaves,
    allLeaves,
    reads: allLeaves,
    scratch: mostLeaves * IN_STEP * lanes,
    pack,
    emit,
  };
}
