import { range } from "../base/lists.ts";
import { rowMajorStrides, type Shape, sameShape, sizeOf } from "../base/tensor.ts";

/** `offset + Σ steps[axis] · index[axis]`. */
export interface Affine {
  readonly offset: number;
  readonly steps: readonly number[];
}

/**
 * Maps each index of `shape` to an index of a source tensor, with one affine coordinate per source axis.
 * Slices, transposes, broadcasts, split axes and sliding windows are all of this form, and so is any chain of them.
 */
export interface IndexMap {
  readonly shape: Shape;
  readonly coordinates: readonly Affine[];
}

/** The half-open range `[start, end)` of one axis. */
export type Interval = readonly [start: number, end: number];
/** A rectangular part of a tensor. */
export type Box = readonly Interval[];

/** `offset + step · index[axis]` over `rank` axes. An axis of -1 gives the constant `offset`. */
export function along(rank: number, axis: number, step = 1, offset = 0): Affine {
  return { offset, steps: range(rank).map((other) => (other === axis ? step : 0)) };
}

/** Source axis `i` follows axis `axes[i]` of `shape`, or stays at 0 where that is -1. */
export function pickAxes(shape: Shape, axes: readonly number[]): IndexMap {
  return { shape, coordinates: axes.map((axis) => along(shape.length, axis)) };
}

export const identityMap = (shape: Shape): IndexMap => pickAxes(shape, range(shape.length));

export function boxMap(box: Box): IndexMap {
  return { shape: boxShape(box), coordinates: box.map(([start], axis) => along(box.length, axis, 1, start)) };
}

/** Rewrites a function of the map's source index as a function of the map's own index. */
export function substitute(affine: Affine, map: IndexMap): Affine {
  let offset = affine.offset;
  const steps = map.shape.map(() => 0);
  map.coordinates.forEach((coordinate, source) => {
    offset += affine.steps[source] * coordinate.offset;
    map.shape.forEach((extent, axis) => {
      if (extent > 1) steps[axis] += affine.steps[source] * coordinate.steps[axis];
    });
  });
  return { offset, steps };
}

/** Looks through `outer`, then through `inner`. */
export function compose(inner: IndexMap, outer: IndexMap): IndexMap {
  return { shape: outer.shape, coordinates: inner.coordinates.map((coordinate) => substitute(coordinate, outer)) };
}

/** Appends axes that pass through unchanged. */
export function withTrailingAxes(map: IndexMap, extents: Shape): IndexMap {
  const shape = [...map.shape, ...extents];
  const kept = map.coordinates.map(({ offset, steps }) => ({ offset, steps: [...steps, ...extents.map(() => 0)] }));
  return { shape, coordinates: [...kept, ...extents.map((_, i) => along(shape.length, map.shape.length + i))] };
}

/** Prepends an axis that passes through unchanged. */
export function withLeadingAxis(map: IndexMap, extent: number): IndexMap {
  const kept = map.coordinates.map(({ offset, steps }) => ({ offset, steps: [0, ...steps] }));
  return { shape: [extent, ...map.shape], coordinates: [along(map.shape.length + 1, 0), ...kept] };
}

/** Where each index lands in a row-major source. */
export function flatIndex(map: IndexMap, source: Shape): Affine {
  return substitute({ offset: 0, steps: rowMajorStrides(source) }, map);
}

export function dependsOn(map: IndexMap, axis: number): boolean {
  return map.shape[axis] > 1 && map.coordinates.some(({ steps }) => steps[axis] !== 0);
}

export function isIdentity(map: IndexMap, source: Shape): boolean {
  const follows = (step: number, axis: number, own: number): boolean =>
    map.shape[axis] === 1 || step === (axis === own ? 1 : 0);
  return (
    sameShape(map.shape, source) &&
    map.coordinates.every(({ offset, steps }, own) => offset === 0 && steps.every((s, axis) => follows(s, axis, own)))
  );
}

/** The way back from a map that only reorders a source's axes, and adds others along which it does not vary. */
export function sectionOf(map: IndexMap, source: Shape): IndexMap | undefined {
  const axes = map.coordinates.map(({ steps }) => steps.indexOf(1));
  const reorders = mapKey(pickAxes(map.shape, axes)) === mapKey(map) && new Set(axes).size === axes.length;
  if (!reorders || axes.some((axis, own) => map.shape[axis] !== source[own])) return undefined;
  return pickAxes(
    source,
    map.shape.map((_, axis) => axes.indexOf(axis)),
  );
}

