import { range, roundUp } from "../base/lists.ts";
import { type DType, rowMajorStrides, type Shape, sizeOf } from "../base/tensor.ts";
import { type Affine, type IndexMap, substitute } from "../graph/index-map.ts";
import type { Constant, PackedFormat } from "../graph/packed-format.ts";
import type { Repeat } from "./ir.ts";

/** A range of session memory or of the weights. It gets its offset once all kernels are known. */
export interface Buffer {
  readonly dtype: DType;
  readonly size: number;
  /** What it holds, if it is a constant. */
  readonly constant?: Constant;
  /** It is among the weights, and whoever loads the program fills it. A matrix may lie in panels: see `panels.ts`. */
  readonly given?: { readonly paneled?: boolean; readonly packedFormat?: PackedFormat };
  /** How many scans enclose the kernels that write it. */
  readonly depth: number;
}

export const isWeights = ({ constant, given }: Buffer): boolean => constant !== undefined || given !== undefined;

/** Where the elements of a tensor lie: an affine function of its index, and of the step of each enclosing scan. */
export interface Placement extends Affine {
  readonly buffer: Buffer;
  readonly repeats: readonly (readonly [repeat: Repeat, step: number])[];
  /** It also moves by `step` times each of these int32 values. */
  readonly cursors?: readonly (readonly [word: Placement, step: number])[];
  /** A scan over it stops after as many steps as this int32 says: the caller knows that the others change no state. */
  readonly scanLimit?: Placement;
}

export const viewed = (placement: Placement, map: IndexMap): Placement => ({
  ...placement,
  ...substitute(placement, map),
});

/** The row of a tensor that a scan's current step is at. */
export function currentRow({ steps: [step, ...steps], ...placement }: Placement, repeat: Repeat): Placement {
  return { ...placement, steps, repeats: step === 0 ? placement.repeats : [...placement.repeats, [repeat, step]] };
}

/** Moved by `step` times what `word` holds at run time: by default, along the first axis. */
export const movedBy = (placement: Placement, word: Placement, step = placement.steps[0]): Placement => ({
  ...placement,
  cursors: [...(placement.cursors ?? []), [word, step]],
});

export interface Layout {
  readonly strides: readonly number[];
  readonly size: number;
  /** The axis that is contiguous, if its rows are padded to whole vectors. */
  readonly paddedAxis?: number;
}

export const denseLayout = (shape: Shape): Layout => ({ strides: rowMajorStrides(shape), size: sizeOf(shape) });

/** Rows this many elements apart fall into few cache sets. */
const CONFLICTING_STRIDE = 256;
/** Padding may more than double a tensor only up to this many elements. */
const SMALL_TENSOR = 4096;

/** The layouts worth trying: each axis in turn contiguous, padded or not. `outermost` goes first where it can. */
export function candidateLayouts(shape: Shape, lanes: number, outermost = 0): Layout[] {
  const axes = range(shape.length).sort((a, b) => Number(b === outermost) - Number(a === outermost));
  const layouts = range(shape.length)
    .filter((axis) => shape[axis] > 1)
    .reverse()
    .flatMap((inner): Layout[] => {
      const order = [...axes.filter((axis) => axis !== inner), inner];
      const withRows = (length: number): Layout => {
        const extents = order.map((axis) => shape[axis]).with(-1, length);
        const strides = rowMajorStrides(extents);
        return { strides: shape.map((_, axis) => strides[order.indexOf(axis)]), size: sizeOf(extents) };
      };
      const whole = roundUp(shape[inner], lanes);
      const conflicts = whole % CONFLICTING_STRIDE === 0 && sizeOf(shape) > shape[inner];
      const dense = withRows(shape[inner]);
      const padded = { ...withRows(conflicts ? whole + lanes : whole), paddedAxis: inner };
      if (conflicts || padded.size === dense.size) return [padded];
      return padded.size <= Math.max(2 * dense.size, SMALL_TENSOR) ? [padded, dense] : [dense];
    });
  return layouts.length > 0 ? layouts : [denseLayout(shape)];
}
