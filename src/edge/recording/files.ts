import { closeSync, fdatasyncSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { formatHeader, type RecordingHeader } from "../../market/feeds/node-recording/format.ts";

/** Lines wait for at most so long, or so many bytes, before they are compressed and written. */
const WRITE_MILLIS = 200;
const BLOCK_BYTES = 1 << 20;
const SYNC_MILLIS = 1000;
/** Keeping up with a fast feed matters more than the size. */
const GZIP = { level: 1, chunkSize: BLOCK_BYTES >> 2 };

export interface Rotation {
  readonly millis: number;
  /** After compression. */
  readonly bytes: number;
}

/** Names sort in the order in which the files were written. */
export const recordingName = ({ run, part }: Pick<RecordingHeader, "run" | "part">): string =>
  `${run}-${String(part).padStart(6, "0")}.gz`;

export const RECORDING_NAME = /^(\d{8}T\d{9}Z)-\d{6,}\.gz$/;

/** One file of a recording. It is a series of whole gzip members, so all that has been written can be read. */
export class RecordingFile {
  readonly part: number;
  readonly #descriptor: number;
  readonly #rotation: Rotation;
  /** At a multiple of the period, so that hourly files begin on the hour. */
  readonly #endsAt: number;
  #block = Buffer.allocUnsafe(2 * BLOCK_BYTES);
  #length = 0;
  #written = 0;
  #writtenAt = performance.now();
  #syncedAt = performance.now();
  #isSynced = false;

  /** It appears with its header, or not at all. */
  constructor(folder: string, header: RecordingHeader, rotation: Rotation) {
    const draft = join(folder, `.${recordingName(header)}.part`);
    this.part = header.part;
    this.#rotation = rotation;
    this.#endsAt = (Math.floor(Date.now() / rotation.millis) + 1) * rotation.millis;
    this.#descriptor = openSync(draft, "wx", 0o600);
    try {
      writeFileSync(this.#descriptor, gzipSync(formatHeader(header)));
      fdatasyncSync(this.#descriptor);
      renameSync(draft, join(folder, recordingName(header)));
    } catch (error) {
      closeSync(this.#descriptor);
      rmSync(draft, { force: true });
      throw error;
    }
  }

  get isDue(): boolean {
    return this.#written >= this.#rotation.bytes || Date.now() >= this.#endsAt;
  }

  /** The text is ASCII. */
  add(text: string): void {
    this.#makeRoom(text.length);
    this.#length += this.#block.write(text, this.#length, "latin1");
  }

  /** A message must stay on its line. In JSON, a line break can only be white space. */
  addMessage(bytes: Buffer, start: number, end: number): void {
    this.#makeRoom(end - start);
    const block = this.#block;
    let to = this.#length;
    for (let at = start; at < end; at++) {
      const byte = bytes[at];
      block[to++] = byte === 0x0a ? 0x20 : byte;
    }
    this.#length = to;
  }

  endLine(): void {
    this.add("\n");
    if (this.#length >= Math.min(BLOCK_BYTES, this.#rotation.bytes)) this.#write();
  }

  /** Call it often. */
  step(): void {
    if (performance.now() - this.#writtenAt >= WRITE_MILLIS) this.#write();
    if (performance.now() - this.#syncedAt >= SYNC_MILLIS) this.#sync();
  }

  close(): void {
    this.#write();
    this.#sync();
    closeSync(this.#descriptor);
  }

  #makeRoom(bytes: number): void {
    if (this.#length + bytes <= this.#block.length) return;
    this.#block = Buffer.concat([this.#block], this.#length + bytes + BLOCK_BYTES);
  }

  #write(): void {
    if (this.#length === 0) return;
    const member = gzipSync(this.#block.subarray(0, this.#length), GZIP);
    this.#length = 0;
    writeFileSync(this.#descriptor, member);
    this.#written += member.length;
    this.#writtenAt = performance.now();
    this.#isSynced = false;
  }

  #sync(): void {
    if (!this.#isSynced) fdatasyncSync(this.#descriptor);
    this.#isSynced = true;
    this.#syncedAt = performance.now();
  }
}