/** The inverse of a map that only reorders axes and adds ones of extent 1. */
export function inverseOf(map: IndexMap, source: Shape): IndexMap | undefined {
  return sizeOf(map.shape) === sizeOf(source) ? sectionOf(map, source) : undefined;
}

export function mapKey(map: IndexMap): string {
  return `${map.shape}:${map.coordinates.map(({ offset, steps }) => `${offset}+${steps}`).join(";")}`;
}

export const wholeBox = (shape: Shape): Box => shape.map((extent) => [0, extent]);
export const boxShape = (box: Box): number[] => box.map(([start, end]) => end - start);

/** The values that an affine function takes over a box, as the tightest interval. */
export function reach({ offset, steps }: Affine, box: Box): Interval {
  let [least, greatest] = [offset, offset];
  box.forEach((interval, axis) => {
    const first = steps[axis] * interval[0];
    const last = steps[axis] * (interval[1] - 1);
    least += Math.min(first, last);
    greatest += Math.max(first, last);
  });
  return [least, greatest + 1];
}

/** The smallest box of the source that holds all that `box` reads. */
export function image(map: IndexMap, box: Box = wholeBox(map.shape)): Box {
  return map.coordinates.map((coordinate) => reach(coordinate, box));
}

export const overlaps = (a: Box, b: Box): boolean => a.every(([start, end], i) => start < b[i][1] && b[i][0] < end);
export const contains = (a: Box, b: Box): boolean => a.every(([start, end], i) => start <= b[i][0] && b[i][1] <= end);

export function hull(a: Box, b: Box): Box {
  return a.map(([start, end], axis) => [Math.min(start, b[axis][0]), Math.max(end, b[axis][1])]);
}

/** The same map onto a source of which only the part from `origin` on is kept. */
export function rebase(map: IndexMap, origin: readonly number[]): IndexMap {
  const coordinates = map.coordinates.map(({ offset, steps }, axis) => ({ offset: offset - origin[axis], steps }));
  return { shape: map.shape, coordinates };
}

/**
 * Splits a row-major position into one coordinate per axis of `extents`.
 * Gives up where an index would carry from one coordinate into the next, since that is not affine.
 */
export function unflatten(position: Affine, domain: Shape, extents: Shape): Affine[] | undefined {
  const strides = rowMajorStrides(extents);
  const digitOf = (step: number): number => strides.findIndex((stride) => step % stride === 0);
  const digits = strides.map((stride, digit) => ({
    offset: Math.floor(position.offset / stride) % extents[digit],
    steps: position.steps.map((step) => (step !== 0 && digitOf(step) === digit ? step / stride : 0)),
  }));
  return contains(wholeBox(extents), image({ shape: domain, coordinates: digits })) ? digits : undefined;
}

/** Calls `visit` with the value of each affine function, for every index of `shape` in row-major order. */
export function forEachIndex(
  shape: Shape,
  functions: readonly Affine[],
  visit: (values: readonly number[], position: number) => void,
): void {
  if (shape.includes(0)) return;
  const values = functions.map(({ offset }) => offset);
  const index = shape.map(() => 0);
  for (let position = 0, axis = 0; axis >= 0; position++) {
    visit(values, position);
    for (axis = shape.length - 1; axis >= 0; axis--) {
      const wraps = ++index[axis] === shape[axis];
      const distance = wraps ? 1 - shape[axis] : 1;
      for (let i = 0; i < values.length; i++) values[i] += distance * functions[i].steps[axis];
      if (!wraps) break;
      index[axis] = 0;
    }
  }
}

/** The same map, into only that box of its source. */
export const within = (map: IndexMap, box: readonly Interval[]): IndexMap =>
  rebase(
    map,
    box.map(([start]) => start),
  );

/** How far each element of `shape`, in row-major order, lies from the first. */
export function offsetsOf(shape: Shape, steps: readonly number[]): Int32Array {
  const offsets = new Int32Array(sizeOf(shape));
  forEachIndex(shape, [{ offset: 0, steps }], (at, position) => {
    offsets[position] = at[0];
  });
  return offsets;
}
