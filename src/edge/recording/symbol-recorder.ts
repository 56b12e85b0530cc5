// The part of a recording that runs in a pipeline's thread. For a message, it only copies bytes.
import type { MessagePort } from "node:worker_threads";
import koffi from "koffi";
import { EVENT_BYTES, type EventBuffer } from "../../market/events.ts";
import { type Market, timestampOf } from "../../market/market.ts";
import { booksAsEvents } from "../../market/pipeline/book-events.ts";
import type { StreamManifest } from "../../runtime/manifest.ts";
import { snapshotOfStream } from "../../runtime/stream.ts";
import type { TimedPipeline } from "../hot/timed-pipeline.ts";
import { ByteRing, ENTRY, ENTRY_HEAD_BYTES, type RecordingChannel } from "./byte-ring.ts";
import type { PostedStart, RecordingMark } from "./marks.ts";

/** What the recorder sees of a symbol on its thread. */
export interface RecordedSymbol {
  readonly index: number;
  readonly market: Market;
  readonly serving: TimedPipeline;
  readonly standbys: readonly TimedPipeline[];
  readonly sequence: number;
  readonly swap: number;
  readonly hasUnansweredRow: boolean;
  readonly isMidMessage: boolean;
  readonly coalesces: boolean;
}

export class ThreadRecorder {
  readonly #ring: ByteRing;
  readonly #port: MessagePort;

  constructor({ memory, port }: RecordingChannel) {
    this.#ring = new ByteRing(memory);
    this.#port = port;
  }

  /** A feed that can wait should, so that the recording has no hole. */
  get isAhead(): boolean {
    return this.#ring.isHalfFull;
  }

  of(symbol: RecordedSymbol, mayBeRaw: boolean): SymbolRecorder {
    return new SymbolRecorder(symbol, this.#ring, this.#port, mayBeRaw);
  }
}

export class SymbolRecorder {
  readonly #symbol: RecordedSymbol;
  readonly #ring: ByteRing;
  readonly #port: MessagePort;
  /** Whether raw messages are recorded, and not events. It is known at the first of either. */
  #isRaw: boolean | undefined;
  /** The file that its last start was for. It is 0 before the first, and after a hole. */
  #part = 0;
  #after: "nothing" | "hole" | undefined = "nothing";
  #isProvisional = false;
  /** The last events that it copied did not end their message. */
  #isMidMessage = false;
  /** The events that the pipelines have been given, and how many of those came last. */
  #events = 0;
  #lastEvents = 0;
  #hasBegun = false;
  #stream: StreamManifest | undefined = undefined;
  readonly #known = new WeakSet<TimedPipeline>();

  /** Only the node's own live feeds `mayBeRaw`. A module could add to what its decoder writes. */
  constructor(symbol: RecordedSymbol, ring: ByteRing, port: MessagePort, mayBeRaw: boolean) {
    this.#symbol = symbol;
    this.#ring = ring;
    this.#port = port;
    this.#isRaw = mayBeRaw ? undefined : false;
    if (!mayBeRaw) return;
    for (const market of symbol.market.instruments)
      market.tap = (bytes, start, end) => this.#takeMessage(market, bytes, start, end);
  }

