// A pipeline's own thread. It touches no file, socket or lock but its feed's, and loads no model:
// it adopts those that the main thread has loaded.
import { parentPort, workerData } from "node:worker_threads";
import { PretickError } from "../../base/errors.ts";
import { featureMaker } from "../../market/pipeline/load.ts";
import { describeUserError } from "../user-error.ts";
import { pinThread } from "./affinity.ts";
import { importModule, isFeedModule, openFeed, type Pacer } from "./feeds.ts";
import { Mailbox } from "./mailbox.ts";
import type { HotData, Notice } from "./protocol.ts";
import { TickRing } from "./ring.ts";
import { SwappableScorer } from "./swappable-scorer.ts";
import { TimedPipeline } from "./timed-pipeline.ts";

const { source, options, ...shared }: HotData = workerData;
const ring = new TickRing(shared.ring);
const mailbox = new Mailbox(shared.mailbox);
const scorer = new SwappableScorer(ring, mailbox);
const feedModule = options.feed?.find((path) => isFeedModule(path));
const tell = (notice: Notice): void => parentPort?.postMessage(notice);

/** Between two ticks, so that each signal that the handler has seen is in the ring. */
function exitIfAsked(): void {
  if (mailbox.isStopping) process.exit();
}

function sleep(millis: number): void {
  exitIfAsked();
  mailbox.sleep(millis);
  if (mailbox.isFull) scorer.prepare();
}

const pacer: Pacer = { sleep, isAhead: () => ring.isFull(), onLive: () => tell({ kind: "live" }) };

/** What is not the user's fault is thrown on, and ends the thread as a bug. */
function fail(thrown: unknown): void {
  const modules = [options.handler, feedModule, ...source.config.plugins];
  const message =
    thrown instanceof PretickError
      ? thrown.message
      : (describeUserError(thrown, modules.filter(Boolean).join(" or ") || undefined) ??
        (thrown instanceof Error && "syscall" in thrown ? thrown.message : undefined));
  if (message === undefined) {
    process.off("uncaughtException", fail).off("unhandledRejection", fail);
    throw thrown;
  }
  tell({ kind: "fault", message });
  process.exit();
}

/** The promises of an asynchronous handler that have not settled. */
const handling = new Set<Promise<unknown>>();

async function loadHandler(path: string): Promise<(pipeline: TimedPipeline) => void> {
  const { default: handler } = await importModule<{ default(signal: TimedPipeline): unknown }>(path, "a function");
  return (pipeline) => {
    try {
      const result = handler(pipeline);
      if (!(result instanceof Promise)) return;
      handling.add(result);
      result.then(() => handling.delete(result), fail);
    } catch (thrown) {
      pipeline.record();
      // It ends the thread here, since a feed module could catch the error and carry on.
      fail(new PretickError(describeUserError(thrown, path) ?? `${path} threw ${String(thrown)}`));
    }
  };
}

async function run(): Promise<void> {
  if (options.cpu !== undefined) pinThread(options.cpu);
  const pipeline = new TimedPipeline((await featureMaker(source))(), scorer, source.config, ring);
  const feed = await openFeed(source.config, options, pacer, ({ message }) => tell({ kind: "warning", message }));
  const handler = options.handler && (await loadHandler(options.handler));

  // The node sends a message only when no tick has come to fetch its command.
  parentPort?.on("message", () => {
    exitIfAsked();
    scorer.prepare();
  });
  // So that the first swap does not wait for this to be compiled. There is no model yet to notice.
  for (let i = 0; i < 32; i++) ring.tickAt(0).replayTo(scorer);
  tell({ kind: "ready" });
  while (!scorer.started) sleep(1000);
  await pipeline.run(
    feed,
    () => {
      if (handler) handler(pipeline);
      pipeline.record();
      exitIfAsked();
    },
    // The ticks of a recording are read in large pieces, but did not arrive together.
    { coalesce: options.coalesce && (feedModule !== undefined || !options.feed?.length) },
  );
  await Promise.all(handling);
  tell({ kind: "ended" });
}

// A module's timers and sockets throw outside `run`.
process.on("uncaughtException", fail).on("unhandledRejection", fail);
await run().catch(fail);
