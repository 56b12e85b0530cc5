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
/** Places lie `step` pixels apart, up to `reach` steps away. A label passes up `detours` of them to keep lines off text. */
const SEARCH = { step: 7, reach: 40, detours: 150 } as const;

const clamp = (value: number, least: number, most: number): number => Math.max(least, Math.min(value, most));

const overlap = (a: Box, b: Box): boolean =>
  2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;

interface Placement {
  readonly box: Box;
  readonly edge: ChartPoint;
  /** Around the line from the dot to `edge`. */
  readonly line: Box;
}

function placement(dot: ChartPoint, box: Box): Placement {
  // Real text is narrower than its box.
  const x = clamp(dot.x, box.x - box.width / 4, box.x + box.width / 4);
  const y = clamp(dot.y, box.y - box.height / 2, box.y + box.height / 2);
  const line = { x: (x + dot.x) / 2, y: (y + dot.y) / 2, width: Math.abs(x - dot.x), height: Math.abs(y - dot.y) };
  return { box, edge: { x, y }, line };
}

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
  const points = dots.map(({ x, y }): Box => ({ x: x * width, y: y * height, width: DOT_SIZE, height: DOT_SIZE }));
  const placed: Placement[] = [];
  const isFree = ({ box }: Placement): boolean =>
    Math.min(box.x, width - box.x) >= box.width / 2 &&
    Math.min(box.y, height - box.y) >= box.height / 2 &&
    !points.some((point) => overlap(box, point)) &&
    !placed.some((other) => overlap(box, other.box));
  const crossesNothing = ({ box, line }: Placement): boolean =>
    !placed.some((other) => overlap(line, other.box) || overlap(box, other.line));

  const nearby = offsets();
  for (const [i, dot] of points.entries()) {
    const size = { width: BOLD_WIDENING * textWidth(dots[i].text) + 4, height: FONT.lineHeight };
    const x = clamp(dot.x, size.width / 2, width - size.width / 2);
    const free = nearby.map(([dx, dy]) => placement(dot, { x: x + dx, y: dot.y + dy, ...size })).filter(isFree);
    if (free.length === 0) return undefined;
    placed.push(free.slice(0, SEARCH.detours).find(crossesNothing) ?? free[0]);
  }
  const share = ({ x, y }: ChartPoint): ChartPoint => ({ x: x / width, y: y / height });
  return placed.map(({ box, edge }, i) => ({ text: dots[i].text, centre: share(box), edge: share(edge) }));
}
