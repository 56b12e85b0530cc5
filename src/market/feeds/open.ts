// The feeds that a pipeline's file, and a command's arguments, ask for.
import { PretickError } from "../../base/errors.ts";
import type { DataOptions } from "../../data/table.ts";
import type { Feed } from "../market.ts";
import { chosenSymbol, forSymbol } from "../pipeline/config.ts";
import { type BinanceOptions, binanceFeed } from "./binance/live.ts";
import { mergedFeed } from "./merged.ts";
import type { ReadingListener } from "./play-options.ts";
import { RecordingArguments } from "./recording-arguments.ts";

type Address = Pick<BinanceOptions, "symbol" | "venue" | "streamUrl" | "depthUrl">;

export interface InstrumentSource extends Partial<Address> {
  readonly exchange?: string;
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

export type LiveOptions = Omit<BinanceOptions, keyof Address>;

/** Plays arguments such as `eth=FILE btc=FILE eth=FILE2`. Of a pipeline's `symbols`, it plays the one that is chosen. */
export function recordingsFeed(config: FeedSources, args: readonly string[], onReading?: ReadingListener): Feed {
  const given = new RecordingArguments(config, args);
  if (!config.symbols) return given.feedOf(config, undefined, onReading);
  const symbol = chosenSymbol(config);
  if (symbol === undefined)
    throw new PretickError(
      `the pipeline has ${config.symbols.length} symbols, and only a node plays them together: choose one with --symbol or data.symbol`,
    );
  return given.feedOf(forSymbol(config, symbol), symbol, onReading);
}

/** The exchange's messages for the pipeline's `feed`, or for each of its `instruments`. */
export function liveFeed(config: FeedSources, options: LiveOptions = {}): Feed {
  if (!config.instruments) {
    if (!config.feed) throw new PretickError("it has no live feed: add `feed` to its file, or give it recordings");
    const { symbol } = config.feed;
    if (symbol === undefined) throw new PretickError("it has several symbols: choose one, or run it on a node");
    return binanceFeed({ ...config.feed, symbol, ...options });
  }
  const feeds = Object.entries(config.instruments).map(([name, { exchange, symbol, ...address }]): [string, Feed] => {
    if (exchange === undefined || symbol === undefined) {
      throw new PretickError(
        `the instrument ${name} has no live feed: add its exchange and symbol, or give recordings`,
      );
    }
    return [name, binanceFeed({ ...address, symbol, ...options })];
  });
  return mergedFeed(Object.fromEntries(feeds));
}
