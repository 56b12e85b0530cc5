import { PretickError } from "../../../base/errors.ts";
import { located } from "../../../data/place.ts";
import { readBytes } from "../../../data/unpack.ts";
import { ownersOf, parseHeader, type RecordingHeader } from "./format.ts";

const [NEWLINE, SPACE, HASH, MINUS, ZERO] = Buffer.from("\n #-0");
const NANOS_DIGITS = 9;
const MAX_TIME_DIGITS = 19;
/** A line may hold all the state of a pipeline. */
const MAX_LINE_BYTES = 1 << 28;

/** One line, taken apart. Reading the next overwrites it. */
export class RecordedLine {
  seconds = 0;
  nanos = 0;
  /** Places in the header's lists. */
  symbol = 0;
  instrument = 0;
  /** What follows `#`. A raw message has none. */
  word: string | undefined = undefined;
  /** The rest. */
  bytes: Buffer = Buffer.alloc(0);
  start = 0;
  end = 0;
  readonly #owners = new Map<string, readonly [symbol: number, instrument: number]>();

  constructor(header: RecordingHeader) {
    for (const [symbol, owners] of ownersOf(header).entries())
      for (const [instrument, owner] of owners.entries()) if (owner) this.#owners.set(owner, [symbol, instrument]);
  }

  get text(): string {
    return this.bytes.toString("utf8", this.start, this.end);
  }

  read(bytes: Buffer, start: number, end: number): this {
    this.bytes = bytes;
    this.start = start;
    this.end = end;
    this.#readTime(start, this.#skipWord());
    if (this.#owners.size > 0) {
      const name = bytes.toString("latin1", this.start, this.#skipWord());
      const owner = this.#owners.get(name);
      if (!owner) throw new PretickError(`its header does not list ${JSON.stringify(name.slice(0, 40))}`);
      this.symbol = owner[0];
      this.instrument = owner[1];
    }
    const isMarked = this.start < end && bytes[this.start] === HASH;
    this.word = isMarked ? bytes.toString("latin1", this.start + 1, this.#skipWord()) : undefined;
    return this;
  }

  /** Returns where the word ended. */
  #skipWord(): number {
    let at = this.start;
    while (at < this.end && this.bytes[at] !== SPACE) at++;
    this.start = Math.min(at + 1, this.end);
    return at;
  }

  #readTime(start: number, end: number): void {
    const { bytes } = this;
    const first = bytes[start] === MINUS ? start + 1 : start;
    let seconds = 0;
    let nanos = 0;
    let isTime = end > first && end - first <= MAX_TIME_DIGITS;
    for (let at = first; at < end && isTime; at++) {
      const digit = bytes[at] - ZERO;
      isTime = digit >= 0 && digit <= 9;
      if (at < end - NANOS_DIGITS) seconds = 10 * seconds + digit;
      else nanos = 10 * nanos + digit;
    }
    if (!isTime) throw new PretickError("a line must start with its receive time, in nanoseconds since 1970");
    const borrows = first > start && nanos > 0;
    this.seconds = first > start ? -seconds - Number(borrows) : seconds;
    this.nanos = borrows ? 1e9 - nanos : nanos;
  }
}

export interface LineListener {
  header(header: RecordingHeader): void;
  line(line: RecordedLine): void;
  /** Called between two pieces of the file. */
  pause?(): Promise<void> | undefined;
}

/** A last line without its end was being written when the node was killed, and is left out. */
export async function readRecording(path: string, listener: LineListener): Promise<void> {
  let line: RecordedLine | undefined;
  let number = 1;
  let rest: Buffer[] = [];
  let restBytes = 0;
  for await (const chunk of readBytes(path)) {
    rest.push(chunk);
    restBytes += chunk.length;
    if (restBytes > MAX_LINE_BYTES) throw new PretickError(`line ${number} is longer than 256 MiB`);
    if (!chunk.includes(NEWLINE)) continue;
    const bytes = Buffer.concat(rest);
    let start = 0;
    try {
      for (let end = bytes.indexOf(NEWLINE); end >= 0; start = end + 1, end = bytes.indexOf(NEWLINE, start), number++) {
        if (line) listener.line(line.read(bytes, start, end));
        else {
          const header = parseHeader(bytes.toString("utf8", start, end));
          line = new RecordedLine(header);
          listener.header(header);
        }
      }
    } catch (error) {
      throw located(error, `line ${number}`);
    }
    rest = [bytes.subarray(start)];
    restBytes = bytes.length - start;
    await listener.pause?.();
  }
  if (!line) throw new PretickError("it ends within its header");
}
