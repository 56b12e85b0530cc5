// Finds the quotes, trades or prices in a table's columns.

import { PretickError } from "../../base/errors.ts";
import type { Row } from "../../data/batch.ts";
import { looksNumeric } from "../../data/numbers.ts";
import type { Headings, SampledRows } from "../../data/series/headings.ts";
import type { VendorLayout } from "../../data/series/layouts.ts";
import type { Market } from "../market.ts";

const PRICE_HEADINGS = ["close", "last", "close/last", "price", "mid", "close_price", "last_price", "trade_price"];
/** In a table of quotes. */
const TRADE_PRICE_HEADINGS = ["trade_price", "price", "last", "last_price"];
const SIZE_HEADINGS = ["size", "qty", "quantity", "amount", "volume", "trade_size"];
/** Beside one price, these make a row a trade even without a side. A volume may be a bar's, or the day's so far. */
const TRADE_SIZE_HEADINGS = ["size", "qty", "quantity", "trade_size"];
const SIDE_HEADINGS = ["side", "taker_side", "aggressor_side", "aggressor"];
/** These hold sides only if they say buy or sell. */
const LOOSE_SIDE_HEADINGS = ["direction", "type", "trade_type", "trade_side"];
const MAKER_HEADINGS = ["is_buyer_maker", "buyer_is_maker", "buyer_maker"];
/** These show that a row is one level or one order of a book. */
const BOOK_HEADINGS = [
  "level",
  "price_level",
  "book_level",
  "depth",
  "action",
  "update_action",
  "operation",
  "order_id",
  "update_type",
  "first_update_id",
  "last_update_id",
  "is_snapshot",
  "is_bid",
  "is_ask",
];
const BOOK_WORD = /^(bids?|asks?|offers?)$/i;
/** Such as bid, best_ask_qty, bid_px_00, ask1_size and bids[0].price, as keys. */
const QUOTE_KEY = /^(?:best)?(bid|ask|offer)s?(\d*)(?:price|px|(size|sz|qty|quantity|amount|volume|vol))?(\d*)$/;
const QUOTE_ALIASES: Readonly<Record<string, string>> = { bsize: "bidsize", asize: "asksize" };

const AGGRESSORS = new Map(Object.entries({ buy: 1, sell: -1, b: 1, s: -1, "1": 1, "-1": -1, unknown: 0, "": 0 }));
const BUYER_IS_MAKER = { true: -1, false: 1, "1": -1, "0": 1 };

/** What each row says of the market. `read` gives `width` numbers, which `apply` is given later. */
export interface Prices {
  readonly holds: "bars" | "quotes" | "trades" | "prices" | "features";
  readonly columns: readonly number[];
  readonly width: number;
  read(row: Row): number[];
  apply(values: Float64Array, market: Market): void;
}

/** The columns of a price, and of its size or -1. */
type Level = readonly [price: number, size: number];

function notPrices(evidence: string, heading: string): PretickError {
  return new PretickError(
    `${evidence}, so its rows seem to be the levels or orders of a book, which cannot be built from this layout; ` +
      `if each row is a whole quote or a trade, list "${heading}" in data.ignore`,
  );
}

function levelsOf(headings: Headings, side: "bid" | "ask"): Level[] {
  const found = new Map<string, [price: number, size: number]>();
  for (const [column, key] of headings.keys.entries()) {
    const [, word, before, isSize, after] =
      QUOTE_KEY.exec(Object.hasOwn(QUOTE_ALIASES, key) ? QUOTE_ALIASES[key] : key) ?? [];
    if (word === undefined || (word === "bid") !== (side === "bid")) continue;
    const level = found.get(before + after) ?? [-1, -1];
    if (level[isSize ? 1 : 0] < 0) level[isSize ? 1 : 0] = column;
    found.set(before + after, level);
  }
  const [price, size] = [headings.named(side), headings.named(`${side}Size`)];
  const [bestPrice, bestSize] = found.get("") ?? [-1, -1];
  const best: Level = [price < 0 ? bestPrice : price, size < 0 ? bestSize : size];
  if (price >= 0) return [best];
  // Where levels are numbered, the unnumbered one either repeats the first of them or comes before it.
  return [best, ...[...found].flatMap(([number, level]) => (number === "" ? [] : [level]))].filter(([at]) => at >= 0);
}

