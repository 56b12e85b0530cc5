// Connects to a broker, and opens a fleet's buckets on it.
import { jetstreamManager } from "@nats-io/jetstream";
import { connect, type NatsConnection, TimeoutError } from "@nats-io/transport-node";
import { PretickError } from "../../base/errors.ts";
import { Bucket } from "./bucket.ts";
import { isUnheard } from "./failures.ts";
import { greetingOf } from "./greeting.ts";
import { type BrokerOptions, connectionOptions } from "./options.ts";
import { oldServers, refuseOld } from "./versions.ts";

const RECONNECTING = { maxReconnectAttempts: -1, reconnectTimeWait: 500, pingInterval: 2000, timeout: 10_000 };
/** For each bucket: how long one answer may take, and its size where the account requires one. */
const STATE = { timeout: 2000, usualSize: 16 * 2 ** 20 };
const FILES = { timeout: 5000, usualSize: 256 * 2 ** 20 };
/** A cluster takes 4 to 9 s to notice that a leader has gone, and as long again after a split vote. */
const PATIENCE_MILLIS = { cluster: 40_000, alone: 10_000 };

export interface BrokerLink {
  readonly connection: NatsConnection;
  readonly state: Bucket;
  readonly files: Bucket;
  readonly warning?: string;
}

/** A server refuses a client's certificate by hanging up, which the client reports only as a timeout. */
async function explain(error: Error, [server]: readonly string[], { brokerCert }: BrokerOptions): Promise<string> {
  if (!(error instanceof TimeoutError && (await greetingOf(server))?.tls_verify)) return error.message;
  return brokerCert
    ? `it did not accept the client certificate ${brokerCert}`
    : "it requires a client certificate: give --broker-cert and --broker-key";
}

/** JetStream in an election is slow to answer. Where there is none, the server says so at once. */
async function requireJetStream(connection: NatsConnection, domain?: string): Promise<void> {
  await jetstreamManager(connection, { domain, timeout: STATE.timeout }).catch((cause) => {
    if (!isUnheard(cause)) return;
    const hint = domain ? `is there a JetStream domain ${domain}` : "does it run with JetStream (nats-server -js)";
    throw new Error(`${cause.message}; ${hint}?`, { cause });
  });
}

export async function openLink(fleet: string, options: BrokerOptions, prepare: boolean): Promise<BrokerLink> {
  const settings = connectionOptions(options);
  const { servers } = settings;
  const fail = async (cause: Error): Promise<never> => {
    throw new PretickError(`cannot use the broker at ${servers}: ${await explain(cause, servers, options)}`, { cause });
  };
  const connection = await connect({ ...settings, ...RECONNECTING }).catch(fail);
  const { domain, replicas, bucketSize } = options;
  const { cluster, server_name } = connection.info ?? {};
  const patienceMillis = cluster || domain ? PATIENCE_MILLIS.cluster : PATIENCE_MILLIS.alone;
  let old: Promise<string[]> | undefined;
  const findOld = (): Promise<string[]> => (old ??= oldServers(connection, servers, domain));
  const open = async (kind: string, { timeout, usualSize }: typeof STATE, size?: number): Promise<Bucket> => {
    const manager = await jetstreamManager(connection, { domain, timeout, checkAPI: false });
    const plan = { name: `pretick-${fleet}-${kind}`, replicas, size, usualSize };
    return new Bucket({ manager, domain, patienceMillis, oldServers: findOld }, plan);
  };
  try {
    const [state, files] = await Promise.all([open("state", STATE), open("files", FILES, bucketSize)]);
    if (!prepare) return { connection, state, files };
    // This comes first, since servers that are far apart in age may never elect a leader.
    if (cluster && cluster !== server_name && replicas !== 1) refuseOld(await findOld(), false);
    await requireJetStream(connection, domain);
    const warnings = await Promise.all([state.prepare(), files.prepare()]);
    return { connection, state, files, warning: warnings.find(Boolean) };
  } catch (cause) {
    await connection.close();
    return fail(cause as Error);
  }
}
