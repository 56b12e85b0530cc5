// Sorts elements of any type as int64 words: a key in the high bits, and the element's position in the low ones.
import { bytesPer, type DType, isFloat, limitsOf } from "../../base/tensor.ts";
import type { Emitter, Term } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { forEach, int64, type MemorySpan } from "./memory.ts";
import { mergeSort, roomFor } from "./merge.ts";

/** With more bits of position, the integers that round to one word differ by more than another word could hold. */
const MAX_BITS_WITH_ROUNDING = 24;

/** Its keys do not fit in a word beside a position. */
export const isWide = (dtype: DType): boolean => bytesPer(dtype) === 8;

/** The words that a sorter needs for rows of this length. */
export const wordsFor = (dtype: DType, length: number): number => (isWide(dtype) ? 3 : 2) * roomFor(length);

/** Gives the element at a position. */
export type Elements = (position: Value) => Value;

export class Sorter {
  readonly code: Emitter;
  /** The words to sort go here. */
  readonly list: MemorySpan;
  private readonly dtype: DType;
  private readonly descending: boolean;
  private readonly room: number;
  private readonly positionBits: number;

  constructor(code: Emitter, memory: MemorySpan, dtype: DType, length: number, descending: boolean) {
    this.code = code;
    this.list = memory;
    this.dtype = dtype;
    this.descending = descending;
    this.room = roomFor(length);
    this.positionBits = Math.ceil(Math.log2(length));
  }

  /** An int64 that is less for an element that goes earlier, and the same for equal ones. */
  key(element: Value): Value {
    const { code } = this;
    const rising = isFloat(element.dtype) ? this.floatKey(element) : code.convert("cast", element, "int64");
    const signed = element.dtype === "uint64" ? code.apply("xor", rising, int64(code, limitsOf("int64")[0])) : rising;
    return this.descending ? code.apply("xor", signed, -1) : signed;
  }

  /** A wide element loses the low bits of its key. An integer goes through a float, so that small ones lose nothing. */
  word(element: Value, position: Value): Value {
    const { code, positionBits } = this;
    if (!isWide(this.dtype)) return code.apply("or", code.apply("shl", this.key(element), positionBits), position);
    const rounded = positionBits <= MAX_BITS_WITH_ROUNDING ? code.convert("cast", element, "float64") : element;
    return code.apply("or", this.withoutPosition(this.key(rounded)), position);
  }

  position(word: Value): Value {
    return this.code.apply("and", word, 2 ** this.positionBits - 1);
  }

  /** Lists the first `count` elements. */
  listAll(elements: Elements, count: number): void {
    forEach(this.code, count, [], (i) => {
      this.list.set(i, this.word(elements(i), i));
      return [];
    });
  }

  /** Sorts the first `count` words of the list. Returns a function from a rank to the position of its element. */
  sort(elements: Elements, count: Term): (rank: Term) => Value {
    const { code, list, room } = this;
    const place = mergeSort(code, list, int64(code, count), list, [int64(code, room), int64(code, 0)]);
    const sorted = list.from(place);
    if (isWide(this.dtype))
      this.refine(elements, sorted, int64(code, count), [int64(code, 2 * room), code.apply("sub", room, place)]);
    return (rank) => this.position(sorted.get(rank));
  }

  private floatKey(element: Value): Value {
    const { code } = this;
    const dtype = isWide(element.dtype) ? "int64" : "int32";
    const greatest = code.literal(dtype, limitsOf(dtype)[1]);
    // Adding zero clears the sign of -0, and flushes a denormal wherever comparisons do.
    const bits = code.convert("bitcast", code.apply("add", element, 0), dtype);
    const flips = code.apply("and", code.apply("shr", bits, 8 * bytesPer(dtype) - 1), greatest);
    const key = code.apply("select", code.apply("eq", element, element), code.apply("xor", bits, flips), greatest);
    return code.convert("cast", key, "int64");
  }

  private withoutPosition(word: Value): Value {
    return this.code.apply("and", word, -(2 ** this.positionBits));
  }

  /** Where the bits that words lost leave neighbours out of order, sorts all the words with that key again. */
  private refine(elements: Elements, sorted: MemorySpan, count: Value, places: readonly Value[]): void {
    const { code } = this;
    const elementAt = (rank: Value): Value => elements(this.position(sorted.get(rank)));

    const sortAround = (rank: Value): Value[] => {
      const shared = this.withoutPosition(sorted.get(rank));
      const lastSharing = (step: number, limit: Value): Value => {
        const sharesNext = ([at]: readonly Value[]): Value => {
          const next = code.apply(step < 0 ? "max" : "min", code.apply("add", at, step), limit);
          const shares = code.apply("eq", this.withoutPosition(sorted.get(next)), shared);
          return code.apply("and", shares, step < 0 ? code.apply("lt", next, at) : code.apply("lt", at, next));
        };
        return code.while([rank], sharesNext, ([at]) => [code.apply("add", at, step)])[0];
      };
      const first = lastSharing(-1, int64(code, 0));
      const end = code.apply("add", lastSharing(1, code.apply("sub", count, 1)), 1);
      const length = code.apply("sub", end, first);
      const ties = sorted.from(first);
      const origin = this.key(elementAt(first));
      forEach(code, length, [], (i) => {
        const position = this.position(ties.get(i));
        const rest = code.apply("sub", this.key(elements(position)), origin);
        ties.set(i, code.apply("or", code.apply("shl", rest, this.positionBits), position));
        return [];
      });
      const exact = this.list.from(mergeSort(code, ties, length, this.list, places));
      forEach(code, length, [], (i) => {
        ties.set(i, code.apply("or", shared, this.position(exact.get(i))));
        return [];
      });
      return [end];
    };

    code.while(
      [int64(code, 1)],
      ([rank]) => code.apply("lt", rank, count),
      ([rank]) => {
        const pair = [rank, code.apply("sub", rank, 1)].map(elementAt);
        return code.branch(
          code.apply("lt", ...(this.descending ? pair.toReversed() : pair)),
          () => sortAround(rank),
          () => [code.apply("add", rank, 1)],
        );
      },
    );
  }
}
