// The messages of inference.GRPCInferenceService, as far as this server reads and writes them.
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { PretickError } from "../base/errors.ts";
import {
  bytes,
  type Codec,
  double,
  float,
  int64,
  integer,
  message,
  type ProtobufMessage,
  repeated,
  single,
  string,
} from "../formats/onnx/protobuf.ts";
import { bytesOf, DATATYPES, type InferRequest, type InferResponse, MAX_ITEMS, MAX_RANK } from "./protocol.ts";

const bool: Codec<boolean> = { wire: WireType.Varint, read: (reader) => reader.bool() };
const uint64: Codec<bigint> = { wire: WireType.Varint, read: (reader) => BigInt(reader.uint64()) };

/** Two bytes on the wire can be a whole object here, so the lists of those are kept short. */
function few<T>(number: number, codec: Codec<T>, most = MAX_ITEMS): ReturnType<typeof repeated<T>> {
  const field = repeated(number, codec);
  return {
    ...field,
    update(...occurrence) {
      const list = field.update(...occurrence);
      if (list.length > most) throw new RangeError(`a list has more than ${most} items`);
      return list;
    },
  };
}

const VALUE = message({
  bool: single(1, bool, undefined),
  int64: single(2, int64, undefined),
  string: single(3, string, undefined),
  uint64: single(5, uint64, undefined),
  double: single(4, double, undefined),
});
const PARAMETER = message({ key: single(1, string, ""), value: single(2, VALUE, undefined) });
const CONTENTS = message({
  bool: repeated(1, bool),
  int: repeated(2, integer),
  int64: repeated(3, int64),
  uint: repeated(4, integer),
  uint64: repeated(5, uint64),
  fp32: repeated(6, float),
  fp64: repeated(7, double),
});
const INPUT = message({
  name: single(1, string, ""),
  datatype: single(2, string, ""),
  shape: few(3, integer, MAX_RANK),
  contents: single(5, CONTENTS, undefined),
});
const INFER_REQUEST = message({
  model: single(1, string, ""),
  version: single(2, string, ""),
  id: single(3, string, ""),
  parameters: few(4, PARAMETER),
  inputs: few(5, INPUT),
  outputs: few(6, message({ name: single(1, string, ""), parameters: few(2, PARAMETER, 16) })),
  raw: few(7, bytes),
});
export const MODEL_REQUEST = message({ name: single(1, string, ""), version: single(2, string, "") });
export const LOAD_REQUEST = message({
  name: single(2, string, ""),
  parameters: few(3, message({ key: single(1, string, "") })),
});

export function parse<T>(type: ProtobufMessage<T>, body: Uint8Array): T {
  try {
    return type.parse(body, 0);
  } catch (cause) {
    throw new PretickError(`the request is not valid protobuf: ${(cause as Error).message}`, { cause });
  }
}

const parametersOf = (entries: readonly ReturnType<typeof PARAMETER.parse>[]): Record<string, unknown> =>
  Object.fromEntries(
    entries.map(({ key, value = {} }) => [key, Object.values(value).find((choice) => choice !== undefined)]),
  );

export function decodeRequest(body: Uint8Array): InferRequest {
  const { model, version, id, parameters, inputs, outputs, raw } = parse(INFER_REQUEST, body);
  const listed = inputs.map(({ contents = {} }) => Object.values<unknown[]>(contents).filter(({ length }) => length));
  if (raw.length > 0 ? raw.length !== inputs.length || listed.some(([list]) => list) : listed.some(([, more]) => more))
    throw new PretickError("give raw_input_contents for every input, or else one list of contents for each");
  return {
    model,
    version,
    id,
    parameters: parametersOf(parameters),
    inputs: inputs.map(({ name, datatype, shape }, i) => ({
      name,
      datatype,
      shape,
      data: raw[i] ?? listed[i][0] ?? [],
    })),
    outputs: outputs.map(({ name, parameters }) => ({ name, parameters: parametersOf(parameters) })),
  };
}

type Value = number | boolean | string | Uint8Array | Fields | undefined;

/** A message to write, by the numbers of its fields. */
export interface Fields {
  readonly [number: number]: Value | readonly Value[];
}

function write(writer: BinaryWriter, number: number, value: Fields[number]): void {
  if (value === undefined) return;
  if (Array.isArray(value)) for (const item of value) write(writer, number, item);
  else if (typeof value === "boolean") writer.tag(number, WireType.Varint).bool(value);
  else if (typeof value === "number") writer.tag(number, WireType.Varint).int64(value);
  else if (typeof value === "string") writer.tag(number, WireType.LengthDelimited).string(value);
  else
    writer.tag(number, WireType.LengthDelimited).bytes(value instanceof Uint8Array ? value : encode(value as Fields));
}

export function encode(fields: Fields): Uint8Array {
  const writer = new BinaryWriter();
  for (const number in fields) write(writer, Number(number), fields[number]);
  return writer.finish();
}

export const responseFields = ({ model, version, id, parameters = {}, outputs }: InferResponse): Fields => ({
  1: model,
  2: version,
  3: id,
  4: Object.entries(parameters).map(([key, value]) => ({ 1: key, 2: { 3: value } })),
  5: outputs.map(({ name, dtype, dims }) => ({ 1: name, 2: DATATYPES[dtype], 3: dims })),
  6: outputs.map(({ data }) => bytesOf(data)),
});