function quotesIn(headings: Headings, layout: VendorLayout): Prices | undefined {
  const { table } = headings;
  const [bids, asks] = [levelsOf(headings, "bid"), levelsOf(headings, "ask")];
  if (bids.length === 0 || asks.length === 0) return undefined;
  const sized = bids[0][1] >= 0 && asks[0][1] >= 0;
  const columns = [...bids, ...asks].flatMap(([price, size]) => [price, sized ? size : -1]);
  const held = new Float64Array(columns.length).fill(Number.NaN);
  const ladder = (from: number, count: number): number[][] => {
    const levels: number[][] = [];
    for (let at = 2 * from; at < 2 * (from + count); at += 2) {
      if (held[at] > 0 && held[at + 1] > 0) levels.push([held[at], held[at + 1]]);
    }
    return levels;
  };
  return {
    holds: "quotes",
    columns: columns.filter((column) => column >= 0),
    width: columns.length,
    read: (row) => columns.map((column) => (column < 0 ? Infinity : table.number(row, column))),
    apply(values, market) {
      for (let at = 0; at < held.length; at++)
        if (!(layout.blanksHold && Number.isNaN(values[at]))) held[at] = values[at];
      market.setBook(ladder(0, bids.length), ladder(bids.length, asks.length));
    },
  };
}

function priceIn({ table }: Headings, column: number): Prices {
  return {
    holds: "prices",
    columns: [column],
    width: 1,
    read: (row) => [table.number(row, column)],
    apply: (values, market) => market.setPrice(values[0]),
  };
}

/** Adds each row's trade, as its aggressor, size and price, where the table tells of trades. */
function withTrades(
  prices: Prices,
  headings: Headings,
  sample: SampledRows,
  { sideBits, ticks }: VendorLayout,
): Prices {
  const { table } = headings;
  const isQuote = prices.holds === "quotes";
  const size = headings.find("size", SIZE_HEADINGS);
  const maker = headings.find("buyerIsMaker", MAKER_HEADINGS);
  const loose = headings.all(LOOSE_SIDE_HEADINGS).filter((column) => /^(buy|sell)$/i.test(sample[0].text(column)));
  const usual = [...headings.all(SIDE_HEADINGS), ...loose].find((column) => headings.isUnclaimed(column)) ?? -1;
  const side = headings.named("side") >= 0 ? headings.named("side") : usual;
  const price = isQuote ? headings.find("price", TRADE_PRICE_HEADINGS) : prices.columns[0];
  const hasSide = side >= 0 || maker >= 0;
  const isSized = !isQuote && headings.all(TRADE_SIZE_HEADINGS).includes(size) && headings.isUnclaimed(size);
  const tellsOfTrades = hasSide || isSized || headings.named("size") >= 0 || (ticks && !isQuote);
  if (!tellsOfTrades || (isQuote && size < 0)) return prices;
  if (size < 0 && hasSide) {
    const heading = headings.nameOf(Math.max(side, maker));
    throw new PretickError(
      `it has a column "${heading}" but none of sizes; name one with data.roles.size, or list "${heading}" in data.ignore`,
    );
  }

  /** NaN for a row that is no trade. */
  function signOf(row: Row): number {
    if (maker >= 0) return table.choice(row, maker, BUYER_IS_MAKER);
    if (side < 0) return isQuote && !(table.number(row, size) > 0) ? Number.NaN : 0;
    if (sideBits) {
      const bits = table.finite(row, side);
      const [buy, sell] = [bits & sideBits.buy, bits & sideBits.sell];
      return buy || sell ? Math.sign(buy) - Math.sign(sell) : Number.NaN;
    }
    if (isQuote && !(table.number(row, size) > 0)) return Number.NaN;
    const word = row.text(side);
    const heading = headings.nameOf(side);
    if (BOOK_WORD.test(word) || /^a$/i.test(word)) throw notPrices(`${heading} is "${word}"`, heading);
    if (!ticks && table.number(row, size) === 0) throw notPrices(`${headings.nameOf(size)} is 0`, heading);
    const sign = AGGRESSORS.get(word.toLowerCase());
    if (sign !== undefined) return sign;
    throw new PretickError(
      `${heading} is ${JSON.stringify(word)}, not buy or sell; if it is not a trade's side, list it in data.ignore`,
    );
  }

  return {
    holds: isQuote ? "quotes" : "trades",
    columns: [...prices.columns, price, size, maker >= 0 ? maker : side].filter((column) => column >= 0),
    width: prices.width + 3,
    read(row) {
      const sign = signOf(row);
      if (Number.isNaN(sign)) return [...prices.read(row), sign, 0, 0];
      const amount = size < 0 ? 0 : Math.abs(table.number(row, size) || 0);
      return [...prices.read(row), sign, amount, price < 0 ? Number.NaN : table.number(row, price)];
    },
    apply(values, market) {
      prices.apply(values, market);
      const at = prices.width;
      if (!Number.isNaN(values[at])) market.tradeBy(values[at], values[at + 1], values[at + 2]);
    },
  };
}

