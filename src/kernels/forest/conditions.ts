// Decides each distinct test of a forest once for a block of rows. A condition is a vector with one bit for each row.
//
// A column's conditions lie in order of falling threshold. Each row sets its bit in the first that it meets, and a
// running `or` hands the bit on to the rest. So the work grows with the rows plus the thresholds, not with their product.
import { defined } from "../../base/errors.ts";
import { getOrAdd, range, total } from "../../base/lists.ts";
import type { Tensor } from "../../base/tensor.ts";
import type { Comparison, Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { bitLength, type Forest, from, inRuns, type Locator, loadIndex, type Memory, repeat, table } from "./method.ts";

/**
 * Which bit is whose. Cut a vector into fields of `fieldBits`: the first rows have the lowest bit of each field, the
 * next rows the bit above, and so on. Transposing such vectors then gives a field for each row, in the rows' order.
 */
export interface BitLayout {
  readonly lanes: number;
  readonly fieldBits: number;
}

export interface Conditions {
  readonly key: string;
  /** How many int32 they need at the start of the scratch memory. */
  readonly scratch: number;
  /** Estimated. */
  readonly cycles: { readonly perBlock: number; readonly perRow: number };
  /** Where a test's condition lies in the scratch memory. */
  offsetOf(test: Comparison): number;
  pack(): Tensor[];
  emit(code: Emitter, memory: Memory, rows: number): void;
}

/** The offset of a condition that no row meets. */
export const NEVER = 0;
/** How many tables `pack` gives. */
export const CONDITION_TABLES = 4;

/** Binary searches in flight, to hide each step's load. A power of two, and no more than 8. */
const SEARCHES = 8;
/** The most entries in the table that takes whole numbers to their conditions. */
const MAX_LOOKUP = 2 ** 20;
const CYCLES = { threshold: 3, column: 60, searchStep: 1.2, mark: 2.5, vector: 1.5 };

interface Column {
  readonly feature: number;
  /** Distinct, and rising. */
  readonly thresholds: readonly number[];
}

/** The columns in use among those that one vector load reads, from the feature `first` on. */
interface Tile {
  readonly first: number;
  readonly columns: Column[];
}

function columnsOf(trees: readonly Tree[]): Column[] {
  const distinct = new Map<number, Set<number>>();
  const collect = (tree: Tree): void => {
    if (typeof tree === "number") return;
    const { feature, threshold } = tree.test;
    if (!Number.isNaN(threshold)) getOrAdd(distinct, feature, () => new Set()).add(threshold);
    collect(tree.left);
    collect(tree.right);
  };
  trees.forEach(collect);
  return [...distinct]
    .map(([feature, thresholds]) => ({ feature, thresholds: [...thresholds].sort((a, b) => a - b) }))
    .sort((a, b) => a.feature - b.feature);
}

function tilesOf(columns: readonly Column[], lanes: number): Tile[] {
  const tiles: Tile[] = [];
  for (const column of columns) {
    const last = tiles.at(-1);
    if (last && column.feature < last.first + lanes) last.columns.push(column);
    else tiles.push({ first: column.feature, columns: [column] });
  }
  return tiles;
}

/** A way to count the thresholds that a value reaches. Each column has entries of its own in one table. */
interface Ranking {
  readonly key: string;
  readonly dtype: "float32" | "int32";
  readonly cyclesPerRow: number;
  entriesOf(column: Column): number[];
  /** What `ranks` takes, as int32, for a vector of features. */
  prepare(code: Emitter, features: Value): Value;
  /** `depth` is the bit length of the number of thresholds. */
  ranks(code: Emitter, prepared: readonly Value[], entries: Locator, depth: Value): readonly Value[];
}

const depthOf = ({ thresholds }: Column): number => bitLength(thresholds.length);

/** A binary search, in a tree whose node k has the children 2k and 2k + 1. NaN fills the tree up. */
const bySearch = (columns: readonly Column[]): Ranking => ({
  key: "search",
  dtype: "float32",
  cyclesPerRow: CYCLES.searchStep * total(columns.map(depthOf)),
  entriesOf: (column) =>
    range(2 ** depthOf(column)).map((node) => {
      const level = bitLength(node);
      const rank = (2 * node + 1 - 2 ** level) * 2 ** (depthOf(column) - level);
      return column.thresholds[rank - 1] ?? Number.NaN;
    }),
  prepare: (code, features) => code.convert("bitcast", features, "int32"),
  ranks: (code, prepared, entries, depth) => {
    const root = code.literal("int64", 1);
    const values = prepared.map((bits) => code.convert("bitcast", bits, "float32"));
    const step = (node: Value, i: number): Value => {
      const reaches = code.apply("le", code.load(entries(0, [node, 1]), false), values[i]);
      return code.apply("add", code.apply("add", node, node), code.convert("cast", reaches, "int64"));
    };
    const ends = code.loop(
      depth,
      values.map(() => root),
      (_, nodes) => nodes.map(step),
    );
    return ends.map((node) => code.apply("sub", node, code.apply("shl", root, depth)));
  },
});

/** One load, where all thresholds are small whole numbers, as those of columns that are ranks already are. */
function byLookup(columns: readonly Column[]): Ranking | undefined {
  const all = columns.flatMap(({ thresholds }) => thresholds);
  const highest = all.reduce((most, threshold) => Math.max(most, threshold), 0);
  const areCounts = all.every((threshold) => Number.isInteger(threshold) && threshold > 0);
  if (!areCounts || columns.length * highest > MAX_LOOKUP) return undefined;
  return {
    key: `lookup ${highest}`,
    dtype: "int32",
    cyclesPerRow: 0,
    entriesOf: ({ thresholds }) => {
      let rank = 0;
      return range(highest + 1).map((value) => (value === thresholds[rank] ? ++rank : rank));
    },
    prepare: (code, features) =>
      code.convert("cast", code.apply("lesser", code.apply("greater", features, 0), highest), "int32"),
    ranks: (code, prepared, entries) =>
      prepared.map((value) => loadIndex(code, entries(0, [code.convert("cast", value, "int64"), 1]))),
  };
}

/** The fields of a ranked column's record. `start` is the offset of its first condition. */
const FIELDS = ["lane", "start", "count", "depth", "entries"] as const;

export function conditionsOf({ trees, stride }: Forest, { lanes, fieldBits }: BitLayout): Conditions {
  const fieldsPerWord = 32 / fieldBits;
  const fields = lanes * fieldsPerWord;
  const columns = columnsOf(trees);
  // A column with one threshold, such as a row's membership of a set, needs no rank: whole tiles are compared at once.
  const flags = columns.filter(({ thresholds }) => thresholds.length === 1);
  const ranked = columns.filter(({ thresholds }) => thresholds.length > 1);
  const flagTiles = tilesOf(flags, lanes);
  const rankedTiles = tilesOf(ranked, lanes);
  const ranking = byLookup(ranked) ?? bySearch(ranked);

  // The scratch memory holds NEVER, one tile of each row, the flags, and then the ranked columns.
  const tileStart = NEVER + lanes;
  const flagsStart = tileStart + 32 * lanes * lanes;
  const offsets = new Map<number, Map<number, number>>();
  const place = ({ feature, thresholds }: Column, start: number): unknown =>
    offsets.set(feature, new Map(thresholds.toReversed().map((threshold, i) => [threshold, start + i * lanes])));
  for (const [i, tile] of flagTiles.entries())
    for (const column of tile.columns) place(column, flagsStart + (i * lanes + column.feature - tile.first) * lanes);
  let end = flagsStart + flagTiles.length * lanes * lanes;
  for (const column of ranked) {
    place(column, end);
    end += column.thresholds.length * lanes;
  }
  const offsetOf = ({ feature, threshold }: Comparison): number =>
    Number.isNaN(threshold) ? NEVER : defined(offsets.get(feature)?.get(threshold));

  const pack = (): Tensor[] => {
    const flagThresholds = new Float32Array(flagTiles.length * lanes);
    for (const [i, { first, columns }] of flagTiles.entries())
      for (const { feature, thresholds } of columns) flagThresholds[i * lanes + feature - first] = thresholds[0];
    const entries: number[] = [];
    const records = rankedTiles.flatMap(({ first, columns }) =>
      columns.flatMap((column) => {
        const { feature, thresholds } = column;
        const record = {
          lane: feature - first,
          start: offsetOf({ feature, threshold: thresholds[thresholds.length - 1] }),
          count: thresholds.length,
          depth: depthOf(column),
          entries: entries.length,
        };
        for (const entry of ranking.entriesOf(column)) entries.push(entry);
        return FIELDS.map((field) => record[field]);
      }),
    );
    const headers = [...flagTiles, ...rankedTiles].flatMap(({ first, columns }) => [first, columns.length]);
    return [
      table("int32", Int32Array.from(headers)),
      table("float32", flagThresholds),
      table("int32", Int32Array.from(records)),
      table(ranking.dtype, ranking.dtype === "int32" ? Int32Array.from(entries) : Float32Array.from(entries)),
    ];
  };

  function emitFlags(code: Emitter, { row, scratch, tables: [headers, thresholds] }: Memory, rows: number): void {
    const zero = code.literal("int64", 0);
    repeat(code, flagTiles.length, (tile) => {
      const first = loadIndex(code, headers(0, [tile, 2]));
      const threshold = code.load(thresholds(0, [tile, lanes]), true);
      repeat(code, lanes, (word = zero) => {
        const initial = [0, 1].map((value) => code.splat(code.literal("int32", value)));
        const [met] = code.loop(Math.ceil(rows / fields), initial, (plane = zero, [sofar, lowest]) => {
          const firstRow = code.apply("add", code.apply("mul", plane, fields), code.apply("mul", word, fieldsPerWord));
          const bits = range(fieldsPerWord).map((field) => {
            const index = code.apply("add", firstRow, field);
            const present = rows % fields === 0 ? index : code.apply("min", index, rows - 1);
            const meets = code.apply("le", threshold, code.load(row(0, [first, 1], [present, stride]), true));
            return code.apply("select", meets, code.apply("shl", lowest, field * fieldBits), 0);
          });
          return [[...bits, sofar].reduce((a, b) => code.apply("or", a, b)), code.apply("add", lowest, lowest)];
        });
        code.store(scratch(tileStart), met, lanes);
        for (const lane of range(lanes)) {
          const to = scratch(flagsStart + lane * lanes, [tile, lanes * lanes], [word, 1]);
          code.store(to, code.load(scratch(tileStart + lane), false));
        }
      });
    });
  }

  function emitColumn(code: Emitter, { scratch, tables }: Memory, rows: number, record: Locator): void {
    const [lane, start, count, depth, entries] = FIELDS.map((_, field) => loadIndex(code, record(field)));
    const conditions = from(scratch, 0, [start, 1]);
    const none = code.splat(code.literal("int32", 0));
    repeat(code, count, (i) => code.store(conditions(0, [i, lanes]), none, lanes));
    inRuns(code, rows, SEARCHES, (first, length) => {
      const values = range(length).map((i) =>
        code.load(scratch(tileStart + i * lanes, [lane, 1], [first, lanes]), false),
      );
      const ranks = ranking.ranks(code, values, from(tables[3], 0, [entries, 1]), depth);
      const word = code.apply("shr", code.apply("and", first, fields - 1), Math.log2(fieldsPerWord));
      const plane = code.convert("cast", code.apply("shr", first, Math.log2(fields)), "int32");
      for (const [i, rank] of ranks.entries()) {
        // A row that meets none marks the vector after the last, which is not yet in use.
        const missed = code.apply("sub", count, rank);
        const at = conditions(Math.floor(i / fieldsPerWord), [word, 1], [missed, lanes]);
        const bit = code.apply("shl", 2 ** ((i % fieldsPerWord) * fieldBits), plane);
        code.store(at, code.apply("or", code.load(at, false), bit));
      }
    });
    code.loop(count, [none], (i, [sofar]) => {
      const met = code.apply("or", sofar, code.load(conditions(0, [i, lanes]), true));
      code.store(conditions(0, [i, lanes]), met, lanes);
      return [met];
    });
  }

  function emitRanked(code: Emitter, memory: Memory, rows: number): void {
    const [headers, , records] = memory.tables;
    code.loop(rankedTiles.length, [code.literal("int64", 0)], (tile, [done]) => {
      const [first, count] = range(2).map((field) => loadIndex(code, headers(2 * flagTiles.length + field, [tile, 2])));
      // Read in place, a column's values would lie a row apart, and crowd into a few sets of the cache.
      repeat(code, rows, (i) => {
        const features = code.load(memory.row(0, [first, 1], [i, stride]), true);
        code.store(memory.scratch(tileStart, [i, lanes]), ranking.prepare(code, features), lanes);
      });
      repeat(code, count, (i) =>
        emitColumn(code, memory, rows, from(records, 0, [done, FIELDS.length], [i, FIELDS.length])),
      );
      return [code.apply("add", done, count)];
    });
  }

  return {
    key: `${flagTiles.length} ${rankedTiles.length} ${ranking.key}`,
    scratch: end + lanes,
    cycles: {
      perBlock: (CYCLES.threshold * (end - flagsStart)) / lanes + CYCLES.column * ranked.length,
      perRow:
        ranking.cyclesPerRow + CYCLES.mark * ranked.length + CYCLES.vector * (flagTiles.length + rankedTiles.length),
    },
    offsetOf,
    pack,
    emit: (code, memory, rows) => {
      code.store(memory.scratch(NEVER), code.splat(code.literal("int32", 0)), lanes);
      emitFlags(code, memory, rows);
      if (ranked.length > 0) emitRanked(code, memory, rows);
    },
  };
}
