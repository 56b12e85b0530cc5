// The graphs of the parts of a transformer decoder.
import type { Machine } from "../../base/machine.ts";
import type { DType, Shape } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { groupedProduct } from "../../passes/precision/groups.ts";
import {
  BIN,
  BLOCK,
  groupOf,
  isInteger,
  type LinearName,
  linearOf,
  type NetworkPlan,
  type NormName,
  type WeightName,
} from "./plan.ts";

/** A sum is taken in order, so a long one is first cut into this many, which run side by side. */
const PARTIAL_SUMS = 16;

/** One graph in the making. */
export interface Scope {
  readonly ops: Ops;
  readonly plan: NetworkPlan;
  readonly machine: Machine;
  /** The current layer's. */
  weight(name: WeightName, shape: Shape, dtype?: DType): Node;
  /** Is shown the input of each product. */
  observe(name: LinearName, x: Node): void;
}

function partialSums(x: Node, ops: Ops): Node {
  const rest = x.shape.slice(0, -1);
  const length = x.shape[x.shape.length - 1];
  if (length % PARTIAL_SUMS !== 0) return x;
  return ops.reduceAxes("add", ops.reshape(x, [...rest, length / PARTIAL_SUMS, PARTIAL_SUMS]), [rest.length]);
}

export function norm({ ops, plan, weight }: Scope, name: NormName, x: Node): Node {
  const { family, width, epsilon } = plan.architecture;
  const mean = (terms: Node): Node => ops.div(ops.reduceAxes("add", partialSums(terms, ops), [1], true), width);
  const centred = family === "gpt2" ? ops.sub(x, mean(x)) : x;
  const scale = ops.div(1, ops.apply("sqrt", ops.add(mean(ops.mul(centred, centred)), epsilon)));
  const gained = ops.mul(ops.mul(centred, scale), weight(`${name}.gain`, [width]));
  return family === "gpt2" ? ops.add(gained, weight(`${name}.bias`, [width])) : gained;
}

function linear({ ops, plan, machine, weight, observe }: Scope, name: LinearName, x: Node): Node {
  const { columns, depth, biased } = linearOf(plan, name);
  const inFloats = (): Node => ops.matmul(x, ops.transpose(weight(`${name}.matrix`, [columns, depth]), [1, 0]));
  const inIntegers = (): Node => {
    const group = groupOf(depth);
    const even = ops.mul(ops.sub(x, weight(`${name}.centre`, [depth])), weight(`${name}.smoothQuantScale`, [depth]));
    const words = weight(`${name}.matrix`, [columns, depth / group, group / 4], "int32");
    return groupedProduct(even, words, weight(`${name}.scales`, [columns, depth / group]), machine, ops);
  };
  observe(name, x);
  const product = isInteger(plan.precision) ? inIntegers() : inFloats();
  return biased ? ops.add(product, weight(`${name}.bias`, [columns])) : product;
}

/** The queries, keys and values of rows, each as [heads, rows, channels]. `turns` are the rows' cosines and sines. */
export function project(scope: Scope, x: Node, turns: readonly Node[]): Node[] {
  const { ops, plan } = scope;
  const { heads, keyHeads, headWidth, rotations } = plan.architecture;
  const [rows] = x.shape;
  const all = ops.reshape(linear(scope, "attend", norm(scope, "attentionNorm", x)), [
    rows,
    heads + 2 * keyHeads,
    headWidth,
  ]);
  const part = (first: number, count: number): Node => ops.moveAxis(ops.slice(all, 1, first, count), 1, 0);
  const rotated = (given: Node): Node => {
    if (!rotations) return given;
    const [cosines, sines] = turns.map((turn) => ops.reshape(turn, [rows, 2, headWidth / 2]));
    const halves = ops.reshape(given, [given.shape[0], rows, 2, headWidth / 2]);
    return ops.reshape(ops.add(ops.mul(halves, cosines), ops.mul(ops.slice(halves, 2, 1, 2, -1), sines)), given.shape);
  };
  return [
    ops.mul(rotated(part(0, heads)), headWidth ** -0.5),
    rotated(part(heads, keyHeads)),
    part(heads + keyHeads, keyHeads),
  ];
}

