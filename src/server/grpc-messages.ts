// The messages of inference.GRPCInferenceService, as far as this server reads and writes them.
import { PretickError } from "../base/errors.ts";
import { rawBytes } from "../base/tensor.ts";
import {
  bool,
  bytes,
  type Decoded,
  double,
  float,
  int64,
  integer,
  type MessageInit,
  message,
  type ProtobufMessage,
  repeated,
  single,
  string,
  uint64,
} from "../formats/protobuf.ts";
import {
  DATATYPES,
  type InferRequest,
  type InferResponse,
  MAX_ITEMS,
  MAX_RANK,
  refuseSharedMemory,
} from "./protocol.ts";

export const INFERENCE_SERVICE = "inference.GRPCInferenceService";

/** Two bytes on the wire can become a whole object, so a request's lists of objects are limited. */
const few: typeof repeated = (number, codec, limit = MAX_ITEMS) => repeated(number, codec, limit);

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
const TENSOR = message({
  name: single(1, string, ""),
  datatype: single(2, string, ""),
  shape: few(3, integer, MAX_RANK),
  parameters: few(4, PARAMETER, 16),
  contents: single(5, CONTENTS, undefined),
});
export const INFER_REQUEST = message({
  model: single(1, string, ""),
  version: single(2, string, ""),
  id: single(3, string, ""),
  parameters: few(4, PARAMETER),
  inputs: few(5, TENSOR),
  outputs: few(6, message({ name: single(1, string, ""), parameters: few(2, PARAMETER, 16) })),
  raw: few(7, bytes),
});
export const MODEL_REQUEST = message({ name: single(1, string, ""), version: single(2, string, "") });
export const LOAD_REQUEST = message({
  name: single(2, string, ""),
  parameters: few(3, message({ key: single(1, string, "") })),
});

export const INFER_RESPONSE = message({
  model: single(1, string, ""),
  version: single(2, string, ""),
  id: single(3, string, ""),
  parameters: repeated(4, PARAMETER),
  outputs: repeated(5, TENSOR),
  raw: repeated(6, bytes),
});
export const STREAM_RESPONSE = message({
  error: single(1, string, ""),
  response: single(2, INFER_RESPONSE, undefined),
});
export const EMPTY_RESPONSE = message({});
/** Answers ServerLive, ServerReady and ModelReady. */
export const READY_RESPONSE = message({ ready: single(1, bool, false) });
export const SERVER_RESPONSE = message({
  name: single(1, string, ""),
  version: single(2, string, ""),
  extensions: repeated(3, string),
});
export const METADATA_RESPONSE = message({
  name: single(1, string, ""),
  versions: repeated(2, string),
  platform: single(3, string, ""),
  inputs: repeated(4, TENSOR),
  outputs: repeated(5, TENSOR),
});
const CONFIG_PORT = { name: single(1, string, ""), dataType: single(2, integer, 0) };
const CONFIG = message({
  name: single(1, string, ""),
  platform: single(2, string, ""),
  inputs: repeated(5, message({ ...CONFIG_PORT, dims: repeated(4, integer) })),
  outputs: repeated(6, message({ ...CONFIG_PORT, dims: repeated(3, integer) })),
  sequenceBatching: single(13, message({ max_sequence_idle_microseconds: single(1, integer, 0) }), undefined),
});
export const CONFIG_RESPONSE = message({ config: single(1, CONFIG, undefined) });
export const INDEX_RESPONSE = message({
  models: repeated(
    1,
    message({ name: single(1, string, ""), version: single(2, string, ""), state: single(3, string, "") }),
  ),
});

export function parse<T>(type: ProtobufMessage<T>, body: Uint8Array): T {
  try {
    return type.decode(body);
  } catch (cause) {
    throw new PretickError(`the request is not valid protobuf: ${(cause as Error).message}`, { cause });
  }
}

const parametersOf = (entries: readonly Decoded<typeof PARAMETER>[]): Record<string, unknown> =>
  Object.fromEntries(
    entries.map(({ key, value = {} }) => [key, Object.values(value).find((choice) => choice !== undefined)]),
  );

export function decodeRequest(body: Uint8Array): InferRequest {
  const { model, version, id, parameters, inputs, outputs, raw } = parse(INFER_REQUEST, body);
  for (const input of inputs) refuseSharedMemory(input.name, parametersOf(input.parameters));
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

export const parameterFields = (
  parameters: InferResponse["parameters"] = {},
): MessageInit<Decoded<typeof PARAMETER>>[] =>
  Object.entries(parameters).map(([key, value]) => ({
    key,
    value: typeof value === "string" ? { string: value } : { bool: value },
  }));

export const responseFields = ({
  model,
  version,
  id,
  parameters,
  outputs,
}: InferResponse): MessageInit<Decoded<typeof INFER_RESPONSE>> => ({
  model,
  version,
  id,
  parameters: parameterFields(parameters),
  outputs: outputs.map(({ name, dtype, dims }) => ({ name, datatype: DATATYPES[dtype], shape: dims })),
  raw: outputs.map(({ data }) => rawBytes(data)),
});
