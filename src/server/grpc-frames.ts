import { decompress, tooLarge } from "./protocol.ts";
import type { ByteBudget } from "./queue.ts";

/** Each gRPC message follows a flag for compression and its length. */
const PREFIX_BYTES = 5;

export function frame(message: Uint8Array): Buffer {
  const framed = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  framed[0] = 0;
  framed.writeUInt32BE(message.length, 1);
  framed.set(message, PREFIX_BYTES);
  return framed;
}

/** Cuts the bytes of one call into messages. One that is too large is refused by its prefix, before it has come. */
export class FrameReader {
  readonly #limit: number;
  readonly #budget: ByteBudget;
  readonly #encoding: string | undefined;
  #chunks: Buffer[] = [];
  #buffered = 0;
  /** Of the next frame, once its prefix has come. */
  #length: number | undefined;
  #release: (() => void) | undefined;

  constructor(limit: number, budget: ByteBudget, encoding?: string) {
    this.#limit = limit;
    this.#budget = budget;
    this.#encoding = encoding;
  }

  get empty(): boolean {
    return this.#buffered === 0;
  }

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#buffered += chunk.length;
  }

  /** The next message, if all of it has come. It counts against the budget until this is called again. */
  next(): Buffer | undefined {
    if (this.#length === undefined) {
      this.release();
      if (this.#buffered < PREFIX_BYTES) return undefined;
      const length = this.#joined().readUInt32BE(1);
      if (length > this.#limit) throw tooLarge(this.#limit);
      this.#release = this.#budget.take(length);
      this.#length = PREFIX_BYTES + length;
    }
    if (this.#buffered < this.#length) return undefined;
    const bytes = this.#joined();
    const message = bytes.subarray(PREFIX_BYTES, this.#length);
    this.#buffered -= this.#length;
    this.#chunks = this.empty ? [] : [bytes.subarray(this.#length)];
    this.#length = undefined;
    return bytes[0] === 0 ? message : decompress(message, this.#encoding ?? "", this.#limit);
  }

  release(): void {
    this.#release?.();
  }

  #joined(): Buffer {
    if (this.#chunks.length > 1) this.#chunks = [Buffer.concat(this.#chunks)];
    return this.#chunks[0];
  }
}
