import { MessageError, MessageScanner } from "../scanner.ts";
import { MessageLayout, type MessageValues, PART, type Part, SLACK_BYTES } from "./layout.ts";

/** A `depth` message has changes, and a `partial` one the best 5, 10 or 20 levels. */
export type MessageKind = "quote" | "depth" | "partial" | "snapshot" | "trade" | "aggTrade" | "shutdown" | "other";

const code = (char: string): number => char.charCodeAt(0);
const [QUOTE, ZERO, AT_SIGN, OPEN_LIST, SPACE] = Array.from('"0@[ ', code);

/** Past this many tries, messages that fit no layout are taken to have none. */
const MAX_LAYOUT_TRIES = 32;
/** A message in a buffer of its own is copied, if it is no longer than this. That is quicker than making a view. */
const COPIED_BYTES = 1 << 16;
/** The most that such a buffer holds beside the message, such as its receive time. */
const MARGIN_BYTES = 64;
const copy = new Uint8Array(COPIED_BYTES + SLACK_BYTES);
const copyView = new DataView(copy.buffer);
/** The last buffer of many messages. They may be those of many symbols, each with a reader of its own. */
const last: { bytes: Uint8Array; view: DataView } = { bytes: copy, view: copyView };
/** From here up, bytes are no part of JSON's syntax. The next frame on a socket starts with one. */
const NOT_ASCII = 0x80;

/** Where `fields` has each number. The letters are Binance's keys. */
export const FIELD = { E: 0, U: 1, u: 2, b: 3, B: 4, a: 5, A: 6, p: 7, q: 8, pu: 9, lastUpdateId: 10, t: 11 } as const;
/** Takes the numbers that nothing reads. */
const UNUSED_SLOT = Object.keys(FIELD).length;
const SLOT_OF_LETTER = new Int8Array(256).fill(-1);
for (const [key, slot] of Object.entries(FIELD)) if (key.length === 1) SLOT_OF_LETTER[code(key)] = slot;

const bit = (...slots: number[]): number => slots.reduce((bits, slot) => bits | (1 << slot), 0);
const [BIDS, ASKS, MAKER] = [bit(12), bit(13), bit(14)];
/** Keys whose presence alone tells spot from futures. */
const KEY = { e: bit(15), T: bit(16), M: bit(17), X: bit(18), l: bit(19) } as const;
const BIT_OF_LETTER = new Int32Array(256);
for (const [key, mask] of Object.entries(KEY)) BIT_OF_LETTER[code(key)] = mask;
const PARTIAL_DEPTHS = [5, 10, 20];
const QUOTE_FIELDS = bit(FIELD.u, FIELD.b, FIELD.B, FIELD.a, FIELD.A);
const DEPTH_FIELDS = bit(FIELD.U, FIELD.u) | BIDS | ASKS;
const SNAPSHOT_FIELDS = bit(FIELD.lastUpdateId) | BIDS | ASKS;
const TRADE_FIELDS = bit(FIELD.p, FIELD.q) | MAKER;

const WORDS = [
  "bookTicker",
  "depthUpdate",
  "trade",
  "aggTrade",
  "lastUpdateId",
  "bids",
  "asks",
  "pu",
  "depth",
  "stream",
  "symbol",
  "rpiDepth",
  "serverShutdown",
  "MARKET",
  "RPI",
  "true",
  "false",
] as const;
const WORD = Object.fromEntries(WORDS.map((word) => [word, Buffer.from(word)])) as Record<
  (typeof WORDS)[number],
  Buffer
>;

type StreamName = "unnamed" | "partial" | "named";

/** A layout, and what the full parser made of the constant parts of its messages. */
interface KnownLayout {
  readonly layout: MessageLayout;
  readonly kind: MessageKind;
  readonly seen: number;
  readonly stream: StreamName;
}

/**
 * One of Binance's JSON messages, bare or in a combined stream's wrapper. The first of each layout is parsed in full,
 * and the others are read by that layout, without allocating.
 */
