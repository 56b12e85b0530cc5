import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { range } from "../../base/lists.ts";
import { createLogger, startNode } from "../../edge/index.ts";
import { dashboardServer } from "../../fleet/dashboard/server.ts";
import { FleetWatch } from "../../fleet/dashboard/watch.ts";
import {
  Controller,
  Coordinator,
  joinFleet,
  Keyring,
  keepControl,
  packPipeline,
  readPipeline,
  Signer,
} from "../../fleet/index.ts";
import { startLocalBroker } from "../../fleet/local-broker.ts";
import { untilStopped } from "../listening.ts";
import { keyPath, keyringPath } from "./connect.ts";

const PIPELINE = fileURLToPath(new URL("../../../examples/binance/pipeline.json", import.meta.url));
/** Market time passes this much faster, so that there is soon evidence to look at. */
const SPEED = 4;

/** Nodes in this process, each with a feed of its own. They get the example's model by a rollout, and then federate. */
export async function demo({
  nodes,
  port,
  json,
}: {
  readonly nodes: number;
  readonly port: number;
  readonly json?: boolean;
}): Promise<void> {
  const dir = await mkdtemp(join(tmpdir(), "pretick-demo-"));
  const log = createLogger("error");
  const stop = new AbortController();
  const closers: (() => Promise<void>)[] = [() => rm(dir, { recursive: true })];
  const keep = <T extends { close(): Promise<void> }>(part: T): T => {
    closers.unshift(() => part.close());
    return part;
  };
  void untilStopped().then(() => stop.abort());
  try {
    const { url: broker, stop: close } = await startLocalBroker(join(dir, "broker"));
    keep({ close });
    const signer = Signer.create(keyPath({ dir }));
    const trust = keyringPath({ dir });
    const keyring = Keyring.found("demo", "operator", signer.publicKey);
    await keyring.save(trust);
    const controller = keep(await Controller.connect({ broker, keyring, signer }));
    const watch = new FleetWatch();
    const dashboard = await keep(dashboardServer(watch, { port }, log)).listen();
    const enrolled = [];
    for (const seed of range(nodes + 1).slice(1)) {
      const name = `edge-${seed}`;
      const node = keep(
        await startNode({
          pipelines: [PIPELINE],
          name,
          dir: join(dir, name),
          synthetic: seed,
          speed: SPEED,
          log,
          signedOnly: true,
        }),
      );
      enrolled.push({ name, key: keep(joinFleet(node, { broker, trust, federate: {} })).key });
    }
    await controller.enroll(enrolled);
    await controller.roster.complete(true);
    await controller.rollOut(await packPipeline(readPipeline(PIPELINE)), { note: "the example's model" });
    const advice = `The dashboard is at ${dashboard}. Ctrl-C ends it all. Meanwhile, try:\n  pretick fleet status --dir ${dir} --broker ${broker}`;
    console.log(json ? JSON.stringify({ dashboard, broker, dir }) : advice);
    const coordinator = new Coordinator(controller, { pauseMillis: 10_000, everyMillis: 30_000 });
    await Promise.all([keepControl(controller, log, stop.signal, coordinator), watch.follow(controller, stop.signal)]);
  } finally {
    for (const close of closers) await close();
  }
}
