import { receiveMessageOnPort } from "node:worker_threads";
import { defined } from "../../base/errors.ts";
import { nonFiniteToText } from "../../base/json-numbers.ts";
import { EVENT_BYTES, EVENT_FLAGS, EVENT_OFFSETS } from "../../market/events.ts";
import { formatEvent, ownersOf, type RecordingHeader } from "../../market/feeds/node-recording/format.ts";
import { ByteRing, ENTRY, ENTRY_HEAD_BYTES, type RecordingChannel } from "./byte-ring.ts";
import { RecordingFile, type Rotation } from "./files.ts";
import type { PostedStart, RecordingMark } from "./marks.ts";

const HASH = 0x23;

/** One pipeline's recording, as the writing thread gets it. */
export interface WriterOrder {
  readonly folder: string;
  readonly header: Omit<RecordingHeader, "part">;
  readonly rotation: Rotation;
  /** One for each of its threads. */
  readonly channels: readonly RecordingChannel[];
}

interface Source {
  readonly ring: ByteRing;
  readonly view: DataView;
  fetch<Posted>(): Posted;
}

const bytesAsText = (_: string, value: unknown): unknown =>
  value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;

/** Turns what a pipeline's threads put in their rings into lines of one series of files. */
export class RecordingWriter {
  readonly #order: WriterOrder;
  readonly #onFile: (part: number) => void;
  readonly #sources: readonly Source[];
  /** With the spaces around them. */
  readonly #owners: readonly (readonly string[])[];
  /** Of each symbol's last line. */
  readonly #times: string[] = [];
  #file: RecordingFile | undefined;

  constructor(order: WriterOrder, onFile: (part: number) => void) {
    this.#order = order;
    this.#onFile = onFile;
    this.#owners = ownersOf(order.header).map((owners) => owners.map((owner) => (owner ? ` ${owner} ` : " ")));
    this.#sources = order.channels.map(({ memory, port }) => ({
      ring: new ByteRing(memory),
      view: new DataView(memory.bytes),
      fetch: () => defined(receiveMessageOnPort(port)).message,
    }));
  }

  /** Takes what is in the rings. The next file begins where the threads begin to send their symbols' starts for it. */
  step(): void {
    const readAll = (): boolean[] => this.#sources.map((source) => source.ring.read((at) => this.#take(source, at)));
    while (readAll().includes(false)) {
      const { folder, header, rotation } = this.#order;
      const part = (this.#file?.part ?? 0) + 1;
      this.#file?.close();
      this.#file = new RecordingFile(folder, { ...header, part }, rotation);
      this.#onFile(part);
    }
    const file = this.#file;
    file?.step();
    if (file?.isDue) for (const { ring } of this.#sources) ring.part = file.part + 1;
  }

  close(): void {
    this.step();
    this.#file?.close();
  }

  #take({ ring, view, fetch }: Source, at: number): boolean {
    const { ints, floats, bytes } = ring;
    const kind = ints[(at >> 2) + 1];
    const symbol = ints[(at >> 2) + 2];
    const first = floats[(at >> 3) + 2];
    const second = floats[(at >> 3) + 3];
    const start = at + ENTRY_HEAD_BYTES;
    const end = start + ints[at >> 2];
    const file = this.#file;
    if (!file || (kind === ENTRY.start && first > file.part)) return false;
    if (kind === ENTRY.message) {
      this.#times[symbol] = first + String(1e9 + second).slice(1);
      const guard = bytes[start] === HASH ? " " : "";
      file.add(this.#times[symbol] + this.#owners[symbol][ints[(at >> 2) + 3]] + guard);
      file.addMessage(bytes, start, end);
      file.endLine();
    } else if (kind === ENTRY.events) this.#addEvents(symbol, "events", view, start, end);
    else if (kind === ENTRY.start) {
      const { time, start: written, books } = fetch<PostedStart>();
      this.#times[symbol] = String(time);
      this.#addLine(symbol, 0, "start", JSON.stringify(written, nonFiniteToText));
      this.#addEvents(symbol, "books", new DataView(books.buffer), 0, books.length);
    } else {
      const mark: RecordingMark = kind === ENTRY.mark ? fetch() : { kind: "answer", events: first, rows: second };
      this.#addLine(symbol, 0, "mark", JSON.stringify(mark, bytesAsText));
    }
    return true;
  }

  /** A line holds the events of one instrument, at one time, of one message. */
  #addEvents(symbol: number, word: "events" | "books", view: DataView, start: number, end: number): void {
    const instrumentAt = (at: number): number => view.getUint16(at + EVENT_OFFSETS.instrument, true);
    const timeAt = (at: number): bigint => (word === "events" ? view.getBigInt64(at + EVENT_OFFSETS.time, true) : 0n);
    const ends = (at: number): boolean => (view.getUint8(at + EVENT_OFFSETS.flags) & EVENT_FLAGS.end) !== 0;
    for (let at = start; at < end; ) {
      const [instrument, time] = [instrumentAt(at), timeAt(at)];
      let text = formatEvent(view, at);
      for (at += EVENT_BYTES; at < end && !ends(at - EVENT_BYTES); at += EVENT_BYTES) {
        if (instrumentAt(at) !== instrument || timeAt(at) !== time) break;
        text += `, ${formatEvent(view, at)}`;
      }
      if (word === "events") this.#times[symbol] = String(time);
      // The pipeline fails on an instrument that it does not have, so nothing follows that.
      if (instrument < this.#owners[symbol].length) this.#addLine(symbol, instrument, word, text);
    }
  }

  #addLine(symbol: number, instrument: number, word: string, text: string): void {
    const file = defined(this.#file);
    file.add(`${this.#times[symbol]}${this.#owners[symbol][instrument]}#${word} ${text}`);
    file.endLine();
  }
}
