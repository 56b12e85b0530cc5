import type { Market } from "../../market.ts";
import { LagMeter, type LagPosition } from "../lag.ts";
import type { MessageDecoder } from "../receiver.ts";
import { BYBIT_FIELD, type BybitKind, BybitMessage } from "./message.ts";

/** The quickest topic with more than the best level has this many. */
const USUAL_DEPTH = 50;
/** Such as BTCUSD and BTCUSDH25, but not the spot pairs of coins whose names end in USD. */
const INVERSE_CONTRACT = /(?<!RL|FD|PY)USD([FGHJKMNQUVXZ]\d\d)?$/;

/** How far one topic has come: by its own update id, and by the sequence number that all topics share. */
interface TopicPosition {
  id: number;
  sequence: number;
}

/** Where a decoder stands in its stream. Checkpoints store it, so fields may only be added. */
export interface BybitPosition {
  readonly depth: number;
  readonly isTruncated: boolean;
  readonly inSync: boolean;
  readonly levels: Readonly<TopicPosition>;
  readonly best: Readonly<TopicPosition>;
  readonly quote: readonly number[];
  readonly lag: LagPosition;
}

/**
 * Turns Bybit's messages into a market's events.
 *
 * Each depth is a topic with snapshots and update ids of its own, and a delta has the id after its predecessor's. The
 * levels follow one topic. That of the best level comes sooner, and lies over them while its sequence number is ahead.
 */
export class BybitDecoder implements MessageDecoder {
  readonly exchange = "bybit";
  readonly #market: Market;
  readonly #message: BybitMessage;
  readonly #lag = new LagMeter();
  readonly #sent = { seconds: Number.NaN, nanos: 0 };
  /** That of the topic which the levels follow, or 0 before its first snapshot. */
  #depth = 0;
  #isTruncated = false;
  #inSync = false;
  readonly #levels: TopicPosition = { id: Number.NaN, sequence: Number.NaN };
  readonly #best: TopicPosition = { id: Number.NaN, sequence: Number.NaN };
  /** The bid, its size, the ask and its size. */
  readonly #quote = new Float64Array(4);

  /** `symbol` chooses one among several. */
  constructor(market: Market, symbol?: string) {
    this.#market = market;
    this.#message = new BybitMessage(symbol);
  }

  /** Undefined until a message has told of the book or of a trade. */
  get symbol(): string | undefined {
    return this.#message.symbol?.toString();
  }

  /** Bybit sends one to whoever subscribes again. */
  get needsSnapshot(): boolean {
    return !this.#inSync;
  }

  /** Whether the features read more levels than the present topic has, and a topic of up to `deepest` has more. */
  protected lacksLevels(deepest: number): boolean {
    return this.#depth < Math.min(deepest, this.#market.depth);
  }

