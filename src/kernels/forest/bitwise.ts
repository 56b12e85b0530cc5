// Takes a block of rows through each tree at once, with one bit of a vector for each row: 256 rows on AVX2.
//
// 1. Each distinct test is decided for the whole block (conditions.ts).
// 2. All rows start in leaf 0. Fork i moves those that meet its condition from some earlier leaf to leaf i + 1, which
//    takes an `and` and an `xor`. Parents come before their children.
// 3. The leaves' rows are merged into one vector for each bit of a leaf's number, and transposed into those numbers.
// 4. Each row adds up the leaves with its numbers. Only this step does work for each row and tree: a load and a sum.
import { range, roundUp, total } from "../../base/lists.ts";
import { INSTRUCTION_SETS, type Machine } from "../../base/machine.ts";
import { type Comparison, countLeaves, TREES_PER_TERM, type Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { pairwise } from "../math.ts";
import { conditionsOf, NEVER } from "./conditions.ts";
import {
  bitLength,
  type Forest,
  type ForestMethod,
  from,
  inGroups,
  inRuns,
  type Locator,
  loadIndex,
  type Memory,
  repeat,
  table,
} from "./method.ts";

/** With fewer rows than this it never pays, and is not worth planning. */
const MIN_ROWS = 4;
/** Trees whose forks take turns, since a fork waits for its parent's store. It divides TREES_PER_TERM. */
const IN_STEP = 4;
/** One pass merges the leaves whose numbers differ in this many low bits. */
const LOW_BITS = 3;
const LEAVES_PER_PASS = 2 ** LOW_BITS;
const MAX_LEAVES = 2 ** 16;
/** Every tree has room for the leaves of the largest. This bounds the entries that go unused. */
const MAX_SPARE_LEAVES = 2 ** 22;
const MAX_SCRATCH_BYTES = 64 << 20;
/** A fork's cycles depend on where its condition is found. Those of `leaf` are for each row, the others for a block. */
const CYCLES = { forkInL2: 4, forkInL3: 7, forkInMemory: 30, transposedBit: 4, leaf: 0.8 };

/** Bit j of field f of vector i changes places with bit i of field f of vector j. A field has a bit for each vector. */
function transposeBits(code: Emitter, planes: readonly Value[]): Value[] {
  const vectors = [...planes];
  for (let distance = planes.length / 2; distance >= 1; distance /= 2) {
    const lower = total(range(32).map((bit) => (bit & distance ? 0 : 2 ** bit)));
    for (const i of range(planes.length).filter((i) => !(i & distance))) {
      const [a, b] = [vectors[i], vectors[i + distance]];
      const differing = code.apply("and", code.apply("xor", code.apply("shr", a, distance), b), lower);
      vectors[i] = code.apply("xor", a, code.apply("shl", differing, distance));
      vectors[i + distance] = code.apply("xor", b, differing);
    }
  }
  return vectors;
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

/** Undefined for few rows, and where its tables or its conditions would take too much memory. */
export function bitwise(forest: Forest, { instructionSet, caches }: Machine): ForestMethod | undefined {
  const { trees, rows, stride } = forest;
  if (rows < MIN_ROWS) return undefined;
  const { lanes } = INSTRUCTION_SETS[instructionSet];
  const blockRows = 32 * lanes;
  // A group's steps are its leaves: it has one fork fewer.
  const groups = inGroups(trees, IN_STEP, (tree) => roundUp(countLeaves(tree), LEAVES_PER_PASS));
  const mostLeaves = groups.reduce((most, { steps }) => Math.max(most, steps), 0);
  const allLeaves = IN_STEP * total(groups.map(({ steps }) => steps));
  if (mostLeaves > MAX_LEAVES || trees.length * mostLeaves - allLeaves > MAX_SPARE_LEAVES) return undefined;
  // An odd number of cache lines, so that the trees' first leaves fall into different sets.
  const leafStride = mostLeaves | LEAVES_PER_PASS;
  const numberBits = bitLength(mostLeaves - 1);
  const highBits = numberBits - LOW_BITS;
  const fieldBits = numberBits <= 8 ? 8 : 16;
  const fieldsPerWord = 32 / fieldBits;
  const wordsPerTree = fieldBits * lanes;

  const conditions = conditionsOf(forest, { lanes, fieldBits });
  const membersStart = conditions.scratch;
  const numbersStart = membersStart + mostLeaves * IN_STEP * lanes;
  const scratch = numbersStart + TREES_PER_TERM * wordsPerTree;
  if (4 * scratch > MAX_SCRATCH_BYTES) return undefined;
  const blocks = Math.ceil(rows / blockRows);

  const pack: ForestMethod["pack"] = () => {
    // A fork is two offsets: that of the rows in the leaf that it divides, and that of its condition.
    const forks = new Int32Array(2 * (allLeaves - trees.length));
    const leaves = new Float64Array(trees.length * leafStride);
    let done = 0;
    for (const [g, group] of groups.entries()) {
      for (const [t, tree] of group.trees.map(numbered).entries()) {
        leaves.set(tree.values, (g * IN_STEP + t) * leafStride);
        for (let i = 0; i < group.steps - 1; i++) {
          const fork = tree.forks.at(i);
          const at = 2 * ((done + i) * IN_STEP + t);
          forks[at] = membersStart + ((fork?.leaf ?? 0) * IN_STEP + t) * lanes;
          forks[at + 1] = fork ? conditions.offsetOf(fork.test) : NEVER;
        }
      }
      done += group.steps - 1;
    }
    const counts = Int32Array.from(groups, ({ steps }) => steps);
    // For each pass, a word of ones for each high bit that its leaves' numbers have.
    const highs = range(mostLeaves / LEAVES_PER_PASS).flatMap((pass) => range(highBits).map((b) => -((pass >> b) & 1)));
    const tables = [
      table("int32", counts),
      table("int32", forks),
      table("int32", Int32Array.from(highs)),
      table("float64", leaves),
      ...conditions.pack(),
    ];
    const bytes = total(tables.map(({ data }) => data.byteLength)) - leaves.byteLength + 8 * allLeaves;
    return { tables, bytesRead: blocks * bytes };
  };

  /** Leaves in `members` the rows of each leaf of a group's trees. */
  function divide(code: Emitter, scratch: Locator, forks: Locator, count: Value): void {
    const members = from(scratch, membersStart);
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

  /** From the rows of each of a tree's leaves to the leaf of each row, as vectors of fields. */
  function leafNumbers(code: Emitter, members: Locator, highs: Locator, count: Value): Value[] {
    const none = code.splat(code.literal("int32", 0));
    const union = (sets: readonly Value[]): Value => pairwise(sets, (a, b) => code.apply("or", a, b));
    const initial = range(numberBits).map(() => none);
    const planes = code.loop(code.apply("shr", count, LOW_BITS), initial, (pass, sofar) => {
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
    return transposeBits(
      code,
      range(fieldBits).map((bit) => planes[bit] ?? none),
    );
  }

  /** Adds one term's leaves to the sums. The rows that share a word go together. */
  function addLeaves(code: Emitter, sums: Locator, numbers: Locator, leaves: Locator, count: number): void {
    inRuns(code, count, fieldsPerWord, (first, length) => {
      const word = code.apply("shr", first, Math.log2(fieldsPerWord));
      const leavesOf = (tree: number): Value[] => {
        const fields = code.convert("bitcast", code.load(numbers(tree * wordsPerTree, [word, 1]), false), "uint32");
        return range(length).map((i) => {
          const field = code.apply("and", code.apply("shr", fields, i * fieldBits), 2 ** fieldBits - 1);
          return code.load(leaves(tree * leafStride, [code.convert("cast", field, "int64"), 1]), false);
        });
      };
      const inPairs = (tree: number, size: number): Value[] => {
        if (size === 1) return leavesOf(tree);
        const [earlier, later] = [inPairs(tree, size / 2), inPairs(tree + size / 2, size / 2)];
        return earlier.map((sum, i) => code.apply("add", sum, later[i]));
      };
      for (const [i, term] of inPairs(0, TREES_PER_TERM).entries())
        code.store(sums(i, [first, 1]), code.apply("add", code.load(sums(i, [first, 1]), false), term));
    });
  }

  function emitBlock(code: Emitter, memory: Memory, count: number): void {
    const { sums, scratch } = memory;
    const [counts, forks, highs, leaves, ...others] = memory.tables;
    const numbers = from(scratch, numbersStart);
    const groupsPerTerm = TREES_PER_TERM / IN_STEP;
    conditions.emit(code, { ...memory, tables: others }, count);
    repeat(code, count, (row) => code.store(sums(0, [row, 1]), code.literal("float64", 0)));
    code.loop(trees.length / TREES_PER_TERM, [code.literal("int64", 0)], (term, before) => {
      const after = code.loop(groupsPerTerm, before, (group, [done]) => {
        const leafCount = loadIndex(code, counts(0, [term, groupsPerTerm], [group, 1]));
        const forkCount = code.apply("sub", leafCount, 1);
        divide(code, scratch, from(forks, 0, [done, 2 * IN_STEP]), forkCount);
        repeat(code, IN_STEP, (tree) => {
          const vectors = leafNumbers(code, from(scratch, membersStart, [tree, lanes]), highs, leafCount);
          for (const [i, vector] of vectors.entries())
            code.store(numbers(i * lanes, [group, IN_STEP * wordsPerTree], [tree, wordsPerTree]), vector, lanes);
        });
        return [code.apply("add", done, forkCount)];
      });
      addLeaves(code, sums, numbers, from(leaves, 0, [term, TREES_PER_TERM * leafStride]), count);
      return after;
    });
  }

  const perFork =
    4 * scratch <= caches.l2 ? CYCLES.forkInL2 : 4 * scratch <= caches.l3 ? CYCLES.forkInL3 : CYCLES.forkInMemory;
  const perBlock = conditions.cycles.perBlock + perFork * allLeaves + CYCLES.transposedBit * fieldBits * trees.length;
  return {
    key: `bitwise ${trees.length} ${mostLeaves} ${membersStart} ${conditions.key}`,
    summary: `bitwise, ${blockRows} rows at a time`,
    cycles: blocks * perBlock + rows * (conditions.cycles.perRow + CYCLES.leaf * trees.length),
    scratch,
    pack,
    emit: (code, memory) =>
      inRuns(code, rows, blockRows, (first, count) => {
        const block = { sums: from(memory.sums, 0, [first, 1]), row: from(memory.row, 0, [first, stride]) };
        emitBlock(code, { ...memory, ...block }, count);
      }),
  };
}
