// How feeds are played into a pipeline.
import { mergedFeed } from "../feeds/merged.ts";
import type { Feed } from "../market.ts";

/** One feed, or one for each instrument by its name. */
export type Feeds = Feed | Readonly<Record<string, Feed>>;

export interface RunOptions {
  /** Answer only the last of the ticks that arrive together. For live feeds. */
  readonly coalesce?: boolean;
}

export const asOneFeed = (feeds: Feeds): Feed => (typeof feeds === "function" ? feeds : mergedFeed(feeds));

export interface BurstTaker {
  /** Takes a message, and tells whether a row now waits for its answer. */
  take(): boolean;
  /** Answers the row that waits, if one still does. */
  respond(): void;
}

/** A socket hands over all the messages of one read before any microtask runs, so those are a burst. */
export function playInBursts(play: (onTick: () => void) => Promise<void>, taker: BurstTaker): Promise<void> {
  return new Promise((resolve, reject) => {
    let queued = false;
    let failure: { readonly error: unknown } | undefined;
    const afterBurst = (): void => {
      queued = false;
      try {
        taker.respond();
      } catch (error) {
        failure = { error };
        reject(error);
      }
    };
    play(() => {
      if (failure) throw failure.error;
      if (!taker.take() || queued) return;
      queued = true;
      queueMicrotask(afterBurst);
    }).then(resolve, reject);
  });
}
