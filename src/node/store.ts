import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { open, readdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { readJson } from "../base/json-file.ts";
import { reading, replaceFile } from "../runtime/files.ts";
import { type FileRef, HASH, requireIntact, VOUCHED } from "./release/release.ts";

/** Whole or not at all, private, and still there after a power cut. */
export async function writeDurably(path: string, content: string | Uint8Array): Promise<void> {
  await replaceFile(path, (draft) => writeFile(draft, content, { flag: "wx", flush: true, mode: 0o600 }));
  const folder = await open(dirname(path));
  await folder.sync().finally(() => folder.close());
}

export const REFUSAL = z.object({ attempt: z.int(), verdict: z.enum(["fail", "declined"]), reason: z.string() });
export type Refusal = z.infer<typeof REFUSAL>;

const STATE = z.object({
  format: z.literal(1, "this Pretick reads a node's state of format 1: upgrade it"),
  /** The last good release, then the one before it. */
  good: z.array(VOUCHED).default([]),
  /** The hash of the pipeline's own model and settings, when they were last built. */
  own: HASH.optional(),
  /** The release that is live on trial, and how often the node has started it. */
  trial: z.object({ attempt: z.int(), starts: z.int() }).optional(),
  refused: z.array(REFUSAL).default([]),
  /** Of the newest order from the fleet. */
  serial: z.int().default(0),
});
export type State = z.infer<typeof STATE>;

/** What a node keeps of one pipeline: a state, and files under their hashes. Starting from it needs no write. */
export class Store {
  state: State;
  readonly #folder: string;
  #writing: Promise<unknown> = Promise.resolve();

  constructor(folder: string) {
    mkdirSync(join(folder, "files"), { recursive: true, mode: 0o700 });
    this.#folder = folder;
    this.state = existsSync(this.#statePath) ? readJson(STATE, this.#statePath) : STATE.parse({ format: 1 });
  }

  /** The change holds in memory even if it cannot be written. */
  update(change: Partial<State>): Promise<void> {
    this.state = { ...this.state, ...change };
    const written = this.#writing.then(() => writeDurably(this.#statePath, JSON.stringify(this.state, null, 2)));
    this.#writing = written.catch(() => {});
    return written;
  }

  read(file: FileRef): Uint8Array {
    const path = this.#pathOf(file.hash);
    return requireIntact(
      file,
      reading(path, () => readFileSync(path)),
    );
  }

  write(file: FileRef, bytes: Uint8Array): Promise<void> {
    return writeDurably(this.#pathOf(file.hash), requireIntact(file, bytes));
  }

  /** Removes the files that no good release needs, and what a crash left half written. */
  async sweep(): Promise<void> {
    const needed = this.state.good.flatMap(({ release }) => [release.bundle.hash, release.checks.hash]);
    for (const name of await readdir(this.#pathOf(""))) if (!needed.includes(name)) await rm(this.#pathOf(name));
  }

  get #statePath(): string {
    return join(this.#folder, "state.json");
  }

  #pathOf(hash: string): string {
    return join(this.#folder, "files", hash);
  }
}
