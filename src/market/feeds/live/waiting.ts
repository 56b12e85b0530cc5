import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const LONGEST_TIMER_MS = 2 ** 31 - 1;
export const MAX_RETRY_MS = 30_000;

export const backoff = (retryMs: number, failures: number): number => Math.min(MAX_RETRY_MS, retryMs * 2 ** failures);

/** Ends early, and without an error, when `signal` aborts. */
export const pause = (millis: number, signal: AbortSignal): Promise<void> =>
  sleep(millis, undefined, { signal }).catch(() => {});

/** Every symbol may wait on its signal at once. */
export function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(Infinity, controller.signal);
  return controller;
}

/** The time before which a server must not be asked again. It outlasts connections. */
export class Embargo {
  #until = 0;

  extend(millis: number): void {
    if (millis > 0) this.#until = Math.max(this.#until, performance.now() + millis);
  }

  /** `Retry-After` is a number of seconds or a date. */
  obey(retryAfter: string | null | undefined): void {
    if (retryAfter)
      this.extend(/^[\d.]+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Date.parse(retryAfter) - Date.now());
  }

  async wait(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && performance.now() < this.#until) {
      await pause(Math.min(LONGEST_TIMER_MS, Math.ceil(this.#until - performance.now())), signal);
    }
  }
}
