// The sides of all books. Ladder `2 · instrument` holds the bids, and the next one the asks.
import { range } from "../../base/lists.ts";
import type { BooksLayout } from "../../runtime/pipeline-manifest.ts";
import type { KernelWriter, Quantity, SavedSpan, ScalarOperand } from "./code.ts";
import { type Field, type MemoryLayout, powerOfTwo } from "./memory.ts";

/** Where one side's best levels are copied to. */
export interface SideCopy {
  readonly prices: Field;
  readonly sizes: Field;
}

/**
 * Levels are sorted with the best last, because most changes are near it and then move little. A rank is the price of a
 * bid, or minus that of an ask, so that higher is better on both sides. A level that goes stays as a hole of size 0, so a
 * new one deep in the book moves its neighbours only as far as the next hole. The best level is never a hole.
 */
export class Ladders {
  readonly #count: number;
  readonly #capacity: number;
  readonly #levels: Record<"rank" | "size", Field>;
  /** Levels ranked below `knownFrom` may be missing. A `quoteSize` of 0 is no quote. */
  readonly #sides: Record<"count" | "knownFrom" | "quoteRank" | "quoteSize", Field>;
  readonly #lastChanged: Field;

  constructor(memory: MemoryLayout, instruments: number, maxLevels: number) {
    this.#count = 2 * instruments;
    this.#capacity = powerOfTwo(maxLevels);
    this.#sides = memory.struct("state", this.#count, {
      count: "int64",
      knownFrom: "float64",
      quoteRank: "float64",
      quoteSize: "float64",
    });
    [this.#lastChanged] = memory.records("scratch", this.#count, ["int64"]);
    this.#levels = memory.struct("arrays", this.#count * this.#capacity, { rank: "float64", size: "float64" });
  }

  /** Empties a side, which is then known to be empty, or else not known at all. */
  clear(code: KernelWriter, ladder: ScalarOperand, known: boolean): void {
    code.set(this.#sides.count, 0, ladder);
    code.set(this.#sides.knownFrom, known ? -Infinity : Infinity, ladder);
  }

  /** Says that the levels came from a cut-off list, so that nothing is known beyond the worst of them. */
  truncate(code: KernelWriter, ladder: Quantity): void {
    const worst = code.get(this.#levels.rank, ladder.mul(this.#capacity));
    code.set(this.#sides.knownFrom, this.#countOf(code, ladder).gt(0).choose(worst, -Infinity), ladder);
  }

  /** One level of any size, or none for NaN. */
  setOnly(code: KernelWriter, ladder: Quantity, rank: Quantity): void {
    const present = rank.eq(rank);
    code.set(this.#levels.rank, rank, ladder.mul(this.#capacity));
    code.set(this.#levels.size, Infinity, ladder.mul(this.#capacity));
    code.set(this.#sides.count, present, ladder);
    code.set(this.#sides.knownFrom, present.choose(rank, -Infinity), ladder);
  }

  setQuote(code: KernelWriter, ladder: ScalarOperand, rank: ScalarOperand, size: ScalarOperand): void {
    code.set(this.#sides.quoteRank, rank, ladder);
    code.set(this.#sides.quoteSize, size, ladder);
  }

  hasQuote(code: KernelWriter, ladder: ScalarOperand): Quantity {
    return code.get(this.#sides.quoteSize, ladder).gt(0);
  }

  /** Sets a level's size, or adds to it. A level with none left goes. */
  change(code: KernelWriter, ladder: Quantity, rank: Quantity, size: Quantity, adds: Quantity): void {
    const levels = this.#levels;
    const base = ladder.mul(this.#capacity);
    const count = this.#countOf(code, ladder);
    // Messages list their levels from the best one down, so the search can often begin where the last one ended.
    const last = code.get(this.#lastChanged, ladder).min(count).max(0);
    const index = this.#countWorse(
      code,
      base,
      code.get(levels.rank, base.add(last)).ge(rank).choose(last, count),
      rank,
    );
    const at = base.add(index);
    code.set(this.#lastChanged, index, ladder);
    const present = index.lt(count).and(code.get(levels.rank, at).eq(rank));
    const left = adds.and(present).choose(code.get(levels.size, at).add(size), size);
    const stays = left.gt(0);
    const isHole = (place: Quantity): Quantity => code.get(levels.size, base.add(place)).eq(0);
    const remove = (): void => {
      code.set(levels.size, 0, at);
      const [rest] = code.while(
        [count],
        (end) => end.gt(0).and(isHole(end.sub(1))),
        (end) => [end.sub(1)],
      );
      code.set(this.#sides.count, rest, ladder);
    };
    const insert = (): void => {
      // The place after the best level serves as a hole too.
      code.set(levels.size, 0, base.add(count));
      const [hole] = code.while(
        [at],
        (place) => code.get(levels.size, place).gt(0),
        (place) => [place.add(1)],
      );
      const end = hole.sub(base).add(1);
      code.when(hole.gt(at), () => code.move(levels.rank, at.add(1), at, hole.sub(at)));
      code.set(levels.rank, rank, at);
      code.set(levels.size, left, at);
      code.set(this.#sides.count, end.max(count), ladder);
      code.when(end.ge(this.#capacity - 1), () => this.#makeRoom(code, ladder, base));
    };
    code.when(
      present,
      () => code.when(stays, () => code.set(levels.size, left, at), remove),
      () => code.when(stays, insert),
    );
  }

  /** Whether the best level is certainly the exchange's, without a quote. */
  knowsBest(code: KernelWriter, ladder: number): Quantity {
    return this.#knows(code, ladder, this.#countOf(code, ladder).sub(1));
  }

  /**
   * Copies the best levels, under the quote where `quoted`, and that alone unless `intact`. Returns a test of whether a
   * number of levels are certainly the exchange's.
   */
  copyBest(
    code: KernelWriter,
    ladder: number,
    { quoted, intact }: Record<"quoted" | "intact", Quantity>,
    depth: number,
    { prices, sizes }: SideCopy,
  ): (depth: number) => Quantity {
    const sign = ladder % 2 === 0 ? 1 : -1;
    const base = code.int(ladder * this.#capacity);
    if (depth > 1) {
      const limit = quoted.choose(code.get(this.#sides.quoteRank, ladder), Infinity);
      this.#closeHoles(code, ladder, base, depth, limit);
    }
    const count = intact.choose(this.#countOf(code, ladder), 0);
    const copy = (level: ScalarOperand, index: Quantity): void => {
      const present = index.ge(0);
      code.set(prices, present.choose(code.get(this.#levels.rank, base.add(index)).mul(sign), Number.NaN), level);
      code.set(sizes, present.choose(code.get(this.#levels.size, base.add(index)), 0), level);
    };
    // Where the best level lies, or would lie if it were not a quote.
    const [best] = code.either(
      quoted,
      () => {
        const rank = code.get(this.#sides.quoteRank, ladder);
        code.set(prices, rank.mul(sign));
        code.set(sizes, code.get(this.#sides.quoteSize, ladder));
        return [depth > 1 ? this.#countWorse(code, base, count, rank) : count];
      },
      () => {
        copy(0, count.sub(1));
        return [count.sub(1)];
      },
    );
    if (depth > 1) code.each(1, depth, (level) => copy(level, best.sub(level)));
    return (wanted) => {
      const known = intact.and(this.#knows(code, ladder, best.sub(wanted - 1)));
      return wanted === 1 ? quoted.or(known) : known;
    };
  }

  layout(memory: MemoryLayout): BooksLayout["ladders"] {
    const offsetOf = (field: Field, index: number): number => memory.offsetOf(field) + 8 * field.stride * index;
    return range(this.#count).map((ladder) => ({
      count: offsetOf(this.#sides.count, ladder),
      knownFrom: offsetOf(this.#sides.knownFrom, ladder),
      quoteRank: offsetOf(this.#sides.quoteRank, ladder),
      quoteSize: offsetOf(this.#sides.quoteSize, ladder),
      levels: offsetOf(this.#levels.rank, ladder * this.#capacity),
    }));
  }

  spans(code: KernelWriter): SavedSpan[] {
    return range(this.#count).map((ladder) => ({
      field: this.#levels.rank,
      from: code.int(ladder * this.#capacity),
      count: this.#countOf(code, ladder),
    }));
  }

  #countOf(code: KernelWriter, ladder: ScalarOperand): Quantity {
    return code.get(this.#sides.count, ladder).and(this.#capacity - 1);
  }

  #knows(code: KernelWriter, ladder: number, index: Quantity): Quantity {
    const from = code.get(this.#sides.knownFrom, ladder);
    const rank = code.get(this.#levels.rank, index.add(ladder * this.#capacity));
    return from.eq(-Infinity).or(index.ge(0).and(rank.ge(from)));
  }

  /** Gallops down from the last of `count` levels, then bisects. */
  #countWorse(code: KernelWriter, base: Quantity, count: Quantity, rank: Quantity): Quantity {
    const isWorse = (index: Quantity): Quantity => code.get(this.#levels.rank, base.add(index)).lt(rank);
    const [below, above] = code.while(
      [count.sub(1), count, code.int(2)],
      (low) => low.ge(0).and(isWorse(low).not()),
      (low, _, step) => [low.sub(step), low, step.mul(4)],
    );
    const [found] = code.while(
      [below.add(1).max(0), above],
      (low, high) => low.lt(high),
      (low, high) => {
        const middle = low.add(high).apply("shr", 1);
        const worse = isWorse(middle);
        return [worse.choose(middle.add(1), low), worse.choose(high, middle)];
      },
    );
    return found;
  }

  /** Closes the holes among the best `depth` levels that rank below `limit`, and all above them. */
  #closeHoles(code: KernelWriter, ladder: ScalarOperand, base: Quantity, depth: number, limit: ScalarOperand): void {
    const { rank, size } = this.#levels;
    const count = this.#countOf(code, ladder);
    const [start, , holes] = code.while(
      [count, code.int(0), code.int(0)],
      (place, found) => place.gt(0).and(found.lt(depth)),
      (place, found, passed) => {
        const at = base.add(place).sub(1);
        const isLevel = code.get(size, at).gt(0);
        const counts = isLevel.and(code.get(rank, at).lt(limit));
        return [place.sub(1), found.add(counts.as("int64")), passed.add(isLevel.not().as("int64"))];
      },
    );
    code.when(holes.gt(0), () => {
      code.reduce(base.add(start), base.add(count), [base.add(start)], (from, to) => {
        const kept = code.get(size, from);
        code.set(rank, code.get(rank, from), to);
        code.set(size, kept, to);
        return [to.add(kept.gt(0).as("int64"))];
      });
      code.set(this.#sides.count, count.sub(holes), ladder);
    });
  }

  /** A side that is still nearly full gives up its worst quarter. Should the price get there, the book says that it does not know. */
  #makeRoom(code: KernelWriter, ladder: Quantity, base: Quantity): void {
    this.#closeHoles(code, ladder, base, this.#capacity, Infinity);
    const count = this.#countOf(code, ladder);
    const dropped = this.#capacity / 4;
    code.when(count.gt(this.#capacity - this.#capacity / 8), () => {
      code.move(this.#levels.rank, base, base.add(dropped), count.sub(dropped));
      code.set(this.#sides.count, count.sub(dropped), ladder);
      const worst = code.get(this.#levels.rank, base);
      code.set(this.#sides.knownFrom, code.get(this.#sides.knownFrom, ladder).max(worst), ladder);
    });
  }
}