  get position(): BybitPosition {
    return {
      depth: this.#depth,
      isTruncated: this.#isTruncated,
      inSync: this.#inSync,
      levels: { ...this.#levels },
      best: { ...this.#best },
      quote: [...this.#quote],
      lag: this.#lag.position,
    };
  }

  /** For a pipeline that has a book already. Without its position, the first delta is a gap. */
  resume(position: BybitPosition | undefined): void {
    if (!position) return;
    this.#depth = position.depth;
    this.#isTruncated = position.isTruncated;
    this.#inSync = position.inSync;
    Object.assign(this.#levels, position.levels);
    Object.assign(this.#best, position.best);
    this.#quote.set(position.quote);
    this.#lag.resume(position.lag);
  }

  /** Says that messages were lost. */
  markBroken(): void {
    this.#inSync = false;
    this.#market.book.broken = true;
  }

  decode(bytes: Uint8Array, start = 0, end = bytes.length): boolean {
    const kind = this.#read(bytes, start, end);
    if (kind === "other") return false;
    this.#lag.measure(this.#market, this.#message.fields, BYBIT_FIELD.ts);
    this.#market.setLag(this.#lag.lag);
    return this.#take(kind);
  }

  decodeUnstamped(bytes: Uint8Array, start: number, end: number): boolean {
    const kind = this.#read(bytes, start, end);
    if (kind === "other") return false;
    const millis = this.#message.fields[BYBIT_FIELD.ts];
    this.#sent.seconds = Math.floor(millis / 1e3);
    this.#sent.nanos = Math.round((millis % 1e3) * 1e6);
    this.#market.advance(this.#sent);
    return this.#take(kind);
  }

  #read(bytes: Uint8Array, start: number, end: number): BybitKind {
    const named = this.#message.symbol !== undefined;
    const kind = this.#message.read(bytes, start, end);
    if (!named && INVERSE_CONTRACT.test(this.symbol ?? "")) this.#market.contractValue = 1;
    return kind;
  }

  #take(kind: BybitKind): boolean {
    const { depth, trades, tradesEnd } = this.#message;
    if (kind !== "trades") return depth === 1 ? this.#takeBest(kind) : this.#takeLevels(kind);
    for (let at = 0; at < tradesEnd; at += 2) this.#market.trade(trades[at + 1], trades[at]);
    return true;
  }

  /** Moves a topic on to the present message. A lower id with a later sequence number follows a restart that was missed. */
  #follow(topic: TopicPosition, kind: BybitKind): "next" | "repeated" | "lost" {
    const { fields } = this.#message;
    const id = fields[BYBIT_FIELD.u];
    if (kind === "delta" && id <= topic.id && !(fields[BYBIT_FIELD.seq] > topic.sequence)) return "repeated";
    const isNext = kind === "snapshot" || id === topic.id + 1;
    topic.id = id;
    topic.sequence = fields[BYBIT_FIELD.seq];
    return isNext ? "next" : "lost";
  }

  /** Shallower topics are quicker, so the best is the shallowest that has enough levels, or else the deepest. */
  #prefers(depth: number): boolean {
    const enough = Math.max(USUAL_DEPTH, this.#market.depth);
    return this.#depth < enough ? depth > this.#depth : depth >= enough && depth < this.#depth;
  }

  #takeLevels(kind: BybitKind): boolean {
    const market = this.#market;
    const { book } = market;
    const { depth, levels, bidsStart, bidsEnd, asksStart, asksEnd } = this.#message;
    if (kind === "snapshot" && (!this.#inSync || this.#prefers(depth))) this.#depth = depth;
    if (depth !== this.#depth && this.#depth > 0) return false;
    const order = this.#follow(this.#levels, kind);
    if (order === "repeated") return false;
    if (order === "lost" || (kind === "delta" && !this.#inSync)) this.markBroken();
    if (kind === "snapshot") {
      this.#inSync = true;
      this.#isTruncated = depth < market.depth || Math.max(bidsEnd - bidsStart, asksEnd - asksStart) >= 2 * depth;
      book.clear();
    }
    book.bids.setAll(levels, bidsStart, bidsEnd);
    book.asks.setAll(levels, asksStart, asksEnd);
    book.confirm();
    // Deltas also bring the levels that scroll into view, so the edge of what is known moves with them.
    if (this.#isTruncated) book.markTruncated();
    if (this.#best.sequence > this.#levels.sequence) this.#writeQuote();
    return true;
  }

  /** The best level comes as snapshots today. Older recordings have deltas too. */
  #takeBest(kind: BybitKind): boolean {
    const { bidsStart, bidsEnd, asksStart, asksEnd } = this.#message;
    const order = this.#follow(this.#best, kind);
    if (order === "repeated") return false;
    if (kind === "snapshot" || order === "lost") this.#quote.fill(0);
    this.#changeQuote(0, bidsStart, bidsEnd);
    this.#changeQuote(2, asksStart, asksEnd);
    this.#writeQuote();
    return true;
  }

  #changeQuote(side: number, start: number, end: number): void {
    const quote = this.#quote;
    const { levels } = this.#message;
    for (let at = start; at < end; at += 2) {
      if (levels[at + 1] === 0 && levels[at] !== quote[side]) continue;
      quote[side] = levels[at + 1] === 0 ? 0 : levels[at];
      quote[side + 1] = levels[at + 1];
    }
  }

  #writeQuote(): void {
    const quote = this.#quote;
    this.#market.setQuote(quote[0], quote[1], quote[2], quote[3], this.#best.sequence < this.#levels.sequence);
  }
}
