// The feeds that a pipeline's file, and a command's arguments, ask for.
import { existsSync } from "node:fs";
import { PretickError } from "../../base/errors.ts";
import type { DataOptions } from "../../data/table.ts";
import type { Feed } from "../market.ts";
import { type BinanceOptions, binanceFeed } from "./binance/live.ts";
import { mergedFeed } from "./merged.ts";
import type { ReadingListener } from "./play-options.ts";
import { recordedFeed } from "./recording.ts";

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
  readonly instruments?: Readonly<Record<string, InstrumentSource>>;
}

export type LiveOptions = Omit<BinanceOptions, keyof Address>;

const NAMED_FILE = /^([A-Za-z_]\w*)=(.*)$/s;

/** Plays arguments such as `eth=FILE btc=FILE eth=FILE2`. The files of a pipeline with one instrument need no name. */
export function recordingsFeed(config: FeedSources, args: readonly string[], onReading?: ReadingListener): Feed {
  const instruments = config.instruments ?? {};
  const names = Object.keys(instruments);
  const files = args.map((argument) => namedFile(argument, names));
  const feedOf = (name?: string): Feed => {
    const paths = files.filter((file) => file.name === name).map(({ path }) => path);
    if (name === undefined) return recordedFeed(paths, config.data, onReading);
    if (paths.length === 0) throw new PretickError(`the instrument ${name} has no recording: add ${name}=FILE`);
    return recordedFeed(paths, { ...config.data, ...instruments[name].data }, onReading);
  };
  return names.length < 2
    ? feedOf(names.at(0))
    : mergedFeed(Object.fromEntries(names.map((name) => [name, feedOf(name)])));
}

function namedFile(argument: string, names: readonly string[]): { name: string | undefined; path: string } {
  const [, name, path] = NAMED_FILE.exec(argument) ?? [];
  if (names.includes(name)) {
    if (path === "") throw new PretickError(`${argument} names no file: write ${name}=FILE, with no space`);
    return { name, path };
  }
  // A path may hold an equals sign too, as date=2024-08-08/book.csv does.
  if (name !== undefined && !existsSync(argument)) {
    const known = names.length > 0 ? `, only ${names.join(", ")}` : "";
    throw new PretickError(`there is no file ${argument}, and the pipeline has no instrument ${name}${known}`);
  }
  if (names.length > 1) {
    const choices = names.map((known) => `${known}=${argument}`).join(" or ");
    throw new PretickError(`the pipeline has several instruments, so say whose file this is: ${choices}`);
  }
  return { name: names.at(0), path: argument };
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