export class BinanceMessage extends MessageScanner implements MessageValues {
  readonly fields: Float64Array = new Float64Array(UNUSED_SLOT + 1);
  buyerIsMaker = false;
  /** The first message's symbol, which all others must have. */
  symbol: Buffer | undefined;
  /** That of the first message to show it. Spot and futures share symbols, but not books. */
  #venue: "spot" | "futures" | undefined;

  #kind: MessageKind | undefined;
  #seen = 0;
  /** What the name of its stream says of depth, if it has one. */
  #stream: StreamName = "unnamed";
  #streamStart = 0;
  #streamSymbolEnd = 0;
  #lastDepthKind: MessageKind | undefined;

  readonly #layouts: KnownLayout[] = [];
  #lastLayout = 0;
  #layoutTries = 0;
  /** Those of the message that is being parsed in full. */
  readonly #parts: Part[] = [];

  has(slot: number): boolean {
    return (this.#seen & (1 << slot)) !== 0;
  }

  read(bytes: Uint8Array, start: number, end: number): MessageKind {
    const view = this.#viewOf(bytes, start, end);
    const known = view && this.#readByLayout(view, start, end);
    if (known) {
      this.#seen = known.seen;
      this.#stream = known.stream;
      return known.kind === "depth" ? this.#depthKind() : known.kind;
    }
    const room = this.levels.length;
    const kind = this.#parse(bytes, start, end);
    // A message that outgrew `levels` may have a known layout.
    if (view && room === this.levels.length && kind !== "other" && kind !== "shutdown")
      this.#learn(kind, view, start, end);
    return kind === "depth" ? this.#depthKind() : kind;
  }

  /** Undefined if the message is not followed by the slack that a layout needs. */
  #viewOf(bytes: Uint8Array, start: number, end: number): DataView | undefined {
    const { length } = bytes;
    if (length <= COPIED_BYTES && length - (end - start) <= MARGIN_BYTES) {
      copy.set(bytes);
      copy[end] = 0;
      return copyView;
    }
    if (end + SLACK_BYTES > length || (bytes[end] > SPACE && bytes[end] < NOT_ASCII)) return undefined;
    if (bytes !== last.bytes) {
      last.bytes = bytes;
      last.view = new DataView(bytes.buffer, bytes.byteOffset, length);
    }
    return last.view;
  }

