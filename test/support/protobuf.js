// Protobuf by field numbers, apart from the schemas in src/, so that tests can write any message, valid or not.
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
/** A message, from its fields by number. */
export function encode(fields) {
  const writer = new BinaryWriter();
  for (const [key, values] of Object.entries(fields))
    for (const value of [values ?? []].flat()) {
      const tagged = (wire) => writer.tag(Number(key), wire);
      if (typeof value === "number" || typeof value === "bigint") tagged(WireType.Varint).int64(BigInt(value));
      else if (typeof value === "string") tagged(WireType.LengthDelimited).string(value);
      else if ("float" in value) tagged(WireType.Bit32).float(value.float);
      else tagged(WireType.LengthDelimited).bytes(value);
    }
  return writer.finish();
}
