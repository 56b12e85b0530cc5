// Tells a node's new reports from replayed ones, even if its clock is wrong.
import { randomUUID } from "node:crypto";
import type { MemberStatus } from "./status.ts";

/** A report that may be older than this may be a replay. */
const MOST_AGE_MILLIS = 60_000;
/** All nodes that are challenged within this time get the same challenge, so that few need be kept. */
const CHALLENGE_MILLIS = 250;

export interface HeardReport {
  readonly status: MemberStatus;
  /** By `performance.now()`, which no change of the clock moves. */
  readonly at: number;
}

/** A report is `unproven` if only a challenge can tell whether it is new. */
type Novelty = "new" | "old" | "unproven";

export class Freshness {
  /** When each challenge was made. */
  readonly #challenges = new Map<string, number>();
  #newest = { challenge: "", at: -Infinity };

  challenge(): string {
    const now = performance.now();
    if (now - this.#newest.at >= CHALLENGE_MILLIS) {
      for (const [challenge, at] of this.#challenges)
        if (now - at > MOST_AGE_MILLIS) this.#challenges.delete(challenge);
      this.#newest = { challenge: randomUUID(), at: now };
      this.#challenges.set(this.#newest.challenge, now);
    }
    return this.#newest.challenge;
  }

  /** `last` is the last report of that key that was new. */
  judge({ run, time, challenges = [] }: MemberStatus, last: HeardReport | undefined): Novelty {
    const isTimely = Math.abs(time - Date.now()) <= MOST_AGE_MILLIS;
    if (!run) return isTimely && time > (last?.status.time ?? 0) ? "new" : "old";
    const before = last?.status.run;
    if (before?.id === run.id && run.uptime <= before.uptime) return "old";
    const madeAfter = Math.max(...challenges.map((challenge) => this.#challenges.get(challenge) ?? -Infinity));
    // Clocks cannot be trusted to say which of two runs is the later.
    if (last && before?.id !== run.id && madeAfter < last.at) return "unproven";
    return isTimely || performance.now() - madeAfter <= MOST_AGE_MILLIS ? "new" : "unproven";
  }
}
