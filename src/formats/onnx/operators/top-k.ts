// TopK, which is also how PyTorch exports sorts, medians and quantiles.
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import type { OperatorCall } from "../call.ts";
import { takeAlong } from "./indexing.ts";

export function topK(ops: Ops, call: OperatorCall): Node[] {
  call.ignore("sorted");
  const x = call.input(0);
  const axis = call.axis(x, -1);
  const count = call.optional(1) ? call.integer(1, "K") : call.int("k");
  check(count >= 0 && count <= x.shape[axis], `it cannot take ${count} elements from an axis of ${x.shape[axis]}`);
  const best = ops.argsort(x, axis, { descending: call.flag("largest", true), start: 0, count });
  return [takeAlong(ops, x, axis, best), ops.cast(best, "int64")];
}
