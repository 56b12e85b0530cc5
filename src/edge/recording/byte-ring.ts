// What a pipeline's thread hands to the thread that writes its recording.
import type { MessagePort } from "node:worker_threads";

/**
 * A raw message has its seconds and nanoseconds as its two numbers. An answer has its place among the symbol's events and
 * rows. A start has the number of the file that it is for. The content of a start or a mark comes through the port.
 */
export const ENTRY = { padding: 0, message: 1, events: 2, answer: 3, start: 4, mark: 5 } as const;
/** In int32 words: the content's length, the kind, the symbol and the instrument. Two float64 follow. */
export const ENTRY_HEAD_BYTES = 32;

/** Each side's words have a cache line of their own. */
const [HEAD, LOST, TAIL, PART, STOPPED, WORDS] = [0, 1, 16, 32, 33, 34];
const RING_BYTES = 32 << 20;

export interface RecordingMemory {
  readonly bytes: SharedArrayBuffer;
  readonly words: SharedArrayBuffer;
}

export interface RecordingChannel {
  readonly memory: RecordingMemory;
  readonly port: MessagePort;
}

/** Entries of any length, in shared memory. One thread writes and never waits, and one reads. */
export class ByteRing {
  readonly bytes: Buffer;
  readonly ints: Int32Array;
  readonly floats: Float64Array;
  readonly #words: Int32Array;
  /** The low 32 bits of how many bytes this side has written, or read. */
  #position = 0;
  /** For the writer: how far the reader was when it last looked. */
  #tail = 0;

  constructor({ bytes, words }: RecordingMemory) {
    this.bytes = Buffer.from(bytes);
    this.ints = new Int32Array(bytes);
    this.floats = new Float64Array(bytes);
    this.#words = new Int32Array(words);
  }

  /** `bytes` is a power of two. */
  static allocate(bytes = RING_BYTES): RecordingMemory {
    const words = new SharedArrayBuffer(4 * WORDS);
    new Int32Array(words)[PART] = 1;
    return { bytes: new SharedArrayBuffer(bytes), words };
  }

  /** The file that the reader wants the symbols' starts for. */
  get part(): number {
    return this.#words[PART];
  }

  set part(part: number) {
    Atomics.store(this.#words, PART, part);
  }

  /** Nothing more will be read. */
  get isStopped(): boolean {
    return this.#words[STOPPED] !== 0;
  }

  stop(): void {
    Atomics.store(this.#words, STOPPED, 1);
  }

  /** How many entries have been left out. */
  get lost(): number {
    return Atomics.load(this.#words, LOST) >>> 0;
  }

  countLost(): void {
    this.#words[LOST]++;
  }

  /** For the writer. */
  get isHalfFull(): boolean {
    return ((this.#position - this.#words[TAIL]) | 0) > this.bytes.length / 2 && !this.isStopped;
  }

  /** Begins an entry, and returns where it lies; or -1 if there is no room. */
  reserve(kind: number, symbol: number, instrument: number, length: number): number {
    const { ints } = this;
    const capacity = this.bytes.length;
    const size = sizeOf(length);
    let at = this.#position & (capacity - 1);
    const padding = at + size > capacity ? capacity - at : 0;
    if (((this.#position - this.#tail) | 0) + padding + size > capacity) {
      this.#tail = Atomics.load(this.#words, TAIL);
      if (((this.#position - this.#tail) | 0) + padding + size > capacity) return -1;
    }
    if (padding > 0) {
      ints[at >> 2] = padding - ENTRY_HEAD_BYTES;
      ints[(at >> 2) + 1] = ENTRY.padding;
      at = 0;
    }
    ints[at >> 2] = length;
    ints[(at >> 2) + 1] = kind;
    ints[(at >> 2) + 2] = symbol;
    ints[(at >> 2) + 3] = instrument;
    this.#position = (this.#position + padding + size) | 0;
    return at;
  }

  setNumbers(at: number, first: number, second: number): void {
    this.floats[(at >> 3) + 2] = first;
    this.floats[(at >> 3) + 3] = second;
  }

  publish(): void {
    Atomics.store(this.#words, HEAD, this.#position);
  }

  /** Hands over the entries that are there now, until `take` declines one. Returns whether it took all. */
  read(take: (at: number) => boolean): boolean {
    for (const head = Atomics.load(this.#words, HEAD); this.#position !== head; ) {
      const at = this.#position & (this.bytes.length - 1);
      if (this.ints[(at >> 2) + 1] !== ENTRY.padding && !take(at)) return false;
      this.#position = (this.#position + sizeOf(this.ints[at >> 2])) | 0;
      Atomics.store(this.#words, TAIL, this.#position);
    }
    return true;
  }
}

/** A multiple of the head's length, so that the ring's end always has room for a head. */
const sizeOf = (length: number): number => (length + 2 * ENTRY_HEAD_BYTES - 1) & -ENTRY_HEAD_BYTES;
