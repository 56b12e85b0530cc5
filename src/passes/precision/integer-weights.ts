import { range } from "../../base/lists.ts";
import { sizeOf } from "../../base/tensor.ts";
import { evaluate } from "../../graph/interpreter.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { Constant } from "../../graph/packed-format.ts";
import { absmaxLevel, absmaxScale, INTEGERS, type Integers } from "./rounding.ts";
import { partOffsets } from "./words.ts";

const MAX_SUM = 2 ** 31 - 1;

interface WeightLayout {
  /** How many of the axes are the result's. */
  readonly rank: number;
  readonly groupWords: number;
  readonly format: Integers;
  /** Of the inputs. */
  readonly topLevel: number;
  readonly name: string;
}

/**
 * `exact` has the result's axes, then any taps, then the channels. In all that comes back the channels' axis counts the
 * groups, and `words` has the words of a group after it. Taps share their `scales`, and each has its own `sums` of levels.
 */
export function quantizeWeights(
  exact: Node,
  { rank, groupWords, format, topLevel, name }: WeightLayout,
  ops: Ops,
): Record<"words" | "scales" | "sums", Node> {
  const rows = exact.shape.slice(0, -1);
  const count = exact.shape[exact.shape.length - 1];
  const { perWord, top } = INTEGERS[format];
  const wordCount = Math.ceil(count / perWord);
  const starts = partOffsets(count, perWord);
  const bits = 32 / perWord;
  const values = evaluate(exact).data as Float32Array;
  const outputs = sizeOf(rows.slice(0, rank));
  const taps = sizeOf(rows.slice(rank));
  const groups = wordCount / groupWords;
  const words = new Int32Array(outputs * taps * wordCount);
  const scales = new Float32Array(outputs * groups);
  const sums = new Int32Array(outputs * taps * groups);

  const forEachWeight = (
    row: number,
    group: number,
    visit: (value: number, word: number, part: number) => void,
  ): void => {
    for (let channel = 0; channel < count; channel++) {
      const part = Math.floor(channel / wordCount);
      const word = channel - starts[part];
      if (Math.floor(word / groupWords) === group) visit(values[row * count + channel], row * wordCount + word, part);
    }
  };
  for (const i of range(outputs * groups)) {
    const output = Math.floor(i / groups);
    const group = i % groups;
    const ownRows = range(taps).map((tap) => output * taps + tap);
    let most = 0;
    for (const row of ownRows) {
      let all = 0;
      forEachWeight(row, group, (value) => {
        most = Math.max(most, Math.abs(value));
        all += Math.abs(value);
      });
      // Even with every input at its top level, and every weight rounded up, the sum must fit.
      if (format === "int16") most = Math.max(most, (top * all) / (MAX_SUM / topLevel - count));
    }
    scales[i] = absmaxScale(most, format);
    for (const row of ownRows)
      forEachWeight(row, group, (value, word, part) => {
        const level = absmaxLevel(value, most, format);
        words[word] |= (level & (2 ** bits - 1)) << (bits * part);
        sums[row * groups + group] += level;
      });
  }

  const packed: Constant = {
    dtype: "int32",
    dims: [...rows, groups, groupWords],
    data: words,
    packedFormat: format === "int4" ? "nibbles" : undefined,
  };
  const scaleDims = [...rows.map((extent, axis) => (axis < rank ? extent : 1)), groups];
  return {
    words: ops.parameter(name, packed),
    scales: ops.parameter(name, { dtype: "float32", dims: scaleDims, data: scales }),
    sums: ops.parameter(name, { dtype: "int32", dims: [...rows, groups], data: sums }),
  };
}