/**
 * Attends to a cache of [heads, positions, channels], a block at a time, with a running softmax. A block that lies
 * past a row's position changes nothing for that row, not by one bit: so the scan can stop at any block after it.
 */
export function attend(ops: Ops, queries: Node, keys: Node, values: Node, positions: Node): Node {
  const [keyHeads, capacity, channels] = keys.shape;
  const [heads, rows] = queries.shape;
  const blocks = capacity / BLOCK;
  const inBlocks = (cache: Node): Node => ops.moveAxis(ops.reshape(cache, [keyHeads, blocks, BLOCK, channels]), 1, 0);
  const shape = [keyHeads, heads / keyHeads, rows];
  const grouped = ops.reshape(queries, [...shape, channels]);
  const places = ops.reshape(ops.iota("float32", [capacity], 0), [blocks, BLOCK]);
  const initial = [
    ops.full("float32", [...shape, 1], Number.NEGATIVE_INFINITY),
    ops.full("float32", [...shape, PARTIAL_SUMS], 0),
    ops.full("float32", [...shape, channels], 0),
  ];
  const { states } = ops.scan(blocks, initial, [inBlocks(keys), inBlocks(values), places], (now) => {
    const [peak, mass, sum] = now.states;
    const [key, value, place] = now.rows;
    const visible = ops.apply("le", place, ops.reshape(positions, [rows, 1]));
    const products = ops.einsum(grouped, [..."hgrc"], key, [..."hpc"], [..."hgrp"]);
    const scores = ops.where(visible, products, Number.NEGATIVE_INFINITY);
    const higher = ops.apply("max", peak, ops.reduceAxes("max", scores, [3], true));
    const [decay, weights] = [peak, scores].map((x) => ops.apply("exp", ops.sub(x, higher)));
    const added = ops.einsum(weights, [..."hgrp"], value, [..."hpc"], [..."hgrc"]);
    return {
      states: [higher, ops.add(ops.mul(mass, decay), partialSums(weights, ops)), ops.add(ops.mul(sum, decay), added)],
      rows: [],
    };
  });
  const attended = ops.mul(states[2], ops.div(1, ops.reduceAxes("add", states[1], [3], true)));
  return ops.reshape(ops.moveAxis(attended, 2, 0), [rows, heads * channels]);
}

export const mix = (scope: Scope, x: Node, attended: readonly Node[]): Node =>
  scope.ops.add(x, linear(scope, "mix", scope.ops.concat(attended, 1)));

function activate({ ops, plan }: Scope, x: Node): Node {
  switch (plan.architecture.activation) {
    case "relu":
      return ops.apply("max", x, 0);
    case "silu":
      return ops.mul(x, ops.apply("sigmoid", x));
    case "gelu":
      return ops.mul(ops.mul(x, 0.5), ops.add(ops.apply("erf", ops.mul(x, Math.SQRT1_2)), 1));
    case "geluTanh": {
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      const slope = 2 * Math.sqrt(2 / Math.PI);
      return ops.mul(x, ops.apply("sigmoid", ops.mul(x, ops.add(ops.mul(ops.mul(x, x), 0.044715 * slope), slope))));
    }
  }
}

export function feedForward(scope: Scope, x: Node): Node {
  const { ops, plan } = scope;
  const normed = norm(scope, "feedForwardNorm", x);
  const up = linear(scope, "up", normed);
  const gated = plan.architecture.family === "llama";
  const hidden = gated ? ops.mul(activate(scope, linear(scope, "gate", normed)), up) : activate(scope, up);
  return ops.add(x, linear(scope, "down", hidden));
}

/** The logits of rows, and for each bin their peak, and their mass: the sum of `exp(sharpness · (logit - peak of all))`. */
export function score(scope: Scope, x: Node, sharpness: Node): Node[] {
  const { ops } = scope;
  const logits = linear(scope, "head", norm(scope, "finalNorm", x));
  const [rows, columns] = logits.shape;
  const binned = ops.reshape(logits, [rows, BIN, columns / BIN]);
  const peaks = ops.reduceAxes("max", binned, [1], true);
  const below = ops.sub(binned, ops.reduceAxes("max", peaks, [2], true));
  const masses = ops.reduceAxes("add", ops.apply("exp", ops.mul(below, sharpness)), [1]);
  return [logits, ops.reshape(peaks, masses.shape), masses];
}
