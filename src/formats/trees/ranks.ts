// A forest compares in float32. A float64 column becomes its rank among its own thresholds, which decides alike.
import { defined } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { tensorOf } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { Comparison } from "../../graph/trees.ts";

/** Columns of float32, and the comparison on them that stands for one on the original columns. */
export interface Narrowed {
  readonly columns: Node;
  narrow(comparison: Comparison): Comparison;
}

/** Counts the thresholds that each element of `x` reaches, by a binary search with no branches. NaN stays NaN. */
export function ranked(ops: Ops, x: Node, comparisons: Iterable<Comparison>): Narrowed {
  const distinct = range(x.shape[1]).map(() => new Set<number>());
  for (const { feature, threshold } of comparisons) if (!Number.isNaN(threshold)) distinct[feature].add(threshold);
  const sorted = distinct.map((thresholds) => [...thresholds].sort((a, b) => a - b));

  // The lists lie end to end, each followed by a NaN, at which a probe that overshoots is stopped.
  const all = sorted.flatMap((list) => [...list, Number.NaN]);
  // A probe is masked to a table of 2ⁿ entries. That changes none, and lets the C compiler drop the check of its range.
  const size = 2 ** (32 - Math.clz32(all.length - 1));
  const padded = range(size).map((i) => all[i] ?? Number.NaN);
  const table = ops.broadcast(ops.parameter("thresholds", tensorOf("float64", [size], padded)), [...x.shape, size]);
  const ends = range(all.length).filter((i) => Number.isNaN(all[i]));
  const befores = [-1, ...ends.slice(0, -1)];
  const [before, last] = [befores, ends].map((list) => ops.parameter("bounds", tensorOf("int32", [list.length], list)));

  const longest = sorted.reduce((most, list) => Math.max(most, list.length), 1);
  const searchSteps = 32 - Math.clz32(longest);
  const strides = ops.literal(
    tensorOf(
      "int32",
      [searchSteps],
      range(searchSteps).map((i) => 2 ** (searchSteps - 1 - i)),
    ),
  );
  // As a scan, each step goes over all the columns, so that their loads overlap.
  const [reached] = ops.scan(
    searchSteps,
    [ops.broadcast(before, x.shape)],
    [strides],
    ({ states: [at], rows: [stride] }) => {
      const probe = ops.apply("and", ops.apply("min", ops.add(at, stride), last), size - 1);
      return { states: [ops.where(ops.apply("le", ops.gather(table, probe), x), probe, at)], rows: [] };
    },
  ).states;

  const ranks = sorted.map((list) => new Map(list.map((threshold, i) => [threshold, i + 1])));
  return {
    columns: ops.where(ops.apply("eq", x, x), ops.cast(ops.sub(reached, before), "float32"), Number.NaN),
    narrow: ({ feature, threshold }) => ({
      feature,
      threshold: Number.isNaN(threshold) ? threshold : defined(ranks[feature].get(threshold)),
    }),
  };
}
