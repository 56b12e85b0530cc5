import { Appender } from "./appender.ts";
import type { Logger } from "./log.ts";

/** An append-only file of JSON lines: which release answered from which tick on, who released it, and what was refused. */
export class AuditRecord {
  readonly #file: Appender;
  readonly #log: Logger;
  readonly #run = new Date().toISOString();

  constructor(path: string, log: Logger) {
    this.#file = new Appender(path, true, ({ message }) => log.error({ reason: message }, "cannot write the record"));
    this.#log = log;
  }

  add(pipeline: string, event: string, details: object): void {
    const entry = { pipeline, event, ...details };
    this.#log.info(entry, event);
    this.#file.add(JSON.stringify({ format: 1, time: new Date().toISOString(), run: this.#run, ...entry }));
  }

  /** Resolves to whether all entries are on disk. */
  flush(): Promise<boolean> {
    return this.#file.flush();
  }
}
