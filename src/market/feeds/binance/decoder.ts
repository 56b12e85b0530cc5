import { RowQueue } from "../../buffers.ts";
import type { Market } from "../../market.ts";
import { LagMeter } from "./lag.ts";
import { BinanceMessage, FIELD, type MessageKind } from "./message.ts";

/** How many changed levels are kept for a snapshot that is still on its way. */
const BACKLOG_LEVELS = 1 << 15;
/** How long after the notice of a shutdown a trade may come twice, over the old connection and the new. */
const OVERLAP_SECONDS = 60;

/** A book's levels at one update id. */
type Listing = Pick<BinanceMessage, "fields" | "levels" | "bidsStart" | "bidsEnd" | "asksStart" | "asksEnd">;

/**
 * Applies Binance's messages to a market, by Binance's rules for a local order book.
 *
 * Every change has an update id. A depth message covers the ids after its predecessor's, `pu` on futures and `U - 1`
 * on spot, up to `u`. So it is old if the book has reached `u`, and a message was lost if the book has not reached
 * the predecessor. Best quotes come sooner than depth, and lie over the book until it has caught up with them.
 */
export class BinanceDecoder {
  /** The last message said that its server is about to shut down. */
  heardShutdown = false;
  readonly #market: Market;
  readonly #message = new BinanceMessage();
  #bookId = Number.NaN;
  #quoteId = Number.NaN;
  /** The bid, its size, the ask and its size. */
  readonly #quote = new Float64Array(4);
  /** Rows of an update id, 1 for a bid, a price and a size: all changes after `#backlogFrom`. */
  readonly #backlog = new RowQueue(4);
  #backlogFrom = Number.NaN;
  #backlogTo = Number.NaN;
  /** It has a snapshot, and has lost no change since. */
  #inSync = false;
  #hasChanges = false;
  /** A snapshot that came before any change. Partial depth may have replaced it by the time that they begin. */
  #earlySnapshot: Listing | undefined;
  readonly #lag = new LagMeter();
  readonly #overlapTrades = new Set<number>();
  #overlapEnd = 0;
  /** A recording may hold each trade twice, alone and aggregated. */
  #tradeKind: MessageKind | undefined;

  constructor(market: Market) {
    this.#market = market;
  }

  get needsSnapshot(): boolean {
    return !this.#inSync || !this.#market.book.knows(this.#market.depth);
  }

  /** Says that messages were lost. */
  markBroken(): void {
    this.#inSync = false;
    this.#market.book.broken = true;
  }

