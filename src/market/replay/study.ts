import { parseDuration } from "../../base/duration.ts";
import { PretickError } from "../../base/errors.ts";
import { BASIS_POINTS } from "../formula/market.ts";
import type { Feed } from "../market.ts";
import type { PipelineConfig } from "../pipeline/config.ts";
import type { PipelinePlan } from "../pipeline/load.ts";
import type { Pipeline } from "../pipeline/pipeline.ts";
import { type PipelineTimes, type Survey, survey, tiltOf } from "./survey.ts";
import type { ConfidenceInterval } from "./tally.ts";
import { type Timing, Trader } from "./trader.ts";

export interface StudyOptions {
  /** Times such as "10us", or the presets "on-device", "hybrid" and "cloud". */
  readonly latencies?: readonly string[];
  /** Replaces the measured time per tick, which makes a study repeatable to the last digit. */
  readonly serviceNs?: number;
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

export interface LatencyResult extends Outcome {
  readonly label: string;
  /** The mean, before any wait behind earlier ticks. */
  readonly delayNs: number;
  /** False if the delay is finer than the data can resolve. */
  readonly resolved: boolean;
  readonly baseline: Outcome;
  /** The edge less the baseline's. */
  readonly advantageBp: number | null;
  readonly advantageBpInterval: ConfidenceInterval;
}

export interface Study extends Survey {
  readonly name: string;
  readonly resolutionNs: number;
  readonly horizonNs: number;
  readonly feeBp: number;
  /** How old each context snapshot was at the last tick. */
  readonly contexts: readonly { readonly file: string; readonly ageSeconds: number }[];
  readonly warnings: readonly string[];
  readonly latencies: readonly LatencyResult[];
}

const TRANSITS = new Map<string, Timing["transit"]>([
  ["on-device", [0, 0]],
  ["hybrid", [5e6, 15e6]],
  ["cloud", [25e6, 45e6]],
]);
const DEFAULT_LATENCIES = ["0", ...TRANSITS.keys()];

type OwnTiming = Omit<Timing, "transit">;

/** A preset adds its transit to the pipeline's own time. A plain time is the whole delay, and includes it. */
function timingOf(label: string): (own: OwnTiming) => Timing {
  const transit = TRANSITS.get(label);
  if (transit) return (own) => ({ ...own, transit });
  const delay = parseDuration(label);
  if (delay === undefined) {
    throw new PretickError(
      `the latency ${label} is neither a time such as 10us nor ${[...TRANSITS.keys()].join(", ")}`,
    );
  }
  return ({ service, prepare, slice, catchUp }) => {
    const rest = Math.max(0, delay - service);
    return {
      service: delay - rest,
      prepare: Math.min(prepare, rest),
      slice,
      catchUp: Math.min(catchUp, rest),
      transit: [rest, rest],
    };
  };
}

/** Plays the feed twice: to count and time its ticks, and then to trade its signals at each latency. */
export async function studyLatency(plan: PipelinePlan, feed: Feed, options: StudyOptions = {}): Promise<Study> {
  const { execution } = plan.config;
  const labels = options.latencies ?? (plan.model ? DEFAULT_LATENCIES : []);
  const timers = labels.map(timingOf);
  const surveyed = plan.create();
  const found = await survey(surveyed, feed);
  if (found.ticks === 0) throw new PretickError("the data holds no tick; if data.symbol is set, check it");
  const { serviceNs, prepareNs, sliceNs, catchUpNs }: PipelineTimes =
    options.serviceNs === undefined ? found : { serviceNs: options.serviceNs, prepareNs: 0, sliceNs: 0, catchUpNs: 0 };

  const pipeline = plan.create();
  const desks = timers.map((timer, i) => {
    const timing = timer({ service: serviceNs, prepare: prepareNs, slice: sliceNs, catchUp: catchUpNs });
    const [model, baseline] = [0, 1].map(() => new Trader(timing, execution, pipeline.market));
    return { label: labels[i], timing, model, baseline };
  });
  if (desks.length > 0) await trade(pipeline, feed, desks, found.baselineThreshold);

  const { market, features } = surveyed;
  return {
    name: plan.name,
    ...found,
    serviceNs,
    prepareNs,
    sliceNs,
    catchUpNs,
    resolutionNs: market.resolution,
    horizonNs: execution.horizon,
    feeBp: execution.feeBp,
    contexts: features.contexts.map(({ file, asOf }) => ({ file, ageSeconds: market.seconds - asOf })),
    warnings: warningsAbout(surveyed, plan.config, found),
    latencies: desks.map(({ label, timing: { service, transit }, model, baseline }) => {
      const delayNs = service + (transit[0] + transit[1]) / 2;
      const advantage = model.tally.ratio("gain", "traded", BASIS_POINTS, baseline.tally);
      return {
        label,
        delayNs,
        resolved: delayNs === 0 || delayNs >= market.resolution,
        ...outcomeOf(model, execution.feeBp),
        baseline: outcomeOf(baseline, execution.feeBp),
        advantageBp: advantage.value,
        advantageBpInterval: advantage.interval,
      };
    }),
  };
}

function trade(
  pipeline: Pipeline,
  feed: Feed,
  desks: readonly Record<"model" | "baseline", Trader>[],
  baselineThreshold: number,
): Promise<void> {
  const traders = desks.flatMap(({ model, baseline }) => [model, baseline]);
  let book = pipeline.levels();
  return pipeline.run(feed, ({ time, priced, afterBreak, status, side }) => {
    for (const trader of traders) {
      if (priced && !afterBreak) trader.settle(time, book);
      else trader.abandon();
    }
    if (!priced) return;
    book = pipeline.levels();
    const tilt = tiltOf(book);
    const baselineSide = status === "ready" && Math.abs(tilt) > baselineThreshold ? Math.sign(tilt) : 0;
    for (const { model, baseline } of desks) {
      model.decide(time, side, book);
      baseline.decide(time, baselineSide, book);
    }
  });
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

function warningsAbout({ market, manifest }: Pipeline, config: PipelineConfig, { statuses }: Survey): string[] {
  const idle = statuses.ready === 0;
  const { rows, nanos } = manifest.warmUp;
  const usesTrades = [...config.define, ...config.features].some((text) =>
    /trade[A-Z]|(buy|sell)Volume|vwap\(/.test(text),
  );
  const warnings: [boolean, string][] = [
    [
      idle,
      `No tick was ready. The features need ${nanos / 1e9} s${rows > 0 ? ` and ${rows} rows` : ""} of good ticks to warm up.`,
    ],
    [
      idle && market.instruments.some(({ knowsDepth, depth }) => !knowsDepth && depth > 0),
      "The book lacks a level that the features read. If one file has a snapshot, put it first.",
    ],
    [
      statuses.gap > 0,
      "A gap is a lost message, or a level beyond those of the last snapshot: see trustBeyondSnapshot.",
    ],
    [statuses.overflow > 0, "A window over time had more rows than it has room for: raise maxRows, or set sample."],
    [
      usesTrades && market.instruments.every(({ trades }) => trades === 0),
      "The data has no trades, so tradeFlow and its like are always 0.",
    ],
    [market.priceOnly, "The data has no quotes, so fills pay no spread and have no limit on size."],
    [config.execution.horizon < market.resolution, "execution.horizon is shorter than the time between rows."],
  ];
  return warnings.filter(([applies]) => applies).map(([, warning]) => warning);
}
