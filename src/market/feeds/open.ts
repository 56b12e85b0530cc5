// The feeds that a pipeline's file, and a command's arguments, ask for.

import { PretickError } from "../../base/errors.ts";
import type { DataOptions } from "../../data/table.ts";
import type { Feed } from "../market.ts";
import { chosenSymbol, forSymbol } from "../pipeline/config.ts";
import { binanceFeed } from "./binance/live.ts";
import { bybitFeed } from "./bybit/live.ts";
import { ccxtFeed } from "./ccxt/live.ts";
import type { ReadingListener } from "./file-reading.ts";
import type { LiveOptions } from "./live/options.ts";
import { mergedFeed } from "./merged.ts";
import { areNodeRecordings, nodeRecordingFeed } from "./node-recording/player.ts";
import { RecordingArguments } from "./recording-arguments.ts";
import type { BinanceVenue, BybitVenue } from "./venues.ts";

interface Address {
  readonly exchange: string;
  readonly symbol: string;
  readonly venue?: BinanceVenue | BybitVenue;
  readonly streamUrl?: string;
  readonly depthUrl?: string;
  readonly bookLimit?: number;
  readonly ccxt?: Readonly<Record<string, unknown>>;
}

export interface InstrumentSource extends Partial<Address> {
  /** Overrides the file's own `data`, key by key. */
  readonly data?: DataOptions;
}

/** The part of a pipeline's file that says where its data comes from. */
export interface FeedSources {
  readonly feed?: Partial<Address>;
  readonly data?: DataOptions;
  readonly symbols?: readonly string[];
  readonly instruments?: Readonly<Record<string, InstrumentSource>>;
}

/** Plays arguments such as `eth=FILE btc=FILE eth=FILE2`. Of a pipeline's `symbols`, it plays the one that is chosen. */
export function recordingsFeed(config: FeedSources, args: readonly string[], onReading?: ReadingListener): Feed {
  const feedOf = (own: FeedSources, symbol?: string): Feed =>
    areNodeRecordings(args)
      ? nodeRecordingFeed(args, symbol ?? own.data?.symbol, onReading)
      : new RecordingArguments(config, args).feedOf(own, symbol, onReading);
  if (!config.symbols) return feedOf(config);
  const symbol = chosenSymbol(config);
  if (symbol === undefined)
    throw new PretickError(
      `the pipeline has ${config.symbols.length} symbols, and only a node plays them together: choose one with --symbol or data.symbol`,
    );
  return feedOf(forSymbol(config, symbol), symbol);
}

/** Each feed checks that the venue is one of its own. */
function exchangeFeed(options: Address & LiveOptions): Feed {
  const { exchange, venue } = options;
  if (exchange === "binance") return binanceFeed({ ...options, venue: venue as BinanceVenue });
  return exchange === "bybit" ? bybitFeed({ ...options, venue: venue as BybitVenue }) : ccxtFeed(options);
}

/** The exchange's messages for the pipeline's `feed`, or for each of its `instruments`. */
export function liveFeed(config: FeedSources, options: LiveOptions = {}): Feed {
  if (!config.instruments) {
    if (!config.feed) throw new PretickError("it has no live feed: add `feed` to its file, or give it recordings");
    const { exchange = "binance", symbol } = config.feed;
    if (symbol === undefined) throw new PretickError("it has several symbols: choose one, or run it on a node");
    return exchangeFeed({ ...config.feed, exchange, symbol, ...options });
  }
  const feeds = Object.entries(config.instruments).map(([name, { exchange, symbol, ...address }]): [string, Feed] => {
    if (exchange === undefined || symbol === undefined) {
      throw new PretickError(
        `the instrument ${name} has no live feed: add its exchange and symbol, or give recordings`,
      );
    }
    return [name, exchangeFeed({ ...address, exchange, symbol, ...options })];
  });
  return mergedFeed(Object.fromEntries(feeds));
}
