import { roundUp } from "../base/lists.ts";
import type { PackedFormat } from "../graph/packed-format.ts";
import { packPair } from "./packed-format.ts";

/**
 * How many columns of a matrix lie side by side. Packed weights are laid out for one kernel. Panels suit the kernels
 * for any number of rows, so that those share one copy, and each reads it front to back.
 */
export const panelWidth = (lanes: number): number => Math.max(16, 2 * lanes);

/** The words that `columns` columns of `depth` elements take. */
export function paneledSize(columns: number, depth: number, lanes: number, packedFormat?: PackedFormat): number {
  const width = panelWidth(lanes);
  return (roundUp(columns, width) * depth) / (packedFormat ? 2 : 1);
}

/** Where a column lies among the words of one row of its panel. In a 16-bit format, two registers share each word. */
export function placeInPanel(
  column: number,
  lanes: number,
  packedFormat?: PackedFormat,
): { word: number; half: number } {
  if (!packedFormat) return { word: column, half: 0 };
  const register = Math.floor(column / lanes);
  return { word: (register >> 1) * lanes + (column % lanes), half: register % 2 };
}

/** Packs the elements of a panel, given as their bits, two to a word. */
export function packPanel(panel: Int32Array, lanes: number, packedFormat: PackedFormat, packed: Int32Array): void {
  for (let to = 0; 2 * to < panel.length; to += lanes)
    for (let lane = 0; lane < lanes; lane++)
      packed[to + lane] = packPair(packedFormat, panel[2 * to + lane], panel[2 * to + lanes + lane]);
}
