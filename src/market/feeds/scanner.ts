import { PretickError } from "../../base/errors.ts";
import { doubled } from "../buffers.ts";

const code = (char: string): number => char.charCodeAt(0);
const [QUOTE, COLON, DOT, ZERO, BACKSLASH] = Array.from('":.0\\', code);
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, COMMA, SPACE] = Array.from("[]{}, ", code);

export const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

export function startsWith(bytes: Uint8Array, at: number, end: number, word: Buffer): boolean {
  if (end - at < word.length) return false;
  for (let i = 0; i < word.length; i++) if (bytes[at + i] !== word[i]) return false;
  return true;
}

/** A message cannot be read, and has made no event. */
export class MessageError extends PretickError {}

/** Reads an exchange's JSON message in place, without allocating. Methods take a position, and return the next. */
export abstract class MessageScanner {
  /** Pairs of a price and a size. */
  levels: Float64Array = new Float64Array(256);
  bidsStart = 0;
  bidsEnd = 0;
  asksStart = 0;
  asksEnd = 0;

  protected bytes: Uint8Array = Buffer.alloc(0);
  protected end = 0;
  #levelCount = 0;

  /** Takes a key, at any depth, and may read its value, which starts at `at`. */
  protected abstract member(key: number, keyEnd: number, at: number): number;

  /** Hears of each object's end. */
  protected endObject(): void {}

  protected begin(bytes: Uint8Array, start: number, end: number): void {
    this.bytes = bytes;
    this.end = end;
    this.#levelCount = 0;
    if (bytes[start] !== OPEN_OBJECT) this.refuse("a JSON object", start);
  }

  /** Gives each key of the message to `member`. */
  protected walk(start: number): void {
    const { bytes, end } = this;
    let open = 0;
    let at = start;
    do {
      if (at >= end) this.refuse("the rest of the message", at);
      const byte = bytes[at++];
      if (byte === QUOTE) at = this.#afterText(at);
      else if (byte === OPEN_OBJECT) open++;
      else if (byte === CLOSE_OBJECT) {
        open--;
        this.endObject();
      }
    } while (open > 0);
    for (; at < end; at++) if (bytes[at] > SPACE) this.refuse("the end of the message", at);
  }

  #afterText(start: number): number {
    const { bytes } = this;
    const end = this.textEnd(start);
    let at = end + 1;
    while (bytes[at] === SPACE) at++;
    return bytes[at] === COLON ? this.member(start, end, this.after(COLON, at)) : at;
  }

  /** Reads a list of pairs into `levels`. */
  protected side(isBids: boolean, at: number): number {
    const { bytes } = this;
    const start = this.#levelCount;
    let count = start;
    at = this.after(OPEN_LIST, at);
    while (bytes[at] !== CLOSE_LIST) {
      if (count > start) at = this.after(COMMA, at);
      if (count === this.levels.length) this.levels = doubled(this.levels);
      at = this.number(this.after(OPEN_LIST, at), this.levels, count++);
      at = this.number(this.after(COMMA, at), this.levels, count++);
      at = this.after(CLOSE_LIST, at);
    }
    this.#levelCount = count;
    if (isBids) {
      this.bidsStart = start;
      this.bidsEnd = count;
    } else {
      this.asksStart = start;
      this.asksEnd = count;
    }
    return at + 1;
  }

  /** Whole digits divided by an exact power of ten round just as `Number` does. */
  protected number(start: number, target: Float64Array, index: number): number {
    const bytes = this.bytes;
    const quoted = bytes[start] === QUOTE;
    const first = quoted ? start + 1 : start;
    let at = first;
    let digits = 0;
    let decimals = 0;
    let digit = bytes[at] - ZERO;
    for (; digit >= 0 && digit <= 9; digit = bytes[++at] - ZERO) digits = digits * 10 + digit;
    if (digit === DOT - ZERO) {
      const point = at;
      for (digit = bytes[++at] - ZERO; digit >= 0 && digit <= 9; digit = bytes[++at] - ZERO)
        digits = digits * 10 + digit;
      decimals = at - point - 1;
    }
    if (at === first || (quoted && bytes[at] !== QUOTE)) this.refuse("a number", first);
    const exact = digits <= Number.MAX_SAFE_INTEGER && decimals < POWERS_OF_TEN.length;
    if (exact) target[index] = digits / POWERS_OF_TEN[decimals];
    else target[index] = Number(this.text(first, at));
    return quoted ? at + 1 : at;
  }

  protected after(byte: number, at: number): number {
    const bytes = this.bytes;
    if (bytes[at] !== byte) this.refuse(`"${String.fromCharCode(byte)}"`, at);
    do at++;
    while (bytes[at] === SPACE);
    return at;
  }

  protected textEnd(at: number): number {
    const bytes = this.bytes;
    for (const end = this.end; at < end; at++) {
      const byte = bytes[at];
      if (byte === QUOTE) return at;
      if (byte === BACKSLASH) at++;
    }
    return this.refuse("a closing quote", at);
  }

  protected spells(start: number, end: number, word: Buffer): boolean {
    if (end - start !== word.length) return false;
    for (let i = 0; i < word.length; i++) if (this.bytes[start + i] !== word[i]) return false;
    return true;
  }

  protected text(start: number, end: number): string {
    return new TextDecoder().decode(this.bytes.subarray(start, end));
  }

  protected refuse(expected: string, at: number): never {
    const found = this.text(at, Math.min(this.end, at + 24));
    throw new MessageError(`expected ${expected}, but ${found ? `found ${found}` : "it is cut short"}`);
  }
}
