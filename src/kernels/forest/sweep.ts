// A sweep with one tree to a lane. The row is held in registers as it is.
//
// A fork is its threshold and a tag: the float `first`, with the feature in its lowest bits. As a float the tag is
// compared with the bound, and as an integer it picks the feature, so nothing is unpacked.
import { range } from "../../base/lists.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { Exits, FIRST_BOUND } from "./exits.ts";
import { type Forest, type RowMethod, table } from "./method.ts";

/** Up to here, a tag has 15 bits to spare. */
const MAX_FORKS = 256;
/** Vectors in flight: each waits several cycles for its last exit. */
const MAX_CHAINS = 4;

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
  const exits = new Exits(trees, size);
  if (exits.groups.some(({ steps }) => steps > MAX_FORKS)) return undefined;

  const pack: RowMethod["pack"] = () => {
    // A threshold of NaN makes the forks that a tree lacks rule nothing out.
    const forks = new Float32Array(2 * size * exits.steps).fill(Number.NaN);
    const bits = new Int32Array(forks.buffer);
    const { tables, bytesRead } = exits.pack(({ step, member, test, first }) => {
      const at = 2 * size * step + member;
      forks[at] = test.threshold;
      forks[at + size] = first;
      bits[at + size] |= test.feature;
    });
    return { tables: [table("float32", forks), ...tables], bytesRead: forks.byteLength + bytesRead };
  };

  const emit: RowMethod["emit"] = (code, { row, scratch, tables: [forks, ...tables] }) => {
    const features = range(rowVectors).map((i) => code.load(row(i * lanes), true));
    const firstBound = code.splat(code.literal("float32", FIRST_BOUND));
    return exits.emit(code, scratch, tables, (start, steps) => {
      const initial = range(1 + chains).map(() => firstBound);
      const [, ...ends] = code.loop(steps, initial, (fork, [passed, ...bounds]) => {
        const beyond = code.apply("add", passed, 1);
        const load = (offset: number): Value => code.load(forks(offset, [start, 2 * size], [fork, 2 * size]), true);
        const advance = (bound: Value, chain: number): Value => {
          const [threshold, tag] = [load(chain * lanes), load(size + chain * lanes)];
          const right = code.apply("le", threshold, pick(code, features, code.convert("bitcast", tag, "int32")));
          return code.apply("select", code.apply("and", right, code.apply("lt", tag, bound)), beyond, bound);
        };
        return [beyond, ...bounds.map(advance)];
      });
      return ends.map((bound) => code.convert("cast", bound, "int32"));
    });
  };

  const cyclesPerVector = 2 + cyclesToPick(rowVectors, lanes);
  return {
    key: `sweep ${exits.key}`,
    summary: `sweep, ${size} at a time`,
    cycles: exits.steps * chains * cyclesPerVector,
    scratch: exits.scratch,
    pack,
    emit,
  };
}
