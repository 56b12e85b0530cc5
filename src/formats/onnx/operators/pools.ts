import { range } from "../../../base/lists.ts";
import { limitsOf, sizeOf } from "../../../base/tensor.ts";
import { identityOf, type Reducer } from "../../../graph/elementwise.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import type { Family, OperatorCall } from "../call.ts";
import { axesFrom, isNaNAt, positions, power } from "./common.ts";
import { foldWindows, padded, type Slide, slidesOver, spanOf, windowsOf } from "./windows.ts";

interface Pool {
  /** With the padding that the model states. */
  readonly stated: readonly Slide[];
  /** With the further padding that a last, partial window needs. */
  readonly slides: readonly Slide[];
}

function poolOf(call: OperatorCall): Pool {
  const x = call.input(0, 3);
  const stated = slidesOver(call, x, call.get("ints", "kernel_shape"));
  const roundsUp = call.flag("ceil_mode");
  const slides = stated.map((slide, i) => {
    const end = slide.before + x.shape[2 + i];
    const lastStart = Math.ceil((end + slide.after - spanOf(slide)) / slide.stride) * slide.stride;
    // No window may start in the trailing padding.
    return roundsUp && lastStart < end ? { ...slide, after: lastStart + spanOf(slide) - end } : slide;
  });
  return { stated, slides };
}

function pool(ops: Ops, fn: Reducer, x: Node, slides: readonly Slide[]): Node {
  const fill = ops.full(x.dtype, [], identityOf(fn, x.dtype));
  return foldWindows(ops, fn, padded(ops, x, slides, fill), slides);
}

export function averagePool(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0);
  const { stated, slides } = poolOf(call);
  const counted = call.flag("count_include_pad") ? stated : stated.map((slide) => ({ ...slide, before: 0, after: 0 }));
  const uncounted = slides.map((slide, i) => ({
    ...slide,
    before: slide.before - counted[i].before,
    after: slide.after - counted[i].after,
  }));
  const sums = pool(ops, "add", x, slides);
  if (uncounted.every(({ before, after }) => before + after === 0))
    return ops.div(sums, sizeOf(slides.map(({ size }) => size)));
  const ones = padded(ops, ops.full(x.dtype, [1, 1, ...x.shape.slice(2)], 1), counted, 1);
  return ops.div(sums, pool(ops, "add", ones, uncounted));
}

export function maxPool(ops: Ops, call: OperatorCall): Node[] {
  const x = call.input(0);
  const { slides } = poolOf(call);
  const columnMajor = call.flag("storage_order");
  const greatest = pool(ops, "max", x, slides);
  if (!call.outputs[1]) return [greatest];
  const order = columnMajor ? [0, 1, ...axesFrom(x, 2).reverse()] : range(x.shape.length);
  const numbered = ops.reshape(
    positions(ops, [sizeOf(x.shape)], 0),
    order.map((axis) => x.shape[axis]),
  );
  const none = Number(limitsOf("int32")[1]);
  const indices = windowsOf(ops, padded(ops, ops.transpose(numbered, order), slides, none), slides);
  const values = windowsOf(ops, padded(ops, x, slides, 0), slides);
  const equal = ops.apply("eq", values, ops.reshape(greatest, [...greatest.shape, ...slides.map(() => 1)]));
  const candidates = ops.where(ops.apply("or", equal, isNaNAt(ops, values)), indices, none);
  return [greatest, ops.cast(ops.reduce("min", candidates, slides.length), "int64")];
}

function lpNorm(ops: Ops, call: OperatorCall, sum: (x: Node) => Node): Node {
  const p = call.count("p", 2);
  return power(ops, sum(power(ops, ops.apply("abs", call.input(0, 3)), p)), 1 / p);
}

export const pools: Family = {
  title: "Pooling",
  operators: {
    AveragePool: averagePool,
    MaxPool: maxPool,
    LpPool: (ops, call) => lpNorm(ops, call, (x) => pool(ops, "add", x, poolOf(call).slides)),
    GlobalAveragePool: (ops, call) => ops.mean(call.input(0), axesFrom(call.input(0), 2), true),
    GlobalMaxPool: (ops, call) => ops.reduceAxes("max", call.input(0), axesFrom(call.input(0), 2), true),
    GlobalLpPool: (ops, call) => lpNorm(ops, call, (x) => ops.reduceAxes("add", x, axesFrom(x, 2), true)),
  },
};
