// The operators that make a selection.
import { range } from "../../../base/lists.ts";
import { rowMajorStrides, sizeOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import type { Family } from "../call.ts";
import type { OnnxValue } from "../element-types.ts";
import { maskOf, selected } from "../selection.ts";
import { peek } from "../static-values.ts";
import { table, vector } from "./common.ts";
import { take } from "./indexing.ts";

/** The entries of `axis` for which `condition` holds. If that is known, the result is a plain tensor. */
function compress(ops: Ops, x: OnnxValue, axis: number, condition: Node): OnnxValue {
  const known = peek(ops, condition)?.data;
  if (!known) return selected(x, axis, maskOf(ops, condition));
  const places = range(known.length).filter((i) => known[i]);
  return { ...x, node: take(ops, x.node, axis, vector(ops, "int32", places)) };
}

/** The coordinates of every element, of which those of the zeros do not count. */
export function nonZero(ops: Ops, x: Node): OnnxValue {
  const shape = x.shape.length > 0 ? x.shape : [1];
  const size = sizeOf(shape);
  const strides = rowMajorStrides(shape);
  const node = table(ops, "int64", [shape.length, size], (position) => {
    const axis = Math.floor(position / size);
    return Math.floor((position % size) / strides[axis]) % shape[axis];
  });
  return compress(ops, { node }, 1, ops.cast(x, "bool"));
}

export const masks: Family = {
  title: "Selection by a mask",
  operators: {
    NonZero: (ops, call) => nonZero(ops, call.input(0)),
    Compress: (ops, call) => {
      const flat = call.find("int", "axis") === undefined;
      const x = flat ? ops.reshape(call.input(0), [sizeOf(call.input(0).shape)]) : call.input(0);
      const axis = call.axis(x, 0);
      const length = Math.min(call.input(1, 1, 1).shape[0], x.shape[axis]);
      const covered = { ...call.value(0), node: ops.slice(x, axis, 0, length) };
      return compress(ops, covered, axis, ops.slice(call.input(1), 0, 0, length));
    },
  },
  notes: {
    Compress: "As `NonZero`.",
    NonZero:
      "Its length may depend on data inside a model, but not in an output. See [masks](#pytorchs-masks-and-lists).",
  },
};
