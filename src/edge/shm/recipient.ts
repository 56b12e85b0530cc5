import { FAILURES } from "../../market/codegen/intake.ts";
import {
  EVENT_OFFSETS as AT,
  EVENT_BYTES,
  EVENT_FLAGS,
  eventTag,
  EVENT_KINDS as KIND,
  splitTime,
} from "../../market/events.ts";
import { noteEvent } from "../../market/feeds/decoded.ts";
import type { Market } from "../../market/market.ts";
import type { MessageReader } from "./message-reader.ts";

const LAST_KIND = Math.max(...Object.values(KIND));
/** Of a time's upper 32 bits. */
const MAX_TIME_HIGH = 2 ** 30;

/** Gives one symbol the messages that an engine has sent. */
export class Recipient {
  readonly #market: Market;
  readonly #onTick: () => void;
  readonly #onFailure: (error: unknown) => void;
  readonly #time = { seconds: 0, nanos: 0 };
  #hasFailed = false;

  constructor(market: Market, onTick: () => void, onFailure: (error: unknown) => void) {
    this.#market = market;
    this.#onTick = onTick;
    this.#onFailure = onFailure;
  }

  /** Takes a message whole, or not at all: then it returns why. */
  take({ events: sent, count }: MessageReader): string | undefined {
    if (this.#hasFailed) return undefined;
    const refusal = this.#refusalOf(sent, count);
    if (refusal) return refusal;
    const { events, instruments } = this.#market;
    try {
      for (let at = 0; at < count * EVENT_BYTES; at += EVENT_BYTES) {
        const kind = sent.getUint8(at + AT.kind);
        const instrument = sent.getUint16(at + AT.instrument, true);
        const price = sent.getFloat64(at + AT.price, true);
        const flags = sent.getUint8(at + AT.flags) & EVENT_FLAGS.outdated;
        this.#readTime(sent, at);
        events.advance(this.#time, instrument);
        events.write(eventTag(kind, instrument, flags), price, sent.getFloat64(at + AT.size, true));
        if (kind === KIND.column) events.setColumn(sent.getUint16(at + AT.column, true));
        noteEvent(instruments[instrument], kind, price);
      }
      this.#onTick();
    } catch (error) {
      this.#fail(error);
    }
    return undefined;
  }

  /** Says that events are missing, in a tick of its own. Before its first message, nothing can be wrong. */
  lose(): void {
    if (this.#hasFailed || Number.isNaN(this.#market.seconds)) return;
    try {
      this.#writeGap();
      this.#onTick();
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Events of any kind may be missing, so quotes, windows and columns are as wrong as the levels. A halt ends the first two. */
  #writeGap(): void {
    for (const market of this.#market.instruments) {
      for (const kind of [KIND.halt, KIND.resume, KIND.gap]) market.events.write(eventTag(kind, market.index), 0, 0);
      for (const column of market.columnNames.keys()) market.setColumn(column, Number.NaN);
    }
  }

  #fail(error: unknown): void {
    this.#hasFailed = true;
    this.#onFailure(error);
  }

  /** The pipeline checks the same, but only after it has applied the events before the bad one. */
  #refusalOf(sent: DataView, count: number): string | undefined {
    const { instruments } = this.#market;
    const time = this.#time;
    let { seconds, nanos } = this.#market;
    for (let at = 0; at < count * EVENT_BYTES; at += EVENT_BYTES) {
      const kind = sent.getUint8(at + AT.kind);
      const instrument = sent.getUint16(at + AT.instrument, true);
      const size = sent.getFloat64(at + AT.size, true);
      if (kind > LAST_KIND) return `${FAILURES.kind}: ${kind}`;
      if (instrument >= instruments.length) return `${FAILURES.instrument}: ${instrument}`;
      if (kind === KIND.column && sent.getUint16(at + AT.column, true) >= instruments[instrument].columnNames.length)
        return FAILURES.column;
      const isLevel = kind >= KIND.bid && kind <= KIND.askQuote;
      if (isLevel && (Number.isNaN(size) || Number.isNaN(sent.getFloat64(at + AT.price, true)))) return FAILURES.number;
      if (kind >= KIND.buy && kind <= KIND.trade && !(size >= 0)) return FAILURES.number;
      if (Math.abs(sent.getInt32(at + AT.time + 4, true)) >= MAX_TIME_HIGH) return FAILURES.time;
      this.#readTime(sent, at);
      const back = (seconds - time.seconds) * 1e9 + nanos - time.nanos;
      if (back > 1e9) return FAILURES.order;
      if (!(back > 0)) ({ seconds, nanos } = time);
    }
    return undefined;
  }

  #readTime(sent: DataView, at: number): void {
    splitTime(sent.getInt32(at + AT.time, true), sent.getInt32(at + AT.time + 4, true), this.#time);
  }
}
