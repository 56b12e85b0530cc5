// The layouts of vendors' files.
import type { TimeOptions } from "../time.ts";

/** What a column can be to the reader, apart from the time and the price. */
export const ROLES = [
  "date",
  "endTime",
  "symbol",
  "exchange",
  "bid",
  "ask",
  "bidSize",
  "askSize",
  "size",
  "side",
  "buyerIsMaker",
] as const;
export type ColumnRole = (typeof ROLES)[number] | "time" | "price";

export type BarStamp = "start" | "end";

/** How a vendor's files are recognised, and what its documents say that the headings do not. */
export interface VendorLayout extends TimeOptions {
  readonly name: string;
  /** A file has all of these headings. Without a header, it has just these columns, and `cells` recognises it. */
  readonly headings: string;
  /** What each row's cells look like, from the left. */
  readonly cells?: readonly RegExp[];
  /** Matches the file's name or, for a zip archive, that of the file in it. */
  readonly fileName?: RegExp;
  /** Other files have cells of the same look, so the numbers must also behave as those of their headings do. */
  readonly isAmbiguous?: boolean;
  /** Its counts since 1970 go by the clock of `data.timeZone`, and not by UTC. */
  readonly hasLocalCounts?: boolean;
  readonly roles?: Readonly<Partial<Record<ColumnRole, string>>>;
  readonly ignore?: readonly string[];
  readonly barStamp?: BarStamp;
  /** Each row is a trade or a quote as it happened, so a long pause is a hole in the data. */
  readonly ticks?: boolean;
  /** A blank bid or ask has not changed. */
  readonly blanksHold?: boolean;
  /** The side is a set of bits, and a row with neither of these is no trade. */
  readonly sideBits?: { readonly buy: number; readonly sell: number };
}

const ANY = /^/;
const WHOLE = /^\d+$/;
const NUMBER = /^[+-]?[\d.,]+(e[+-]?\d+)?$/i;
const BOOLEAN = /^(true|false)$/i;
const SECONDS = /^\d{10}$/;
const SPLIT_SECONDS = /^\d{10}(\.\d+)?$/;
const MILLIS_OR_MICROS = /^\d{13}(\d{3})?$/;
const CLOCK = /^(\d\d?:\d\d.*|\d{4,6})$/;
const COMPACT_TIME = /^\d{8} \d{6}$/;
const NINJATRADER_TIME = /^\d{8} \d{6} \d{7}$/;
const DOTTED_DATE = /^\d+\.\d\d\.\d+/;
const OHLC = [NUMBER, NUMBER, NUMBER, NUMBER];

const NINJATRADER_EXPORT = /\.(Last|Bid|Ask)\.txt/i;
const METATRADER_SIDES = { buy: 32, sell: 64 };
/** HistData keeps Eastern Standard Time all year. The names of these zones have the sign reversed. */
const ALWAYS_EST = "Etc/GMT+5";

