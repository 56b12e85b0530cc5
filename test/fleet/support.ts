import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { range } from "../../src/base/lists.ts";
import { Controller, Keyring, packPipeline, readPipeline, Signer } from "../../src/fleet/index.ts";
import { startLocalBroker } from "../../src/fleet/local-broker.ts";
import { idOf } from "../../src/fleet/rollout/history.ts";
import { Desk, eventually, linear, type Served, startCommand } from "../edge/support.ts";
import type { ModelSpec } from "../support/onnx-writer.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";

export const describeWithBroker = (title: string, suite: () => void, more: string[] = []): void =>
  describeWith(['PATH="$PATH:/usr/sbin" nats-server --version', ...more], title, suite);

/** A machine that is busy with other tests has no p99 to speak of. */
export const QUICK = { minTicks: 300, p99Micros: 1e6 };

export const packageOf = (model: ModelSpec | Uint8Array) => packPipeline(readPipeline(new Desk(model).pipeline));

/** Stands between a node and the broker. While it is cut, bytes vanish and nobody is told. */
export async function cuttableLink(port: number) {
  const link = { cut: false, received: 0, url: "" };
  const sockets = new Set<Socket>();
  const server = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    let broken = false;
    far.on("data", ({ length }) => {
      link.received += length;
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on("error", () => {}).on("close", () => to.destroy());
      from.on("data", (bytes) => {
        broken ||= link.cut;
        if (!broken) to.write(bytes);
      });
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  link.url = `nats://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return link;
}

/** A real broker, a keyring and a controller, all gone when the test ends. */
export async function startFleet() {
  const dir = scratchFolder();
  const [trust, signer] = [join(dir, "keyring.json"), Signer.create(join(dir, "operator.key"))];
  await Keyring.found("test", "ada", signer.publicKey).save(trust);
  const fleet = {
    dir,
    trust,
    signer,
    broker: await startLocalBroker(join(dir, "broker")),
    async restartBroker(storage = "broker") {
      fleet.broker = await startLocalBroker(join(dir, storage), fleet.broker.port);
    },
    async connect(key = signer) {
      const controller = await Controller.connect({
        broker: fleet.broker.url,
        keyring: Keyring.read(trust),
        signer: key,
      });
      onTestFinished(() => controller.close());
      return controller;
    },
    serve: (desk: Desk, name: string, flags: readonly string[] = []) =>
      desk.serve(["--name", name, "--trust", trust, "--broker", fleet.broker.url, ...flags]),

    /** Real node processes, enrolled, each running a release of `linear(1)` on a feed of its own. */
    async nodes(controller: Controller, count: number, flagsOf: (i: number) => string[] = () => []) {
      const desks = range(count).map((i) => new Desk(linear(1), { seed: i + 1 }));
      const served = await Promise.all(desks.map((desk, i) => fleet.serve(desk, `n${i}`, flagsOf(i))));
      await fleet.enroll(controller, served);
      await fleet.release(controller, linear(1));
      return { desks, served };
    },

    async enroll(controller: Controller, served: readonly Served[]) {
      await controller.enroll(served.map(({ key }, i) => ({ name: `n${i}`, key })));
      await eventually(() => expect(controller.roster.running("alpha")).toHaveLength(served.length));
    },

    /** Rolls a model out, and resolves to its id once every node has kept it. */
    async release(controller: Controller, model: ModelSpec) {
      const attempt = await controller.rollOut(await packageOf(model), { gates: QUICK, plan: { steps: [] } });
      const { stage, release } = await controller.finish("alpha", attempt);
      expect(stage).toBe("done");
      await eventually(() => {
        for (const { progress } of controller.roster.running("alpha"))
          expect(progress).toMatchObject({ attempt, phase: "done" });
      });
      return idOf(release);
    },

    async command(...args: string[]) {
      const where = args[0] === "init" ? [] : ["--dir", dir, "--broker", fleet.broker.url];
      const { child, closed, log } = startCommand(["fleet", ...args, ...where, "--json"]);
      const [output, [code]] = await Promise.all([child.stdout.toArray(), closed]);
      return { code, result: JSON.parse(output.join("") || "null"), error: log.at(-1)?.msg };
    },
  };
  onTestFinished(() => fleet.broker.stop());
  return fleet;
}

/** The releases that have answered a node's ticks, in turn. */
export const releasesOf = ({ signals }: Served) =>
  signals.flatMap(({ release }) => release ?? []).filter((id, i, all) => id !== all[i - 1]);

export const whenRunning = (nodes: readonly Served[], id: string) =>
  eventually(() =>
    expect(nodes.map(({ signals }) => signals.at(-1)?.release)).toEqual(nodes.map(() => id.slice(0, 12))),
  );
