import { type Logger, pino, stdTimeFunctions } from "pino";
import { writeIfRoom } from "./descriptor.ts";

export type { Logger };

export type LogLevel = "debug" | "info" | "warn" | "error" | "silent";

const MOST_WAITING_BYTES = 1 << 20;
const RETRY_MILLIS = 50;

let waiting = Buffer.alloc(0);
let retry: NodeJS.Timeout | undefined;

function writeWaiting(): void {
  clearTimeout(retry);
  try {
    for (let count = 1; count > 0 && waiting.length > 0; waiting = waiting.subarray(count))
      count = writeIfRoom(2, waiting);
  } catch {
    // There is nowhere left to say so.
  }
  if (waiting.length > 0) retry = setTimeout(writeWaiting, RETRY_MILLIS).unref();
}

/** Neither a full disk nor a stalled reader may stop the process, so the text waits for room. */
export function writeStandardError(text: string): void {
  if (waiting.length < MOST_WAITING_BYTES) waiting = Buffer.concat([waiting, Buffer.from(text)]);
  writeWaiting();
}

/** One JSON object a line, on standard error, which leaves standard output to results. */
export function createLogger(level: LogLevel = "info"): Logger {
  return pino(
    { level, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } },
    { write: writeStandardError },
  );
}