/** Files with a header. The first that fits is taken, and a table that fits none is read by its headings alone. */
export const HEADED_LAYOUTS: readonly VendorLayout[] = [
  { name: "Binance klines", headings: "open_time open high low close close_time taker_buy_volume" },
  { name: "Binance trades", headings: "id price qty time is_buyer_maker", ticks: true },
  { name: "Binance aggregated trades", headings: "agg_trade_id price transact_time is_buyer_maker", ticks: true },
  {
    name: "Binance best quotes",
    headings: "update_id best_bid_price best_ask_price transaction_time event_time",
    roles: { time: "event_time" },
    ticks: true,
  },
  { name: "Bybit or BitMEX trades", headings: "timestamp symbol side size price tickDirection", ticks: true },
  { name: "Bybit spot trades", headings: "id timestamp price volume side", cells: [WHOLE, /^\d{13}$/], ticks: true },
  { name: "CryptoDataDownload bars", headings: "unix date symbol open high low close", barStamp: "start" },
  { name: "CryptoDataDownload bars", headings: "unix_timestamp date symbol open high low close", barStamp: "start" },
  { name: "Dukascopy bars", headings: "gmt_time open high low close", dateOrder: "day-first", barStamp: "start" },
  ...["local_time", "time"].map(
    (time): VendorLayout => ({
      name: "Dukascopy bars",
      headings: `${time} open high low close volume`,
      cells: [/^\d\d\.\d\d\.\d{4} \d\d:\d\d:\d\d\.000( GMT.*)?$/],
      dateOrder: "day-first",
      barStamp: "start",
    }),
  ),
  {
    name: "Dukascopy ticks",
    headings: "ask bid askVolume bidVolume",
    cells: [/^\d\d\.\d\d\.\d{4} \d\d:\d\d:\d\d\.\d{3}( GMT.*)?$/],
    dateOrder: "day-first",
    ticks: true,
  },
  ...["time_(UTC)", "time_(GMT)", "time_(EET)"].flatMap((time): VendorLayout[] => [
    {
      name: "Dukascopy bars",
      headings: `${time} open high low close volume`,
      cells: [DOTTED_DATE],
      dateOrder: "day-first",
      barStamp: "start",
    },
    { name: "Dukascopy ticks", headings: `${time} ask bid askVolume bidVolume`, dateOrder: "day-first", ticks: true },
  ]),
  { name: "MetaTrader bars", headings: "date open high low close tickvol spread", barStamp: "start" },
  {
    name: "MetaTrader bars",
    headings: "time open high low close tick_volume spread",
    barStamp: "start",
    hasLocalCounts: true,
  },
  {
    name: "MetaTrader ticks",
    headings: "time_msc bid ask last volume_real flags",
    roles: { time: "time_msc", size: "volume_real", side: "flags" },
    sideBits: METATRADER_SIDES,
    hasLocalCounts: true,
    ticks: true,
  },
  {
    name: "MetaTrader ticks",
    headings: "date time bid ask last volume flags",
    roles: { side: "flags" },
    sideBits: METATRADER_SIDES,
    blanksHold: true,
    ticks: true,
  },
  { name: "MetaTrader ticks", headings: "<DATE> <TIME> <BID> <ASK> <LAST> <VOLUME>", blanksHold: true, ticks: true },
  { name: "Polygon bars", headings: "ticker open high low close window_start" },
  { name: "Polygon bars", headings: "open high low close volume vwap timestamp transactions", barStamp: "start" },
  { name: "Polygon bars", headings: "t o h l c v vw", roles: { time: "t", price: "c" }, barStamp: "start" },
  { name: "Polygon quotes", headings: "ticker bid_price ask_price sip_timestamp", ticks: true },
  // One tape holds the trades of every exchange.
  { name: "Polygon trades", headings: "ticker price size sip_timestamp", ignore: ["exchange"], ticks: true },
  {
    name: "Polygon currency quotes",
    headings: "ticker bid_exchange bid_price ask_price participant_timestamp",
    roles: { time: "participant_timestamp" },
    ticks: true,
  },
  {
    name: "Polygon crypto trades",
    headings: "ticker exchange price size participant_timestamp",
    roles: { time: "participant_timestamp" },
    ticks: true,
  },
];

