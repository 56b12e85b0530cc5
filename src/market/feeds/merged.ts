import { PretickError } from "../../base/errors.ts";
import type { Feed, Market } from "../market.ts";
import { Lane } from "./lane.ts";
import { TimeQueue } from "./time-queue.ts";

const LANES = { aheadEvents: 1 << 12, sharesClock: true };
/** A message that is stamped this close to the present has just been received. */
const PRESENT_MS = 1000;

const liveFeeds = new WeakSet<Feed>();

/** Says that a feed stamps each message as it comes, so that merging need not hold any back. */
export function asLive(feed: Feed): Feed {
  liveFeeds.add(feed);
  return feed;
}

/**
 * One feed from a feed for each of a pipeline's instruments. Recordings are merged by receive time, and at a tie in the
 * order of the instruments. Live feeds run side by side.
 */
export function mergedFeed(feeds: Readonly<Record<string, Feed>>): Feed {
  return async (first, onTick) => {
    for (const name of Object.keys(feeds)) first.instrument(name);
    const markets = first.instruments;
    const missing = markets.find(({ name }) => !Object.hasOwn(feeds, name));
    if (missing) throw new PretickError(`the instrument ${missing.name} has no feed`);
    const ordered = markets.map(({ name }) => feeds[name]);
    if (markets.length === 1) return ordered[0](first, onTick);
    return new Merge(markets, onTick).run(ordered);
  };
}

class Merge {
  readonly #markets: readonly Market[];
  readonly #onTick: () => void;
  readonly #idleAtStart = performance.nodeTiming.idleTime;
  #lanes: readonly Lane[] = [];
  /** The lanes that have messages. */
  readonly #queue = new TimeQueue<Lane>();
  /** How many have none, and have not ended. */
  #awaited = 0;
  #isLive = false;
  /** The first error, which each of the other feeds gets at its next tick, and so ends. */
  #failure: { readonly error: unknown } | undefined;

  constructor(markets: readonly Market[], onTick: () => void) {
    this.#markets = markets;
    this.#onTick = onTick;
  }

  async run(feeds: readonly Feed[]): Promise<void> {
    const direct = feeds.every((feed) => liveFeeds.has(feed));
    if (!direct) this.#lanes = this.#markets.map((market) => new Lane(market, market.index, LANES));
    this.#awaited = this.#lanes.length;
    const play = async (feed: Feed, index: number): Promise<void> => {
      if (direct) return feed(this.#markets[index], () => this.#tick());
      const lane = this.#lanes[index];
      await feed(lane.market, () => this.#take(lane));
      lane.hasEnded = true;
      if (lane.isEmpty) this.#awaited--;
      this.#playDue();
    };
    try {
      await Promise.all(feeds.map(play));
    } catch (error) {
      this.#failure ??= { error };
      for (const lane of this.#lanes) lane.wake();
      throw this.#failure.error;
    }
  }

  #take(lane: Lane): void {
    if (this.#failure) throw this.#failure.error;
    const wasEmpty = lane.isEmpty;
    lane.endMessage();
    if (wasEmpty) this.#queue.add(lane);
    if (wasEmpty && !lane.hasEnded) this.#awaited--;
    if (!this.#isLive && lane.isPresent) {
      lane.isPresent = Math.abs(Date.now() - 1e3 * lane.market.seconds - lane.market.nanos / 1e6) < PRESENT_MS;
      // A generator may start at the present time too, but it does not wait for its messages.
      this.#isLive = lane.isPresent && performance.nodeTiming.idleTime > this.#idleAtStart;
    }
    this.#playDue();
  }

  /** A message is due when no other feed can still bring an earlier one. */
  #playDue(): void {
    const queue = this.#queue;
    for (let lane = queue.first; lane && (this.#awaited === 0 || this.#isLive); lane = queue.first) {
      lane.writeOldest();
      if (!lane.isEmpty) queue.moveFirst();
      else queue.removeFirst();
      if (lane.isEmpty && !lane.hasEnded) this.#awaited++;
      this.#tick();
    }
  }

  #tick(): void {
    if (this.#failure) throw this.#failure.error;
    try {
      this.#onTick();
    } catch (error) {
      this.#failure = { error };
      throw error;
    }
  }
}
