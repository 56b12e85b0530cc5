import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { Kvm } from "@nats-io/kv";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { range } from "../../src/base/lists.ts";
import { fileRef } from "../../src/edge/internal.ts";
import type { Broker } from "../../src/fleet/broker.ts";
import { Controller, Keyring, Signer } from "../../src/fleet/index.ts";
import { idOf } from "../../src/fleet/rollout/history.ts";
import { Desk, eventually, linear, startCommand } from "../edge/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import {
  CURRENT,
  connectTo,
  describeWithCurrent,
  infoOf,
  read,
  startCluster,
  startServers,
} from "./cluster-support.ts";
import { packageOf, QUICK, whenRunning } from "./support.ts";

const DEBIAN = "nats-server";
const IS_OLD = `PATH="$PATH:/usr/sbin" ${DEBIAN} --version | grep -E 'v2\\.(9|10)\\.'`;

/** In each round, all writers try to replace the same revision. */
async function expectOneWinnerEach(writers: readonly Broker[], rounds: number): Promise<void> {
  for (const round of range(rounds)) {
    const key = `race.${round >> 1}`;
    const revision = (await writers[0].get(key, z.unknown()))?.revision;
    const won = await Promise.all(writers.map((writer, i) => writer.replace(key, [round, i], revision)));
    expect(won.filter(Boolean)).toHaveLength(1);
    for (const reader of writers) expect(await read(reader, key)).toEqual([round, won.indexOf(true)]);
  }
}

