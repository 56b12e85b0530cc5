import { fstatSync, fsync, openSync, readSync, write } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const MOST_WAITING_BYTES = 64 << 20;
const RETRY_MILLIS = 200;

/** Appends lines without ever making its caller wait. What a full disk or a slow reader keeps out is written later. */
export class Appender {
  readonly #file: number;
  readonly #durable: boolean;
  readonly #onError: (error: NodeJS.ErrnoException) => void;
  #waiting: Buffer[] = [];
  #waitingBytes = 0;
  #writing: Promise<boolean> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #complaint: string | undefined;

  /** `file` is a path or a descriptor. `onError` hears of each kind of trouble once, until a write succeeds. */
  constructor(file: string | number, durable: boolean, onError: (error: NodeJS.ErrnoException) => void) {
    this.#file = typeof file === "number" ? file : openSync(file, "a+", 0o600);
    this.#durable = durable;
    this.#onError = onError;
    if (typeof file === "string" && endsMidLine(this.#file)) this.add("");
  }

  add(line: string): void {
    if (this.#waitingBytes > MOST_WAITING_BYTES) {
      this.#complain(new Error("too much is waiting, so lines are lost"));
      return;
    }
    this.#waiting.push(Buffer.from(`${line}\n`));
    this.#waitingBytes += this.#waiting[this.#waiting.length - 1].length;
    if (!this.#retry) void this.flush();
  }

  /** Resolves to whether all is written. */
  flush(): Promise<boolean> {
    clearTimeout(this.#retry);
    this.#retry = undefined;
    this.#writing ??= Promise.resolve().then(() => this.#writeAll());
    return this.#writing;
  }

  async #writeAll(): Promise<boolean> {
    try {
      while (this.#waiting.length > 0) {
        const bytes = Buffer.concat(this.#waiting);
        this.#waiting = [bytes];
        const { bytesWritten } = await promisify(write)(this.#file, bytes).catch(waitIfBusy);
        this.#waiting.splice(0, 1, ...(bytesWritten < bytes.length ? [bytes.subarray(bytesWritten)] : []));
        this.#waitingBytes -= bytesWritten;
        if (this.#durable) await promisify(fsync)(this.#file);
      }
      this.#complaint = undefined;
      return true;
    } catch (error) {
      this.#complain(error as Error);
      this.#retry = setTimeout(() => this.flush(), RETRY_MILLIS).unref();
      return false;
    } finally {
      this.#writing = undefined;
    }
  }

  #complain(error: Error): void {
    if (error.message !== this.#complaint) this.#onError(error);
    this.#complaint = error.message;
  }
}

const waitIfBusy = (error: NodeJS.ErrnoException): Promise<{ bytesWritten: number }> =>
  error.code === "EAGAIN" ? sleep(2, { bytesWritten: 0 }) : Promise.reject(error);

/** As a crash can leave a file. */
function endsMidLine(file: number): boolean {
  const [{ size }, last] = [fstatSync(file), Buffer.from("\n")];
  if (size > 0) readSync(file, last, 0, 1, size - 1);
  return last.toString() !== "\n";
}
