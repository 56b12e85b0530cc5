import { range } from "../../base/lists.ts";
import type { DType, Tensor } from "../../base/tensor.ts";
import type { Comparison, Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Address, Value } from "../ir.ts";
import { pairwise } from "../math.ts";

export interface SymmetricTree {
  /** From the root down, which is from the highest bit of a leaf's number to the lowest. */
  readonly tests: readonly Comparison[];
  readonly leaves: readonly number[];
}

/** The trees of one `forest` node, in summing order, and the rows that they read. */
export interface Forest {
  readonly trees: readonly Tree[];
  /** The same trees, if all are symmetric. */
  readonly symmetric?: readonly SymmetricTree[];
  readonly rows: number;
  readonly width: number;
  /** From one row to the next. */
  readonly stride: number;
}

/** One way to evaluate a forest. Its code depends on `key` alone: the trees are all in its tables. */
export interface ForestMethod {
  readonly key: string;
  readonly summary: string;
  /** Estimated. */
  readonly cycles: number;
  /** How many int32 it needs to work in. */
  readonly scratch: number;
  pack(): { readonly tables: readonly Tensor[]; readonly bytesRead: number };
  /** Stores the sum of each row's leaves, in float64. */
  emit(code: Emitter, memory: Memory): void;
}

/** A method whose cycles, bytes and code are those of one row. */
export interface RowMethod extends Omit<ForestMethod, "emit"> {
  emit(code: Emitter, memory: Omit<Memory, "sums">): Value;
}

/** A loop of one pass has no counter, which counts as 0. */
type Stride = readonly [index: Value | undefined, step: number];

/** The address `offset + Σ index · step` in one array. */
export type Locator = (offset: number, ...terms: Stride[]) => Address;

export interface Memory {
  readonly sums: Locator;
  /** The first row's features. The other rows follow. */
  readonly row: Locator;
  readonly scratch: Locator;
  readonly tables: readonly Locator[];
}

/** The part of an array that starts at some address in it. */
export const from =
  (array: Locator, start: number, ...strides: Stride[]): Locator =>
  (offset, ...terms) =>
    array(start + offset, ...strides, ...terms);

/** To find a leaf's value, and add it to the sum. */
const CYCLES_PER_LEAF = 1;

export function rowByRow({ trees, rows, stride }: Forest, method: RowMethod): ForestMethod {
  return {
    ...method,
    cycles: rows * (method.cycles + CYCLES_PER_LEAF * trees.length),
    pack: () => {
      const { tables, bytesRead } = method.pack();
      return { tables, bytesRead: rows * bytesRead };
    },
    emit: (code, memory) =>
      repeat(code, rows, (row) => {
        const sum = method.emit(code, { ...memory, row: from(memory.row, 0, [row, stride]) });
        code.store(memory.sums(0, [row, 1]), sum);
      }),
  };
}

/** Trees that are evaluated side by side. All take as many steps as the one that needs most. */
export interface Group {
  readonly trees: readonly Tree[];
  readonly steps: number;
}

/** Cuts up a list whose length is a multiple of `size`. */
export function inGroups(trees: readonly Tree[], size: number, stepsOf: (tree: Tree) => number): Group[] {
  return range(trees.length / size).map((group) => {
    const members = trees.slice(group * size, (group + 1) * size);
    return { trees: members, steps: Math.max(...members.map(stepsOf)) };
  });
}

/** A loop that carries no values. */
export function repeat(code: Emitter, count: Value | number, pass: (counter: Value | undefined) => void): void {
  if (count === 0) return;
  code.loop(count, [], (counter) => {
    pass(counter);
    return [];
  });
}

/** Covers `count` items with a loop over runs of `size`, and then one shorter run. */
export function inRuns(code: Emitter, count: number, size: number, run: (first: Value, length: number) => void): void {
  const rest = count % size;
  repeat(code, Math.floor(count / size), (i) => run(i ? code.apply("mul", i, size) : code.literal("int64", 0), size));
  if (rest > 0) run(code.literal("int64", count - rest), rest);
}

export const sumOf = (code: Emitter, values: readonly Value[]): Value =>
  pairwise(values, (a, b) => code.apply("add", a, b));

export const loadIndex = (code: Emitter, address: Address): Value =>
  code.convert("cast", code.load(address, false), "int64");

export const table = (dtype: DType, data: Tensor["data"]): Tensor => ({ dtype, dims: [data.length], data });

/** How many bits a whole number takes. */
export const bitLength = (value: number): number => 32 - Math.clz32(value);
