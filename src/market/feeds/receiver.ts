import type { Instant, Market } from "../market.ts";
import { MessageError, startsWith } from "./scanner.ts";

/** Turns an exchange's messages into events, for a recording or a live feed. Each says whether it makes a tick. */
export interface MessageDecoder {
  /** Its name in notes. */
  readonly exchange: string;
  /** Where it stands in its stream, if it can go on from there. */
  readonly position?: unknown;
  /** Takes a message, after `market.advance`. */
  decode(bytes: Uint8Array, start: number, end: number): boolean;
  /** Takes a message that has no receive time, at the time that the exchange gave it. */
  decodeUnstamped?(bytes: Uint8Array, start: number, end: number): boolean;
  /** Says that messages were lost. */
  markBroken(): void;
}

/**
 * What a live feed knows beside the messages: its connections are `open`, one is `lost`, the message before this note
 * was `unreadable`, or the clock has made a `tick`.
 */
const NOTES = ["open", "lost", "unreadable", "tick"] as const;
export type FeedNote = (typeof NOTES)[number];

const NOTE_START = Buffer.from('{"pretick":"');
const NOTE_WORDS = NOTES.map((note) => Buffer.from(`${note}"`));
const SPACE = 0x20;

const noteBytes = new Map<string, Readonly<Record<FeedNote, Buffer>>>();

/** A note names its exchange, so that a recording which starts with many of them can be recognised. */
function notesOf(exchange: string): Readonly<Record<FeedNote, Buffer>> {
  const entries = (): [FeedNote, Buffer][] =>
    NOTES.map((note) => [note, Buffer.from(JSON.stringify({ pretick: note, exchange }))]);
  const notes = noteBytes.get(exchange) ?? (Object.fromEntries(entries()) as Record<FeedNote, Buffer>);
  noteBytes.set(exchange, notes);
  return notes;
}

/** The note that a message is, if it is one. */
export function noteIn(bytes: Uint8Array, start: number, end: number): FeedNote | undefined {
  if (bytes[start + 2] !== NOTE_START[2] || !startsWith(bytes, start, end, NOTE_START)) return undefined;
  const index = NOTE_WORDS.findIndex((word) => startsWith(bytes, start + NOTE_START.length, end, word));
  if (index < 0) throw new MessageError(`a note must be one of ${NOTES.join(", ")}`);
  return NOTES[index];
}

/**
 * All that a live feed does to a market goes through here, and so does a recording. So what `market.tap` is given,
 * with the market's time, replays to the same events and ticks. Each method returns whether to tick.
 */
export class Receiver<Decoder extends MessageDecoder = MessageDecoder> {
  readonly market: Market;
  readonly decoder: Decoder;
  readonly #notes: Readonly<Record<FeedNote, Buffer>>;

  constructor(market: Market, decoder: Decoder) {
    this.market = market;
    this.decoder = decoder;
    market.decoder = decoder;
    this.#notes = notesOf(decoder.exchange);
  }

  /** After a `MessageError`, a live feed goes on with the note `unreadable`. */
  take(received: Instant, bytes: Uint8Array, start: number, end: number): boolean {
    const { market } = this;
    while (start < end && bytes[start] <= SPACE) start++;
    market.advance(received);
    market.tap?.(bytes, start, end);
    const note = noteIn(bytes, start, end);
    return note === undefined ? this.decoder.decode(bytes, start, end) : this.#obey(note);
  }

  note(received: Instant, note: FeedNote): boolean {
    const bytes = this.#notes[note];
    return this.take(received, bytes, 0, bytes.length);
  }

  #obey(note: FeedNote): boolean {
    if (note === "open" || note === "lost") this.market.suspended = note === "lost";
    if (note === "lost" || note === "unreadable") this.decoder.markBroken();
    return note !== "open";
  }
}
