import { type DType, isFloat, limitsOf, type Shape, sizeOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import type { Family, OperatorCall } from "../call.ts";
import { type ElementType, type OnnxValue, storageType } from "../element-types.ts";
import { addAxis, alongAxis, axesFrom, clamp } from "./common.ts";
import { convolve, withChannelBias } from "./convolutions.ts";
import { repeatEach } from "./layout.ts";

export function centred(ops: Ops, x: Node, zero: Node | undefined): Node {
  return zero ? ops.sub(ops.cast(x, "int32"), ops.cast(zero, "int32")) : ops.cast(x, "int32");
}

export function dequantize(ops: Ops, x: Node, scale: Node, zero: Node | undefined): Node {
  return ops.mul(ops.cast(centred(ops, x, zero), scale.dtype), scale);
}

/** Rounds a count of quantization steps to `dtype`, saturating. */
export function saturate(ops: Ops, steps: Node, zero: Node | undefined, dtype: DType, nibble = false): Node {
  check(!isFloat(dtype), `it cannot quantize to ${dtype}`);
  const rounded = ops.apply("round", steps);
  const [least, greatest] = limitsOf(dtype).map((limit) => (nibble ? Number(limit) >> 4 : Number(limit)));
  return ops.cast(clamp(ops, zero ? ops.add(rounded, ops.cast(zero, steps.dtype)) : rounded, least, greatest), dtype);
}

/** Unsigned bytes over a range that holds all of `x`, and zero: the bytes, the scale and the zero point. */
export function quantizeDynamically(ops: Ops, x: Node): [Node, Node, Node] {
  const [least, greatest] = (["min", "max"] as const).map((fn) =>
    ops.apply(fn, ops.reduceAxes(fn, x, axesFrom(x, 0)), 0),
  );
  const scale = ops.where(ops.apply("eq", least, greatest), 1, ops.div(ops.sub(greatest, least), 255));
  const zero = saturate(ops, ops.div(ops.apply("neg", least), scale), undefined, "uint8");
  return [saturate(ops, ops.div(x, scale), zero, "uint8"), scale, zero];
}

/** Gives each element of `shape` the value of its block along `axis`. The last block may be short. */
export function overBlocks(ops: Ops, values: Node, shape: Shape, axis: number, block: number): Node {
  check(values.shape.length === shape.length, "a scale per block must have the rank of the input");
  return ops.broadcast(ops.slice(repeatEach(ops, values, axis, block), axis, 0, shape[axis]), shape);
}

/** Inputs 1 and 2, which hold one value for the tensor, for each index of an axis or for each block of one. */
function scaleAndZero(ops: Ops, call: OperatorCall): [Node, Node | undefined] {
  const x = call.input(0);
  const block = call.int("block_size", 0);
  call.ignore("axis");
  const spread = (values: Node): Node => {
    if (sizeOf(values.shape) === 1) return ops.reshape(values, []);
    const axis = call.axis(x, 1);
    if (block > 0) return overBlocks(ops, values, x.shape, axis, block);
    return ops.broadcast(alongAxis(ops, values, x.shape.length, axis), x.shape);
  };
  const zero = call.optional(2);
  return [spread(call.input(1)), zero && spread(zero)];
}

function statedType(call: OperatorCall): ElementType | undefined {
  const code = call.int("output_dtype", 0);
  return code === 0 ? undefined : storageType(code);
}

/** A list of scales or zero points of a left-hand matrix holds one per row. */
const perRow = (ops: Ops, values: Node): Node =>
  values.shape.length === 1 && values.shape[0] > 1 ? addAxis(ops, values, 1) : values;

export function integerProduct(ops: Ops, a: Node, aZero: Node | undefined, b: Node, bZero: Node | undefined): Node {
  return ops.matmul(centred(ops, a, aZero && perRow(ops, aZero)), centred(ops, b, bZero));
}

function integerConvolution(
  ops: Ops,
  call: OperatorCall,
  xZero: Node | undefined,
  weights: Node,
  weightZero: Node | undefined,
): Node {
  const perFilter = weightZero && alongAxis(ops, weightZero, weights.shape.length, 0);
  return convolve(ops, call, centred(ops, call.input(0, 3), xZero), centred(ops, weights, perFilter));
}

/** Takes integer sums in units of `scale` to the output's scale and zero point, which are inputs 6 and 7. */
function requantize(ops: Ops, call: OperatorCall, sums: Node, scale: Node): Node {
  const zero = call.input(7);
  return saturate(ops, ops.mul(ops.cast(sums, scale.dtype), ops.div(scale, call.input(6))), zero, zero.dtype);
}

export function quantizeLinear(ops: Ops, call: OperatorCall): OnnxValue {
  call.ignore("saturate", "precision");
  const [scale, zero] = scaleAndZero(ops, call);
  const stated = statedType(call);
  const nibble = (zero ? call.value(2) : stated)?.nibble;
  const steps = ops.div(ops.cast(call.input(0), scale.dtype), scale);
  return { node: saturate(ops, steps, zero, zero?.dtype ?? stated?.dtype ?? "uint8", nibble), nibble };
}

export const dequantizeLinear = (ops: Ops, call: OperatorCall): OnnxValue => ({
  node: dequantize(ops, call.input(0), ...scaleAndZero(ops, call)),
  half: (statedType(call) ?? call.value(1)).half,
});

export function quantizedConvolution(ops: Ops, call: OperatorCall): Node {
  const sums = integerConvolution(ops, call, call.input(2), call.input(3, 3), call.input(5));
  const scale = ops.mul(call.input(1), alongAxis(ops, call.input(4), sums.shape.length, 1));
  return requantize(ops, call, withChannelBias(ops, sums, call.optional(8)), scale);
}

export const quantized: Family = {
  title: "Quantization",
  operators: {
    QuantizeLinear: quantizeLinear,
    DequantizeLinear: dequantizeLinear,
    DynamicQuantizeLinear: (ops, call) => quantizeDynamically(ops, call.input(0)),
    MatMulInteger: (ops, call) => integerProduct(ops, call.input(0), call.optional(2), call.input(1), call.optional(3)),
    ConvInteger: (ops, call) => integerConvolution(ops, call, call.optional(2), call.input(1, 3), call.optional(3)),
    QLinearMatMul: (ops, call) => {
      const sums = integerProduct(ops, call.input(0), call.input(2), call.input(3), call.input(5));
      return requantize(ops, call, sums, ops.mul(perRow(ops, call.input(1)), call.input(4)));
    },
    QLinearConv: quantizedConvolution,
  },
  notes: {
    QuantizeLinear: "To integers of 4 bits or more.",
    DequantizeLinear: "From integers of 4 bits or more. Those of 4 bits cannot be inputs of the model.",
  },
};
