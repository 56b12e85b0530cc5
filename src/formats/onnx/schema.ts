// The parts of ONNX's messages that Pretick reads and writes, with their field numbers.
import { PretickError } from "../../base/errors.ts";
import {
  bytes,
  type Decoded,
  double,
  float,
  forward,
  int64,
  integer,
  message,
  type ProtobufMessage,
  repeated,
  single,
  string,
} from "../protobuf.ts";
import { otherFormat } from "./other-formats.ts";

export const ENTRY = message({ key: single(1, string, ""), value: single(2, string, "") });
const OPSET = message({ domain: single(1, string, ""), version: single(2, integer, 0) });

export const TENSOR = message({
  dims: repeated(1, integer),
  type: single(2, integer, 0),
  floats: repeated(4, float),
  int32s: repeated(5, integer),
  strings: repeated(6, string),
  int64s: repeated(7, int64),
  name: single(8, string, ""),
  raw: single(9, bytes, undefined),
  doubles: repeated(10, double),
  uint64s: repeated(11, int64),
  external: repeated(13, ENTRY),
  isExternal: single(14, integer, 0),
});

const DIMENSION = message({ extent: single(1, integer, undefined), symbol: single(2, string, "") });
const SHAPE = message({ dims: repeated(1, DIMENSION) });
const TENSOR_TYPE = message({ element: single(1, integer, 0), shape: single(2, SHAPE, undefined) });
const TYPE = message({
  tensor: single(1, TENSOR_TYPE, undefined),
  // These are read only to be named in a refusal.
  sequence: single(4, bytes, undefined),
  map: single(5, bytes, undefined),
  sparse: single(8, bytes, undefined),
  optional: single(9, bytes, undefined),
});
export const VALUE_INFO = message({ name: single(1, string, ""), type: single(2, TYPE, undefined) });

/** What an attribute's `kind` holds when the field of this name is the one in use. */
export const ATTRIBUTE_KINDS = {
  float: 1,
  int: 2,
  string: 3,
  tensor: 4,
  graph: 5,
  floats: 6,
  ints: 7,
  strings: 8,
} as const;

export const ATTRIBUTE = message({
  name: single(1, string, ""),
  float: single(2, float, 0),
  int: single(3, int64, 0n),
  string: single(4, string, ""),
  tensor: single(5, TENSOR, undefined),
  graph: single(
    6,
    forward((): ProtobufMessage<GraphProto> => GRAPH),
    undefined,
  ),
  floats: repeated(7, float),
  ints: repeated(8, int64),
  strings: repeated(9, string),
  kind: single(20, integer, 0),
  /** Inside a function: the attribute of the calling node that this one stands for. */
  reference: single(21, string, ""),
});

export const NODE = message({
  inputs: repeated(1, string),
  outputs: repeated(2, string),
  name: single(3, string, ""),
  operator: single(4, string, ""),
  attributes: repeated(5, ATTRIBUTE),
  domain: single(7, string, ""),
  overload: single(8, string, ""),
  metadata: repeated(9, ENTRY),
});

export interface GraphProto {
  nodes: NodeProto[];
  name: string;
  initializers: TensorProto[];
  inputs: ValueInfoProto[];
  outputs: ValueInfoProto[];
}

export const GRAPH: ProtobufMessage<GraphProto> = message({
  nodes: repeated(1, NODE),
  name: single(2, string, ""),
  initializers: repeated(5, TENSOR),
  inputs: repeated(11, VALUE_INFO),
  outputs: repeated(12, VALUE_INFO),
});

export const FUNCTION = message({
  operator: single(1, string, ""),
  inputs: repeated(4, string),
  outputs: repeated(5, string),
  nodes: repeated(7, NODE),
  opsets: repeated(9, OPSET),
  domain: single(10, string, ""),
  defaults: repeated(11, ATTRIBUTE),
  overload: single(13, string, ""),
});

export const MODEL = message({
  irVersion: single(1, integer, 0),
  producer: single(2, string, ""),
  graph: single(7, GRAPH, undefined),
  opsets: repeated(8, OPSET),
  metadata: repeated(14, ENTRY),
  functions: repeated(25, FUNCTION),
});

export type TensorProto = Decoded<typeof TENSOR>;
export type DimensionProto = Decoded<typeof DIMENSION>;
export type ValueInfoProto = Decoded<typeof VALUE_INFO>;
export type AttributeProto = Decoded<typeof ATTRIBUTE>;
export type NodeProto = Decoded<typeof NODE>;
export type OpsetProto = Decoded<typeof OPSET>;
export type FunctionProto = Decoded<typeof FUNCTION>;
export type ModelProto = Decoded<typeof MODEL>;

/** `what` completes "the file is not ...". */
export function decodeFile<T>(type: ProtobufMessage<T>, file: Uint8Array, what: string): T {
  try {
    return type.decode(file);
  } catch (cause) {
    const reason = (cause as Error).message;
    throw new PretickError(`the file is truncated, corrupt or not ${what} (${reason}); copy or export it again`, {
      cause,
    });
  }
}

export function decodeModel(file: Uint8Array): ModelProto {
  const refuseOtherFormat = (): void => {
    const refusal = otherFormat(file);
    if (refusal) throw new PretickError(refusal);
  };
  let model: ModelProto;
  try {
    model = decodeFile(MODEL, file, "an ONNX model");
  } catch (error) {
    refuseOtherFormat();
    throw error;
  }
  // Other files can happen to decode, above all other protocol buffers.
  if (!model.graph?.outputs.length) refuseOtherFormat();
  return model;
}

export const isStandardDomain = (domain: string): boolean => domain === "" || domain === "ai.onnx";

/** "MatMul" in the standard domain, "ai.onnx.ml.Scaler" in another. */
export function qualifiedName({ domain, operator }: NodeProto | FunctionProto): string {
  return isStandardDomain(domain) ? operator : `${domain}.${operator}`;
}

export const subgraphsOf = (node: NodeProto): GraphProto[] => node.attributes.flatMap(({ graph }) => graph ?? []);
