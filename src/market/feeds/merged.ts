import { PretickError } from "../../base/errors.ts";
import { RowQueue } from "../buffers.ts";
import { EVENT_BYTES, EventBuffer } from "../events.ts";
import { createMarkets, type Feed, type Market, type Merging } from "../market.ts";

/** A reader waits for the others once this many of its events do. */
const AHEAD_EVENTS = 1 << 12;
const BUFFER_EVENTS = 256;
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
  #isLive = false;
  /** The first error, which each of the other feeds gets at its next tick, and so ends. */
  #failure: { readonly error: unknown } | undefined;

  constructor(markets: readonly Market[], onTick: () => void) {
    this.#markets = markets;
    this.#onTick = onTick;
  }

  async run(feeds: readonly Feed[]): Promise<void> {
    const direct = feeds.every((feed) => liveFeeds.has(feed));
    if (!direct) this.#lanes = this.#markets.map((market) => new Lane(market));
    const play = async (feed: Feed, index: number): Promise<void> => {
      if (direct) return feed(this.#markets[index], () => this.#tick());
      const lane = this.#lanes[index];
      await feed(lane.market, () => this.#take(lane));
      lane.hasEnded = true;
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
    lane.endMessage();
    if (!this.#isLive && lane.isPresent) {
      lane.isPresent = Math.abs(Date.now() - 1e3 * lane.market.seconds - lane.market.nanos / 1e6) < PRESENT_MS;
      // A generator may start at the present time too, but it does not wait for its messages.
      this.#isLive = lane.isPresent && performance.nodeTiming.idleTime > this.#idleAtStart;
    }
    this.#playDue();
  }

  /** A message is due when no other feed can still bring an earlier one. */
  #playDue(): void {
    for (;;) {
      let earliest: Lane | undefined;
      for (const lane of this.#lanes) {
        if (lane.isEmpty && !lane.hasEnded && !this.#isLive) return;
        if (!lane.isEmpty && (!earliest || lane.precedes(earliest))) earliest = lane;
      }
      if (!earliest) return;
      earliest.writeOldest();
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

/** One feed's messages, from when it writes them until their turn. */
class Lane implements Merging {
  /** What the feed writes to. */
  readonly market: Market;
  hasEnded = false;
  /** Each message so far was stamped with the present time. */
  isPresent = true;
  readonly #target: Market;
  readonly #buffer = new EventBuffer(new Uint8Array(BUFFER_EVENTS * EVENT_BYTES), () => this.#queueEvents());
  /** Rows of a tag, a column, a price and a size. */
  readonly #events = new RowQueue(4);
  /** Rows of seconds, nanoseconds, the number of events, and the trades so far. */
  readonly #messages = new RowQueue(4);
  #unended = 0;
  readonly #time = { seconds: Number.NaN, nanos: 0 };
  #resolveTurn: (() => void) | undefined;

  constructor(target: Market) {
    const needs = target.instruments.map(({ name, depth, columnNames }) => ({ name, depth, columns: columnNames }));
    this.#target = target;
    this.market = createMarkets(this.#buffer, needs)[target.index];
    this.market.merging = this;
    this.market.rowInterval = target.rowInterval;
  }

  get isEmpty(): boolean {
    return this.#messages.start === this.#messages.end;
  }

  get isAhead(): boolean {
    return !this.isEmpty && this.#events.length + this.#messages.length > AHEAD_EVENTS;
  }

  turn(): Promise<void> {
    return new Promise((resolve) => {
      this.#resolveTurn = resolve;
    });
  }

  wake(): void {
    this.#resolveTurn?.();
    this.#resolveTurn = undefined;
  }

  precedes(other: Lane): boolean {
    const own = this.#messages;
    const theirs = other.#messages;
    const seconds = own.values[own.start] - theirs.values[theirs.start];
    return (seconds || own.values[own.start + 1] - theirs.values[theirs.start + 1]) < 0;
  }

  endMessage(): void {
    const { market } = this;
    this.#queueEvents();
    const at = this.#messages.append();
    const { values } = this.#messages;
    values[at] = market.seconds;
    values[at + 1] = market.nanos;
    values[at + 2] = this.#unended;
    values[at + 3] = market.trades;
    this.#unended = 0;
    market.knowsDepth = this.#target.knowsDepth;
  }

  /** All of a message's events get the time of its last, so that no time falls where feeds meet. */
  writeOldest(): void {
    const target = this.#target;
    const events = this.#events;
    const { values: message, start } = this.#messages;
    this.#time.seconds = message[start];
    this.#time.nanos = message[start + 1];
    target.advance(this.#time);
    for (let left = message[start + 2]; left > 0; left--) {
      const { values, start: at } = events;
      target.events.write(values[at], values[at + 2], values[at + 3]);
      target.events.setColumn(values[at + 1]);
      events.dropOldest();
    }
    target.trades = message[start + 3];
    target.resolution = this.market.resolution;
    target.priceOnly = this.market.priceOnly;
    target.contractValue = this.market.contractValue;
    this.#messages.dropOldest();
    if (this.isEmpty) this.wake();
  }

  #queueEvents(): void {
    const buffer = this.#buffer;
    for (let index = 0; index < buffer.count; index++) {
      const at = this.#events.append();
      buffer.read(index, this.#events.values, at);
    }
    this.#unended += buffer.count;
    buffer.clear();
  }
}
