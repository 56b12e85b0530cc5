import type { Nest } from "./nest.ts";

/**
 * How a product with weights that do not fit a cache reads them.
 * - `alternating`: each step of a scan starts with the tiles that the last one ended on, which are still there.
 * - `paired`: as two interleaved streams, which keeps more loads in flight.
 * - `sparse`: only the rows that meet a factor other than zero.
 */
export type Reading = "plain" | "alternating" | "paired" | "sparse";

/** How to run a nest. */
export interface Schedule {
  /** For each scope, the axis that its vectors run along, or -1 for scalars. */
  readonly vectorAxes: readonly number[];
  /** For each axis, how many elements one pass of its loop covers: the register tile, and a fold's unrolling. */
  readonly widths: readonly number[];
  /** The result's axes, outermost loop first. */
  readonly order: readonly number[];
  readonly reading: Reading;
  /** While all rows pass one panel of weights, it asks for the next, which would otherwise stall the first of them. */
  readonly prefetches: boolean;
  /** Weights that are spread over the lanes one by one pass too slowly for the hardware to fetch them far enough ahead. */
  readonly readsAhead: boolean;
  /** Each tile of the result is the work of one warp of a GPU, or in scalars of one thread. */
  readonly onWarps?: boolean;
}

/** `count` passes over `width` elements each, from `start`. */
export interface Piece {
  readonly start: number;
  readonly count: number;
  readonly width: number;
}

/** Whole tiles, then what is left over. */
export function piecesOf({ extent }: Nest["axes"][number], width: number): Piece[] {
  const count = Math.floor(extent / width);
  const left = extent % width;
  const tiles = { start: 0, count, width };
  return left === 0 ? [tiles] : [tiles, { start: count * width, count: 1, width: left }];
}
