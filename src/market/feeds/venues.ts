// The exchanges that have a live feed of their own. All others are reached through ccxt.
import { PretickError } from "../../base/errors.ts";

export const BINANCE_VENUES = ["spot", "usdm", "coinm"] as const;
export const BYBIT_VENUES = ["spot", "linear", "inverse"] as const;
export type BinanceVenue = (typeof BINANCE_VENUES)[number];
export type BybitVenue = (typeof BYBIT_VENUES)[number];

/** A symbol goes into addresses and the names of streams, so it may hold nothing that has a meaning there. */
const OWN_FEEDS = {
  binance: { venues: BINANCE_VENUES, symbol: /^\w+$/, example: "BTCUSDT" },
  bybit: { venues: BYBIT_VENUES, symbol: /^[\w-]+$/, example: "BTCUSDT or BTCUSDT-26DEC25" },
};

export const hasOwnFeed = (exchange: string): exchange is keyof typeof OWN_FEEDS => Object.hasOwn(OWN_FEEDS, exchange);

/** What is wrong with a venue and some symbols, on this exchange. */
export function addressFault(exchange: string, venue: string, symbols: readonly string[]): string | undefined {
  if (!hasOwnFeed(exchange))
    return venue === "spot" ? undefined : `${exchange} is reached through ccxt, where the symbol says the venue`;
  const { venues, symbol: form, example } = OWN_FEEDS[exchange];
  if (!venues.some((known) => known === venue))
    return `the venues of ${exchange} are ${venues.join(", ")}, not ${venue}`;
  const wrong = symbols.find((symbol) => !form.test(symbol));
  return wrong === undefined
    ? undefined
    : `a symbol of ${exchange} looks like ${example}, not ${JSON.stringify(wrong)}`;
}

/** In capitals, as these exchanges write it. `options` may be a pipeline's `feed`, which names an exchange too. */
export function checkedSymbol(
  exchange: keyof typeof OWN_FEEDS,
  options: { readonly symbol?: string; readonly venue?: string; readonly exchange?: string },
): string {
  const { symbol, venue = "spot", exchange: named = exchange } = options;
  if (named !== exchange) throw new PretickError(`this is the feed of ${exchange}, not of ${named}: use liveFeed`);
  if (symbol === undefined) throw new PretickError(`the feed of ${exchange} needs a symbol`);
  const fault = addressFault(exchange, venue, [symbol]);
  if (fault) throw new PretickError(fault);
  return symbol.toUpperCase();
}
