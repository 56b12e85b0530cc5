import { range, total } from "../../../base/lists.ts";
import { formatShape, sizeOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import { broadcastShape, type Operand, type Ops } from "../../../graph/ops.ts";
import { check, checkedShape } from "../../checks.ts";
import { axesIn, axisIn, type Family, type OperatorCall } from "../call.ts";
import { addAxis, padOrCrop } from "./common.ts";

function reshape(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0);
  const keepsZero = call.flag("allowzero");
  const wanted = call
    .requiredList(1, "shape")
    .map((extent, axis) => (extent === 0 && !keepsZero ? (x.shape[axis] ?? 0) : extent));
  const open = wanted.indexOf(-1);
  if (open < 0) return ops.reshape(x, checkedShape(wanted));
  const inferred = sizeOf(x.shape) / sizeOf(checkedShape(wanted.with(open, 1)));
  check(Number.isInteger(inferred), `cannot reshape ${formatShape(x.shape)} to ${formatShape(wanted)}`);
  return ops.reshape(x, wanted.with(open, inferred));
}

function slice(ops: Ops, call: OperatorCall): Node {
  const [starts, ends] = [call.requiredList(1, "starts"), call.requiredList(2, "ends")];
  const axes = axesIn(call.input(0).shape.length, call.list(3, "axes") ?? range(starts.length));
  const steps = call.list(4, "steps") ?? starts.map(() => 1);
  check(
    [ends, axes, steps].every(({ length }) => length === starts.length),
    "starts, ends, axes and steps differ in length",
  );
  check(!steps.includes(0), "a step is 0");
  return axes.reduce((x, axis, i) => {
    const extent = x.shape[axis];
    const step = steps[i];
    const clip = (index: number, least: number): number =>
      Math.min(Math.max(index < 0 ? index + extent : index, least), step > 0 ? extent : extent - 1);
    const [start, end] = [clip(starts[i], 0), clip(ends[i], step > 0 ? 0 : -1)];
    const count = Math.max(Math.ceil((end - start) / step), 0);
    return ops.slice(x, axis, start, count, count > 1 ? step : 1);
  }, call.input(0));
}

function split(ops: Ops, call: OperatorCall): Node[] {
  const x = call.input(0);
  const axis = call.axis(x, 0);
  const parts = call.outputs.length;
  const extent = x.shape[axis];
  const even = Math.ceil(extent / parts);
  const sizes = call.list(1, "split") ?? range(parts).map((i) => Math.max(Math.min(even, extent - i * even), 0));
  check(
    call.int("num_outputs", parts) === parts && sizes.length === parts,
    `it has ${parts} outputs, but splits its input into a different number of parts`,
  );
  return splitInto(ops, x, axis, sizes);
}

export function splitInto(ops: Ops, x: Node, axis: number, sizes: readonly number[]): Node[] {
  const extent = x.shape[axis];
  check(total(sizes) === extent, `parts of ${formatShape(sizes)} do not add up to the axis's ${extent}`);
  let end = 0;
  return sizes.map((size) => {
    end += size;
    return ops.slice(x, axis, end - size, size);
  });
}

/** Tiles an axis: 1 2 1 2. With `copiesAt` one axis further on, repeats each element instead: 1 1 2 2. */
function repeat(ops: Ops, x: Node, axis: number, times: number, copiesAt = axis): Node {
  const shape = checkedShape(x.shape.with(axis, x.shape[axis] * times));
  return ops.reshape(ops.broadcast(addAxis(ops, x, copiesAt), x.shape.toSpliced(copiesAt, 0, times)), shape);
}

export const repeatEach = (ops: Ops, x: Node, axis: number, times: number): Node =>
  repeat(ops, x, axis, times, axis + 1);

/** Pads by continuing `cycle`, which starts with `x`, in both directions. */
function padCyclically(ops: Ops, x: Node, axis: number, before: number, after: number, cycle: Node): Node {
  const period = cycle.shape[axis];
  const run = (from: number, count: number): Node => {
    const start = ((from % period) + period) % period;
    return ops.slice(repeat(ops, cycle, axis, Math.ceil((start + count) / period)), axis, start, count);
  };
  return ops.concat([run(-before, before), x, run(x.shape[axis], after)], axis);
}

type Border = (ops: Ops, x: Node, axis: number, before: number, after: number) => Node;

/** The modes of Pad that take their margins from the tensor itself. */
const BORDERS: Readonly<Record<string, Border>> = {
  edge: (ops, x, axis, before, after) => {
    const copies = (index: number, count: number): Node => ops.slice(x, axis, index, count, 0);
    return ops.concat([copies(0, before), x, copies(x.shape[axis] - 1, after)], axis);
  },
  wrap: (ops, x, axis, before, after) => padCyclically(ops, x, axis, before, after, x),
  reflect: (ops, x, axis, before, after) => {
    const wayBack = ops.slice(ops.reverse(x, axis), axis, 1, Math.max(x.shape[axis] - 2, 0));
    return padCyclically(ops, x, axis, before, after, ops.concat([x, wayBack], axis));
  },
};

