// Loop nests: what one kernel computes, before it is scheduled.
import { range, unique } from "../base/lists.ts";
import type { Bytes } from "../base/machine.ts";
import { type DType, isFloat, rowMajorStrides, type Scalar, sizeOf } from "../base/tensor.ts";
import type { Elementwise, Reducer } from "../graph/elementwise.ts";
import type { PackedFormat } from "../graph/packed-format.ts";

/** One value of a nest's formula. Numbers in `args`, `factors` and `index` name earlier terms. */
export type NestTerm = {
  readonly dtype: DType;
  /** The fold in whose loop this is computed, counting from 1; 0 outside any. */
  readonly scope: number;
} & (
  | { readonly kind: "literal"; readonly value: Scalar }
  | { readonly kind: "read"; readonly operand: number; readonly offset: number }
  | { readonly kind: "apply"; readonly fn: Elementwise | "fma"; readonly args: readonly number[] }
  /** Folds one factor, or sums the product of two, over the axes of scope `inner`. */
  | {
      readonly kind: "fold";
      readonly fn: Reducer;
      readonly inner: number;
      readonly factors: readonly number[];
      /** The first factor is often exactly zero, and the second is finite. */
      readonly sparse: boolean;
      readonly bytes?: Bytes;
    }
  /** Reads at a checked run-time index along one more axis of the operand. */
  | {
      readonly kind: "pick";
      readonly operand: number;
      readonly index: number;
      readonly extent: number;
      readonly step: number;
      readonly failure: number;
    }
);

export type Fold = Extract<NestTerm, { kind: "fold" }>;

export interface NestOperand {
  /** As stored, which for bools may be int32. */
  readonly dtype: DType;
  /** Elements per step along each axis of the nest. */
  readonly steps: readonly number[];
  /** A constant, which the kernel gets in the very order in which it reads it. */
  readonly packed: boolean;
  /** It is packed already, in panels along the result's last axis. */
  readonly paneled?: boolean;
  readonly packedFormat?: PackedFormat;
}

export interface Axis {
  readonly extent: number;
  /** 0 for an axis of the result, else the scope that folds it away. */
  readonly scope: number;
}

/**
 * One kernel's work, without a schedule: for each index of the result, evaluate the last term and store it in
 * operand 0. It is plain data, so equal nests are found by comparing them, and share a function.
 */
export interface Nest {
  readonly axes: readonly Axis[];
  readonly operands: readonly NestOperand[];
  readonly terms: readonly NestTerm[];
  /** The result's rows are padded, so a vector that starts in a row may be stored whole. */
  readonly padded: boolean;
  /** A scan calls it at every step with the same weights. */
  readonly revisited: boolean;
  /** Each float sum takes its terms one by one, in order, so that its value does not depend on the schedule. */
  readonly ordered?: boolean;
}

export function nestKey(nest: Nest): string {
  return JSON.stringify(nest, (key, value) => (key !== "value" ? value : Object.is(value, -0) ? "-0" : `${value}`));
}

export const axesOf = (nest: Nest, scope: number): number[] =>
  range(nest.axes.length).filter((axis) => nest.axes[axis].scope === scope);
export const volume = (nest: Nest, axes: readonly number[]): number =>
  sizeOf(axes.map((axis) => nest.axes[axis].extent));
export const foldsOf = (nest: Nest): Fold[] => nest.terms.filter((term) => term.kind === "fold");
/** Whether a fold's terms must be taken one by one. */
export const isSequential = ({ ordered }: Nest, { fn, dtype }: Fold): boolean =>
  ordered === true && isFloat(dtype) && (fn === "add" || fn === "mul");
export const steppedAxes = (steps: readonly number[]): number[] =>
  range(steps.length).filter((axis) => steps[axis] !== 0);

/** The axes along which each term varies. */
export function dependences(nest: Nest): number[][] {
  const found: number[][] = [];
  for (const term of nest.terms) {
    const own = "operand" in term ? steppedAxes(nest.operands[term.operand].steps) : [];
    const used = term.kind === "apply" ? term.args : term.kind === "pick" ? [term.index] : [];
    const all = new Set([...own, ...used.flatMap((other) => found[other])]);
    found.push(term.kind === "fold" ? unique([0, term.scope]).flatMap((scope) => axesOf(nest, scope)) : [...all]);
  }
  return found;
}

/** Row-major steps over the axes that `steps` depends on. */
function denseSteps(extents: readonly number[], steps: readonly number[]): number[] {
  const strides = rowMajorStrides(extents.map((extent, axis) => (steps[axis] === 0 ? 1 : extent)));
  return strides.map((stride, axis) => (steps[axis] === 0 ? 0 : stride));
}

export interface Normalized {
  readonly nest: Nest;
  /** The given nest's axes, in the order in which the new one's packed operands are dense. */
  readonly order: readonly number[];
}

/**
 * Orders the axes as memory does, outermost first, and joins neighbours that all operands step through evenly.
 * Each scope keeps at least one axis. Its last is the one that a schedule may vectorize.
 */
export function normalize(nest: Nest): Normalized {
  const order = range(foldsOf(nest).length + 1).flatMap((scope) => {
    const stepOf = (axis: number): number =>
      Math.abs(nest.operands.find(({ steps, packed }) => !packed && steps[axis] !== 0)?.steps[axis] ?? 0);
    return axesOf(nest, scope)
      .filter((axis) => nest.axes[axis].extent > 1)
      .sort((a, b) => (nest.ordered && scope > 0 ? 0 : stepOf(b) - stepOf(a)));
  });
  const extents = order.map((axis) => nest.axes[axis].extent);
  const stepLists = nest.operands.map(({ steps, packed }) => {
    const ordered = order.map((axis) => steps[axis]);
    return packed ? denseSteps(extents, ordered) : ordered;
  });
  const joinsNext = (i: number): boolean =>
    nest.axes[order[i]].scope === nest.axes[order[i + 1]]?.scope &&
    stepLists.every((steps) => steps[i] === steps[i + 1] * extents[i + 1]);
  const ends = range(order.length).filter((i) => !joinsNext(i));
  const axes = ends.map((end, k) => ({
    extent: sizeOf(extents.slice((ends[k - 1] ?? -1) + 1, end + 1)),
    scope: nest.axes[order[end]].scope,
  }));
  const filler = axes[0]?.scope === 0 ? [] : [{ extent: 1, scope: 0 }];
  const operands = nest.operands.map((operand, i) => ({
    ...operand,
    steps: [...filler.map(() => 0), ...ends.map((end) => stepLists[i][end])],
  }));
  return { nest: { ...nest, axes: [...filler, ...axes], operands }, order };
}
