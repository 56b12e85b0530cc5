import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import type { Feed } from "../market.ts";
import type { PipelineConfig } from "../pipeline/config.ts";
import type { PipelinePlan } from "../pipeline/load.ts";
import { asOneFeed, type Feeds, type Pipeline } from "../pipeline/pipeline.ts";
import {
  DEFAULT_LATENCIES,
  Desk,
  fixedTimes,
  type LatencyResult,
  latencyOf,
  STUDY_OPTIONS,
  type StudyOptions,
} from "./desks.ts";
import { type SignalRule, type Survey, survey } from "./survey.ts";

export interface PipelineStudyOptions extends StudyOptions {
  /** A snapshot that the feeds go on from. */
  readonly start?: Uint8Array;
}

export interface Study extends Omit<Survey, "rules">, SignalRule {
  readonly name: string;
  readonly resolutionNs: number;
  readonly horizonNs: number;
  readonly feeBp: number;
  /** How old each context snapshot was at the last tick. */
  readonly contexts: readonly { readonly file: string; readonly ageSeconds: number }[];
  readonly warnings: readonly string[];
  /** At the pipeline's own threshold. */
  readonly latencies: readonly LatencyResult[];
  /** For each of the options' `thresholds`, a result at each latency. */
  readonly sweep: readonly LatencyResult[];
}

const OPTIONS = STUDY_OPTIONS.extend({ start: z.instanceof(Uint8Array).optional() });

/** Plays the feeds twice: to count and time the ticks, and then to trade at all latencies and thresholds at once. */
export async function studyLatency(
  plan: PipelinePlan,
  feeds: Feeds,
  options: PipelineStudyOptions = {},
): Promise<Study> {
  const {
    latencies: labels,
    thresholds = [],
    serviceNs,
    onTrade,
    start,
  } = validate(OPTIONS, options, "the study's options");
  const { config } = plan;
  if (thresholds.length > 0 && !plan.model)
    throw new PretickError("thresholds apply to a model's scores, and the pipeline has no model");
  const latencies = (labels ?? (plan.model ? DEFAULT_LATENCIES : [])).map(latencyOf);
  const feed = asOneFeed(feeds);
  const [surveyed, pipeline] = [plan.create(), plan.create()];
  if (start) for (const each of [surveyed, pipeline]) each.restore(start);
  const { rules, ...found } = await survey(surveyed, feed, [config.model?.threshold ?? 0, ...thresholds]);
  if (found.ticks === 0) throw new PretickError("the data holds no tick; if data.symbol is set, check it");
  const times = serviceNs === undefined ? found : fixedTimes(serviceNs);

  const { market, features } = surveyed;
  const origin = BigInt(market.seconds - Math.round((market.time - market.nanos) / 1e9)) * 1_000_000_000n;
  const setting = { times, execution: config.execution, contract: pipeline.market, origin };
  const desksOf = (rule: SignalRule, listener: typeof onTrade): Desk[] =>
    latencies.map((latency) => new Desk(latency, rule, setting, listener));
  const [own, ...swept] = rules;
  const desks = desksOf(own, swept.length === 0 ? onTrade : undefined);
  const sweep = swept.flatMap((rule) => desksOf(rule, onTrade));
  if (desks.length > 0) await trade(pipeline, config, feed, origin, [...desks, ...sweep]);

  const resultOf = (desk: Desk): LatencyResult => desk.resultWithBaseline(market.resolution);
  return {
    name: plan.name,
    ...found,
    ...own,
    ...times,
    resolutionNs: market.resolution,
    horizonNs: config.execution.horizon,
    feeBp: config.execution.feeBp,
    contexts: features.contexts.map(({ file, asOf }) => ({ file, ageSeconds: market.seconds - asOf })),
    warnings: warningsAbout(surveyed, config, found),
    latencies: desks.map(resultOf),
    sweep: sweep.map(resultOf),
  };
}

/** Under `sample`, the book moves between two rows, and orders must meet it as each message left it. */
function trade(
  pipeline: Pipeline,
  config: PipelineConfig,
  feed: Feed,
  origin: bigint,
  desks: readonly Desk[],
): Promise<void> {
  const { market } = pipeline;
  const book = pipeline.levels();
  /** After a snapshot, rows count their time from an earlier second than the market does. */
  let shift: number | undefined;
  let trusted = false;
  let heardAt = Number.NaN;
  const advance = (time: number, unbroken: boolean): void => {
    for (const desk of desks) desk.advance(time, trusted && unbroken ? book : undefined);
    // This overwrites `book`.
    pipeline.levels();
  };
  const afterMessage = (): void => {
    const silent = market.time - heardAt > config.staleAfter && market.resolution <= config.staleAfter;
    heardAt = market.time;
    if (!trusted) return;
    advance(market.time, !silent);
    trusted = !market.suspended && (book.bidPrices[0] < book.askPrices[0] || market.priceOnly);
  };
  const watched: Feed = (target, onTick) =>
    feed(target, () => {
      onTick();
      afterMessage();
    });
  return pipeline.run(config.sample ? watched : feed, ({ priced, afterBreak, status, score }) => {
    shift ??= Number(pipeline.timestamp - origin) - pipeline.time;
    const time = pipeline.time + shift;
    advance(time, priced && !afterBreak);
    trusted = priced;
    if (priced) for (const desk of desks) desk.decide(time, score, book, status === "ready");
  });
}

function warningsAbout(
  { market, manifest }: Pipeline,
  config: PipelineConfig,
  { statuses }: Pick<Survey, "statuses">,
): string[] {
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