function pad(ops: Ops, call: OperatorCall): Node {
  const { shape, dtype } = call.input(0);
  const axes = axesIn(shape.length, call.list(3, "axes") ?? range(shape.length));
  const pads = call.requiredList(1, "pads");
  check(pads.length === 2 * axes.length, `it needs ${2 * axes.length} pads, not ${pads.length}`);
  const border = call.choice<Border | undefined>("mode", { constant: undefined, ...BORDERS });
  const given = call.optional(2);
  const fill: Operand =
    given && sizeOf(given.shape) > 0
      ? ops.reshape(given, [])
      : ops.cast(ops.full("float32", [], call.float("value", 0)), dtype);
  return axes.reduce((x, axis, i) => {
    const before = pads[i];
    const after = pads[axes.length + i];
    if (!border || Math.max(before, after) <= 0) return padOrCrop(ops, x, axis, before, after, fill);
    const cropped = padOrCrop(ops, x, axis, Math.min(before, 0), Math.min(after, 0), fill);
    check(cropped.shape[axis] > 0, "an empty axis has no border to repeat");
    checkedShape(x.shape.with(axis, x.shape[axis] + before + after));
    return border(ops, cropped, axis, Math.max(before, 0), Math.max(after, 0));
  }, call.input(0));
}

/** Where the channel, block row and block column stand among the three axes that the depth splits into. */
const BLOCK_ORDERS = { DCR: [3, 1, 2], CRD: [1, 2, 3] };

export const layout: Family = {
  title: "Shape and layout",
  operators: {
    Reshape: reshape,
    Flatten: (ops, call) => {
      const x = call.input(0);
      const given = call.int("axis", 1);
      const axis = given === x.shape.length ? given : axisIn(x.shape.length, given);
      return ops.reshape(x, [sizeOf(x.shape.slice(0, axis)), sizeOf(x.shape.slice(axis))]);
    },
    Squeeze: (ops, call) => {
      const x = call.input(0);
      const listed = call.list(1, "axes");
      if (!listed?.length) return ops.squeeze(x);
      const axes = axesIn(x.shape.length, listed);
      return ops.reshape(
        x,
        x.shape.filter((_, axis) => !axes.includes(axis)),
      );
    },
    Unsqueeze: (ops, call) => {
      const x = call.input(0);
      const listed = call.requiredList(1, "axes");
      const axes = axesIn(x.shape.length + listed.length, listed).sort((a, b) => a - b);
      return ops.reshape(
        x,
        axes.reduce((shape, axis) => checkedShape(shape.toSpliced(axis, 0, 1)), x.shape),
      );
    },
    Transpose: (ops, call) => {
      const x = call.input(0);
      return ops.transpose(x, axesIn(x.shape.length, call.get("ints", "perm", range(x.shape.length).reverse())));
    },
    Concat: (ops, call) => ops.concat(call.variadic(call.input(0).shape.length), call.axis(call.input(0))),
    Split: split,
    Slice: slice,
    Expand: (ops, call) => {
      const x = call.input(0);
      return ops.broadcast(x, broadcastShape([x.shape, checkedShape(call.integers(1, "shape"))]));
    },
    Tile: (ops, call) => {
      const repeats = checkedShape(call.integers(1, "repeats"));
      return repeats.reduce(
        (x, times, axis) => repeat(ops, x, axis, times),
        call.input(0, repeats.length, repeats.length),
      );
    },
    Pad: pad,
    DepthToSpace: (ops, call) => {
      const x = call.input(0, 4, 4);
      const block = call.count("blocksize");
      const [batch, depth, height, width] = x.shape;
      const [channel, row, column] = call.choice("mode", BLOCK_ORDERS);
      const channels = depth / block ** 2;
      const blocks = ops.reshape(x, checkedShape([batch, block, block, block, height, width].with(channel, channels)));
      return ops.reshape(ops.transpose(blocks, [0, channel, 4, row, 5, column]), [
        batch,
        channels,
        height * block,
        width * block,
      ]);
    },
    SpaceToDepth: (ops, call) => {
      const x = call.input(0, 4, 4);
      const block = call.count("blocksize");
      const [batch, channels, height, width] = x.shape;
      const blocks = ops.reshape(x, checkedShape([batch, channels, height / block, block, width / block, block]));
      const depth = call.choice("mode", { DCR: [3, 5, 1], CRD: [1, 3, 5] });
      return ops.reshape(ops.transpose(blocks, [0, ...depth, 2, 4]), [
        batch,
        channels * block ** 2,
        height / block,
        width / block,
      ]);
    },
  },
  notes: { Transpose: "Accepts negative axes in `perm`, which PyTorch's older exporter can write." },
};
