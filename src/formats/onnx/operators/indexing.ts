import { range } from "../../../base/lists.ts";
import { formatShape, isFloat, rowMajorStrides, type Shape, sizeOf } from "../../../base/tensor.ts";
import type { Reducer } from "../../../graph/elementwise.ts";
import { type Affine, along, forEachIndex, pickAxes } from "../../../graph/index-map.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, checkedShape, refuse } from "../../checks.ts";
import { axesIn, axisIn, type Family, type OperatorCall } from "../call.ts";
import { guardedIndex } from "../guard.ts";
import { numbersOf, peek } from "../static-values.ts";
import { addAxis, alongAxis, positions } from "./common.ts";
import { diagonals } from "./sources.ts";

/** A known index as an affine function of its own position, if it is one: a scalar, a range or a sliding window. */
function asAffine(ops: Ops, index: Node, extent: number): Affine | undefined {
  const known = isFloat(index.dtype) ? undefined : peek(ops, index);
  if (!known?.data.length) return undefined;
  const values = numbersOf(known).map((value) => {
    if (value < -extent || value >= extent) refuse(`index ${value} is outside an axis of ${extent} elements`);
    return value < 0 ? value + extent : value;
  });
  const steps = rowMajorStrides(index.shape).map((stride, axis) =>
    index.shape[axis] > 1 ? values[stride] - values[0] : 0,
  );
  const affine = { offset: values[0], steps };
  let fits = true;
  forEachIndex(index.shape, [affine], ([value], position) => {
    fits &&= value === values[position];
  });
  return fits ? affine : undefined;
}

/** NumPy's `take`: the axes of `index` replace `axis`. */
export function take(ops: Ops, x: Node, axis: number, index: Node): Node {
  const shape = checkedShape(x.shape.toSpliced(axis, 1, ...index.shape));
  const indexAxes = index.shape.map((_, i) => axis + i);
  const landing = x.shape.map((_, own) => (own < axis ? own : own + indexAxes.length - 1));
  const affine = asAffine(ops, index, x.shape[axis]);
  if (!affine) {
    const rows = ops.view(x, pickAxes([...shape, x.shape[axis]], landing.with(axis, shape.length)));
    return ops.gather(rows, ops.view(guardedIndex(ops, index), pickAxes(shape, indexAxes)));
  }
  const picked = { offset: affine.offset, steps: shape.map((_, i) => affine.steps[i - axis] ?? 0) };
  return ops.view(x, { shape, coordinates: landing.map((target) => along(shape.length, target)).with(axis, picked) });
}

function requireWithin(index: Shape, data: Shape, axis: number): void {
  if (index.length !== data.length || index.some((extent, other) => other !== axis && extent > data[other]))
    refuse(`indices of shape ${formatShape(index)} do not fit data of shape ${formatShape(data)}`);
}

/** NumPy's `take_along_axis`. */
export function takeAlong(ops: Ops, x: Node, axis: number, index: Node): Node {
  requireWithin(index.shape, x.shape, axis);
  const rank = x.shape.length;
  const rows = ops.view(x, pickAxes([...index.shape, x.shape[axis]], range(rank).with(axis, rank)));
  return ops.gather(rows, guardedIndex(ops, index));
}

/** The inverse of `takeAlong`. */
export function putAlong(ops: Ops, fn: Reducer | "replace", x: Node, axis: number, index: Node, updates: Node): Node {
  requireWithin(index.shape, x.shape, axis);
  // The indices may cover only a corner of the other axes. What lies beyond it passes through.
  const short = index.shape.findIndex((extent, other) => other !== axis && extent < x.shape[other]);
  if (short >= 0) {
    const covered = index.shape[short];
    const corner = putAlong(ops, fn, ops.slice(x, short, 0, covered), axis, index, updates);
    return ops.concat([corner, ops.slice(x, short, covered, x.shape[short] - covered)], short);
  }
  const last = x.shape.length - 1;
  const [data, where, what] = [x, guardedIndex(ops, index), updates].map((operand) =>
    ops.moveAxis(operand, axis, last),
  );
  return ops.moveAxis(ops.scatter(fn, data, where, what), last, axis);
}

/** Turns the coordinates along the last axis of `tuples` into row-major positions within `extents`. */
export function flatPositions(ops: Ops, tuples: Node, extents: Shape): Node {
  const last = tuples.shape.length - 1;
  check(
    extents.length > 0 && extents.length === tuples.shape[last],
    `indices of shape ${formatShape(tuples.shape)} do not fit the data`,
  );
  if (extents.length === 1) return ops.at(tuples, last, 0);
  // Looking each coordinate up checks it against its own axis, and resolves a negative one.
  const resolved = extents.map((extent, i) => take(ops, positions(ops, [extent], 0), 0, ops.at(tuples, last, i)));
  return resolved.reduce((sofar, coordinate, i) => ops.add(ops.mul(sofar, extents[i]), coordinate));
}

