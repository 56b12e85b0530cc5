// Work that yields to sockets and timers.

/** Does one step of some work at each turn of the event loop, so that a message waits for one step at most. */
export class IdleWork {
  readonly #step: () => boolean;
  #next: NodeJS.Immediate | undefined = undefined;

  /** `step` tells whether more is left, and must not throw. */
  constructor(step: () => boolean) {
    this.#step = step;
  }

  /** Costs next to nothing while a step is due already, as it is all through a burst. */
  start(): void {
    this.#next ??= setImmediate(this.#turn);
  }

  stop(): void {
    clearImmediate(this.#next);
    this.#next = undefined;
  }

  readonly #turn = (): void => {
    this.#next = undefined;
    if (this.#step()) this.start();
  };
}
