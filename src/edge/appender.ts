import { closeSync, constants, fstatSync, fsync, openSync, readSync, statSync, write } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { PIPE_BYTES, writeIfRoom } from "../service/descriptor.ts";

const BYTES_AT_A_TIME = 1 << 20;
const RETRY_MILLIS = 200;
const STALL_MILLIS = 2;

interface Line {
  readonly text: string;
  readonly bytes: number;
  readonly onWritten?: () => void;
}

/**
 * Appends lines without ever making its caller wait. What a full disk or a slow reader keeps out is written later, so
 * the caller must limit how much it adds.
 */
export class Appender {
  /** Why the last write failed, until one succeeds. A slow reader is no fault. */
  fault: NodeJS.ErrnoException | undefined;
  readonly #target: string | number;
  readonly #durable: boolean;
  readonly #onError: (error: NodeJS.ErrnoException) => void;
  readonly #isOnDisk: boolean;
  /** A named pipe cannot be opened until it has a reader. */
  #file: number | undefined;
  readonly #lines: Line[] = [];
  /** The first line that is not written whole, and how many of its bytes are. */
  #next = 0;
  #offset = 0;
  #unsynced = false;
  #writing: Promise<boolean> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #closed = false;

  /** `target` is a path or a descriptor. `onError` is called once for each kind of error, until a write succeeds. */
  constructor(target: string | number, durable: boolean, onError: (error: NodeJS.ErrnoException) => void) {
    this.#target = target;
    this.#durable = durable;
    this.#onError = onError;
    if (typeof target === "number") this.#file = target;
    else if (statSync(target, { throwIfNoEntry: false })?.isFIFO()) this.#file = openPipe(target);
    else this.#file = openSync(target, "a+", 0o600);
    this.#isOnDisk = this.#file !== undefined && fstatSync(this.#file).isFile();
    if (typeof target === "string" && this.#file !== undefined && endsMidLine(this.#file)) this.add("");
  }

  /** How many lines are not written yet. */
  get waiting(): number {
    return this.#lines.length - this.#next;
  }

  add(line: string, onWritten?: () => void): void {
    this.#lines.push({ text: `${line}\n`, bytes: Buffer.byteLength(line) + 1, onWritten });
    if (!this.#retry) void this.flush();
  }

  /** Resolves to whether all is written. */
  flush(): Promise<boolean> {
    clearTimeout(this.#retry);
    this.#retry = undefined;
    this.#writing ??= Promise.resolve().then(() => this.#writeAll());
    return this.#writing;
  }

  /** Gives up on the lines that are waiting. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await this.flush();
    if (typeof this.#target === "string" && this.#file !== undefined) closeSync(this.#file);
  }

  async #writeAll(): Promise<boolean> {
    try {
      while (!this.#closed && (this.waiting > 0 || this.#unsynced)) {
        if (this.waiting > 0) await this.#writeSome();
        if (this.#unsynced && this.#file !== undefined) await promisify(fsync)(this.#file);
        this.#unsynced = false;
        this.fault = undefined;
      }
      return this.waiting === 0;
    } catch (thrown) {
      const error = thrown as NodeJS.ErrnoException;
      if (error.message !== this.fault?.message) this.#onError(error);
      this.fault = error;
      this.#retry = setTimeout(() => this.flush(), RETRY_MILLIS).unref();
      return false;
    } finally {
      this.#writing = undefined;
    }
  }

  /** Whole lines, so that a pipe's reader is never left with half of one. */
  async #writeSome(): Promise<void> {
    const lines = this.#lines;
    let room = this.#isOnDisk ? BYTES_AT_A_TIME : PIPE_BYTES;
    let text = "";
    for (let i = this.#next; i < lines.length && (text === "" || lines[i].bytes <= room); room -= lines[i++].bytes)
      text += lines[i].text;
    const count = await this.#write(Buffer.from(text).subarray(this.#offset));
    if (count === 0) return sleep(STALL_MILLIS);
    this.#unsynced = this.#durable && this.#isOnDisk;
    for (this.#offset += count; this.waiting > 0 && this.#offset >= lines[this.#next].bytes; this.#next++) {
      this.#offset -= lines[this.#next].bytes;
      lines[this.#next].onWritten?.();
    }
    if (this.#next < this.waiting) return;
    lines.splice(0, this.#next);
    this.#next = 0;
  }

  async #write(bytes: Buffer): Promise<number> {
    this.#file ??= openPipe(String(this.#target));
    if (this.#file === undefined) return 0;
    return this.#isOnDisk ? (await promisify(write)(this.#file, bytes)).bytesWritten : writeIfRoom(this.#file, bytes);
  }
}

/** For writing only, or the node would count as its reader, and what it wrote would vanish with it. */
function openPipe(path: string): number | undefined {
  try {
    return openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENXIO") return undefined;
    throw error;
  }
}

/** A crash can leave a file that ends in the middle of a line. */
function endsMidLine(file: number): boolean {
  const stats = fstatSync(file);
  const last = Buffer.from("\n");
  if (stats.isFile() && stats.size > 0) readSync(file, last, 0, 1, stats.size - 1);
  return last.toString() !== "\n";
}
