import { doubled } from "../../buffers.ts";
import { MessageError, MessageScanner } from "../scanner.ts";

export type BybitKind = "snapshot" | "delta" | "trades" | "other";

/** Where `fields` has each number. The names are Bybit's keys. */
export const BYBIT_FIELD = { ts: 0, u: 1, seq: 2, p: 3, v: 4 } as const;

const code = (char: string): number => char.charCodeAt(0);
const [QUOTE, ZERO, LETTER_T] = Array.from('"0t', code);
const KEY = { a: code("a"), b: code("b"), p: code("p"), s: code("s"), S: code("S"), u: code("u"), v: code("v") };
const WORDS = [
  "topic",
  "type",
  "ts",
  "seq",
  "BT",
  "snapshot",
  "delta",
  "orderbook.",
  "publicTrade.",
  "Buy",
  "Sell",
] as const;
const WORD = Object.fromEntries(WORDS.map((word) => [word, Buffer.from(word)])) as Record<
  (typeof WORDS)[number],
  Buffer
>;

/** One of the messages of Bybit's public streams, version 5. Its keys may come in any order. */
export class BybitMessage extends MessageScanner {
  /** NaN for a number that the message lacks. */
  readonly fields: Float64Array = new Float64Array(Object.keys(BYBIT_FIELD).length);
  /** How many levels of each side the topic keeps. */
  depth = 0;
  /** Pairs of a price and a size, which is negative if the seller was the aggressor. */
  trades: Float64Array = new Float64Array(32);
  tradesEnd = 0;
  /** That of the first message that was not skipped. */
  symbol: Buffer | undefined;

  readonly #wanted: Buffer | undefined;
  #topic: "unread" | "book" | "trades" | "other" = "unread";
  #type: "snapshot" | "delta" | undefined;
  /** Members came before the topic, which says what they mean. */
  #skippedMembers = false;
  #isWanted: boolean | undefined;
  #aggressor = 0;
  #isBlockTrade = false;

  /** Messages about other symbols than `wanted` are skipped. Without it, a second symbol is refused. */
  constructor(wanted?: string) {
    super();
    this.#wanted = wanted === undefined ? undefined : Buffer.from(wanted);
  }

  read(bytes: Uint8Array, start: number, end: number): BybitKind {
    this.begin(bytes, start, end);
    this.fields.fill(Number.NaN);
    this.bidsEnd = this.asksEnd = -1;
    this.tradesEnd = 0;
    this.#topic = "unread";
    this.#type = this.#isWanted = undefined;
    this.#skippedMembers = false;
    this.walk(start);
    if (this.#skippedMembers && this.#isRead()) {
      this.begin(bytes, start, end);
      this.tradesEnd = 0;
      this.walk(start);
    }
    return this.#classify();
  }

