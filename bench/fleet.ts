// Rolls a release out to simulated nodes, each with its own key and its own connection to a real broker.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { range } from "../src/base/lists.ts";
import { count } from "../src/cli/arguments.ts";
import type { SupervisorStatus } from "../src/edge/supervisor.ts";
import type { DesiredRelease, UpdateProgress } from "../src/edge/update/desired.ts";
import { Controller, Keyring, packPipeline, readPipeline, Signer } from "../src/fleet/index.ts";
import { startLocalBroker } from "../src/fleet/local-broker.ts";
import { type Follower, Member } from "../src/fleet/member.ts";
import { createLogger } from "../src/service/log.ts";

const { nodes } = new Command("npm run bench:fleet --")
  .option("--nodes <count>", "how many", count, 1000)
  .parse()
  .opts<{ nodes: number }>();
const source = readPipeline(join(import.meta.dirname, "../examples/binance/pipeline.json"));
const log = createLogger("warn");
/** In place of gathering ticks, in the shadow and again live. */
const EVIDENCE_MILLIS = 1000;
const STEADY = { state: "steady", score: 0, columns: [] } as const;

/** It verifies, downloads and reports as a node does, but runs no model. */
class SimulatedNode implements Follower {
  readonly pipeline = source.name;
  readonly member: Member;
  serial = 0;
  release: string | undefined;
  #progress: UpdateProgress | undefined;
  #queue = Promise.resolve();

  constructor(name: string, keyring: Keyring, signer: Signer, broker: string) {
    const status = () => ({ node: name, pipelines: [this.#status()] });
    this.member = new Member(
      { name, log, followers: [this], federates: false, status, keysChanged() {} },
      keyring,
      signer,
      { broker },
    );
  }

  take(serial: number, [target]: readonly DesiredRelease[]): void {
    this.serial = serial;
    this.#queue = this.#queue
      .then(() => this.#reconcile(target))
      .catch(() => sleep(2000).then(() => this.take(serial, [target])));
  }

  async #reconcile({ attempt, id, live, fetch }: DesiredRelease): Promise<void> {
    const pass = async (phase: UpdateProgress["phase"]): Promise<void> => {
      await sleep(EVIDENCE_MILLIS);
      this.#progress = { attempt, phase, verdict: "pass" };
      this.member.report();
    };
    if (this.#progress?.attempt !== attempt) await fetch(undefined).then(() => pass("shadow"));
    if (!live || this.release === id) return;
    this.release = id;
    await pass("live");
  }

  #status(): SupervisorStatus {
    const [{ pipeline, release }, drift] = [this, { features: STEADY, predictions: STEADY, outcomes: STEADY }];
    return {
      pipeline,
      release,
      ticks: 0,
      signals: 0,
      p50Micros: 0,
      p99Micros: 0,
      drift,
      wantsRetraining: false,
      progress: this.#progress,
    };
  }
}

const dir = mkdtempSync(join(tmpdir(), "pretick-bench-"));
const broker = await startLocalBroker(dir);
try {
  const [signer, keys] = [new Signer(), range(nodes).map(() => new Signer())];
  const keyring = Keyring.found("bench", "operator", signer.publicKey);
  const founding = keyring.copy();
  const controller = await Controller.connect({ broker: broker.url, keyring, signer });
  await controller.enroll(keys.map(({ publicKey }, i) => ({ name: `n${i}`, key: publicKey })));
  const fleet: SimulatedNode[] = [];
  for (const [i, key] of keys.entries())
    fleet.push(await sleep(2, new SimulatedNode(`n${i}`, founding.copy(), key, broker.url)));
  const built = await packPipeline(source);
  while (controller.roster.nodes.filter(({ present, keys }) => present && keys > 0).length < nodes) await sleep(500);

  const start = performance.now();
  const attempt = await controller.rollOut(built, { plan: { minShare: 1, timeoutMillis: 120_000 } });
  const { stage, members, reason = "" } = await controller.finish(source.name, attempt);
  const seconds = (performance.now() - start) / 1000;
  const running = fleet.filter(({ release }) => release).length;
  console.log(
    `${stage} in ${seconds.toFixed(1)} s: ${running} of ${members.length} nodes run a bundle of ${built.bundle.length} bytes. ${reason}`,
  );
  process.exitCode = stage === "done" && running === nodes ? 0 : 1;
  await Promise.all([controller, ...fleet.map(({ member }) => member)].map((part) => part.close()));
} finally {
  await broker.stop();
  rmSync(dir, { recursive: true });
}
