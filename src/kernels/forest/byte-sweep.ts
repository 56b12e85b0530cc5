// A sweep with one tree to each byte of a vector. The row is held in registers as its ranks.
//
// A fork is three bytes: its column, its threshold's index, and `first`. Ranks and indices have 128 taken off, since
// bytes compare as signed.
import { range } from "../../base/lists.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { Exits, FIRST_BOUND } from "./exits.ts";
import { type Forest, from, type Locator, type RowMethod, table } from "./method.ts";
import { COLUMNS_PER_LOOKUP, RowRanks } from "./row-ranks.ts";

/** A bound and a column must each fit a signed byte. */
const MAX_FORKS = 127 - FIRST_BOUND;
const MAX_COLUMNS = 128;
const MAX_CHAINS = 2;
const FIELDS = 3;
const SIGN = 128;
/** No rank is above it, so the forks that a tree lacks rule nothing out. */
const NEVER = 127;
const CYCLES = { step: 1.5, lookup: 1, column: 7, tree: 0.5 };

const inEachByte = (byte: number): number => (byte * 0x01010101) | 0;

/** Undefined where the trees are too large, or have too many columns. */
export function byteSweep({ trees }: Forest, lanes: number): RowMethod | undefined {
  const perVector = 4 * lanes;
  const chains = Math.min(MAX_CHAINS, Math.ceil(trees.length / perVector));
  const size = chains * perVector;
  const exits = new Exits(trees, size);
  if (exits.groups.some(({ steps }) => steps > MAX_FORKS)) return undefined;
  const ranks = new RowRanks(trees);
  if (ranks.width > MAX_COLUMNS) return undefined;
  const lookups = ranks.width / COLUMNS_PER_LOOKUP;

  const pack: RowMethod["pack"] = () => {
    const forks = new Int8Array(FIELDS * size * exits.steps);
    for (const step of range(exits.steps)) forks.fill(NEVER, (FIELDS * step + 1) * size, (FIELDS * step + 2) * size);
    const found = exits.pack(({ step, member, test, first }) => {
      // Trees that are `lanes` apart share a word, so a shift takes a vector of neighbours out.
      const byte = member - (member % perVector) + 4 * (member % lanes) + Math.floor((member % perVector) / lanes);
      const { column, index } = ranks.testOf(test);
      for (const [field, value] of [column + SIGN - ranks.width, index - SIGN, first].entries())
        forks[(FIELDS * step + field) * size + byte] = value;
    });
    const ranking = ranks.pack();
    return {
      tables: [table("int32", new Int32Array(forks.buffer)), ...ranking.tables, ...found.tables],
      bytesRead: forks.length + ranking.bytesRead + found.bytesRead,
    };
  };

  const emit: RowMethod["emit"] = (code, { row, scratch, tables: [forks, ...tables] }) => {
    const ranked = from(scratch, exits.scratch);
    ranks.emit(code, row, ranked, tables.slice(0, 3));
    const rankAt = rankPicker(code, ranked, lookups);
    const firstBound = code.splat(code.literal("int32", inEachByte(FIRST_BOUND)));
    const stride = (FIELDS * size) / 4;
    return exits.emit(code, scratch, tables.slice(3), (start, steps) => {
      const initial = range(1 + chains).map(() => firstBound);
      const [, ...ends] = code.loop(steps, initial, (step, [passed, ...bounds]) => {
        const beyond = code.apply("add", passed, inEachByte(1));
        const advance = (bound: Value, chain: number): Value => {
          const [column, index, first] = range(FIELDS).map((field) =>
            code.load(forks((field * chains + chain) * lanes, [start, stride], [step, stride]), true),
          );
          const moves = code.apply(
            "and",
            code.apply("byteLess", index, rankAt(column)),
            code.apply("byteLess", first, bound),
          );
          return code.apply("xor", bound, code.apply("and", moves, code.apply("xor", bound, beyond)));
        };
        return [beyond, ...bounds.map(advance)];
      });
      return ends.flatMap((bounds) =>
        range(4).map((byte) => code.apply("and", code.apply("shr", bounds, 8 * byte), 255)),
      );
    });
  };

  return {
    key: `bytes ${exits.key} ${ranks.width} ${ranks.blocks}`,
    summary: `sweep of bytes, ${size} at a time`,
    cycles:
      exits.steps * chains * (CYCLES.step + CYCLES.lookup * lookups) +
      CYCLES.column * ranks.width +
      CYCLES.tree * trees.length,
    scratch: exits.scratch + ranks.scratch,
    pack,
    emit,
  };
}

/**
 * Returns what picks each byte's rank. Columns count up to 127, so adding 16 again and again makes them negative, the
 * last ones first, and a lookup then gives 0. Each table is xor-ed with the one after it, so all but a column's own cancel.
 */
function rankPicker(code: Emitter, ranks: Locator, lookups: number): (columns: Value) => Value {
  const plain = range(lookups).map((lookup) => {
    const wide = range(COLUMNS_PER_LOOKUP / code.lanes).map((i) =>
      code.load(ranks(lookup * COLUMNS_PER_LOOKUP + i * code.lanes), true),
    );
    const bytes = range(4).map((byte) => code.apply("shl", everyFourth(code, wide, byte), 8 * byte));
    return bytes.reduce((word, part) => code.apply("xor", word, part), code.literal("int32", inEachByte(SIGN)));
  });
  const tables = plain.map((own, i) => (i + 1 < lookups ? code.apply("xor", own, plain[i + 1]) : own)).reverse();
  return (columns) => {
    let [shifted, picked] = [columns, code.apply("byteLookup", tables[0], columns)];
    for (const next of tables.slice(1)) {
      shifted = code.apply("add", shifted, inEachByte(COLUMNS_PER_LOOKUP));
      picked = code.apply("xor", picked, code.apply("byteLookup", next, shifted));
    }
    return picked;
  };
}

/** Of the 16 values in `vectors`, those at `first`, `first + 4` and so on, repeated to fill a vector. */
function everyFourth(code: Emitter, vectors: readonly Value[], first: number): Value {
  const take = (a: Value, b: Value): Value => code.shuffle(a, b, (lane) => (first + 4 * (lane % 4)) % (2 * code.lanes));
  if (vectors.length <= 2) return take(vectors[0], vectors[vectors.length - 1]);
  return code.shuffle(take(vectors[0], vectors[1]), take(vectors[2], vectors[3]), (lane) =>
    lane < 2 ? lane : 4 + lane,
  );
}
