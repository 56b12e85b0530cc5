import type { LoadedRelease } from "../loaded-release.ts";
import type { FeatureSet } from "../release/feature-set.ts";
import { UnfitRelease } from "../release/keys.ts";
import { partsOf, requireIntact } from "../release/release.ts";
import type { RefusedAttempt } from "../store.ts";
import type { Judgement } from "../trial/gates.ts";
import type { Trial } from "../trial/trial.ts";
import type { Deployment, UpdaterParts } from "./deployment.ts";
import type { DesiredRelease, UpdateProgress } from "./desired.ts";
import { StageTimer } from "./stage-timer.ts";

interface Candidate {
  readonly attempt: number;
  readonly trial: Trial;
  readonly version: LoadedRelease;
  /** The pipeline's thread has it. */
  activated: boolean;
}

const RETRY_MILLIS = 2000;
/** A single crash may have had another cause than the model. */
const MOST_STARTS_ON_TRIAL = 2;
const KEPT_REFUSALS = 16;
const OUT_OF_TIME = "it left the rollout when the stage's time ran out";

/** Moves a pipeline towards the release that its fleet desires: fetch, shadow, live, then commit or roll back. */
export class Reconciler {
  /** The best first. */
  desired: readonly DesiredRelease[] = [];
  progress: UpdateProgress | undefined;
  readonly #parts: UpdaterParts;
  readonly #deployment: Deployment;
  /** Refusals for what the node's own file says. They are not stored, since a restart may change that. */
  readonly #incompatible: RefusedAttempt[] = [];
  readonly #timer: StageTimer;
  #candidate: Candidate | undefined;
  /** The last rollout whose gates the node has passed live. */
  #passed: number | undefined;
  #notBefore = 0;

