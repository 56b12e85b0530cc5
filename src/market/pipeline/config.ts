import { z } from "zod";
import { parseDuration } from "../../base/duration.ts";
import { PretickError } from "../../base/errors.ts";
import { ROLES } from "../../data/series/layouts.ts";
import { isTimeZone } from "../../data/time.ts";
import { addressFault, BINANCE_VENUES, BYBIT_VENUES, hasOwnFeed } from "../feeds/venues.ts";
import { canonicalName, nameOf } from "../formula/names.ts";

const isDuration = (text: string): boolean => (parseDuration(text) ?? 0) > 0;
const durationText = z.string().refine(isDuration, "expected a time above 0 with its unit, such as 100ms");
/** Becomes nanoseconds. */
const duration = durationText.transform((text) => parseDuration(text) as number);

const MAX_FORMULAS = 4096;
const MAX_FORMULA_LENGTH = 20_000;
const MAX_INSTRUMENTS = 256;
const MAX_SYMBOLS = 10_000;

const FORMULAS = z.array(z.string().max(MAX_FORMULA_LENGTH).transform(canonicalName)).max(MAX_FORMULAS);
const areDistinct = (formulas: readonly string[]): boolean => new Set(formulas.map(nameOf)).size === formulas.length;

export const FEATURE_NAMES = FORMULAS.min(1).refine(areDistinct, "a feature is listed twice");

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
  options: z
    .record(z.string(), z.unknown())
    .refine(({ tune }) => typeof tune !== "string", "tune takes true or seconds here: name a tuned bundle as the file")
    .default({}),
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

const SYMBOL = z
  .string()
  .regex(
    /^[\p{L}\p{N}_$][\p{L}\p{N}_$./:-]{0,99}$/u,
    "expected a symbol such as BTCUSDT or BTC/USDT:USDT, of at most 100 characters",
  );

const SYMBOLS = z
  .array(SYMBOL)
  .min(1)
  .max(MAX_SYMBOLS)
  .refine((all) => new Set(all.map((one) => one.toUpperCase())).size === all.length, "a symbol is listed twice");

const FEED = z.strictObject({
  exchange: z.string().regex(/^[a-z0-9]+$/, "expected binance, bybit, or an exchange's id in ccxt, such as kraken"),
  symbol: SYMBOL.optional(),
  venue: z.enum([...BINANCE_VENUES, ...BYBIT_VENUES]).default("spot"),
  streamUrl: z.url({ protocol: /^wss?$/ }).optional(),
  depthUrl: z.url({ protocol: /^https?$/ }).optional(),
  bookLimit: z.int().positive().optional(),
  /** For the constructor of an exchange in ccxt. */
  ccxt: z.record(z.string(), z.json()).optional(),
});

/** `others` are the symbols that will take the place of its own. */
function feedFault(feed: Partial<z.output<typeof FEED>>, others: readonly string[] = []): string | undefined {
  const { exchange, symbol, venue = "spot" } = feed;
  if (exchange === undefined) return undefined;
  const isOwn = hasOwnFeed(exchange);
  const allowed = { streamUrl: isOwn, depthUrl: exchange === "binance", bookLimit: !isOwn, ccxt: !isOwn };
  const stray = (["streamUrl", "depthUrl", "bookLimit", "ccxt"] as const).find((key) => feed[key] && !allowed[key]);
  if (stray) return `the exchange ${exchange} takes no ${stray}${isOwn ? "" : "; its addresses go in ccxt.urls"}`;
  return addressFault(exchange, venue, symbol === undefined ? others : [symbol, ...others]);
}

const INSTRUMENTS = z
  .record(
    z.string().regex(/^[A-Za-z_]\w*$/, "an instrument's name is a letter, then letters, digits or _"),
    FEED.partial().extend({ data: DATA.optional() }),
  )
  .refine((all) => Object.keys(all).length >= 1 && Object.keys(all).length <= MAX_INSTRUMENTS, {
    error: `expected from 1 to ${MAX_INSTRUMENTS} instruments`,
  });

const SAMPLE = z.union(
  [
    duration.transform((nanos) => ({ nanos })),
    z.strictObject({ trades: z.int().positive() }),
    z.strictObject({ volume: z.number().positive() }),
  ],
  { error: 'expected a time such as "10ms", { "trades": N } or { "volume": V }' },
);

