// How weights are rounded to integers: for the compiler, for training through the rounding, and for language models.
import { range } from "../../base/lists.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { largest } from "./scales.ts";
import type { PerWord } from "./words.ts";

/** `top` is the greatest level of a weight. A level is stored multiplied by `unit`. */
export const INTEGERS = {
  int16: { perWord: 2, top: 2 ** 15 - 1, unit: 1 },
  int8: { perWord: 4, top: 127, unit: 1 },
  int4: { perWord: 4, top: 7, unit: 16 },
} as const satisfies Record<string, { perWord: PerWord; top: number; unit: number }>;
export type Integers = keyof typeof INTEGERS;

const INT4_GROUP_WORDS = range(17).slice(4);
/** With 4 bits, it pays to clip the largest weight a little for the sake of finer steps. */
const INT4_CLIPPING = 1.05;

/** How many of a row's words share a scale. Only int4 has more than one scale to a row. */
export const groupWordsOf = (words: number, format: Integers): number =>
  (format === "int4" && INT4_GROUP_WORDS.findLast((size) => words % size === 0)) || words;

/** Symmetric absmax quantization: the stored level of `value`, in a group whose greatest magnitude is `absmax`. */
export const absmaxLevel = (value: number, absmax: number, format: Integers): number =>
  INTEGERS[format].unit * Math.round((value / absmax) * INTEGERS[format].top || 0);

/** What a stored level of 1 stands for. */
export const absmaxScale = (absmax: number, format: Integers): number =>
  absmax / INTEGERS[format].top / INTEGERS[format].unit;

/** Level times scale, as graph nodes, for values that change at run time. A group runs along `axes`. */
export function absmaxRounded(x: Node, axes: readonly number[], format: Integers, ops: Ops): Node {
  const step = ops.div(largest(x, axes, ops), INTEGERS[format].top);
  return ops.mul(ops.apply("round", ops.div(x, step)), step);
}

/**
 * Full-range quantization, for the small groups of language models. The largest weight takes the extra level below
 * zero, and the scale is fitted by least squares. Writes the levels in the order of `packWords`, and returns the scale.
 */
export function roundFullRange(
  column: Float32Array,
  start: number,
  count: number,
  format: "int8" | "int4",
  bytes: Int8Array,
): number {
  const { top, unit } = INTEGERS[format];
  const half = top + 1;
  let extreme = 0;
  for (let i = start; i < start + count; i++) if (Math.abs(column[i]) > Math.abs(extreme)) extreme = column[i];
  const perWeight = extreme === 0 ? 0 : (-half * (format === "int4" ? INT4_CLIPPING : 1)) / extreme;
  const length = count >> 2;
  let [products, squares] = [0, 0];
  for (let part = 0; part < 4; part++)
    for (let word = 0; word < length; word++) {
      const weight = column[start + part * length + word];
      const level = (Math.max(0, Math.min(half + top, (weight * perWeight + half + 0.5) | 0)) - half) * unit;
      bytes[start + 4 * word + part] = level;
      products += level * weight;
      squares += level * level;
    }
  return products / Math.max(1, squares);
}