  #readByLayout(view: DataView, start: number, end: number): KnownLayout | undefined {
    const layouts = this.#layouts;
    let index = this.#lastLayout;
    for (let left = layouts.length; left > 0; left--) {
      const known = layouts[index];
      if (known.layout.read(view, start, end, this)) {
        this.#lastLayout = index;
        return known;
      }
      if (++index === layouts.length) index = 0;
    }
    return undefined;
  }

  /** A layout is kept only if it can read the message that it was made from. */
  #learn(kind: MessageKind, view: DataView, start: number, end: number): void {
    if (this.#layoutTries === MAX_LAYOUT_TRIES) return;
    this.#layoutTries++;
    const layout = new MessageLayout(this.bytes, start, end, this.#parts);
    if (layout.read(view, start, end, this))
      this.#layouts.push({ layout, kind, seen: this.#seen, stream: this.#stream });
  }

  #notePart(start: number, end: number, holds: number): void {
    if (this.#layoutTries < MAX_LAYOUT_TRIES) this.#parts.push({ start, end, holds });
  }

  #parse(bytes: Uint8Array, start: number, end: number): MessageKind {
    this.#parts.length = 0;
    this.begin(bytes, start, end);
    this.#kind = undefined;
    this.#seen = 0;
    this.#stream = "unnamed";
    this.walk(start);
    return this.#classify();
  }

  #classify(): MessageKind {
    // Spot quotes, spot's partial depth and all snapshots come without a type.
    const kind = this.#kind ?? (this.has(FIELD.lastUpdateId) ? "snapshot" : this.has(FIELD.u) ? "quote" : "other");
    if (kind === "other" || kind === "shutdown") return kind;
    let needed = TRADE_FIELDS;
    if (kind === "quote") needed = QUOTE_FIELDS;
    else if (kind === "depth") needed = DEPTH_FIELDS;
    else if (kind === "snapshot") needed = SNAPSHOT_FIELDS;
    if ((this.#seen & needed) !== needed) throw new MessageError(`this ${kind} message lacks some of its fields`);
    this.#checkVenue(kind);
    if (kind !== "snapshot" || this.#stream !== "partial") return kind;
    this.#checkStreamSymbol();
    return "partial";
  }

  #depthKind(): MessageKind {
    const isPartial = this.#stream === "partial" || (this.#stream === "unnamed" && this.#looksPartial());
    this.#lastDepthKind = isPartial ? "partial" : "depth";
    this.fields[FIELD.lastUpdateId] = this.fields[FIELD.u];
    return this.#lastDepthKind;
  }

  /**
   * On futures, partial depth has the type and the fields of changes. But it lists a fixed number of levels, or all
   * of a thin book's, with none removed and the best bid first, where changes start with the lowest.
   */
  #looksPartial(): boolean {
    const { levels, bidsStart, bidsEnd } = this;
    const bids = (bidsEnd - bidsStart) / 2;
    const asks = (this.asksEnd - this.asksStart) / 2;
    const isFull = bids === asks && PARTIAL_DEPTHS.includes(bids);
    if (!this.has(FIELD.pu) || !(isFull || (this.#lastDepthKind === "partial" && bids > 1))) return false;
    for (let at = 1; at < 2 * (bids + asks); at += 2) if (levels[at] === 0) return false;
    for (let at = bidsStart + 2; at < bidsEnd; at += 2) if (levels[at] >= levels[at - 2]) return false;
    return true;
  }

  #venueOf(kind: MessageKind): "spot" | "futures" | undefined {
    const seen = this.#seen;
    if (kind === "trade" || kind === "aggTrade") {
      if (seen & KEY.M) return "spot";
      return seen & (KEY.X | KEY.l) ? "futures" : undefined;
    }
    if (seen & KEY.T || this.has(FIELD.pu)) return "futures";
    if (kind === "quote") return seen & KEY.e ? undefined : "spot";
    return kind === "depth" || this.#stream === "partial" ? "spot" : undefined;
  }

  #checkVenue(kind: MessageKind): void {
    const venue = this.#venueOf(kind);
    this.#venue ??= venue;
    if (venue === undefined || venue === this.#venue) return;
    throw new MessageError(
      `this message is from ${venue}, but those before it are from ${this.#venue}; a feed must hold one instrument`,
    );
  }

  protected member(key: number, keyEnd: number, at: number): number {
    const { bytes } = this;
    if (this.#kind === "other") return at;
    if (keyEnd - key === 1) return this.#lettered(bytes[key], at);
    if (this.spells(key, keyEnd, WORD.stream)) return this.#streamName(at);
    if (this.spells(key, keyEnd, WORD.symbol)) return this.#lettered(code("s"), at);
    if (this.spells(key, keyEnd, WORD.pu)) return this.#field(FIELD.pu, at);
    if (this.spells(key, keyEnd, WORD.lastUpdateId)) return this.#field(FIELD.lastUpdateId, at);
    if (this.spells(key, keyEnd, WORD.bids)) return this.#side(true, at);
    return this.spells(key, keyEnd, WORD.asks) ? this.#side(false, at) : at;
  }

  #lettered(letter: number, at: number): number {
    const slot = SLOT_OF_LETTER[letter];
    const first = this.bytes[at];
    this.#seen |= BIT_OF_LETTER[letter];
    if (first === OPEN_LIST && (slot === FIELD.b || slot === FIELD.a)) return this.#side(slot === FIELD.b, at);
    // Other events have a "t" that is no trade's id.
    if (slot >= 0 && (slot !== FIELD.t || this.#kind === "trade")) return this.#field(slot, at);
    if (letter === code("m") && (first === code("t") || first === code("f"))) return this.#maker(at);
    if (first >= ZERO && first <= ZERO + 9) return this.#value(UNUSED_SLOT, at);
    if (first !== QUOTE) return at;
    const end = this.textEnd(at + 1);
    if (letter === code("e")) this.#kind = this.#kindNamed(at + 1, end);
    else if (letter === code("s")) this.#checkSymbol(at + 1, end);
    else if (letter === code("X") && !this.#metOrders(at + 1, end)) this.#kind = "other";
    return end + 1;
  }

  #maker(at: number): number {
    this.buyerIsMaker = this.bytes[at] === code("t");
    const word = this.buyerIsMaker ? WORD.true : WORD.false;
    if (!this.spells(at, at + word.length, word)) this.refuse("true or false", at);
    this.#seen |= MAKER;
    this.#notePart(at, at + word.length, PART.maker);
    return at + word.length;
  }

  /** Futures also report insurance-fund and deleveraging trades. RPI orders are hidden from depth, but they rest. */
  #metOrders(start: number, end: number): boolean {
    return this.spells(start, end, WORD.MARKET) || this.spells(start, end, WORD.RPI);
  }

  /** Such as "btcusdt@depth5@100ms". */
  #streamName(at: number): number {
    const bytes = this.bytes;
    const end = this.textEnd(at + 1);
    this.#streamStart = at + 1;
    while (at < end && bytes[at] !== AT_SIGN) at++;
    this.#streamSymbolEnd = at;
    const partial = this.spells(at + 1, at + 6, WORD.depth) && bytes[at + 6] > ZERO && bytes[at + 6] <= ZERO + 9;
    this.#stream = partial ? "partial" : "named";
    // That is another book, with the RPI orders in it, which the snapshots and the quotes leave out.
    if (this.spells(at + 1, at + 9, WORD.rpiDepth)) this.#kind = "other";
    return end + 1;
  }

  /** Spot's partial depth has its symbol only in the name of its stream, in lower case. */
  #checkStreamSymbol(): void {
    const start = this.#streamStart;
    const length = this.#streamSymbolEnd - start;
    this.symbol ??= Buffer.from(this.text(start, start + length).toUpperCase());
    let same = length === this.symbol.length;
    for (let i = 0; same && i < length; i++) same = (this.bytes[start + i] | SPACE) === (this.symbol[i] | SPACE);
    if (!same) this.#refuseSymbol(start, start + length);
  }

  #kindNamed(start: number, end: number): MessageKind {
    if (this.spells(start, end, WORD.bookTicker)) return "quote";
    if (this.spells(start, end, WORD.depthUpdate)) return "depth";
    if (this.spells(start, end, WORD.trade)) return "trade";
    if (this.spells(start, end, WORD.serverShutdown)) return "shutdown";
    return this.spells(start, end, WORD.aggTrade) ? "aggTrade" : "other";
  }

  #checkSymbol(start: number, end: number): void {
    this.symbol ??= Buffer.from(this.bytes.subarray(start, end));
    if (!this.spells(start, end, this.symbol)) this.#refuseSymbol(start, end);
  }

  #refuseSymbol(start: number, end: number): never {
    const other = this.text(start, end).toUpperCase();
    throw new MessageError(`this message is about ${other}, not ${this.symbol}; a feed must hold one instrument`);
  }

  #field(slot: number, at: number): number {
    this.#seen |= 1 << slot;
    return this.#value(slot, at);
  }

  #value(slot: number, at: number): number {
    const end = this.number(at, this.fields, slot);
    const quotes = this.bytes[at] === QUOTE ? 1 : 0;
    this.#notePart(at + quotes, end - quotes, slot);
    return end;
  }

  #side(isBids: boolean, at: number): number {
    const end = this.side(isBids, at);
    this.#notePart(at, end, isBids ? PART.bids : PART.asks);
    this.#seen |= isBids ? BIDS : ASKS;
    return end;
  }
}
