import type { LayerReport, LayerState, QuantizeReport } from "../../quantize/report.ts";
import { type ReportColumn, type Section, tableOf } from "../report/section.ts";
import { formatCount, formatNumber, formatPercent } from "../terminal.ts";
import {
  ERROR,
  FALSE_SIGNALS,
  FLIPPED,
  LATENCY,
  labelOf,
  type NamedVariant,
  namedVariants,
  SIZE,
  TICK,
} from "./measures.ts";

const heldOut = ({ samples }: QuantizeReport): string => `${formatCount(samples.heldOut)} held-out samples`;

export function variantsSection(report: QuantizeReport): Section {
  const streamed = report.before.tickMicros !== undefined;
  const columns: ReportColumn<NamedVariant>[] = [
    { name: "variant", isText: true, cell: labelOf },
    { name: "layers", isText: true, cell: ({ summary }) => summary },
    ERROR,
    LATENCY,
    ...(streamed ? [TICK] : []),
    SIZE,
    FLIPPED,
    FALSE_SIGNALS,
  ];
  return {
    title: "Variants",
    lead: [],
    table: tableOf(columns, namedVariants(report)),
    notes: [
      `Error is the difference from float32, as a share of how much the output varies, on ${heldOut(report)}.`,
      `Latency is the median time of ${streamed ? "a tick with its preparing" : "a run"}. Size is that of the weights, with the cache that holds them.`,
      "Flipped is the share of decisions that change, and false signals the share of clear ones that float32 does not give.",
    ],
  };
}

const beforeAndAfter = (column: ReportColumn<LayerState>): ReportColumn<LayerReport>[] =>
  (["before", "after"] as const).map((when) => ({
    name: `${column.name} ${when}`,
    cell: (layer) => column.cell(layer[when]),
  }));

const LAYER_COLUMNS: readonly ReportColumn<LayerReport>[] = [
  { name: "layer", isText: true, cell: ({ name }) => name },
  {
    name: "format",
    isText: true,
    cell: ({ before, after }) =>
      after.units < before.units ? [after.format, `with ${after.units} of ${before.units} inputs`] : after.format,
  },
  ERROR,
  ...beforeAndAfter(LATENCY),
  ...beforeAndAfter(SIZE),
];

export function layersSection(report: QuantizeReport): Section {
  const data = report.layerErrorsFrom === "held-out" ? heldOut(report) : "a few calibration samples";
  return {
    title: "Layers",
    lead: [],
    table: tableOf(LAYER_COLUMNS, report.layers),
    notes: [`A layer's error is the model's when only that layer has its format, on ${data}.`],
  };
}

export function verdictOf(report: QuantizeReport, output: string | undefined, forced: boolean): string {
  const { before, after, maxError, frontier } = report;
  const checked = `on ${heldOut(report)}`;
  if (forced && frontier.length === 1) return "No layer of this model can take this format. No model was written.";
  if (!after && forced)
    return `This format does not keep the error within ${formatPercent(maxError)} ${checked}. No model was written. Try another, raise --max-error, or leave out --precision to search.`;
  if (!after)
    return `No variant was faster with an error of at most ${formatPercent(maxError)} ${checked}. No model was written.`;
  const result = `${formatNumber(before.micros / after.micros)}x the speed of float32, with an error of ${formatPercent(after.error)} ${checked}.`;
  return `${result} ${output ? `Wrote ${output}.` : "Add --output to keep it."}`;
}
