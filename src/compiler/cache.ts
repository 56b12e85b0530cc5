import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, rm, stat, utimes, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { crc32 } from "node:zlib";
import { replaceFile } from "../runtime/files.ts";

const MAX_BYTES = 2 ** 30;
const CHECKSUM_BYTES = 4;

/** Another process may be about to load an entry that it has just used, or still be writing one. */
const GRACE_MS = 60_000;

/** The folder may be one of the user's own, so nothing with another kind of name is ever removed. */
const ENTRY_NAME = /^pretick-[0-9a-f]{64}\./;

export function digest(...parts: readonly (string | Uint8Array)[]): string {
  const hash = createHash("sha256");
  for (const part of parts) hash.update(`${part.length}:`).update(part);
  return hash.digest("hex");
}

export const entryName = (key: string, kind: string): string => `pretick-${key}.${kind}`;

function defaultFolder(): string {
  return process.env.PRETICK_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "pretick");
}

function checksum(name: string, content: Uint8Array): Buffer {
  const bytes = Buffer.alloc(CHECKSUM_BYTES);
  bytes.writeUInt32LE(crc32(content, crc32(name)));
  return bytes;
}

/** A folder of files that appear whole or not at all, and are checked when read. A cache that fails only misses. */
export class Cache {
  readonly #folder: string;
  readonly #maxBytes: number;

  private constructor(folder: string, maxBytes: number) {
    this.#folder = folder;
    this.#maxBytes = maxBytes;
  }

  /** Undefined where there is to be no cache, or can be none. */
  static async open(choice: string | boolean = true, maxBytes = MAX_BYTES): Promise<Cache | undefined> {
    if (choice === false) return undefined;
    try {
      const folder = resolve(choice === true ? defaultFolder() : choice);
      await mkdir(folder, { recursive: true, mode: 0o700 });
      const { uid, mode } = await stat(folder);
      // Whoever can write here can make us run their code.
      if (uid !== process.getuid?.() || mode & 0o022) throw new Error(`other users can write to ${folder}`);
      return new Cache(folder, maxBytes);
    } catch (error) {
      process.emitWarning(`compiling without a cache: ${(error as Error).message}`, "PretickWarning");
      return undefined;
    }
  }

  pathOf(name: string): string {
    return join(this.#folder, name);
  }

  /** Undefined for an entry that is missing or damaged. */
  async read(name: string): Promise<Uint8Array | undefined> {
    const now = new Date();
    await utimes(this.pathOf(name), now, now).catch(() => {});
    const file = await readFile(this.pathOf(name)).catch(() => Buffer.alloc(0));
    const content = file.subarray(0, -CHECKSUM_BYTES);
    return checksum(name, content).equals(file.subarray(content.length)) ? content : undefined;
  }

  /** Tells whether the entry was stored. */
  async write(name: string, content: Uint8Array): Promise<boolean> {
    try {
      const parts = [content, checksum(name, content)];
      await replaceFile(this.pathOf(name), (draft) => writeFile(draft, parts, { mode: 0o600 }));
      await this.#evict();
      return true;
    } catch {
      return false;
    }
  }

  /** Removes what was used longest ago, the drafts of killed processes included. */
  async #evict(): Promise<void> {
    const paths = (await readdir(this.#folder))
      .filter((name) => ENTRY_NAME.test(name))
      .map((name) => this.pathOf(name));
    const found = await Promise.allSettled(paths.map(async (path) => ({ path, ...(await stat(path)) })));
    const entries = found.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
    let bytes = 0;
    for (const { path, size, mtimeMs } of entries.sort((a, b) => b.mtimeMs - a.mtimeMs)) {
      bytes += size;
      if (bytes > this.#maxBytes && Date.now() - mtimeMs > GRACE_MS) await rm(path, { force: true });
    }
  }
}
