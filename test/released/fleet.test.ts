// Today's nodes and commands take over the folders and the broker's storage of a fleet of 0.1.0.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, it, onTestFinished } from "vitest";
import { defined } from "../../src/base/errors.ts";
import type { NodeSignal } from "../../src/edge/index.ts";
import { epsilonAfter } from "../../src/fleet/federation/core/accountant.ts";
import {
  Controller,
  Coordinator,
  Keyring,
  overviewOf,
  packPipeline,
  readPipeline,
  Signer,
} from "../../src/fleet/index.ts";
import { startLocalBroker } from "../../src/fleet/local-broker.ts";
import { idOf } from "../../src/fleet/rollout/history.ts";
import { eventually, startCommand } from "../edge/support.ts";
import { describeWithBroker, QUICK } from "../fleet/support.ts";
import { PLAY } from "./answers.ts";
import { FILES, jsonOf, RUNS_HERE, textOf, unpack } from "./fixtures.ts";

const PIPELINE = "binance-mlp";
/** Oldest first, each with its last scores on the recording. */
const RELEASES: { id: string; ticks: number; scores: number[] }[] = jsonOf("fleet/releases.json");
const STATUS = jsonOf("fleet/status.json");

async function openFleet() {
  const folder = unpack("fleet");
  writeFileSync(join(folder, "recording.txt"), FILES["market/recording.txt"]);
  const broker = await startLocalBroker(join(folder, "broker"));
  onTestFinished(() => broker.stop());
  const start = (args: string[]) =>
    startCommand([...args, "--trust", "pretick-fleet/keyring.json", "--broker", broker.url], {}, `cd "${folder}"`);
  return {
    folder,
    broker,
    serve: (name: string, ...flags: string[]) =>
      start([
        ...`serve pipeline.json --name ${name} --dir ${name} --synthetic --speed 10 --no-signals`.split(" "),
        ...flags,
      ]),

    /** Starts a node from that folder, and compares its answers with those that 0.1.0 gave. */
    async expectToPlay(dir: string, { ticks, scores }: (typeof RELEASES)[number], id: string) {
      const signals: NodeSignal[] = [];
      for await (const line of createInterface(start([...PLAY, "--name", dir, "--dir", dir]).child.stdout))
        signals.push(JSON.parse(line));
      expect(signals).toHaveLength(ticks);
      expect(signals.slice(-scores.length)).toMatchObject(scores.map((score) => ({ release: id.slice(0, 12), score })));
    },

    async connect(key: string) {
      const keyring = Keyring.read(join(folder, "pretick-fleet/keyring.json"));
      const signer = Signer.read(join(folder, "pretick-fleet", key));
      const controller = await Controller.connect({ broker: broker.url, keyring, signer });
      onTestFinished(() => controller.close());
      return controller;
    },
  };
}

const whenAllRun = (controller: Controller, release: string, nodes: string[]) =>
  eventually(() => {
    const running = controller.roster.running(PIPELINE).filter((report) => report.release === release);
    expect(running.map(({ node }) => node).sort()).toEqual(nodes);
  });

describeWithBroker("a fleet of 0.1.0", () => {
  const itRuns = it.runIf(RUNS_HERE);
  const [first, , stable] = RELEASES;

  itRuns("has nodes that go on with their release and their record, with no broker", async () => {
    const fleet = await openFleet();
    await fleet.broker.stop();
    await fleet.expectToPlay("tokyo", stable, stable.id);
    const [before, now] = [
      textOf("fleet/tokyo/record.jsonl"),
      readFileSync(join(fleet.folder, "tokyo/record.jsonl"), "utf8"),
    ];
    expect(now.slice(0, before.length)).toBe(before);
    const added = now
      .slice(before.length)
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(added).toContainEqual(
      expect.objectContaining({ event: "serving", release: stable.id, by: "operator", from: 0 }),
    );
  });

  itRuns("keeps its keys, releases, rounds and privacy budgets, and rolls back and on", async () => {
    const fleet = await openFleet();
    // This node has to fetch the stable release from the broker.
    rmSync(join(fleet.folder, "osaka/pipelines"), { recursive: true });
    const nodes = ["osaka", "tokyo"].map((name) => fleet.serve(name, "--federate", "--epsilon", "5"));
    const controller = await fleet.connect("ci.key");
    await whenAllRun(controller, stable.id, ["osaka", "tokyo"]);
    const overview = await overviewOf(controller);
    expect(overview.nodes).toMatchObject(
      STATUS.nodes.map(({ node, key }: Record<string, string>) => ({ node, key, enrolled: true })),
    );
    const { stable: shown, earlier, rounds, rollout } = STATUS.pipelines[0];
    expect(overview.pipelines).toMatchObject([
      { stable: shown, earlier, rounds, rollout: { stage: "done", attempt: rollout.attempt } },
    ]);

    // Each has paid for one round with this noise, and cannot afford two.
    const coordinator = new Coordinator(controller, { combining: { clip: 0.01, noise: 2 } });
    const reason = expect.stringContaining(`epsilon to ${epsilonAfter(2, 2, 1e-5).toPrecision(4)}, past`);
    expect(await coordinator.round(PIPELINE)).toMatchObject({
      number: 2,
      included: [],
      leftOut: [{ reason }, { reason }],
    });

    // No node has the first release's files any more.
    const order = await controller.rollBack(PIPELINE, first.id);
    expect(await controller.confirm(order)).toEqual([]);
    const rolledBack = idOf(order.rollout.release);
    await whenAllRun(controller, rolledBack, ["osaka", "tokyo"]);
    cpSync(join(fleet.folder, "tokyo/pipelines"), join(fleet.folder, "copy/pipelines"), { recursive: true });

    const built = await packPipeline(readPipeline(join(fleet.folder, "pipeline.json")));
    const attempt = await controller.rollOut(built, { gates: QUICK, plan: { steps: [] } });
    const { stage, release } = await controller.finish(PIPELINE, attempt);
    expect(stage).toBe("done");
    await whenAllRun(controller, idOf(release), ["osaka", "tokyo"]);

    for (const { child } of nodes) child.kill();
    await fleet.broker.stop();
    await fleet.expectToPlay("copy", first, rolledBack);
  });

  itRuns("has a release whose reference for drift still stands", async () => {
    const fleet = await openFleet();
    const { log } = fleet.serve("tokyo", "--speed", "0.01", "--port", "0");
    const { http } = await eventually(() => defined(log.find(({ msg }) => msg === "started")));
    // The node has seen no row yet, so it would be calibrating.
    const steady = { state: "steady" };
    expect(await (await fetch(`${http}/status`)).json()).toMatchObject({
      pipelines: [{ release: stable.id, drift: { features: steady, predictions: steady, outcomes: steady } }],
    });
  });
});
