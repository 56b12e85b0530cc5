import { EVENT_FLAGS, EVENT_KINDS, type EventBuffer, eventTag } from "../events.ts";

const OUTDATED_TAG = eventTag(0, 0, EVENT_FLAGS.outdated);

/** Writes the events of one side of a book. */
export class SideWriter {
  readonly #events: EventBuffer;
  readonly #setTag: number;
  readonly #addTag: number;
  readonly #quoteTag: number;

  constructor(events: EventBuffer, instrument: number, side: "bid" | "ask") {
    this.#events = events;
    this.#setTag = eventTag(EVENT_KINDS[side], instrument);
    this.#addTag = eventTag(EVENT_KINDS[`${side}Change`], instrument);
    this.#quoteTag = eventTag(EVENT_KINDS[`${side}Quote`], instrument);
  }

  /** Whether the last event of the present message changed one of this side's levels. */
  get justChanged(): boolean {
    const tag = this.#events.lastTag;
    return tag === this.#setTag || tag === this.#addTag;
  }

  /** A size of 0 removes the level. */
  set(price: number, size: number): void {
    this.#events.write(this.#setTag, price, size);
  }

  add(price: number, size: number): void {
    this.#events.write(this.#addTag, price, size);
  }

  /** A best quote, which lies over the levels until they next change. It is `outdated` if they are already newer. */
  quote(price: number, size: number, outdated: boolean): void {
    this.#events.write(outdated ? this.#quoteTag | OUTDATED_TAG : this.#quoteTag, price, size);
  }

  /** Sets the levels that `pairs` lists from `start` to `end`, each as a price and a size. The last goes first. */
  setAll(pairs: Float64Array, start: number, end: number): void {
    for (let at = end - 2; at >= start; at -= 2) this.set(pairs[at], pairs[at + 1]);
  }
}

/** Writes the events of an order book by level. The levels themselves are in the pipeline. */
export class BookWriter {
  readonly bids: SideWriter;
  readonly asks: SideWriter;
  readonly #events: EventBuffer;
  readonly #instrument: number;
  #broken = false;

  constructor(events: EventBuffer, instrument: number) {
    this.#events = events;
    this.#instrument = instrument;
    this.bids = new SideWriter(events, instrument, "bid");
    this.asks = new SideWriter(events, instrument, "ask");
  }

  /** A message was lost, so the levels are wrong. Only the next snapshot mends them. */
  get broken(): boolean {
    return this.#broken;
  }

  set broken(broken: boolean) {
    if (!broken || this.#broken) return;
    this.#broken = true;
    this.#write(EVENT_KINDS.gap);
  }

  /** Begins a snapshot. */
  clear(): void {
    this.#broken = false;
    this.#write(EVENT_KINDS.clear);
  }

  /** Ends a snapshot that lists only the best levels. */
  markTruncated(): void {
    this.#write(EVENT_KINDS.truncate);
  }

  /** Says that the book is current, unless a change has just said so. */
  confirm(): void {
    if (!this.bids.justChanged && !this.asks.justChanged) this.#write(EVENT_KINDS.confirm);
  }

  #write(kind: number): void {
    this.#events.write(eventTag(kind, this.#instrument), 0, 0);
  }
}
