import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { PretickError } from "../../base/errors.ts";

/** Messages may nest this deep, which also bounds every recursion over subgraphs. */
const MAX_NESTING = 100;

export interface Codec<T> {
  readonly wire: WireType;
  readonly read: (reader: BinaryReader, depth: number) => T;
}

interface Field<T> {
  readonly number: number;
  readonly absent: () => T;
  /** The field's value after one more occurrence on the wire. */
  update(sofar: T, reader: BinaryReader, wire: WireType, depth: number): T;
}

const utf8 = new TextDecoder();

export const string: Codec<string> = { wire: WireType.LengthDelimited, read: (reader) => utf8.decode(reader.bytes()) };
/** A window on the file, not a copy. */
export const bytes: Codec<Uint8Array> = { wire: WireType.LengthDelimited, read: (reader) => reader.bytes() };
export const float: Codec<number> = { wire: WireType.Bit32, read: (reader) => reader.float() };
export const double: Codec<number> = { wire: WireType.Bit64, read: (reader) => reader.double() };
export const int64: Codec<bigint> = { wire: WireType.Varint, read: (reader) => BigInt(reader.int64()) };
/** Any signed integer, rounded past 2^53. */
export const integer: Codec<number> = { wire: WireType.Varint, read: (reader) => Number(reader.int64()) };

function readOne<T>(codec: Codec<T>, reader: BinaryReader, wire: WireType, depth: number): T {
  if (wire !== codec.wire) throw new RangeError("a field has the wrong wire type");
  return codec.read(reader, depth);
}

export function single<T, Absent>(number: number, codec: Codec<T>, absent: Absent): Field<T | Absent> {
  return { number, absent: () => absent, update: (_, reader, wire, depth) => readOne(codec, reader, wire, depth) };
}

export function repeated<T>(number: number, codec: Codec<T>): Field<T[]> {
  return {
    number,
    absent: () => [],
    update(list, reader, wire, depth) {
      if (wire === WireType.LengthDelimited && codec.wire !== wire)
        for (const packed = new BinaryReader(reader.bytes()); packed.pos < packed.len; )
          list.push(codec.read(packed, depth));
      else list.push(readOne(codec, reader, wire, depth));
      return list;
    },
  };
}

export interface ProtobufMessage<T> extends Codec<T> {
  readonly parse: (body: Uint8Array, depth: number) => T;
}

export function message<T>(fields: { [K in keyof T]: Field<T[K]> }): ProtobufMessage<T> {
  const keys = Object.keys(fields) as (keyof T)[];
  const keyOf = new Map(keys.map((key) => [fields[key].number, key]));
  const parse = (body: Uint8Array, depth: number): T => {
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
  return { wire: WireType.LengthDelimited, parse, read: (reader, depth) => parse(reader.bytes(), depth) };
}

/** Lets a message contain one that is defined later. */
export function forward<T>(later: () => ProtobufMessage<T>): Codec<T> {
  return { wire: WireType.LengthDelimited, read: (reader, depth) => later().read(reader, depth) };
}

export function decode<T>(type: ProtobufMessage<T>, file: Uint8Array, what: string): T {
  try {
    return type.parse(file, 0);
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : cause;
    throw new PretickError(`the file is truncated, corrupt or not ${what} (${reason}); copy or export it again`, {
      cause,
    });
  }
}

/** Numbers are integers, and bytes may be a message. */
export type FieldValue = number | bigint | string | Uint8Array | { readonly float: number };

/** A message, from its fields by number. */
export function encode(fields: Record<number, FieldValue | readonly FieldValue[] | undefined>): Uint8Array {
  const writer = new BinaryWriter();
  for (const [key, values] of Object.entries(fields))
    for (const value of [values ?? []].flat()) {
      const tagged = (wire: WireType): BinaryWriter => writer.tag(Number(key), wire);
      if (typeof value === "number" || typeof value === "bigint") tagged(WireType.Varint).int64(BigInt(value));
      else if (typeof value === "string") tagged(WireType.LengthDelimited).string(value);
      else if ("float" in value) tagged(WireType.Bit32).float(value.float);
      else tagged(WireType.LengthDelimited).bytes(value);
    }
  return writer.finish();
}

/** Gives a nested message's new bytes, or undefined to drop it. */
export type Edit = (body: Uint8Array) => Uint8Array | undefined;

/** A message with some fields edited, or dropped if their edit is null. All others keep their bytes, known to us or not. */
export function edited(body: Uint8Array, edits: Record<number, Edit | null>, added?: Uint8Array): Uint8Array {
  const writer = new BinaryWriter();
  for (const reader = new BinaryReader(body); reader.pos < reader.len; ) {
    const [number, wire] = reader.tag();
    const edit = edits[number];
    if (edit) {
      const changed = edit(reader.bytes());
      if (changed) writer.tag(number, wire).bytes(changed);
    } else {
      const kept = reader.skip(wire, number);
      if (edit === undefined) writer.tag(number, wire).raw(kept);
    }
  }
  return (added ? writer.raw(added) : writer).finish();
}
