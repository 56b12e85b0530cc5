import type { Market } from "../../market.ts";
import { LagMeter, type LagPosition } from "../lag.ts";
import type { MessageDecoder } from "../receiver.ts";
import { Backlog } from "./backlog.ts";
import { BinanceMessage, FIELD, type MessageKind } from "./message.ts";

/** How long after the notice of a shutdown a trade may come twice, over the old connection and the new. */
const OVERLAP_SECONDS = 60;

/** A book's levels at one update id. */
type Listing = Pick<BinanceMessage, "fields" | "levels" | "bidsStart" | "bidsEnd" | "asksStart" | "asksEnd">;

/** Where a decoder stands in its stream. Snapshots and checkpoints store it, so fields may only be added. */
export interface BinancePosition {
  readonly bookId: number;
  readonly quoteId: number;
  readonly quote: readonly number[];
  readonly quoteIsShown: boolean;
  readonly edges: readonly [bid: number, ask: number];
  readonly inSync: boolean;
  readonly hasChanges: boolean;
  readonly lag: LagPosition;
  readonly overlapTrades: readonly number[];
  readonly overlapEnd: number;
  readonly tradeKind: MessageKind | undefined;
}

/**
 * Turns Binance's messages into a market's events, by Binance's rules for a local order book.
 *
 * Every change has an update id. A depth message covers the ids after its predecessor's, `pu` on futures and `U - 1`
 * on spot, up to `u`. So it is old if the book has reached `u`, and a message was lost if the book has not reached
 * the predecessor. Best quotes come sooner than depth, and lie over the book until it has caught up with them.
 */
