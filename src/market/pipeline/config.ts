import { z } from "zod";
import { parseDuration } from "../../base/duration.ts";
import { ROLES } from "../../data/series/layouts.ts";
import { canonicalName } from "../features/syntax.ts";

const isDuration = (text: string): boolean => (parseDuration(text) ?? 0) > 0;
const durationText = z.string().refine(isDuration, "expected a time above 0 with its unit, such as 100ms");
/** Becomes nanoseconds. */
const duration = durationText.transform((text) => parseDuration(text) as number);

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

export const FEATURE_NAMES = z
  .array(z.string().transform(canonicalName))
  .min(1)
  .refine((names) => new Set(names).size === names.length, "a feature is listed twice");

export const SCORE = z.strictObject({
  output: z.string().optional(),
  /** The score is the output's element `index`, less its element `minus` if that is given. */
  index: z.int().nonnegative().optional(),
  minus: z.int().nonnegative().optional(),
  threshold: z.number().nonnegative().default(0),
});

/** Where a model with carried state starts from when it replaces another on a node. */
export const STATE_POLICY = z.enum(["reset", "replay", "carry"]);

const MODEL = SCORE.extend({
  file: z.string(),
  /** For `compile` or `load`, which check them. */
  options: z.record(z.string(), z.unknown()).default({}),
  onSwap: STATE_POLICY.optional(),
});

const EXECUTION = z.strictObject({
  horizon: duration.prefault("1s"),
  spacing: duration.prefault("100ms"),
  notional: z.number().positive().default(10_000),
  multiplier: z.number().positive().default(1),
  feeBp: z.number().default(0),
});

const DATA = z.strictObject({
  symbol: z.string().optional(),
  exchange: z.string().optional(),
  header: z.array(z.string()).optional(),
  timeColumn: z.string().optional(),
  timeFormat: z.string().optional(),
  priceColumn: z.string().optional(),
  roles: z.partialRecord(z.enum(ROLES), z.string()).optional(),
  ignore: z.array(z.string()).optional(),
  barStamp: z.enum(["start", "end"]).optional(),
  barLength: durationText.optional(),
  dateOrder: z.enum(["day-first", "month-first"]).optional(),
  timeZone: z.string().refine(isTimeZone, "expected a zone such as America/New_York").optional(),
  decimal: z.enum([".", ","]).optional(),
});

const FEED = z.strictObject({
  exchange: z.literal("binance"),
  symbol: z.string().regex(/^\w+$/),
  venue: z.enum(["spot", "usdm", "coinm"]).default("spot"),
  streamUrl: z.url({ protocol: /^wss?$/ }).optional(),
  depthUrl: z.url({ protocol: /^https?$/ }).optional(),
});

export const PIPELINE = z.strictObject({
  name: z.string().optional(),
  feed: FEED.optional(),
  data: DATA.default({}),
  staleAfter: duration.prefault("5s"),
  trustBeyondSnapshot: z.boolean().default(false),
  plugins: z.array(z.string()).default([]),
  features: FEATURE_NAMES,
  labels: z.array(durationText).min(1).default(["1s"]),
  model: MODEL.optional(),
  execution: EXECUTION.prefault({}),
});

/** A pipeline as it is written. */
export type PipelineFile = z.input<typeof PIPELINE>;
/** The same, checked, with defaults filled in and times in nanoseconds. */
export type PipelineConfig = z.output<typeof PIPELINE>;
export type ModelConfig = z.output<typeof MODEL>;
export type Execution = z.output<typeof EXECUTION>;
export type ScoreConfig = z.output<typeof SCORE>;
export type StatePolicy = z.output<typeof STATE_POLICY>;
