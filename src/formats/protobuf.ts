// Protocol buffers by schema, on the library's wire reader and writer. The library's `fromBinary` is not used because
// it cannot limit the length of a list, and it reads a field of the wrong wire type without an error.
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** Messages may nest this deep, which also bounds every recursion over subgraphs. */
const MAX_NESTING = 100;

interface Codec<T> {
  readonly wire: WireType;
  read(reader: BinaryReader, depth: number): T;
  write(writer: BinaryWriter, value: unknown): void;
}

interface Field<T> {
  readonly number: number;
  readonly codec: Codec<unknown>;
  readonly absent: () => T;
  /** The field's value after one more occurrence on the wire. */
  update(sofar: T, reader: BinaryReader, wire: WireType, depth: number): T;
}

/** A message to write. Fields may be left out, and a nested message may be given already encoded. */
export type MessageInit<T> = { readonly [K in keyof T]?: FieldInit<T[K]> };
type FieldInit<T> = T extends string | number | boolean | bigint | Uint8Array | undefined
  ? T
  : T extends readonly (infer Item)[]
    ? readonly FieldInit<Item>[]
    : MessageInit<T> | Uint8Array;

/** Gives a nested message's new bytes, or undefined to drop it. */
export type Edit = (body: Uint8Array) => Uint8Array | undefined;

export interface ProtobufMessage<T> extends Codec<T> {
  decode(body: Uint8Array, depth?: number): T;
  encode(values: MessageInit<T>): Uint8Array;
  /** Edits some fields, drops those whose edit is null, and appends `added`. All others keep their bytes, known or not. */
  edit(body: Uint8Array, edits: { [K in keyof T]?: Edit | null }, added?: MessageInit<T>): Uint8Array;
}

export type Decoded<M> = M extends Codec<infer T> ? T : never;

const scalar = <T>(
  wire: WireType,
  read: (reader: BinaryReader) => T,
  write: (writer: BinaryWriter, value: T) => void,
): Codec<T> => ({ wire, read, write });

const { Varint, Bit32, Bit64, LengthDelimited } = WireType;
const utf8 = new TextDecoder();

export const string = scalar<string>(
  LengthDelimited,
  (from) => utf8.decode(from.bytes()),
  (to, value) => to.string(value),
);
/** Read as a view of the input, not a copy. */
export const bytes = scalar<Uint8Array>(
  LengthDelimited,
  (from) => from.bytes(),
  (to, value) => to.bytes(value),
);
export const bool = scalar(
  Varint,
  (from) => from.bool(),
  (to, value) => to.bool(value),
);
export const float = scalar(
  Bit32,
  (from) => from.float(),
  (to, value) => to.float(value),
);
export const double = scalar(
  Bit64,
  (from) => from.double(),
  (to, value) => to.double(value),
);
export const int64 = scalar(
  Varint,
  (from) => BigInt(from.int64()),
  (to, value) => to.int64(value),
);
export const uint64 = scalar(
  Varint,
  (from) => BigInt(from.uint64()),
  (to, value) => to.uint64(value),
);
/** Any signed integer, rounded past 2^53. */
export const integer = scalar(
  Varint,
  (from) => Number(from.int64()),
  (to, value) => to.int64(value),
);

function readOne<T>(codec: Codec<T>, reader: BinaryReader, wire: WireType, depth: number): T {
  if (wire !== codec.wire) throw new RangeError("a field has the wrong wire type");
  return codec.read(reader, depth);
}

export function single<T, Absent>(number: number, codec: Codec<T>, absent: Absent): Field<T | Absent> {
  return {
    number,
    codec,
    absent: () => absent,
    update: (_, reader, wire, depth) => readOne(codec, reader, wire, depth),
  };
}

export function repeated<T>(number: number, codec: Codec<T>, limit = Infinity): Field<T[]> {
  return {
    number,
    codec,
    absent: () => [],
    update(list, reader, wire, depth) {
      if (wire === LengthDelimited && codec.wire !== wire)
        for (const packed = new BinaryReader(reader.bytes()); packed.pos < packed.len && list.length <= limit; )
          list.push(codec.read(packed, depth));
      else list.push(readOne(codec, reader, wire, depth));
      if (list.length > limit) throw new RangeError(`a list has more than ${limit} items`);
      return list;
    },
  };
}

export function message<T>(fields: { [K in keyof T]: Field<T[K]> }): ProtobufMessage<T> {
  const keys = Object.keys(fields) as (keyof T)[];
  const keyOf = new Map(keys.map((key) => [fields[key].number, key]));

  const decode = (body: Uint8Array, depth = 0): T => {
    if (depth > MAX_NESTING) throw new RangeError(`messages nest more than ${MAX_NESTING} deep`);
    const result = {} as T;
    for (const key of keys) result[key] = fields[key].absent();
    for (const reader = new BinaryReader(body); reader.pos < reader.len; ) {
      const [number, wire] = reader.tag();
      const key = keyOf.get(number);
      if (key === undefined) reader.skip(wire, number);
      else result[key] = fields[key].update(result[key], reader, wire, depth + 1);
    }
    return result;
  };

  const encode = (values: MessageInit<T>, writer = new BinaryWriter()): Uint8Array => {
    for (const key of keys) {
      const value = values[key];
      if (value === undefined) continue;
      const { number, codec } = fields[key];
      for (const item of Array.isArray(value) ? value : [value]) codec.write(writer.tag(number, codec.wire), item);
    }
    return writer.finish();
  };

  return {
    wire: LengthDelimited,
    decode,
    encode: (values) => encode(values),
    read: (reader, depth) => decode(reader.bytes(), depth),
    write: (writer, value: MessageInit<T> | Uint8Array) =>
      writer.bytes(value instanceof Uint8Array ? value : encode(value)),
    edit(body, edits, added = {}) {
      const writer = new BinaryWriter();
      for (const reader = new BinaryReader(body); reader.pos < reader.len; ) {
        const [number, wire] = reader.tag();
        const key = keyOf.get(number);
        const edit = key === undefined ? undefined : edits[key];
        if (edit) {
          const changed = edit(reader.bytes());
          if (changed) writer.tag(number, wire).bytes(changed);
        } else {
          const kept = reader.skip(wire, number);
          if (edit === undefined) writer.tag(number, wire).raw(kept);
        }
      }
      return encode(added, writer);
    },
  };
}

/** Lets a message contain one that is defined later. */
export const forward = <T>(later: () => ProtobufMessage<T>): Codec<T> => ({
  wire: LengthDelimited,
  read: (reader, depth) => later().read(reader, depth),
  write: (writer, value) => later().write(writer, value),
});
