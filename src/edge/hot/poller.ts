import type { TimedPipeline } from "./timed-pipeline.ts";
import type { Warmer } from "./warmer.ts";

/** Warming rests this many times as long as it ran, so that few messages meet it. */
const REST_FACTOR = 12;
/** The longest rest, since a run may have been long only because the machine stalled. */
const LONGEST_REST_MILLIS = 1;

/** What a thread with a CPU of its own does in place of sleeping. */
export class Poller {
  readonly #pipeline: TimedPipeline;
  readonly #clock = performance;
  #warmer: Warmer | undefined;
  #warmAt = 0;
  #immediate: NodeJS.Immediate | undefined = undefined;

  constructor(pipeline: TimedPipeline, warmer: Warmer | undefined) {
    this.#pipeline = pipeline;
    this.#warmer = warmer;
  }

  /** Runs one invented tick, if it is time to and the real pipeline has nothing left to do. */
  warm(): void {
    if (!this.#warmer || !this.#pipeline.isIdle) return;
    const start = this.#clock.now();
    if (start < this.#warmAt) return;
    if (!this.#warmer.warm(this.#pipeline.quickSession)) this.#warmer = undefined;
    const end = this.#clock.now();
    this.#warmAt = end + Math.min(LONGEST_REST_MILLIS, REST_FACTOR * (end - start));
  }

  /** While an immediate is waiting, the event loop looks at its sockets without sleeping. */
  start(onTurn: () => void): void {
    const turn = (): void => {
      this.#immediate = setImmediate(turn);
      onTurn();
      this.warm();
    };
    this.#immediate ??= setImmediate(turn);
  }

  stop(): void {
    clearImmediate(this.#immediate);
  }
}
