import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import escapeHtml from "escape-html";
import type { LatencyResult } from "../../market/replay/desks.ts";
import type { Study } from "../../market/replay/study.ts";
import type { ConfidenceInterval } from "../../market/replay/tally.ts";
import { type Section, sectionsOf } from "./sections.ts";

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 1100px; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0 }
th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid #dde2e8; white-space: nowrap }
th:first-child, td:first-child { text-align: left }
p { margin: .2rem 0 }
.charts { display: flex; flex-wrap: wrap; gap: 1rem }`;

/** Runs in the page. Each chart has the model's line, its interval as a band, and the baseline. */
const DRAW = `
for (const holder of document.querySelectorAll("[data-chart]")) {
  const { title, labels, lines } = JSON.parse(holder.dataset.chart);
  const places = labels.map((_, i) => i);
  const bound = (label) => ({ label, stroke: "#1f6feb33", points: { show: false } });
  new uPlot({
    title, width: 520, height: 300,
    scales: { x: { time: false, range: [-0.3, labels.length - 0.7] } },
    axes: [{ splits: () => places, values: () => labels }, {}],
    series: [
      { label: "latency", value: (_, i) => labels[i] ?? "" },
      { label: "model", stroke: "#1f6feb", width: 2 }, bound("low"), bound("high"),
      { label: "imbalance", stroke: "#c2571a", width: 2, dash: [6, 4] },
    ],
    bands: [{ series: [3, 2], fill: "#1f6feb22" }],
  }, [places, ...lines], holder);
}`;

const CHARTS = {
  edgeBp: "Edge before fees, bp",
  slippagePerMillion: "Slippage per $1M traded",
  hitRate: "Hit rate",
  falseSignalRate: "False signals",
} as const;

const element = (tag: string, text: string): string => `<${tag}>${escapeHtml(text)}</${tag}>`;
const uplotFile = (name: string): string =>
  readFileSync(createRequire(import.meta.url).resolve(`uplot/dist/${name}`), "utf8");

function chartsOf(latencies: readonly LatencyResult[]): string {
  const results = latencies.toSorted((a, b) => a.delayNs - b.delayNs);
  const labels = results.map(({ label, resolved }) => (resolved ? label : `${label} *`));
  const charts = (Object.keys(CHARTS) as (keyof typeof CHARTS)[]).map((key) => {
    const intervals: ConfidenceInterval[] = results.map((result) => result[`${key}Interval`]);
    const lines = [
      results.map((result) => result[key]),
      ...[0, 1].map((end) => intervals.map((interval) => interval?.[end] ?? null)),
      results.map(({ baseline }) => baseline[key]),
    ];
    return `<div data-chart="${escapeHtml(JSON.stringify({ title: CHARTS[key], labels, lines }))}"></div>`;
  });
  return results.length > 0 ? `<div class="charts">${charts.join("")}</div>` : "";
}

function sectionHtml({ title, lead, rows, notes }: Section): string {
  const paragraphs = (texts: readonly string[]): string => texts.map((text) => element("p", text)).join("");
  const body = rows.map((row, i) => `<tr>${row.map((cell) => element(i === 0 ? "th" : "td", cell)).join("")}</tr>`);
  return `${element("h2", title)}${paragraphs(lead)}<table>${body.join("\n")}</table>${paragraphs(notes)}`;
}

/** One page that needs no other file and no network. */
export function htmlReport(source: string, studies: readonly Study[]): string {
  const sections = sectionsOf(studies).map(
    (section, i) => sectionHtml(section) + chartsOf(studies[i]?.latencies ?? []),
  );
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>The cost of latency</title>
<style>${uplotFile("uPlot.min.css")}${STYLE}</style>
<h1>The cost of latency</h1>
${element("p", source)}
${sections.join("\n")}
<script>${uplotFile("uPlot.iife.min.js")};${DRAW}</script>
</html>
`;
}
