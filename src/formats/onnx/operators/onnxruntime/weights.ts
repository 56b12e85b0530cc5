// Weights that ONNX Runtime has packed into a few bits each. They are unpacked when compiling.
import { sizeOf } from "../../../../base/tensor.ts";
import type { Node } from "../../../../graph/node.ts";
import type { Ops } from "../../../../graph/ops.ts";
import { check, checkedShape, choose } from "../../../checks.ts";
import { axisIn, type OperatorCall } from "../../call.ts";
import type { OnnxValue } from "../../element-types.ts";
import { addAxis, vector, withBias } from "../common.ts";
import { take } from "../indexing.ts";
import { dequantize, overBlocks } from "../quantized.ts";
import { contributed, requireDefault } from "./domain.ts";

/** What each of a byte's fields counts in, from its lowest bits up, by the bits in a field. */
const PLACE_VALUES = { 2: [1, 4, 16, 64], 4: [1, 16], 8: [1] };

/** The 16 values of bitsandbytes' formats, by their numbers in ONNX Runtime: FP4, then NF4. */
const CODE_BOOKS = {
  0: [1, -1].flatMap((sign) => [0, 0.0625, 8, 12, 4, 6, 2, 3].map((value) => (sign * value) / 12)),
  1: [
    -1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0, 0.0795803, 0.1609302, 0.2461123,
    0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
  ],
};

const inRows = (ops: Ops, x: Node, rows: number): Node => ops.reshape(x, checkedShape([rows, sizeOf(x.shape) / rows]));

/** The fields of `rows` rows of bytes, as floats. */
function unpacked(ops: Ops, bytes: Node, rows: number, placeValues: readonly number[]): Node {
  check(bytes.dtype === "uint8", `packed weights must be uint8, not ${bytes.dtype}`);
  const whole = addAxis(ops, ops.cast(inRows(ops, bytes, rows), "float32"), 2);
  const shifted = ops.apply("floor", ops.div(whole, vector(ops, "float32", placeValues)));
  return inRows(ops, ops.apply("rem", shifted, 2 ** (8 / placeValues.length)), rows);
}

/** Each output has a row of weights, in blocks with a scale and a zero point each. */
function matMulNBits(ops: Ops, call: OperatorCall): Node {
  // It allows a runtime to round the input, but does not require it.
  call.ignore("accuracy_level");
  requireDefault(call, "weight_prepacked");
  const [rows, depth, block] = ["N", "K", "block_size"].map((name) => call.count(name));
  const bits = call.count("bits", 4);
  const placeValues = choose('attribute "bits"', `${bits}`, PLACE_VALUES);
  const perBlock = (values: Node): Node => overBlocks(ops, values, [rows, depth], 1, block);
  const given = call.optional(3);
  const zeros = given && (given.dtype === "uint8" ? unpacked(ops, given, rows, placeValues) : inRows(ops, given, rows));
  const levels = ops.slice(unpacked(ops, call.input(1), rows, placeValues), 1, 0, depth);
  const steps = ops.sub(levels, zeros ? perBlock(zeros) : 2 ** (bits - 1));
  const weights = ops.mul(steps, perBlock(inRows(ops, call.input(2), rows)));
  return withBias(ops, ops.matmul(call.input(0), ops.moveAxis(weights, 0, 1)), call.optional(5));
}

/** The blocks run on from one row to the next, and a byte's high half comes first. */
function matMulBnb4(ops: Ops, call: OperatorCall): Node {
  requireDefault(call, "training_mode");
  requireDefault(call, "transB", 1);
  const shape = checkedShape([call.count("N"), call.count("K")]);
  const book = vector(ops, "float32", choose('attribute "quant_type"', `${call.int("quant_type")}`, CODE_BOOKS));
  const codes = ops.slice(unpacked(ops, call.input(1), 1, [16, 1]), 1, 0, sizeOf(shape));
  const scales = overBlocks(ops, inRows(ops, call.input(2), 1), codes.shape, 1, call.count("block_size"));
  const weights = ops.reshape(ops.mul(take(ops, book, 0, ops.cast(codes, "int32")), scales), shape);
  return ops.matmul(call.input(0), ops.moveAxis(weights, 0, 1));
}

function gatherBlockQuantized(ops: Ops, call: OperatorCall): OnnxValue {
  requireDefault(call, "bits", 4);
  const { node: table, nibble } = call.value(0);
  check(nibble, "its table must be int4 or uint4");
  const axis = (name: string, fallback: number): number => axisIn(table.shape.length, call.int(name, fallback));
  const perBlock = (values: Node): Node =>
    overBlocks(ops, values, table.shape, axis("quantize_axis", 1), call.count("block_size", 128));
  const zeros = call.optional(3);
  const values = dequantize(ops, table, perBlock(call.input(2)), zeros && perBlock(zeros));
  return { node: take(ops, values, axis("gather_axis", 0), call.input(1)), half: call.value(2).half };
}

export const packedWeights = contributed({
  title: "ONNX Runtime's packed weights",
  operators: { MatMulNBits: matMulNBits, MatMulBnb4: matMulBnb4, GatherBlockQuantized: gatherBlockQuantized },
  notes: {
    MatMulNBits: "Weights of 2, 4 or 8 bits, without `g_idx`. It computes in float32 at every `accuracy_level`.",
    GatherBlockQuantized: "The table is int4 or uint4.",
  },
});
