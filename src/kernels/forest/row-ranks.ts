// Replaces one row's features by their ranks among the forest's thresholds, which fit a byte each.
import { getOrAdd, range, roundUp } from "../../base/lists.ts";
import type { Tensor } from "../../base/tensor.ts";
import type { Comparison, Tree } from "../../graph/trees.ts";
import type { Emitter } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { foldLanes } from "../lanes.ts";
import { pairwise } from "../math.ts";
import { from, type Locator, loadIndex, repeat, table } from "./method.ts";

/** A feature with more thresholds takes several columns. */
const MOST_THRESHOLDS = 255;
/** A column's thresholds lie in blocks of one cache line. */
const BLOCK = 16;
/** What `byteLookup` chooses among. */
export const COLUMNS_PER_LOOKUP = 16;

/** A test as one of ranks: it says "right" if that column's rank is above `index`. */
export interface RankTest {
  readonly column: number;
  readonly index: number;
}

export class RowRanks {
  /** Padded to whole lookups. */
  readonly width: number;
  /** Of the longest column. */
  readonly blocks: number;
  /** The int32 that it needs to work in, with room for the last vector load. */
  readonly scratch: number;
  readonly #columns: { readonly feature: number; readonly thresholds: Float32Array }[] = [];
  readonly #tests = new Map<number, Map<number, RankTest>>();

  constructor(trees: readonly Tree[]) {
    const found = new Map<number, Set<number>>();
    const visit = (tree: Tree): void => {
      if (typeof tree === "number") return;
      getOrAdd(found, tree.test.feature, () => new Set()).add(tree.test.threshold);
      visit(tree.left);
      visit(tree.right);
    };
    trees.forEach(visit);
    for (const [feature, own] of found) {
      // NaN sorts last, and no feature reaches it.
      const sorted = Float32Array.from(own).sort();
      const tests = getOrAdd(this.#tests, feature, () => new Map());
      for (let start = 0; start < sorted.length; start += MOST_THRESHOLDS) {
        const thresholds = sorted.subarray(start, start + MOST_THRESHOLDS);
        const column = this.#columns.push({ feature, thresholds }) - 1;
        for (const [index, threshold] of thresholds.entries()) tests.set(threshold, { column, index });
      }
    }
    this.width = roundUp(Math.max(1, this.#columns.length), COLUMNS_PER_LOOKUP);
    this.blocks = 1 + Math.floor(this.#columns.reduce((most, one) => Math.max(most, one.thresholds.length), 0) / BLOCK);
    this.scratch = this.width + COLUMNS_PER_LOOKUP;
  }

  testOf({ feature, threshold }: Comparison): RankTest {
    return this.#tests.get(feature)?.get(Math.fround(threshold)) as RankTest;
  }

  /** Each column's feature; the last threshold of each block, by blocks; and all thresholds, by columns. */
  pack(): { tables: Tensor[]; bytesRead: number } {
    const { width, blocks } = this;
    const features = new Int32Array(width);
    const pivots = new Float32Array(blocks * width).fill(Number.NaN);
    const all = new Float32Array(width * blocks * BLOCK).fill(Number.NaN);
    for (const [column, { feature, thresholds }] of this.#columns.entries()) {
      features[column] = feature;
      all.set(thresholds, column * blocks * BLOCK);
      for (const block of range(blocks))
        pivots[block * width + column] = all[(column * blocks + block + 1) * BLOCK - 1];
    }
    return {
      tables: [table("int32", features), table("float32", pivots), table("float32", all)],
      bytesRead: 4 * width * (blocks + BLOCK),
    };
  }

  /** Leaves each column's rank in `ranks`. The pivots give a vector of columns their blocks, and each then counts in its own. */
  emit(code: Emitter, row: Locator, ranks: Locator, [features, pivots, all]: readonly Locator[]): void {
    const { lanes } = code;
    const { width, blocks } = this;
    const [one, zero] = [1, 0].map((value) => code.literal("int32", value));
    const add = (a: Value, b: Value): Value => code.apply("add", a, b);
    const count = (thresholds: readonly Value[], x: Value): Value =>
      pairwise(
        thresholds.map((threshold) => code.apply("select", code.apply("le", threshold, x), one, zero)),
        add,
      );
    const eachVector = (pass: (own: (array: Locator, step?: number) => Locator) => void): void =>
      repeat(code, width / lanes, (i) => pass((array, step = 1) => from(array, 0, [i, step * lanes])));
    const featureAt = (own: Locator, lane: number): Value => code.load(row(0, [loadIndex(code, own(lane)), 1]), false);

    // Three loops, so that each finds what the last has stored already in the cache.
    if (blocks > 1) {
      eachVector((own) => {
        for (const lane of range(lanes))
          code.store(own(ranks)(lane), code.convert("bitcast", featureAt(own(features), lane), "int32"));
      });
      eachVector((own) => {
        const x = code.convert("bitcast", code.load(own(ranks)(0), true), "float32");
        const ends = range(blocks - 1).map((block) => code.load(own(pivots)(block * width), true));
        code.store(own(ranks)(0), code.apply("mul", count(ends, x), BLOCK), lanes);
      });
    }
    eachVector((own) => {
      const counts = range(lanes).map((lane) => {
        const start = blocks > 1 ? loadIndex(code, own(ranks)(lane)) : undefined;
        const block = from(own(all, blocks * BLOCK), lane * blocks * BLOCK, [start, 1]);
        const thresholds = range(BLOCK / lanes).map((i) => code.load(block(i * lanes), true));
        return count(thresholds, featureAt(own(features), lane));
      });
      const within = foldLanes(code, counts, add);
      code.store(own(ranks)(0), blocks > 1 ? add(code.load(own(ranks)(0), true), within) : within, lanes);
    });
  }
}
