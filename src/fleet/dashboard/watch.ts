import { setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../../base/errors.ts";
import type { Controller } from "../controller.ts";
import { overviewOf } from "../overview.ts";
import { HEARTBEAT_MILLIS } from "../status.ts";
import type { Overview } from "../summaries.ts";
import { extendHistories, type NodeHistory } from "./node-history.ts";

/** Less than it takes for a node to count as silent, so that the nodes are not blamed for the broker. */
const PATIENCE_MILLIS = 3000;

/** Takes an overview each second, for any number of pages. While it cannot, it keeps the last, and the cause. */
export class FleetWatch {
  overview: Overview | undefined;
  histories: ReadonlyMap<string, NodeHistory> = new Map();
  outage: string | undefined;
  #takenAt = 0;

  /** Of the overview. */
  get ageMillis(): number {
    return performance.now() - this.#takenAt;
  }

  take(overview: Overview): void {
    this.overview = overview;
    this.histories = extendHistories(this.histories, overview);
    this.outage = undefined;
    this.#takenAt = performance.now();
  }

  /** Until `signal` ends it. */
  async follow(controller: Controller, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        // After an outage, or a suspension of this process, the nodes must be heard again before any is called silent.
        if (!this.overview || this.ageMillis > PATIENCE_MILLIS) {
          await inTime(controller, controller.syncKeys());
          await controller.roster.complete(true);
        }
        const asked = performance.now();
        const overview = await inTime(controller, overviewOf(controller));
        if (performance.now() - asked <= PATIENCE_MILLIS) this.take(overview);
      } catch (error) {
        if (!(error instanceof PretickError)) throw error;
        this.outage = error.message;
      }
      await sleep(HEARTBEAT_MILLIS, undefined, { signal }).catch(() => {});
    }
  }
}

function inTime<T>({ broker }: Controller, answer: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void =>
      reject(new PretickError(`the broker at ${broker.connection.getServer()} does not answer`));
    const timer = setTimeout(giveUp, PATIENCE_MILLIS);
    answer.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
