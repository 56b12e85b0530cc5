// Sums the contributions to a tensor's gradient.
import { unique } from "../../base/lists.ts";
import { type Box, boxShape, contains, type IndexMap, wholeBox } from "../../graph/index-map.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { type GradientPiece, pullBack } from "./views.ts";

/** One node, or two that are yet to be multiplied. */
export type Factors = readonly [Node] | readonly [Node, Node];

/**
 * Part of a tensor's gradient: element `i` of the factors' product adds to element `map(i)`. The product waits, since
 * where the map repeats elements it is one contraction with the sum, and is never stored.
 */
export interface GradientTerm {
  readonly map: IndexMap;
  readonly factors: Factors;
}

/** The gradient of `of`, from all its terms. */
export function sumTerms(ops: Ops, of: Node, terms: readonly GradientTerm[]): Node {
  const add = (values: readonly Node[]): Node => values.reduce((sum, value) => ops.add(sum, value));

  // Pieces that lie side by side, as an LSTM's gates do, are concatenated instead of padded and added.
  const fill = (box: Box, pieces: readonly GradientPiece[]): Node => {
    if (pieces.length === 0) return ops.full(of.dtype, boxShape(box), 0);
    const whole = pieces.filter((piece) => contains(piece.box, box)).map(({ value }) => value);
    const partial = pieces.filter((piece) => !contains(piece.box, box));
    if (partial.length === 0) return add(whole);
    const axis = box.findIndex(([start, end], i) => partial.some(({ box }) => box[i][0] > start || box[i][1] < end));
    const cuts = unique([...box[axis], ...partial.flatMap(({ box }) => box[axis])]).sort((a, b) => a - b);
    const parts = cuts.slice(1).map((end, i) => {
      const start = cuts[i];
      const inside = partial.filter(({ box }) => box[axis][0] <= start && end <= box[axis][1]);
      return fill(
        box.with(axis, [start, end]),
        inside.map(({ box, value }) => ({
          box: box.with(axis, [start, end]),
          value: ops.slice(value, axis, start - box[axis][0], end - start),
        })),
      );
    });
    return add([...whole, ops.concat(parts, axis)]);
  };

  return fill(
    wholeBox(of.shape),
    terms.map(({ map, factors }) => pullBack(ops, of.shape, map, factors)),
  );
}
