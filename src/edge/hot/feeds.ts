import { resolve } from "node:path";
import { performance } from "node:perf_hooks";
import { pathToFileURL } from "node:url";
import { PretickError } from "../../base/errors.ts";
import { liveFeed, recordingsFeed } from "../../market/feeds/open.ts";
import { Turns } from "../../market/feeds/symbols/group.ts";
import { symbolRecordings } from "../../market/feeds/symbols/recordings.ts";
import { syntheticSymbols } from "../../market/feeds/symbols/synthetic.ts";
import { endlessFeed } from "../../market/feeds/synthetic.ts";
import type { Feed, Market } from "../../market/market.ts";
import { forSymbol, instrumentSymbols } from "../../market/pipeline/config.ts";
import type { HotData } from "./protocol.ts";

/** A tick whose time is this near to the clock's has just been received. */
const PRESENT_SECONDS = 60;

/** What a feed needs of its thread. */
export interface Pacer {
  /** Returns after at most that long. */
  sleep(millis: number): void;
  /** Whether a feed that can wait should, so that none of its ticks is missed. */
  isAhead(): boolean;
  /** The feed has turned out to be one that cannot wait. */
  onLive(): void;
}

const RING_PREFIX = "ring:";

export const isFeedRing = (path: string): boolean => path.startsWith(RING_PREFIX);
export const isFeedModule = (path = ""): boolean => !isFeedRing(path) && /\.[cm]?js$/.test(path);

export async function importModule<Exports extends { readonly default: unknown }>(
  path: string,
  what: string,
): Promise<Exports> {
  const exported = await import(pathToFileURL(resolve(path)).href).catch((cause?: Error) => {
    throw new PretickError(`cannot load ${what} ${path}: ${cause?.message ?? cause}`, { cause });
  });
  if (typeof exported.default !== "function") throw new PretickError(`${path} must export ${what} as its default`);
  return exported;
}

/** Returns what plays feeds by one clock. */
function pacing(speed: number, pacer: Pacer): (feed: Feed) => Feed {
  const clock = performance;
  if (speed === Infinity)
    return (feed) => (market, onTick) =>
      feed(market, () => {
        while (pacer.isAhead()) pacer.sleep(1);
        onTick();
      });
  let start: { readonly millis: number; readonly seconds: number } | undefined;
  return (feed) => (market, onTick) =>
    feed(market, () => {
      start ??= { millis: clock.now() - market.nanos / 1e6 / speed, seconds: market.seconds };
      const due = start.millis + (1e3 * (market.seconds - start.seconds) + market.nanos / 1e6) / speed;
      for (let left = due - clock.now(); left > 0 || pacer.isAhead(); left = due - clock.now())
        pacer.sleep(left > 0 ? left : 1);
      onTick();
    });
}

/** Which pipeline, and which of its symbols, a module is called for. */
interface Subject {
  readonly pipeline: string;
  readonly symbol: string | undefined;
}

interface FeedModule {
  default(market: Market, onTick: () => void, subject: Subject): Promise<void>;
  readonly live?: boolean;
}

/**
 * Makes a module wait for the node, unless it is live. If it does not say, it is live from when it has both waited
 * for a tick and stamped one with the present time. A replay or a generator does at most one of those.
 */
function waitingUnlessLive({ default: feed, live }: FeedModule, pipeline: string, pacer: Pacer): Feed {
  return async (market, onTick) => {
    let isLive = live === true;
    let firstIdle: number | undefined;
    const looksLive = (): boolean => {
      firstIdle ??= performance.nodeTiming.idleTime;
      const isPresent = Math.abs(Date.now() / 1000 - market.seconds) < PRESENT_SECONDS;
      return isPresent && performance.nodeTiming.idleTime > firstIdle;
    };
    if (isLive) pacer.onLive();
    const tick = (): void => {
      onTick();
      if (isLive) return;
      isLive = live === undefined && looksLive();
      if (isLive) pacer.onLive();
      else while (pacer.isAhead()) pacer.sleep(1);
    };
    await feed(market, tick, { pipeline, symbol: market.symbol });
  };
}

/** A feed for each of the thread's symbols. */
export async function openFeeds(
  { source: { name, config }, symbols, options }: HotData,
  pacer: Pacer,
  onError: (error: Error) => void,
): Promise<Feed[]> {
  const { feed = [], synthetic, speed = 1 } = options;
  const configs = symbols.map((index) => (config.symbols ? forSymbol(config, config.symbols[index]) : config));
  const paced = pacing(speed, pacer);
  const turns = new Turns(speed !== Infinity);
  if (synthetic !== undefined) {
    if (!config.symbols) return [paced(endlessFeed(synthetic))];
    const seeds = symbols.map((index) => synthetic + index);
    return syntheticSymbols(seeds, synthetic + config.symbols.length, turns).map(paced);
  }
  if (feed.some(isFeedRing)) {
    if (feed.length > 1) throw new PretickError("give --feed one ring, and nothing beside it");
    const { ringFeeds } = await import("../shm/ring-feed.ts");
    pacer.onLive();
    return ringFeeds({
      path: feed[0].slice(RING_PREFIX.length),
      symbols: configs.map((own) => instrumentSymbols(own)[0]),
      hasSymbols: config.symbols !== undefined,
      idle: pacer.sleep,
      warn: (message) => onError(new PretickError(message)),
    });
  }
  if (feed.some((path) => isFeedModule(path))) {
    if (feed.length > 1) throw new PretickError("give --feed one module, or any number of recordings");
    const module = await importModule<FeedModule>(feed[0], "a feed");
    return symbols.map(() => waitingUnlessLive(module, name, pacer));
  }
  if (feed.length > 0) {
    const all = config.symbols;
    if (!all) return [paced(recordingsFeed(config, feed))];
    const own = symbols.map((index) => all[index]);
    return (await symbolRecordings(config, own, feed, turns)).map(paced);
  }
  if (!config.feed && !config.instruments)
    throw new PretickError("it has no live feed: add `feed` to its file, or give --feed or --synthetic");
  pacer.onLive();
  const threads = Math.ceil((config.symbols?.length ?? 1) / symbols.length);
  return configs.map((own) => liveFeed(own, { onError, threads }));
}
