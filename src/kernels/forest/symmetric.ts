// In a symmetric tree, all the forks of a level make the same test. So a row's answers to those few tests are the bits
// of its leaf's number, and no test waits for another. Every tree is taken as deep as the deepest: the levels that it
// lacks come first, and have a threshold of NaN.
import { range, total } from "../../base/lists.ts";
import type { Tensor } from "../../base/tensor.ts";
import { type Comparison, type Fork, TREES_PER_TERM, type Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { type ByteTests, byteOf, inEachByte, widened } from "./byte-tests.ts";
import {
  type Forest,
  from,
  type Locator,
  loadIndex,
  type RowMethod,
  repeat,
  type SymmetricTree,
  sumOf,
  table,
} from "./method.ts";
import { cyclesToPick, pick } from "./sweep.ts";

/** Every tree has room for the leaves of the deepest. This bounds the entries that go unused. */
const MAX_SPARE_LEAVES = 2 ** 22;
/** For one level, of a vector of trees or of one tree. */
const CYCLES = { vector: 1, scalar: 1.5 };
/** A leaf's number must fit a byte. */
const MAX_BYTE_DEPTH = 8;
const NO_TEST: Comparison = { feature: 0, threshold: Number.NaN };

function asSymmetric(tree: Tree): SymmetricTree | undefined {
  const tests: Comparison[] = [];
  for (let level = [tree]; ; ) {
    const [first] = level;
    if (typeof first === "number")
      return level.every((node) => typeof node === "number") ? { tests, leaves: level } : undefined;
    const { feature, threshold } = first.test;
    const isAlike = (node: Tree): node is Fork<Comparison> =>
      typeof node !== "number" && node.test.feature === feature && Object.is(node.test.threshold, threshold);
    if (!level.every(isAlike)) return undefined;
    tests.push(first.test);
    level = level.flatMap(({ left, right }) => [left, right]);
  }
}

/** The trees, all with as many tests as the deepest; undefined unless all are symmetric. */
export function symmetricTrees(trees: readonly Tree[]): SymmetricTree[] | undefined {
  const found: SymmetricTree[] = [];
  for (const tree of trees) {
    const symmetric = asSymmetric(tree);
    if (!symmetric) return undefined;
    found.push(symmetric);
  }
  const depth = found.reduce((most, { tests }) => Math.max(most, tests.length), 1);
  if (total(found.map(({ leaves }) => 2 ** depth - leaves.length)) > MAX_SPARE_LEAVES) return undefined;
  return found.map(({ tests, leaves }) => ({
    tests: [...range(depth - tests.length).map(() => NO_TEST), ...tests],
    leaves,
  }));
}

function leafTable(trees: readonly SymmetricTree[]): Tensor {
  const room = 2 ** trees[0].tests.length;
  const values = new Float64Array(trees.length * room);
  for (const [t, { leaves }] of trees.entries()) values.set(leaves, t * room);
  return table("float64", values);
}

function sumOfLeaves(
  code: Emitter,
  trees: readonly SymmetricTree[],
  leaves: Locator,
  leafNumber: (term: Value | undefined, tree: number) => Value,
): Value {
  const room = 2 ** trees[0].tests.length;
  return code.loop(trees.length / TREES_PER_TERM, [code.literal("float64", 0)], (term, [sum]) => {
    const values = range(TREES_PER_TERM).map((tree) =>
      code.load(leaves(tree * room, [term, TREES_PER_TERM * room], [leafNumber(term, tree), 1]), false),
    );
    return [code.apply("add", sum, sumOf(code, values))];
  })[0];
}

const storedIn =
  (code: Emitter, numbers: Locator) =>
  (term: Value | undefined, tree: number): Value =>
    loadIndex(code, numbers(tree, [term, TREES_PER_TERM]));

/** With the row in registers, each tree has a lane. A wider row is read feature by feature. */
export function symmetric(
  { symmetric: trees, width }: Forest,
  lanes: number,
  registers: number,
): RowMethod | undefined {
  if (!trees) return undefined;
  const depth = trees[0].tests.length;
  const terms = trees.length / TREES_PER_TERM;
  const rowVectors = Math.ceil(width / lanes);
  const cyclesInLanes = (CYCLES.vector + cyclesToPick(rowVectors, lanes)) / lanes;
  const inLanes = rowVectors <= registers / 2 && cyclesInLanes < CYCLES.scalar;
  const testsPerTerm = depth * TREES_PER_TERM;

  const pack: RowMethod["pack"] = () => {
    const features = new Int32Array(terms * testsPerTerm);
    const thresholds = new Float32Array(features.length);
    for (const [t, { tests }] of trees.entries()) {
      for (const [level, { feature, threshold }] of tests.entries()) {
        const at = Math.floor(t / TREES_PER_TERM) * testsPerTerm + level * TREES_PER_TERM + (t % TREES_PER_TERM);
        features[at] = feature;
        thresholds[at] = threshold;
      }
    }
    return {
      tables: [table("int32", features), table("float32", thresholds), leafTable(trees)],
      bytesRead: features.byteLength + thresholds.byteLength + 8 * trees.length,
    };
  };

  const emit: RowMethod["emit"] = (code, { row, scratch, tables: [features, thresholds, leaves] }) => {
    const vectors = inLanes ? range(rowVectors).map((i) => code.load(row(i * lanes), true)) : [];
    /** The number of the leaf of one of a term's trees, or of a vector of them from there on. */
    const leafNumber = (term: Value | undefined, tree: number): Value =>
      range(depth).reduce(
        (higher, level) => {
          const at = [level * TREES_PER_TERM + tree, [term, testsPerTerm]] as const;
          const feature = inLanes
            ? pick(code, vectors, code.load(features(...at), true))
            : code.load(row(0, [loadIndex(code, features(...at)), 1]), false);
          const right = code.apply("le", code.load(thresholds(...at), inLanes), feature);
          return inLanes
            ? code.apply("select", right, code.apply("or", higher, 2 ** (depth - 1 - level)), higher)
            : code.apply("add", code.apply("add", higher, higher), code.convert("cast", right, "int64"));
        },
        inLanes ? code.splat(code.literal("int32", 0)) : code.literal("int64", 0),
      );

    // All numbers are stored before the first is read, so that no load waits for its store.
    if (inLanes)
      repeat(code, terms, (term) => {
        for (let tree = 0; tree < TREES_PER_TERM; tree += lanes)
          code.store(scratch(tree, [term, TREES_PER_TERM]), leafNumber(term, tree), lanes);
      });
    return sumOfLeaves(code, trees, leaves, inLanes ? storedIn(code, scratch) : leafNumber);
  };

  return {
    key: `symmetric ${terms} ${depth}`,
    summary: `symmetric, ${inLanes ? lanes : 1} at a time`,
    cycles: trees.length * depth * (inLanes ? cyclesInLanes : CYCLES.scalar),
    scratch: inLanes ? trees.length : 0,
    pack,
    emit,
  };
}

/** Each tree has a byte. */
export function symmetricBytes(
  { symmetric: trees }: Forest,
  byteTests: () => ByteTests,
  lanes: number,
): RowMethod | undefined {
  if (!trees || trees[0].tests.length > MAX_BYTE_DEPTH) return undefined;
  const depth = trees[0].tests.length;
  const size = 4 * lanes;
  const vectors = Math.ceil(trees.length / size);
  const tests = byteTests();
  const { fields } = tests;

  const pack: RowMethod["pack"] = () => {
    const levels = new Int8Array(vectors * depth * fields * size);
    for (const [t, tree] of trees.entries())
      for (const [level, test] of tree.tests.entries())
        for (const [field, value] of tests.encode(test).entries())
          levels[((Math.floor(t / size) * depth + level) * fields + field) * size + byteOf(t % size, lanes)] = value;
    const ranking = tests.pack();
    return {
      tables: [table("int32", new Int32Array(levels.buffer)), leafTable(trees), ...ranking.tables],
      bytesRead: levels.length + ranking.bytesRead + 8 * trees.length,
    };
  };

  const emit: RowMethod["emit"] = (code, { row, scratch, tables: [levels, leaves, ...tables] }) => {
    const goesRight = tests.emit(code, row, from(scratch, vectors * size), tables);
    repeat(code, vectors, (vector) => {
      const bits = range(depth).map((level) => {
        const test = range(fields).map((field) =>
          code.load(levels((level * fields + field) * lanes, [vector, depth * fields * lanes]), true),
        );
        return code.apply("and", goesRight(test), inEachByte(2 ** (depth - 1 - level)));
      });
      const numbers = bits.reduce((a, b) => code.apply("or", a, b));
      for (const [i, own] of widened(code, numbers).entries())
        code.store(scratch(i * lanes, [vector, size]), own, lanes);
    });
    return sumOfLeaves(code, trees, leaves, storedIn(code, scratch));
  };

  return {
    key: `symmetric bytes ${trees.length} ${depth} ${tests.key}`,
    summary: `symmetric in bytes, ${size} at a time`,
    cycles: vectors * depth * (CYCLES.vector + tests.cycles.vector) + tests.cycles.row,
    scratch: vectors * size + tests.scratch,
    pack,
    emit,
  };
}
