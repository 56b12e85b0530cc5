import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { jetstreamManager, type StreamInfo } from "@nats-io/jetstream";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { range } from "../../src/base/lists.ts";
import { Broker, type BrokerOptions } from "../../src/fleet/broker.ts";
import { type LocalBroker, startLocalBroker } from "../../src/fleet/local-broker.ts";
import { eventually } from "../edge/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";

/** .ci/nats builds one. */
export const CURRENT = process.env.PRETICK_NATS ?? "nats-server";
const IS_CURRENT = `${CURRENT} --version | grep -E 'v2\\.(1[1-9]|[2-9][0-9])\\.'`;

export const describeWithCurrent = (title: string, suite: () => void, more: string[] = []): void =>
  describeWith([IS_CURRENT, ...more], title, suite);

export async function freePorts(count: number): Promise<number[]> {
  const servers = range(count).map(() => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** A server with that configuration, gone when the test ends. */
export async function startServer(text: string, program = CURRENT) {
  const dir = scratchFolder();
  const config = join(dir, "nats.conf");
  writeFileSync(config, text);
  const server = await startLocalBroker(dir, undefined, { program, config });
  onTestFinished(() => server.stop("SIGKILL"));
  return server;
}

export async function connectTo(options: BrokerOptions, fleet = "test", prepare = true): Promise<Broker> {
  const broker = await Broker.connect(fleet, options, prepare);
  onTestFinished(() => broker.close());
  return broker;
}

export const infoOf = async ({ connection }: Broker, bucket: string, domain?: string): Promise<StreamInfo> =>
  (await jetstreamManager(connection, { domain, timeout: 1000, checkAPI: false })).streams.info(`KV_pretick-${bucket}`);

export const read = async (broker: Broker, key: string): Promise<unknown> =>
  (await broker.get(key, z.unknown()))?.value;

/** One server for each program, named s0, s1 and so on. */
export async function startServers(programs: readonly string[]): Promise<LocalBroker[]> {
  const ports = await freePorts(programs.length);
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`);
  const configOf = (i: number): string =>
    `server_name: s${i}\ncluster { name: test, listen: "127.0.0.1:${ports[i]}", routes: [${routes}] }`;
  return Promise.all(programs.map((program, i) => startServer(configOf(i), program)));
}

/** Resolves once a bucket can be placed on all of its servers. */
export async function startCluster(programs: readonly string[]) {
  const servers = await startServers(programs);
  const url = servers.map(({ url }) => url).join(",");
  const watcher = await connectTo({ broker: url }, "test", false);
  const { streams } = await jetstreamManager(watcher.connection, { timeout: 1000, checkAPI: false });
  await eventually(() => streams.add({ name: "ready", num_replicas: programs.length, max_bytes: 1 << 20 }));
  return {
    servers,
    url,
    watcher,
    /** Once all of its replicas are up to date. */
    leaderOf: (bucket: string): Promise<number> =>
      eventually(async () => {
        const { cluster } = await infoOf(watcher, bucket);
        expect(cluster?.replicas?.filter(({ current, offline }) => offline || !current) ?? []).toEqual([]);
        expect(cluster?.leader).toMatch(/^s\d$/);
        return Number(cluster?.leader?.slice(1));
      }),
  };
}
