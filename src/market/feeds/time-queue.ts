/** Something whose next message has a time. At a tie, the lower `order` comes first. */
export interface Timed {
  readonly order: number;
  readonly seconds: number;
  readonly nanos: number;
}

const precedes = (one: Timed, other: Timed): boolean =>
  (one.seconds - other.seconds || one.nanos - other.nanos || one.order - other.order) < 0;

/** A binary heap. An item's time may change only while it is the first, and then call `moveFirst`. */
export class TimeQueue<Item extends Timed> {
  readonly #items: Item[] = [];

  get first(): Item | undefined {
    return this.#items[0];
  }

  add(item: Item): void {
    const items = this.#items;
    let at = items.length;
    for (; at > 0 && precedes(item, items[(at - 1) >> 1]); at = (at - 1) >> 1) items[at] = items[(at - 1) >> 1];
    items[at] = item;
  }

  removeFirst(): void {
    const last = this.#items.pop();
    if (last === undefined || this.#items.length === 0) return;
    this.#items[0] = last;
    this.moveFirst();
  }

  moveFirst(): void {
    const items = this.#items;
    const item = items[0];
    let at = 0;
    for (let child = 1; child < items.length; child = 2 * at + 1) {
      if (child + 1 < items.length && precedes(items[child + 1], items[child])) child++;
      if (!precedes(items[child], item)) break;
      items[at] = items[child];
      at = child;
    }
    items[at] = item;
  }
}
