// The features and models that a recording was answered with. They lie beside it, since a node's store keeps only two.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { readJson } from "../../base/json-file.ts";
import { type PipelineConfig, SCORE } from "../../market/pipeline/config.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { reading } from "../../runtime/files.ts";
import { writeDurably } from "../../service/durable-file.ts";
import type { LoadedRelease } from "../loaded-release.ts";
import { pathInArchive, unpackArchive } from "../release/archive.ts";
import { differingFile } from "../release/feature-files.ts";
import type { FeatureSet } from "../release/feature-set.ts";
import { packFormulas } from "../release/formulas.ts";
import { FILE, type FileRef, fileRef, HASH, requireIntact } from "../release/release.ts";

const FORMAT = z.literal(1, "this Pretick reads format 1: upgrade it");

const FEATURES = z.object({
  format: FORMAT,
  name: z.string(),
  /** As the node ran it, which is after it was checked. */
  config: z.custom<PipelineConfig>((config) => Array.isArray((config as PipelineConfig | null)?.features)),
  columns: z.array(z.array(z.string())).optional(),
  archive: FILE.extend({ entries: z.record(z.string(), z.string()) }).optional(),
});

const SWAP = z.object({ format: FORMAT, model: z.object({ release: HASH, bundle: FILE, score: SCORE }).optional() });
export type KeptModel = NonNullable<z.infer<typeof SWAP>["model"]>;

/** One run's, by the numbers that it gave to its features and its swaps. Runs share the files that go by their hashes. */
export class KeptReleases {
  readonly #folder: string;
  readonly #run: string;

  /** `folder` holds the pipeline's recordings. */
  constructor(folder: string, run: string) {
    this.#folder = join(folder, "releases");
    this.#run = run;
  }

  async keepFeatures(number: number, { source, files }: FeatureSet): Promise<void> {
    const { name, config, columns } = source;
    const packed = files.length > 0 ? await packFormulas(source) : undefined;
    const changed = packed && differingFile(files, packed.formulas.files);
    if (changed) throw new PretickError(`${changed} has changed since the node loaded it`);
    if (packed?.archive) await this.#keepFile(fileRef(packed.archive), packed.archive);
    await this.#keepJson(`features-${number}`, { name, config, columns, archive: packed?.formulas.archive });
  }

  async keepSwap(number: number, version: LoadedRelease | undefined): Promise<void> {
    if (version) await this.#keepFile(version.release.bundle, version.bundle);
    const model = version && { release: version.id, bundle: version.release.bundle, score: version.score };
    await this.#keepJson(`swap-${number}`, { model });
  }

  numbersOf(kind: "features" | "swap"): number[] {
    const names = existsSync(this.#folder) ? readdirSync(this.#folder) : [];
    const pattern = new RegExp(`^${this.#run}-${kind}-(\\d+)\\.json$`);
    return names.flatMap((name) => pattern.exec(name)?.[1] ?? []).map(Number);
  }

  /** Its plugins and context files are unpacked under `scratch`. */
  async featuresOf(number: number, scratch: string): Promise<PipelineSource> {
    const { name, config, columns, archive } = readJson(FEATURES, this.#pathOf(`features-${number}`));
    const folder = join(scratch, `${name}-${this.#run}-${number}`);
    if (archive) await unpackArchive(this.read(archive), folder);
    const locations = new Map(
      Object.entries(archive?.entries ?? {}).map(([as, at]) => [as, pathInArchive(folder, at)]),
    );
    return { name, config, columns, folder, locations };
  }

  modelOf(swap: number): KeptModel | undefined {
    return readJson(SWAP, this.#pathOf(`swap-${swap}`)).model;
  }

  read(file: FileRef): Uint8Array {
    const path = join(this.#folder, file.hash);
    return requireIntact(
      file,
      reading(path, () => readFileSync(path)),
    );
  }

  #pathOf(name: string): string {
    return join(this.#folder, `${this.#run}-${name}.json`);
  }

  async #keepJson(name: string, content: object): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    await writeDurably(this.#pathOf(name), JSON.stringify({ format: 1, ...content }));
  }

  async #keepFile({ hash }: FileRef, bytes: Uint8Array): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    if (!existsSync(join(this.#folder, hash))) await writeDurably(join(this.#folder, hash), bytes);
  }
}
