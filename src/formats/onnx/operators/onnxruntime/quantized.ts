// The operators that ONNX Runtime's quantizer writes, and those that its optimiser makes of quantized files.
import { range } from "../../../../base/lists.ts";
import { sizeOf } from "../../../../base/tensor.ts";
import type { Node } from "../../../../graph/node.ts";
import type { Ops } from "../../../../graph/ops.ts";
import { check } from "../../../checks.ts";
import type { Lowering, OperatorCall } from "../../call.ts";
import { ACTIVATIONS, standalone } from "../activations.ts";
import { axesFrom, scaled, withBias } from "../common.ts";
import { averagePool, maxPool } from "../pools.ts";
import { gemmOperands } from "../products.ts";
import {
  centred,
  dequantize,
  dequantizeLinear,
  integerProduct,
  quantizeDynamically,
  quantizedConvolution,
  quantizeLinear,
  saturate,
} from "../quantized.ts";
import { LSTM, recur } from "../recurrent.ts";
import { contributed } from "./domain.ts";
import { embedLayerNormalization, packedAttention } from "./transformers.ts";

type Layer = (ops: Ops, call: OperatorCall) => Node;

/** An input that holds one value for a whole tensor, if it is given. */
function scalar(ops: Ops, call: OperatorCall, index: number): Node | undefined {
  const given = call.optional(index);
  return given && ops.reshape(given, []);
}

/** The real values of input `index`, whose scale and zero point follow it. */
const real = (ops: Ops, call: OperatorCall, index: number): Node =>
  dequantize(ops, call.input(index), ops.reshape(call.input(index + 1), []), scalar(ops, call, index + 2));

/** Quantizes `y` by the scale in input `index` and the zero point after it. Without one, it has the type of input 0. */
function quantize(ops: Ops, call: OperatorCall, y: Node, index: number): Node {
  const zero = scalar(ops, call, index + 1);
  return saturate(ops, ops.div(y, ops.reshape(call.input(index), [])), zero, (zero ?? call.input(0)).dtype);
}

const unary =
  (layer: Layer): Lowering =>
  (ops, call) =>
    quantize(ops, call, layer(ops, call.withInputs(real(ops, call, 0))), 3);

const binary =
  (fn: "add" | "mul"): Lowering =>
  (ops, call) =>
    quantize(ops, call, ops.apply(fn, real(ops, call, 0), real(ops, call, 3)), 6);

/** Runs a layer that takes `count` inputs on an input 0 whose channels come last. */
function channelsLast(layer: Layer, count: number): Layer {
  return (ops, call) => {
    const x = call.input(0, 3);
    const last = x.shape.length - 1;
    const inputs = range(count).map((index) => (index === 0 ? ops.moveAxis(x, last, 1) : call.optional(index)));
    return ops.moveAxis(layer(ops, call.withInputs(...inputs)), 1, last);
  };
}

const inEitherLayout =
  (layer: Layer, count: number): Layer =>
  (ops, call) =>
    (call.flag("channels_last") ? channelsLast(layer, count) : layer)(ops, call);

/** Means often fall halfway between two steps. ONNX Runtime adds the zero point before it rounds them to even. */
function quantizedAveragePool(ops: Ops, call: OperatorCall): Node {
  const steps = ops.div(averagePool(ops, call.withInputs(real(ops, call, 0))), call.input(3));
  const zero = scalar(ops, call, 4);
  return saturate(ops, withBias(ops, steps, zero && ops.cast(zero, steps.dtype)), undefined, call.input(0).dtype);
}

function quantizedGlobalAveragePool(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0, 3);
  const sums = ops.reduceAxes("add", centred(ops, x, scalar(ops, call, 2)), axesFrom(x, 2), true);
  const scale = ops.div(call.input(1), ops.mul(call.input(3), sizeOf(x.shape.slice(2))));
  return saturate(ops, inUnits(ops, sums, scale), scalar(ops, call, 4), x.dtype);
}

function quantizedSoftmax(ops: Ops, call: OperatorCall): Node {
  const x = real(ops, call, 0);
  const axes = call.int("opset") < 13 ? axesFrom(x, call.axis(x, 1)) : [call.axis(x, -1)];
  // ONNX Runtime divides the range into a whole number of steps.
  const steps = ops.apply("floor", ops.div(1, call.input(3)));
  return saturate(ops, ops.mul(ops.softmax(x, axes), steps), scalar(ops, call, 4), call.input(0).dtype);
}

function quantizedConcat(ops: Ops, call: OperatorCall): Node {
  const count = (call.values.length - 2) / 3;
  check(Number.isInteger(count) && count > 0, "each of its tensors needs a scale and a zero point");
  const parts = range(count).map((i) => quantize(ops, call, real(ops, call, 2 + 3 * i), 0));
  return ops.concat(parts, call.axis(parts[0]));
}

