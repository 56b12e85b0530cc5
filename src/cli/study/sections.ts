import type { LatencyResult } from "../../market/replay/desks.ts";
import type { Study } from "../../market/replay/study.ts";
import { type ReportColumn, type Section, type TableCell, tableOf } from "../report/section.ts";
import { formatCount } from "../terminal.ts";
import {
  ADVANTAGE,
  BASELINE,
  DELAY,
  EDGE,
  FALSE_SIGNALS,
  FILLED,
  formatNanos,
  HITS,
  LATENCY,
  NET_EDGE,
  SIGNALS,
  SLIPPAGE,
  starOf,
  THRESHOLD,
  TRADES,
} from "./measures.ts";

export const SYNTHETIC_WARNING =
  "SYNTHETIC DATA: a generated feed with a planted signal. It says nothing of any real market.";

/** Intervals for all would make a table too wide, and the charts have them. */
const withoutInterval = (column: ReportColumn<LatencyResult>): ReportColumn<LatencyResult> => ({
  ...column,
  cell: (result) => [column.cell(result)].flat()[0],
});

const COLUMNS = [
  LATENCY,
  EDGE,
  NET_EDGE,
  BASELINE,
  ADVANTAGE,
  ...[SLIPPAGE, HITS, FALSE_SIGNALS].map(withoutInterval),
  FILLED,
  TRADES,
  DELAY,
];

export function studySection(study: Study): Section {
  const { latencies, warnings } = study;
  const statuses = Object.entries(study.statuses).filter(([, count]) => count > 0);
  const unresolved = latencies.some(({ resolved }) => !resolved) ? " Those with * are finer, and prove nothing." : "";
  const notes = [
    `Edge is the gain from the fill to the mid ${formatNanos(study.horizonNs)} later. Net edge is after a fee of ${study.feeBp} bp.`,
    "Baseline is the edge of trading on book imbalance alone, and advantage is the edge less the baseline.",
    "Brackets hold 95% intervals. An advantage whose interval holds 0 is not significant.",
    `The data resolves delays down to ${formatNanos(study.resolutionNs)}.${unresolved}`,
  ];
  return {
    title: study.name,
    lead: [
      `${formatCount(study.ticks)} ticks: ${statuses.map(([status, count]) => `${formatCount(count)} ${status}`).join(", ")}`,
      `${formatCount(study.signals)} signals; ${formatNanos(study.serviceNs)} from message to answer`,
      ...study.contexts.map(({ file, ageSeconds }) => `${file} was ${formatCount(ageSeconds)} s old at the last tick`),
    ],
    table: tableOf(COLUMNS, latencies),
    notes: latencies.length > 0 ? notes : [],
    warnings,
  };
}

export const sweepSections = ({ name, sweep }: Study): Section[] =>
  sweep.length === 0
    ? []
    : [
        {
          title: `${name}, by threshold`,
          lead: [],
          table: tableOf([THRESHOLD, ...COLUMNS, SIGNALS], sweep),
          notes: [
            "The best of many thresholds looks better than it is. Choose on one period, and judge on a later one.",
          ],
        },
      ];

/** All studies have the same latencies, except that one without a model may have none. */
export const latenciesOf = (studies: readonly Study[]): readonly LatencyResult[] =>
  studies.find(({ latencies }) => latencies.length > 0)?.latencies ?? [];

export function comparisonSection(studies: readonly Study[]): Section {
  const edgeOf = (result: LatencyResult | undefined): TableCell => {
    if (!result) return "-";
    const [value, interval = ""] = [EDGE.cell(result)].flat();
    return [value, (interval + starOf(result)).trim()];
  };
  const columns: ReportColumn<Study>[] = [
    { name: "pipeline", isText: true, cell: ({ name }) => name },
    { name: "answers in", cell: ({ serviceNs }) => formatNanos(serviceNs) },
    ...latenciesOf(studies).map(({ label }, i) => ({
      name: `${EDGE.name} at ${label}`,
      unit: EDGE.unit,
      cell: (of: Study) => edgeOf(of.latencies[i]),
    })),
  ];
  return {
    title: "Side by side",
    lead: ["Each pipeline trades at its own speed."],
    table: tableOf(columns, studies),
    notes: [],
  };
}

/** In the terminal's order, which ends with the comparison. */
export const sectionsOf = (studies: readonly Study[]): Section[] => [
  ...studies.flatMap((study) => [studySection(study), ...sweepSections(study)]),
  ...(studies.length > 1 ? [comparisonSection(studies)] : []),
];
