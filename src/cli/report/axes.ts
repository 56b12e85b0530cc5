// Scales, and the choice of labels that cannot overprint.
import { range } from "../../base/lists.ts";

/** `at` runs from 0 at the start of the axis to 1 at its end. */
export interface AxisLabel {
  readonly at: number;
  readonly text: string;
}

export interface ChartAxis {
  readonly labels: readonly AxisLabel[];
  at(value: number): number;
}

/** In pixels. No script measures the text, so these are for the widest of the common fonts. */
export const FONT = { size: 12, lineHeight: 16, charWidth: 7.7 } as const;
export const textWidth = (text: string): number => text.length * FONT.charWidth;

const STEPS_WANTED = 4;
const LABEL_GAP = 6;

/** From one round number to another, with zero and all the values between them. */
export function linearAxis(values: readonly number[], format?: (value: number) => string): ChartAxis {
  const least = values.reduce((a, b) => Math.min(a, b), 0);
  const most = values.reduce((a, b) => Math.max(a, b), 0);
  const rough = (most - least || STEPS_WANTED) / STEPS_WANTED;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power * 1.4 >= rough) ?? 10);
  const first = Math.floor(least / step);
  const steps = Math.max(1, Math.ceil(most / step) - first);
  const text = (value: number): string => format?.(value) ?? roundNumber(value);
  return {
    labels: range(steps + 1).map((i) => ({ at: i / steps, text: text((first + i) * step) })),
    at: (value) => (value / step - first) / steps,
  };
}

function roundNumber(value: number): string {
  const rounded = Number(value.toPrecision(3));
  const plain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e6);
  return plain ? String(rounded) : rounded.toExponential();
}

/** The labels to print along `width` pixels, row by row: all in one row, or all in two, or else evenly fewer. */
export function labelRows(labels: readonly AxisLabel[], width: number): AxisLabel[][] {
  const every = (stride: number, start = 0): AxisLabel[] => labels.filter((_, i) => i % stride === start);
  const apart = (a: AxisLabel, b: AxisLabel): boolean =>
    (b.at - a.at) * width >= (textWidth(a.text) + textWidth(b.text)) / 2 + LABEL_GAP;
  const fits = (row: readonly AxisLabel[]): boolean => row.slice(1).every((label, i) => apart(row[i], label));
  if (fits(labels)) return [[...labels]];
  const staggered = [every(2), every(2, 1)];
  if (staggered.every(fits)) return staggered;
  let stride = 2;
  while (!fits(every(stride))) stride += stride < 5 ? 1 : 5;
  return [every(stride)];
}
