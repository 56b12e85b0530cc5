import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Moment } from "../hot/protocol.ts";
import { type LoadedRelease, loadRelease } from "../loaded-release.ts";
import { isSigned, type NamedFile, type ReleaseFiles } from "../release/release.ts";
import type { StoredRelease } from "../store.ts";
import { Deployment, type UpdaterParts } from "./deployment.ts";
import { Reconciler } from "./reconciler.ts";

export const ONLY_SIGNED = "this node is in a fleet, and changes its models only by signed release";

/** Runs the changes to a pipeline's model one at a time: restarts, reloads, and the steps of a rollout. */
export class Updater {
  readonly deployment: Deployment;
  readonly reconciler: Reconciler;
  readonly #parts: UpdaterParts;
  #signedOnly = false;
  /** After how many ticks. */
  readonly #warmUps = range(12).map((i) => 32 * (i + 1));
  #queue: Promise<unknown> = Promise.resolve();

  constructor(parts: UpdaterParts) {
    this.#parts = parts;
    this.deployment = new Deployment(parts);
    this.reconciler = new Reconciler(parts, this.deployment);
  }

  /** Starts the newest good release that is still whole and fits the pipeline, and takes up a scheduled reload again. */
  async resume(featureFiles: readonly NamedFile[]): Promise<void> {
    const { deployment } = this;
    const { store, runner, source } = this.#parts;
    const { good, scheduled } = store.state;
    const takesOwn = !this.#signedOnly && source.config.model !== undefined;
    deployment.featureFiles = featureFiles;
    for (const stored of good.filter((one) => takesOwn || isSigned(one)))
      deployment.good ??= await this.#restore(stored, (version) => runner.swap(version, "reset"));
    if (!scheduled) return;
    if (takesOwn)
      deployment.scheduled = await this.#restore(scheduled, (version) =>
        deployment.activate(version, scheduled.moment),
      );
    else await store.update({ scheduled: undefined }).catch(() => {});
    this.#recordSchedule();
  }

  /** From now on, only signed releases answer. Resolves when the thread has given up any other model. */
  requireSigned(): Promise<void> {
    this.#signedOnly = true;
    return this.#enqueue(async () => {
      const { deployment } = this;
      const { runner } = this.#parts;
      await this.#unschedule().catch(() => {});
      if (deployment.good && !isSigned(deployment.good)) deployment.good = undefined;
      if (runner.serving && !isSigned(runner.serving)) await deployment.rollBack();
    });
  }

  /** Changes to a model that needs no rollout, at once or at `moment`. Rejects, and changes nothing, unless it works. */
  reload(stored: StoredRelease, files: ReleaseFiles, moment: Moment = {}): Promise<void> {
    return this.#enqueue(async () => {
      const { deployment } = this;
      const { store, runner } = this.#parts;
      if (this.#signedOnly) throw new PretickError(ONLY_SIGNED);
      const { trial, version } = await deployment.validate(stored, files);
      trial.close();
      await deployment.store(version);
      const replaced = deployment.scheduled;
      const before = store.state.scheduled;
      await store.update({ scheduled: { ...stored, moment } }).catch((error: Error) => {
        store.state.scheduled = before;
        throw error;
      });
      await deployment.activate(version, moment);
      deployment.scheduled = version;
      // Its moment may have come in the meantime.
      if (replaced && runner.serving === replaced) await deployment.commit(replaced);
      await this.#commitIfDue();
      this.#recordSchedule();
    });
  }

  /** Leaves the pipeline without a model. */
  withdraw(): Promise<void> {
    return this.#enqueue(async () => {
      if (this.#signedOnly) throw new PretickError(ONLY_SIGNED);
      this.deployment.good = undefined;
      await this.#parts.runner.withdraw();
      await this.#unschedule();
    });
  }

  /** Call it often. */
  step(): Promise<void> {
    return this.#enqueue(async () => {
      await this.#commitIfDue();
      if (this.reconciler.isIdle && !this.deployment.scheduled) await this.#warmUp();
      await this.reconciler.reconcile();
    });
  }

  close(): Promise<void> {
    this.reconciler.desired = [];
    return this.#enqueue(async () => {
      await this.reconciler.endTrial();
      await this.#commitIfDue().catch(() => {});
    });
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  /** Loads a release from the disk and starts it, or records why it cannot. */
  async #restore(stored: StoredRelease, start: (version: LoadedRelease) => Promise<void>) {
    const { store, record, source } = this.#parts;
    const { id, release } = stored;
    try {
      this.deployment.requireSameFeatures(release);
      const version = loadRelease(stored, { bundle: store.read(release.bundle), checks: store.read(release.checks) });
      await start(version);
      return version;
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      record.add(source.name, "unusable", { release: id, reason: error.message });
      return undefined;
    }
  }

  #recordSchedule(): void {
    const { store, record, runner, source } = this.#parts;
    const { scheduled } = this.deployment;
    if (scheduled && scheduled !== runner.serving)
      record.add(source.name, "scheduled", { release: scheduled.id, moment: store.state.scheduled?.moment });
  }

  async #commitIfDue(): Promise<void> {
    const { scheduled } = this.deployment;
    if (scheduled && this.#parts.runner.serving === scheduled) await this.deployment.commit(scheduled);
  }

  async #unschedule(): Promise<void> {
    if (!this.deployment.scheduled) return;
    this.deployment.scheduled = undefined;
    await this.#parts.runner.cancel();
    await this.#parts.store.update({ scheduled: undefined });
  }

  /** The first swaps cost the thread its optimised code. So they are made as it starts, from a model to itself. */
  async #warmUp(): Promise<void> {
    const { runner } = this.#parts;
    const { good } = this.deployment;
    if (runner.ring.head < (this.#warmUps[0] ?? Infinity) || !good || runner.serving !== good) return;
    this.#warmUps.shift();
    await runner.swap(good, "carry");
  }
}