  #isRead(): boolean {
    return this.#topic === "book" || this.#topic === "trades";
  }

  #classify(): BybitKind {
    const { fields } = this;
    if (!this.#isRead()) return "other";
    if (!(fields[BYBIT_FIELD.ts] >= 1e12 && fields[BYBIT_FIELD.ts] < 1e13)) {
      throw new MessageError("this message lacks its time, ts, in milliseconds since 1970");
    }
    if (this.#topic === "trades") return this.tradesEnd > 0 ? "trades" : "other";
    if (this.#isWanted === false) return "other";
    if (!this.#isWanted || !this.#type || this.bidsEnd < 0 || this.asksEnd < 0 || !(fields[BYBIT_FIELD.u] >= 0)) {
      throw new MessageError("this order book message lacks one of type, s, b, a and u");
    }
    // The service has restarted.
    return fields[BYBIT_FIELD.u] === 1 ? "snapshot" : this.#type;
  }

  protected member(key: number, keyEnd: number, at: number): number {
    if (this.spells(key, keyEnd, WORD.topic)) return this.#readTopic(at);
    if (!this.#isRead()) {
      this.#skippedMembers = true;
      return at;
    }
    if (keyEnd - key === 1) return this.#lettered(this.bytes[key], at);
    if (this.spells(key, keyEnd, WORD.ts)) return this.number(at, this.fields, BYBIT_FIELD.ts);
    if (this.spells(key, keyEnd, WORD.seq)) return this.number(at, this.fields, BYBIT_FIELD.seq);
    if (this.spells(key, keyEnd, WORD.BT)) this.#isBlockTrade = this.bytes[at] === LETTER_T;
    else if (this.spells(key, keyEnd, WORD.type)) this.#readType(at);
    return at;
  }

  /** Each trade is an object of its own. A block trade is agreed away from the book, and does not count. */
  protected override endObject(): void {
    const { fields } = this;
    const aggressor = this.#aggressor;
    const counts = this.#isWanted !== false && !this.#isBlockTrade;
    const price = fields[BYBIT_FIELD.p];
    const size = fields[BYBIT_FIELD.v];
    this.#aggressor = 0;
    this.#isBlockTrade = false;
    fields[BYBIT_FIELD.p] = fields[BYBIT_FIELD.v] = Number.NaN;
    if (aggressor === 0 && Number.isNaN(price) && Number.isNaN(size)) return;
    if (aggressor === 0 || Number.isNaN(price + size)) throw new MessageError("this trade lacks one of S, p and v");
    if (!counts) return;
    if (this.tradesEnd === this.trades.length) this.trades = doubled(this.trades);
    this.trades[this.tradesEnd++] = price;
    this.trades[this.tradesEnd++] = aggressor * size;
  }

  #lettered(letter: number, at: number): number {
    if (letter === KEY.s) return this.#readSymbol(at);
    if (this.#topic === "book") {
      if (letter === KEY.b || letter === KEY.a) return this.side(letter === KEY.b, at);
      return letter === KEY.u ? this.number(at, this.fields, BYBIT_FIELD.u) : at;
    }
    if (letter === KEY.p) return this.number(at, this.fields, BYBIT_FIELD.p);
    if (letter === KEY.v) return this.number(at, this.fields, BYBIT_FIELD.v);
    if (letter !== KEY.S) return at;
    this.#aggressor = this.#says(at, WORD.Buy) ? 1 : this.#says(at, WORD.Sell) ? -1 : this.refuse("Buy or Sell", at);
    return at;
  }

  #says(at: number, word: Buffer): boolean {
    return this.#starts(at, word) && this.bytes[at + 1 + word.length] === QUOTE;
  }

  #starts(at: number, word: Buffer): boolean {
    return this.bytes[at] === QUOTE && this.spells(at + 1, at + 1 + word.length, word);
  }

  #readType(at: number): void {
    if (this.#says(at, WORD.snapshot)) this.#type = "snapshot";
    else if (this.#says(at, WORD.delta)) this.#type = "delta";
  }

  /** Such as "orderbook.50.BTCUSDT". With "rpi" or "full" in place of the number, it is another book. */
  #readTopic(at: number): number {
    const { bytes } = this;
    this.depth = 0;
    if (this.#starts(at, WORD["orderbook."])) {
      for (let digit = at + 1 + WORD["orderbook."].length; bytes[digit] >= ZERO && bytes[digit] <= ZERO + 9; digit++) {
        this.depth = 10 * this.depth + bytes[digit] - ZERO;
      }
    }
    this.#topic = this.depth > 0 ? "book" : this.#starts(at, WORD["publicTrade."]) ? "trades" : "other";
    return at;
  }

  #readSymbol(at: number): number {
    const start = this.after(QUOTE, at);
    const end = this.textEnd(start);
    this.#isWanted = !this.#wanted || this.spells(start, end, this.#wanted);
    if (!this.#isWanted) return end + 1;
    this.symbol ??= Buffer.from(this.bytes.subarray(start, end));
    if (this.spells(start, end, this.symbol)) return end + 1;
    throw new MessageError(
      `it holds both "${this.symbol}" and "${this.text(start, end)}"; choose one with data.symbol`,
    );
  }
}
