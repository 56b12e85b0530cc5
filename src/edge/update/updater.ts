import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { windowOf } from "../engine-set.ts";
import type { Moment } from "../hot/protocol.ts";
import type { LoadedRelease } from "../loaded-release.ts";
import type { FeatureSet } from "../release/feature-set.ts";
import { statesOf } from "../release/native-model.ts";
import { isSigned, type ReleaseFiles } from "../release/release.ts";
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
    parts.runner.on("dropped", (features, reason) => {
      this.#enqueue(() => this.#giveUp(features, reason)).catch(() => {});
    });
  }

  /** Starts the newest good release that is still whole and fits the pipeline, and takes up a scheduled reload again. */
  resume(): Promise<void> {
    return this.#enqueue(() => this.#resume());
  }

  async #resume(): Promise<void> {
    const { deployment } = this;
    const { store, runner, source } = this.#parts;
    const { good, scheduled } = store.state;
    const takesOwn = !this.#signedOnly && source.config.model !== undefined;
    for (const stored of good.filter((one) => takesOwn || isSigned(one)))
      deployment.good ??= await this.#restore(stored, (version) =>
        runner.swap({ version, features: version.features }, "reset"),
      );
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

  /** Leaves the pipeline with these features, and no model. */
  withdraw(features: FeatureSet): Promise<void> {
    return this.#enqueue(async () => {
      if (this.#signedOnly) throw new PretickError(ONLY_SIGNED);
      await this.deployment.withdraw(features);
      await this.#unschedule();
    });
  }

  /** Call it often. */
  step(): Promise<void> {
    const { runner } = this.#parts;
    return this.#enqueue(async () => {
      await runner.step();
      await this.#commitIfDue();
      if (this.reconciler.isIdle && !this.deployment.scheduled) await this.#warmUp();
      await this.reconciler.reconcile();
      await runner.keep([...this.deployment.wanted, ...this.reconciler.wanted]);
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
      const version = await this.deployment.load(stored, store.filesOf(release));
      await start(version);
      return version;
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      record.add(source.name, "unusable", { release: id, reason: error.message });
      return undefined;
    }
  }

  /** Features that stood by have thrown, so the reload that waits for them will never be ready. */
  async #giveUp(features: FeatureSet, reason: string): Promise<void> {
    const { record, runner, source } = this.#parts;
    const { scheduled } = this.deployment;
    if (scheduled?.features !== features) return;
    record.add(source.name, "refused", { release: scheduled.id, reason });
    await this.#unschedule().catch(() => {});
    if (runner.isServing(scheduled)) await this.deployment.rollBack();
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
    const isDue = runner.feeds.length === 1 && runner.threads[0].ring.head >= (this.#warmUps[0] ?? Infinity);
    // To carry a state over empties the window beside it.
    if (!isDue || !good || runner.serving !== good || (windowOf(good) > 0 && statesOf(good.manifest).length > 0))
      return;
    this.#warmUps.shift();
    await runner.swap({ version: good, features: good.features }, "carry");
  }
}
