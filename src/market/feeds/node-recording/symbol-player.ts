import { PretickError } from "../../../base/errors.ts";
import { validate } from "../../../base/json-file.ts";
import { nonFiniteFromText } from "../../../base/json-numbers.ts";
import { EVENT_FLAGS, EVENT_KINDS, eventTag } from "../../events.ts";
import type { Market } from "../../market.ts";
import { refuseColumns } from "../columns.ts";
import { noteEvent } from "../decoded.ts";
import { resumeDecoder } from "../exchanges.ts";
import { noteIn, Receiver } from "../receiver.ts";
import { MessageError } from "../scanner.ts";
import { parseEvent, type RecordingHeader, type RecordingStart, START, type WrittenEvent } from "./format.ts";
import type { RecordedLine } from "./lines.ts";

export type DecoderPositions = RecordingStart["decoders"];

export function parseStart({ text }: RecordedLine): RecordingStart {
  let written: unknown;
  try {
    written = JSON.parse(text, nonFiniteFromText);
  } catch (cause) {
    throw new PretickError("its #start is not JSON", { cause });
  }
  return validate(START, written, "its #start");
}

/** Plays one recorded symbol's lines into the markets of some of its instruments. */
export class SymbolPlayer {
  /** Whether the markets get the books that a start brings. */
  takesBooks = true;
  /** The markets have had events, which a start that does not continue them must break off. */
  hasPlayed = false;
  /** No line has been missed since the start that it joined at. */
  isFollowing = false;
  readonly #onTick: () => void;
  #markets: readonly (Market | undefined)[] = [];
  /** For each instrument and each recorded column, its place among those that the features read, or -1. */
  #columns: readonly (readonly number[])[] = [];
  #receivers: readonly (Receiver | undefined)[] | undefined = undefined;
  #isProvisional = false;
  #wantsBooks = false;
  #isMidMessage = false;
  /** The last message's. It stands, unless the next line says that the live feed could not read that one either. */
  #fault: MessageError | undefined = undefined;

  constructor(onTick: () => void) {
    this.#onTick = onTick;
  }

  get decoders(): DecoderPositions {
    return this.#receivers?.map((one) => ({ exchange: one?.decoder.exchange ?? "", position: one?.decoder.position }));
  }

  /** Call it for each file. `markets` has a place for each recorded instrument. */
  open({ instruments }: RecordingHeader, markets: readonly (Market | undefined)[], continues: boolean): void {
    this.isFollowing &&= continues;
    this.#markets = markets;
    this.#columns = instruments.map(({ columns }, i) => {
      const wanted = markets[i]?.columnNames ?? [];
      if (columns.length === 0 && markets[i]) refuseColumns(markets[i]);
      const missing = wanted.find((name) => !columns.includes(name));
      if (missing !== undefined) throw new PretickError(`it has no column ${missing}, only ${columns.join(", ")}`);
      return columns.map((name) => wanted.indexOf(name));
    });
  }

  /** Goes on from where those decoders stood. */
  follow(decoders: DecoderPositions): void {
    this.#receivers = decoders?.map(({ exchange, position }, i) => {
      const market = this.#markets[i];
      return market && new Receiver(market, resumeDecoder(exchange, market, position));
    });
    this.#fault = undefined;
    this.isFollowing = true;
    this.hasPlayed = true;
  }

  /** Lines that say nothing of the market are passed over. */
  take(line: RecordedLine): void {
    const { word } = line;
    if (word === "start") this.#start(line);
    else if (!this.isFollowing) return;
    else if (word === undefined) this.#receive(line);
    else if (word === "events" || (word === "books" && this.#wantsBooks))
      for (const text of line.text.split(", ")) this.#write(parseEvent(text), line);
  }

  #start(line: RecordedLine): void {
    const { decoders, contractValues, after, provisional = false } = parseStart(line);
    const continues = this.isFollowing && after === undefined;
    const joins = !continues || this.#isProvisional;
    this.#wantsBooks = joins && this.takesBooks;
    if (!joins) return;
    this.#isProvisional = provisional;
    for (const [i, market] of this.#markets.entries()) {
      if (!market) continue;
      market.contractValue = contractValues[i] ?? undefined;
      if (!this.hasPlayed || continues) continue;
      market.advance(line);
      market.markBreak();
      if (!decoders) market.events.write(eventTag(EVENT_KINDS.resume, market.index), 0, 0);
      else market.book.broken = true;
    }
    this.follow(decoders);
  }

  #receive(line: RecordedLine): void {
    if (!this.#receivers) throw new PretickError("it has a raw message, but its #start names no exchange");
    const { bytes, start, end } = line;
    const receiver = this.#receivers[line.instrument];
    if (!receiver) return;
    if (this.#fault && noteIn(bytes, start, end) !== "unreadable") throw this.#fault;
    this.#fault = undefined;
    try {
      if (!receiver.take(line, bytes, start, end)) return;
    } catch (error) {
      if (!(error instanceof MessageError)) throw error;
      this.#fault = error;
      return;
    }
    this.#onTick();
  }

  #write({ kind, column, price, size, flags }: WrittenEvent, line: RecordedLine): void {
    const market = this.#markets[line.instrument];
    if (market) {
      const place = kind === EVENT_KINDS.column ? (this.#columns[line.instrument][column] ?? -1) : 0;
      market.advance(line);
      // Books are no message, so the end of one that is not played must make no row of them.
      this.#isMidMessage ||= line.word === "events";
      if (place >= 0 && !(this.#receivers && tellMarket(market, kind))) {
        market.events.write(eventTag(kind, market.index, flags & ~EVENT_FLAGS.end), price, size);
        market.events.setColumn(place);
        noteEvent(market, kind, price);
      }
    }
    if (!(flags & EVENT_FLAGS.end) || !this.#isMidMessage) return;
    this.#isMidMessage = false;
    this.#onTick();
  }
}

/** A market that a decoder writes to leaves out what it has said already, so these events must pass through it. */
function tellMarket(market: Market, kind: number): boolean {
  if (kind === EVENT_KINDS.halt || kind === EVENT_KINDS.resume) market.suspended = kind === EVENT_KINDS.halt;
  else if (kind === EVENT_KINDS.gap) market.book.broken = true;
  else if (kind === EVENT_KINDS.clear) market.book.clear();
  else return false;
  return true;
}
