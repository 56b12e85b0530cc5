// Reads FlatBuffers that may be damaged. The format's JavaScript runtime checks no offset, and has no verifier.
import { range } from "../../../base/lists.ts";
import { check } from "../../checks.ts";

const DAMAGED = "it is damaged or cut short; copy or save it again";
/** Offsets may point to the same data many times over. This bounds how much a small file can make us read. */
const MAX_READS_PER_BYTE = 64;

/** Little-endian bytes, with every read checked. */
export class CheckedBytes {
  readonly length: number;
  private readonly view: DataView;
  private readsLeft: number;

  constructor({ buffer, byteOffset, byteLength }: Uint8Array) {
    this.view = new DataView(buffer, byteOffset, byteLength);
    this.length = byteLength;
    this.readsLeft = MAX_READS_PER_BYTE * byteLength;
  }

  /** `at`, once `size` bytes are known to lie there. */
  within(at: number, size: number): number {
    this.readsLeft -= size;
    check(at >= 0 && at + size <= this.length && this.readsLeft >= 0, DAMAGED);
    return at;
  }

  slice(at: number, size: number): Uint8Array {
    return new Uint8Array(this.view.buffer, this.view.byteOffset + this.within(at, size), size);
  }

  readonly uint8 = (at: number): number => this.view.getUint8(this.within(at, 1));
  readonly uint16 = (at: number): number => this.view.getUint16(this.within(at, 2), true);
  readonly int32 = (at: number): number => this.view.getInt32(this.within(at, 4), true);
  readonly uint32 = (at: number): number => this.view.getUint32(this.within(at, 4), true);
  readonly uint64 = (at: number): bigint => this.view.getBigUint64(this.within(at, 8), true);
  readonly float32 = (at: number): number => this.view.getFloat32(this.within(at, 4), true);
  readonly float64 = (at: number): number => this.view.getFloat64(this.within(at, 8), true);
}

const SIZES = { uint8: 1, int32: 4, uint32: 4, float32: 4, float64: 8 } as const;
type Scalar = keyof typeof SIZES;

/** The names of a table's fields, in the schema's order. */
type Schema<Field extends string> = readonly Field[];

export class FlatTable<Field extends string> {
  private readonly bytes: CheckedBytes;
  private readonly schema: Schema<Field>;
  private readonly start: number;
  private readonly vtable: number;

  /** `pointer` is where the offset to the table lies: 0 for the root. */
  constructor(bytes: CheckedBytes, pointer: number, schema: Schema<Field>) {
    this.bytes = bytes;
    this.schema = schema;
    this.start = pointer + bytes.uint32(pointer);
    this.vtable = this.start - bytes.int32(this.start);
    const unknown = range(Math.max(0, this.slots - schema.length)).some((i) => this.place(schema.length + i));
    check(
      !unknown,
      "it has an unknown field, which could change its answers; upgrade Pretick, or train with CatBoost 1.2",
    );
  }

  number(field: Field, type: Scalar, fallback = 0): number {
    const at = this.find(field);
    return at === undefined ? fallback : this.bytes[type](at);
  }

  numbers(field: Field, type: Scalar): number[] {
    return this.structs(field, SIZES[type], (bytes, at) => bytes[type](at));
  }

  structs<T>(field: Field, size: number, read: (bytes: CheckedBytes, at: number) => T): T[] {
    const [first, count] = this.vector(this.find(field), size);
    return range(count).map((i) => read(this.bytes, first + i * size));
  }

  blob(field: Field): Uint8Array {
    return this.bytes.slice(...this.vector(this.find(field), 1));
  }

  text(field: Field): string {
    return new TextDecoder().decode(this.blob(field));
  }

  texts(field: Field): string[] {
    return this.structs(field, 4, (bytes, at) => new TextDecoder().decode(bytes.slice(...this.vector(at, 1))));
  }

  table<Inner extends string>(field: Field, schema: Schema<Inner>): FlatTable<Inner> {
    const at = this.find(field);
    check(at !== undefined, DAMAGED);
    return new FlatTable(this.bytes, at, schema);
  }

  tables<Inner extends string>(field: Field, schema: Schema<Inner>): FlatTable<Inner>[] {
    return this.structs(field, 4, (bytes, at) => new FlatTable(bytes, at, schema));
  }

  private get slots(): number {
    return (this.bytes.uint16(this.vtable) >> 1) - 2;
  }

  private place(slot: number): number | undefined {
    const offset = slot < this.slots ? this.bytes.uint16(this.vtable + 4 + 2 * slot) : 0;
    return offset === 0 ? undefined : this.start + offset;
  }

  private find(field: Field): number | undefined {
    return this.place(this.schema.indexOf(field));
  }

  private vector(pointer: number | undefined, size: number): [first: number, count: number] {
    if (pointer === undefined) return [0, 0];
    const at = pointer + this.bytes.uint32(pointer);
    const count = this.bytes.uint32(at);
    return [this.bytes.within(at + 4, count * size), count];
  }
}
