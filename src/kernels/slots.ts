// Storage for tensors whose layout is chosen by the first kernel that writes them.
import { type DType, type Shape, sizeOf } from "../base/tensor.ts";
import { type IndexMap, identityMap } from "../graph/index-map.ts";
import type { Repeat } from "./ir.ts";
import { candidateLayouts, denseLayout, type Layout, type Placement } from "./storage.ts";

/** Somewhere to put a tensor. The first kernel that writes to it settles its layout, unless that is given. */
export interface Slot {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly depth: number;
  /** The preferred outermost axis: the one along which separate kernels or steps fill it. */
  readonly outermost?: number;
  /** Each index of the first axis is to be contiguous. */
  readonly byRows?: boolean;
  home?: Home;
}

export interface Home {
  readonly placement: Placement;
  /** The contiguous axis, if its rows are padded to whole vectors. */
  readonly paddedAxis?: number;
}

/** The part of a slot that one kernel writes. */
export interface Target {
  readonly slot: Slot;
  /** From the kernel's index to the slot's. With `row`, the kernel's index is preceded by that scan's step. */
  readonly position: IndexMap;
  readonly row?: Repeat;
}

export const whole = (slot: Slot): Target => ({ slot, position: identityMap(slot.shape) });

export function homeFor(
  { dtype, depth }: Slot,
  layout: Layout,
  stored: DType = dtype === "bool" ? "int32" : dtype,
): Home {
  return {
    placement: { buffer: { dtype: stored, size: layout.size, depth }, offset: 0, steps: layout.strides, repeats: [] },
    paddedAxis: layout.paddedAxis,
  };
}

export function layoutsFor({ shape, outermost, byRows }: Slot, lanes: number): Layout[] {
  const layouts = candidateLayouts(shape, lanes, outermost);
  return byRows && shape[0] > 1 && sizeOf(shape) > shape[0] ? layouts.filter(({ strides }) => strides[0] > 1) : layouts;
}

/** A slot that the user reads or writes: dense, row-major, and of the type that the model declares. */
export function portSlot({ dtype, shape }: Pick<Slot, "dtype" | "shape">): Slot {
  const slot = { dtype, shape, depth: 0 };
  return { ...slot, home: homeFor(slot, denseLayout(shape), dtype) };
}
