import { PretickError } from "../base/errors.ts";
import type { Instant } from "../data/time.ts";

export const EVENT_KINDS = {
  time: 0,
  bid: 1,
  ask: 2,
  bidChange: 3,
  askChange: 4,
  bidQuote: 5,
  askQuote: 6,
  buy: 7,
  sell: 8,
  trade: 9,
  price: 10,
  column: 11,
  clear: 12,
  truncate: 13,
  confirm: 14,
  gap: 15,
  break: 16,
  halt: 17,
  resume: 18,
  lag: 19,
  period: 20,
} as const;
export type EventKind = keyof typeof EVENT_KINDS;

export const EVENT_FLAGS = { end: 1, outdated: 2 } as const;

export const EVENT_BYTES = 32;

/** Where each field starts, in bytes. docs/events.md has their types. */
export const EVENT_OFFSETS = { time: 0, price: 8, size: 16, kind: 24, flags: 25, instrument: 26, column: 28 } as const;

/** A clock that is being corrected steps back a little. More than this is data in the wrong order. */
const MAX_STEP_BACK_NS = 1e9;

/** An event's kind, flags and instrument, as the 32-bit word that holds them. Tags can be joined with `|`. */
export const eventTag = (kind: number, instrument: number, flags = 0): number =>
  kind | (flags << 8) | (instrument << 16);

/** Splits the halves of an int64 time without allocating a BigInt. The seconds are off by at most one, and the low half says which way. */
export function splitTime(low: number, high: number, into: { seconds: number; nanos: number }): void {
  const seconds = Math.floor((high * 2 ** 32 + (low >>> 0)) / 1e9);
  const nanos = (low - Math.imul(seconds, 1e9)) | 0;
  const carry = Math.floor(nanos / 1e9);
  into.seconds = seconds + carry;
  into.nanos = nanos - 1e9 * carry;
}

const END_TAG = eventTag(0, 0, EVENT_FLAGS.end);

/** Collects the events of all instruments, and stamps them by one clock, which never falls. */
export class EventBuffer implements Instant {
  readonly bytes: Uint8Array;
  count = 0;
  seconds = Number.NaN;
  nanos = 0;
  /** Nanoseconds since the first message's second. */
  time = Number.NaN;
  readonly #words: Int32Array;
  readonly #floats: Float64Array;
  readonly #capacity: number;
  readonly #onFull: () => void;
  #epoch = Number.NaN;
  #timeLow = 0;
  #timeHigh = 0;
  #advancedLast = 0;
  /** How many events belong to messages that have ended. */
  #ended = 0;

  /** `bytes` must be aligned to 8. `onFull` must take the events, and call `clear`. */
  constructor(bytes: Uint8Array, onFull: () => void) {
    this.bytes = bytes;
    this.#capacity = Math.floor(bytes.length / EVENT_BYTES);
    this.#words = new Int32Array(bytes.buffer, bytes.byteOffset, 8 * this.#capacity);
    this.#floats = new Float64Array(bytes.buffer, bytes.byteOffset, 4 * this.#capacity);
    this.#onFull = onFull;
  }

  clear(): void {
    this.count = 0;
    this.#ended = 0;
  }

  /** Sets the time of the events that follow. */
  advance(instant: Instant, instrument: number): void {
    const { seconds, nanos } = instant;
    const time = (seconds - this.#epoch) * 1e9 + nanos;
    this.#advancedLast = instrument;
    if (!(time >= this.time)) {
      this.#startOrStepBack(instant);
      return;
    }
    this.seconds = seconds;
    this.nanos = nanos;
    this.time = time;
    // The low half is exact in integers. The high half is a whole number, so rounding removes the float's error.
    const low = (Math.imul(seconds, 1e9) + nanos) | 0;
    this.#timeLow = low;
    this.#timeHigh = Math.floor((seconds * 1e9 + nanos - (low >>> 0)) * 2 ** -32 + 0.5) | 0;
  }

  /** V8 boxes a float that it passes to a call which it does not inline, so this is kept small enough to inline. */
  write(tag: number, price: number, size: number): void {
    const at = 4 * this.#add(tag);
    this.#floats[at + 1] = price;
    this.#floats[at + 2] = size;
  }

  /** Sets the column of the event that was just written. */
  setColumn(column: number): void {
    this.#words[8 * this.count - 1] = column;
  }

  /** Gives the event that was just written an earlier time, by the halves that `read` gives. */
  setTime(low: number, high: number): void {
    this.#words[8 * this.count - 8] = low;
    this.#words[8 * this.count - 7] = high;
  }

  /** Puts an event's tag, column, price, size and the halves of its time in `values`, from `at` on. */
  read(index: number, values: Float64Array, at: number): void {
    values[at] = this.#words[8 * index + 6];
    values[at + 1] = this.#words[8 * index + 7];
    values[at + 2] = this.#floats[4 * index + 1];
    values[at + 3] = this.#floats[4 * index + 2];
    values[at + 4] = this.#words[8 * index];
    values[at + 5] = this.#words[8 * index + 1];
  }

  /** Adds the events of a buffer that is no larger, with their own times. */
  append(other: EventBuffer): void {
    if (this.count + other.count > this.#capacity) this.#onFull();
    const from = other.#words;
    const to = this.#words;
    const start = 8 * this.count;
    for (let at = 0, end = 8 * other.count; at < end; at++) to[start + at] = from[at];
    this.count += other.count;
  }

  /** Flags the last event of the message. A message that changed nothing is a `time` event. */
  endMessage(): void {
    if (this.count === this.#ended) this.write(eventTag(EVENT_KINDS.time, this.#advancedLast), 0, 0);
    this.#words[8 * this.count - 2] |= END_TAG;
    this.#ended = this.count;
  }

  /** The tag of the last event of the message that is being written, or -1. */
  get lastTag(): number {
    return this.count === this.#ended ? -1 : this.#words[8 * this.count - 2];
  }

  /** Room is made only when it is needed, so that the last event is still here when its message ends. */
  #add(tag: number): number {
    if (this.count === this.#capacity) this.#onFull();
    const words = this.#words;
    const at = 8 * this.count;
    words[at] = this.#timeLow;
    words[at + 1] = this.#timeHigh;
    words[at + 6] = tag;
    words[at + 7] = 0;
    return this.count++;
  }

  #startOrStepBack(instant: Instant): void {
    const { seconds, nanos } = instant;
    if (!Number.isInteger(seconds) || !Number.isFinite(nanos)) {
      throw new PretickError("a time must be { seconds, nanos }, in whole numbers, as now() gives it");
    }
    if (Number.isNaN(this.#epoch)) {
      this.#start(instant);
      return;
    }
    const back = this.time - ((seconds - this.#epoch) * 1e9 + nanos);
    if (back > MAX_STEP_BACK_NS) {
      throw new PretickError(`the time goes back by ${back / 1e9} s; data and files must be in order`);
    }
  }

  /** What was written before there was a time belongs to the first message. */
  #start(instant: Instant): void {
    this.#epoch = instant.seconds;
    this.time = instant.nanos;
    this.advance(instant, this.#advancedLast);
    for (let at = 0; at < 8 * this.count; at += 8) {
      this.#words[at] = this.#timeLow;
      this.#words[at + 1] = this.#timeHigh;
    }
  }
}
