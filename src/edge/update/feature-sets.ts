import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { defined, PretickError } from "../../base/errors.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { COMPILING, type Subprocess } from "../../service/subprocess.ts";
import { pathInArchive, unpackArchive } from "../release/archive.ts";
import { differingFile } from "../release/feature-files.ts";
import { type FeatureSet, featureSetId } from "../release/feature-set.ts";
import type { FormulaProcess } from "../release/formula-process.ts";
import { startFormulaProcess } from "../release/formulas.ts";
import { requireFit, UnfitRelease, withKeys } from "../release/keys.ts";
import { type Release, type ReleaseFormulas, requireIntact } from "../release/release.ts";
import type { Store } from "../store.ts";

type Formulated = Pick<Release, "features" | "formulas">;

/** Compiles the features that a pipeline's releases bring, for this node's feed. */
export class FeatureSets {
  readonly #source: PipelineSource;
  readonly #store: Store;
  readonly #onBuilt: (features: FeatureSet) => void;
  readonly #processes = new Set<Subprocess<FormulaProcess>>();
  readonly #built = new Map<string, WeakRef<FeatureSet>>();
  readonly #created = Date.now() + 1;
  #own: FeatureSet | undefined;

  constructor(source: PipelineSource, store: Store, onBuilt: (features: FeatureSet) => void) {
    this.#source = source;
    this.#store = store;
    this.#onBuilt = onBuilt;
  }

  /** Those of the node's own file, as it was at the start. They decide which columns its feed brings. */
  get own(): FeatureSet {
    return defined(this.#own);
  }

  /** `load` gives them to the threads, which must meet the same files as the compiler did. */
  async open(load: (own: FeatureSet) => Promise<void>): Promise<void> {
    this.#own = this.#accept(await this.#build(this.#source, 0));
    await load(this.#own);
    for (const { name } of this.#own.files) {
      const path = resolve(this.#source.folder, name);
      const { ctimeMs } = statSync(path);
      if (ctimeMs > this.#created && ctimeMs <= Date.now() + 1)
        throw new PretickError(`${path} changed while the node was loading it: start the node again`);
    }
  }

  /** The pipeline that this node runs for a release. Throws an `UnfitRelease` if it cannot. */
  configOf(release: Formulated): PipelineConfig {
    const source = this.#source;
    const store = this.#store;
    requireFit(release, source.config);
    if (release.formulas) return withKeys(source, release.formulas.keys);
    if (!store.state.assumedFiles) store.update({ assumedFiles: [...this.own.files] }).catch(() => {});
    const file = differingFile(this.own.files, store.state.assumedFiles ?? []);
    if (file)
      throw new UnfitRelease(`it is of format 1, and ${file} has changed since this node first ran such a release`);
    return source.config;
  }

  idOf(release: Formulated): string {
    return featureSetId(this.configOf(release), release.formulas?.files ?? this.own.files);
  }

  async of(release: Formulated, archive: Uint8Array | undefined): Promise<FeatureSet> {
    const id = this.idOf(release);
    const known = this.#built.get(id)?.deref();
    // Its unpacked files go when no stored release needs them.
    if (known && [...(known.source.locations?.values() ?? [])].every((path) => existsSync(path))) return known;
    const { instruments } = this.own.artifact.manifest;
    const columns = instruments.map((instrument) => instrument.columns);
    const source = { ...this.#source, config: this.configOf(release), columns };
    const built = await this.#buildWithFiles(source, id, defined(release.formulas), archive);
    const [extra] = built.artifact.manifest.instruments.flatMap((one, i) => one.columns.slice(columns[i].length));
    if (extra !== undefined)
      throw new UnfitRelease(
        `it reads the column ${extra}, which the feed was not opened for: restart the node on a file that reads it`,
      );
    return this.#accept(built);
  }

  close(): void {
    for (const process of this.#processes) process.close();
  }

  /** A plugin that has not changed runs where it lies, since it may read other files there. */
  async #buildWithFiles(source: PipelineSource, id: string, formulas: ReleaseFormulas, bytes?: Uint8Array) {
    const { files, archive } = formulas;
    if (!archive) return this.#build(source);
    const attempt = async (from: PipelineSource): Promise<FeatureSet | undefined> => {
      const built = await this.#build(from).catch(() => undefined);
      return built?.id === id ? built : undefined;
    };
    const folder = this.#store.folderFor(archive);
    const entries = Object.entries(archive.entries);
    const unpacked = { ...source, locations: new Map(entries.map(([name, at]) => [name, pathInArchive(folder, at)])) };
    const inPlace = differingFile(files, this.own.files) ? undefined : await attempt(source);
    const found = inPlace ?? (existsSync(folder) ? await attempt(unpacked) : undefined);
    if (found) return found;
    await unpackArchive(requireIntact(archive, bytes ?? new Uint8Array()), folder);
    const built = await this.#build(unpacked);
    const file = differingFile(files, built.files);
    if (file) throw new PretickError(`its plugins do not load the same files here as at home: ${file} differs`);
    return built;
  }

  async #build(source: PipelineSource, niceness: number = COMPILING.niceness): Promise<FeatureSet> {
    const process = startFormulaProcess(niceness);
    this.#processes.add(process);
    try {
      return await process.call(COMPILING.seconds, "build", source);
    } finally {
      process.close();
      this.#processes.delete(process);
    }
  }

  #accept(built: FeatureSet): FeatureSet {
    for (const [id, known] of this.#built) if (!known.deref()) this.#built.delete(id);
    this.#built.set(built.id, new WeakRef(built));
    this.#onBuilt(built);
    return built;
  }
}
