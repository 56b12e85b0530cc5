// Charts the speed of `quantize`'s variants against their error, as text and as SVG.
import { range } from "../base/lists.ts";
import type { Measured, QuantizeReport } from "../quantize/report.ts";
import { formatMicros, formatPercent } from "./terminal.ts";

const [COLUMNS, ROWS] = [56, 10];
const LEAST_ERROR = 1e-4;

/** Where a variant lies in the chart, each coordinate from 0 to 1: error on a log scale, against time. */
function scales({ frontier, maxError = 0 }: QuantizeReport): {
  x(error: number): number;
  y(micros: number): number;
  worst: number;
  slowest: number;
} {
  const worst = Math.max(10 * LEAST_ERROR, maxError, ...frontier.map(({ error }) => error).filter(Number.isFinite));
  const slowest = Math.max(...frontier.map(({ micros }) => micros));
  const x = (error: number): number =>
    Math.min(1, Math.log(Math.max(error, LEAST_ERROR) / LEAST_ERROR) / Math.log(worst / LEAST_ERROR));
  return { x, y: (micros) => micros / slowest, worst, slowest };
}

/** Latency against error, in text. */
export function frontierText(report: QuantizeReport): string {
  const { x, y, worst, slowest } = scales(report);
  const column = (error: number): number => Math.round(x(error) * (COLUMNS - 1));
  const grid = range(ROWS).map(() =>
    range(COLUMNS).map((i): string => (report.maxError && i === column(report.maxError) ? "┊" : " ")),
  );
  const mark = ({ error, micros }: Measured, symbol: string): void => {
    grid[Math.round((1 - y(micros)) * (ROWS - 1))][column(error)] = symbol;
  };
  for (const variant of report.frontier) mark(variant, "o");
  if (report.after) mark(report.after, "★");
  const label = (row: number): string => (row === 0 ? formatMicros(slowest) : row === ROWS - 1 ? "0" : "").padStart(9);
  return [
    ...grid.map((cells, row) => `${label(row)} │${cells.join("").trimEnd()}`),
    `${" ".repeat(10)}└${"─".repeat(COLUMNS)}`,
    `${" ".repeat(11)}${`≤${formatPercent(LEAST_ERROR)}`.padEnd(COLUMNS - 6)}${formatPercent(worst).padStart(6)}`,
    `${" ".repeat(11)}latency against error:  o tried  ★ chosen  ┊ budget`,
  ].join("\n");
}

const PLOT = { left: 80, top: 24, width: 520, height: 280 };

/** The same as a picture. No text in it comes from the model's file. */
export function frontierSvg(report: QuantizeReport): string {
  const { x, y, worst, slowest } = scales(report);
  const [right, bottom] = [PLOT.left + PLOT.width, PLOT.top + PLOT.height];
  const across = (error: number): string => (PLOT.left + x(error) * PLOT.width).toFixed(1);
  const down = (micros: number): string => (bottom - y(micros) * PLOT.height).toFixed(1);
  const errors = range(8)
    .map((i) => LEAST_ERROR * 10 ** i)
    .filter((error) => error <= worst * 1.001);
  const byError = report.frontier.toSorted((a, b) => a.error - b.error);
  const unbeaten = byError.filter(({ micros }, i) => byError.slice(0, i).every((other) => other.micros > micros));
  const dot = (variant: Measured): string => {
    const { error, micros, summary } = variant;
    const style = variant === report.after ? 'r="7" fill="#c2410c"' : 'r="4" fill="#1d4ed8"';
    return `<circle cx="${across(error)}" cy="${down(micros)}" ${style}><title>${summary}: ${formatMicros(micros)}, ${formatPercent(error)}</title></circle>`;
  };
  const lines = [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${right + 40} ${bottom + 56}" font-family="sans-serif" font-size="13" fill="#333">`,
    '<rect width="100%" height="100%" fill="white"/>',
    ...errors.map(
      (error) =>
        `<path d="M${across(error)} ${PLOT.top}V${bottom}" stroke="#e5e5e5"/><text x="${across(error)}" y="${bottom + 20}" text-anchor="middle">${formatPercent(error)}</text>`,
    ),
    ...range(5)
      .map((i) => (slowest * i) / 4)
      .map(
        (micros) =>
          `<path d="M${PLOT.left} ${down(micros)}H${right}" stroke="#e5e5e5"/><text x="${PLOT.left - 10}" y="${down(micros)}" dy="4" text-anchor="end">${formatMicros(micros)}</text>`,
      ),
    `<text x="${(PLOT.left + right) / 2}" y="${bottom + 44}" text-anchor="middle">error, as a share of the output's variation</text>`,
    ...(report.maxError
      ? [
          `<path d="M${across(report.maxError)} ${PLOT.top}V${bottom}" stroke="#c2410c" stroke-dasharray="4"/><text x="${across(report.maxError)}" y="${PLOT.top - 8}" text-anchor="middle" fill="#c2410c">budget</text>`,
        ]
      : []),
    `<polyline points="${unbeaten.map(({ error, micros }) => `${across(error)},${down(micros)}`).join(" ")}" fill="none" stroke="#93c5fd" stroke-width="2"/>`,
    ...report.frontier.map(dot),
    "</svg>",
  ];
  return `${lines.join("\n")}\n`;
}
