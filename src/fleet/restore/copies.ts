import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { parseJson, readJson } from "../../base/json-file.ts";
import { type FileRef, HashedFiles } from "../../edge/internal.ts";
import { writeDurably } from "../../service/durable-file.ts";
import { filesOf } from "../releases.ts";
import { releaseIn } from "../rollout/history.ts";
import { ORDER, orderKey } from "../rollout/order.ts";
import type { Keyring } from "../trust/keyring.ts";
import { SIGNED, type Signed } from "../trust/keys.ts";

/** The signed statements that the broker stores for a pipeline: their keys there, and a number that grows with each change. */
export const STATEMENTS = {
  order: {
    keyOf: orderKey,
    version: z
      .object({ pipeline: z.string(), serial: z.number() })
      .transform(({ pipeline, serial }) => ({ pipeline, number: serial })),
  },
  round: {
    keyOf: (pipeline: string): string => `rounds.${pipeline}`,
    version: z
      .object({
        pipeline: z.string(),
        rounds: z.array(z.object({ number: z.int(), ended: z.number().optional() })).min(1),
      })
      .transform(({ pipeline, rounds: [last] }) => ({ pipeline, number: 2 * last.number + (last.ended ? 1 : 0) })),
  },
};
export type StatementKind = keyof typeof STATEMENTS;

/** Undefined in place of a refusal. */
function unlessRefused<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof PretickError) return undefined;
    throw error;
  }
}

/**
 * What a node or a controller holds of one pipeline: the newest signed statements that it has seen, and release files.
 * Without a folder, it has only the statements, in memory.
 */
export class Copies {
  readonly pipeline: string;
  readonly files: HashedFiles | undefined;
  readonly #keyring: Keyring;
  readonly #folder: string | undefined;
  readonly #held = new Map<StatementKind, Signed>();
  #writing: Promise<unknown> = Promise.resolve();

  constructor(pipeline: string, keyring: Keyring, folder?: string) {
    this.pipeline = pipeline;
    this.files = folder === undefined ? undefined : new HashedFiles(join(folder, "files"));
    this.#keyring = keyring;
    this.#folder = folder;
  }

  /** Whether that is the very statement that it holds. This is cheap enough for every read of the broker. */
  holds(kind: StatementKind, { signature, text }: Signed): boolean {
    const held = this.#held.get(kind);
    return held?.signature === signature && held.text === text;
  }

  /** Of those that are still trusted. It looks in the folder again, since several commands may share one. */
  newest(kind: StatementKind): Signed | undefined {
    const path = this.#folder && join(this.#folder, `${kind}.json`);
    const saved = path && existsSync(path) ? unlessRefused(() => readJson(SIGNED, path)) : undefined;
    const [one, other] = [this.#held.get(kind), saved].filter((signed) => signed && this.trusts(kind, signed));
    return other && one && this.isNewer(kind, other, one) ? other : one;
  }

  trusts(kind: StatementKind, signed: Signed): boolean {
    return this.#versionOf(kind, signed) !== undefined && this.#keyring.accepts(kind, signed);
  }

  /** By what they say, whoever signed them. False if either cannot be read, as it may be of a later Pretick. */
  isNewer(kind: StatementKind, one: Signed, other: Signed): boolean {
    return (this.#versionOf(kind, one) ?? -Infinity) > (this.#versionOf(kind, other) ?? Infinity);
  }

  /** It is held in memory even if it cannot be written. */
  async keep(kind: StatementKind, signed: Signed): Promise<void> {
    const isSaved = !this.#held.has(kind) && this.newest(kind)?.signature === signed.signature;
    this.#held.set(kind, signed);
    const folder = this.#folder;
    if (!folder || isSaved) return;
    const written = this.#writing.then(async () => {
      await this.#makeFolder();
      await writeDurably(join(folder, `${kind}.json`), JSON.stringify(this.newest(kind) ?? signed));
    });
    this.#writing = written.catch(() => {});
    return written;
  }

  async keepFile(file: FileRef, bytes: Uint8Array): Promise<void> {
    await this.#makeFolder();
    await this.files?.write(file, bytes);
  }

  /** The files of the releases in its order, the stable one's first. */
  namedFiles(): FileRef[] | undefined {
    const signed = this.newest("order");
    if (!signed) return undefined;
    const { stable, rollout, earlier } = parseJson(ORDER, signed.text, "the order");
    const releases = [...(stable ? [stable.release] : []), rollout.release, ...earlier];
    return [...new Map(releases.flatMap((one) => filesOf(releaseIn(one))).map((file) => [file.hash, file])).values()];
  }

  async #makeFolder(): Promise<void> {
    if (this.files) await mkdir(this.files.folder, { recursive: true, mode: 0o700 });
  }

  #versionOf(kind: StatementKind, { text }: Signed): number | undefined {
    const version = unlessRefused(() => parseJson(STATEMENTS[kind].version, text, kind));
    return version?.pipeline === this.pipeline ? version.number : undefined;
  }
}
