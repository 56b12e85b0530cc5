import type { Logger } from "../service/log.ts";
import { Appender } from "./appender.ts";

const MOST_WAITING = 1 << 18;

/** An append-only file of JSON lines: which release answered from which tick on, who released it, and what was refused. */
export class AuditRecord {
  readonly #file: Appender;
  readonly #log: Logger;
  readonly #run = new Date().toISOString();
  #dropped = 0;

  constructor(path: string, log: Logger) {
    this.#file = new Appender(path, true, ({ message }) => log.error({ reason: message }, "cannot write the record"));
    this.#log = log;
  }

  /** Why the file does not hold all that it should. */
  get fault(): string | undefined {
    if (this.#dropped > 0) return `the record lacks ${this.#dropped} entries, for which there was no room`;
    return this.#file.fault && `the record cannot be written: ${this.#file.fault.message}`;
  }

  add(pipeline: string, event: string, details: object): void {
    const entry = { pipeline, event, ...details };
    // Hundreds of symbols change their release at once.
    const usual = event === "digests" || ("symbol" in details && details.symbol !== undefined) ? "debug" : "info";
    const level = event === "drift" ? "warn" : event === "steady" ? "info" : usual;
    this.#log[["lost", "failed", "stopped", "recording-hole", "recording-stopped"].includes(event) ? "error" : level](
      entry,
      event,
    );
    if (this.#file.waiting >= MOST_WAITING) this.#dropped++;
    else this.#file.add(JSON.stringify({ format: 1, time: new Date().toISOString(), run: this.#run, ...entry }));
  }

  /** Resolves to whether all entries are on disk. */
  flush(): Promise<boolean> {
    return this.#file.flush();
  }

  async close(): Promise<void> {
    await this.flush();
    await this.#file.close();
  }
}
