// Takes a block of rows through each tree at once, with one bit of a vector for each row: 256 rows on AVX2.
//
// 1. Each distinct test is decided for the whole block (conditions.ts).
// 2. Those give each tree a vector for each bit of a leaf's number (numbering.ts).
// 3. The vectors are transposed into those numbers.
// 4. Each row adds up the leaves with its numbers. Only this step does work for each row and tree: a load and a sum.
import { range, roundUp, total } from "../../base/lists.ts";
import { INSTRUCTION_SETS, type Machine } from "../../base/machine.ts";
import { TREES_PER_TERM } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { CONDITION_TABLES, conditionsOf } from "./conditions.ts";
import { type Forest, type ForestMethod, from, inRuns, type Locator, type Memory, repeat, table } from "./method.ts";
import { byForks, byLevels, type UsePlanes } from "./numbering.ts";

/** With fewer rows than this it never pays, and is not worth planning. */
const MIN_ROWS = 4;
const DOUBLES_PER_LINE = 8;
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

/** Undefined for few rows, and where its tables or its conditions would take too much memory. */
export function bitwise(forest: Forest, { instructionSet, caches }: Machine): ForestMethod | undefined {
  const { trees, rows, stride } = forest;
  if (rows < MIN_ROWS) return undefined;
  const { lanes } = INSTRUCTION_SETS[instructionSet];
  const blockRows = 32 * lanes;
  const numbering = forest.symmetric ? byLevels(forest.symmetric) : byForks(trees, lanes);
  const { mostLeaves, allLeaves } = numbering;
  if (mostLeaves > MAX_LEAVES || trees.length * mostLeaves - allLeaves > MAX_SPARE_LEAVES) return undefined;
  // An odd number of cache lines, so that the trees' first leaves fall into different sets.
  const leafStride = roundUp(mostLeaves, DOUBLES_PER_LINE) | DOUBLES_PER_LINE;
  const fieldBits = mostLeaves <= 2 ** 8 ? 8 : 16;
  const fieldsPerWord = 32 / fieldBits;
  const wordsPerTree = fieldBits * lanes;

  const conditions = conditionsOf(forest, { lanes, fieldBits });
  const numbersStart = conditions.scratch + numbering.scratch;
  const scratch = numbersStart + TREES_PER_TERM * wordsPerTree;
  if (4 * scratch > MAX_SCRATCH_BYTES) return undefined;
  const blocks = Math.ceil(rows / blockRows);

  const pack: ForestMethod["pack"] = () => {
    const numbered = numbering.pack(conditions);
    const leaves = new Float64Array(trees.length * leafStride);
    for (const [tree, values] of numbered.leaves.entries()) leaves.set(values, tree * leafStride);
    const tables = [table("float64", leaves), ...conditions.pack(), ...numbered.tables];
    const bytes = total(tables.map(({ data }) => data.byteLength)) - leaves.byteLength + 8 * allLeaves;
    return { tables, bytesRead: blocks * bytes };
  };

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
    const [leaves, ...others] = memory.tables;
    const numbers = from(scratch, numbersStart);
    const none = code.splat(code.literal("int32", 0));
    const storeNumbers: UsePlanes = (planes, ...tree) => {
      const place = tree.map(([index, step]) => [index, step * wordsPerTree] as const);
      const fields = range(fieldBits).map((bit) => planes[bit] ?? none);
      for (const [i, vector] of transposeBits(code, fields).entries())
        code.store(numbers(i * lanes, ...place), vector, lanes);
    };
    conditions.emit(code, { ...memory, tables: others }, count);
    repeat(code, count, (row) => code.store(sums(0, [row, 1]), code.literal("float64", 0)));
    code.loop(trees.length / TREES_PER_TERM, [code.literal("int64", 0)], (term, [before]) => {
      const own = { ...memory, tables: others.slice(CONDITION_TABLES) };
      const after = numbering.emit(code, own, conditions, term, before, storeNumbers);
      addLeaves(code, sums, numbers, from(leaves, 0, [term, TREES_PER_TERM * leafStride]), count);
      return [after];
    });
  }

  const perFork =
    4 * scratch <= caches.l2 ? CYCLES.forkInL2 : 4 * scratch <= caches.l3 ? CYCLES.forkInL3 : CYCLES.forkInMemory;
  const perBlock =
    conditions.cycles.perBlock + perFork * numbering.reads + CYCLES.transposedBit * fieldBits * trees.length;
  return {
    key: `bitwise ${trees.length} ${numbering.name} ${mostLeaves} ${conditions.scratch} ${conditions.key}`,
    summary: `bitwise ${numbering.name}, ${blockRows} rows at a time`,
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
