import type { Instant } from "../market.ts";

/** An event time above this counts microseconds, which a stream gives on request, and not milliseconds. */
const LEAST_MICROSECONDS = 1e14;
/** Among the first messages, the quickest may be the odd one out. */
const FIRST_MESSAGES = 4;

/** All that a `LagMeter` remembers. */
export type LagPosition = Readonly<Record<"least" | "messages" | "runStart" | "runTransit", number>>;

/**
 * Measures how late messages are. The two clocks differ, so only the transit beyond the quickest one counts. A wrong
 * event time must not set that standard: a quicker transit is believed when messages have kept to it for twice as
 * long as it is quicker.
 */
export class LagMeter {
  /** The last message's, in nanoseconds. */
  lag = 0;
  #least = Infinity;
  #messages = 0;
  /** When the present run of quicker messages began, and the slowest transit in it. */
  #runStart = Number.NaN;
  #runTransit = 0;

  get position(): LagPosition {
    return { least: this.#least, messages: this.#messages, runStart: this.#runStart, runTransit: this.#runTransit };
  }

  resume({ least, messages, runStart, runTransit }: LagPosition): void {
    this.#least = least;
    this.#messages = messages;
    this.#runStart = runStart;
    this.#runTransit = runTransit;
  }

  /** The exchange's time is `fields[slot]`. V8 would box it if it were passed as a number. */
  measure({ seconds, nanos }: Instant, fields: Float64Array, slot: number): void {
    const sent = fields[slot];
    const transit = nanos + (sent < LEAST_MICROSECONDS ? (seconds * 1e3 - sent) * 1e6 : (seconds * 1e6 - sent) * 1e3);
    const received = seconds * 1e9 + nanos;
    if (this.#messages < FIRST_MESSAGES) {
      this.#messages++;
      // With nothing else to go by, the clocks are more likely close than far apart.
      if (Math.abs(transit) < Math.abs(this.#least)) this.#least = transit;
    }
    if (transit >= this.#least) {
      this.#runStart = Number.NaN;
    } else if (Number.isNaN(this.#runStart)) {
      this.#runStart = received;
      this.#runTransit = transit;
    } else {
      this.#runTransit = Math.max(this.#runTransit, transit);
      if (received - this.#runStart >= 2 * (this.#least - this.#runTransit)) {
        this.#least = this.#runTransit;
        this.#runStart = Number.NaN;
      }
    }
    this.lag = Math.max(0, transit - this.#least);
  }
}
