// Lets concurrent texts use one generator in turn.
/** A text that is not read for this long gives up its turn. */
const IDLE_TIMEOUT_MS = 100;

/** Texts share one cache, and each would have to read its prompt again after any pass of another. So they queue. */
export class Queue {
  last: Promise<unknown> = Promise.resolve();
}

/** One text's place in the queue. */
export class Turn {
  readonly #queue: Queue;
  #end: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(queue: Queue) {
    this.#queue = queue;
  }

  /** Waits until it is this text's turn, or the signal is aborted. */
  async take(signal?: AbortSignal): Promise<void> {
    clearTimeout(this.#timer);
    if (this.#end || signal?.aborted) return;
    const before = this.#queue.last;
    const mine = new Promise<void>((resolve) => {
      this.#end = resolve;
    });
    this.#queue.last = before.then(() => mine);
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      signal?.addEventListener("abort", wake);
      before.then(wake);
    });
  }

  /** Ends the turn soon, unless it is taken again: a stream may be dropped without being closed. */
  pause(): void {
    this.#timer = setTimeout(() => this.end(), IDLE_TIMEOUT_MS);
  }

  end(): void {
    clearTimeout(this.#timer);
    this.#end?.();
    this.#end = undefined;
  }
}
