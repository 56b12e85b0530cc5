import { once } from "node:events";
import { PretickError } from "../../../base/errors.ts";
import type { Feed } from "../../market.ts";
import { endOf, type LiveSource, report, type SymbolChannel, sharedFeed } from "../live/channel.ts";
import { readClock } from "../live/clock.ts";
import type { LiveOptions, LiveTiming } from "../live/options.ts";
import { backoff, MAX_RETRY_MS, pause } from "../live/waiting.ts";
import { CcxtDecoder, type CcxtMessage } from "./decoder.ts";
import { type OpenedExchange, openExchange } from "./library.ts";

/** A recording should serve features that read deeper than today's. */
const LEAST_LEVELS = 20;
/** Some exchanges answer a subscription with past trades. Those older than this, at that time, are skipped. */
const PAST_MS = 1000;

export interface CcxtOptions extends LiveOptions {
  /** One of `ccxt.pro.exchanges`. */
  readonly exchange: string;
  /** As ccxt writes it, such as `BTC/USDT:USDT`. */
  readonly symbol: string;
  /** The `limit` of `watchOrderBook`, where the exchange's default has too few levels. */
  readonly bookLimit?: number;
  /** For the exchange's constructor. */
  readonly ccxt?: Readonly<Record<string, unknown>>;
}

function best(side: Iterable<readonly number[]>, count: number, unit: number): [number, number][] {
  const levels: [number, number][] = [];
  for (const [price, size] of side) {
    // Some books list each order.
    const last = levels.at(-1);
    if (last?.[0] === price) last[1] += size * unit;
    else if (levels.length < count) levels.push([price, size * unit]);
    else break;
  }
  return levels;
}

async function watchSymbol(
  { exchange, isLasting }: OpenedExchange,
  channel: SymbolChannel,
  bookLimit: number | undefined,
  { retryMs }: LiveTiming,
  stopped: AbortSignal,
): Promise<void> {
  const { symbol } = channel;
  const { inverse, contractSize = 1 } = exchange.market(symbol);
  const unit = inverse ? 1 : contractSize;
  const contractValue = inverse ? contractSize : undefined;
  let interrupted = 0;

  /** `next` hears when its stream was subscribed to, if this is its first message. */
  async function follow(next: (subscribedAt: number) => Promise<CcxtMessage>): Promise<void> {
    for (let failures = 0; !channel.hasEnded; failures++) {
      const subscribedAt = Date.now();
      try {
        for (let since = subscribedAt; !channel.hasEnded; since = -Infinity) {
          const message = await next(since);
          readClock();
          const bytes = Buffer.from(JSON.stringify(message));
          channel.take(bytes, 0, bytes.length, interrupted === 0);
        }
      } catch (error) {
        if (isLasting(error)) throw error;
        if (Date.now() - subscribedAt > MAX_RETRY_MS) failures = 0;
        if (interrupted++ === 0) {
          channel.report(error as Error);
          channel.markLost();
        }
        await pause(backoff(retryMs, failures), stopped);
        interrupted--;
      }
    }
  }

  await Promise.all([
    follow(async () => {
      const { bids, asks } = await exchange.watchOrderBook(symbol, bookLimit);
      const count = Math.max(LEAST_LEVELS, channel.depth);
      return { ccxt: "book", bids: best(bids, count, unit), asks: best(asks, count, unit), contractValue };
    }),
    follow(async (subscribedAt) => ({
      ccxt: "trades",
      trades: [...(await exchange.watchTrades(symbol))]
        .filter(({ timestamp = Infinity }) => timestamp >= subscribedAt - PAST_MS)
        .map(({ price, amount, side }) => [price, amount * unit, side === "buy" ? 1 : side === "sell" ? -1 : 0]),
    })),
  ]);
}

async function serve(
  options: CcxtOptions,

  channels: readonly SymbolChannel[],
  timing: LiveTiming,
): Promise<void> {
  const stopped = endOf(channels);
  const ended = once(stopped, "abort");
  const opened = await openExchange(options.exchange, options.ccxt ?? {}, timing.threads);
  const { exchange, isLasting } = opened;
  const explained = (cause: unknown): Error => new PretickError(`ccxt: ${(cause as Error).message}`, { cause });
  for (let failures = 0; !stopped.aborted; failures++) {
    try {
      await exchange.loadMarkets(true);
      break;
    } catch (error) {
      if (isLasting(error)) throw explained(error);
      report(channels, explained(error));
      await pause(backoff(timing.retryMs, failures), stopped);
    }
  }
  for (const channel of channels)
    watchSymbol(opened, channel, options.bookLimit, timing, stopped).catch((error: unknown) =>
      channel.fail(explained(error)),
    );
  await ended;
  await exchange.close();
}

/** The live book and trades of any exchange that ccxt streams. */
export function ccxtFeed(options: CcxtOptions): Feed {
  const { exchange, symbol, ccxt = {}, bookLimit } = options;
  const source: LiveSource = {
    key: ["ccxt", exchange, ccxt, bookLimit],
    decoderFor: (market) => new CcxtDecoder(market),
    serve: (channels, timing) => serve(options, channels, timing),
  };
  return sharedFeed(source, symbol, options);
}