/** Refuses rows that are parts of a book, whether a heading shows it or the word bid or ask under any heading. */
function refusingBooks(prices: Prices, headings: Headings, sample: SampledRows): Prices {
  const telling = headings.all(BOOK_HEADINGS).find((column) => headings.isUnclaimed(column));
  if (telling !== undefined) throw notPrices(`it has a column "${headings.nameOf(telling)}"`, headings.nameOf(telling));
  if (prices.holds === "quotes") return prices;
  const symbol = headings.find("symbol", ["symbol", "ticker", "sym"]);
  const words = headings.unclaimed().filter((column) => column !== symbol && !looksNumeric(sample[0].text(column)));
  const read = (row: Row): number[] => {
    for (const column of words) {
      if (!BOOK_WORD.test(row.text(column))) continue;
      throw notPrices(`${headings.nameOf(column)} is "${row.text(column)}"`, headings.nameOf(column));
    }
    return prices.read(row);
  };
  return { ...prices, read };
}

/** Without `needed`, the table is one of features: it may have no prices, and any other columns. */
export function pricesOf(headings: Headings, sample: SampledRows, layout: VendorLayout, needed: boolean): Prices {
  const column = headings.find("price", PRICE_HEADINGS);
  // A named price is played in place of quotes, unless they are named too: then it is that of the trades.
  const wantsQuotes = headings.named("price") < 0 || headings.named("bid") >= 0 || headings.named("ask") >= 0;
  const quotes = wantsQuotes ? quotesIn(headings, layout) : undefined;
  const prices = quotes ?? (column >= 0 ? priceIn(headings, column) : undefined);
  if (!prices) {
    if (needed) throw new PretickError("it has no column of prices; name one with data.priceColumn");
    return { holds: "features", columns: [], width: 0, read: () => [], apply: () => {} };
  }
  const isBar = headings.all(["high", "low", "high_price", "low_price"]).length >= 2 && !layout.ticks;
  // A table of snapshots has the day's high and low too, beside its last price.
  const closes = headings.all(["close", "close_price", "close/last"]).length > 0;
  if (isBar && (closes || !quotes)) return { ...prices, holds: "bars" };
  if (needed) return withTrades(refusingBooks(prices, headings, sample), headings, sample, layout);
  return layout.ticks ? withTrades(prices, headings, sample, layout) : prices;
}
