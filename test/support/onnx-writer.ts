// Writes small ONNX models for tests.
import { type DType, type Scalar, type Shape, tensorOf } from "../../src/base/tensor.ts";
import { encode, type FieldValue } from "./protobuf.ts";

export const ELEMENT_TYPES = {
  float32: 1,
  uint8: 2,
  int8: 3,
  int32: 6,
  int64: 7,
  string: 8,
  bool: 9,
  float16: 10,
  float64: 11,
  bfloat16: 16,
} as const;
type ElementType = keyof typeof ELEMENT_TYPES;

export interface TensorSpec {
  readonly dims: Shape;
  /** float32 by default. */
  readonly dtype?: ElementType & DType;
  readonly data?: ArrayLike<Scalar>;
  /** "location", "offset" and "length", in place of `data`. */
  readonly external?: Record<string, string>;
}

/** A string is a symbolic dimension. The type is float32 by default. */
export type InputSpec =
  readonly (number | string)[] | { readonly dims: readonly (number | string)[]; readonly dtype: ElementType };

/** Bare numbers are integers. */
export type AttributeSpec =
  | number
  | string
  | readonly (number | bigint)[]
  | { readonly float: number }
  | { readonly floats: readonly number[] }
  | { readonly strings: readonly string[] }
  | { readonly tensor: TensorSpec }
  | { readonly graph: GraphSpec }
  | { readonly reference: string };

export interface NodeSpec {
  /** Qualified by its domain, if that is not the standard one. */
  readonly operator: string;
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly attributes?: Record<string, AttributeSpec>;
  readonly name?: string;
  readonly metadata?: Record<string, string>;
}

export interface GraphSpec {
  /** ONNX Runtime needs one for a subgraph. */
  readonly name?: string;
  readonly inputs?: Record<string, InputSpec>;
  readonly initializers?: Record<string, TensorSpec>;
  readonly nodes: readonly NodeSpec[];
  readonly outputs: readonly string[];
}

export interface FunctionSpec extends NodeSpec {
  readonly nodes: readonly NodeSpec[];
}

export interface ModelSpec extends GraphSpec {
  readonly opset?: number;
  /** The opsets of other domains than the standard one. */
  readonly domains?: Record<string, number>;
  readonly functions?: readonly FunctionSpec[];
}

/** `node("y", "Add", "a b")` is y = Add(a, b). A "-" stands for an input that is left out. */
export function node(outputs: string, operator: string, inputs = "", attributes?: NodeSpec["attributes"]): NodeSpec {
  const names = (list: string): string[] =>
    list
      .split(" ")
      .filter(Boolean)
      .map((name) => (name === "-" ? "" : name));
  return { operator, inputs: names(inputs), outputs: names(outputs), attributes };
}

const each = <T>(record: Record<string, T> | undefined, write: (name: string, spec: T) => Uint8Array): Uint8Array[] =>
  Object.entries(record ?? {}).map(([name, spec]) => write(name, spec));

const writeEntry = (key: string, value: string): Uint8Array => encode({ 1: key, 2: value });

export function writeTensor(name: string, { dims, dtype = "float32", data, external }: TensorSpec): Uint8Array {
  const raw = data && new Uint8Array(tensorOf(dtype, [data.length], data).data.buffer);
  return encode({
    1: dims,
    2: ELEMENT_TYPES[dtype],
    8: name,
    9: raw,
    13: each(external, writeEntry),
    14: external && 1,
  });
}

function writeInput(name: string, spec: InputSpec): Uint8Array {
  const { dims, dtype } = "dims" in spec ? spec : { dims: spec, dtype: "float32" as const };
  const shape = encode({ 1: dims.map((dim) => encode(typeof dim === "number" ? { 1: dim } : { 2: dim })) });
  return encode({ 1: name, 2: encode({ 1: encode({ 1: ELEMENT_TYPES[dtype], 2: shape }) }) });
}

function writeAttribute(name: string, spec: AttributeSpec): Uint8Array {
  const write = (kind: number, field: number, value: FieldValue | readonly FieldValue[]): Uint8Array =>
    encode({ 1: name, 20: kind, [field]: value });
  if (typeof spec === "number") return write(2, 3, spec);
  if (typeof spec === "string") return write(3, 4, spec);
  if ("float" in spec) return write(1, 2, spec);
  if ("floats" in spec)
    return write(
      6,
      7,
      spec.floats.map((float) => ({ float })),
    );
  if ("strings" in spec) return write(8, 9, spec.strings);
  if ("tensor" in spec) return write(4, 5, writeTensor("", spec.tensor));
  if ("graph" in spec) return write(5, 6, writeGraph(spec.graph));
  return "reference" in spec ? write(0, 21, spec.reference) : write(7, 8, spec);
}

function domainAndType(operator: string): [string, string] {
  const dot = operator.lastIndexOf(".");
  return [operator.slice(0, Math.max(dot, 0)), operator.slice(dot + 1)];
}

function writeNode({ operator, inputs, outputs, attributes, name, metadata }: NodeSpec): Uint8Array {
  const [domain, type] = domainAndType(operator);
  return encode({
    1: inputs,
    2: outputs,
    3: name,
    4: type,
    5: each(attributes, writeAttribute),
    7: domain,
    9: each(metadata, writeEntry),
  });
}

function writeGraph({ name, nodes, initializers, inputs, outputs }: GraphSpec): Uint8Array {
  return encode({
    1: nodes.map(writeNode),
    2: name,
    5: each(initializers, writeTensor),
    11: each(inputs, writeInput),
    12: outputs.map((name) => encode({ 1: name })),
  });
}

function writeFunction({ operator, inputs, outputs, nodes, attributes }: FunctionSpec): Uint8Array {
  const [domain, type] = domainAndType(operator);
  return encode({
    1: type,
    4: inputs,
    5: outputs,
    7: nodes.map(writeNode),
    10: domain,
    11: each(attributes, writeAttribute),
  });
}

export function writeModel(spec: ModelSpec): Uint8Array {
  return encode({
    1: 10,
    7: writeGraph(spec),
    8: [encode({ 2: spec.opset ?? 20 }), ...each(spec.domains, (domain, opset) => encode({ 1: domain, 2: opset }))],
    25: spec.functions?.map(writeFunction),
  });
}
