// A pipeline's own thread. Once it has its features, it touches no file, socket or lock but its feed's. It loads no
// model, but adopts those that the main thread has loaded.
import { parentPort, workerData } from "node:worker_threads";
import { PretickError } from "../../base/errors.ts";
import { loadFeatures } from "../../market/pipeline/load.ts";
import type { LoadedFeatures } from "../../market/pipeline/pipeline.ts";
import { describeUserError } from "../user-error.ts";
import { pinThread } from "./affinity.ts";
import { importModule, isFeedModule, openFeed, type Pacer } from "./feeds.ts";
import { Mailbox } from "./mailbox.ts";
import { Poller } from "./poller.ts";
import type { HotData, Notice } from "./protocol.ts";
import { TickRing } from "./ring.ts";
import { TimedPipeline } from "./timed-pipeline.ts";
import { Warmer } from "./warmer.ts";

const { source, options, ...shared }: HotData = workerData;
const ring = new TickRing(shared.ring);
const mailbox = new Mailbox(shared.mailbox);
const feedModule = options.feed?.find((path) => isFeedModule(path));
const tell = (notice: Notice): void => parentPort?.postMessage(notice);

/** Between two ticks, so that each signal that the handler has seen is in the ring. */
function exitIfAsked(): void {
  if (mailbox.isStopping) process.exit();
}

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

/** Native code takes a C compiler and, unless it is in the cache, room on a disk. A node must start without either. */
async function compileFeatures(): Promise<LoadedFeatures> {
  try {
    return await loadFeatures(source, { backend: "native" });
  } catch (error) {
    // A mistake in the pipeline is thrown again here.
    const features = await loadFeatures(source, { backend: "wasm" });
    tell({ kind: "slowed", message: (error as Error).message });
    return features;
  }
}

async function run(): Promise<void> {
  // Before the thread takes its CPU, which the C compiler would inherit.
  const features = await compileFeatures();
  if (options.cpu !== undefined) pinThread(options.cpu);
  const pipeline = new TimedPipeline(features, source.config, ring, mailbox);
  const poller = options.cpu === undefined ? undefined : new Poller(pipeline, Warmer.for(features, source.config));
  const attend = (): void => {
    exitIfAsked();
    if (mailbox.isFull) pipeline.attend();
  };
  let isLive = false;
  const pacer: Pacer = {
    sleep(millis) {
      exitIfAsked();
      if (!pipeline.prepareStep()) {
        if (poller && pipeline.swaps.started) poller.warm();
        else mailbox.sleep(millis);
      }
      attend();
    },
    isAhead: () => ring.isFull(),
    onLive() {
      isLive = true;
      tell({ kind: "live" });
    },
  };
  const feed = await openFeed(source.config, options, pacer, ({ message }) => tell({ kind: "warning", message }));
  const handler = options.handler && (await loadHandler(options.handler));
  const samplesByClock = pipeline.market.rowInterval !== undefined;

  // The node sends a message only when no tick has come to fetch its command.
  parentPort?.on("message", attend);
  // So that the first swap does not wait for this to be compiled.
  for (let i = 0; i < 32; i++) ring.tickAt(0);
  tell({ kind: "ready" });
  while (!pipeline.swaps.started) pacer.sleep(1000);
  // A module that waits in a loop of its own never lets the event loop turn.
  pipeline.preparesAtOnce = feedModule !== undefined;
  const idleAtStart = performance.nodeTiming.idleTime;
  let hasTicked = false;
  let awaitsPolling = poller !== undefined;
  const prepareInSlices = (): void => {
    pipeline.preparesAtOnce = false;
  };
  const adaptToFeed = (): void => {
    if (!hasTicked) setImmediate(prepareInSlices);
    hasTicked = true;
    // Not before the thread has slept once, since that is how a module's feeds are known to be live.
    if (!awaitsPolling || !isLive || (feedModule && performance.nodeTiming.idleTime === idleAtStart)) return;
    awaitsPolling = false;
    poller?.start(attend);
  };
  await pipeline.run(
    feed,
    () => {
      if (handler) handler(pipeline);
      pipeline.record();
      exitIfAsked();
      adaptToFeed();
      // One message can then make more rows than the ring holds.
      while (samplesByClock && !isLive && pacer.isAhead()) pacer.sleep(1);
    },
    // The ticks of a recording are read in large pieces, but did not arrive together.
    { coalesce: options.coalesce && (feedModule !== undefined || !options.feed?.length) },
  );
  poller?.stop();
  await Promise.all(handling);
  tell({ kind: "ended" });
}

// A module's timers and sockets throw outside `run`.
process.on("uncaughtException", fail).on("unhandledRejection", fail);
await run().catch(fail);
