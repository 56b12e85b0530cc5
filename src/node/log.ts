import { destination, type Logger, pino, stdTimeFunctions } from "pino";

export type { Logger };

export type LogLevel = "debug" | "info" | "warn" | "error" | "silent";

/** One JSON object a line, on standard error, which leaves standard output to results. */
export function createLogger(level: LogLevel = "info"): Logger {
  return pino(
    { level, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } },
    // A full disk must not end the process. The last lines wait for room.
    destination({ fd: 2, sync: true, maxLength: 1 << 20 }).on("error", () => {}),
  );
}
