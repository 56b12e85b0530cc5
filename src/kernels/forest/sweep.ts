// Tests every fork of small trees, one tree to a lane, with the row held in registers.
//
// Number the leaves from 1, left to right, so that fork i lies between leaves i and i + 1. If its test says "right",
// it rules out the leaves on its left side, from some `first` up to i, and the row ends at the lowest leaf that no fork
// rules out (Lucchese et al., QuickScorer). With the forks taken in order, that needs no bit masks:
//
//   if (right && first <= exit) exit = i + 1
//
// A fork is its threshold and a tag: the float `first`, with the feature in its lowest bits. As a float the tag is
// compared with `exit + 1`, and as an integer it picks the feature, so nothing is unpacked.
import { range, roundUp, total } from "../../base/lists.ts";
import { countLeaves, TREES_PER_TERM, type Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Address, Value } from "../ir.ts";
import { type Forest, inGroups, loadIndex, type RowMethod, sumOf, table } from "./method.ts";

/** Up to here, a tag has 15 bits to spare. */
const MAX_FORKS = 256;
/** Vectors in flight: each waits several cycles for its last exit. */
const MAX_CHAINS = 4;
/** `exit + 1` at the start. */
const FIRST_BOUND = 2;

/** `vectors[index / lanes][index % lanes]` in each lane. Higher bits of the index are ignored. */
export function pick(code: Emitter, vectors: readonly Value[], index: Value): Value {
  if (vectors.length <= 2) return code.apply("lookup", vectors[0], vectors[vectors.length - 1], index);
  const half = 2 ** Math.floor(Math.log2(vectors.length - 1));
  const isLow = code.apply("eq", code.apply("and", index, half * code.lanes), 0);
  return code.apply("select", isLow, pick(code, vectors.slice(0, half), index), pick(code, vectors.slice(half), index));
}

/** Only the widest machines look up in two vectors with one instruction. */
export const cyclesToPick = (vectors: number, lanes: number): number => vectors * (lanes >= 16 ? 0.4 : 8 / lanes);

/** Undefined where the row does not fit in the registers, or a tree is too large. */
export function sweep({ trees, width }: Forest, lanes: number, registers: number): RowMethod | undefined {
  const rowVectors = Math.ceil(width / lanes);
  if (rowVectors > registers / 2) return undefined;
  const chains = Math.min(MAX_CHAINS, Math.ceil(trees.length / lanes));
  const size = chains * lanes;
  // Trees of like size run together. Where that is not the summing order, a table says where each one's exit is.
  const sizes = trees.map(countLeaves);
  const order = range(trees.length).sort((a, b) => sizes[a] - sizes[b]);
  const isReordered = order.some((tree, i) => tree !== i);
  const padding = roundUp(trees.length, size) - trees.length;
  const sorted = [...range(padding).map(() => 0), ...order.map((i) => trees[i])];
  const groups = inGroups(sorted, size, (tree) => countLeaves(tree) - 1);
  if (groups.some(({ steps }) => steps > MAX_FORKS)) return undefined;
  const steps = total(groups.map((group) => group.steps));

  const pack: RowMethod["pack"] = () => {
    // A threshold of NaN makes the forks that a tree lacks rule nothing out.
    const forks = new Float32Array(2 * size * steps).fill(Number.NaN);
    const bits = new Int32Array(forks.buffer);
    const leaves: number[] = [];
    const origins: number[] = [];
    let start = 0;
    for (const group of groups) {
      for (const [lane, tree] of group.trees.entries()) {
        const before = leaves.length;
        const place = (node: Tree): unknown => {
          if (typeof node === "number") return leaves.push(node);
          const first = leaves.length - before + 1;
          place(node.left);
          const at = 2 * size * (start + leaves.length - before - 1) + lane;
          forks[at] = node.test.threshold;
          forks[at + size] = first;
          bits[at + size] |= node.test.feature;
          return place(node.right);
        };
        origins.push(before - FIRST_BOUND);
        place(tree);
      }
      start += group.steps;
    }
    const counts = Int32Array.from(groups, (group) => group.steps);
    const places = new Int32Array(isReordered ? trees.length : 0);
    if (isReordered) for (const [i, tree] of order.entries()) places[tree] = padding + i;
    return {
      tables: [
        table("int32", counts),
        table("float32", forks),
        table("int32", Int32Array.from(origins)),
        table("float64", Float64Array.from(leaves)),
        table("int32", places),
      ],
      bytesRead: counts.byteLength + forks.byteLength + places.byteLength + (4 + 8) * origins.length,
    };
  };

  const emit: RowMethod["emit"] = (code, { row, scratch, tables: [counts, forks, origins, leaves, places] }) => {
    const features = range(rowVectors).map((i) => code.load(row(i * lanes), true));
    const firstBound = code.splat(code.literal("float32", FIRST_BOUND));
    code.loop(groups.length, [code.literal("int64", 0)], (group, [start]) => {
      const count = loadIndex(code, counts(0, [group, 1]));
      const initial = range(1 + chains).map(() => firstBound);
      const [, ...ends] = code.loop(count, initial, (fork, [passed, ...bounds]) => {
        const beyond = code.apply("add", passed, 1);
        const load = (offset: number): Value => code.load(forks(offset, [start, 2 * size], [fork, 2 * size]), true);
        const advance = (bound: Value, chain: number): Value => {
          const [threshold, tag] = [load(chain * lanes), load(size + chain * lanes)];
          const right = code.apply("le", threshold, pick(code, features, code.convert("bitcast", tag, "int32")));
          return code.apply("select", code.apply("and", right, code.apply("lt", tag, bound)), beyond, bound);
        };
        return [beyond, ...bounds.map(advance)];
      });
      for (const [chain, bound] of ends.entries()) {
        const origin = code.load(origins(chain * lanes, [group, size]), true);
        const leaf = code.apply("add", origin, code.convert("cast", bound, "int32"));
        code.store(scratch(chain * lanes, [group, size]), leaf, lanes);
      }
      return [code.apply("add", start, count)];
    });
    return code.loop(trees.length / TREES_PER_TERM, [code.literal("float64", 0)], (term, [sum]) => {
      const exitOf = (tree: number): Address =>
        isReordered
          ? scratch(0, [loadIndex(code, places(tree, [term, TREES_PER_TERM])), 1])
          : scratch(padding + tree, [term, TREES_PER_TERM]);
      const values = range(TREES_PER_TERM).map((tree) =>
        code.load(leaves(0, [loadIndex(code, exitOf(tree)), 1]), false),
      );
      return [code.apply("add", sum, sumOf(code, values))];
    })[0];
  };

  const cyclesPerVector = 2 + cyclesToPick(rowVectors, lanes);
  return {
    key: `sweep ${trees.length} ${isReordered}`,
    summary: `sweep, ${size} at a time`,
    cycles: steps * chains * cyclesPerVector,
    scratch: groups.length * size,
    pack,
    emit,
  };
}
