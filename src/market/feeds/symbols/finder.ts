// Finds which symbol a line of an exchange's messages is about, without parsing it.
import { PretickError } from "../../../base/errors.ts";
import { SymbolTable } from "./table.ts";

const [QUOTE, DOT, COLON, SPACE] = Array.from('".: ', (char) => char.charCodeAt(0));
const [S, STREAM, SYMBOL, TOPIC, SNAPSHOT_KEY] = ['s"', 'stream"', 'symbol"', 'topic"', '"lastUpdateId"'].map((key) =>
  Buffer.from(key),
);
const STREAM_START = Buffer.from('{"stream":"');
/** A receive time in nanoseconds, and a space. */
const STAMP_BYTES = 20;
const KEYS = [STREAM, S, SYMBOL, TOPIC];

/** A message that names no symbol is about them all. */
export const [OTHER, EVERY] = [-1, -2];

function holds(bytes: Uint8Array, at: number, word: Uint8Array): boolean {
  for (let i = 0; i < word.length; i++) if (bytes[at + i] !== word[i]) return false;
  return true;
}

export class SymbolFinder {
  readonly #table: SymbolTable<{ readonly symbol: string; readonly index: number }>;
  #hasSeveral: boolean;
  #hasBareSnapshot = false;

  constructor(symbols: readonly string[]) {
    this.#table = new SymbolTable(symbols.map((symbol, index) => ({ symbol, index })));
    this.#hasSeveral = symbols.length > 1;
  }

  /** A place in the symbols, `OTHER` or `EVERY`. */
  find(bytes: Buffer, start: number, end: number): number {
    const found = this.#search(bytes, start, end);
    if (found >= 0) return found;
    if (found === OTHER) this.#hasSeveral = true;
    else this.#hasBareSnapshot ||= bytes.subarray(start, end).includes(SNAPSHOT_KEY);
    if (this.#hasSeveral && this.#hasBareSnapshot)
      throw new PretickError(
        'a snapshot names no symbol, so it may be another\'s: add "symbol" to each, or give each symbol a file of its own, as SYMBOL=FILE',
      );
    return found;
  }

  #search(bytes: Buffer, start: number, end: number): number {
    // Nearly all lines of a combined stream.
    const name = start + STAMP_BYTES + STREAM_START.length;
    if (name < end && holds(bytes, start + STAMP_BYTES, STREAM_START) && bytes[name] > QUOTE)
      return this.#named(bytes, name, end, false);
    for (let at = start; at < end; at++) {
      if (bytes[at] !== QUOTE || (bytes[at + 1] !== S[0] && bytes[at + 1] !== TOPIC[0])) continue;
      for (let i = 0; i < KEYS.length; i++) {
        const key = KEYS[i];
        if (!holds(bytes, at + 1, key)) continue;
        const after = at + 1 + key.length;
        let from = after;
        while (from < end && (bytes[from] === COLON || bytes[from] === SPACE)) from++;
        // A stream of the whole market, such as !bookTicker, has the symbol in its data.
        if (from > after && bytes[from] === QUOTE && bytes[from + 1] > QUOTE)
          return this.#named(bytes, from + 1, end, key === TOPIC);
      }
    }
    return EVERY;
  }

  /** A stream's name starts with its symbol, and a topic ends with it. */
  #named(bytes: Buffer, start: number, end: number, isTopic: boolean): number {
    for (let at = start; isTopic && at < end && bytes[at] !== QUOTE; at++) if (bytes[at] === DOT) start = at + 1;
    return this.#table.find(bytes, start, end)?.index ?? OTHER;
  }
}

export const absentSymbol = (symbol: string): PretickError =>
  new PretickError(`the recordings hold no message about ${symbol}`);
