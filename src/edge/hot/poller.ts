import type { Scheduler } from "./scheduler.ts";
import type { HotFeatures } from "./timed-pipeline.ts";
import { Warmer } from "./warmer.ts";

/** Warming rests this many times as long as it ran, so that few messages meet it. */
const REST_FACTOR = 12;
/** The longest rest, since a run may have been long only because the machine stalled. */
const LONGEST_REST_MILLIS = 1;

/** What a thread with a CPU of its own does in place of sleeping. */
export class Poller {
  readonly #scheduler: Scheduler;
  readonly #clock = performance;
  #features: HotFeatures | undefined = undefined;
  #warmer: Warmer | undefined = undefined;
  #warmAt = 0;
  #immediate: NodeJS.Immediate | undefined = undefined;

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler;
  }

  /** Runs one invented tick, if it is time to and the real pipelines have nothing left to do. */
  warm(): void {
    if (!this.#scheduler.isIdle) return;
    const start = this.#clock.now();
    if (start < this.#warmAt) return;
    const { featureSet, quickSession } = this.#scheduler.runners[0].serving;
    if (featureSet !== this.#features) this.#warmer = Warmer.for(featureSet.loaded, featureSet.config);
    this.#features = featureSet;
    if (!this.#warmer?.warm(quickSession)) this.#warmer = undefined;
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
