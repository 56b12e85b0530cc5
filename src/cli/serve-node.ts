import { PretickError } from "../base/errors.ts";
import type { JoinOptions } from "../fleet/join.ts";
import { Appender } from "../node/appender.ts";
import type { HotOptions } from "../node/hot/protocol.ts";
import { EdgeNode } from "../node/node.ts";
import { type EndpointFlags, endpointOf, untilStopped } from "./listening.ts";

interface NodeFlags extends EndpointFlags, Omit<HotOptions, "synthetic">, Partial<Omit<JoinOptions, "federate">> {
  readonly name?: string;
  readonly cpus?: readonly number[];
  readonly dir?: string;
  readonly synthetic?: number | true;
  readonly signals: boolean;
  readonly signalsOut?: string;
  readonly allTicks?: boolean;
  readonly driftWindow?: number;
  readonly driftRate?: number;
  readonly federate?: boolean;
  readonly epsilon?: number;
  readonly delta: number;
  readonly secureOnly?: boolean;
}

function joinOptions(flags: NodeFlags): JoinOptions | undefined {
  const { trust, broker, creds, publish, vote, federate, epsilon, delta, secureOnly } = flags;
  if (!federate && (epsilon !== undefined || secureOnly))
    throw new PretickError("--epsilon and --secure-only need --federate");
  if (!trust && (broker || publish || vote || federate))
    throw new PretickError("to join a fleet, give its keyring with --trust: `pretick fleet init` makes one");
  const privacy = epsilon === undefined ? undefined : { epsilon, delta };
  return trust
    ? {
        trust,
        broker,
        creds,
        publish,
        vote: vote && vote / 1000,
        federate: federate ? { privacy, secureOnly } : undefined,
      }
    : undefined;
}

export async function serveNode(pipelines: readonly string[], flags: NodeFlags): Promise<void> {
  const { name, dir, feed, synthetic, speed, handler, coalesce, allTicks, port, signals, signalsOut = 1 } = flags;
  const joining = joinOptions(flags);
  const drift = { window: flags.driftWindow, falseAlarmRate: flags.driftRate };
  const seed = synthetic === true ? 1 : synthetic;
  const node = new EdgeNode({
    pipelines,
    name,
    dir,
    feed,
    synthetic: seed,
    speed,
    handler,
    coalesce,
    allTicks,
    drift,
    cpus: flags.cpus,
  });
  const { log } = node;
  const closers: (() => Promise<unknown>)[] = [() => node.close()];
  try {
    const stopped = untilStopped();
    if (signals) {
      // A reader that has seen enough, such as `head`, ends the node.
      const lines = new Appender(signalsOut, false, ({ code, message }) =>
        code === "EPIPE"
          ? process.emit("SIGTERM", "SIGTERM")
          : log.error({ reason: message }, "cannot write the signals"),
      );
      node.onSignal((signal) => lines.add(JSON.stringify(signal)));
      closers.push(() => lines.flush());
    }
    const server =
      port === undefined ? undefined : (await import("../node/routes.ts")).nodeServer(node, endpointOf(flags, port));
    const http = await server?.listen();
    if (server) closers.unshift(server.close);
    await node.open();
    const member = joining && (await import("../fleet/join.ts")).joinFleet(node, joining);
    if (member) closers.unshift(member.close);
    process.on("SIGHUP", () => {
      for (const { source } of node.stations)
        node.reload(source.name).catch(({ message }: Error) => log.error({ reason: message }, "cannot reload"));
    });
    await node.start();
    log.info({ node: node.name, http, key: member?.key }, "started");
    log.info({ cause: await Promise.race([stopped, node.ended.then(() => "the feeds have ended")]) }, "stopping");
  } finally {
    for (const close of closers) await close();
  }
}
