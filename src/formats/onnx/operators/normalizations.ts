import { sizeOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, choose } from "../../checks.ts";
import { axesIn, type Family, type OperatorCall } from "../call.ts";
import { alongAxis, axesFrom, power, splitAxis, withBias } from "./common.ts";
import { normL1, normL2 } from "./reductions.ts";
import { foldWindows, padded } from "./windows.ts";

function inverseDeviation(ops: Ops, call: OperatorCall, variance: Node, epsilon = 1e-5): Node {
  // Statistics are always taken in float32 or better.
  call.ignore("stash_type");
  return power(ops, ops.add(variance, call.float("epsilon", epsilon)), -0.5);
}

/** Two passes: the mean of squares less the squared mean is noise for prices that differ by cents. */
function moments(ops: Ops, x: Node, axes: readonly number[]): Record<"mean" | "centred" | "variance", Node> {
  const mean = ops.mean(x, axes, true);
  const centred = ops.sub(x, mean);
  return { mean, centred, variance: ops.mean(ops.square(centred), axes, true) };
}

function standardized(
  ops: Ops,
  call: OperatorCall,
  x: Node,
  firstAxis: number,
  epsilon?: number,
): Record<"y" | "mean" | "inverse", Node> {
  const { mean, centred, variance } = moments(ops, x, axesFrom(x, firstAxis));
  const inverse = inverseDeviation(ops, call, variance, epsilon);
  return { y: ops.mul(centred, inverse), mean, inverse };
}

const timesScale = (ops: Ops, x: Node, scale: Node): Node => ops.mul(x, ops.broadcast(scale, x.shape));

/** Of input 0, with the scale and bias in inputs 1 and 2. `epsilon` is the attribute's default. */
export function layerNormalization(
  ops: Ops,
  call: OperatorCall,
  firstAxis: number,
  epsilon?: number,
): Record<"y" | "mean" | "inverse", Node> {
  const { y, ...statistics } = standardized(ops, call, call.input(0), firstAxis, epsilon);
  return { y: withBias(ops, timesScale(ops, y, call.input(1)), call.optional(2)), ...statistics };
}

/** Like `layerNormalization`, with no mean and no bias. */
export function rmsNormalization(
  ops: Ops,
  call: OperatorCall,
  firstAxis: number,
  epsilon?: number,
): Record<"y" | "inverse", Node> {
  const x = call.input(0);
  const inverse = inverseDeviation(ops, call, ops.mean(ops.square(x), axesFrom(x, firstAxis), true), epsilon);
  return { y: timesScale(ops, ops.mul(x, inverse), call.input(1)), inverse };
}

/** Applies inputs 1 and 2, which hold a scale and a bias for each index of axis 1. */
function affinePerChannel(ops: Ops, call: OperatorCall, x: Node): Node {
  const [scale, bias] = [1, 2].map((i) => alongAxis(ops, call.input(i), x.shape.length, 1));
  return withBias(ops, timesScale(ops, x, scale), bias);
}

/** Leaves alone a row whose norm is 0. */
export function dividedByNorm(ops: Ops, x: Node, norm: Node): Node {
  return ops.div(x, ops.where(ops.apply("eq", norm, 0), 1, norm));
}

export const normalizations: Family = {
  title: "Normalization",
  operators: {
    LayerNormalization: (ops, call) => {
      const { y, mean, inverse } = layerNormalization(ops, call, call.axis(call.input(0), -1));
      return [y, { node: mean }, { node: inverse }];
    },
    RMSNormalization: (ops, call) => rmsNormalization(ops, call, call.axis(call.input(0), -1)).y,
    BatchNormalization: (ops, call) => {
      call.ignore("momentum");
      check(
        !call.flag("training_mode") && !call.outputs[1],
        "it is in training mode; export the model in evaluation mode",
      );
      check(call.flag("spatial", true), "statistics per position are not supported");
      const x = call.input(0, 1);
      const [scale, bias, mean, variance] = [1, 2, 3, 4].map((i) =>
        alongAxis(ops, ops.cast(call.input(i), x.dtype), x.shape.length, Math.min(1, x.shape.length - 1)),
      );
      return withBias(
        ops,
        timesScale(ops, ops.sub(x, mean), ops.mul(scale, inverseDeviation(ops, call, variance))),
        bias,
      );
    },
    InstanceNormalization: (ops, call) => affinePerChannel(ops, call, standardized(ops, call, call.input(0, 2), 2).y),
    GroupNormalization: (ops, call) => {
      const x = call.input(0, 2);
      const groups = call.count("num_groups");
      const { y } = standardized(ops, call, splitAxis(ops, x, 1, groups, x.shape[1] / groups), 2);
      // Before opset 21 the scale and bias were per group.
      const perGroup = sizeOf(call.input(1).shape) === groups;
      return ops.reshape(affinePerChannel(ops, call, perGroup ? y : ops.reshape(y, x.shape)), x.shape);
    },
    MeanVarianceNormalization: (ops, call) => {
      const x = call.input(0);
      const { centred, variance } = moments(ops, x, axesIn(x.shape.length, call.get("ints", "axes", [0, 2, 3])));
      return ops.div(centred, ops.add(ops.apply("sqrt", variance), call.float("epsilon", 1e-9)));
    },
    LpNormalization: (ops, call) => {
      const x = call.input(0);
      const norm = choose('attribute "p"', `${call.int("p", 2)}`, { 1: normL1, 2: normL2 });
      return dividedByNorm(ops, x, norm(ops, x, [call.axis(x, -1)]));
    },
    LRN: (ops, call) => {
      const x = call.input(0, 2);
      const size = call.count("size");
      const squares = ops.reshape(ops.square(x), [x.shape[0], x.shape[1], sizeOf(x.shape.slice(2))]);
      const slide = { size, stride: 1, dilation: 1, before: Math.floor((size - 1) / 2), after: Math.floor(size / 2) };
      const folded = foldWindows(ops, "add", padded(ops, ops.moveAxis(squares, 1, 2), [slide], 0), [slide]);
      const sums = ops.reshape(ops.moveAxis(folded, 2, 1), x.shape);
      const base = ops.add(ops.mul(sums, call.float("alpha", 1e-4) / size), call.float("bias", 1));
      return ops.div(x, power(ops, base, call.float("beta", 0.75)));
    },
  },
  notes: { BatchNormalization: "Evaluation mode only." },
};
