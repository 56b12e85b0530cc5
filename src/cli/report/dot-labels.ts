import { combinations, range } from "../../base/lists.ts";
import { FONT, textWidth } from "./axes.ts";
import type { ChartPoint } from "./chart.ts";

/** In pixels, about its centre. */
interface Box extends ChartPoint {
  readonly width: number;
  readonly height: number;
}

const DOT_SIZE = 10;
const BOLD_WIDENING = 1.1;
const SEARCH = { step: 7, reach: 40 } as const;

const clamp = (value: number, least: number, most: number): number => Math.max(least, Math.min(value, most));

const overlap = (a: Box, b: Box): boolean =>
  2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;

/** Nearest first. A step sideways counts for more, since it grows with the chart. */
function offsets(): number[][] {
  const steps = range(2 * SEARCH.reach + 1).map((i) => (SEARCH.reach - i) * SEARCH.step);
  return combinations([steps, steps]).sort(([ax, ay], [bx, by]) => Math.hypot(2 * ax, ay) - Math.hypot(2 * bx, by));
}

export interface DotLabel {
  readonly text: string;
  readonly centre: ChartPoint;
  /** Where a line from the dot meets it. */
  readonly edge: ChartPoint;
}

/** Gives each dot's text the nearest place in a plot that covers no dot and no earlier text. Undefined if one has none. */
export function placeLabels(
  dots: readonly (ChartPoint & { readonly text: string })[],
  width: number,
  height: number,
): DotLabel[] | undefined {
  const taken = dots.map(({ x, y }): Box => ({ x: x * width, y: y * height, width: DOT_SIZE, height: DOT_SIZE }));
  const isFree = (box: Box): boolean =>
    Math.min(box.x, width - box.x) >= box.width / 2 &&
    Math.min(box.y, height - box.y) >= box.height / 2 &&
    !taken.some((other) => overlap(box, other));
  const nearby = offsets();
  const labels: DotLabel[] = [];
  for (const [i, { text }] of dots.entries()) {
    const dot = taken[i];
    const size = { width: BOLD_WIDENING * textWidth(text) + 4, height: FONT.lineHeight };
    const x = clamp(dot.x, size.width / 2, width - size.width / 2);
    const box = nearby.map(([dx, dy]): Box => ({ x: x + dx, y: dot.y + dy, ...size })).find(isFree);
    if (!box) return undefined;
    taken.push(box);
    // Real text is narrower than its box.
    const reach = box.width / 4;
    const edge = {
      x: clamp(dot.x, box.x - reach, box.x + reach) / width,
      y: clamp(dot.y, box.y - box.height / 2, box.y + box.height / 2) / height,
    };
    labels.push({ text, centre: { x: box.x / width, y: box.y / height }, edge });
  }
  return labels;
}
