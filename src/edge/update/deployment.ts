import { defined, PretickError } from "../../base/errors.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import type { Moment } from "../hot/protocol.ts";
import { describeStates, type LoadedRelease, loadRelease, requireSameStates } from "../loaded-release.ts";
import type { PipelineThreads } from "../pipeline-threads.ts";
import type { AuditRecord } from "../record.ts";
import type { FeatureSet } from "../release/feature-set.ts";
import { isSigned, partsOf, type ReleaseFiles } from "../release/release.ts";
import type { Store, StoredRelease } from "../store.ts";
import { GATES, type Gates } from "../trial/gates.ts";
import { Trial } from "../trial/trial.ts";
import type { FeatureSets } from "./feature-sets.ts";

export interface UpdaterParts {
  readonly source: PipelineSource;
  readonly runner: PipelineThreads<LoadedRelease>;
  readonly featureSets: FeatureSets;
  readonly store: Store;
  readonly record: AuditRecord;
  recentP99Micros(): number | undefined;
}

/** For so long after a fleet's release has changed the features, the former ones stay warm for a rollback. */
const FALLBACK_MILLIS = 3_600_000;
/** For a rollback, or a node's own file: it need only work, on its test vectors and on this many of the last ticks. */
const SMOKE = { ticks: 1000, gates: GATES.parse({ quality: "none" }) };

/** A pipeline's releases, and the steps that change them: validate, store, activate, then commit or roll back. */
export class Deployment {
  /** What the pipeline falls back on. */
  good: LoadedRelease | undefined;
  /** A reloaded model that waits for its moment. */
  scheduled: LoadedRelease | undefined;
  readonly #parts: UpdaterParts;
  #bare: FeatureSet | undefined;
  #former: { readonly features: FeatureSet; readonly until: number } | undefined;

  constructor(parts: UpdaterParts) {
    this.#parts = parts;
  }

  /** The features that must stay warm, whether or not they answer. */
  get wanted(): FeatureSet[] {
    if (this.#former && performance.now() > this.#former.until) this.#former = undefined;
    const others = [this.scheduled, this.#former].flatMap((one) => one?.features ?? []);
    return [this.good?.features ?? this.#bare ?? this.#parts.featureSets.own, ...others];
  }

  /** Loads a release that has run in a subprocess before. */
  async load(stored: StoredRelease, files: ReleaseFiles): Promise<LoadedRelease> {
    const { featureSets } = this.#parts;
    const features = await featureSets.of(stored.release, files.archive);
    return loadRelease(stored, files, { features, config: featureSets.configOf(stored.release) });
  }

  /** Runs a release in a subprocess, and loads it if it works there. Without `gates`, that is only a smoke test. */
  async validate(stored: StoredRelease, files: ReleaseFiles, gates?: Gates) {
    const { runner, featureSets } = this.#parts;
    const { release } = stored;
    const config = featureSets.configOf(release);
    const features = await featureSets.of(release, files.archive);
    await runner.add(features);
    const inShadow = ({
      release,
      bundle,
      checks,
      features,
    }: Pick<LoadedRelease, "release" | "bundle" | "checks" | "features">) => ({
      release,
      bundle,
      checks,
      featureSet: runner.numberOf(features) ?? 0,
    });
    const rings = runner.threads.map(({ ring }) => ring);
    const trial = new Trial(rings, gates ?? SMOKE.gates);
    try {
      const running = gates && this.good && inShadow(this.good);
      await trial.open(inShadow({ release, ...files, features }), running, config, gates ? 0 : SMOKE.ticks);
      const { verdict, reason } = trial.judgement();
      if (verdict === "fail") throw new PretickError(reason);
      const version = loadRelease(stored, files, { features, config });
      runner.requireRoomFor(version);
      // They differ while a swap waits for its moment.
      for (const running of [this.good, runner.serving])
        if (running && release.onSwap === "carry" && !release.rollbackTo) requireSameStates(running, version);
      return { trial, version };
    } catch (error) {
      trial.close();
      throw error;
    }
  }

  async store(version: LoadedRelease): Promise<void> {
    const { id, by, release } = version;
    const { store, record, source } = this.#parts;
    for (const [name, file] of partsOf(release)) await store.write(file, defined(version[name]));
    record.add(source.name, "accepted", { release: id, by, note: release.note });
    if (!(await record.flush())) throw new PretickError("cannot write the node's record");
  }

  /** Hands a release to the pipeline's thread, which changes to it once it is ready and `moment` has come. */
  activate(version: LoadedRelease, moment?: Moment): Promise<void> {
    const { onSwap = "replay", rollbackTo } = version.release;
    const { runner } = this.#parts;
    // What a bad model has made of the state is not worth carrying.
    const canCarry = !rollbackTo && (!runner.serving || describeStates(runner.serving) === describeStates(version));
    const policy = onSwap === "carry" && !canCarry ? "replay" : onSwap;
    // A release that is being rolled back must not go on signalling while the next one warms up.
    return runner.swap({ version, features: version.features }, policy, { ...moment, waits: !rollbackTo });
  }

  /** Makes a release the last good one. */
  async commit(version: LoadedRelease): Promise<void> {
    const { store } = this.#parts;
    const { id, by, release, origin } = version;
    if (this.good && this.good.features !== version.features)
      this.#former =
        isSigned(version) && !release.rollbackTo
          ? { features: this.good.features, until: performance.now() + FALLBACK_MILLIS }
          : undefined;
    this.good = version;
    if (version === this.scheduled) this.scheduled = undefined;
    const scheduled = this.scheduled && store.state.scheduled;
    // Reloading an unchanged file must not push out the model before it. One that was rolled back is no fallback.
    const before = release.rollbackTo ? [] : store.state.good.filter((other) => other.id !== id).slice(0, 1);
    await store.update({ good: [{ id, by, release, origin }, ...before], scheduled, trial: undefined });
    await store.sweep();
  }

  /** Needs neither the disk nor the broker. */
  rollBack(): Promise<void> {
    const [version, [features]] = [this.good, this.wanted];
    return this.#parts.runner.swap({ version, features }, version?.release.onSwap === "reset" ? "reset" : "replay");
  }

  /** Leaves the pipeline with these features, and no model. */
  async withdraw(features: FeatureSet): Promise<void> {
    await this.#parts.runner.swap({ version: undefined, features }, "reset");
    this.#bare = features;
    this.good = undefined;
  }
}