const inUnits = (ops: Ops, sums: Node, scale: Node): Node => ops.mul(ops.cast(sums, scale.dtype), scale);

/** Without a scale for its output, it gives floats. */
function quantizedGemm(ops: Ops, call: OperatorCall): Node {
  const [a, b] = gemmOperands(ops, call.withInputs(call.input(0, 2, 2), call.input(3, 2, 2)));
  const sums = withBias(ops, integerProduct(ops, a, scalar(ops, call, 2), b, call.optional(5)), call.optional(6));
  const scale = ops.mul(scaled(ops, call.input(1), call.float("alpha", 1)), call.input(4));
  if (!call.optional(7)) return inUnits(ops, sums, scale);
  const zero = call.input(8);
  return saturate(ops, inUnits(ops, sums, ops.div(scale, call.input(7))), zero, zero.dtype);
}

/** The inputs are two matrices, their scales, their zero points and a bias. */
function productToFloat(ops: Ops, call: OperatorCall): Node {
  const sums = integerProduct(ops, call.input(0), call.optional(4), call.input(1), call.optional(5));
  return withBias(ops, inUnits(ops, sums, ops.mul(call.input(2), call.input(3))), call.optional(6));
}

function dynamicProduct(ops: Ops, call: OperatorCall): Node {
  const [a, scale, zero] = quantizeDynamically(ops, call.input(0));
  const inputs = [a, call.input(1), scale, call.input(2), zero, call.optional(3), call.optional(4)];
  return productToFloat(ops, call.withInputs(...inputs));
}

function quantizedAttention(ops: Ops, call: OperatorCall): Node[] {
  const packed = productToFloat(ops, call.withInputs(...[0, 1, 3, 4, 6, 7, 2].map((index) => call.optional(index))));
  return packedAttention(ops, call.withInputs(packed, call.optional(5, 1, 3), call.optional(8, 5, 5)));
}

/** Inputs 2 to 6 are quantized. Their scales start at input 8, and their zero points at input 13. */
function quantizedEmbedding(ops: Ops, call: OperatorCall): Node[] {
  const tables = range(5).map((i) => {
    const table = call.optional(2 + i);
    return table && dequantize(ops, table, call.input(8 + i), call.input(13 + i));
  });
  return embedLayerNormalization(ops, call.withInputs(call.input(0), call.optional(1), ...tables, call.optional(7)));
}

/** The input sequence is quantized as a whole, and the hidden state at each step. */
function dynamicLstm(ops: Ops, call: OperatorCall): Node[] {
  const rounded = (x: Node): Node => dequantize(ops, ...quantizeDynamically(ops, x));
  const weights = (index: number, scaleIndex: number): Node => {
    const [scale, zero] = [call.input(scaleIndex, 1, 2), call.input(scaleIndex + 1, 1, 2)].map((x) =>
      ops.reshape(x, [x.shape[0], 1, x.shape[1] ?? 1]),
    );
    return dequantize(ops, call.input(index, 3, 3), scale, zero);
  };
  return recur(ops, call, LSTM, {
    sequence: rounded(call.input(0, 3, 3)),
    inputWeights: weights(1, 8),
    stateWeights: weights(2, 10),
    roundState: rounded,
  });
}

export const quantizedLayers = contributed({
  title: "ONNX Runtime's quantized layers",
  operators: {
    QuantizeLinear: quantizeLinear,
    DequantizeLinear: dequantizeLinear,
    QGemm: quantizedGemm,
    QLinearAdd: binary("add"),
    QLinearMul: binary("mul"),
    QLinearSigmoid: unary(standalone(ACTIVATIONS.Sigmoid)),
    QLinearLeakyRelu: unary(standalone(ACTIVATIONS.LeakyRelu)),
    QLinearSoftmax: quantizedSoftmax,
    QLinearConcat: quantizedConcat,
    QLinearWhere: (ops, call) =>
      quantize(ops, call, ops.where(call.input(0), real(ops, call, 1), real(ops, call, 4)), 7),
    QLinearConv: inEitherLayout(quantizedConvolution, 9),
    QLinearAveragePool: inEitherLayout(quantizedAveragePool, 5),
    QLinearGlobalAveragePool: inEitherLayout(quantizedGlobalAveragePool, 5),
    NhwcMaxPool: channelsLast((ops, call) => maxPool(ops, call)[0], 1),
    MatMulIntegerToFloat: productToFloat,
    DynamicQuantizeMatMul: dynamicProduct,
    DynamicQuantizeLSTM: dynamicLstm,
    QAttention: quantizedAttention,
    QEmbedLayerNormalization: quantizedEmbedding,
  },
});
