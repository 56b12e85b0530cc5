// How operators treat a selection. Most run as usual on the whole tensor, and only say where the masked axis goes.
import { range } from "../../../../base/lists.ts";
import type { Node } from "../../../../graph/node.ts";
import type { Ops } from "../../../../graph/ops.ts";
import { axesIn, type OperatorCall } from "../../call.ts";
import type { OnnxValue } from "../../element-types.ts";
import { compacted, countOf, extentsOf, filled, isSelected, ranksOf, refuseLength, selected } from "../../selection.ts";
import { activations } from "../activations.ts";
import { arithmetic } from "../arithmetic.ts";
import { vector } from "../common.ts";
import { convolutions } from "../convolutions.ts";
import { nonZero } from "../masks.ts";
import { pools } from "../pools.ts";
import { gather, gatherElements, gatherNd, scatterElements, scatterNd } from "./indexing.ts";
import { concat, expanded, reshaped, slice, wantedShape } from "./layout.ts";
import { argExtreme, batched, beforeAxis, mean, product, reduction, running, softmax, topK } from "./reductions.ts";
import {
  elementwise,
  isMask,
  type LowerWhole,
  like,
  rankOf,
  type SelectionRule,
  shapeOf,
  subject,
  unsupported,
} from "./rule.ts";

const lengthsOf = (ops: Ops, x: OnnxValue): Node[] =>
  shapeOf(x).map((extent) => (isMask(extent) ? countOf(ops, extent) : ops.full("int64", [], extent)));

const sharing = (names: readonly string[], rule: SelectionRule): Record<string, SelectionRule> =>
  Object.fromEntries(names.map((name) => [name, rule]));

const RULES: Readonly<Record<string, SelectionRule>> = {
  ...sharing(Object.keys({ ...arithmetic.operators, ...activations.operators }), elementwise),
  CastLike: (_, call, whole) => ({ ...whole()[0], selection: call.value(0).selection }),

  Shape: (ops, call) => {
    const lengths = lengthsOf(ops, call.value(0)).slice(call.int("start", 0), call.find("int", "end"));
    return { node: lengths.length > 0 ? ops.stack(lengths, 0) : vector(ops, "int64", []) };
  },
  Size: (ops, call) => ({ node: lengthsOf(ops, call.value(0)).reduce((a, b) => ops.mul(a, b)) }),
  ConstantOfShape: (ops, call, whole) => expanded(ops, whole([vector(ops, "int64", [])])[0], wantedShape(ops, call, 0)),
  Expand: (ops, call) => expanded(ops, call.value(0), wantedShape(ops, call, 1)),
  Range: (ops, call) => {
    const [mask] = wantedShape(ops, call, 1);
    if (!isMask(mask) || call.integer(0, "start") !== 0 || call.integer(2, "delta") !== 1) return unsupported();
    return selected({ node: ops.cast(ranksOf(ops, mask), call.input(1).dtype) }, 0, mask);
  },

  Reshape: (ops, call) => {
    const own = shapeOf(call.value(0));
    const keepsZero = call.flag("allowzero");
    const wanted = wantedShape(ops, call, 1).map((extent, i) => (extent === 0 && !keepsZero ? (own[i] ?? 0) : extent));
    return reshaped(ops, call.value(0), wanted);
  },
  Flatten: (ops, call, whole) => {
    const x = subject(call);
    const given = call.int("axis", 1);
    const inRows = x.selection.axis < (given < 0 ? given + rankOf(x) : given);
    return reshaped(ops, x, whole()[0].node.shape.with(inRows ? 0 : 1, -1));
  },
  Transpose: (_, call, whole) => {
    const x = subject(call);
    const order = axesIn(rankOf(x), call.get("ints", "perm", range(rankOf(x)).reverse()));
    return like(x, whole(), order.indexOf(x.selection.axis));
  },
  Squeeze: (ops, call) => {
    const x = subject(call);
    const own = shapeOf(x);
    const listed = call.list(1, "axes");
    const axes = listed?.length ? axesIn(own.length, listed) : range(own.length).filter((axis) => own[axis] === 1);
    const kept = own.filter((_, axis) => !axes.includes(axis));
    return reshaped(ops, x, kept);
  },
  Unsqueeze: (_, call, whole) => {
    const x = subject(call);
    const results = whole();
    const added = axesIn(rankOf(results[0]), call.requiredList(1, "axes"));
    return like(x, results, range(rankOf(results[0])).filter((axis) => !added.includes(axis))[x.selection.axis]);
  },
  Split: (_, call, whole) => {
    const x = subject(call);
    return call.axis(x.node, 0) === x.selection.axis ? unsupported() : like(x, whole());
  },
  Slice: slice,
  Concat: concat,

  NonZero: (ops, call) => nonZero(ops, filled(ops, compacted(ops, subject(call)), 0)),
  Gather: gather,
  GatherElements: gatherElements,
  GatherND: gatherNd,
  ScatterElements: scatterElements,
  ScatterND: scatterNd,

  ...sharing(["ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2", "ReduceLogSum"], reduction("add")),
  ...sharing(["ReduceMax", "ReduceLogSumExp"], reduction("max")),
  ReduceMin: reduction("min"),
  ReduceProd: reduction("mul"),
  ReduceMean: mean,
  ArgMax: argExtreme("max"),
  ArgMin: argExtreme("min"),
  TopK: topK,
  ...sharing(["Softmax", "LogSoftmax"], softmax),
  CumSum: running("add"),
  CumProd: running("mul"),

  MatMul: (ops, call, whole) => {
    const [left, right] = [rankOf(call.value(0)), rankOf(call.value(1))];
    const outer = (side: number, axis: number, rank: number): number => (side === 0 ? axis : Math.min(axis, rank - 1));
    return product(ops, call, whole, [left - 1, Math.max(right - 2, 0)], outer);
  },
  Gemm: (ops, call, whole) =>
    product(ops, call, whole, [call.flag("transA") ? 0 : 1, call.flag("transB") ? 1 : 0], (side) => side),
  ...sharing(["LayerNormalization", "RMSNormalization"], beforeAxis),
  ...sharing(Object.keys({ ...convolutions.operators, ...pools.operators }), batched),
  ...sharing(["BatchNormalization", "GroupNormalization", "InstanceNormalization"], batched),
};

/** The inputs through which a mask's count can become an extent. */
const SHAPE_INPUTS: ReadonlyMap<string, readonly number[]> = new Map([
  ["ConstantOfShape", [0]],
  ["Expand", [1]],
  ["Range", [1]],
  ["Reshape", [1]],
  ["ScatterElements", [2]],
  ["Slice", [1, 2]],
]);

export function meetsSelection(ops: Ops, operator: string, call: OperatorCall): boolean {
  const holdsCount = (index: number): boolean =>
    (call.values[index] && extentsOf(ops, call.input(index))?.some(isMask)) ?? false;
  return call.values.some(isSelected) || (SHAPE_INPUTS.get(operator)?.some(holdsCount) ?? false);
}

export function lowerSelected(ops: Ops, operator: string, call: OperatorCall, whole: LowerWhole): OnnxValue[] {
  if (!Object.hasOwn(RULES, operator)) refuseLength("it cannot take a tensor whose length depends on data");
  return [RULES[operator](ops, call, whole)].flat();
}
