// What a controller waits for, besides a rollout's stages.
import { setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../../base/errors.ts";
import { partsOf, shortId, type Verified } from "../../edge/internal.ts";
import type { Broker } from "../broker.ts";
import { hasFile, hasReceipt } from "../releases.ts";
import type { Roster } from "../roster.ts";
import type { Order } from "./order.ts";

export const POLL_MILLIS = 100;
const ROLLBACK_MILLIS = 60_000;
/** Nodes look at the broker every five seconds. */
const RESTORING_MILLIS = 12_000;

/** Reads until the result `isFinal` or the time is up, and gives the last one. */
async function poll<T>(millis: number, read: () => T | Promise<T>, isFinal: (result: T) => boolean): Promise<T> {
  for (const deadline = performance.now() + millis; ; await sleep(POLL_MILLIS)) {
    const result = await read();
    if (isFinal(result) || performance.now() > deadline) return result;
  }
}

/** Gives the nodes time to restore what they hold. It ends, so that no node can block the fleet by a false report. */
export const whenRestored = <T>(read: () => Promise<T>, isWhole: (result: T) => boolean): Promise<T> =>
  poll(RESTORING_MILLIS, read, isWhole);

/** A stable release without its files could reach no node that lacks them. */
export async function requireFiles(broker: Broker, { id, release }: Verified): Promise<void> {
  for (const [, file] of partsOf(release)) {
    const isThere = async (): Promise<boolean> => (await hasReceipt(broker, file)) || hasFile(broker, file);
    if (!(await whenRestored(isThere, Boolean)))
      throw new PretickError(
        `the broker has lost the files of ${shortId(id)}, and no running node has restored them: run this with the --dir that released it, or roll that model out again`,
      );
  }
}

/** Waits for the nodes to take a rollback, which has no stages. Resolves to those that have not, each with its reason. */
export async function confirmRollback(roster: Roster, { pipeline, rollout }: Order): Promise<string[]> {
  const { attempt, members } = rollout;
  const findBehind = () =>
    roster
      .running(pipeline)
      .filter(({ node }) => members.includes(node))
      .map((report) => ({ ...report, progress: report.progress?.attempt === attempt ? report.progress : undefined }))
      .filter(({ progress }) => progress?.phase !== "done" || progress.verdict !== "pass");
  const behind = await poll(ROLLBACK_MILLIS, findBehind, (nodes) =>
    nodes.every(({ present, progress }) => !present || progress?.phase === "done"),
  );
  return behind.map(({ node, progress }) => `${node}: ${progress?.reason ?? "it has not switched yet"}`);
}
