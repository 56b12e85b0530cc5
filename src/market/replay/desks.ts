// Trades one series of scores at each of several latencies and thresholds, side by side.
import { z } from "zod";
import { parseDuration } from "../../base/duration.ts";
import { PretickError } from "../../base/errors.ts";
import { BASIS_POINTS } from "../formula/market.ts";
import type { Execution } from "../pipeline/config.ts";
import type { Levels } from "../pipeline/executable.ts";
import { sideOf } from "../pipeline/side.ts";
import { type PipelineTimes, type SignalRule, tiltOf } from "./survey.ts";
import type { ConfidenceInterval } from "./tally.ts";
import { type Contract, type Timing, Trader, type ValuedFill } from "./trader.ts";

export interface StudyOptions {
  /** Times such as "10us", or the presets "on-device", "hybrid" and "cloud". */
  readonly latencies?: readonly string[];
  /** Each is tried at each latency, all in the same pass. */
  readonly thresholds?: readonly number[];
  /** Replaces the measured time per tick, which makes a study repeatable to the last digit. */
  readonly serviceNs?: number;
  /** Gets each trade as it is valued: those of `thresholds`, or without them those of the pipeline's own threshold. */
  readonly onTrade?: (trade: Trade) => void;
}

export interface Trade extends Omit<ValuedFill, "time" | "due"> {
  readonly latency: string;
  readonly threshold: number;
  /** Of the signal's row, in nanoseconds since 1970. */
  readonly time: bigint;
  readonly fillTime: bigint;
}

/** A figure is null if there was no trade. */
export interface Outcome {
  readonly trades: number;
  readonly unvalued: number;
  readonly fillRate: number | null;
  readonly edgeBp: number | null;
  readonly edgeBpInterval: ConfidenceInterval;
  readonly netEdgeBp: number | null;
  readonly slippagePerMillion: number | null;
  readonly slippagePerMillionInterval: ConfidenceInterval;
  readonly hitRate: number | null;
  readonly hitRateInterval: ConfidenceInterval;
  readonly falseSignalRate: number | null;
  readonly falseSignalRateInterval: ConfidenceInterval;
}

/** The result of one threshold at one latency. */
export interface DeskResult extends Outcome {
  readonly label: string;
  readonly threshold: number;
  /** Rows whose score was beyond the threshold. */
  readonly signals: number;
  /** The mean, before any wait behind earlier ticks. */
  readonly delayNs: number;
  /** False if the delay is finer than the data can resolve. */
  readonly resolved: boolean;
}

export interface LatencyResult extends DeskResult {
  readonly baseline: Outcome;
  /** The edge less the baseline's. */
  readonly advantageBp: number | null;
  readonly advantageBpInterval: ConfidenceInterval;
}

const MAX_LATENCIES = 100;
const MAX_THRESHOLDS = 1000;

export const STUDY_OPTIONS = z.strictObject({
  latencies: z.array(z.string()).max(MAX_LATENCIES).optional(),
  thresholds: z.array(z.number().nonnegative()).max(MAX_THRESHOLDS).optional(),
  serviceNs: z.number().nonnegative().optional(),
  onTrade: z.custom<StudyOptions["onTrade"]>((value) => typeof value === "function", "expected a function").optional(),
});

const TRANSITS = new Map<string, Timing["transit"]>([
  ["on-device", [0, 0]],
  ["hybrid", [5e6, 15e6]],
  ["cloud", [25e6, 45e6]],
]);
export const DEFAULT_LATENCIES = ["0", ...TRANSITS.keys()];

export interface LatencyModel {
  readonly label: string;
  timing(own: PipelineTimes): Timing;
}

export const fixedTimes = (serviceNs: number): PipelineTimes => ({ serviceNs, prepareNs: 0, sliceNs: 0, catchUpNs: 0 });

/** A preset adds its transit to the pipeline's own time. A plain time is the whole delay, and includes it. */
export function latencyOf(label: string): LatencyModel {
  const transit = TRANSITS.get(label);
  const delay = transit ? Infinity : parseDuration(label);
  if (delay === undefined) {
    throw new PretickError(
      `the latency ${label} is neither a time such as 10us nor ${[...TRANSITS.keys()].join(", ")}`,
    );
  }
  return {
    label,
    timing({ serviceNs, prepareNs, sliceNs, catchUpNs }) {
      const rest = Math.max(0, delay - serviceNs);
      return {
        service: Math.min(serviceNs, delay),
        prepare: Math.min(prepareNs, rest),
        slice: sliceNs,
        catchUp: Math.min(catchUpNs, rest),
        transit: transit ?? [rest, rest],
      };
    },
  };
}

