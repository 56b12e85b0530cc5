import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { PretickError } from "../../base/errors.ts";
import { binanceFeed } from "../../market/feeds/binance/live.ts";
import { recordedFeed } from "../../market/feeds/recording.ts";
import { endlessFeed } from "../../market/feeds/synthetic.ts";
import type { Feed } from "../../market/market.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import type { FeedOptions } from "./protocol.ts";

/** What a feed that plays recorded time needs of its thread. */
export interface Pacer {
  /** Returns after at most that long. */
  sleep(millis: number): void;
  /** Whether to hold back, since no tick of a recording need be missed. */
  isAhead(): boolean;
}

export async function importDefault<Callback>(path: string, what: string): Promise<Callback> {
  const exported = await import(pathToFileURL(resolve(path)).href).catch((cause: Error) => {
    throw new PretickError(`cannot load ${what} ${path}: ${cause.message}`, { cause });
  });
  if (typeof exported.default !== "function") throw new PretickError(`${path} must export ${what} as its default`);
  return exported.default;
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

export async function openFeed(
  config: PipelineConfig,
  { feed = [], synthetic, speed = 1 }: FeedOptions,
  pacer: Pacer,
  onError: (error: Error) => void,
): Promise<Feed> {
  if (synthetic !== undefined) return paced(endlessFeed(synthetic), speed, pacer);
  if (/\.m?js$/.test(feed[0] ?? "")) return importDefault<Feed>(feed[0], "a feed");
  if (feed.length > 0) return paced(recordedFeed(feed, config.data), speed, pacer);
  if (config.feed) return binanceFeed({ ...config.feed, onError });
  throw new PretickError("it has no live feed: add `feed` to its file, or give --feed or --synthetic");
}
