import { combinations, range } from "../../base/lists.ts";
import { FONT, textWidth } from "./axes.ts";
import type { Chart, ChartPoint } from "./chart.ts";

/** In pixels, about its centre. */
interface Box extends ChartPoint {
  readonly width: number;
  readonly height: number;
}

const DOT_SIZE = 10;
const SEARCH = { step: 7, reach: 40 } as const;

const overlap = (a: Box, b: Box): boolean =>
  2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;

/** Nearest first. A step sideways counts for more, since it grows with the chart. */
function offsets(): number[][] {
  const steps = range(2 * SEARCH.reach + 1).map((i) => (SEARCH.reach - i) * SEARCH.step);
  return combinations([steps, steps]).sort(([ax, ay], [bx, by]) => Math.hypot(2 * ax, ay) - Math.hypot(2 * bx, by));
}

/** For each dot, the nearest place where its label covers no dot and no earlier label, if there is one. */
export function placeLabels(
  { leastPlotWidth: width, plotHeight: height }: Pick<Chart, "leastPlotWidth" | "plotHeight">,
  dots: readonly (ChartPoint & { readonly label: string })[],
): (ChartPoint | undefined)[] {
  const taken = dots.map(({ x, y }): Box => ({ x: x * width, y: y * height, width: DOT_SIZE, height: DOT_SIZE }));
  const isFree = (box: Box): boolean =>
    overlap(box, { x: width / 2, y: height / 2, width: width - 2 * box.width, height: height - 2 * box.height }) &&
    !taken.some((other) => overlap(box, other));
  const nearby = offsets();
  return dots.map(({ x, y, label }) => {
    const size = { width: 1.15 * textWidth(label) + 4, height: FONT.lineHeight };
    const box = nearby.map(([dx, dy]): Box => ({ x: x * width + dx, y: y * height + dy, ...size })).find(isFree);
    if (box) taken.push(box);
    return box && { x: box.x / width, y: box.y / height };
  });
}
