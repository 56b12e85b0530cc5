import { resolve } from "node:path";
import { performance } from "node:perf_hooks";
import { pathToFileURL } from "node:url";
import { PretickError } from "../../base/errors.ts";
import { liveFeed, recordingsFeed } from "../../market/feeds/open.ts";
import { endlessFeed } from "../../market/feeds/synthetic.ts";
import type { Feed } from "../../market/market.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import type { FeedOptions } from "./protocol.ts";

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

export const isFeedModule = (path = ""): boolean => /\.[cm]?js$/.test(path);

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

function paced(feed: Feed, speed: number, pacer: Pacer): Feed {
  return (market, onTick) => {
    const clock = performance;
    let origin = Number.NaN;
    return feed(market, () => {
      const offset = market.time / 1e6 / speed;
      if (Number.isNaN(origin)) origin = clock.now() - offset;
      for (let left = origin + offset - clock.now(); left > 0 || pacer.isAhead(); left = origin + offset - clock.now())
        pacer.sleep(left > 0 ? left : 1);
      onTick();
    });
  };
}

interface FeedModule {
  readonly default: Feed;
  readonly live?: boolean;
}

/**
 * Makes a module wait for the node, unless it is live. If it does not say, it is live from when it has both waited
 * for a tick and stamped one with the present time. A replay or a generator does at most one of those.
 */
function waitingUnlessLive({ default: feed, live }: FeedModule, pacer: Pacer): Feed {
  return async (market, onTick) => {
    let isLive = live === true;
    let firstIdle: number | undefined;
    const looksLive = (): boolean => {
      firstIdle ??= performance.nodeTiming.idleTime;
      const isPresent = Math.abs(Date.now() / 1000 - market.seconds) < PRESENT_SECONDS;
      return isPresent && performance.nodeTiming.idleTime > firstIdle;
    };
    if (isLive) pacer.onLive();
    await feed(market, () => {
      onTick();
      if (isLive) return;
      isLive = live === undefined && looksLive();
      if (isLive) pacer.onLive();
      else while (pacer.isAhead()) pacer.sleep(1);
    });
  };
}

export async function openFeed(
  config: PipelineConfig,
  { feed = [], synthetic, speed = 1 }: FeedOptions,
  pacer: Pacer,
  onError: (error: Error) => void,
): Promise<Feed> {
  if (synthetic !== undefined) return paced(endlessFeed(synthetic), speed, pacer);
  if (feed.some((path) => isFeedModule(path))) {
    if (feed.length > 1) throw new PretickError("give --feed one module, or any number of recordings");
    return waitingUnlessLive(await importModule<FeedModule>(feed[0], "a feed"), pacer);
  }
  if (feed.length > 0) return paced(recordingsFeed(config, feed), speed, pacer);
  if (!config.feed && !config.instruments)
    throw new PretickError("it has no live feed: add `feed` to its file, or give --feed or --synthetic");
  pacer.onLive();
  return liveFeed(config, { onError });
}
