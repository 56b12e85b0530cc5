// The server's backpressure: a queue for work, and a budget for memory.
import { Refusal } from "../service/access.ts";
import type { Cancellation } from "./cancellation.ts";

/** Work that yields wherever other work may come between. */
export type QueuedRequest<T> = Generator<void, T, void>;

interface Entry {
  readonly job: QueuedRequest<unknown>;
  readonly cancellation: Cancellation;
  /** When it joined the queue, or last had a turn. */
  readonly since: number;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** After this much work the sockets are read again, so that a backlog shows here and not in their buffers. */
const SLICE_MILLIS = 1;
/** A slow turn may be a pause of the whole process, so it raises the estimate by this factor at most. */
const MOST_GROWTH = 1.5;

export const overloaded = (why: string): Refusal => new Refusal(503, `the server is overloaded: ${why}`);
export const stopping = (): Refusal => new Refusal(503, "the server is stopping");

/** Runs jobs on this thread, at once if it is free. Long ones take turns, so a large batch holds nobody up. */
export class WorkQueue {
  readonly #waiting: Entry[] = [];
  /** Milliseconds of work since the sockets were last read. */
  #spent = 0;
  #turnMillis = Infinity;
  #waking = false;

  get length(): number {
    return this.#waiting.length;
  }

  /** About how long a new job would wait for its first turn. */
  get waitMillis(): number {
    if (this.length === 0) return 0;
    return Math.max(this.length * this.#turnMillis, performance.now() - this.#waiting[0].since);
  }

  /** A job that is cancelled, or past its deadline, leaves the queue and gets no further turn. */
  run<T>(job: QueuedRequest<T>, cancellation: Cancellation): Promise<T> {
    const result = new Promise<T>((resolve, reject) => {
      this.#waiting.push({ job, cancellation, resolve, reject, since: performance.now() });
      this.#work();
    });
    return cancellation.race(result, () => {
      const place = this.#waiting.findIndex((entry) => entry.job === job);
      if (place >= 0) this.#waiting.splice(place, 1);
    });
  }

  clear(): void {
    for (const { reject } of this.#waiting.splice(0)) reject(stopping());
  }

  #work(): void {
    while (this.#spent < SLICE_MILLIS && this.length > 0) {
      const entry = this.#waiting.shift() as Entry;
      const { reason } = entry.cancellation;
      if (reason) {
        entry.reject(reason);
        continue;
      }
      const start = performance.now();
      this.#giveTurn(entry, start + SLICE_MILLIS);
      const millis = Math.max(performance.now() - start, 1e-4);
      this.#spent += millis;
      this.#turnMillis = Math.min(millis, this.#turnMillis * MOST_GROWTH);
    }
    if (this.#waking || this.#spent === 0) return;
    this.#waking = true;
    setImmediate(() => {
      this.#waking = false;
      this.#spent = 0;
      this.#work();
    });
  }

  #giveTurn(entry: Entry, until: number): void {
    try {
      let step = entry.job.next();
      while (!step.done && performance.now() < until) step = entry.job.next();
      if (step.done) entry.resolve(step.value);
      else this.#waiting.push({ ...entry, since: performance.now() });
    } catch (error) {
      entry.reject(error);
    }
  }
}

/** Requests below this size are bounded by their number alone, so large ones cannot crowd them out. */
export const SMALL_BYTES = 64 << 10;
const nothing = (): void => {};

/** Bounds the memory of the large requests that are under way. */
export class ByteBudget {
  #left: number;

  constructor(bytes: number) {
    this.#left = bytes;
  }

  /** Returns the function that gives them back, which may be called more than once. */
  take(bytes: number): () => void {
    if (bytes < SMALL_BYTES) return nothing;
    if (bytes > this.#left) throw overloaded("too many large requests are under way");
    let held = bytes;
    this.#left -= held;
    return () => {
      this.#left += held;
      held = 0;
    };
  }
}
