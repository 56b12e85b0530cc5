import type { Shape, Tensor } from "../../base/tensor.ts";
import { FLOAT32, rawBytes } from "./edit.ts";
import { encode } from "./protobuf.ts";
import { ATTRIBUTE_KINDS } from "./schema.ts";

const [IR_VERSION, OPSET, INT64] = [8, 17, 7];

/** A float32 or int64 tensor. */
const encodeTensor = (name: string, { dtype, dims, data }: Tensor): Uint8Array =>
  encode({ 1: dims, 2: dtype === "int64" ? INT64 : FLOAT32, 8: name, 9: rawBytes(data) });

/** The first axis is the batch. */
function encodePort(name: string, dims: Shape): Uint8Array {
  const shape = encode({ 1: [encode({ 2: "batch" }), ...dims.map((extent) => encode({ 1: extent }))] });
  return encode({ 1: name, 2: encode({ 1: encode({ 1: FLOAT32, 2: shape }) }) });
}

type Attribute = number | number[] | Tensor;

function encodeAttribute(name: string, value: Attribute): Uint8Array {
  if (typeof value === "number") return encode({ 1: name, 3: value, 20: ATTRIBUTE_KINDS.int });
  if (Array.isArray(value)) return encode({ 1: name, 8: value, 20: ATTRIBUTE_KINDS.ints });
  return encode({ 1: name, 5: encodeTensor("", value), 20: ATTRIBUTE_KINDS.tensor });
}

/** Writes a model with one float32 input and output. Each method returns the name of the tensor that it adds. */
export class OnnxWriter {
  private readonly nodes: Uint8Array[] = [];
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
    const encoded = Object.entries(attributes).map(([key, value]) => encodeAttribute(key, value));
    this.nodes.push(encode({ 1: inputs, 2: name, 3: name, 4: operator, 5: encoded }));
    return name;
  }

  /** The shapes are those of one sample. */
  finish(input: string, inputShape: Shape, output: string, outputShape: Shape): Uint8Array {
    const ports = { 11: encodePort(input, inputShape), 12: encodePort(output, outputShape) };
    const graph = encode({ 1: this.nodes, 2: "model", 5: this.initializers, ...ports });
    return encode({ 1: IR_VERSION, 2: "pretick", 7: graph, 8: encode({ 2: OPSET }) });
  }
}
