// A multiset of numbers that finds ranks and quantiles in logarithmic time.
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import { type Field, type MemoryLayout, powerOfTwo } from "./memory.ts";

/** A leaf that has `most` values is split, and one under `least` is joined to its neighbour, so two always fit in `room`. */
const LEAF = { room: 256, most: 192, least: 48 };

/** How many numbers it keeps for each value, at most. */
export const SORTED_FIELDS = Math.ceil(LEAF.room / LEAF.least);

interface Leaf {
  /** Its place in the directory. */
  readonly place: Quantity;
  readonly start: Quantity;
  readonly size: Quantity;
}

/**
 * The values lie in sorted leaves. A directory lists those in order, with a Fenwick tree over their sizes. Past the
 * `used` ones it lists the leaves that have been given back. A small set is one leaf, and needs no directory.
 */
export class SortedValues {
  readonly #room: number;
  readonly #values: Field;
  readonly #own: Record<"size" | "used" | "made", Field>;
  readonly #directory: Record<"leaf" | "size" | "last", Field> | undefined;
  readonly #tree: Field | undefined;

  constructor(memory: MemoryLayout, capacity: number) {
    const leaves = capacity <= LEAF.room ? 1 : powerOfTwo(capacity / LEAF.least + 2);
    this.#room = Math.min(capacity, LEAF.room);
    // A move in the last leaf may reach one value past it, into the gap that follows each array.
    [this.#values] = memory.records("arrays", leaves * this.#room, ["float64"]);
    this.#own = memory.struct("state", 1, { size: "int64", used: "int64", made: "int64" });
    if (leaves === 1) return;
    // All int64, so that whole records can be moved. `last` holds the bits of a float64.
    this.#directory = memory.struct("arrays", leaves, { leaf: "int64", size: "int64", last: "int64" });
    [this.#tree] = memory.records("arrays", leaves, ["int64"]);
  }

  clear(code: KernelWriter): void {
    code.set(this.#own.size, 0);
    code.set(this.#own.used, 1);
    code.set(this.#own.made, 1);
    if (!this.#directory || !this.#tree) return;
    for (const field of [...Object.values(this.#directory), this.#tree]) code.set(field, 0);
  }

  /** Returns how many values are below it. */
  insert(code: KernelWriter, value: Quantity): Quantity {
    const leaf = this.#leafFor(code, value, false);
    const index = this.#indexIn(code, leaf, value, false);
    const at = leaf.start.add(index);
    const below = this.#countBefore(code, leaf).add(index);
    code.move(this.#values, at.add(1), at, leaf.size.sub(index));
    code.set(this.#values, value, at);
    this.#resize(code, leaf, 1);
    return below;
  }

  /** The value must be there. */
  remove(code: KernelWriter, value: Quantity): void {
    const leaf = this.#leafFor(code, value, false);
    const index = this.#indexIn(code, leaf, value, false);
    const at = leaf.start.add(index);
    code.move(this.#values, at, at.add(1), leaf.size.sub(index).sub(1).max(0));
    this.#resize(code, leaf, -1);
  }

  countAtMost(code: KernelWriter, value: Quantity): Quantity {
    const leaf = this.#leafFor(code, value, true);
    return this.#countBefore(code, leaf).add(this.#indexIn(code, leaf, value, true));
  }

  /** The value that has `index` before it. */
  at(code: KernelWriter, index: Quantity): Quantity {
    const tree = this.#tree;
    if (!tree) return code.get(this.#values, index);
    const used = this.#used(code);
    const [place, within] = code.while(
      [code.int(0), index, code.int(tree.capacity / 2)],
      (_, __, step) => step.gt(0),
      (passed, left, step) => {
        const size = code.get(tree, passed.add(step).sub(1));
        const passes = passed.add(step).lt(used).and(size.le(left)).as("int64");
        return [passed.add(step.mul(passes)), left.sub(size.mul(passes)), step.apply("shr", 1)];
      },
    );
    return code.get(this.#values, this.#leafAt(code, place).start.add(within));
  }

  spans(code: KernelWriter): SavedSpan[] {
    const made = code
      .get(this.#own.made)
      .max(0)
      .min(this.#values.capacity / this.#room);
    const from = code.int(0);
    const lists = this.#directory && this.#tree ? [this.#directory.leaf, this.#tree] : [];
    return [
      { field: this.#values, from, count: made.mul(this.#room) },
      ...lists.map((field) => ({ field, from, count: made })),
    ];
  }

  #used(code: KernelWriter): Quantity {
    return code.get(this.#own.used).and((this.#tree?.capacity ?? 2) - 1);
  }

  #leafAt(code: KernelWriter, place: Quantity): Leaf {
    const directory = this.#directory;
    if (!directory)
      return {
        place,
        start: code.int(0),
        size: code
          .get(this.#own.size)
          .max(0)
          .min(this.#room - 1),
      };
    const start = code
      .get(directory.leaf, place)
      .and(directory.leaf.capacity - 1)
      .mul(this.#room);
    return { place, start, size: code.get(directory.size, place).and(this.#room - 1) };
  }

  /** The first leaf that does not end below the value, or with `past` does not end at it either; or else the last. */
  #leafFor(code: KernelWriter, value: Quantity, past: boolean): Leaf {
    const directory = this.#directory;
    if (!directory) return this.#leafAt(code, code.int(0));
    const lastOf = (place: Quantity): Quantity => code.get(directory.last, place).bits("float64");
    return this.#leafAt(code, search(code, this.#used(code).sub(1), lastOf, value, past));
  }

  #indexIn(code: KernelWriter, { start, size }: Leaf, value: Quantity, past: boolean): Quantity {
    return search(code, size, (index) => code.get(this.#values, start.add(index)), value, past);
  }

  #countBefore(code: KernelWriter, { place }: Leaf): Quantity {
    const tree = this.#tree;
    if (!tree) return code.int(0);
    const [, count] = code.while(
      [place, code.int(0)],
      (end) => end.gt(0),
      (end, sum) => [end.and(end.sub(1)), sum.add(code.get(tree, end.sub(1)))],
    );
    return count;
  }

  #resize(code: KernelWriter, leaf: Leaf, change: 1 | -1): void {
    const tree = this.#tree;
    const size = leaf.size.add(change);
    if (!tree) {
      code.set(this.#own.size, size);
      return;
    }
    this.#describe(code, { ...leaf, size });
    const used = this.#used(code);
    const count = (): void =>
      void code.while(
        [leaf.place],
        (place) => place.lt(used),
        (place) => {
          code.increase(tree, change, place);
          return [place.or(place.add(1))];
        },
      );
    const unbalanced = change > 0 ? size.ge(LEAF.most) : size.lt(LEAF.least).and(used.gt(1));
    const rebalance = (): void => {
      const place = change > 0 ? leaf.place : this.#join(code, leaf.place.min(used.sub(2)));
      code.when(this.#leafAt(code, place).size.ge(LEAF.most), () => this.#split(code, place));
      this.#recount(code, tree);
    };
    code.when(unbalanced, rebalance, count);
  }

  #describe(code: KernelWriter, { place, start, size }: Leaf): void {
    if (!this.#directory) return;
    code.set(this.#directory.size, size, place);
    code.set(this.#directory.last, code.get(this.#values, start.add(size).sub(1)).bits("int64"), place);
  }

  /** Joins a leaf with the next. */
  #join(code: KernelWriter, place: Quantity): Quantity {
    const { leaf } = this.#directory as Record<"leaf", Field>;
    const used = this.#used(code);
    const [kept, gone] = [this.#leafAt(code, place), this.#leafAt(code, place.add(1))];
    const moved = gone.size.min(code.int(this.#room).sub(kept.size));
    const number = code.get(leaf, gone.place);
    code.move(this.#values, kept.start.add(kept.size), gone.start, moved);
    code.move(leaf, gone.place, place.add(2), used.sub(place).sub(2));
    code.set(leaf, number, used.sub(1));
    code.set(this.#own.used, used.sub(1));
    this.#describe(code, { ...kept, size: kept.size.add(moved) });
    return place;
  }

  #split(code: KernelWriter, place: Quantity): void {
    const { leaf } = this.#directory as Record<"leaf", Field>;
    const used = this.#used(code);
    const made = code.get(this.#own.made);
    const full = this.#leafAt(code, place);
    const number = used.lt(made).choose(code.get(leaf, used), made);
    code.set(this.#own.made, made.max(used.add(1)));
    code.set(this.#own.used, used.add(1));
    code.move(leaf, place.add(2), place.add(1), used.sub(place).sub(1).max(0));
    code.set(leaf, number, place.add(1));
    const half = full.size.apply("shr", 1);
    const upper = { ...this.#leafAt(code, place.add(1)), size: full.size.sub(half) };
    code.move(this.#values, upper.start, full.start.add(half), upper.size);
    this.#describe(code, { ...full, size: half });
    this.#describe(code, upper);
  }

  #recount(code: KernelWriter, tree: Field): void {
    const used = this.#used(code);
    code.each(0, used, (place) => code.set(tree, this.#leafAt(code, place).size, place));
    code.each(0, used, (place) => {
      const parent = place.or(place.add(1));
      code.when(parent.lt(used), () => code.increase(tree, code.get(tree, place), parent));
    });
  }
}

/** How many of `count` sorted items are below the value, or with `past` not above it. No branch depends on the items. */
export function search(
  code: KernelWriter,
  count: Quantity,
  itemAt: (index: Quantity) => Quantity,
  value: Quantity,
  past: boolean,
): Quantity {
  const [found] = code.while(
    [code.int(0), count.add(1)],
    (_, choices) => choices.gt(1),
    (passed, choices) => {
      const half = choices.apply("shr", 1);
      const item = itemAt(passed.add(half).sub(1));
      const passes = (past ? item.le(value) : item.lt(value)).as("int64");
      return [passed.add(half.and(passes.apply("neg"))), choices.sub(half)];
    },
  );
  return found;
}
