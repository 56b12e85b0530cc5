import { z } from "zod";
import { excessOf, type SignalCounts, type SignalRates } from "./signal-rates.ts";

const share = z.number().min(0).max(1);

/** What a model must show on a node, first in the shadow of the running one and then live. */
export const GATES = z.object({
  /** Ticks that the model must have answered. */
  minTicks: z.int().min(100).default(1000),
  /** A limit on the p99 of its answer. By default, `maxSlowdown` times the running model's, and 20 µs more. */
  p99Micros: z.number().positive().optional(),
  maxSlowdown: z.number().min(1).default(2),
  maxErrors: share.default(0),
  maxNonFinite: share.default(0),
  /** Of the ticks on which either model signals, the share on which their scores differ in sign. */
  maxDisagreement: share.default(0.25),
  /** How many times more often, or less often, than the running model it may signal. */
  maxRateChange: z.union([z.number().gt(1), z.literal("any")], 'expected a factor above 1, or "any"').default(10),
  /** How scores are judged once their outcome is known: by what their signals earn after fees, or as forecasts of the label. */
  quality: z.enum(["edge", "squared-error", "none"]).default("edge"),
  /** Stretches of two horizons in which quality must have been compared. */
  minBlocks: z.int().min(5).default(10),
  /** A node on which it is not better keeps its own model, and that is no failure. */
  mustBeat: z.boolean().default(false),
});
export type Gates = z.output<typeof GATES>;
export type GateOptions = z.input<typeof GATES>;

/** A model's errors and latency, in the shadow or live. */
export interface Health {
  readonly ticks: number;
  readonly errors: number;
  readonly firstError?: string;
  readonly nonFinite: number;
  readonly p99Micros: number;
  /** What its true p99 is surely above, given how few ticks there were. */
  readonly p99FloorMicros: number;
}

/** How it differs from the running model, on the same ticks. */
export interface TrialComparison {
  readonly signals: number;
  readonly opposed: number;
  /** The mean, over blocks of time, of how much better it did; and that mean's standard error. */
  readonly gain: { readonly blocks: number; readonly mean: number; readonly error: number };
}

export interface Evidence {
  readonly health: Health;
  /** These three are missing where no model is running. */
  readonly incumbentP99Micros?: number;
  readonly comparison?: TrialComparison;
  readonly rates?: SignalRates;
  /** It has passed the shadow, and this is of the ticks since. */
  readonly live?: boolean;
}

export const VERDICTS = ["pass", "inconclusive", "fail", "declined"] as const;

export interface Judgement {
  readonly verdict: (typeof VERDICTS)[number];
  readonly reason?: string;
}

const SLACK_MICROS = 20;
/** In standard errors. Evidence is looked at again and again, so a failure must be this clear. */
export const CLEARLY = 3;
/** In standard errors, in the shadow. Live, the gain need only be confirmed. */
const SURELY_BETTER = 2;
/** Signals come in runs, so it takes this many to say anything of their share. */
const LEAST_SIGNALS = 100;
/** In standard errors. Among many symbols, one burst on one of them is no reason to hold up a rollout. */
const SUSPICIOUSLY = 2;

const figure = (value: number): string => String(Number(value.toPrecision(3)));
const waiting = (reason: string): Judgement => ({ verdict: "inconclusive", reason });
const failing = (reason: string): Judgement => ({ verdict: "fail", reason });

type Gate = (evidence: Evidence, gates: Gates) => Judgement | undefined;

const soundness: Gate = (
  { health: { ticks, errors, firstError, nonFinite } },
  { minTicks, maxErrors, maxNonFinite },
) => {
  const of = Math.max(ticks, minTicks);
  if (errors > maxErrors * of)
    return failing(`${errors} of ${ticks} ticks ended in an error${firstError ? `: ${firstError}` : ""}`);
  if (nonFinite > maxNonFinite * of) return failing(`${nonFinite} of ${ticks} scores were not finite`);
  return ticks < minTicks ? waiting(`it has answered ${ticks} of ${minTicks} ticks`) : undefined;
};

const latency: Gate = ({ health, incumbentP99Micros = Infinity }, { p99Micros, maxSlowdown }) => {
  const limit = p99Micros ?? maxSlowdown * incumbentP99Micros + SLACK_MICROS;
  if (health.p99Micros <= limit) return undefined;
  const reason = `its p99 is ${figure(health.p99Micros)} µs, and the limit ${figure(limit)}`;
  return health.p99FloorMicros > limit ? failing(reason) : waiting(reason);
};

const agreement: Gate = ({ comparison }, { maxDisagreement }) => {
  if (!comparison || comparison.opposed <= maxDisagreement * comparison.signals) return undefined;
  const reason = `it opposes the running model on ${comparison.opposed} of ${comparison.signals} signals`;
  return comparison.opposed > maxDisagreement * comparison.signals + LEAST_SIGNALS ? failing(reason) : waiting(reason);
};

const rate: Gate = ({ rates }, { maxRateChange: factor }) => {
  if (!rates || factor === "any") return undefined;
  const { all, bySymbol, blocks } = rates;
  const judgeCounts = (counts: SignalCounts): Judgement[] => {
    const { running, candidate, symbol } = counts;
    // The 1 lets rare signals pass: a few against none say nothing.
    if (Math.max(running, candidate) <= factor * (Math.min(running, candidate) + 1)) return [];
    const excess = excessOf(counts, running > candidate ? "running" : "candidate", factor);
    const reason = `it gave ${candidate} signals${symbol ? ` for ${symbol}` : ""} where the running model gave ${running}, and the limit is a factor of ${factor}`;
    // Together, the symbols get no more chances to fail it falsely than one does.
    const clearly = Math.sqrt(CLEARLY ** 2 + (symbol ? 2 * Math.log(bySymbol.length) : 0));
    if (excess > clearly) return [failing(reason)];
    // Fewer blocks than that square could not have shown it.
    return !symbol || excess >= SUSPICIOUSLY || blocks <= SUSPICIOUSLY ** 2 + 1 ? [waiting(reason)] : [];
  };
  const findings = [all, ...bySymbol].flatMap(judgeCounts);
  return findings.find(({ verdict }) => verdict === "fail") ?? findings[0];
};

const quality: Gate = ({ comparison, live }, { quality, minBlocks, mustBeat }) => {
  if (!comparison || quality === "none") return undefined;
  const { blocks, mean, error } = comparison.gain;
  if (blocks < minBlocks) return waiting(`it has outcomes for ${blocks} of ${minBlocks} blocks`);
  const gain = `its gain in ${quality} is ${figure(mean)} ± ${figure(error)}`;
  if (mustBeat)
    return mean > (live ? 0 : SURELY_BETTER * error)
      ? undefined
      : { verdict: "declined", reason: `it is no better here: ${gain}` };
  return mean < -CLEARLY * error ? failing(`it does worse than the running model: ${gain}`) : undefined;
};

/** A model passes only if no gate fails, declines or is inconclusive. */
export function judge(evidence: Evidence, gates: Gates): Judgement {
  const findings = [soundness, latency, agreement, rate, quality].flatMap((gate) => gate(evidence, gates) ?? []);
  const first = (verdict: Judgement["verdict"]) => findings.find((finding) => finding.verdict === verdict);
  return first("fail") ?? first("declined") ?? first("inconclusive") ?? { verdict: "pass" };
}
