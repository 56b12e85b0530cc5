// Products, convolutions and activations that ONNX Runtime's optimiser has joined with their neighbours.
import { sizeOf } from "../../../../base/tensor.ts";
import type { Node } from "../../../../graph/node.ts";
import type { Ops } from "../../../../graph/ops.ts";
import { check } from "../../../checks.ts";
import type { OperatorCall } from "../../call.ts";
import {
  ACTIVATIONS,
  type ActivationRule,
  gelu,
  HARD_SWISH,
  SELU,
  standalone,
  swish,
  tanhGelu,
} from "../activations.ts";
import { axesFrom, clamp, scaled, withBias } from "../common.ts";
import { conv } from "../convolutions.ts";
import { gemm } from "../products.ts";
import { contributed } from "./domain.ts";

const FUSED_ACTIVATIONS: Readonly<Record<string, ActivationRule>> = {
  "": { defaults: [], apply: (_, x) => x },
  ...ACTIVATIONS,
  Selu: SELU,
  HardSwish: HARD_SWISH,
  Clip: { defaults: [-Infinity, Infinity], names: ["min", "max"], apply: clamp },
};

function fusedGemm(ops: Ops, call: OperatorCall): Node {
  const activate = standalone(call.choice("activation", FUSED_ACTIVATIONS), "activation_");
  return activate(ops, call.withInputs(gemm(ops, call)));
}

/** Input 3 is added before the activation. */
function fusedConv(ops: Ops, call: OperatorCall): Node {
  const { defaults, apply } = call.choice("activation", FUSED_ACTIVATIONS);
  const coefficients = call.get("floats", "activation_params", []);
  check(coefficients.length === defaults.length, `attribute "activation_params" must hold ${defaults.length} numbers`);
  return apply(ops, withBias(ops, conv(ops, call), call.optional(3)), ...coefficients);
}

function fusedMatMul(ops: Ops, call: OperatorCall): Node {
  const [a, b] = ["A", "B"].map((name, index) => {
    const rowsFirst = call.flag(`transBatch${name}`);
    const given = call.input(index, rowsFirst ? 3 : 1);
    const last = given.shape.length - 1;
    const x = rowsFirst ? ops.moveAxis(given, 0, last - 1) : given;
    return call.flag(`trans${name}`) && last > 0 ? ops.moveAxis(x, last, last - 1) : x;
  });
  return scaled(ops, ops.matmul(a, b), call.float("alpha", 1));
}

/** The bias has fewer rows than the data. Either each of its rows repeats, or the whole of it does. */
function biasSoftmax(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0, 1);
  const bias = call.input(1);
  const axis = call.axis(x, 1);
  const width = sizeOf(x.shape.slice(axis));
  const rows = sizeOf(bias.shape) / width;
  const copies = sizeOf(x.shape) / sizeOf(bias.shape);
  check([rows, copies].every(Number.isInteger), "its bias does not divide into the rows of its input");
  const repeated = call.int("is_inner_broadcast")
    ? ops.broadcast(ops.reshape(bias, [rows, 1, width]), [rows, copies, width])
    : ops.broadcast(ops.reshape(bias, [rows, width]), [copies, rows, width]);
  return ops.softmax(ops.add(x, ops.reshape(repeated, x.shape)), axesFrom(x, axis));
}

export const fusedLayers = contributed({
  title: "ONNX Runtime's fused layers",
  operators: {
    FusedGemm: fusedGemm,
    FusedConv: fusedConv,
    FusedMatMul: fusedMatMul,
    TransposeMatMul: fusedMatMul,
    Gelu: (ops, call) => gelu(ops, call.input(0)),
    BiasGelu: (ops, call) => gelu(ops, withBias(ops, call.input(0), call.input(1))),
    FastGelu: (ops, call) => tanhGelu(ops, withBias(ops, call.input(0), call.optional(1))),
    QuickGelu: (ops, call) => swish(ops, call.input(0), call.float("alpha", 1.702)),
    BiasSoftmax: biasSoftmax,
  },
});
