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

/** Splits the channels as `filters` do, which are [groups, outputs per group, inputs per group, ...kernel]. */
function inGroups(ops: Ops, x: Node, filters: Node): Node {
  const [groups, , inputs] = filters.shape;
  check(
    x.shape[1] === groups * inputs,
    `its input has ${x.shape[1]} channels, but its weights take ${groups * inputs}`,
  );
  return splitAxis(ops, x, 1, groups, inputs);
}

function correlate(ops: Ops, x: Node, filters: Node, slides: readonly Slide[]): Node {
  const [groups, outputs] = filters.shape;
  const windows = inGroups(ops, windowsOf(ops, padded(ops, x, slides, 0), slides), filters);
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

/** An ordinary convolution of the spread-out input with the mirrored kernel. `margins` are added to its full result. */
function bySpreading(ops: Ops, x: Node, filters: Node, margins: readonly Slide[]): Node {
  const spread = margins.reduce((sofar, { stride }, i) => spreadOut(ops, sofar, 2 + i, stride), x);
  const slides = margins.map((slide): Slide => {
    const overlap = spanOf(slide) - 1;
    return { ...slide, stride: 1, before: overlap + slide.before, after: overlap + slide.after };
  });
  const mirrored = axesFrom(filters, 3).reduce((sofar, axis) => ops.reverse(sofar, axis), filters);
  return correlate(ops, spread, mirrored, slides);
}

/** The same without multiplying the zeros: each input gives a copy of the kernel, and the copies overlap. */
function byOverlapping(ops: Ops, x: Node, filters: Node, margins: readonly Slide[]): Node {
  const [groups, outputs] = filters.shape;
  const [places, taps] = ["place", "tap"].map((label) => margins.map((_, i) => `${label} ${i}`));
  const copies = ops.einsum(
    inGroups(ops, x, filters),
    ["batch", "group", "input", ...places],
    filters,
    ["group", "output", "input", ...taps],
    ["batch", "group", "output", ...places.flatMap((place, i) => [place, taps[i]])],
  );
  const sums = margins.reduce((pieces, { stride }, i) => ops.overlapAdd(pieces, 3 + i, stride), copies);
  return padded(ops, ops.reshape(sums, sums.shape.toSpliced(1, 2, groups * outputs)), margins, 0);
}

function convTranspose(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0, 3);
  const weights = call.input(1, x.shape.length, x.shape.length);
  const stated = statedSlides(call, kernelOf(call, weights));
  const extra = perAxis(call, "output_padding", stated.length, 0);
  const round = automaticPadding(call);
  const wanted =
    call.find("ints", "output_shape")?.slice(-stated.length) ??
    (round && stated.map(({ stride }, i) => x.shape[2 + i] * stride));
  const margins = stated.map((slide, i): Slide => {
    const full = (x.shape[2 + i] - 1) * slide.stride + spanOf(slide);
    const cropped = wanted ? full + extra[i] - wanted[i] : slide.before + slide.after;
    const before = wanted ? (round ?? Math.ceil)(Math.max(cropped, 0) / 2) : slide.before;
    return { ...slide, before: -before, after: extra[i] - (cropped - before) };
  });
  const overlaps = stated.some(({ stride }) => stride > 1) && stated.every(({ dilation }) => dilation === 1);
  const filters = ops.moveAxis(grouped(ops, call, weights), 1, 2);
  return withChannelBias(ops, (overlaps ? byOverlapping : bySpreading)(ops, x, filters, margins), call.optional(2));
}

export const convolutions: Family = {
  title: "Convolutions",
  operators: {
    Conv: conv,
    ConvTranspose: convTranspose,
  },
};
