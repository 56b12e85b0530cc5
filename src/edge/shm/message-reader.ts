import koffi from "koffi";
import { EVENT_BYTES, EVENT_FLAGS, EVENT_OFFSETS } from "../../market/events.ts";
import { STORES_KEEP_ORDER } from "../hot/signal-ring.ts";
import { LANE_HEAD_BYTES, laneBytes, RECORD, RECORD_BYTES, SENT_EVENT } from "./layout.ts";

export const MAX_MESSAGE_EVENTS = 1 << 16;
const EVENT_WORDS = EVENT_BYTES / 4;

/** After `lost`, `missed` says how many events were. The last two are messages that cannot be used. */
export type Arrival = "nothing" | "message" | "lost" | "too long" | "mixed";

/** Takes whole messages out of a lane of events, so that no part of one is ever applied alone. */
export class MessageReader {
  /** The last message's events. */
  readonly events = new DataView(new ArrayBuffer(MAX_MESSAGE_EVENTS * EVENT_BYTES));
  count = 0;
  symbol = 0;
  missed = 0;
  readonly #copy = new Int32Array(this.events.buffer);
  readonly #words: Int32Array;
  readonly #head: BigUint64Array;
  readonly #capacity: number;
  readonly #fence = new Int32Array(new SharedArrayBuffer(4));
  #next = 1;
  /** How many events it has of a message that has not ended. */
  #held = 0;

  constructor(address: number, capacity: number) {
    const memory = koffi.view(BigInt(address), laneBytes(capacity));
    this.#words = new Int32Array(memory);
    this.#head = new BigUint64Array(memory, 0, 1);
    this.#capacity = capacity;
  }

  /** Goes on after the last event that was sent, and returns how many that skips. */
  skip(): number {
    const skipped = Math.max(0, Number(Atomics.load(this.#head, 0)) + 1 - this.#next);
    this.#next += skipped;
    this.#held = 0;
    return skipped;
  }

  read(): Arrival {
    const words = this.#words;
    const copy = this.#copy;
    for (;;) {
      const next = this.#next;
      const at = (LANE_HEAD_BYTES + ((next - 1) & (this.#capacity - 1)) * RECORD_BYTES) >> 2;
      const stamp = next << 1;
      const ahead = (Atomics.load(words, at) - stamp) | 0;
      if (ahead < 0 && ahead >= -2 * this.#capacity) return "nothing";
      const symbol = words[at + RECORD.symbol / 4];
      const number = (words[at + RECORD.number / 4] >>> 0) + words[at + RECORD.number / 4 + 1] * 2 ** 32;
      const begins = words[at + SENT_EVENT.begins / 4] !== 0;
      const to = this.#held * EVENT_WORDS;
      for (let i = 0; i < EVENT_WORDS; i++) copy[to + i] = words[at + SENT_EVENT.event / 4 + i];
      // Earlier loads may pass an acquiring load, but not a releasing store before it.
      if (!STORES_KEEP_ORDER) Atomics.store(this.#fence, 0, 0);
      const isWhole = ahead === 0 && Atomics.load(words, at) === stamp && number === next;
      this.#next++;
      if (!isWhole) {
        this.missed = this.#held + 1 + this.skip();
        return "lost";
      }
      if (this.#held === 0) {
        if (!begins) continue;
        this.symbol = symbol;
      }
      const count = ++this.#held;
      const ends = (this.events.getUint8(4 * to + EVENT_OFFSETS.flags) & EVENT_FLAGS.end) !== 0;
      if (symbol === this.symbol && !ends && count < MAX_MESSAGE_EVENTS) continue;
      this.#held = 0;
      this.count = count;
      return symbol !== this.symbol ? "mixed" : ends ? "message" : "too long";
    }
  }
}
