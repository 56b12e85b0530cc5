import { range, roundUp } from "../../base/lists.ts";
import type { DType, Tensor } from "../../base/tensor.ts";
import type { Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Address, Value } from "../ir.ts";
import { pairwise } from "../math.ts";

/** The trees of one `forest` node, and the rows that they read. */
export interface Forest {
  readonly trees: readonly Tree[];
  readonly width: number;
}

/** One way to evaluate a forest. Its code depends on `key` alone: the trees are all in its tables. */
export interface ForestMethod {
  readonly key: string;
  readonly summary: string;
  /** Estimated, for one row. */
  readonly cycles: number;
  /** How many int32 it needs to work in. */
  readonly scratch: number;
  pack(): { readonly tables: readonly Tensor[]; readonly bytesRead: number };
  /** The sum of one row's leaves, in float64. */
  emit(code: Emitter, memory: Memory): Value;
}

/** The address `offset + Σ index · step` in one array. A loop of one pass has no counter, which counts as 0. */
export type Locator = (offset: number, ...terms: (readonly [index: Value | undefined, step: number])[]) => Address;

export interface Memory {
  readonly row: Locator;
  readonly scratch: Locator;
  readonly tables: readonly Locator[];
}

/** Trees that are evaluated side by side. All take as many steps as the one that needs most. */
export interface Group {
  readonly trees: readonly Tree[];
  readonly steps: number;
}

/** Puts trees that take about as many steps together, and fills the first group up with leaves of 0. */
export function inGroups(trees: readonly Tree[], size: number, stepsOf: (tree: Tree) => number): Group[] {
  const padding = range(roundUp(trees.length, size) - trees.length).map(() => 0);
  const sorted = [...padding, ...trees]
    .map((tree) => ({ tree, steps: stepsOf(tree) }))
    .sort((a, b) => a.steps - b.steps);
  return range(sorted.length / size).map((group) => {
    const members = sorted.slice(group * size, (group + 1) * size);
    return { trees: members.map(({ tree }) => tree), steps: members[size - 1].steps };
  });
}

export const sumOf = (code: Emitter, values: readonly Value[]): Value =>
  pairwise(values, (a, b) => code.apply("add", a, b));

export const loadIndex = (code: Emitter, address: Address): Value =>
  code.convert("cast", code.load(address, false), "int64");

export const table = (dtype: DType, data: Tensor["data"]): Tensor => ({ dtype, dims: [data.length], data });
