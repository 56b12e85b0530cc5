// A pipeline's own thread. It touches no file, socket or lock but its feed's, and loads no model: it borrows them.
import { parentPort, workerData } from "node:worker_threads";
import { PretickError } from "../../base/errors.ts";
import { featureMaker } from "../../market/pipeline/load.ts";
import { moveTo } from "./affinity.ts";
import { importDefault, openFeed } from "./feeds.ts";
import { Mailbox } from "./mailbox.ts";
import type { HotData, Notice } from "./protocol.ts";
import { Ring } from "./ring.ts";
import { Switchboard } from "./switchboard.ts";
import { TimedPipeline } from "./timed.ts";

const { source, options, ...shared }: HotData = workerData;
const [ring, mailbox] = [new Ring(shared.ring), new Mailbox(shared.mailbox)];
const board = new Switchboard(ring, mailbox);
const tell = (notice: Notice): void => parentPort?.postMessage(notice);

function sleep(millis: number): void {
  mailbox.sleep(millis);
  if (mailbox.isFull) board.prepare();
}

async function run(): Promise<void> {
  if (options.cpu !== undefined) moveTo(options.cpu);
  const pipeline = new TimedPipeline((await featureMaker(source))(), board, source.config, ring);
  const warn = ({ message }: Error): void => tell({ kind: "warning", message });
  const feed = await openFeed(source.config, options, { sleep, isAhead: () => ring.isFull() }, warn);
  const handler =
    options.handler && (await importDefault<(signal: TimedPipeline) => void>(options.handler, "a function"));

  // The node sends a message only when no tick has come to fetch its command.
  parentPort?.on("message", () => board.prepare());
  // So that the first swap does not wait for this to be compiled. There is no model yet to notice.
  for (let i = 0; i < 32; i++) ring.tickAt(0).replayTo(board);
  tell({ kind: "ready" });
  while (!board.started) sleep(Infinity);
  await pipeline.run(
    feed,
    () => {
      if (handler) handler(pipeline);
      pipeline.record();
    },
    { coalesce: options.coalesce },
  );
  tell({ kind: "ended" });
}

await run().catch((error: Error) => {
  if (!(error instanceof PretickError || "syscall" in error)) throw error;
  tell({ kind: "fault", message: error.message });
});
