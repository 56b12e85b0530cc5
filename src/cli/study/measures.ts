// The one name and unit of each figure of a study, for the terminal, the page's tables and its charts.
import type { LatencyResult, Outcome } from "../../market/replay/desks.ts";
import type { ConfidenceInterval, Estimate } from "../../market/replay/tally.ts";
import type { ReportColumn, TableCell } from "../report/section.ts";
import { formatCount, formatMicros } from "../terminal.ts";

export interface StudyMeasure<Of = Outcome> extends ReportColumn<Of> {
  /** In its unit. */
  estimate(of: Of): Estimate;
}

const UNITS = {
  bp: { scale: 1, digits: 2 },
  "%": { scale: 100, digits: 0 },
  "$/$1M": { scale: 1, digits: 0 },
} as const;

function measure<Of = Outcome>(
  name: string,
  unit: keyof typeof UNITS,
  read: (of: Of) => [value: number | null, interval?: ConfidenceInterval],
): StudyMeasure<Of> {
  const { scale, digits } = UNITS[unit];
  const fixed = (value: number): string => value.toFixed(digits).replace(/^-(?=[0.]+$)/, "");
  const estimate = (of: Of): Estimate => {
    const [value, interval] = read(of);
    return {
      value: value === null ? null : scale * value,
      interval: interval ? [scale * interval[0], scale * interval[1]] : null,
    };
  };
  const cell = (of: Of): TableCell => {
    const { value, interval } = estimate(of);
    if (value === null) return "-";
    return interval ? [fixed(value), `[${interval.map(fixed).join(", ")}]`] : fixed(value);
  };
  return { name, unit, estimate, cell };
}

export const EDGE = measure("edge", "bp", (of) => [of.edgeBp, of.edgeBpInterval]);
export const NET_EDGE = measure("net edge", "bp", (of) => [of.netEdgeBp]);
export const SLIPPAGE = measure("slippage", "$/$1M", (of) => [of.slippagePerMillion, of.slippagePerMillionInterval]);
export const FILLED = measure("filled", "%", (of) => [of.fillRate]);
export const HITS = measure("hits", "%", (of) => [of.hitRate, of.hitRateInterval]);
export const FALSE_SIGNALS = measure("false signals", "%", (of) => [of.falseSignalRate, of.falseSignalRateInterval]);
export const BASELINE = measure<LatencyResult>("baseline", "bp", (of) => [of.baseline.edgeBp]);
export const ADVANTAGE = measure<LatencyResult>("advantage", "bp", (of) => [of.advantageBp, of.advantageBpInterval]);

export const formatNanos = (nanos: number): string => (nanos === 0 ? "0" : formatMicros(nanos / 1000));

/** A star marks a delay that is finer than the data resolves. */
export const starOf = ({ resolved }: LatencyResult): string => (resolved ? "" : " *");

type ResultColumn = ReportColumn<LatencyResult>;
export const LATENCY: ResultColumn = { name: "latency", isText: true, cell: (of) => of.label + starOf(of) };
export const DELAY: ResultColumn = { name: "delay", cell: (of) => formatNanos(of.delayNs) };
export const TRADES: ResultColumn = { name: "trades", cell: (of) => formatCount(of.trades) };
export const THRESHOLD: ResultColumn = { name: "threshold", isText: true, cell: (of) => String(of.threshold) };
export const SIGNALS: ResultColumn = { name: "signals", cell: (of) => formatCount(of.signals) };