const KEYS = z.strictObject({
  name: z.string().optional(),
  feed: FEED.optional(),
  instruments: INSTRUMENTS.optional(),
  symbols: SYMBOLS.optional(),
  data: DATA.default({}),
  staleAfter: duration.prefault("5s"),
  bridge: duration.optional(),
  trustBeyondSnapshot: z.boolean().default(false),
  plugins: z.array(z.string()).default([]),
  define: FORMULAS.default([]),
  features: FEATURE_NAMES,
  labels: FORMULAS.min(1).refine(areDistinct, "a label is listed twice").default(["1s"]),
  sample: SAMPLE.optional(),
  maxRows: z
    .int()
    .min(2)
    .max(2 ** 26)
    .optional(),
  maxLevels: z
    .int()
    .min(16)
    .max(2 ** 22)
    .default(2 ** 15),
  model: MODEL.optional(),
  execution: EXECUTION.prefault({}),
});

export const PIPELINE = KEYS.refine(({ feed, instruments }) => !(feed && instruments), {
  error: "give either feed, for one instrument, or instruments",
})
  .refine(({ feed, symbols }) => !feed || feed.symbol !== undefined || symbols !== undefined, {
    error: "give feed.symbol, or a list of symbols",
  })
  .superRefine(({ feed, instruments = {}, symbols }, context) => {
    const feeds = feed
      ? [{ path: ["feed"], feed }]
      : Object.entries(instruments).map(([name, one]) => ({ path: ["instruments", name], feed: one }));
    for (const [index, { path, feed: one }] of feeds.entries()) {
      const message = feedFault(one, index === 0 ? symbols : []);
      if (message) context.addIssue({ code: "custom", path, message });
    }
  });

/** A pipeline as it is written. */
export type PipelineFile = z.input<typeof PIPELINE>;
/** The same, checked, with defaults filled in and times in nanoseconds. */
export type PipelineConfig = z.output<typeof PIPELINE>;
export type ModelConfig = z.output<typeof MODEL>;
export type Execution = z.output<typeof EXECUTION>;
export type ScoreConfig = z.output<typeof SCORE>;
export type StatePolicy = z.output<typeof STATE_POLICY>;

/** The one instrument of a pipeline without `instruments` has no name. */
export const instrumentNames = ({ instruments }: PipelineConfig): string[] =>
  instruments ? Object.keys(instruments) : [""];

interface Named {
  readonly symbol?: string;
}

/** The keys of a pipeline's file that name symbols. */
interface SymbolKeys {
  readonly symbols?: readonly string[];
  readonly feed?: Named;
  readonly data?: Named;
  readonly instruments?: Readonly<Record<string, Named & { readonly data?: Named }>>;
}

/** The pipeline that trades one of a file's `symbols`. The symbol is its first instrument's, and the others stay. */
export function forSymbol<Config extends SymbolKeys>(config: Config, symbol: string): Config {
  const { feed, instruments, data } = config;
  const single = { ...config, symbols: undefined };
  if (!instruments) return { ...single, feed: feed && { ...feed, symbol }, data: { ...data, symbol } };
  const [[name, traded]] = Object.entries(instruments);
  const { symbol: _, ...shared } = data ?? {};
  return {
    ...single,
    data: config.symbols ? shared : data,
    instruments: { ...instruments, [name]: { ...traded, symbol, data: { ...traded.data, symbol } } },
  };
}

/** Away from a node, a file's `symbols` are played one at a time: the one that is wanted, `data.symbol`, or the only one. */
export function chosenSymbol({ symbols, data, instruments = {} }: SymbolKeys, wanted?: string): string | undefined {
  if (!symbols) return wanted;
  const name = wanted ?? Object.values(instruments).at(0)?.data?.symbol ?? data?.symbol;
  if (name === undefined) return symbols.length === 1 ? symbols[0] : undefined;
  const symbol = symbols.find((one) => one.toUpperCase() === name.toUpperCase());
  if (symbol === undefined) throw new PretickError(`${name} is not one of the pipeline's symbols`);
  return symbol;
}

/** The same file, set to play the symbol that is chosen, if one is. */
export function withSymbol(config: PipelineConfig, wanted?: string): PipelineConfig {
  const symbol = chosenSymbol(config, wanted);
  return symbol === undefined ? config : { ...forSymbol(config, symbol), symbols: config.symbols };
}

/** The symbol of each instrument, where the file gives one. */
export const instrumentSymbols = ({ feed, instruments, data }: PipelineConfig): (string | undefined)[] =>
  instruments ? Object.values(instruments).map((one) => one.symbol ?? one.data?.symbol) : [feed?.symbol ?? data.symbol];
