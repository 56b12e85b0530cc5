// Makes a forest's tests with one to each byte of a vector. The row is held in registers as its ranks.
//
// A test is several bytes, each in a vector of its own: its threshold's index, and then its column in each bank of 128
// columns. Ranks and indices have 128 taken off, since bytes compare as signed.
import { range } from "../../base/lists.ts";
import type { Tensor } from "../../base/tensor.ts";
import type { Comparison, Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { from, type Locator } from "./method.ts";
import { COLUMNS_PER_LOOKUP, RowRanks } from "./row-ranks.ts";

const SIGN = 128;
/** A column must fit a signed byte. */
const COLUMNS_PER_BANK = 128;
/** A column that stays negative through all of a bank's lookups, which then give 0. */
const ELSEWHERE = -128;
/** No rank is above it. */
const NEVER = 127;
const CYCLES = { lookup: 1, column: 7 };

export const inEachByte = (byte: number): number => (byte * 0x01010101) | 0;

/** The byte of the `tree`th tree. Those that are `lanes` apart share a word, so a shift takes a vector of neighbours out. */
export function byteOf(tree: number, lanes: number): number {
  const within = tree % (4 * lanes);
  return tree - within + 4 * (tree % lanes) + Math.floor(within / lanes);
}

/** The bytes of a vector as int32 vectors, in the order of their trees. */
export const widened = (code: Emitter, bytes: Value): Value[] =>
  range(4).map((byte) => code.apply("and", code.apply("shr", bytes, 8 * byte), 255));

export class ByteTests {
  /** How many of a method's tables are those of `pack`. */
  static readonly TABLES = 3;
  /** The bytes of one test. */
  readonly fields: number;
  /** The int32 that it needs to work in. */
  readonly scratch: number;
  /** All that its code depends on. */
  readonly key: string;
  readonly cycles: { readonly row: number; readonly vector: number };
  readonly #ranks: RowRanks;
  /** The width of each. */
  readonly #banks: readonly number[];

  constructor(trees: readonly Tree[]) {
    this.#ranks = new RowRanks(trees);
    const { width, blocks, scratch } = this.#ranks;
    this.#banks = range(Math.ceil(width / COLUMNS_PER_BANK)).map((bank) =>
      Math.min(COLUMNS_PER_BANK, width - bank * COLUMNS_PER_BANK),
    );
    this.fields = 1 + this.#banks.length;
    this.scratch = scratch;
    this.key = `${width} ${blocks}`;
    this.cycles = { row: CYCLES.column * width, vector: (CYCLES.lookup * width) / COLUMNS_PER_LOOKUP };
  }

  /** A test's fields. No test, or one against NaN, always says "left". */
  encode(test?: Comparison): number[] {
    if (!test || Number.isNaN(test.threshold)) return [NEVER, ...this.#banks.map(() => ELSEWHERE)];
    const { column, index } = this.#ranks.testOf(test);
    const own = Math.floor(column / COLUMNS_PER_BANK);
    return [
      index - SIGN,
      ...this.#banks.map((width, bank) => (bank === own ? (column % COLUMNS_PER_BANK) + SIGN - width : ELSEWHERE)),
    ];
  }

  pack(): { tables: Tensor[]; bytesRead: number } {
    return this.#ranks.pack();
  }

  /** Ranks the row. Returns what takes a vector of each field, and sets all bits of the tests that say "right". */
  emit(code: Emitter, row: Locator, scratch: Locator, tables: readonly Locator[]): (fields: readonly Value[]) => Value {
    this.#ranks.emit(code, row, scratch, tables);
    const pickers = this.#banks.map((width, bank) =>
      rankPicker(code, from(scratch, bank * COLUMNS_PER_BANK), width / COLUMNS_PER_LOOKUP),
    );
    return ([index, ...columns]) => {
      const rank = pickers.map((pick, bank) => pick(columns[bank])).reduce((a, b) => code.apply("xor", a, b));
      return code.apply("byteLess", index, rank);
    };
  }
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
