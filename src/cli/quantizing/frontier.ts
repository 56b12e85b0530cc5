// Charts the latency of `quantize`'s variants against their error: as text, for a page, and as an SVG file.
import { range } from "../../base/lists.ts";
import { Html, type HtmlPart, html } from "../../base/page/html.ts";
import { COLOUR_STYLE } from "../../base/page/style.ts";
import type { QuantizeReport } from "../../quantize/report.ts";
import { type Axis, FONT, linearAxis, textWidth } from "../report/axes.ts";
import { CHART_STYLE, Chart, type ChartPoint } from "../report/chart.ts";
import { placeLabels } from "../report/dot-labels.ts";
import { cellText } from "../report/section.ts";
import { formatMicros, formatPercent } from "../terminal.ts";
import { ERROR, LATENCY, labelOf, type NamedVariant, namedVariants } from "./measures.ts";

export const FRONTIER_STYLE = `
.plot .variant { color: var(--busy) } .plot .original { color: var(--ink) } .plot .chosen { color: var(--good) }
.plot .over { color: var(--faint) } .plot .budget { color: var(--warn); stroke-dasharray: 5 4 }
.plot .variant text, .plot .budget text { fill: currentColor; font-weight: 600 }
.plot .variant text { paint-order: stroke; stroke: var(--card); stroke-width: 5; stroke-linejoin: round }
.plot .variant line { opacity: .45 }`;

/** Errors from 0.01% to 1,000% lie on a log scale, and others at its ends. */
const POWERS = { least: -4, most: 1 } as const;

function errorAxis(errors: readonly number[]): Axis {
  const wanted = Math.ceil(Math.log10(1.2 * Math.max(...errors))) - POWERS.least;
  const decades = Math.max(1, Math.min(wanted, POWERS.most - POWERS.least));
  const at = (error: number): number =>
    0.05 + 0.88 * Math.max(0, Math.min(1, (Math.log10(error) - POWERS.least) / decades));
  const labels = range(decades + 1).map((i) => {
    const error = 10 ** (POWERS.least + i);
    const bound = i === 0 ? "≤" : i === decades && wanted > decades ? "≥" : "";
    return { at: at(error), text: bound + formatPercent(error) };
  });
  return { labels, at };
}

function layoutOf(report: QuantizeReport): { x: Axis; y: Axis; dots: (NamedVariant & ChartPoint)[] } {
  const variants = namedVariants(report);
  const x = errorAxis([report.maxError, ...variants.map(({ error }) => error)]);
  const y = linearAxis(
    variants.map(({ micros }) => 1.08 * micros),
    (micros) => (micros === 0 ? "0" : formatMicros(micros)),
  );
  return { x, y, dots: variants.map((variant) => ({ ...variant, x: x.at(variant.error), y: y.at(variant.micros) })) };
}

const [COLUMNS, ROWS] = [56, 10];

export function frontierText(report: QuantizeReport): string {
  const { x, y, dots } = layoutOf(report);
  const column = (at: number): number => Math.round(at * (COLUMNS - 1));
  const budget = column(x.at(report.maxError));
  const grid = range(ROWS).map(() => range(COLUMNS).map((i): string => (i === budget ? "┊" : " ")));
  for (const dot of dots) {
    const row = grid[Math.round((1 - dot.y) * (ROWS - 1))];
    // Variants that fall on one place stand side by side.
    let place = column(dot.x);
    while (/\w/.test(row[place] ?? "")) place++;
    row[place] = dot.letter;
  }
  const side = range(ROWS).map((row) => (row === 0 ? y.labels[y.labels.length - 1].text : row === ROWS - 1 ? "0" : ""));
  const below = x.labels.reduce((line, { at, text }) => line.padEnd(column(at) - (text.length >> 1)) + text, "");
  const margin = " ".repeat(10);
  return [
    ...grid.map((cells, row) => `${side[row].padStart(9)} │${cells.join("").trimEnd()}`),
    `${margin}└${"─".repeat(COLUMNS)}`,
    `${margin} ${below}`,
    `${margin} ${LATENCY.name} against ${ERROR.name}; ┊ is the budget of ${formatPercent(report.maxError)}`,
  ].join("\n");
}

const describe = (variant: NamedVariant): string =>
  `${labelOf(variant)}: ${variant.summary}; ${[ERROR, LATENCY].map(({ name, cell }) => `${name} ${cellText(cell(variant))}`).join(", ")}`;

const PLOT_HEIGHT = 260;

function draw(report: QuantizeReport): { chart: Chart; marks: HtmlPart } {
  const { x, y, dots } = layoutOf(report);
  const chart = new Chart({ heading: ERROR, labels: x.labels }, { heading: LATENCY, labels: y.labels }, PLOT_HEIGHT);
  // The long labels get the first choice of places.
  const ranked = dots.toSorted((a, b) => labelOf(b).length - labelOf(a).length);
  const places = placeLabels(
    chart,
    ranked.map((dot) => ({ ...dot, label: labelOf(dot) })),
  );
  const layer = (mark: (dot: (typeof dots)[number], place: ChartPoint | undefined) => HtmlPart): Html[] =>
    ranked
      .map((dot, i) => {
        const kind = dot.role ?? (dot.error > report.maxError && "over");
        return html`<g class="variant ${kind}">${mark(dot, places[i])}</g>`;
      })
      .reverse();
  const limit = x.at(report.maxError);
  const budget = `budget ${formatPercent(report.maxError)}`;
  const half = textWidth(budget) / 2 / chart.leastPlotWidth;
  const marks = [
    html`<g class="budget">${chart.line({ x: limit, y: 0 }, { x: limit, y: 1 })}
${chart.text({ x: Math.max(half + 0.05, Math.min(limit, 1 - half)), y: 1 }, budget, "", -9)}</g>`,
    layer((dot, place) => place && chart.line(dot, place)),
    layer((dot, place) => place && chart.text(place, labelOf(dot))),
    layer((dot) => chart.dot(dot, dot.role === "chosen" ? 6 : 4, describe(dot))),
  ];
  return { chart, marks };
}

export function frontierFigure(report: QuantizeReport): Html {
  const { chart, marks } = draw(report);
  return chart.figure(marks);
}

const FILE = { leastWidth: 640, padding: 16 } as const;
const FILE_STYLE = `${COLOUR_STYLE}${CHART_STYLE}${FRONTIER_STYLE}
.key { font: ${FONT.size}px system-ui, sans-serif; fill: var(--ink) }`;

/** With a key in place of the page's table. */
export function frontierSvg(report: QuantizeReport): string {
  const { chart, marks } = draw(report);
  const key = namedVariants(report).map(describe);
  const width = Math.ceil(Math.max(FILE.leastWidth, ...key.map(textWidth)));
  const lineAt = (line: number): number => chart.height + (line + 1) * (FONT.lineHeight + 2);
  const [outerWidth, outerHeight] = [width, lineAt(key.length - 1)].map((size) => size + 2 * FILE.padding);
  return html`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${outerWidth} ${outerHeight}">
<style>/* <![CDATA[ */${new Html(FILE_STYLE)}/* ]]> */</style>
<rect width="100%" height="100%" style="fill: var(--card, white)"/>
<g transform="translate(${FILE.padding} ${FILE.padding})">${chart.nested(width, marks)}
${key.map((text, line) => html`<text class="key" y="${lineAt(line)}">${text}</text>\n`)}</g>
</svg>
`.text;
}
