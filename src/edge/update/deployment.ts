import { PretickError } from "../../base/errors.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import type { Moment } from "../hot/protocol.ts";
import type { HotThread } from "../hot-thread.ts";
import { describeStates, type LoadedRelease, loadRelease, requireSameStates } from "../loaded-release.ts";
import type { AuditRecord } from "../record.ts";
import { requireSameDefinitions } from "../release/definitions.ts";
import { differingFile } from "../release/feature-files.ts";
import type { NamedFile, Release, ReleaseFiles } from "../release/release.ts";
import type { Store, StoredRelease } from "../store.ts";
import { GATES, type Gates } from "../trial/gates.ts";
import { Trial } from "../trial/trial.ts";

export interface UpdaterParts {
  readonly source: PipelineSource;
  readonly runner: HotThread<LoadedRelease>;
  readonly store: Store;
  readonly record: AuditRecord;
  recentP99Micros(): number | undefined;
}

/** For a rollback, or a node's own file: it need only work, on its test vectors and on this many of the last ticks. */
const SMOKE = { ticks: 1000, gates: GATES.parse({ quality: "none" }) };

/** A pipeline's releases, and the steps that change them: validate, store, activate, then commit or roll back. */
export class Deployment {
  /** What the pipeline falls back on. */
  good: LoadedRelease | undefined;
  /** A reloaded model that waits for its moment. */
  scheduled: LoadedRelease | undefined;
  /** The plugins and snapshots that the pipeline's thread has loaded. */
  featureFiles: readonly NamedFile[] = [];
  readonly #parts: UpdaterParts;

  constructor(parts: UpdaterParts) {
    this.#parts = parts;
  }

  /** Refuses a release that was made for other features than this node computes, by their formulas or by their code. */
  requireSameFeatures(release: Release): void {
    const { featureFiles } = release;
    const { store, source } = this.#parts;
    requireSameDefinitions(release, source.config);
    if (!featureFiles && !store.state.assumedFiles)
      store.update({ assumedFiles: [...this.featureFiles] }).catch(() => {});
    const file = differingFile(this.featureFiles, featureFiles ?? store.state.assumedFiles ?? []);
    if (file)
      throw new PretickError(
        `the release and this node compute features with different versions of ${file}: give both the same file, and restart the node`,
      );
  }

  /** Runs a release in a subprocess, and loads it if it works there. Without `gates`, that is only a smoke test. */
  async validate(stored: StoredRelease, files: ReleaseFiles, gates?: Gates) {
    const { source, runner } = this.#parts;
    const { release } = stored;
    this.requireSameFeatures(release);
    const trial = new Trial(runner.ring, gates ?? SMOKE.gates);
    try {
      const running = gates &&
        this.good && { release: this.good.release, bundle: this.good.bundle, checks: this.good.checks };
      await trial.open({ release, ...files }, running, source.config, gates ? 0 : SMOKE.ticks);
      const { verdict, reason } = trial.judgement();
      if (verdict === "fail") throw new PretickError(reason);
      const version = loadRelease(stored, files);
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

  async store({ id, by, release, bundle, checks }: LoadedRelease): Promise<void> {
    const { store, record, source } = this.#parts;
    await store.write(release.bundle, bundle);
    await store.write(release.checks, checks);
    record.add(source.name, "accepted", { release: id, by, note: release.note });
    if (!(await record.flush())) throw new PretickError("cannot write the node's record");
  }

  /** Hands a release to the pipeline's thread, which changes to it at once or at `moment`. */
  activate(version: LoadedRelease, moment?: Moment): Promise<void> {
    const { onSwap = "replay", rollbackTo } = version.release;
    const { runner } = this.#parts;
    // What a bad model has made of the state is not worth carrying.
    const canCarry = !rollbackTo && (!runner.serving || describeStates(runner.serving) === describeStates(version));
    return runner.swap(version, onSwap === "carry" && !canCarry ? "replay" : onSwap, moment);
  }

  /** Makes a release the last good one. */
  async commit(version: LoadedRelease): Promise<void> {
    const { store } = this.#parts;
    const { id, by, release, origin } = version;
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
    const { good } = this;
    const { runner } = this.#parts;
    return good ? runner.swap(good, good.release.onSwap === "reset" ? "reset" : "replay") : runner.withdraw();
  }
}
