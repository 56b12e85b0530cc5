// What the feeds of a pipeline's `symbols` share when one player serves them all.
import { setImmediate } from "node:timers/promises";
import { range } from "../../../base/lists.ts";
import type { Feed, Market } from "../../market.ts";

/** One symbol of a group. Ending or failing it leaves the others alone. */
export class GroupMember {
  readonly market: Market;
  readonly onTick: () => void;
  isOver = false;
  readonly #resolve: () => void;
  readonly #reject: (error: unknown) => void;

  constructor(market: Market, onTick: () => void, resolve: () => void, reject: (error: unknown) => void) {
    this.market = market;
    this.onTick = onTick;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  end(): void {
    this.isOver = true;
    this.#resolve();
  }

  fail(error: unknown): void {
    this.isOver = true;
    this.#reject(error);
  }
}

/** `play` starts once all the feeds have been called. Those that are left end, or fail, when it does. */
export function groupFeeds(count: number, play: (members: readonly GroupMember[]) => Promise<void>): Feed[] {
  const members: GroupMember[] = [];
  let called = 0;
  const start = (): Promise<void> =>
    play(members).then(
      () => {
        for (const member of members) member.end();
      },
      (error: unknown) => {
        for (const member of members) member.fail(error);
      },
    );
  return range(count).map(
    (index) => (market, onTick) =>
      new Promise((resolve, reject) => {
        members[index] = new GroupMember(market, onTick, resolve, reject);
        if (++called === count) void start();
      }),
  );
}

const TURN_MILLIS = 5;
const MESSAGES_UNTIMED = 256;

/** Tells a player that never waits when to let the event loop turn, so that its thread can still import a module. */
export class Turns {
  /** `isDue` has said so, and the turn has not been taken yet. */
  isOwed = false;
  readonly #clock = performance;
  readonly #untimed: number;
  #left = 0;
  #dueAt = 0;

  /** Any message may take long if its ticks are `paced`. If not, the clock is seldom read. */
  constructor(paced: boolean) {
    this.#untimed = paced ? 0 : MESSAGES_UNTIMED;
  }

  /** Call it after each message. */
  isDue(): boolean {
    if (this.#left-- > 0) return false;
    this.#left = this.#untimed;
    this.isOwed = this.#clock.now() >= this.#dueAt;
    return this.isOwed;
  }

  async take(): Promise<void> {
    await setImmediate();
    this.isOwed = false;
    this.#dueAt = this.#clock.now() + TURN_MILLIS;
  }
}
