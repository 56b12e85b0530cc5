import { formatShape, type Shape, sameShape } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import type { Family, OperatorCall } from "../call.ts";
import { addAxis, alongAxis, axesFrom, padOrCrop, splitAxis, withBias } from "./common.ts";
import {
  automaticPadding,
  padded,
  perAxis,
  type Slide,
  slidesOver,
  spanOf,
  statedSlides,
  windowsOf,
} from "./windows.ts";

function kernelOf(call: OperatorCall, weights: Node): Shape {
  const kernel = weights.shape.slice(2);
  check(
    sameShape(call.get("ints", "kernel_shape", [...kernel]), kernel),
    `"kernel_shape" differs from the weights' ${formatShape(kernel)}`,
  );
  return kernel;
}

/** Splits the first axis of the weights into [groups, the rest]. */
function grouped(ops: Ops, call: OperatorCall, weights: Node): Node {
  const groups = call.count("group", 1);
  check(
    weights.shape[0] % groups === 0,
    `weights of shape ${formatShape(weights.shape)} do not divide into ${groups} groups`,
  );
  return splitAxis(ops, weights, 0, groups, weights.shape[0] / groups);
}

/** `filters` is [groups, outputs per group, inputs per group, ...kernel]. */
function correlate(ops: Ops, x: Node, filters: Node, slides: readonly Slide[]): Node {
  const [groups, outputs, inputs] = filters.shape;
  check(
    x.shape[1] === groups * inputs,
    `its input has ${x.shape[1]} channels, but its weights take ${groups * inputs}`,
  );
  const windows = splitAxis(ops, windowsOf(ops, padded(ops, x, slides, 0), slides), 1, groups, inputs);
  const [places, taps] = ["place", "tap"].map((label) => slides.map((_, i) => `${label} ${i}`));
  const sums = ops.einsum(
    windows,
    ["batch", "group", "input", ...places, ...taps],
    filters,
    ["group", "output", "input", ...taps],
    ["batch", "group", "output", ...places],
  );
  return ops.reshape(sums, sums.shape.toSpliced(1, 2, groups * outputs));
}

export function convolve(ops: Ops, call: OperatorCall, x: Node, weights: Node): Node {
  return correlate(ops, x, grouped(ops, call, weights), slidesOver(call, x, kernelOf(call, weights)));
}

export function withChannelBias(ops: Ops, x: Node, bias: Node | undefined): Node {
  return withBias(ops, x, bias && alongAxis(ops, bias, x.shape.length, 1));
}

export const conv = (ops: Ops, call: OperatorCall): Node =>
  withChannelBias(ops, convolve(ops, call, call.input(0, 3), call.input(1, 3)), call.optional(2));

/** Puts `stride - 1` zeros between neighbours along `axis`. */
function spreadOut(ops: Ops, x: Node, axis: number, stride: number): Node {
  const spaced = padOrCrop(ops, addAxis(ops, x, axis + 1), axis + 1, 0, stride - 1, 0);
  return ops.slice(
    ops.reshape(spaced, x.shape.with(axis, x.shape[axis] * stride)),
    axis,
    0,
    (x.shape[axis] - 1) * stride + 1,
  );
}

/** An ordinary convolution of the spread-out input with the mirrored kernel. */
function convTranspose(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0, 3);
  const weights = call.input(1, x.shape.length, x.shape.length);
  const stated = statedSlides(call, kernelOf(call, weights));
  const extra = perAxis(call, "output_padding", stated.length, 0);
  const round = automaticPadding(call);
  const wanted =
    call.find("ints", "output_shape")?.slice(-stated.length) ??
    (round && stated.map(({ stride }, i) => x.shape[2 + i] * stride));
  const spread = stated.reduce((sofar, { stride }, i) => spreadOut(ops, sofar, 2 + i, stride), x);
  const slides = stated.map((slide, i): Slide => {
    const overlap = spanOf(slide) - 1;
    const cropped = wanted ? spread.shape[2 + i] + overlap + extra[i] - wanted[i] : slide.before + slide.after;
    const before = wanted ? (round ?? Math.ceil)(Math.max(cropped, 0) / 2) : slide.before;
    return { ...slide, stride: 1, before: overlap - before, after: overlap - (cropped - before) + extra[i] };
  });
  const mirrored = axesFrom(weights, 2).reduce((sofar, axis) => ops.reverse(sofar, axis), weights);
  return withChannelBias(
    ops,
    correlate(ops, spread, ops.moveAxis(grouped(ops, call, mirrored), 1, 2), slides),
    call.optional(2),
  );
}

export const convolutions: Family = {
  title: "Convolutions",
  operators: {
    Conv: conv,
    ConvTranspose: convTranspose,
  },
};
