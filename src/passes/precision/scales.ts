import { defined } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { Layer } from "./layers.ts";

/** Channels whose gains are all within this ratio are left as they are. */
const MAX_UNSCALED_RATIO = 2;
/** For a channel that no weight reads. */
const LEAST_GAIN = 1e-12;

/** The greatest magnitude along `axes`, which stay with extent 1. It is safe to divide by. */
export const largest = (x: Node, axes: readonly number[], ops: Ops): Node =>
  ops.apply("max", ops.reduceAxes("max", ops.apply("abs", x), axes, true), 1e-30);

/** What one level stands for. Levels beside an infinity mean nothing, not even a sign, so their step is NaN. */
export const stepFor = (magnitude: Node, top: number, ops: Ops): Node =>
  ops.where(ops.apply("lt", magnitude, Infinity), ops.mul(magnitude, 1 / top), Number.NaN);

/**
 * The equalization scale of each channel: the relative norm of its weights, up to 1, over the axes of its weights. Inputs are multiplied by this and
 * weights divided. Then every channel's weights keep their bits, and a row's step follows the channel with the greatest
 * effect, whatever the units and whichever channel grows.
 */
export function equalizationScales({ node, weights, channels }: Layer, ops: Ops): Node {
  const { axis } = defined(channels);
  const exact = ops.withoutBroadcast(weights);
  const axes = range(exact.shape.length);
  const relative = ops.div(exact, largest(exact, axes.slice(node.shape.length), ops));
  const norms = ops.apply("sqrt", ops.reduceAxes("add", ops.mul(relative, relative), axes.toSpliced(axis, 1), true));
  const gains = ops.apply("max", ops.div(norms, largest(norms, [axis], ops)), LEAST_GAIN);
  return ops.where(ops.apply("lt", ops.reduceAxes("min", gains, [axis], true), 1 / MAX_UNSCALED_RATIO), gains, 1);
}
