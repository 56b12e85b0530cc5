import { PretickError } from "../base/errors.ts";
import { type EdgeNode, type HotOptions, importNode, importRoutes, importSinks, LossError } from "../edge/internal.ts";
import type { JoinOptions, joinFleet } from "../fleet/join.ts";
import type { HttpServer } from "../service/http.ts";
import { writeStandardError } from "../service/log.ts";
import { resumeHangups } from "./hangup.ts";
import { type EndpointFlags, endpointOf, untilStopped } from "./listening.ts";
import { EXIT, printable } from "./terminal.ts";

const EXIT_MILLIS = 500;

interface NodeFlags extends EndpointFlags, Omit<HotOptions, "synthetic">, Partial<Omit<JoinOptions, "federate">> {
  readonly name?: string;
  readonly threads?: number;
  readonly cpus?: readonly number[];
  readonly dir?: string;
  readonly synthetic?: number | true;
  readonly signals: boolean;
  readonly signalsOut?: string;
  readonly ring?: string;
  readonly allTicks?: boolean;
  readonly record?: string;
  /** In microseconds, and in MiB. */
  readonly rotateEvery?: number;
  readonly rotateSize?: number;
  readonly driftWindow?: number;
  /** In microseconds. */
  readonly driftFalseAlarms?: number;
  readonly federate?: boolean;
  readonly epsilon?: number;
  readonly delta: number;
  readonly secureOnly?: boolean;
}

function joinOptions(flags: NodeFlags): JoinOptions | undefined {
  const { trust, broker, publish, vote, federate, epsilon, delta, secureOnly } = flags;
  if (!federate && (epsilon !== undefined || secureOnly))
    throw new PretickError("--epsilon and --secure-only need --federate");
  if (!trust && (broker || publish || vote || federate))
    throw new PretickError("to join a fleet, give its keyring with --trust: `pretick fleet init` makes one");
  const { creds, brokerCa, brokerCert, brokerKey, domain, replicas, bucketSize } = flags;
  const privacy = epsilon === undefined ? undefined : { epsilon, delta };
  return trust
    ? {
        trust,
        broker,
        creds,
        brokerCa,
        brokerCert,
        brokerKey,
        domain,
        replicas,
        bucketSize,
        publish,
        vote: vote && vote / 1000,
        federate: federate ? { privacy, secureOnly } : undefined,
      }
    : undefined;
}

export async function serveNode(pipelines: readonly string[], flags: NodeFlags): Promise<void> {
  const { name, dir, feed, synthetic, speed, handler, coalesce, allTicks, port, signals, signalsOut } = flags;
  const joining = joinOptions(flags);
  if (flags.record === undefined && (flags.rotateEvery || flags.rotateSize))
    throw new PretickError("--rotate-every and --rotate-size need --record");
  // A warning from a pipeline's thread must not end the node when the log's disk is full.
  process.stderr.on("error", () => {});
  const drift = {
    window: flags.driftWindow,
    falseAlarmMillis: flags.driftFalseAlarms && flags.driftFalseAlarms / 1000,
  };
  const seed = synthetic === true ? 1 : synthetic;
  const [{ EdgeNode }, { lineSink }] = await Promise.all([importNode(), importSinks()]);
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
    record: flags.record,
    rotateMillis: flags.rotateEvery && flags.rotateEvery / 1000,
    rotateBytes: flags.rotateSize && flags.rotateSize * 2 ** 20,
    threads: flags.threads,
    cpus: flags.cpus,
    ring: flags.ring,
    signedOnly: joining !== undefined,
  });
  const { log } = node;
  const stopped = untilStopped();
  let server: HttpServer | undefined;
  let member: ReturnType<typeof joinFleet> | undefined;
  try {
    if (signals) node.outputs.add(lineSink(signalsOut, log));
    if (port !== undefined) server = (await importRoutes()).nodeServer(node, endpointOf(flags, port));
    const http = await server?.listen();
    let cause = await Promise.race([stopped, node.open()]);
    if (!cause) {
      member = joining && (await import("../fleet/join.ts")).joinFleet(node, joining);
      await node.start();
      resumeHangups(() => reloadAll(node));
      log.info({ node: node.name, http, key: member?.key }, "started");
      cause = await Promise.race([stopped, node.ended.then(() => node.outputs.faults[0] ?? "the feeds have ended")]);
    }
    log.info({ cause }, "stopping");
  } finally {
    // The feeds first, so that their last signals still find the broker.
    await node.stopFeeds();
    await Promise.all([server?.close(), member?.close()]);
    await node.close().catch(reportLoss);
    // Unread text on standard output or error, such as a handler's, would keep the process alive.
    void stopped.then(() => setTimeout(() => process.exit(), EXIT_MILLIS).unref());
  }
}

function reloadAll(node: EdgeNode): void {
  for (const { source } of node.supervisors)
    node.reload(source.name).catch(({ message }: Error) => node.log.error({ reason: message }, "cannot reload"));
}

function reportLoss(error: unknown): void {
  if (!(error instanceof LossError)) throw error;
  writeStandardError(`pretick: ${printable(error.message)}\n`);
  process.exitCode = EXIT.failedCheck;
}
