// The thread that compresses and writes all of a node's recordings.
import { parentPort } from "node:worker_threads";
import { RecordingWriter, type WriterOrder } from "./writer.ts";

/** A feed that can wait gets half a ring further in this time, at most. */
const STEP_MILLIS = 10;

export interface WriterNotice {
  readonly pipeline: string;
  /** It has begun this file. */
  readonly part: number;
}

const writers: RecordingWriter[] = [];
const timer = setInterval(() => {
  for (const writer of writers) writer.step();
}, STEP_MILLIS);

// An error, such as that of a full disk, ends the thread, and the node hears of it.
parentPort?.on("message", (order: WriterOrder | "close") => {
  if (order === "close") {
    clearInterval(timer);
    for (const writer of writers) writer.close();
    process.exit();
  }
  const { pipeline } = order.header;
  writers.push(
    new RecordingWriter(order, (part) => parentPort?.postMessage({ pipeline, part } satisfies WriterNotice)),
  );
});