  constructor(parts: UpdaterParts, deployment: Deployment) {
    this.#parts = parts;
    this.#deployment = deployment;
    this.#timer = new StageTimer(parts.store);
    parts.runner.on("tick", (tick, version) => {
      if (version && version === this.#candidate?.version)
        this.#candidate.trial.addLive(tick, version.manifest.failures);
    });
    parts.runner.on("dropped", (features, reason) => {
      if (features === this.#candidate?.version.features) this.#candidate.trial.fail(reason);
    });
  }

  /** The features that are on trial. */
  get wanted(): FeatureSet[] {
    return this.#candidate ? [this.#candidate.version.features] : [];
  }

  get isIdle(): boolean {
    return this.#candidate === undefined;
  }

  /** Takes the next step, if there is one. */
  async reconcile(): Promise<void> {
    const target = this.#target();
    if (this.#candidate && this.#candidate.attempt !== target?.attempt) await this.#leave(this.#candidate);
    if (!target || Date.now() < this.#notBefore) return;
    await (this.#candidate ? this.#advance(target, this.#candidate) : this.#begin(target)).catch((error: Error) => {
      // The broker or the disk, which is no fault of the model's.
      this.#report(target, this.progress?.phase ?? "fetching", { verdict: "inconclusive", reason: error.message });
      this.#notBefore = this.#candidate?.activated ? 0 : Date.now() + RETRY_MILLIS;
    });
  }

  /** Ends the present trial. That does not count as a crash of its release. */
  async endTrial(): Promise<void> {
    const candidate = this.#candidate;
    this.#candidate = undefined;
    candidate?.trial.close();
    if (candidate?.activated) await this.#parts.store.update({ trial: undefined }).catch(() => {});
  }

  #target(): DesiredRelease | undefined {
    const { good } = this.#deployment;
    const refusals = [...this.#incompatible, ...this.#parts.store.state.refused];
    const refusalOf = ({ attempt }: DesiredRelease) => refusals.find((one) => one.attempt === attempt);
    const isNewer = ({ release }: DesiredRelease): boolean => release.sequence > (good?.release.sequence ?? 0);
    const [best] = this.desired;
    const refusal = best && refusalOf(best);
    const expired = best?.limit && this.#timer.hasRunOut(best.limit) ? best : undefined;
    // The rollout that it reported on is over. Only a refusal is still worth showing, until there is other news.
    if (this.progress?.attempt !== best?.attempt && (best || this.progress?.phase !== "done"))
      this.progress = undefined;
    if (refusal) this.progress = { ...refusal, phase: "done" };
    else if (best && best.id === good?.id) this.#report(best, "done", { verdict: "pass" });
    else if (best && !isNewer(best))
      this.#report(best, "done", { verdict: "declined", reason: "it is an older release" });
    else if (expired) this.#expire(expired);
    else if (this.progress?.reason === OUT_OF_TIME) this.progress = undefined;
    return this.desired.find((one) => one !== expired && !refusalOf(one) && isNewer(one));
  }

  /** This is no refusal: if the rollout turns out to have gone on, the node takes it up again. */
  #expire(target: DesiredRelease): void {
    const { record, source } = this.#parts;
    if (this.#candidate?.attempt === target.attempt) record.add(source.name, "expired", { release: target.id });
    this.#report(target, "done", { verdict: "inconclusive", reason: OUT_OF_TIME });
  }

  /** A rollback need only work. So does a release that the node had passed and left, before it heard that it was settled. */
  #skipsGates({ attempt, release, settled }: DesiredRelease): boolean {
    return release.rollbackTo !== undefined || (settled && attempt === this.#passed);
  }

  #report({ attempt }: DesiredRelease, phase: UpdateProgress["phase"], judgement: Judgement): void {
    if (attempt === this.desired[0]?.attempt) this.progress = { attempt, phase, ...judgement };
  }

  async #begin(target: DesiredRelease): Promise<void> {
    const { store, record, source } = this.#parts;
    const { attempt, release, gates } = target;
    const earlier = store.state.trial;
    if (earlier?.attempt === attempt && earlier.starts >= MOST_STARTS_ON_TRIAL)
      return this.#refuse(target, "fail", `the node died ${earlier.starts} times while it was live`);
    if (this.progress?.attempt !== attempt) this.#report(target, "fetching", { verdict: "inconclusive" });
    const files = await target.fetch(this.#deployment.good);
    for (const [name, file] of partsOf(release)) requireIntact(file, files[name] ?? new Uint8Array());
    try {
      const validated = await this.#deployment.validate(target, files, this.#skipsGates(target) ? undefined : gates);
      this.#candidate = { attempt, ...validated, activated: false };
    } catch (error) {
      const { message: reason } = error as Error;
      if (!(error instanceof UnfitRelease)) return this.#refuse(target, "fail", reason);
      this.#incompatible.push({ attempt, verdict: "fail", reason });
      record.add(source.name, "refused", { release: target.id, reason });
    }
  }

  async #advance(target: DesiredRelease, candidate: Candidate): Promise<void> {
    const { runner, store } = this.#parts;
    const { attempt, trial, version } = candidate;
    void trial.feed();
    const found = trial.judgement();
    const judgement: Judgement = this.#skipsGates(target) && found.verdict !== "fail" ? { verdict: "pass" } : found;
    const isLive = runner.serving === version;
    if (judgement.verdict === "fail" || judgement.verdict === "declined") {
      await this.#abandon(candidate);
      return this.#refuse(target, judgement.verdict, judgement.reason);
    }
    this.#report(target, isLive ? "live" : "shadow", judgement);
    if (judgement.verdict !== "pass") return;
    if (isLive) this.#passed = attempt;
    if (isLive && target.settled) return this.#commit(candidate);
    if (candidate.activated || !target.live) return;
    await this.#deployment.store(version);
    const starts = store.state.trial?.attempt === attempt ? store.state.trial.starts : 0;
    await store.update({ trial: { attempt, starts: starts + 1 } }).catch((error: Error) => {
      store.state.trial = undefined;
      throw error;
    });
    trial.goLive(this.#parts.recentP99Micros());
    candidate.activated = true;
    await this.#deployment.activate(version, target.moment);
  }

  /** The fleet now desires another release. */
  #leave(candidate: Candidate): Promise<void> {
    const { attempt, trial, version } = candidate;
    const settled = this.desired.some((other) => other.attempt === attempt && other.settled);
    const keeps =
      settled && this.#parts.runner.serving === version && !["fail", "declined"].includes(trial.judgement().verdict);
    return keeps ? this.#commit(candidate) : this.#abandon(candidate);
  }

  #commit({ trial, version }: Candidate): Promise<void> {
    trial.close();
    this.#candidate = undefined;
    return this.#deployment.commit(version);
  }

  async #abandon({ activated, version }: Candidate): Promise<void> {
    const { runner } = this.#parts;
    if (activated) await runner.cancel();
    if (runner.isServing(version)) await this.#deployment.rollBack();
    await this.endTrial();
  }

  async #refuse({ attempt, id }: DesiredRelease, verdict: RefusedAttempt["verdict"], reason = ""): Promise<void> {
    const { store, record, source } = this.#parts;
    record.add(source.name, verdict === "fail" ? "refused" : "declined", { release: id, reason });
    const refused = [{ attempt, verdict, reason }, ...store.state.refused].slice(0, KEPT_REFUSALS);
    await store.update({ refused }).catch(() => {});
  }
}
