import { PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import type { PipelineSource } from "../market/pipeline/load.ts";
import { requireFeatures } from "../market/pipeline/open-model.ts";
import type { Moment } from "./hot/protocol.ts";
import type { HotThread } from "./hot-thread.ts";
import { describeStates, type LoadedRelease, loadRelease, requireSameStates } from "./loaded-release.ts";
import type { AuditRecord } from "./record.ts";
import { differingFile } from "./release/feature-files.ts";
import { type NamedFile, type Release, type ReleaseFiles, requireIntact, type Verified } from "./release/release.ts";
import type { RefusedAttempt, Store, StoredRelease } from "./store.ts";
import { GATES, type Gates, type Judgement } from "./trial/gates.ts";
import { Trial } from "./trial/trial.ts";

/** A release that the fleet would like a pipeline to run. The node decides. */
export interface DesiredRelease extends Verified {
  /** Names the rollout. A node that has refused it does not try it again. */
  readonly attempt: number;
  readonly gates: Gates;
  /** Whether it may leave the shadow, and when. */
  readonly live: boolean;
  readonly moment?: Moment;
  /** The rollout is over, and this is the fleet's release. */
  readonly settled: boolean;
  /** Given the release that is running, so that only the difference need be sent. */
  fetch(running: (Verified & ReleaseFiles) | undefined): Promise<ReleaseFiles>;
}

export const PHASES = ["fetching", "shadow", "live", "done"] as const;

export interface UpdateProgress extends Judgement {
  readonly attempt: number;
  readonly phase: (typeof PHASES)[number];
}

interface Attempt {
  readonly target: Pick<DesiredRelease, "attempt">;
  readonly trial: Trial;
  readonly version: LoadedRelease;
  lent: boolean;
}

export interface UpdaterParts {
  readonly source: PipelineSource;
  readonly runner: HotThread<LoadedRelease>;
  readonly store: Store;
  readonly record: AuditRecord;
  recentP99Micros(): number | undefined;
}

const RETRY_MILLIS = 2000;
/** One death may be anybody's `kill -9`. */
const MOST_STARTS_ON_TRIAL = 2;
const KEPT_REFUSALS = 16;
/** For a rollback, or a node's own file: it need only work, on its test vectors and on this many of the last ticks. */
const SMOKE = { ticks: 1000, gates: GATES.parse({ quality: "none" }) };

export const ONLY_SIGNED = "this node is in a fleet, and changes its models only by signed release";

/** A node gives its own models the sequence 0, and takes any other only with a signature. */
export const isSigned = ({ release }: Verified): boolean => release.sequence > 0;

/** Changes a pipeline's model, only ever to one that has passed on this node, and back if it then fails. */
export class Updater {
  /** What the pipeline falls back on. */
  good: LoadedRelease | undefined;
  /** A reloaded model that waits for its moment. */
  scheduled: LoadedRelease | undefined;
  progress: UpdateProgress | undefined;
  readonly #parts: UpdaterParts;
  #featureFiles: readonly NamedFile[] = [];
  #signedOnly = false;
  /** Refusals for the node's features. They are not stored, since a restart may bring the right ones. */
  readonly #misfits: RefusedAttempt[] = [];
  #desired: readonly DesiredRelease[] = [];
  #attempt: Attempt | undefined;
  #notBefore = 0;
  /** After how many ticks. */
  readonly #rehearsals = range(12).map((i) => 32 * (i + 1));
  #queue: Promise<unknown> = Promise.resolve();

  constructor(parts: UpdaterParts) {
    this.#parts = parts;
    parts.runner.on(
      "tick",
      (tick, version) =>
        version && version === this.#attempt?.version && this.#attempt.trial.addLive(tick, version.manifest.failures),
    );
  }

  /** Starts the newest good release that is still whole and fits the pipeline, and takes up a scheduled reload again. */
  async resume(featureFiles: readonly NamedFile[]): Promise<void> {
    const { store, runner, source } = this.#parts;
    const { good, scheduled } = store.state;
    const takesOwn = !this.#signedOnly && source.config.model !== undefined;
    this.#featureFiles = featureFiles;
    for (const kept of good.filter((one) => takesOwn || isSigned(one)))
      this.good ??= await this.#revive(kept, (version) => runner.swap(version, "reset"));
    if (!scheduled) return;
    if (takesOwn) this.scheduled = await this.#revive(scheduled, (version) => this.#lend(version, scheduled.moment));
    else await store.update({ scheduled: undefined }).catch(() => {});
    this.#recordSchedule();
  }

  /** From now on, only signed releases answer. Resolves when the thread has given up any other model. */
  requireSigned(): Promise<void> {
    this.#signedOnly = true;
    return this.#inTurn(async () => {
      const { runner } = this.#parts;
      await this.#unschedule().catch(() => {});
      if (this.good && !isSigned(this.good)) this.good = undefined;
      if (runner.serving && !isSigned(runner.serving)) await this.#returnToGood();
    });
  }

  /** The best first. */
  setDesired(desired: readonly DesiredRelease[]): void {
    this.#desired = desired;
  }

  /** Changes to a model that needs no rollout, at once or at `moment`. Rejects, and changes nothing, unless it works. */
  adopt(kept: StoredRelease, files: ReleaseFiles, moment: Moment = {}): Promise<void> {
    return this.#inTurn(async () => {
      const { store, runner } = this.#parts;
      if (this.#signedOnly) throw new PretickError(ONLY_SIGNED);
      const { trial, version } = await this.#examine(kept, files, undefined);
      trial.close();
      await this.#keep(version);
      const replaced = this.scheduled;
      const stored = store.state.scheduled;
      await store.update({ scheduled: { ...kept, moment } }).catch((error: Error) => {
        store.state.scheduled = stored;
        throw error;
      });
      await this.#lend(version, moment);
      this.scheduled = version;
      // Its moment may have come in the meantime.
      if (replaced && runner.serving === replaced) await this.#commit(replaced);
      await this.#commitIfDue();
      this.#recordSchedule();
    });
  }

  /** Leaves the pipeline without a model. */
  withdraw(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#signedOnly) throw new PretickError(ONLY_SIGNED);
      this.good = undefined;
      await this.#parts.runner.withdraw();
      await this.#unschedule();
    });
  }

  /** Call it often: it looks at the evidence, and takes the next step if there is one. */
  step(): Promise<void> {
    return this.#inTurn(async () => {
      await this.#commitIfDue();
      const target = this.#wanted();
      if (this.#attempt && this.#attempt.target.attempt !== target?.attempt) await this.#leave(this.#attempt);
      if (!this.#attempt && !this.scheduled) await this.#rehearse();
      if (!target || Date.now() < this.#notBefore) return;
      await (this.#attempt ? this.#advance(target, this.#attempt) : this.#begin(target)).catch((error: Error) => {
        // The broker or the disk, which is no fault of the model's.
        this.#report(target, this.progress?.phase ?? "fetching", { verdict: "inconclusive", reason: error.message });
        this.#notBefore = this.#attempt?.lent ? 0 : Date.now() + RETRY_MILLIS;
      });
    });
  }

  /** Stopping on purpose is no mark against a release. */
  close(): Promise<void> {
    this.#desired = [];
    return this.#inTurn(async () => {
      this.#attempt?.trial.close();
      if (this.#attempt?.lent) await this.#parts.store.update({ trial: undefined }).catch(() => {});
      this.#attempt = undefined;
      await this.#commitIfDue().catch(() => {});
    });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  /** Loads a release from the disk and starts it, or records why it cannot. */
  async #revive(
    kept: StoredRelease,
    start: (version: LoadedRelease) => Promise<void>,
  ): Promise<LoadedRelease | undefined> {
    const { store, record, source } = this.#parts;
    const { id, release } = kept;
    try {
      this.#requireFit(release);
      const version = loadRelease(kept, { bundle: store.read(release.bundle), checks: store.read(release.checks) });
      await start(version);
      return version;
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      record.add(source.name, "unusable", { release: id, reason: error.message });
      return undefined;
    }
  }

  /** Refuses a release that was made for other features than this node computes, by their names or by their code. */
  #requireFit({ features, featureFiles }: Release): void {
    const { store, source } = this.#parts;
    requireFeatures(features, source.config.features);
    if (!featureFiles && !store.state.assumedFiles)
      store.update({ assumedFiles: [...this.#featureFiles] }).catch(() => {});
    const file = differingFile(this.#featureFiles, featureFiles ?? store.state.assumedFiles ?? []);
    if (file)
      throw new PretickError(
        `its features were made with another ${file} than the node has loaded: give both the same, and restart the node`,
      );
  }

  #recordSchedule(): void {
    const { store, record, runner, source } = this.#parts;
    if (this.scheduled && this.scheduled !== runner.serving)
      record.add(source.name, "scheduled", { release: this.scheduled.id, moment: store.state.scheduled?.moment });
  }

  async #commitIfDue(): Promise<void> {
    const { scheduled } = this;
    if (scheduled && this.#parts.runner.serving === scheduled) await this.#commit(scheduled);
  }

  async #unschedule(): Promise<void> {
    if (!this.scheduled) return;
    this.scheduled = undefined;
    await this.#parts.runner.cancel();
    await this.#parts.store.update({ scheduled: undefined });
  }

  /** The first changes cost the thread its optimised code. So they are made as it starts, from a model to itself. */
  async #rehearse(): Promise<void> {
    const { runner } = this.#parts;
    if (runner.ring.head < (this.#rehearsals[0] ?? Infinity) || !this.good || runner.serving !== this.good) return;
    this.#rehearsals.shift();
    await runner.swap(this.good, "carry");
  }

  #wanted(): DesiredRelease | undefined {
    const refusals = [...this.#misfits, ...this.#parts.store.state.refused];
    const refusalOf = ({ attempt }: DesiredRelease) => refusals.find((one) => one.attempt === attempt);
    const isNewer = ({ release }: DesiredRelease): boolean => release.sequence > (this.good?.release.sequence ?? 0);
    const [best] = this.#desired;
    const refusal = best && refusalOf(best);
    if (refusal) this.progress = { ...refusal, phase: "done" };
    else if (best && best.id === this.good?.id) this.#report(best, "done", { verdict: "pass" });
    else if (best && !isNewer(best))
      this.#report(best, "done", { verdict: "declined", reason: "it is an older release" });
    return this.#desired.find((target) => !refusalOf(target) && isNewer(target));
  }

  #report({ attempt }: DesiredRelease, phase: UpdateProgress["phase"], judgement: Judgement): void {
    if (attempt === this.#desired[0]?.attempt) this.progress = { attempt, phase, ...judgement };
  }

  async #begin(target: DesiredRelease): Promise<void> {
    const { trial: earlier } = this.#parts.store.state;
    if (earlier?.attempt === target.attempt && earlier.starts >= MOST_STARTS_ON_TRIAL)
      return this.#refuse(target, {
        verdict: "fail",
        reason: `the node died ${earlier.starts} times while it was live`,
      });
    try {
      this.#requireFit(target.release);
    } catch (error) {
      const { message: reason } = error as Error;
      this.#misfits.push({ attempt: target.attempt, verdict: "fail", reason });
      return this.#parts.record.add(this.#parts.source.name, "refused", { release: target.id, reason });
    }
    if (this.progress?.attempt !== target.attempt) this.#report(target, "fetching", { verdict: "inconclusive" });
    const files = await target.fetch(this.good);
    for (const name of ["bundle", "checks"] as const) requireIntact(target.release[name], files[name]);
    try {
      const examined = await this.#examine(target, files, target.release.rollbackTo ? undefined : target.gates);
      this.#attempt = { target, ...examined, lent: false };
    } catch (error) {
      await this.#refuse(target, { verdict: "fail", reason: (error as Error).message });
    }
  }

  async #examine(verified: StoredRelease, files: ReleaseFiles, gates: Gates | undefined) {
    const { source, runner } = this.#parts;
    const { release } = verified;
    this.#requireFit(release);
    const trial = new Trial(runner.ring, gates ?? SMOKE.gates);
    try {
      const running = gates &&
        this.good && { release: this.good.release, bundle: this.good.bundle, checks: this.good.checks };
      await trial.open({ release, ...files }, running, source.config, gates ? 0 : SMOKE.ticks);
      const { verdict, reason } = trial.judgement();
      if (verdict === "fail") throw new PretickError(reason);
      const version = loadRelease(verified, files);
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

  async #advance(target: DesiredRelease, attempt: Attempt): Promise<void> {
    const { runner, store } = this.#parts;
    const { trial, version } = attempt;
    void trial.feed();
    const found = trial.judgement();
    const judgement: Judgement = target.release.rollbackTo && found.verdict !== "fail" ? { verdict: "pass" } : found;
    const isLive = runner.serving === version;
    if (judgement.verdict === "fail" || judgement.verdict === "declined") {
      await this.#fallBack(attempt);
      return this.#refuse(target, { verdict: judgement.verdict, reason: judgement.reason ?? "" });
    }
    this.#report(target, isLive ? "live" : "shadow", judgement);
    if (judgement.verdict !== "pass") return;
    if (isLive && target.settled) return this.#commit(version);
    if (attempt.lent || !target.live) return;
    await this.#keep(version);
    const starts = store.state.trial?.attempt === target.attempt ? store.state.trial.starts : 0;
    await store.update({ trial: { attempt: target.attempt, starts: starts + 1 } }).catch((error: Error) => {
      store.state.trial = undefined;
      throw error;
    });
    trial.goLive(this.#parts.recentP99Micros());
    attempt.lent = true;
    await this.#lend(version, target.moment);
  }

  /** The fleet has moved on. */
  async #leave(attempt: Attempt): Promise<void> {
    const { target, trial, version } = attempt;
    const settled = this.#desired.some((other) => other.attempt === target.attempt && other.settled);
    const keeps =
      settled && this.#parts.runner.serving === version && !["fail", "declined"].includes(trial.judgement().verdict);
    await (keeps ? this.#commit(version) : this.#fallBack(attempt));
  }

  async #keep({ id, by, release, bundle, checks }: LoadedRelease): Promise<void> {
    const { store, record, source } = this.#parts;
    await store.write(release.bundle, bundle);
    await store.write(release.checks, checks);
    record.add(source.name, "accepted", { release: id, by, note: release.note });
    if (!(await record.flush())) throw new PretickError("cannot write the node's record");
  }

  #lend(version: LoadedRelease, moment?: Moment): Promise<void> {
    const { onSwap = "replay", rollbackTo } = version.release;
    const { runner } = this.#parts;
    // What a bad model has made of the state is not worth carrying.
    const canCarry = !rollbackTo && (!runner.serving || describeStates(runner.serving) === describeStates(version));
    return runner.swap(version, onSwap === "carry" && !canCarry ? "replay" : onSwap, moment);
  }

  async #commit(version: LoadedRelease): Promise<void> {
    const { store } = this.#parts;
    const { id, by, release, origin } = version;
    this.#attempt?.trial.close();
    [this.good, this.#attempt] = [version, undefined];
    if (version === this.scheduled) this.scheduled = undefined;
    const scheduled = this.scheduled && store.state.scheduled;
    // Reloading an unchanged file must not push out the model before it. One that was rolled back is no fallback.
    const before = release.rollbackTo ? [] : store.state.good.filter((other) => other.id !== id).slice(0, 1);
    await store.update({ good: [{ id, by, release, origin }, ...before], scheduled, trial: undefined });
    await store.sweep();
  }

  /** Needs neither the disk nor the broker. */
  async #fallBack({ trial, version, lent }: Attempt): Promise<void> {
    const { runner, store } = this.#parts;
    trial.close();
    this.#attempt = undefined;
    if (!lent) return;
    await runner.cancel();
    if (runner.serving === version) await this.#returnToGood();
    await store.update({ trial: undefined }).catch(() => {});
  }

  #returnToGood(): Promise<void> {
    const { good } = this;
    const { runner } = this.#parts;
    return good ? runner.swap(good, good.release.onSwap === "reset" ? "reset" : "replay") : runner.withdraw();
  }

  async #refuse({ attempt, id }: DesiredRelease, finding: Omit<RefusedAttempt, "attempt">): Promise<void> {
    const { store, record, source } = this.#parts;
    record.add(source.name, finding.verdict === "fail" ? "refused" : "declined", {
      release: id,
      reason: finding.reason,
    });
    const refused = [{ attempt, ...finding }, ...store.state.refused].slice(0, KEPT_REFUSALS);
    await store.update({ refused }).catch(() => {});
  }
}
