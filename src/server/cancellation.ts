import { Refusal } from "../service/access.ts";

export const deadlineExceeded = (): Refusal => new Refusal(504, "the deadline passed before the answer was ready");
/** No client sees this status, which is nginx's, but the metrics do. */
export const CLIENT_GONE = 499;
export const clientGone = (): Refusal => new Refusal(CLIENT_GONE, "the client cancelled the request");

/**
 * Tells the work for a call that nobody waits for it any more. Unlike an `AbortSignal` it reads the clock, because no
 * timer fires while a model holds the thread.
 */
export class Cancellation {
  /** On the clock of `performance.now()`. */
  readonly deadline: number;
  readonly #listeners = new Set<(reason: Refusal) => void>();
  #reason: Refusal | undefined;

  constructor(deadline = Infinity) {
    this.deadline = deadline;
  }

  /** Why the work should stop, if it should. */
  get reason(): Refusal | undefined {
    if (this.deadline !== Infinity && performance.now() >= this.deadline) this.#reason ??= deadlineExceeded();
    return this.#reason;
  }

  throwIfCancelled(): void {
    const { reason } = this;
    if (reason) throw reason;
  }

  cancel(reason: Refusal): void {
    this.#reason ??= reason;
    for (const listener of this.#listeners) listener(this.#reason);
    this.#listeners.clear();
  }

  /** Settles as `work` does. If the call is cancelled first, it calls `abandon` and rejects. */
  race<T>(work: Promise<T>, abandon?: () => void): Promise<T> {
    return new Promise((resolve, reject) => {
      const listener = (reason: Refusal): void => {
        abandon?.();
        reject(reason);
      };
      work.then(resolve, reject).then(() => this.#listeners.delete(listener));
      if (this.#reason) listener(this.#reason);
      else this.#listeners.add(listener);
    });
  }
}