function gatherNd(ops: Ops, call: OperatorCall): Node {
  const [x, tuples] = [call.input(0, 1), call.input(1, 1)];
  const batchRank = axisIn(tuples.shape.length, call.int("batch_dims", 0));
  const end = batchRank + tuples.shape[tuples.shape.length - 1];
  const [batch, indexed, rest] = [x.shape.slice(0, batchRank), x.shape.slice(batchRank, end), x.shape.slice(end)];
  const flat = flatPositions(ops, tuples, indexed);
  if (batchRank === 0) return take(ops, ops.reshape(x, [sizeOf(indexed), ...rest]), 0, flat);
  const [batches, count] = [sizeOf(batch), sizeOf(flat.shape.slice(batchRank))];
  const index = ops.broadcast(ops.reshape(flat, [batches, count, 1]), [batches, count, sizeOf(rest)]);
  return ops.reshape(takeAlong(ops, ops.reshape(x, [batches, sizeOf(indexed), sizeOf(rest)]), 1, index), [
    ...flat.shape,
    ...rest,
  ]);
}

export const scatterReduction = (call: OperatorCall): Reducer | "replace" =>
  call.choice<Reducer | "replace">("reduction", { none: "replace", add: "add", mul: "mul", max: "max", min: "min" });

function scatterElements(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0);
  return putAlong(
    ops,
    scatterReduction(call),
    x,
    call.axis(x, 0),
    call.input(1),
    call.input(2, x.shape.length, x.shape.length),
  );
}

function scatterNd(ops: Ops, call: OperatorCall): Node {
  const [x, tuples] = [call.input(0, 1), call.input(1, 1)];
  const depth = tuples.shape[tuples.shape.length - 1];
  const indexed = x.shape.slice(0, depth);
  const width = sizeOf(x.shape.slice(depth));
  const flat = flatPositions(ops, tuples, indexed);
  const updates = ops.reshape(call.input(2), [sizeOf(flat.shape), width]);
  const index = ops.broadcast(alongAxis(ops, flat, 2, 0), updates.shape);
  return ops.reshape(
    putAlong(ops, scatterReduction(call), ops.reshape(x, [sizeOf(indexed), width]), 0, index, updates),
    x.shape,
  );
}

function tensorScatter(ops: Ops, call: OperatorCall): Node {
  const cache = call.input(0, 2);
  const rank = cache.shape.length;
  const axis = call.axis(cache, -2);
  const update = call.input(1, rank, rank);
  const starts = call.optional(2);
  const offsets = positions(ops, update.shape, axis, "int64");
  const index = starts ? ops.add(offsets, alongAxis(ops, starts, rank, 0)) : offsets;
  const wraps = call.choice("mode", { linear: false, circular: true });
  return putAlong(ops, "replace", cache, axis, wraps ? ops.apply("rem", index, cache.shape[axis]) : index, update);
}

function oneHot(ops: Ops, call: OperatorCall): Node {
  const given = ops.cast(call.input(0), "int64");
  const values = ops.reshape(call.input(2), [2]);
  const axis = axisIn(given.shape.length + 1, call.int("axis", -1));
  const depth = Math.trunc(call.numbers(1, "depth")[0]);
  const classes = positions(ops, checkedShape(given.shape.toSpliced(axis, 0, depth)), axis, "int64");
  const index = ops.where(ops.apply("lt", given, 0), ops.add(given, depth), given);
  return ops.where(ops.apply("eq", addAxis(ops, index, axis), classes), ops.at(values, 0, 1), ops.at(values, 0, 0));
}

export const indexing: Family = {
  title: "Indexing",
  operators: {
    Gather: (ops, call) => take(ops, call.input(0), call.axis(call.input(0), 0), call.input(1)),
    GatherElements: (ops, call) => takeAlong(ops, call.input(0), call.axis(call.input(0), 0), call.input(1)),
    GatherND: gatherNd,
    Scatter: scatterElements,
    ScatterElements: scatterElements,
    ScatterND: scatterNd,
    TensorScatter: tensorScatter,
    OneHot: oneHot,
    Trilu: (ops, call) => {
      const x = call.input(0, 2);
      const diagonal = diagonals(ops, x.shape.slice(-2));
      const k = call.optional(1);
      const edge = k ? ops.reshape(k, []) : 0;
      return ops.where(
        call.flag("upper", true) ? ops.apply("le", edge, diagonal) : ops.apply("le", diagonal, edge),
        x,
        0,
      );
    },
    ReverseSequence: (ops, call) => {
      const x = call.input(0, 2);
      const [time, batch] = axesIn(x.shape.length, [call.int("time_axis", 0), call.int("batch_axis", 1)]);
      const step = positions(ops, x.shape, time, "int64");
      const length = alongAxis(ops, call.input(1), x.shape.length, batch);
      return takeAlong(ops, x, time, ops.where(ops.apply("lt", step, length), ops.sub(ops.sub(length, 1), step), step));
    },
  },
};
