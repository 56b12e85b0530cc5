// The transpose of a view, in views: a broadcast becomes a sum, a stride interleaves zeros, and windows overlap and add.
import { range } from "../../base/lists.ts";
import { type Shape, sizeOf, zeros } from "../../base/tensor.ts";
import {
  type Box,
  boxShape,
  dependsOn,
  flatIndex,
  forEachIndex,
  type IndexMap,
  image,
  rebase,
} from "../../graph/index-map.ts";
import { baseOf, mapOf, type Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";

/** A gradient that is zero outside `box`. */
export interface GradientPiece {
  readonly box: Box;
  readonly value: Node;
}

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

function runsBackwards(operands: readonly Node[], axis: number): boolean {
  const steps = operands.map((x) => flatIndex(mapOf(x), baseOf(x).shape).steps[axis]);
  return steps.some((step) => step < 0) && steps.every((step) => step <= 0);
}

/** Adds each element `i` of the factors' product to element `map(i)` of a tensor of zeros. */
export function pullBack(ops: Ops, source: Shape, map: IndexMap, factors: readonly Node[]): GradientPiece {
  const box = image(map);
  const axes = range(map.shape.length);
  const moving = axes.filter((axis) => dependsOn(map, axis));
  const repeating = axes.filter((axis) => !dependsOn(map, axis));
  const stepOf = (own: number, axis: number): number => map.coordinates[own].steps[axis];
  // For each axis of the source, the view's axes that move along it, longest step first.
  const groups = source.map((_, own) =>
    moving
      .filter((axis) => stepOf(own, axis) !== 0)
      .sort((a, b) => Math.abs(stepOf(own, b)) - Math.abs(stepOf(own, a))),
  );
  const sumOver = (kept: readonly number[]): Node => {
    const ordered = factors.map((factor) => ops.transpose(factor, [...kept, ...repeating]));
    // A scan's gradients lie in reverse order. A sum that keeps that order can take time and batch as one axis.
    const backwards = range(kept.length).filter((axis) => runsBackwards(ordered, axis));
    const flip = (x: Node): Node => backwards.reduce((sofar, axis) => ops.reverse(sofar, axis), x);
    const [a, b] = ordered.map(flip);
    return flip(b ? ops.contract(a, b, repeating.length) : ops.reduce("add", a, repeating.length));
  };
  if (groups.flat().length > moving.length) return { box, value: scattered(ops, map, moving, sumOver(moving)) };

  let value = sumOver(groups.flat());
  for (const [own, group] of groups.entries())
    value = joinAxes(
      ops,
      value,
      own,
      group.map((axis) => stepOf(own, axis)),
    );
  return { box, value };
}

/** Turns the axes from `first` on, which move by `steps` along one axis of the source, into that axis. */
function joinAxes(ops: Ops, given: Node, first: number, steps: readonly number[]): Node {
  if (steps.length === 0) return ops.reshape(given, given.shape.toSpliced(first, 0, 1));
  let x = steps.reduce((sofar, step, i) => (step < 0 ? ops.reverse(sofar, first + i) : sofar), given);
  let inner = Math.abs(steps[steps.length - 1]);
  for (let i = steps.length - 2; i >= 0; i--) {
    const outer = Math.abs(steps[i]);
    const common = gcd(outer, inner);
    x = ops.overlapAdd(dilated(ops, x, first + i + 1, inner / common), first + i, outer / common);
    inner = common;
  }
  return dilated(ops, x, first, inner);
}

function dilated(ops: Ops, x: Node, axis: number, step: number): Node {
  return step === 1 ? x : ops.overlapAdd(ops.reshape(x, x.shape.toSpliced(axis + 1, 0, 1)), axis, step);
}

/** The slow way, for a view with an axis that moves along two of its source's, as a diagonal does. */
function scattered(ops: Ops, map: IndexMap, moving: readonly number[], values: Node): Node {
  const box = image(map);
  const shape = boxShape(box);
  const origin = box.map(([start]) => start);
  const { offset, steps } = flatIndex(rebase(map, origin), shape);
  const index = zeros("int32", [sizeOf(values.shape)]);
  forEachIndex(values.shape, [{ offset, steps: moving.map((axis) => steps[axis]) }], ([target], i) => {
    index.data[i] = target;
  });
  const empty = ops.full(values.dtype, [sizeOf(shape)], 0);
  return ops.reshape(ops.scatter("add", empty, ops.literal(index), ops.reshape(values, index.dims)), shape);
}