/** What all the desks of a study share. */
export interface DeskSetting {
  readonly times: PipelineTimes;
  readonly execution: Execution;
  readonly contract: Contract;
  /** The nanoseconds since 1970 from which times count. */
  readonly origin: bigint;
}

/** Trades the scores beyond one threshold at one latency, and beside them the baseline. */
export class Desk {
  readonly #label: string;
  readonly #rule: SignalRule;
  readonly #timing: Timing;
  readonly #feeBp: number;
  readonly #model: Trader;
  readonly #baseline: Trader;

  constructor(latency: LatencyModel, rule: SignalRule, setting: DeskSetting, onTrade?: StudyOptions["onTrade"]) {
    const { times, execution, contract, origin } = setting;
    const since1970 = (time: number): bigint => origin + BigInt(Math.round(time));
    const report = ({ time, due, ...fill }: ValuedFill): void =>
      onTrade?.({
        latency: latency.label,
        threshold: rule.threshold,
        time: since1970(time),
        fillTime: since1970(due),
        ...fill,
      });
    this.#label = latency.label;
    this.#rule = rule;
    this.#timing = latency.timing(times);
    this.#feeBp = execution.feeBp;
    this.#model = new Trader(this.#timing, execution, contract, onTrade && report);
    this.#baseline = new Trader(this.#timing, execution, contract);
  }

  /** Goes on to `time`. `book` stood until then; without one, the prices in between cannot be trusted. */
  advance(time: number, book: Levels | undefined): void {
    if (book) {
      this.#model.settle(time, book);
      this.#baseline.settle(time, book);
    } else {
      this.#model.abandon();
      this.#baseline.abandon();
    }
  }

  /** Takes a row. The baseline trades only those that are `ready`, as only they can have a score. */
  decide(time: number, score: number, book: Levels, ready: boolean): void {
    const { threshold, baselineThreshold } = this.#rule;
    this.#model.decide(time, sideOf(score, threshold), book, score);
    this.#baseline.decide(time, ready ? sideOf(tiltOf(book), baselineThreshold) : 0, book);
  }

  result(resolutionNs: number): DeskResult {
    const { service, transit } = this.#timing;
    const delayNs = service + (transit[0] + transit[1]) / 2;
    return {
      label: this.#label,
      threshold: this.#rule.threshold,
      signals: this.#rule.signals,
      delayNs,
      resolved: delayNs === 0 || delayNs >= resolutionNs,
      ...outcomeOf(this.#model, this.#feeBp),
    };
  }

  resultWithBaseline(resolutionNs: number): LatencyResult {
    const advantage = this.#model.tally.ratio("gain", "traded", BASIS_POINTS, this.#baseline.tally);
    return {
      ...this.result(resolutionNs),
      baseline: outcomeOf(this.#baseline, this.#feeBp),
      advantageBp: advantage.value,
      advantageBpInterval: advantage.interval,
    };
  }
}

function outcomeOf({ tally, unvalued }: Trader, feeBp: number): Outcome {
  const edge = tally.ratio("gain", "traded", BASIS_POINTS);
  const slippage = tally.ratio("slippage", "traded", 1e6);
  const hits = tally.ratio("hits", "trades");
  const falseSignals = tally.ratio("falseSignals", "trades");
  const trades = tally.sum("trades");
  return {
    trades,
    unvalued,
    fillRate: trades > 0 ? tally.sum("traded") / tally.sum("wanted") : null,
    edgeBp: edge.value,
    edgeBpInterval: edge.interval,
    netEdgeBp: edge.value === null ? null : edge.value - feeBp,
    slippagePerMillion: slippage.value,
    slippagePerMillionInterval: slippage.interval,
    hitRate: hits.value,
    hitRateInterval: hits.interval,
    falseSignalRate: falseSignals.value,
    falseSignalRateInterval: falseSignals.interval,
  };
}
