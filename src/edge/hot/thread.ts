// A pipeline's own thread. It touches no file, socket or lock but its feeds'. It compiles nothing, and loads no model,
// but adopts those that the main thread has loaded.
import { parentPort, workerData } from "node:worker_threads";
import { PretickError } from "../../base/errors.ts";
import type { Feed } from "../../market/market.ts";
import { keepSparseBlocksMapped } from "../../runtime/native/memory.ts";
import { SignalWriter } from "../shm/signal-writer.ts";
import { describeUserError } from "../user-error.ts";
import { pinThread } from "./affinity.ts";
import { importModule, isFeedModule, isFeedRing, openFeeds, type Pacer } from "./feeds.ts";
import { Poller } from "./poller.ts";
import type { HotData, Notice } from "./protocol.ts";
import { Scheduler } from "./scheduler.ts";
import type { SymbolRunner } from "./symbol-runner.ts";
import type { TimedPipeline } from "./timed-pipeline.ts";

const data: HotData = workerData;
const { source, options } = data;
const feedModule = options.feed?.find((path) => isFeedModule(path));
const tell = (notice: Notice): void => parentPort?.postMessage(notice);

/** Undefined for what is not the user's fault. */
function causeOf(thrown: unknown): string | undefined {
  if (thrown instanceof PretickError) return thrown.message;
  const modules = [options.handler, feedModule, ...source.config.plugins];
  return (
    describeUserError(thrown, modules.filter(Boolean).join(" or ") || undefined) ??
    (thrown instanceof Error && "syscall" in thrown ? thrown.message : undefined)
  );
}

/** What is not the user's fault is thrown on, and ends the thread as a bug. */
function fail(thrown: unknown): void {
  const message = causeOf(thrown);
  if (message === undefined) {
    process.off("uncaughtException", fail).off("unhandledRejection", fail);
    throw thrown;
  }
  tell({ kind: "fault", message });
  process.exit();
}

/** The promises of an asynchronous handler that have not settled. */
const handling = new Set<Promise<unknown>>();

async function loadHandler(path: string): Promise<(runner: SymbolRunner) => void> {
  const { default: handler } = await importModule<{ default(signal: TimedPipeline): unknown }>(path, "a function");
  return (runner) => {
    try {
      const result = handler(runner.serving);
      if (!(result instanceof Promise)) return;
      handling.add(result);
      result.then(() => handling.delete(result), fail);
    } catch (thrown) {
      runner.record();
      // It ends the thread here, since a feed module could catch the error and carry on.
      fail(new PretickError(describeUserError(thrown, path) ?? `${path} threw ${String(thrown)}`));
    }
  };
}

/** Of a pipeline's `symbols`, one that fails leaves the others alone. */
async function play(feed: Feed, runner: SymbolRunner): Promise<void> {
  if (!source.config.symbols) return feed(runner.market, runner.onTick);
  let message: string | undefined;
  // A module's timers may go on after it has failed.
  const onTick = (): void => (message === undefined ? runner.onTick() : runner.market.events.clear());
  try {
    await feed(runner.market, onTick);
  } catch (thrown) {
    message = causeOf(thrown);
    if (message === undefined) throw thrown;
  }
  tell({ kind: "stopped", symbol: runner.index, message });
}

async function run(): Promise<void> {
  if (options.cpu !== undefined) pinThread(options.cpu);
  if (source.config.symbols) keepSparseBlocksMapped();
  let isLive = false;
  let hasTicked = false;
  let idleAtStart = 0;
  let awaitsPolling = options.cpu !== undefined;
  let onStart = (): void => {};
  const started = new Promise<void>((resolve) => {
    onStart = resolve;
  });
  // Symbols are dealt out in turn, so a thread's first is also its own number.
  const signalWriter = options.lanes && new SignalWriter(options.lanes, data.symbols[0]);
  const scheduler = new Scheduler(data, {
    tell,
    onStart,
    describe: (error) => causeOf(error) ?? String(error),
    onAnswer(runner) {
      if (signalWriter) signalWriter.write(runner);
      if (handler) handler(runner);
      runner.record();
      exitIfAsked();
      if (!hasTicked || awaitsPolling) adaptToFeed();
      // One message can then make more rows than the ring holds.
      while (!isLive && runner.market.rowInterval !== undefined && pacer.isAhead()) pacer.sleep(1);
    },
  });
  const recording =
    options.recording && new (await import("../recording/symbol-recorder.ts")).ThreadRecorder(options.recording);
  const { mailbox, ring } = scheduler;
  const poller = options.cpu === undefined ? undefined : new Poller(scheduler);
  /** Between two ticks, so that each signal that the handler has seen is in the ring. */
  const exitIfAsked = (): void => {
    if (mailbox.isStopping) process.exit();
  };
  const attend = (): void => {
    exitIfAsked();
    scheduler.attend();
  };
  const prepareInSlices = (): void => {
    scheduler.preparesAtOnce = false;
  };
  const adaptToFeed = (): void => {
    if (!hasTicked) setImmediate(prepareInSlices);
    hasTicked = true;
    // Not before the thread has slept once, since that is how a module's feeds are known to be live.
    if (!awaitsPolling || !isLive || (feedModule && performance.nodeTiming.idleTime === idleAtStart)) return;
    awaitsPolling = false;
    poller?.start(attend);
  };
  const pacer: Pacer = {
    sleep(millis) {
      exitIfAsked();
      if (scheduler.idleStep()) return;
      if (poller) poller.warm();
      else mailbox.sleep(millis);
    },
    isAhead: () => ring.isFull() || recording?.isAhead === true,
    onLive() {
      if (!isLive) tell({ kind: "live" });
      isLive = true;
    },
  };
  // The node sends a message only when no tick has come to fetch its command.
  parentPort?.on("message", attend);
  const feeds = await openFeeds(data, pacer, ({ message }) => tell({ kind: "warning", message }));
  const handler = options.handler ? await loadHandler(options.handler) : undefined;
  tell({ kind: "ready" });
  await started;

  const { runners } = scheduler;
  for (const runner of runners)
    runner.recorder = recording?.of(runner, !options.feed?.length && options.synthetic === undefined);
  // Many symbols would take far more memory than they use.
  if (!source.config.symbols) runners[0].serving.touchMemory();
  // The ticks of a recording are read in large pieces, but did not arrive together.
  scheduler.coalesces =
    options.coalesce === true && (feedModule !== undefined || !options.feed?.length || isFeedRing(options.feed[0]));
  // A module that waits in a loop of its own never lets the event loop turn.
  scheduler.preparesAtOnce = feedModule !== undefined;
  idleAtStart = performance.nodeTiming.idleTime;
  await Promise.all(runners.map((runner, i) => play(feeds[i], runner)));
  poller?.stop();
  await Promise.all(handling);
  tell({ kind: "ended" });
}

// A module's timers and sockets throw outside `run`.
process.on("uncaughtException", fail).on("unhandledRejection", fail);
await run().catch(fail);
