import { existsSync, mkdirSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { PretickError } from "../base/errors.ts";
import { readJson } from "../base/json-file.ts";
import { writeDurably } from "../service/durable-file.ts";
import { HashedFiles } from "./hashed-files.ts";
import { ORIGIN } from "./release/origin.ts";
import { type FileRef, NAMED_FILE, partsOf, type Release, type ReleaseFiles, VERIFIED } from "./release/release.ts";

export const REFUSAL = z.object({ attempt: z.int(), verdict: z.enum(["fail", "declined"]), reason: z.string() });
export type RefusedAttempt = z.infer<typeof REFUSAL>;

/** A release on a node's disk. Only one that the node has built itself has an origin. */
const STORED_RELEASE = VERIFIED.extend({ origin: ORIGIN.optional() });
export type StoredRelease = z.infer<typeof STORED_RELEASE>;

const FORMAT = 3;
/** Written together, so that either can stand in for the other. */
const STATE_FILES = ["state.json", "state.copy.json"];

/**
 * Format 1 has no origins, so a node builds its own model once more, and it has no `scheduled` or `assumedFiles`.
 * Formats 1 and 2 have no `stage`.
 */
const STATE = z.object({
  format: z.literal([1, 2, FORMAT]).transform(() => FORMAT),
  /** The last good release, then the one before it. */
  good: z.array(STORED_RELEASE).default([]),
  /** A reloaded model that waits for its moment. */
  scheduled: STORED_RELEASE.extend({
    moment: z.object({ sequence: z.number().optional(), time: z.number().optional() }),
  }).optional(),
  /** Releases of format 1 name no files of features. They are held to these, which the node had when it first met one. */
  assumedFiles: z.array(NAMED_FILE).optional(),
  /** The release that is live on trial, and how often the node has started it. */
  trial: z.object({ attempt: z.int(), starts: z.int() }).optional(),
  /** The last stage of a rollout that the node took part in, by when it began, and the time that it has left. */
  stage: z.object({ since: z.number(), leftMillis: z.number() }).optional(),
  refused: z.array(REFUSAL).default([]),
  /** Of the newest order from the fleet. */
  serial: z.int().default(0),
});
export type State = z.infer<typeof STATE>;

/** The state in a file, or what is wrong with it. That of a later Pretick is not damaged, and must not be replaced. */
function readState(path: string): State | PretickError {
  let format: number;
  try {
    ({ format } = readJson(z.object({ format: z.int() }), path));
    if (format <= FORMAT) return readJson(STATE, path);
  } catch (error) {
    if (error instanceof PretickError) return error;
    throw error;
  }
  throw new PretickError(`${path} is of format ${format}, and this Pretick reads formats 1 to ${FORMAT}: upgrade it`);
}

/** What a node keeps of one pipeline: a state, and files under their hashes. Starting from it needs no write. */
export class Store {
  state: State;
  /** What was wrong with `state.json`, if the state had to come from its copy, or begin anew. */
  readonly damage: string | undefined;
  readonly folder: string;
  readonly #files: HashedFiles;
  #writing: Promise<unknown> = Promise.resolve();

  constructor(folder: string) {
    this.folder = folder;
    this.#files = new HashedFiles(join(folder, "files"));
    mkdirSync(this.#files.folder, { recursive: true, mode: 0o700 });
    const [path, copyPath] = this.#statePaths;
    const empty = STATE.parse({ format: FORMAT });
    const found = existsSync(path) ? readState(path) : empty;
    const usable = found instanceof PretickError && existsSync(copyPath) ? readState(copyPath) : found;
    this.state = usable instanceof PretickError ? empty : usable;
    this.damage = found instanceof PretickError ? found.message : undefined;
  }

  /** Makes both files whole again if one is damaged or missing, and keeps what was damaged. */
  async repair(): Promise<void> {
    const [path, copyPath] = this.#statePaths;
    if (this.damage) await copyFile(path, `${path}.damaged`);
    if (this.damage || (existsSync(path) && !existsSync(copyPath))) await this.update({});
  }

  /** The change holds in memory even if it cannot be written. */
  update(change: Partial<State>): Promise<void> {
    this.state = { ...this.state, ...change };
    const written = this.#writing.then(async () => {
      const text = JSON.stringify(this.state, null, 2);
      for (const path of this.#statePaths.reverse()) await writeDurably(path, text);
    });
    this.#writing = written.catch(() => {});
    return written;
  }

  read(file: FileRef): Uint8Array {
    return this.#files.read(file);
  }

  filesOf({ bundle, checks, formulas }: Release): ReleaseFiles {
    const archive = formulas?.archive && this.read(formulas.archive);
    return { bundle: this.read(bundle), checks: this.read(checks), archive };
  }

  /** Where a release's archive is unpacked. */
  folderFor({ hash }: FileRef): string {
    return resolve(this.folder, "features", hash);
  }

  write(file: FileRef, bytes: Uint8Array): Promise<void> {
    return this.#files.write(file, bytes);
  }

  /** Removes the files that no good or scheduled release needs, and what a crash left half written. */
  async sweep(): Promise<void> {
    const { good, scheduled = [] } = this.state;
    const needed = good.concat(scheduled).flatMap(({ release }) => partsOf(release).map(([, file]) => file));
    for (const files of [this.#files, new HashedFiles(join(this.folder, "features"))]) await files.keepOnly(needed);
  }

  get #statePaths(): string[] {
    return STATE_FILES.map((name) => join(this.folder, name));
  }
}