export class BinanceDecoder implements MessageDecoder {
  readonly exchange = "binance";
  readonly #market: Market;
  readonly #message = new BinanceMessage();
  #bookId = Number.NaN;
  #quoteId = Number.NaN;
  /** The bid, its size, the ask and its size. */
  readonly #quote = new Float64Array(4);
  /** Both of its sides lie over the levels, so a side that the next quote leaves as it is takes no event. */
  #quoteIsShown = false;
  readonly #backlog = new Backlog();
  /** The worst prices of the last snapshot. The book may lack levels beyond them. */
  #bidEdge = Number.NaN;
  #askEdge = Number.NaN;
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
    return !this.#inSync || !this.#market.knowsDepth;
  }

  get position(): BinancePosition {
    return {
      bookId: this.#bookId,
      quoteId: this.#quoteId,
      quote: [...this.#quote],
      quoteIsShown: this.#quoteIsShown,
      edges: [this.#bidEdge, this.#askEdge],
      inSync: this.#inSync,
      hasChanges: this.#hasChanges,
      lag: this.#lag.position,
      overlapTrades: [...this.#overlapTrades],
      overlapEnd: this.#overlapEnd,
      tradeKind: this.#tradeKind,
    };
  }

  /** For a pipeline that has a book already. Without its position, no change can be known to continue that book. */
  resume(position: BinancePosition | undefined): void {
    this.#bookId = position?.bookId ?? -Infinity;
    if (!position) return;
    this.#quoteId = position.quoteId;
    this.#quote.set(position.quote);
    this.#quoteIsShown = position.quoteIsShown;
    [this.#bidEdge, this.#askEdge] = position.edges;
    this.#inSync = position.inSync;
    this.#hasChanges = position.hasChanges;
    this.#lag.resume(position.lag);
    for (const id of position.overlapTrades) this.#overlapTrades.add(id);
    this.#overlapEnd = position.overlapEnd;
    this.#tradeKind = position.tradeKind;
  }

  /** Says that messages were lost. */
  markBroken(): void {
    this.#inSync = false;
    this.#quoteIsShown = false;
    this.#market.book.broken = true;
  }

  /** Takes a message, after `market.advance`. Returns whether it makes a tick. */
  decode(bytes: Uint8Array, start = 0, end = bytes.length): boolean {
    const message = this.#message;
    const market = this.#market;
    const named = message.symbol !== undefined;
    const kind = message.read(bytes, start, end);
    if (kind === "shutdown") this.#overlapEnd = market.seconds + OVERLAP_SECONDS;
    if (!named && message.symbol) market.contractValue = contractValueOf(message.symbol.toString());
    if (kind === "other" || kind === "shutdown") return false;
    if (kind === "snapshot") {
      if (!this.#hasChanges) this.#earlySnapshot = copyOf(message);
      return this.#takeSnapshot(message);
    }
    if (message.has(FIELD.E)) {
      this.#lag.measure(market, message.fields, FIELD.E);
      market.setLag(this.#lag.lag);
    }
    if (kind === "quote") return this.#takeQuote();
    if (kind === "partial") return this.#takePartial();
    return kind === "depth" ? this.#takeDepth() : this.#takeTrade(kind);
  }

  #takeTrade(kind: MessageKind): boolean {
    this.#tradeKind ??= kind;
    if (kind !== this.#tradeKind) return false;
    if (this.#overlapEnd > 0 && this.#isRepeat(kind === "trade" ? FIELD.t : FIELD.a)) return false;
    const { fields, buyerIsMaker } = this.#message;
    this.#market.tradeBy(buyerIsMaker ? -1 : 1, fields[FIELD.q], fields[FIELD.p]);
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

  /** The best levels are a snapshot, but a shallow one, so a book that follows the changes takes them only to go deeper. */
  #takePartial(): boolean {
    const message = this.#message;
    const { levels, bidsStart, bidsEnd, asksStart, asksEnd } = message;
    const isEmpty = bidsStart === bidsEnd && asksStart === asksEnd;
    const goesDeeper =
      (bidsEnd > bidsStart && levels[bidsEnd - 2] < this.#bidEdge) ||
      (asksEnd > asksStart && levels[asksEnd - 2] > this.#askEdge);
    if (this.#hasChanges ? this.#inSync && !goesDeeper : isEmpty && this.#earlySnapshot) return false;
    return this.#takeSnapshot(message);
  }

  #takeQuote(): boolean {
    const { fields } = this.#message;
    const { book } = this.#market;
    const quote = this.#quote;
    if (fields[FIELD.u] <= this.#quoteId) return false;
    const outdated = fields[FIELD.u] < this.#bookId;
    const sameAsk = this.#quoteIsShown && fields[FIELD.a] === quote[2] && fields[FIELD.A] === quote[3];
    const sameBid = this.#quoteIsShown && fields[FIELD.b] === quote[0] && fields[FIELD.B] === quote[1];
    if (sameAsk || !sameBid) book.bids.quote(fields[FIELD.b], fields[FIELD.B], outdated);
    if (!sameAsk) book.asks.quote(fields[FIELD.a], fields[FIELD.A], outdated);
    for (let i = 0; i < 4; i++) quote[i] = fields[FIELD.b + i];
    this.#quoteId = fields[FIELD.u];
    this.#quoteIsShown = !outdated;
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
    this.#backlog.keep(message);
    book.bids.setAll(levels, message.bidsStart, message.bidsEnd);
    book.asks.setAll(levels, message.asksStart, message.asksEnd);
    this.#bookId = fields[FIELD.u];
    book.confirm();
    this.#repeatQuote();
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

  #takeSnapshot({ fields, levels, bidsStart, bidsEnd, asksStart, asksEnd }: Listing): boolean {
    const { book } = this.#market;
    const id = fields[FIELD.lastUpdateId];
    const behind = id < this.#bookId;
    if (behind && !this.#backlog.spans(id, this.#bookId)) return false;

    this.#inSync = true;
    this.#bidEdge = bidsEnd > bidsStart ? levels[bidsEnd - 2] : -Infinity;
    this.#askEdge = asksEnd > asksStart ? levels[asksEnd - 2] : Infinity;
    book.clear();
    book.bids.setAll(levels, bidsStart, bidsEnd);
    book.asks.setAll(levels, asksStart, asksEnd);
    book.confirm();
    book.markTruncated();
    if (behind) this.#backlog.writeAfter(id, book);
    else this.#bookId = id;
    this.#repeatQuote();
    return true;
  }

  /** A change of levels ends a quote, so one that is still ahead of them is written again. */
  #repeatQuote(): void {
    const quote = this.#quote;
    this.#quoteIsShown = this.#quoteId > this.#bookId;
    if (this.#quoteIsShown) this.#market.setQuote(quote[0], quote[1], quote[2], quote[3]);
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
