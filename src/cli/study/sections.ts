import type { LatencyResult } from "../../market/replay/desks.ts";
import type { Study } from "../../market/replay/study.ts";
import type { ConfidenceInterval } from "../../market/replay/tally.ts";
import { formatCount, formatMicros } from "../terminal.ts";

/** Plain text, which the terminal and the HTML report each lay out. */
export interface Section {
  readonly title: string;
  readonly lead: readonly string[];
  /** The headings come first. */
  readonly rows: readonly (readonly string[])[];
  readonly notes: readonly string[];
}

const formatNanos = (nanos: number): string => (nanos === 0 ? "0" : formatMicros(nanos / 1000));
const fixed = (value: number | null, digits = 2): string => value?.toFixed(digits).replace(/^-(?=[0.]+$)/, "") ?? "-";
const percent = (share: number | null): string => (share === null ? "-" : `${Math.round(100 * share)}%`);
const within = (value: number | null, interval: ConfidenceInterval): string =>
  fixed(value) + (interval ? ` [${fixed(interval[0])}, ${fixed(interval[1])}]` : "");
const delayOf = ({ delayNs, resolved }: LatencyResult): string => formatNanos(delayNs) + (resolved ? "" : " *");

const COLUMNS: Readonly<Record<string, (result: LatencyResult) => string>> = {
  latency: ({ label }) => label,
  delay: delayOf,
  trades: ({ trades }) => formatCount(trades),
  filled: ({ fillRate }) => percent(fillRate),
  "edge bp [95%]": ({ edgeBp, edgeBpInterval }) => within(edgeBp, edgeBpInterval),
  "net bp": ({ netEdgeBp }) => fixed(netEdgeBp),
  "slip/$1M": ({ slippagePerMillion }) => fixed(slippagePerMillion, 0),
  hits: ({ hitRate }) => percent(hitRate),
  false: ({ falseSignalRate }) => percent(falseSignalRate),
  "baseline bp": ({ baseline }) => fixed(baseline.edgeBp),
  "advantage bp [95%]": ({ advantageBp, advantageBpInterval }) => within(advantageBp, advantageBpInterval),
};

const rowsOf = (columns: typeof COLUMNS, results: readonly LatencyResult[]): string[][] => [
  Object.keys(columns),
  ...results.map((result) => Object.values(columns).map((cell) => cell(result))),
];

export const sourceOf = (files: readonly string[]): string =>
  files.length > 0
    ? files.join(", ")
    : "SYNTHETIC DATA: a generated feed with a planted signal. It says nothing of any real market.";

function sectionOf(study: Study): Section {
  const { latencies } = study;
  const statuses = Object.entries(study.statuses).filter(([, count]) => count > 0);
  const section = {
    title: study.name,
    lead: [
      `${formatCount(study.ticks)} ticks: ${statuses.map(([status, count]) => `${formatCount(count)} ${status}`).join(", ")}`,
      `${formatCount(study.signals)} signals; ${formatNanos(study.serviceNs)} from message to answer`,
      ...study.contexts.map(({ file, ageSeconds }) => `${file} was ${formatCount(ageSeconds)} s old at the last tick`),
    ],
  };
  if (latencies.length === 0) return { ...section, rows: [], notes: study.warnings };
  const unresolved = latencies.some(({ resolved }) => !resolved)
    ? " Rows with * are finer, and prove no difference."
    : "";
  return {
    ...section,
    rows: rowsOf(COLUMNS, latencies),
    notes: [
      `Edge is the gain from the fill to the mid ${formatNanos(study.horizonNs)} later. Net is after a fee of ${study.feeBp} bp.`,
      "The baseline trades on book imbalance alone. An advantage whose interval holds 0 is not significant.",
      `The data resolves delays down to ${formatNanos(study.resolutionNs)}.${unresolved}`,
      ...study.warnings,
    ],
  };
}

function sweepOf({ name, sweep }: Study): Section {
  const columns: typeof COLUMNS = {
    threshold: ({ threshold }) => String(threshold),
    signals: ({ signals }) => formatCount(signals),
    ...COLUMNS,
  };
  return {
    title: `${name}, by threshold`,
    lead: [],
    rows: rowsOf(columns, sweep),
    notes: ["The best of many thresholds looks better than it is. Choose on one period, and judge on a later one."],
  };
}

function comparisonOf(studies: readonly Study[]): Section {
  const [{ latencies }] = studies;
  const edges = ({ latencies: own }: Study): string[] =>
    latencies.map(
      (_, i) => within(own[i]?.edgeBp ?? null, own[i]?.edgeBpInterval) + (own[i]?.resolved === false ? " *" : ""),
    );
  return {
    title: "side by side",
    lead: ["Edge in bp [95%], each pipeline at its own speed"],
    rows: [
      ["pipeline", "answers in", ...latencies.map(({ label }) => label)],
      ...studies.map((study) => [study.name, formatNanos(study.serviceNs), ...edges(study)]),
    ],
    notes: [],
  };
}

export const sectionsOf = (studies: readonly Study[]): Section[] => [
  ...studies.map(sectionOf),
  ...studies.filter(({ sweep }) => sweep.length > 0).map(sweepOf),
  ...(studies.length > 1 ? [comparisonOf(studies)] : []),
];
