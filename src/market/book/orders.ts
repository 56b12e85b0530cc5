/** Where the orders' sums by level go: a market's book, or a decoder's own. */
export interface OrderBook {
  readonly bids: { add(price: number, size: number): void };
  readonly asks: { add(price: number, size: number): void };
  clear(): void;
}

/** A message about one order. Its 64-bit id is split into two signed 32-bit halves. */
export interface OrderMessage {
  readonly idLow: number;
  readonly idHigh: number;
  readonly isBid: boolean;
  readonly price: number;
  readonly size: number;
}

const FIRST_SLOTS = 1 << 14;

/** The resting orders, in an open-addressed table, and their sums in a book by level. */
export class Orders {
  #book: OrderBook;
  #ids = new Int32Array(2 * FIRST_SLOTS);
  /** Pairs of a price and a size, which is negative for an ask, and 0 in a free slot. */
  #terms = new Float64Array(2 * FIRST_SLOTS);
  #mask = FIRST_SLOTS - 1;
  #count = 0;

  constructor(book: OrderBook) {
    this.#book = book;
  }

  clear(): void {
    this.#terms.fill(0);
    this.#count = 0;
    this.#book.clear();
  }

  /** Adds the order, or replaces the one with its id. */
  put(order: OrderMessage): void {
    if (2 * this.#count > this.#mask) this.#grow();
    const slot = this.#find(order.idLow, order.idHigh);
    const terms = this.#terms;
    const before = terms[2 * slot + 1];
    if (before === 0) this.#count++;
    else this.#side(before > 0).add(terms[2 * slot], -Math.abs(before));
    this.#ids[2 * slot] = order.idLow;
    this.#ids[2 * slot + 1] = order.idHigh;
    terms[2 * slot] = order.price;
    terms[2 * slot + 1] = order.isBid ? order.size : -order.size;
    if (order.size > 0) this.#side(order.isBid).add(order.price, order.size);
    else this.#free(slot);
  }

  /** Takes the message's size off its order. False if the order is unknown or smaller: a message was lost. */
  reduce(order: OrderMessage): boolean {
    const slot = this.#find(order.idLow, order.idHigh);
    const terms = this.#terms;
    const before = terms[2 * slot + 1];
    if (before === 0 || Math.abs(before) < order.size) return false;
    this.#side(before > 0).add(terms[2 * slot], -order.size);
    terms[2 * slot + 1] = before > 0 ? before - order.size : before + order.size;
    if (terms[2 * slot + 1] === 0) this.#free(slot);
    return true;
  }

  /** Adds the orders to another book, which gets their changes from now on. */
  moveTo(book: OrderBook): void {
    this.#book = book;
    for (let at = 0; at < this.#terms.length; at += 2) {
      const size = this.#terms[at + 1];
      if (size !== 0) this.#side(size > 0).add(this.#terms[at], Math.abs(size));
    }
  }

  #side(isBid: boolean): OrderBook["bids"] {
    return isBid ? this.#book.bids : this.#book.asks;
  }

  #home(low: number, high: number): number {
    return Math.imul(low ^ Math.imul(high, 0x85ebca6b), 0x9e3779b1) >>> Math.clz32(this.#mask);
  }

  /** The id's slot, or the free one where it belongs. */
  #find(low: number, high: number): number {
    const ids = this.#ids;
    let slot = this.#home(low, high);
    while (this.#terms[2 * slot + 1] !== 0 && (ids[2 * slot] !== low || ids[2 * slot + 1] !== high)) {
      slot = (slot + 1) & this.#mask;
    }
    return slot;
  }

  /** Moves later entries back into the hole, so that no search stops short of them. */
  #free(hole: number): void {
    const mask = this.#mask;
    for (let slot = (hole + 1) & mask; this.#terms[2 * slot + 1] !== 0; slot = (slot + 1) & mask) {
      const home = this.#home(this.#ids[2 * slot], this.#ids[2 * slot + 1]);
      if (((slot - home) & mask) < ((slot - hole) & mask)) continue;
      this.#copy(this.#ids, this.#terms, slot, hole);
      hole = slot;
    }
    this.#terms[2 * hole + 1] = 0;
    this.#count--;
  }

  #copy(ids: Int32Array, terms: Float64Array, from: number, to: number): void {
    for (let half = 0; half < 2; half++) {
      this.#ids[2 * to + half] = ids[2 * from + half];
      this.#terms[2 * to + half] = terms[2 * from + half];
    }
  }

  #grow(): void {
    const [ids, terms] = [this.#ids, this.#terms];
    this.#ids = new Int32Array(2 * ids.length);
    this.#terms = new Float64Array(2 * terms.length);
    this.#mask = ids.length - 1;
    for (let slot = 0; 2 * slot < ids.length; slot++) {
      if (terms[2 * slot + 1] !== 0) this.#copy(ids, terms, slot, this.#find(ids[2 * slot], ids[2 * slot + 1]));
    }
  }
}
