import { rawBytes, type Shape, type Tensor } from "../../base/tensor.ts";
import type { MessageInit } from "../protobuf.ts";
import { FLOAT32 } from "./edit.ts";
import { ATTRIBUTE_KINDS, type AttributeProto, MODEL, type NodeProto, TENSOR, type ValueInfoProto } from "./schema.ts";

const IR_VERSION = 8;
const OPSET = 17;
const INT64 = 7;

/** A float32 or int64 tensor. */
const encodeTensor = (name: string, { dtype, dims, data }: Tensor): Uint8Array =>
  TENSOR.encode({ dims, type: dtype === "int64" ? INT64 : FLOAT32, name, raw: rawBytes(data) });

/** The first axis is the batch. */
function port(name: string, dims: Shape): MessageInit<ValueInfoProto> {
  const shape = { dims: [{ symbol: "batch" }, ...dims.map((extent) => ({ extent }))] };
  return { name, type: { tensor: { element: FLOAT32, shape } } };
}

type Attribute = number | number[] | Tensor;

function attribute(name: string, value: Attribute): MessageInit<AttributeProto> {
  if (typeof value === "number") return { name, int: BigInt(value), kind: ATTRIBUTE_KINDS.int };
  if (Array.isArray(value)) return { name, ints: value.map(BigInt), kind: ATTRIBUTE_KINDS.ints };
  return { name, tensor: encodeTensor("", value), kind: ATTRIBUTE_KINDS.tensor };
}

/** Writes a model with one float32 input and output. Each method returns the name of the tensor that it adds. */
export class OnnxWriter {
  private readonly nodes: MessageInit<NodeProto>[] = [];
  private readonly initializers: Uint8Array[] = [];

  weight(name: string, value: Tensor): string {
    this.initializers.push(encodeTensor(name, value));
    return name;
  }

  /** Unlike a weight, it is never trained. */
  constant(name: string, value: Tensor): string {
    return this.node(name, "Constant", [], { value });
  }

  node(name: string, operator: string, inputs: readonly string[], attributes: Record<string, Attribute> = {}): string {
    const listed = Object.entries(attributes).map(([key, value]) => attribute(key, value));
    this.nodes.push({ inputs, outputs: [name], name, operator, attributes: listed });
    return name;
  }

  /** The shapes are those of one sample. */
  finish(input: string, inputShape: Shape, output: string, outputShape: Shape): Uint8Array {
    const ports = { inputs: [port(input, inputShape)], outputs: [port(output, outputShape)] };
    const graph = { nodes: this.nodes, name: "model", initializers: this.initializers, ...ports };
    return MODEL.encode({ irVersion: IR_VERSION, producer: "pretick", graph, opsets: [{ version: OPSET }] });
  }
}
