import { range } from "../../../base/lists.ts";
import { isFloat, sizeOf } from "../../../base/tensor.ts";
import { identityOf, type Reducer } from "../../../graph/elementwise.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import { axesIn, axisIn, type Family, type Lowering, type OperatorCall } from "../call.ts";
import { axesFrom, isNaNAt, positions } from "./common.ts";
import { logarithm, logSumExp } from "./logarithms.ts";
import { topK } from "./top-k.ts";

/** Folds `axes`, which stay with extent 1. */
type Fold = (ops: Ops, x: Node, axes: readonly number[]) => Node;

const foldWith =
  (fn: Reducer): Fold =>
  (ops, x, axes) =>
    ops.reduceAxes(fn, x, axes, true);
const sum = foldWith("add");
export const normL1: Fold = (ops, x, axes) => sum(ops, ops.apply("abs", x), axes);
export const normL2: Fold = (ops, x, axes) => ops.apply("sqrt", sum(ops, ops.square(x), axes));
export const normMax: Fold = (ops, x, axes) => ops.reduceAxes("max", ops.apply("abs", x), axes, true);

/** Lets a fold that needs floats take integers too. */
const inFloats =
  (fold: Fold): Fold =>
  (ops, x, axes) =>
    ops.cast(fold(ops, isFloat(x.dtype) ? x : ops.cast(x, "float64"), axes), x.dtype);

function dropUnlessKept(ops: Ops, call: OperatorCall, folded: Node, axes: readonly number[]): Node {
  return call.flag("keepdims", true)
    ? folded
    : ops.reshape(
        folded,
        folded.shape.filter((_, axis) => !axes.includes(axis)),
      );
}

function reduction(fold: Fold): Lowering {
  return (ops, call) => {
    const x = call.input(0);
    const listed = call.list(1, "axes");
    const unlisted = call.flag("noop_with_empty_axes") ? [] : range(x.shape.length);
    const axes = listed?.length ? axesIn(x.shape.length, listed) : unlisted;
    return dropUnlessKept(ops, call, fold(ops, x, axes), axes);
  };
}

/** The index of the first (or last) extreme along `axis`, which stays with extent 1. As in NumPy, a NaN wins. */
export function indexOfExtreme(ops: Ops, fn: "max" | "min", x: Node, axis: number, last = false): Node {
  check(x.shape[axis] > 0, "it cannot find the least or greatest element of an empty axis");
  const equal = ops.apply("eq", x, ops.reduceAxes(fn, x, [axis], true));
  const wins = isFloat(x.dtype) ? ops.apply("or", equal, isNaNAt(ops, x)) : equal;
  const candidates = ops.where(wins, positions(ops, x.shape, axis), last ? 0 : x.shape[axis] - 1);
  return ops.reduceAxes(last ? "max" : "min", candidates, [axis], true);
}

function argExtreme(fn: "max" | "min"): Lowering {
  return (ops, call) => {
    const axis = call.axis(call.input(0), 0);
    const index = indexOfExtreme(ops, fn, call.input(0), axis, call.flag("select_last_index"));
    return dropUnlessKept(ops, call, ops.cast(index, "int64"), [axis]);
  };
}

/** Before opset 13, these operators treated all the axes from `axis` on as one. */
function softmaxAxes(call: OperatorCall): number[] {
  const x = call.input(0);
  return call.opset >= 13 ? [call.axis(x, -1)] : axesFrom(x, call.axis(x, Math.min(1, x.shape.length - 1)));
}

function running(fn: Reducer): Lowering {
  return (ops, call) => {
    const { shape, dtype } = call.input(0);
    const axis = axisIn(shape.length, call.integer(1, "axis"));
    const backwards = call.flag("reverse");
    const orient = (x: Node): Node => (backwards ? ops.reverse(x, axis) : x);
    const delayed = ops.pad(
      orient(call.input(0)),
      axis,
      Number(call.flag("exclusive")),
      0,
      ops.full(dtype, [], identityOf(fn, dtype)),
    );
    return orient(ops.cumulative(fn, ops.slice(delayed, axis, 0, shape[axis]), axis));
  };
}

export const reductions: Family = {
  title: "Reductions",
  operators: {
    ReduceSum: reduction(sum),
    ReduceProd: reduction(foldWith("mul")),
    ReduceMax: reduction(foldWith("max")),
    ReduceMin: reduction(foldWith("min")),
    ReduceMean: reduction((ops, x, axes) => ops.mean(x, axes, true)),
    ReduceSumSquare: reduction((ops, x, axes) => sum(ops, ops.square(x), axes)),
    ReduceL1: reduction(normL1),
    ReduceL2: reduction(inFloats(normL2)),
    ReduceLogSum: reduction(inFloats((ops, x, axes) => logarithm(ops, sum(ops, x, axes)))),
    ReduceLogSumExp: reduction(inFloats(logSumExp)),
    ArgMax: argExtreme("max"),
    ArgMin: argExtreme("min"),
    Softmax: (ops, call) => ops.softmax(call.input(0), softmaxAxes(call)),
    LogSoftmax: (ops, call) => {
      const x = call.input(0);
      const axes = softmaxAxes(call);
      const shifted = ops.sub(x, ops.reduceAxes("max", x, axes, true));
      return ops.sub(shifted, ops.apply("log", sum(ops, ops.apply("exp", shifted), axes)));
    },
    Hardmax: (ops, call) => {
      const x = call.input(0);
      const axes = softmaxAxes(call);
      const [axis] = axes;
      const rows = ops.reshape(x, x.shape.toSpliced(axis, axes.length, sizeOf(axes.map((each) => x.shape[each]))));
      const wins = ops.apply("eq", positions(ops, rows.shape, axis), indexOfExtreme(ops, "max", rows, axis));
      return ops.reshape(ops.cast(wins, x.dtype), x.shape);
    },
    CumSum: running("add"),
    CumProd: running("mul"),
    TopK: topK,
  },
  notes: {
    TopK: "NaN is the greatest value, and equal values keep their order. The result is sorted even with `sorted=0`.",
  },
};
