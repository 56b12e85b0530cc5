// Finds the servers that must not hold a replicated bucket.
//
// Early versions of 2.9 compared a key's revision before the writes ahead of it were applied, so racing writers could all
// win. Up to 2.10, a new leader answered before it had applied its log, and replicas could disagree on who had won.
import type { JetStreamAccountStats, StreamInfo } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import { unique } from "../../base/lists.ts";
import { GREETING, greetingOf } from "./greeting.ts";

const LEAST_VERSION = "2.11";

export const isTooOld = (version: string): boolean => version.localeCompare(LEAST_VERSION, "en", { numeric: true }) < 0;

/** Describes each old server of this JetStream, among those that were given and those that the cluster advertises. */
export async function oldServers(
  connection: NatsConnection,
  given: readonly string[],
  domain?: string,
): Promise<string[]> {
  const { info } = connection;
  const addresses = unique([...given, ...(info?.connect_urls ?? [])]);
  const ours = domain ?? GREETING.safeParse(info).data?.domain;
  const greetings = await Promise.all(
    addresses.map((address) =>
      address === connection.getServer() ? GREETING.safeParse(info).data : greetingOf(address),
    ),
  );
  return greetings.flatMap((server, i) =>
    server?.jetstream && server.domain === ours && isTooOld(server.version)
      ? `${addresses[i]} is ${server.version}`
      : [],
  );
}

/** This also finds one that we cannot dial: from 2.11 on, a leader puts its version in what it says of a stream. */
export const oldLeader = ({ config, cluster }: StreamInfo): string[] =>
  config.metadata?.["_nats.ver"] ? [] : [`${cluster?.leader} is older`];

/** From 2.11 on, the API has a level. */
export const isFromOldServer = ({ api }: JetStreamAccountStats): boolean => !("level" in api && api.level);

export function refuseOld(old: readonly string[], isReplicated: boolean): void {
  if (old.length === 0) return;
  const otherwise = isReplicated ? "" : ", or do without redundancy with --replicas 1";
  throw new Error(
    `a replicated bucket needs nats-server ${LEAST_VERSION} or later, since older ones can let two writers win one race, and ${old.join(", ")}: upgrade the cluster${otherwise}`,
  );
}