  /** Takes a message, after `market.advance`. Returns whether it makes a tick. */
  decode(bytes: Uint8Array, start = 0, end = bytes.length): boolean {
    const message = this.#message;
    const market = this.#market;
    const named = message.symbol !== undefined;
    const kind = message.read(bytes, start, end);
    this.heardShutdown = kind === "shutdown";
    if (kind === "shutdown") this.#overlapEnd = market.seconds + OVERLAP_SECONDS;
    if (!named && message.symbol) market.contractValue = contractValueOf(message.symbol.toString());
    if (kind === "other" || kind === "shutdown") return false;
    if (kind === "snapshot") {
      if (!this.#hasChanges) this.#earlySnapshot = copyOf(message);
      return this.#takeSnapshot(message);
    }
    if (message.has(FIELD.E)) {
      this.#lag.measure(market, message);
      market.lag = this.#lag.lag;
    }
    if (kind === "quote") return this.#takeQuote();
    if (kind === "partial") return this.#takePartial();
    return kind === "depth" ? this.#takeDepth() : this.#takeTrade(kind);
  }

  #takeTrade(kind: MessageKind): boolean {
    this.#tradeKind ??= kind;
    if (kind !== this.#tradeKind) return false;
    if (this.#overlapEnd > 0 && this.#isRepeat(kind === "trade" ? FIELD.t : FIELD.a)) return false;
    const size = this.#message.fields[FIELD.q];
    this.#market.trade(this.#message.buyerIsMaker ? -size : size);
    return true;
  }

  #isRepeat(idField: number): boolean {
    const seen = this.#overlapTrades;
    if (this.#market.seconds > this.#overlapEnd) {
      this.#overlapEnd = 0;
      seen.clear();
      return false;
    }
    if (!this.#message.has(idField)) return false;
    const id = this.#message.fields[idField];
    if (seen.has(id)) return true;
    seen.add(id);
    return false;
  }

  /** The best levels are a snapshot, but a shallow one, so a book that follows the changes does without them. */
  #takePartial(): boolean {
    const message = this.#message;
    const isEmpty = message.bidsStart === message.bidsEnd && message.asksStart === message.asksEnd;
    if (this.#hasChanges ? !this.needsSnapshot : isEmpty && this.#earlySnapshot) return false;
    return this.#takeSnapshot(message);
  }

  #takeQuote(): boolean {
    const { fields } = this.#message;
    if (fields[FIELD.u] <= this.#quoteId) return false;
    // Quotes vouch for the best level alone. Deeper ones age from the first quote that depth has not caught up with.
    if (this.#market.depth <= 1 || !(this.#quoteId > this.#bookId)) this.#market.confirmBook();
    this.#quoteId = fields[FIELD.u];
    for (let i = 0; i < 4; i++) this.#quote[i] = fields[FIELD.b + i];
    this.#mergeQuote();
    return true;
  }

  #takeDepth(): boolean {
    const message = this.#message;
    const { book } = this.#market;
    const { fields, levels } = message;
    if (!message.has(FIELD.pu)) fields[FIELD.pu] = fields[FIELD.U] - 1;
    if (!this.#hasChanges) this.#beginChanges();
    if (fields[FIELD.u] <= this.#bookId) return false;
    if (fields[FIELD.pu] > this.#bookId) this.markBroken();
    if (this.needsSnapshot) this.#keepForSnapshot();
    book.bids.setAll(levels, message.bidsStart, message.bidsEnd);
    book.asks.setAll(levels, message.asksStart, message.asksEnd);
    this.#bookId = fields[FIELD.u];
    this.#market.confirmBook();
    this.#mergeQuote();
    return true;
  }

  /** Goes back to the deep snapshot, if partial depth has replaced it and the changes continue it. */
  #beginChanges(): void {
    const snapshot = this.#earlySnapshot;
    this.#hasChanges = true;
    this.#earlySnapshot = undefined;
    const id = snapshot?.fields[FIELD.lastUpdateId] ?? Number.NaN;
    if (!snapshot || id === this.#bookId || this.#message.fields[FIELD.pu] > id) return;
    this.#bookId = id;
    this.#takeSnapshot(snapshot);
  }

  #keepForSnapshot(): void {
    const { fields, levels, bidsStart, bidsEnd, asksStart, asksEnd } = this.#message;
    const backlog = this.#backlog;
    if (!(fields[FIELD.pu] <= this.#backlogTo) || backlog.length > BACKLOG_LEVELS) {
      backlog.clear();
      this.#backlogFrom = fields[FIELD.pu];
    }
    this.#backlogTo = fields[FIELD.u];
    for (let at = 0; at < bidsEnd - bidsStart + asksEnd - asksStart; at += 2) {
      const row = backlog.append();
      backlog.values[row] = fields[FIELD.u];
      backlog.values[row + 1] = at >= bidsStart && at < bidsEnd ? 1 : 0;
      backlog.values[row + 2] = levels[at];
      backlog.values[row + 3] = levels[at + 1];
    }
  }

  #takeSnapshot({ fields, levels, bidsStart, bidsEnd, asksStart, asksEnd }: Listing): boolean {
    const { book } = this.#market;
    const id = fields[FIELD.lastUpdateId];
    const behind = id < this.#bookId;
    if (behind && !(this.#backlogFrom <= id && this.#backlogTo === this.#bookId)) return false;

    this.#inSync = true;
    book.clear();
    // Worst first, so that each level goes on top.
    for (let at = bidsEnd - 2; at >= bidsStart; at -= 2) book.bids.set(levels[at], levels[at + 1]);
    for (let at = asksEnd - 2; at >= asksStart; at -= 2) book.asks.set(levels[at], levels[at + 1]);
    book.markTruncated();
    const { values, start, end } = this.#backlog;
    for (let row = start; row < end; row += 4) {
      if (values[row] > id) (values[row + 1] ? book.bids : book.asks).set(values[row + 2], values[row + 3]);
    }
    if (!behind) this.#bookId = id;
    this.#market.confirmBook();
    this.#mergeQuote();
    return true;
  }

  #mergeQuote(): void {
    const { book } = this.#market;
    const quote = this.#quote;
    book.bids.removeOverlay();
    book.asks.removeOverlay();
    // Without a snapshot, or beyond its last level, depth may lack the best level and cannot overrule a quote.
    if (this.#quoteId >= this.#bookId || !book.knows(1)) {
      book.bids.overlay(quote[0], quote[1]);
      book.asks.overlay(quote[2], quote[3]);
    }
  }
}

function copyOf({ fields, levels, bidsStart, bidsEnd, asksStart, asksEnd }: Listing): Listing {
  const listed = levels.slice(0, Math.max(bidsEnd, asksEnd));
  return { fields: fields.slice(), levels: listed, bidsStart, bidsEnd, asksStart, asksEnd };
}

/** Coin-margined futures count contracts of a fixed number of dollars. */
function contractValueOf(symbol: string): number | undefined {
  if (!symbol.includes("USD_")) return undefined;
  return symbol.startsWith("BTCUSD_") ? 100 : 10;
}
