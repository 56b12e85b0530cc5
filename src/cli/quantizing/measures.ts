// The one name and unit of each figure of `quantize`, for the terminal, the page's tables and its chart.
import type { Fidelity } from "../../quantize/fidelity.ts";
import type { LayerState, Measured, QuantizeReport } from "../../quantize/report.ts";
import type { Speed } from "../../quantize/trials.ts";
import type { ReportColumn } from "../report/section.ts";
import { formatBytes, formatMicros, formatPercent } from "../terminal.ts";

export const ERROR: ReportColumn<Pick<Fidelity, "error">> = { name: "error", cell: (of) => formatPercent(of.error) };
export const FLIPPED: ReportColumn<Fidelity> = { name: "flipped", cell: (of) => formatPercent(of.flips) };
export const FALSE_SIGNALS: ReportColumn<Fidelity> = {
  name: "false signals",
  cell: (of) => formatPercent(of.falseSignals),
};
export const SIZE: ReportColumn<Pick<LayerState, "weightBytes" | "weightsFitIn">> = {
  name: "size",
  cell: (of) => [formatBytes(of.weightBytes), of.weightsFitIn.toUpperCase()],
};
export const LATENCY: ReportColumn<Speed> = { name: "latency", cell: (of) => formatMicros(of.micros) };
export const TICK: ReportColumn<Speed> = { name: "tick alone", cell: (of) => formatMicros(of.tickMicros ?? of.micros) };

export interface NamedVariant extends Measured {
  /** What the charts call it. */
  readonly letter: string;
  readonly role?: "original" | "chosen";
}

/** In order of error. The search tries fewer variants than there are letters. */
export const namedVariants = ({ frontier, before, after }: QuantizeReport): NamedVariant[] =>
  frontier
    .toSorted((a, b) => a.error - b.error)
    .map((variant, i) => ({
      ...variant,
      letter: String.fromCharCode("A".charCodeAt(0) + i),
      role: variant === after ? "chosen" : variant === before ? "original" : undefined,
    }));

export const labelOf = ({ letter, role }: NamedVariant): string => (role ? `${letter} ${role}` : letter);
