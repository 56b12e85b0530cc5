// Keeps release files in a bucket, in chunks under their hash.
import { PretickError } from "../../base/errors.ts";
import { range, unique } from "../../base/lists.ts";
import { type FileRef, requireIntact, shortId } from "../../edge/internal.ts";
import type { Bucket } from "./bucket.ts";
import { isFull } from "./failures.ts";

/** Half of what a broker takes in one message by default. */
const CHUNK_BYTES = 1 << 19;
/** A file is uploaded before the order that names it is written. */
const UNNAMED_MILLIS = 10 * 60_000;
const HASH = /[0-9a-f]{64}/g;

const chunksOf = (size: number): number[] => range(Math.ceil(size / CHUNK_BYTES));

export class FileStore {
  readonly #files: Bucket;
  readonly #state: Bucket;

  /** A file is kept for as long as any value in `state` has its hash. */
  constructor(files: Bucket, state: Bucket) {
    this.#files = files;
    this.#state = state;
  }

  async upload({ hash }: FileRef, bytes: Uint8Array): Promise<void> {
    for (const i of chunksOf(bytes.length)) {
      const put = () => this.#files.put(`${hash}.${i}`, bytes.subarray(i * CHUNK_BYTES, (i + 1) * CHUNK_BYTES));
      if (await fits(put)) continue;
      await this.#dropUnnamed();
      if (await fits(put)) continue;
      throw new PretickError(
        `the broker has no room for ${bytes.length} more bytes in ${this.#files.name}, and all that it holds is recent or can be rolled back to: give a larger --bucket-size, or the account or the server more storage`,
      );
    }
  }

  async download(file: FileRef): Promise<Uint8Array> {
    const chunks: Uint8Array[] = [];
    for (const i of chunksOf(file.size)) {
      const entry = await this.#files.get(`${file.hash}.${i}`);
      if (!entry) throw new PretickError(`the broker does not have the file ${shortId(file.hash)}`);
      chunks.push(entry.value);
    }
    return requireIntact(file, Buffer.concat(chunks, file.size));
  }

  async #dropUnnamed(): Promise<void> {
    // What somebody uploads again from here on is not dropped.
    const revision = await this.#files.lastRevision();
    const named = new Set<string>();
    for (const key of await this.#state.keys(">")) {
      const entry = await this.#state.get(key);
      for (const hash of new TextDecoder().decode(entry?.value).match(HASH) ?? []) named.add(hash);
    }
    for (const hash of unique((await this.#files.keys(">")).map((key) => key.split(".")[0]))) {
      if (named.has(hash)) continue;
      const first = await this.#files.get(`${hash}.0`);
      if (!first || Date.now() - first.written.getTime() > UNNAMED_MILLIS)
        await this.#files.purge(`${hash}.*`, revision);
    }
  }
}

const fits = (put: () => Promise<void>): Promise<boolean> =>
  put().then(
    () => true,
    (error: Error) => (isFull(error.cause) ? false : Promise.reject(error)),
  );
