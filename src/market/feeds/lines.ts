import { PretickError } from "../../base/errors.ts";
import { located } from "../../data/place.ts";
import type { Market } from "../market.ts";
import { type MessageDecoder, noteIn, Receiver } from "./receiver.ts";
import { MessageError } from "./scanner.ts";

const NEWLINE = 0x0a;
const SPACE = 0x20;
const ZERO = 0x30;
const BYTE_ORDER_MARK = Buffer.from("\ufeff");
const SECONDS_DIGITS = 10;
const MAX_LINE_BYTES = 1 << 24;

const isDigit = (byte: number): boolean => byte >= ZERO && byte <= ZERO + 9;

/** Cuts and joins chunks into pieces that end with a line. `line` gives the number of the next, for an error. */
export async function* wholeLines(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  line: () => number,
): AsyncGenerator<Buffer, void> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    // Only the line that two chunks share is copied.
    const start = rest.length > 0 ? chunk.indexOf(NEWLINE) + 1 : 0;
    if (start > 0) yield Buffer.concat([rest, chunk.subarray(0, start)]);
    if (end > start) yield chunk.subarray(start, end);
    rest = Buffer.concat(end > 0 ? [chunk.subarray(end)] : [rest, chunk]);
    if (rest.length > MAX_LINE_BYTES) throw new PretickError(`line ${line()} is longer than 16 MiB`);
  }
  if (rest.length > 0) yield rest;
}

export function endOfLine(bytes: Buffer, start: number): number {
  const end = bytes.indexOf(NEWLINE, start);
  return end < 0 ? bytes.length : end;
}

/** Reads lines of a receive time, in ms, µs or ns since 1970, and a raw message. Files may continue each other. */
export class MessageLines<Decoder extends MessageDecoder> {
  readonly decoder: Decoder;
  readonly #market: Market;
  readonly #receiver: Receiver<Decoder>;
  /** The last line's fault. It stands, unless the next line says that the live feed could not read that one either. */
  #fault: MessageError | undefined;
  readonly #received = { seconds: Number.NaN, nanos: 0 };

  constructor(market: Market, decoder: Decoder) {
    this.#market = market;
    this.decoder = decoder;
    this.#receiver = new Receiver(market, decoder);
  }

  get fault(): MessageError | undefined {
    return this.#fault;
  }

  /** Returns whether the line makes a tick. */
  takeLine(bytes: Buffer, start: number, end: number): boolean {
    while (start < end && bytes[start] <= SPACE) start++;
    if (start === end) return false;
    // Nine digits fit an int32, which is quicker than a float, so the seconds' last digit is added apart.
    let tens = 0;
    let nanos = 0;
    let at = start;
    for (const last = start + SECONDS_DIGITS - 1; at < last && isDigit(bytes[at]); at++) {
      tens = (Math.imul(tens, 10) + bytes[at] - ZERO) | 0;
    }
    const seconds = isDigit(bytes[at]) ? 10 * tens + bytes[at++] - ZERO : 0;
    for (; at < end && isDigit(bytes[at]); at++) nanos = (Math.imul(nanos, 10) + bytes[at] - ZERO) | 0;
    const decimals = at - start - SECONDS_DIGITS;
    if (decimals !== 9 && decimals !== 6 && decimals !== 3) {
      if (this.#fault) throw this.#fault;
      if (at === start && this.decoder.decodeUnstamped) return this.decoder.decodeUnstamped(bytes, start, end);
      throw new PretickError("a line must start with its receive time, in ms, µs or ns since 1970");
    }
    this.#received.seconds = seconds;
    this.#received.nanos = decimals === 9 ? nanos : nanos * (decimals === 6 ? 1e3 : 1e6);
    while (at < end && bytes[at] <= SPACE) at++;
    if (this.#fault && noteIn(bytes, at, end) !== "unreadable") throw this.#fault;
    this.#fault = undefined;
    try {
      return this.#receiver.take(this.#received, bytes, at, end);
    } catch (error) {
      if (!(error instanceof MessageError)) throw error;
      this.#fault = error;
      return false;
    }
  }

  async play(chunks: AsyncIterable<Buffer> | Iterable<Buffer>, onTick: () => void): Promise<void> {
    let line = 1;
    let faultLine = 0;
    const { merging } = this.#market;
    const take = (bytes: Buffer, start: number, end: number): void => {
      const marked = line === 1 && BYTE_ORDER_MARK.equals(bytes.subarray(0, 3));
      try {
        if (this.takeLine(bytes, marked ? 3 : start, end)) onTick();
      } catch (error) {
        throw located(error, `line ${faultLine || line}`);
      }
      faultLine = this.#fault ? faultLine || line : 0;
      line++;
    };
    /** Returns where it stopped. */
    const takeSome = (bytes: Buffer, start: number): number => {
      do {
        const end = endOfLine(bytes, start);
        take(bytes, start, end);
        start = end + 1;
      } while (start < bytes.length && !merging?.isAhead);
      return start;
    };
    for await (const bytes of wholeLines(chunks, () => line))
      for (let start = 0; start < bytes.length; ) {
        start = takeSome(bytes, start);
        if (merging?.isAhead) await merging.turn();
      }
    if (this.#fault) throw located(this.#fault, `line ${faultLine}`);
  }
}
