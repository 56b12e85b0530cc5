import { formatShape, sizeOf, tensorOf } from "../base/tensor.ts";
import { check } from "../formats/checks.ts";
import { baseOf, mapOf, type Node } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { withoutGradient } from "../passes/gradient/elementwise.ts";
import type { LossSettings } from "./options.ts";

/** A loss on one sample. */
export interface Loss {
  /** How many targets a sample has. */
  readonly targets: number;
  /** Where each target is a class: how many there are. */
  readonly classes?: number;
  /** Each target is the probability of one event. */
  readonly binary?: boolean;
  /** The loss of each target, which are then averaged. */
  of(targets: Node): Node;
}

const isMap = (x: Node | undefined, fn: string): boolean => {
  const base = x && baseOf(x);
  return base?.op === "map" && base.fn === fn;
};

/** Takes the logits before a final softmax or sigmoid, since the logarithm of a rounded probability loses the gradient. */
function logitsOf(ops: Ops, y: Node): { logits: Node; binary: boolean } | undefined {
  const base = baseOf(y);
  const [first, second] = base.inputs;
  const behind = (x: Node): Node => ops.view(ops.view(baseOf(x).inputs[0], mapOf(x)), mapOf(y));
  if (isMap(base, "sigmoid")) return { logits: behind(base), binary: true };
  if (isMap(base, "mul") && isMap(first, "exp") && isMap(second, "div"))
    return { logits: behind(first), binary: false };
  const inner = base.op === "merge" ? logitsOf(ops, first) : undefined;
  return inner && { ...inner, logits: ops.view(ops.reshape(inner.logits, base.shape), mapOf(y)) };
}

function crossEntropy(ops: Ops, y: Node): Loss {
  const size = sizeOf(y.shape);
  const { logits, binary } = logitsOf(ops, y) ?? { logits: y, binary: size === 1 };
  if (binary) {
    const z = ops.reshape(logits, [size]);
    return { targets: size, binary, of: (targets) => ops.sub(ops.apply("softplus", z), ops.mul(targets, z)) };
  }
  const classes = y.shape.findLast((extent) => extent > 1) ?? 1;
  check(classes > 1, "cross-entropy needs a score for each class, but the output is one value of a softmax");
  const z = ops.reshape(logits, [size / classes, classes]);
  const shifted = ops.sub(z, withoutGradient(ops, ops.reduceAxes("max", z, [1], true)));
  const logSum = ops.apply("log", ops.reduceAxes("add", ops.apply("exp", shifted), [1]));
  return {
    targets: size / classes,
    classes,
    of(targets) {
      const isRight = ops.apply("eq", ops.iota("float32", z.shape, 1), ops.reshape(targets, [size / classes, 1]));
      return ops.sub(logSum, ops.reduceAxes("add", ops.where(isRight, shifted, 0), [1]));
    },
  };
}

function pinball(ops: Ops, y: Node, quantiles: readonly number[]): Loss {
  const count = quantiles.length;
  check(
    count === 1 || y.shape.findLast((extent) => extent > 1) === count,
    `the output has shape ${formatShape(y.shape)}, so its last axis cannot hold ${count} quantiles; list the level of each`,
  );
  const size = sizeOf(y.shape) / count;
  const levels = ops.literal(tensorOf("float32", [count], quantiles));
  return {
    targets: size,
    of(targets) {
      const miss = ops.sub(ops.reshape(targets, [size, 1]), ops.reshape(y, [size, count]));
      return ops.mean(ops.mul(miss, ops.where(ops.apply("lt", miss, 0), ops.sub(levels, 1), levels)), [1]);
    },
  };
}

export function lossOn(ops: Ops, y: Node, { loss, quantiles }: LossSettings): Loss {
  if (loss === "cross-entropy") return crossEntropy(ops, y);
  if (loss === "quantile") return pinball(ops, y, quantiles);
  return {
    targets: sizeOf(y.shape),
    of(targets) {
      const miss = ops.sub(ops.reshape(y, targets.shape), targets);
      return ops.mul(miss, miss);
    },
  };
}
