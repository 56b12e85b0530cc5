// Records that are numbered without end, of which only the newest are kept.
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import { type Field, type FieldType, LEAST_MASK, type MemoryLayout } from "./memory.ts";

/**
 * A ring that grows uses only the start of its array, and doubles that when it is full. So the pages and cache lines that
 * it touches follow what it holds, and not what it has room for. A snapshot has its records in order, whatever its size.
 */
export class RecordRing {
  readonly fields: readonly Field[];
  readonly capacity: number;
  /** The same fields, by their places in the array. */
  readonly #places: readonly Field[];
  readonly #mask: Field | undefined;

  constructor(memory: MemoryLayout, capacity: number, dtypes: readonly FieldType[], grows: boolean) {
    const mask = grows && capacity > LEAST_MASK + 1 ? memory.cell("masks", "int64") : undefined;
    this.capacity = capacity;
    this.#places = memory.records("arrays", capacity, dtypes);
    this.#mask = mask;
    this.fields = this.#places.map((field) => ({ ...field, mask }));
  }

  /** Call it when it holds no record but number 0. */
  shrink(code: KernelWriter): void {
    if (this.#mask) code.set(this.#mask, LEAST_MASK);
  }

  /** Makes room for one more than the records from `oldest` to `newest`, or else sets `overflow`. */
  makeRoom(code: KernelWriter, oldest: Quantity, newest: Quantity, overflow: Field): void {
    const mask = this.#maskIn(code);
    const refuse = (): void => code.set(overflow, 1);
    const grow = (): void => code.when(mask.lt(this.capacity - 1), () => this.#double(code, mask), refuse);
    code.when(newest.sub(oldest).ge(mask), this.#mask ? grow : refuse);
  }

  /** The records from `from` up to `to`, which may wrap around its end. */
  spans(code: KernelWriter, from: Quantity, to: Quantity): SavedSpan[] {
    const [field] = this.#places;
    if (!field) return [];
    const count = to.sub(from).max(0).min(this.capacity);
    // A snapshot that is being restored may hold more than this ring ever has.
    const [mask] = this.#mask
      ? code.while(
          [this.#maskIn(code)],
          (present) => present.lt(count.min(this.capacity - 1)),
          (present) => [this.#double(code, present)],
        )
      : [this.#maskIn(code)];
    const start = from.and(mask);
    const beforeEnd = count.min(mask.add(1).sub(start));
    return [
      { field, from: start, count: beforeEnd },
      { field, from: code.int(0), count: count.sub(beforeEnd) },
    ];
  }

  #maskIn(code: KernelWriter): Quantity {
    return this.#mask ? code.get(this.#mask).and(this.capacity - 1) : code.int(this.capacity - 1);
  }

  /** Each record's new place is its old one or the copy of that, so it does not matter which records are held. */
  #double(code: KernelWriter, mask: Quantity): Quantity {
    const size = mask.add(1);
    code.each(0, size, (place) => {
      for (const field of this.#places) code.set(field, code.get(field, place), place.add(size));
    });
    const doubled = mask.add(size);
    if (this.#mask) code.set(this.#mask, doubled);
    return doubled;
  }
}