describeWithCurrent("a cluster", () => {
  test("finishes a rollout, a status and a rollback while a server is dead", async () => {
    const cluster = await startCluster([CURRENT, CURRENT, CURRENT]);
    const dir = scratchFolder();
    const [trust, signer] = [join(dir, "keyring.json"), Signer.create(join(dir, "operator.key"))];
    await Keyring.found("test", "ada", signer.publicKey).save(trust);
    await connectTo({ broker: cluster.url });
    // Everybody is connected to the leader of the orders, and knows the other servers only from it.
    const victim = await cluster.leaderOf("test-state");
    const broker = cluster.servers[victim].url;
    const controller = await Controller.connect({ broker, keyring: Keyring.read(trust), signer });
    onTestFinished(() => controller.close());
    const nodes = await Promise.all(
      range(2).map((i) =>
        new Desk(linear(1), { seed: i + 1 }).serve(["--name", `n${i}`, "--trust", trust, "--broker", broker]),
      ),
    );
    await controller.enroll(nodes.map(({ key }, i) => ({ name: `n${i}`, key })));
    await eventually(() => expect(controller.roster.running("alpha")).toHaveLength(2));
    const begin = async (weight: number): Promise<number> =>
      controller.rollOut(await packageOf(linear(weight)), { gates: QUICK, plan: { steps: [] } });
    const first = await controller.finish("alpha", await begin(1));

    const attempt = await begin(1.01);
    await cluster.servers[victim].stop("SIGKILL");
    const second = await controller.finish("alpha", attempt);
    expect([first.stage, second.stage]).toEqual(["done", "done"]);
    await whenRunning(nodes, idOf(second.release));

    const command = async (...args: string[]) => {
      const { child, closed, log } = startCommand(["fleet", ...args, "--dir", dir, "--broker", cluster.url, "--json"]);
      const [output, [code]] = await Promise.all([child.stdout.toArray(), closed]);
      expect({ code, log }).toEqual({ code: 0, log: [] });
      return output.join("");
    };
    expect(await command("status")).toContain(idOf(second.release).slice(0, 12));
    await command("rollback", "alpha");
    const { stable } = (await controller.order("alpha")) ?? {};
    expect(JSON.parse(stable?.release.text ?? "{}").rollbackTo).toBe(idOf(first.release));
    await whenRunning(nodes, idOf(stable?.release ?? first.release));
  });

  test("raises buckets of one replica, and gives each race one winner, also as its leader dies", async () => {
    const cluster = await startCluster([CURRENT, CURRENT, CURRENT]);
    const bytes = randomBytes(400_000);
    const file = fileRef(bytes);
    // As 0.1.0 made and filled them.
    const kvm = new Kvm(cluster.watcher.connection);
    const [state, files] = await Promise.all(["state", "files"].map((kind) => kvm.create(`pretick-test-${kind}`)));
    const revision = await state.put("orders.alpha", '"kept"');
    await files.put(`${file.hash}.0`, bytes);
    const home = await cluster.leaderOf("test-state");

    const upgraded = await connectTo({ broker: cluster.url });
    expect(upgraded.warning).toBeUndefined();
    for (const kind of ["state", "files"])
      expect((await infoOf(upgraded, `test-${kind}`)).config).toMatchObject({ num_replicas: 3, allow_direct: false });
    await expect(connectTo({ broker: cluster.url, replicas: 5 })).rejects.toThrow("cannot have 5 replicas");
    const writers = await Promise.all(
      range(6).map((i) => connectTo({ broker: cluster.servers[i % 3].url }, "test", false)),
    );

    const racing = expectOneWinnerEach(writers, 100);
    await eventually(async () => expect(await read(upgraded, "race.10")).toBeDefined());
    await cluster.servers[home].stop("SIGKILL");
    const large = randomBytes(1_200_000);
    await Promise.all([racing, upgraded.upload(fileRef(large), large)]);
    expect(await upgraded.get("orders.alpha", z.string())).toEqual({ value: "kept", revision });
    expect(await upgraded.keys("orders.*")).toEqual(["orders.alpha"]);
    for (const one of [bytes, large]) expect(one.equals(await upgraded.download(fileRef(one)))).toBe(true);
  });

  test("of two keeps two copies, and says that this is too few", async () => {
    const { url } = await startCluster([CURRENT, CURRENT]);
    const broker = await connectTo({ broker: url });
    expect(broker.warning).toMatch(/fewer than 3 replicas.*no suitable peers/);
    expect((await infoOf(broker, "test-files")).config.num_replicas).toBe(2);
    expect((await connectTo({ broker: url, replicas: 2 })).warning).toBeUndefined();
  });

  test("of five keeps three copies, or as many as are asked for, and never fewer than before", async () => {
    const { url } = await startCluster(range(5).map(() => CURRENT));
    const counts = [];
    for (const replicas of [undefined, 5, undefined, 1])
      counts.push((await infoOf(await connectTo({ broker: url, replicas }), "test-state")).config.num_replicas);
    expect(counts).toEqual([3, 5, 5, 5]);
  });
});

describeWithCurrent("an old server in a cluster", () => {
  test("is refused, though only the cluster names it", async () => {
    const [current, , old] = await startServers([CURRENT, CURRENT, DEBIAN]);
    const { connection } = await connectTo({ broker: current.url }, "test", false);
    await eventually(() => expect(connection.info?.connect_urls).toHaveLength(3));
    await expect(connectTo({ broker: current.url })).rejects.toThrow(
      new RegExp(`needs nats-server 2\\.11 or later.* 127\\.0\\.0\\.1:${old.port} is 2\\.\\d+\\.\\d+: .*--replicas 1`),
    );
  });

  test("may hold a bucket's only copy, and takes no write to a replicated one", async () => {
    const { url, watcher } = await startCluster([DEBIAN, DEBIAN, DEBIAN]);
    await expectOneWinnerEach(await Promise.all(range(4).map(() => connectTo({ broker: url, replicas: 1 }))), 10);
    await new Kvm(watcher.connection).create("pretick-other-state", { replicas: 3 });
    await expect(connectTo({ broker: url, replicas: 1 }, "other")).rejects.toThrow(/upgrade the cluster$/);
    const node = await connectTo({ broker: url }, "other", false);
    await expect(node.replace("a", 1)).rejects.toThrow(/2\.11 or later.* s\d is older/);
    expect(await read(node, "a")).toBeUndefined();
  });
}, [IS_OLD]);
