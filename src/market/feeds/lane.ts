import { RowQueue } from "../buffers.ts";
import { EVENT_BYTES, EventBuffer } from "../events.ts";
import { createMarkets, type Market, type Merging } from "../market.ts";
import type { Timed } from "./time-queue.ts";

const BUFFER_EVENTS = 256;

interface LaneOptions {
  /** Its reader waits for the others once this many of its events do. */
  readonly aheadEvents: number;
  /** Then all of a message's events get the time of its last, so that no time falls where feeds meet. */
  readonly sharesClock: boolean;
}

/** One feed's messages, from when it writes them until their turn. */
export class Lane implements Merging, Timed {
  readonly order: number;
  readonly sharesClock: boolean;
  /** What the feed writes to. */
  readonly market: Market;
  hasEnded = false;
  /** Each message so far was stamped with the present time. */
  isPresent = true;
  readonly #target: Market;
  readonly #buffer = new EventBuffer(new Uint8Array(BUFFER_EVENTS * EVENT_BYTES), () => this.#queueEvents());
  /** Rows of a tag, a column, a price, a size and the two halves of a time. */
  readonly #events = new RowQueue(6);
  /** Rows of seconds, nanoseconds, the number of events, and the trades so far. */
  readonly #messages = new RowQueue(4);
  #unended = 0;
  readonly #aheadEvents: number;
  readonly #waiting: (() => void)[] = [];

  constructor(target: Market, order: number, options: LaneOptions) {
    const needs = target.instruments.map(({ name, depth, columnNames }) => ({ name, depth, columns: columnNames }));
    this.order = order;
    this.#target = target;
    this.sharesClock = options.sharesClock;
    this.#aheadEvents = options.aheadEvents;
    this.market = createMarkets(this.#buffer, needs)[target.index];
    this.market.merging = this;
    for (const market of this.market.instruments) {
      const { rowInterval, symbol } = target.instruments[market.index];
      Object.assign(market, { rowInterval, symbol });
    }
  }

  get isEmpty(): boolean {
    return this.#messages.start === this.#messages.end;
  }

  /** The time of its oldest message. */
  get seconds(): number {
    return this.#messages.values[this.#messages.start];
  }

  get nanos(): number {
    return this.#messages.values[this.#messages.start + 1];
  }

  /** Its target may be a lane's too. */
  get isAhead(): boolean {
    return this.#isFull || this.#target.merging?.isAhead === true;
  }

  async turn(): Promise<void> {
    if (this.#target.merging?.isAhead) await this.#target.merging.turn();
    if (this.#isFull) await new Promise<void>((resolve) => this.#waiting.push(resolve));
  }

  wake(): void {
    while (this.#waiting.length > 0) this.#waiting.shift()?.();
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
    market.depth = this.#target.depth;
    market.knowsDepth = this.#target.knowsDepth;
  }

  writeOldest(): void {
    const target = this.#target;
    const events = this.#events;
    const { values: message, start } = this.#messages;
    const { sharesClock } = this;
    target.advance(this);
    for (let left = message[start + 2]; left > 0; left--) {
      const { values, start: at } = events;
      target.events.write(values[at], values[at + 2], values[at + 3]);
      target.events.setColumn(values[at + 1]);
      if (!sharesClock) target.events.setTime(values[at + 4], values[at + 5]);
      events.dropOldest();
    }
    target.trades = message[start + 3];
    target.resolution = this.market.resolution;
    target.priceOnly = this.market.priceOnly;
    target.contractValue = this.market.contractValue;
    this.#messages.dropOldest();
    if (this.isEmpty) this.wake();
  }

  get #isFull(): boolean {
    return !this.isEmpty && this.#events.length + this.#messages.length > this.#aheadEvents;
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
