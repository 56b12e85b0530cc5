// A merge sort of int64 words that does not branch on single words.
import { range } from "../../base/lists.ts";
import { limitsOf } from "../../base/tensor.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { countIf, forEach, int64, type MemorySpan } from "./memory.ts";

/** The most words that a network sorts in registers. A power of two. */
const RUN = 8;
const CYCLES = { call: 40, network: 5, level: 4 };

/** Runs are padded to one length, and each is over half full. */
export const roomFor = (count: number): number => count + Math.ceil((2 * count) / RUN) + 2 * RUN;

export const mergeCycles = (count: number): number =>
  CYCLES.call + count * (CYCLES.network + CYCLES.level * Math.max(0, Math.log2(count / RUN)));

/** Batcher's odd-even merge of two sorted lists whose length is the same power of two. */
function mergeNetwork(code: Emitter, a: readonly Value[], b: readonly Value[]): Value[] {
  const ordered = (x: Value, y: Value): Value[] => [code.apply("min", x, y), code.apply("max", x, y)];
  if (a.length === 1) return ordered(a[0], b[0]);
  const [even, odd] = [0, 1].map((parity) => {
    const [x, y] = [a, b].map((list) => list.filter((_, i) => i % 2 === parity));
    return mergeNetwork(code, x, y);
  });
  return [even[0], ...even.slice(1).flatMap((word, i) => ordered(odd[i], word)), odd[odd.length - 1]];
}

function network(code: Emitter, words: readonly Value[]): readonly Value[] {
  if (words.length === 1) return words;
  const half = words.length / 2;
  return mergeNetwork(code, network(code, words.slice(0, half)), network(code, words.slice(half)));
}

/**
 * Merges the two runs of `length` words at `from`. It takes `length` words from each end, which makes two chains
 * that the processor overlaps, and neither can run out of a run.
 */
function mergePair(code: Emitter, from: MemorySpan, to: MemorySpan, length: Value): void {
  const zero = int64(code, 0);
  const last = code.apply("sub", length, 1);
  const end = code.apply("add", last, length);
  const inOrder = code.apply("le", from.get(last), from.get(length));
  const swapped = code.apply("lt", from.get(end), from.get(0));
  const copy = (): readonly Value[] => {
    const first = code.apply("select", inOrder, zero, length);
    const second = code.apply("sub", length, first);
    return forEach(code, length, [], (i) => {
      to.set(i, from.from(first).get(i));
      to.from(length).set(i, from.from(second).get(i));
      return [];
    });
  };
  const interleave = (): readonly Value[] => {
    forEach(code, length, [zero, length, last, end], (i, cursors) => {
      const [a, b, c, d] = cursors.map((cursor) => from.get(cursor));
      to.set(i, code.apply("min", a, b));
      to.from(end)
        .from(i, -1)
        .set(0, code.apply("max", c, d));
      const [front, back] = [code.apply("lt", b, a), code.apply("lt", d, c)].map((second) =>
        countIf(code, zero, second),
      );
      return [
        code.apply("sub", code.apply("add", cursors[0], 1), front),
        code.apply("add", cursors[1], front),
        code.apply("sub", cursors[2], back),
        code.apply("add", code.apply("sub", cursors[3], 1), back),
      ];
    });
    return [];
  };
  code.branch(code.apply("or", inOrder, swapped), copy, interleave);
}

/**
 * Sorts the `count` words of `list`, going back and forth between two places in `memory` that each have `roomFor`
 * them. The second may be the list itself. Returns the place that holds the result.
 */
export function mergeSort(
  code: Emitter,
  list: MemorySpan,
  count: Value,
  memory: MemorySpan,
  places: readonly Value[],
): Value {
  const [runs, length] = code.while(
    [int64(code, 1), count],
    ([, length]) => code.apply("lt", RUN, length),
    ([runs, length]) => [code.apply("shl", runs, 1), code.apply("shr", code.apply("add", length, 1), 1)],
  );
  const padding = int64(code, limitsOf("int64")[1]);
  forEach(code, runs, [], (run) => {
    const first = code.apply("mul", run, length);
    const filled = code.apply("min", length, code.apply("sub", count, first));
    const words = range(RUN).map((i) =>
      code.apply("select", code.apply("lt", i, filled), list.from(first).get(i), padding),
    );
    // The next run overwrites what lies past this one's length.
    for (const [i, word] of network(code, words).entries()) memory.from(places[0]).from(first).set(i, word);
    return [];
  });
  const [result] = code.while(
    [...places, runs, length],
    ([, , runs]) => code.apply("lt", 1, runs),
    ([from, to, runs, length]) => {
      const pairs = code.apply("shr", runs, 1);
      const doubled = code.apply("shl", length, 1);
      forEach(code, pairs, [from, to], (_, starts) => {
        mergePair(code, memory.from(starts[0]), memory.from(starts[1]), length);
        return starts.map((start) => code.apply("add", start, doubled));
      });
      return [to, from, pairs, doubled];
    },
  );
  return result;
}
