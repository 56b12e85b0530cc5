// The sliding windows of convolutions and pools. Tensors are [batch, channels, ...space].
import { leastBy, range } from "../../../base/lists.ts";
import { formatShape, type Shape, sizeOf } from "../../../base/tensor.ts";
import type { Reducer } from "../../../graph/elementwise.ts";
import { along } from "../../../graph/index-map.ts";
import type { Node } from "../../../graph/node.ts";
import type { Operand, Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import type { OperatorCall } from "../call.ts";
import { padOrCrop } from "./common.ts";

/** How a window moves along one spatial axis. */
export interface Slide {
  readonly size: number;
  readonly stride: number;
  readonly dilation: number;
  readonly before: number;
  readonly after: number;
}

/** From a window's first element to its last. */
export const spanOf = ({ size, dilation }: Slide): number => (size - 1) * dilation + 1;

export function perAxis(call: OperatorCall, name: string, length: number, least: number): number[] {
  const values = call.get("ints", name, Array<number>(length).fill(least));
  check(
    values.length === length && values.every((value) => value >= least),
    `attribute "${name}" must hold ${length} numbers of at least ${least}`,
  );
  return values;
}

/** The slides that a node's attributes state, before any automatic padding. */
export function statedSlides(call: OperatorCall, kernel: Shape): Slide[] {
  const rank = kernel.length;
  check(
    kernel.every((size) => size > 0),
    `its kernel ${formatShape(kernel)} is empty`,
  );
  const [strides, dilations] = [perAxis(call, "strides", rank, 1), perAxis(call, "dilations", rank, 1)];
  const pads = perAxis(call, "pads", 2 * rank, 0);
  return kernel.map((size, i) => ({
    size,
    stride: strides[i],
    dilation: dilations[i],
    before: pads[i],
    after: pads[rank + i],
  }));
}

/** Where "auto_pad" asks for it, how to round the half of the padding that goes first. */
export function automaticPadding(call: OperatorCall): ((half: number) => number) | undefined {
  return call.choice("auto_pad", {
    NOTSET: undefined,
    "": undefined,
    VALID: undefined,
    SAME_UPPER: Math.floor,
    SAME_LOWER: Math.ceil,
  });
}

export function slidesOver(call: OperatorCall, x: Node, kernel: Shape): Slide[] {
  check(
    kernel.length === x.shape.length - 2,
    `a kernel of ${formatShape(kernel)} does not fit an input of ${formatShape(x.shape)}`,
  );
  const round = automaticPadding(call);
  return statedSlides(call, kernel).map((slide, i) => {
    if (!round) return slide;
    const extent = x.shape[2 + i];
    const padding = Math.max((Math.ceil(extent / slide.stride) - 1) * slide.stride + spanOf(slide) - extent, 0);
    return { ...slide, before: round(padding / 2), after: padding - round(padding / 2) };
  });
}

export function padded(ops: Ops, x: Node, slides: readonly Slide[], fill: Operand): Node {
  return slides.reduce((sofar, { before, after }, i) => padOrCrop(ops, sofar, 2 + i, before, after, fill), x);
}

/** Every window of an input that is already padded, as one view: [batch, channels, ...places, ...kernel]. */
export function windowsOf(ops: Ops, x: Node, slides: readonly Slide[]): Node {
  const places = slides.map((slide, i) => Math.floor((x.shape[2 + i] - spanOf(slide)) / slide.stride) + 1);
  const kernel = slides.map(({ size }) => size);
  check(
    places.every((count) => count > 0),
    `a kernel of ${formatShape(kernel)} is larger than the padded input ${formatShape(x.shape)}`,
  );
  const shape = [...x.shape.slice(0, 2), ...places, ...kernel];
  const sliding = slides.map(({ stride, dilation }, i) => ({
    offset: 0,
    steps: along(shape.length, 2 + i, stride).steps.with(2 + slides.length + i, dilation),
  }));
  return ops.view(x, { shape, coordinates: [along(shape.length, 0), along(shape.length, 1), ...sliding] });
}

/** Wide windows are folded from blocks of this many elements, which they share. */
const BLOCK = 8;
/** Blocks pay once each element lies in more windows than this. */
const MOST_OVERLAP = 4 * BLOCK;

const EACH: Slide = { size: 1, stride: 1, dilation: 1, before: 0, after: 0 };

/** Folds every window of an input that is already padded. Time grows with the logarithm of a window's size, and nothing is subtracted. */
export function foldWindows(ops: Ops, fn: Reducer, x: Node, slides: readonly Slide[]): Node {
  const windows = windowsOf(ops, x, slides);
  if (sizeOf(windows.shape) <= MOST_OVERLAP * sizeOf(x.shape)) return ops.reduce(fn, windows, slides.length);
  const i = leastBy(range(slides.length), (own) => slides[own].stride / slides[own].size);
  const axis = 2 + i;
  const { size, dilation } = slides[i];
  const width = Math.min(BLOCK, size);
  const rest = size % width;
  const onlyAlong = slides.map(() => EACH).with(i, { ...EACH, size: width, dilation });
  const blocks = ops.reduce(fn, windowsOf(ops, x, onlyAlong), slides.length);
  const fold = (source: Node, part: Partial<Slide>): Node =>
    ops.slice(foldWindows(ops, fn, source, slides.with(i, { ...slides[i], ...part })), axis, 0, windows.shape[axis]);
  const ofBlocks = fold(blocks, { size: (size - rest) / width, dilation: width * dilation });
  if (rest === 0) return ofBlocks;
  const start = (size - rest) * dilation;
  return ops.map(fn, ofBlocks, fold(ops.slice(x, axis, start, x.shape[axis] - start), { size: rest }));
}
