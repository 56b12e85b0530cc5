// Where a pipeline keeps things. Everything but the words is an int64 or a float64.
import { invariant } from "../../base/errors.ts";
import { roundUp } from "../../base/lists.ts";
import { ALIGNMENT } from "../../base/machine.ts";
import { bytesPer } from "../../base/tensor.ts";

/**
 * In the order in which they lie. `words` steer the steps, `host` is what a host reads and writes, `masks` are the
 * present sizes of rings, `state` and the live parts of `arrays` are a snapshot, and `scratch` lasts for a row.
 * `constants` lie apart, and all pipelines share them.
 */
const REGIONS = ["words", "host", "masks", "state", "arrays", "scratch"] as const;
export type Region = (typeof REGIONS)[number] | "constants";
export type FieldType = "int32" | "int64" | "float64";

/** One field of some records, or one number. The capacity is a power of two, so that any index can be masked into it. */
export interface Field {
  readonly region: Region;
  readonly dtype: FieldType;
  /** In elements. */
  readonly at: number;
  readonly stride: number;
  readonly capacity: number;
  /** For a ring that grows: the cell that holds one less than its present size. */
  readonly mask?: Field;
}

/** That of a ring that has not grown yet. */
export const LEAST_MASK = 15;

export const powerOfTwo = (least: number): number => 2 ** Math.ceil(Math.log2(Math.max(1, least)));

/** A region's offset follows from the sizes of those before it, so they are closed once it is asked for. */
export class MemoryLayout {
  readonly #sizes = { words: 0, host: 0, masks: 0, state: 0, arrays: 0, scratch: 0 };
  readonly #constants: number[] = [];
  #closed = 0;
  /** What an entry point returns. */
  readonly result = this.word();

  word(): Field {
    return this.records("words", 1, ["int32"])[0];
  }

  cell(region: Region, dtype: FieldType): Field {
    return this.records(region, 1, [dtype])[0];
  }

  /** Room for `count` records, each with these fields side by side. */
  records(region: Region, count: number, dtypes: readonly FieldType[]): Field[] {
    invariant(region !== "constants" && REGIONS.indexOf(region) >= this.#closed, `the region ${region} is closed`);
    const capacity = powerOfTwo(count);
    const at = this.#sizes[region];
    // Rings whose sizes are powers of two would otherwise meet in the same cache sets.
    this.#sizes[region] += capacity * dtypes.length + (region === "arrays" ? ALIGNMENT / 8 : 0);
    return dtypes.map((dtype, i) => ({ region, dtype, at: at + i, stride: dtypes.length, capacity }));
  }

  /** The same, with the fields by name. */
  struct<Name extends string>(
    region: Region,
    count: number,
    dtypes: Readonly<Record<Name, FieldType>>,
  ): Record<Name, Field> {
    const fields = this.records(region, count, Object.values(dtypes));
    return Object.fromEntries(Object.keys(dtypes).map((name, i) => [name, fields[i]])) as Record<Name, Field>;
  }

  /** Rows of float64, as records. Those past the last are `filler`. */
  constants(rows: readonly (readonly number[])[], filler = 0): Field[] {
    const [capacity, stride, at] = [powerOfTwo(rows.length), rows[0].length, this.#constants.length];
    for (let i = 0; i < capacity * stride; i++)
      this.#constants.push(rows[Math.floor(i / stride)]?.[i % stride] ?? filler);
    return rows[0].map((_, i) => ({ region: "constants", dtype: "float64", at: at + i, stride, capacity }));
  }

  get constantBytes(): Uint8Array {
    return new Uint8Array(Float64Array.from([...this.#constants, 0]).buffer);
  }

  /** How many elements a region has so far. */
  lengthOf(region: (typeof REGIONS)[number]): number {
    return this.#sizes[region];
  }

  bytesOf(region: (typeof REGIONS)[number]): number {
    return roundUp(this.#sizes[region] * (region === "words" ? 4 : 8), ALIGNMENT);
  }

  startOf(region: Region): number {
    if (region === "constants") return 0;
    const place = REGIONS.indexOf(region);
    this.#closed = Math.max(this.#closed, place);
    return REGIONS.slice(0, place).reduce((offset, earlier) => offset + this.bytesOf(earlier), 0);
  }

  offsetOf({ region, dtype, at }: Field): number {
    return this.startOf(region) + at * bytesPer(dtype);
  }
}
