import { appendFile, open } from "node:fs/promises";
import type { Logger } from "./log.ts";

/** An append-only file of JSON lines: which release answered from which tick on, who released it, and what was refused. */
export class AuditRecord {
  readonly #path: string;
  readonly #log: Logger;
  readonly #run = new Date().toISOString();
  /** What a full disk has kept out so far. */
  #unwritten = "";
  #writing: Promise<boolean> = Promise.resolve(true);

  constructor(path: string, log: Logger) {
    this.#path = path;
    this.#log = log;
  }

  /** Resolves to whether the entry is on disk. If not, it goes with the next. */
  add(pipeline: string, event: string, details: object): Promise<boolean> {
    const entry = { pipeline, event, ...details };
    this.#log.info(entry, event);
    const line = JSON.stringify({ format: 1, time: new Date().toISOString(), run: this.#run, ...entry });
    this.#writing = this.#writing.then(() => this.#write(`${line}\n`));
    return this.#writing;
  }

  async flush(): Promise<void> {
    await this.#writing;
    if (this.#unwritten) await this.#write("");
  }

  async #write(text: string): Promise<boolean> {
    this.#unwritten += text;
    try {
      const opening = (await this.#endsMidLine()) ? "\n" : "";
      await appendFile(this.#path, opening + this.#unwritten, { flush: true });
      this.#unwritten = "";
      return true;
    } catch (error) {
      this.#log.error({ reason: (error as Error).message }, "cannot write the record");
      return false;
    }
  }

  /** As a crash or a full disk can leave it. */
  async #endsMidLine(): Promise<boolean> {
    const file = await open(this.#path, "a+", 0o600);
    try {
      const { size } = await file.stat();
      return size > 0 && (await file.read(Buffer.alloc(1), 0, 1, size - 1)).buffer.toString() !== "\n";
    } finally {
      await file.close();
    }
  }
}