/** Files without a header. Those with an open, a high, a low and a close must also have them in that order of size. */
export const BARE_LAYOUTS: readonly VendorLayout[] = [
  {
    name: "Binance klines",
    headings:
      "open_time open high low close volume close_time quote_volume count taker_buy_volume taker_buy_quote_volume ignore",
    cells: [MILLIS_OR_MICROS, ...OHLC, NUMBER, MILLIS_OR_MICROS],
  },
  ...["", " is_best_match"].flatMap((spot): VendorLayout[] => [
    {
      name: "Binance trades",
      headings: `id price qty quote_qty time is_buyer_maker${spot}`,
      cells: [WHOLE, NUMBER, NUMBER, NUMBER, MILLIS_OR_MICROS, BOOLEAN],
      ticks: true,
    },
    {
      name: "Binance aggregated trades",
      headings: `agg_trade_id price quantity first_trade_id last_trade_id transact_time is_buyer_maker${spot}`,
      cells: [WHOLE, NUMBER, NUMBER, NUMBER, NUMBER, MILLIS_OR_MICROS, BOOLEAN],
      ticks: true,
    },
  ]),
  {
    name: "Binance best quotes",
    headings: "update_id best_bid_price best_bid_qty best_ask_price best_ask_qty transaction_time event_time",
    cells: [WHOLE, NUMBER, NUMBER, NUMBER, NUMBER, MILLIS_OR_MICROS, MILLIS_OR_MICROS],
    roles: { time: "event_time" },
    ticks: true,
  },
  // Only the name tells HistData's bars from NinjaTrader's, which are in UTC.
  {
    name: "HistData bars",
    headings: "time open high low close volume",
    cells: [COMPACT_TIME],
    fileName: /^DAT_(ASCII|NT)_/i,
    timeZone: ALWAYS_EST,
    barStamp: "start",
  },
  {
    name: "HistData bars",
    headings: "date time open high low close volume",
    cells: [ANY, CLOCK],
    fileName: /^DAT_MT_/i,
    timeZone: ALWAYS_EST,
    barStamp: "start",
  },
  {
    name: "HistData bars",
    headings: "symbol time open high low close volume",
    cells: [/^[A-Z]{6}$/, /^\d{12}$/],
    fileName: /^DAT_MS_/i,
    timeZone: ALWAYS_EST,
    barStamp: "start",
  },
  {
    name: "HistData ticks",
    headings: "time price volume",
    cells: [COMPACT_TIME],
    fileName: /^DAT_NT_/i,
    timeZone: ALWAYS_EST,
    ticks: true,
  },
  {
    name: "HistData ticks",
    headings: "time bid ask volume",
    cells: [/^\d{8} \d{9}$/, NUMBER, NUMBER, /^0$/],
    timeZone: ALWAYS_EST,
    ticks: true,
  },
  { name: "Kraken bars", headings: "time open high low close volume trades", cells: [SECONDS, ...OHLC, NUMBER, WHOLE] },
  { name: "Kraken trades", headings: "time price volume", cells: [SPLIT_SECONDS], isAmbiguous: true, ticks: true },
  ...["", " misc trade_id"].map(
    (more): VendorLayout => ({
      name: "Kraken trades",
      headings: `price volume time side order_type${more}`,
      cells: [NUMBER, NUMBER, SPLIT_SECONDS, /^[bs]$/, /^[ml]$/],
      ticks: true,
    }),
  ),
  {
    name: "MetaTrader bars",
    headings: "time open high low close tick_volume volume",
    cells: [/^\d{4}\.\d\d\.\d\d \d\d:\d\d(:00)?$/],
    barStamp: "start",
  },
  {
    name: "MetaTrader bars",
    headings: "date time open high low close volume",
    cells: [/^\d{4}\.\d\d\.\d\d$/, /^\d\d?:\d\d$/],
    barStamp: "start",
  },
  ...["time last bid ask volume", "time price volume"].flatMap((headings): VendorLayout[] => {
    const layout = { name: "NinjaTrader ticks", headings, roles: { size: "volume" }, ticks: true };
    return [
      { ...layout, cells: [NINJATRADER_TIME] },
      { ...layout, cells: [COMPACT_TIME], fileName: NINJATRADER_EXPORT },
      { ...layout, cells: [COMPACT_TIME], isAmbiguous: true },
    ];
  }),
  {
    name: "NinjaTrader bars",
    headings: "time open high low close volume",
    cells: [COMPACT_TIME],
    fileName: NINJATRADER_EXPORT,
    barStamp: "end",
  },
  { name: "bars", headings: "date time open high low close volume", cells: [ANY, CLOCK] },
  { name: "bars", headings: "time open high low close volume", cells: [ANY, /^(?!\d\d?:)/] },
];
