import type { Store } from "../store.ts";
import type { StageLimit } from "./desired.ts";

/** For a controller's last-moment order to arrive. */
const GRACE_MILLIS = 2000;
const SAVE_EVERY_MILLIS = 5000;

export interface Clocks {
  wall(): number;
  monotonic(): number;
}

const SYSTEM_CLOCKS: Clocks = { wall: () => Date.now(), monotonic: () => performance.now() };

/**
 * Counts down the time that a node gives a rollout's stage. The wall clock only says how much was left when the node
 * heard of it, and never adds any. What is left is saved, so a restart adds none either.
 */
export class StageTimer {
  readonly #store: Pick<Store, "state" | "update">;
  readonly #clocks: Clocks;
  /** As it was first heard. */
  #limit: StageLimit | undefined;
  /** Both on the monotonic clock. */
  #endsAt: number | undefined;
  #savedAt = -Infinity;

  constructor(store: Pick<Store, "state" | "update">, clocks = SYSTEM_CLOCKS) {
    this.#store = store;
    this.#clocks = clocks;
  }

  hasRunOut(limit: StageLimit): boolean {
    if (this.#limit?.since !== limit.since) [this.#limit, this.#endsAt, this.#savedAt] = [limit, undefined, -Infinity];
    const now = this.#clocks.monotonic();
    if (this.#endsAt === undefined) {
      const left = this.#leftOf(this.#limit, now);
      // The wall clock may be ahead for a moment only, so this is not final.
      if (left <= 0) return true;
      this.#endsAt = now + left;
    }
    const leftMillis = Math.max(0, this.#endsAt - now);
    const isDue = leftMillis > 0 ? now - this.#savedAt >= SAVE_EVERY_MILLIS : this.#savedAt < this.#endsAt;
    if (isDue) {
      this.#savedAt = now;
      this.#store.update({ stage: { since: limit.since, leftMillis } }).catch(() => {});
    }
    return leftMillis === 0;
  }

  #leftOf({ since, until, begunAfter = -Infinity }: StageLimit, now: number): number {
    const { stage } = this.#store.state;
    const age = Math.max(0, Math.min(this.#clocks.wall() - since, now - begunAfter));
    return Math.min(until - since - age + GRACE_MILLIS, stage?.since === since ? stage.leftMillis : Infinity);
  }
}
