import { range } from "../../base/lists.ts";
import { sizeOf } from "../../base/tensor.ts";
import type { Constant } from "../../graph/halves.ts";
import { evaluate } from "../../graph/interpreter.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { type PerWord, stretchStarts } from "./words.ts";

const MAX_SUM = 2 ** 31 - 1;

/** The greatest size of a weight, and what it is multiplied by in its part of a word. */
export const INTEGERS = {
  int16: { perWord: 2, top: 2 ** 15 - 1, unit: 1 },
  int8: { perWord: 4, top: 127, unit: 1 },
  int4: { perWord: 4, top: 7, unit: 16 },
} as const satisfies Record<string, { perWord: PerWord; top: number; unit: number }>;
export type Integers = keyof typeof INTEGERS;

interface WeightLayout {
  readonly axis: number;
  readonly rank: number;
  readonly groupWords: number;
  readonly format: Integers;
  /** Of the inputs. */
  readonly topLevel: number;
  readonly name: string;
}

/** `words` has the groups as a new axis at `rank`; `scales` and the bytes' `sums` end with it. `rounded` is what they stand for. */
export function quantizeWeights(
  exact: Node,
  { axis, rank, groupWords, format, topLevel, name }: WeightLayout,
  ops: Ops,
): Record<"words" | "scales" | "sums" | "rounded", Node> {
  const count = exact.shape[axis];
  const { perWord, top, unit } = INTEGERS[format];
  const [wordCount, starts, bits] = [Math.ceil(count / perWord), stretchStarts(count, perWord), 32 / perWord];
  const channelsLast = ops.moveAxis(exact, axis, exact.shape.length - 1);
  const values = evaluate(channelsLast).data as Float32Array;
  const [outputs, taps, groups] = [
    sizeOf(exact.shape.slice(0, rank)),
    sizeOf(channelsLast.shape.slice(rank, -1)),
    wordCount / groupWords,
  ];
  const [words, scales, sums] = [
    new Int32Array(outputs * groups * taps * groupWords),
    new Float32Array(outputs * groups),
    new Int32Array(outputs * groups),
  ];
  const rounded = new Float32Array(values.length);

  const forEachWeight = (
    output: number,
    group: number,
    visit: (at: number, word: number, part: number) => void,
  ): void => {
    for (let channel = 0; channel < count; channel++) {
      const part = Math.floor(channel / wordCount);
      const word = channel - starts[part] - group * groupWords;
      if (word >= 0 && word < groupWords)
        for (let tap = 0; tap < taps; tap++)
          visit(
            (output * taps + tap) * count + channel,
            ((output * groups + group) * taps + tap) * groupWords + word,
            part,
          );
    }
  };
  for (const i of range(outputs * groups)) {
    const [output, group] = [Math.floor(i / groups), i % groups];
    let [most, all] = [0, 0];
    forEachWeight(output, group, (at) => {
      most = Math.max(most, Math.abs(values[at]));
      all += Math.abs(values[at]);
    });
    // Even with every input at its top level, and every weight rounded up, the sum must fit.
    if (format === "int16") most = Math.max(most, (top * all) / (MAX_SUM / topLevel - taps * count));
    scales[i] = most / top / unit;
    forEachWeight(output, group, (at, word, part) => {
      const level = unit * Math.round((values[at] / most) * top || 0);
      words[word] |= (level & (2 ** bits - 1)) << (bits * part);
      sums[i] += level;
      rounded[at] = level * scales[i];
    });
  }

  const grouped = [...exact.shape.slice(0, rank), groups];
  const wordDims = [...grouped, ...channelsLast.shape.slice(rank, -1), groupWords];
  const packed: Constant = {
    dtype: "int32",
    dims: wordDims,
    data: words,
    halving: format === "int4" ? "nibbles" : undefined,
  };
  return {
    words: ops.moveAxis(ops.parameter(name, packed), wordDims.length - 1, axis + 1),
    scales: ops.parameter(name, { dtype: "float32", dims: grouped, data: scales }),
    sums: ops.parameter(name, { dtype: "int32", dims: grouped, data: sums }),
    rounded: ops.moveAxis(
      ops.parameter(name, { dtype: "float32", dims: channelsLast.shape, data: rounded }),
      exact.shape.length - 1,
      axis,
    ),
  };
}
