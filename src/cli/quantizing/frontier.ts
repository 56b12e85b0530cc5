// Charts the latency of `quantize`'s variants against their error: as text, for a page, and as an SVG file.
import { defined } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { Html, type HtmlPart, html } from "../../base/page/html.ts";
import { COLOUR_STYLE } from "../../base/page/style.ts";
import type { QuantizeReport } from "../../quantize/report.ts";
import { type ChartAxis, FONT, linearAxis, textWidth } from "../report/axes.ts";
import { CHART_STYLE, Chart, type ChartPoint, type ChartSize } from "../report/chart.ts";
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

function errorAxis(errors: readonly number[]): ChartAxis {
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

function layoutOf(report: QuantizeReport): { x: ChartAxis; y: ChartAxis; dots: (NamedVariant & ChartPoint)[] } {
  const variants = namedVariants(report);
  const x = errorAxis([report.maxError, ...variants.map(({ error }) => error)]);
  const y = linearAxis(
    variants.map(({ micros }) => 1.08 * micros),
    (micros) => (micros === 0 ? "0" : formatMicros(micros).replace(/\.0+ /, " ")),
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

const PLOT_HEIGHT = 280;

/** What a dot is called in a chart of each size. */
const NAMINGS: Readonly<Record<ChartSize, (variant: NamedVariant) => string>> = {
  small: (variant) => (variant.role === "chosen" ? labelOf(variant) : variant.letter),
  medium: labelOf,
  large: (variant) => `${labelOf(variant)}: ${variant.summary}`,
};

function draw(report: QuantizeReport, fileWidth?: number): { svg: Html; height: number } {
  const { x, y, dots } = layoutOf(report);
  const chart = new Chart(
    { heading: { ...ERROR, unit: "log scale" }, labels: x.labels },
    { heading: LATENCY, labels: y.labels },
    PLOT_HEIGHT,
    fileWidth,
  );
  // The chosen and the original get the first choice of places.
  const ranked = dots.toSorted((a, b) => Number(!a.role) - Number(!b.role));
  const forEachDot = (mark: (dot: (typeof dots)[number], index: number) => Html): Html[] =>
    ranked.map(
      (dot, i) => html`<g class="variant ${dot.role ?? (dot.error > report.maxError && "over")}">${mark(dot, i)}</g>`,
    );

  const names = (width: number, size: ChartSize): HtmlPart => {
    const place = (naming: (variant: NamedVariant) => string) =>
      placeLabels(
        ranked.map((dot) => ({ ...dot, text: naming(dot) })),
        width,
        PLOT_HEIGHT,
      );
    const labels = place(NAMINGS[size]) ?? defined(place(NAMINGS.small), "room for the labels");
    return [
      forEachDot((dot, i) => chart.line(dot, labels[i].edge)),
      forEachDot((_, i) => chart.text(labels[i].centre, labels[i].text)),
    ];
  };

  const limit = x.at(report.maxError);
  const budget = `budget ${formatPercent(report.maxError)}`;
  const budgetLabel = (width: number): Html => {
    const half = textWidth(budget) / 2 / width;
    return chart.text({ x: Math.max(half + 0.02, Math.min(limit, 1 - half)), y: 1 }, budget, "", -9);
  };

  const svg = chart.render([
    html`<g class="budget">${chart.line({ x: limit, y: 0 }, { x: limit, y: 1 })}${chart.bySize(budgetLabel)}</g>`,
    chart.bySize(names),
    forEachDot((dot) => chart.dot(dot, dot.role === "chosen" ? 6 : 4, describe(dot))).reverse(),
  ]);
  return { svg, height: chart.height };
}

export const frontierFigure = (report: QuantizeReport): Html => draw(report).svg;

const FILE = { leastWidth: 800, padding: 16 } as const;
const FILE_STYLE = `${COLOUR_STYLE}${CHART_STYLE}${FRONTIER_STYLE}
.key { font: ${FONT.size}px system-ui, sans-serif; fill: var(--ink) }`;

/** With a key in place of the page's table. */
export function frontierSvg(report: QuantizeReport): string {
  const key = namedVariants(report).map(describe);
  const width = Math.ceil(Math.max(FILE.leastWidth, ...key.map(textWidth)));
  const { svg, height } = draw(report, width);
  const lineAt = (line: number): number => height + (line + 1) * (FONT.lineHeight + 2);
  const [outerWidth, outerHeight] = [width, lineAt(key.length - 1)].map((size) => size + 2 * FILE.padding);
  return html`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${outerWidth} ${outerHeight}">
<style>/* <![CDATA[ */${new Html(FILE_STYLE)}/* ]]> */</style>
<rect width="100%" height="100%" style="fill: var(--card, white)"/>
<g transform="translate(${FILE.padding} ${FILE.padding})">${svg}
${key.map((text, line) => html`<text class="key" y="${lineAt(line)}">${text}</text>\n`)}</g>
</svg>
`.text;
}
