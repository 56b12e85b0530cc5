// What JetStream's failures mean, and waiting out those that pass.
import { setTimeout as sleep } from "node:timers/promises";
import { JetStreamApiError } from "@nats-io/jetstream";
import { PermissionViolationError, RequestError, TimeoutError } from "@nats-io/transport-node";

const PAUSE_MILLIS = 100;

/** The codes of nats-server's errors.json, by what they mean for us. */
const CODES = {
  missing: [10059],
  /** Another client has just made the bucket, with other settings. */
  exists: [10058],
  /** The key has another revision, or a write to it is under way and may yet fail. */
  conflict: [10071, 10164],
  /** The cluster or the bucket has no leader, or the leader has not caught up. */
  leaderless: [10008, 10118, 10163],
  needsSize: [10113],
  /** Too few servers, no cluster, or an account that has no tier or no room for so many replicas. */
  unplaceable: [10005, 10074, 10120, 10002, 10023, 10047],
  /** The account or the server has no room. */
  exhausted: [10002, 10023, 10047],
};

export const means = (error: unknown, meaning: keyof typeof CODES): boolean =>
  error instanceof JetStreamApiError && CODES[meaning].includes(error.code);

export const isFull = (error: unknown): boolean =>
  means(error, "exhausted") || (error instanceof JetStreamApiError && /maximum bytes exceeded/.test(error.message));

export const isForbidden = (error: unknown): boolean =>
  error instanceof PermissionViolationError || (error instanceof Error && isForbidden(error.cause));

/** Nobody listens. The client says the same of a server without JetStream and of a bucket between two leaders. */
export const isUnheard = (error: unknown): boolean => error instanceof Error && error.name === "JetStreamNotEnabled";

const mayPass = (error: unknown): boolean =>
  error instanceof TimeoutError ||
  (error instanceof RequestError && !isForbidden(error)) ||
  isUnheard(error) ||
  means(error, "leaderless") ||
  means(error, "missing") ||
  means(error, "conflict");

/** Repeats a request through an election or a reconnection. It must be one that can safely be made twice. */
export async function retrying<T>(millis: number, request: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + millis;
  for (; ; await sleep(PAUSE_MILLIS)) {
    try {
      return await request();
    } catch (error) {
      if (!mayPass(error)) throw error;
      if (performance.now() < deadline) continue;
      const reason = isUnheard(error) ? "nobody listens" : (error as Error).message;
      throw new Error(`JetStream has not answered for ${millis / 1000} s (${reason}); are most of its servers up?`, {
        cause: error,
      });
    }
  }
}
