import { getOrAdd, unique } from "../../base/lists.ts";
import { type Shape, sizeOf } from "../../base/tensor.ts";
import { TRAINED_NAME } from "./constants.ts";
import { FLOAT32 } from "./edit.ts";
import { layerNamer } from "./names.ts";
import { executionOrder } from "./order.ts";
import type { GraphProto, NodeProto, TensorProto } from "./schema.ts";
import { tensorFrom } from "./tensor.ts";

export interface TrainableTensor {
  readonly name: string;
  readonly dims: Shape;
  readonly data: Float32Array;
  /** The layers that read it, named as in reports. */
  readonly layers: readonly string[];
}

/** A tensor with a value this far below zero is an attention mask. */
export const MASK_LEVEL = 1e9;

/** From this input on, an operator takes statistics and settings, not weights. */
const FIXED_FROM = new Map([
  ...["Sub", "Div", "Pow", "Clip", "Pad", "Resize", "Upsample", "OneHot"].map((name) => [name, 1] as const),
  ...["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Range"].map((name) => [name, 0] as const),
  ...["QuantizeLinear", "DequantizeLinear", "QLinearConv", "QLinearMatMul"].map((name) => [name, 1] as const),
  ["BatchNormalization", 3],
]);
const RECURRENT = new Set(["LSTM", "GRU", "RNN"]);
const INITIAL_STATES = [5, 6];
const PRODUCTS = new Set(["Gemm", "MatMul", "Conv"]);
const SCALING = new Set(["Add", "Sub", "Mul", "Div"]);
const RESHAPING = new Set([
  "Identity",
  "Cast",
  "Reshape",
  "Flatten",
  "Squeeze",
  "Unsqueeze",
  "Transpose",
  "Expand",
  "Slice",
]);

/**
 * The float32 initializers that are weights, in the order of their names. Statistics, masks, initial states and whatever
 * scales the raw inputs are not. Training cannot change this list, so it lines up the parameters of a model's versions.
 */
export function trainableTensors({ nodes, initializers, inputs, outputs }: GraphProto): TrainableTensor[] {
  const stored = new Set(initializers.map(({ name }) => name));
  const layerOf = layerNamer(nodes, (name) => stored.has(name));
  /** The initializer that each tensor is a mere rearrangement of. */
  const origins = new Map([...stored].map((name) => [name, name]));
  const raw = new Set(inputs.map(({ name }) => name).filter((name) => !stored.has(name)));
  const computed = new Set(raw);
  const [fixed, readers] = [new Set<string>(), new Map<string, NodeProto[]>()];
  const used = executionOrder(
    nodes,
    outputs.map(({ name }) => name),
  );
  for (const node of used) {
    const { operator, inputs: operands, outputs: results } = node;
    const live = operands.filter((name) => computed.has(name));
    if (live.length > 0) for (const name of results) computed.add(name);
    if (RESHAPING.has(operator)) {
      const origin = origins.get(operands[0]);
      if (origin !== undefined) origins.set(results[0], origin);
      if (raw.has(operands[0])) raw.add(results[0]);
      continue;
    }
    const scalesInput = SCALING.has(operator) && live.length > 0 && live.every((name) => raw.has(name));
    if (scalesInput) raw.add(results[0]);
    for (const [i, operand] of operands.entries()) {
      const origin = origins.get(operand);
      if (origin === undefined) continue;
      getOrAdd(readers, origin, () => []).push(node);
      const isState = RECURRENT.has(operator) && INITIAL_STATES.includes(i);
      if (scalesInput || isState || i >= (FIXED_FROM.get(operator) ?? Infinity)) fixed.add(origin);
    }
  }
  const products = new Set(used.filter(({ operator }) => PRODUCTS.has(operator)).map(({ outputs }) => outputs[0]));
  const isLayer = ({ operator, inputs }: NodeProto): boolean =>
    PRODUCTS.has(operator) || (operator === "Add" && inputs.some((name) => products.has(name)));
  // A single number is most often a coefficient, but may be the bias of a layer with one output.
  const mayBeWeight = ({ name, dims }: TensorProto): boolean =>
    sizeOf(dims) === 1
      ? TRAINED_NAME.test(name) || (dims.length > 0 && !!readers.get(name)?.every(isLayer))
      : sizeOf(dims) > 1;
  return initializers
    .filter((proto) => proto.type === FLOAT32 && mayBeWeight(proto))
    .filter(({ name }) => !fixed.has(name))
    .map((proto) => ({
      name: proto.name,
      dims: proto.dims,
      data: tensorFrom(proto).data as Float32Array,
      layers: unique(readers.get(proto.name)?.map(layerOf) ?? []),
    }))
    .filter(({ data }) => !data.some((value) => value <= -MASK_LEVEL))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}