  /** Call it just before the pipelines get them. */
  takeEvents(events: EventBuffer): void {
    this.#isRaw ??= false;
    if (!this.#isRaw && events.count > 0) {
      if (!this.#isMidMessage && this.#ring.part !== this.#part)
        this.#start(new DataView(events.bytes.buffer, events.bytes.byteOffset).getBigInt64(0, true));
      this.#copyEvents(events);
      this.#isMidMessage = events.lastTag !== -1;
    }
    if (!this.#hasBegun) {
      this.#hasBegun = true;
      this.kept();
      this.served(this.#stream);
    }
    this.#events += events.count;
    this.#lastEvents = events.count;
  }

  /** The features that stand by have changed. */
  kept(): void {
    if (!this.#isMarking) return;
    const { serving, standbys } = this.#symbol;
    const features = [serving, ...standbys].map((pipeline) => ({
      number: pipeline.featureSet.number,
      ...(!this.#known.has(pipeline) && { identity: pipeline.manifest.identity, state: pipeline.snapshotFeatures() }),
    }));
    for (const pipeline of [serving, ...standbys]) this.#known.add(pipeline);
    this.#mark({ kind: "keep", events: this.#eventsTaken, rows: this.#rows, features });
  }

  /** A swap has taken over. Its model has that layout, if it is a stream. */
  served(stream: StreamManifest | undefined): void {
    this.#stream = stream;
    if (!this.#isMarking) return;
    const { serving, swap, coalesces } = this.#symbol;
    const address = serving.engine?.addresses.call.memory;
    const memory = stream && address ? new Uint8Array(koffi.view(BigInt(address), stream.memoryBytes)) : undefined;
    const snapshot = stream && memory && snapshotOfStream(stream, memory);
    const features = serving.featureSet.number;
    this.#mark({ kind: "serve", events: this.#eventsTaken, rows: this.#rows, features, swap, coalesces, snapshot });
  }

  /** The row that waited for the end of its burst has been answered. */
  answered(): void {
    const at = this.#reserve(ENTRY.answer, 0, 0);
    if (at < 0) return;
    this.#ring.setNumbers(at, this.#eventsTaken, this.#rows);
    this.#ring.publish();
  }

  get #isMarking(): boolean {
    return this.#hasBegun && !this.#ring.isStopped;
  }

  get #eventsTaken(): number {
    return this.#symbol.isMidMessage ? this.#events - this.#lastEvents : this.#events;
  }

  get #rows(): number {
    return this.#symbol.sequence + Number(this.#symbol.hasUnansweredRow);
  }

  #takeMessage(market: Market, bytes: Uint8Array, start: number, end: number): void {
    const ring = this.#ring;
    this.#isRaw ??= market.instruments.every(({ decoder }) => decoder?.position !== undefined);
    if (!this.#isRaw) return;
    if (ring.part !== this.#part || (this.#isProvisional && market.instruments.every(knowsDepth)))
      this.#start(timestampOf(market));
    const at = this.#reserve(ENTRY.message, market.index, end - start);
    if (at < 0) return;
    ring.setNumbers(at, market.seconds, market.nanos);
    ring.bytes.set(new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start), at + ENTRY_HEAD_BYTES);
    ring.publish();
  }

  #copyEvents({ bytes, count }: EventBuffer): void {
    const at = this.#reserve(ENTRY.events, 0, count * EVENT_BYTES);
    if (at < 0) return;
    this.#ring.bytes.set(bytes.subarray(0, count * EVENT_BYTES), at + ENTRY_HEAD_BYTES);
    this.#ring.publish();
  }

  /** Lets a reader join here. After a hole, that waits until the ring has room for more than a start. */
  #start(time: bigint): void {
    const ring = this.#ring;
    if (ring.isStopped || (this.#after === "hole" && ring.isHalfFull)) return;
    const { market, serving } = this.#symbol;
    const { instruments, events } = market;
    const [isRaw, after, part] = [this.#isRaw === true, this.#after, ring.part];
    this.#part = part;
    const at = this.#reserve(ENTRY.start, 0, 0);
    if (at < 0) return;
    this.#after = undefined;
    this.#isProvisional = isRaw && after !== "nothing" && !instruments.every(knowsDepth);
    const decoders = instruments.map(({ decoder }) => ({
      exchange: decoder?.exchange ?? "",
      position: decoder?.position,
    }));
    const contractValues = instruments.map(({ contractValue }) => contractValue ?? null);
    const start = { after, provisional: this.#isProvisional || undefined, contractValues };
    // A message that made no tick has left its events in the buffer.
    const waiting = events.bytes.subarray(0, isRaw && after !== "nothing" ? events.count * EVENT_BYTES : 0);
    const books = booksAsEvents(serving.books, instruments, waiting);
    const posted: PostedStart = { time, start: isRaw ? { ...start, decoders } : start, books };
    this.#port.postMessage(posted);
    ring.setNumbers(at, part, 0);
    ring.publish();
    if (isRaw && after === "nothing" && events.count > 0) this.#copyEvents(events);
  }

  #mark(mark: RecordingMark): void {
    if (this.#reserve(ENTRY.mark, 0, 0) < 0) return;
    this.#port.postMessage(mark);
    this.#ring.publish();
  }

  /** Once an entry is lost, all are until the next start. */
  #reserve(kind: number, instrument: number, length: number): number {
    const ring = this.#ring;
    if (ring.isStopped) return -1;
    const at = this.#part === 0 ? -1 : ring.reserve(kind, this.#symbol.index, instrument, length);
    if (at >= 0) return at;
    ring.countLost();
    this.#part = 0;
    this.#after = "hole";
    return -1;
  }
}

const knowsDepth = (market: Market): boolean => market.knowsDepth;
