// A pipeline's own thread. It touches no file, socket or lock but its feed's, and loads no model: it borrows them.
import { parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { PretickError } from "../../base/errors.ts";
import { featureMaker } from "../../market/pipeline/load.ts";
import { importDefault, openFeed } from "./feeds.ts";
import { type Command, type HotData, type Notice, WORD } from "./protocol.ts";
import { Ring } from "./ring.ts";
import { Switchboard } from "./switchboard.ts";
import { TimedPipeline } from "./timed.ts";

const { source, options, commands, words, ...shared }: HotData = workerData;
const ring = new Ring(shared.ring);
const board = new Switchboard(ring, words);
const tell = (notice: Notice): void => parentPort?.postMessage(notice);
let handled = 0;
let start = (): void => {};

function obey(command: Command): void {
  if (command === "start") start();
  else if (command === "withdraw") board.withdraw();
  else board.expect(command === "cancel" ? undefined : command);
  Atomics.store(words, WORD.handled, ++handled);
}

/** A busy feed never returns to the event loop, so commands are fetched between its ticks too. */
function poll(): void {
  while (words[WORD.sent] > handled) {
    const received = receiveMessageOnPort(commands);
    if (!received) return;
    obey(received.message);
  }
}

function sleep(millis: number): void {
  Atomics.wait(words, WORD.sent, handled, millis);
  if (words[WORD.sent] <= handled) return;
  poll();
  board.prepare();
}

async function run(): Promise<void> {
  const pipeline = new TimedPipeline((await featureMaker(source))(), board, source.config, ring);
  const warn = ({ message }: Error): void => tell({ kind: "warning", message });
  const feed = await openFeed(source.config, options, { sleep, isAhead: () => ring.isFull() }, warn);
  const handler =
    options.handler && (await importDefault<(signal: TimedPipeline) => void>(options.handler, "a function"));

  await new Promise<void>((resolve) => {
    start = resolve;
    commands.on("message", (command: Command) => {
      obey(command);
      board.prepare();
    });
    tell({ kind: "ready" });
  });
  await pipeline.run(
    feed,
    () => {
      if (handler) handler(pipeline);
      pipeline.record();
      poll();
    },
    { coalesce: options.coalesce },
  );
  tell({ kind: "ended" });
}

await run().catch((error: Error) => {
  if (!(error instanceof PretickError || "syscall" in error)) throw error;
  tell({ kind: "fault", message: error.message });
});
