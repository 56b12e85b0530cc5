// Charts of a study's measures against latency, with a line for each pipeline or for the baseline.
import { type Html, html } from "../../base/page/html.ts";
import type { LatencyResult, Outcome } from "../../market/replay/desks.ts";
import { linearAxis } from "../report/axes.ts";
import { Chart } from "../report/chart.ts";
import { noticeHtml } from "../report/page.ts";
import { cellText } from "../report/section.ts";
import { printable } from "../terminal.ts";
import { EDGE, FALSE_SIGNALS, HITS, LATENCY, SLIPPAGE, type StudyMeasure, starOf } from "./measures.ts";

export const LINES_STYLE = `
.series line { stroke: currentColor; stroke-width: 2; stroke-dasharray: var(--dashes) } .series circle { fill: currentColor }
.series .interval { stroke-width: 3; stroke-dasharray: none; stroke-linecap: round; opacity: .35 }
.legend { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; list-style: none; padding: 0; margin: 1rem 0 0 }
.legend li { display: flex; gap: .4rem; min-width: 0 } .legend svg { flex: none }`;

export interface ChartLine {
  readonly name: string;
  readonly style: string;
  /** One for each latency, or none. */
  readonly outcomes: readonly Outcome[];
}

const COLOURS = ["var(--busy)", "#e0761b", "#1a9e77", "#c257c9", "#e5484d", "#1aa3c4"];
const DASHES = ["none", "7 4", "2 3", "9 3 2 3"];

export const BASELINE_STYLE = `color: var(--faint); --dashes: ${DASHES[1]}`;
export const pipelineStyle = (index: number): string =>
  `color: ${COLOURS[index % COLOURS.length]}; --dashes: ${DASHES[Math.floor(index / COLOURS.length) % DASHES.length]}`;

const PLOT_HEIGHT = 170;
const LONGEST_LABEL = 12;
/** With more dots than this in a chart, they are drawn small. */
const FEW_DOTS = 48;

function labelOf(result: LatencyResult): string {
  const { label } = result;
  return (label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 2)}…` : label) + starOf(result);
}

function chartOf(measure: StudyMeasure, latencies: readonly LatencyResult[], lines: readonly ChartLine[]): Html {
  const order = [...latencies.keys()].sort((a, b) => latencies[a].delayNs - latencies[b].delayNs);
  const estimates = lines.flatMap(({ outcomes }) => outcomes.map(measure.estimate));
  const axis = linearAxis(estimates.flatMap(({ value, interval }) => [value ?? 0, ...(interval ?? [])]));
  const across = (place: number): number => (place + 0.5) / order.length;
  const chart = new Chart(
    { heading: LATENCY, labels: order.map((i, place) => ({ at: across(place), text: labelOf(latencies[i]) })) },
    { heading: measure, labels: axis.labels },
    PLOT_HEIGHT,
  );

  const draw = ({ name, style, outcomes }: ChartLine, index: number): Html => {
    // Lines are set a little apart, so that no interval hides another.
    const shift = (index - (lines.length - 1) / 2) * Math.min(0.02 * order.length, 0.5 / lines.length);
    const points = order.map((i, place) => {
      const outcome = outcomes.at(i);
      const { value = null, interval } = outcome ? measure.estimate(outcome) : {};
      if (!outcome || value === null) return undefined;
      const tooltip = `${printable(name)} at ${latencies[i].label}: ${cellText(measure.cell(outcome))} ${measure.unit}`;
      return { x: across(place + shift), y: axis.at(value), ends: interval?.map(axis.at), tooltip };
    });
    const marks = points.map((point, place) => {
      if (!point) return undefined;
      const { x, ends, tooltip } = point;
      const next = points.at(place + 1);
      return [
        ends && chart.line({ x, y: ends[0] }, { x, y: ends[1] }, "interval"),
        next && chart.line(point, next),
        chart.dot(point, estimates.length > FEW_DOTS ? 1.5 : 3.5, tooltip),
      ];
    });
    return html`<g class="series" style="${style}">${marks}</g>`;
  };
  // The first line lies on top.
  return chart.render(lines.map(draw).reverse());
}

const legendEntry = ({ name, style }: ChartLine): Html =>
  html`<li><svg class="series" style="${style}" width="28" height="21"><line x2="28" y1="11" y2="11"/><circle cx="14" cy="11" r="3.5"/></svg>${printable(name)}</li>`;

export function latencyCharts(latencies: readonly LatencyResult[], lines: readonly ChartLine[]): Html | undefined {
  if (latencies.length === 0) return undefined;
  if (lines.every(({ outcomes }) => outcomes.every(({ trades }) => trades === 0)))
    return noticeHtml("There were no trades, so there is nothing to chart.");
  return html`<ul class="legend">${lines.map(legendEntry)}<li class="faint">Bars are 95% intervals.</li></ul>
<div class="charts">${[EDGE, SLIPPAGE, HITS, FALSE_SIGNALS].map((measure) => chartOf(measure, latencies, lines))}</div>`;
}
