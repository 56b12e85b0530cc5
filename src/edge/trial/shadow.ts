// Runs a new model beside the running one, on the node's ticks, in a process that may crash without harm.
import { defined, PretickError } from "../../base/errors.ts";
import { parseJson } from "../../base/json-file.ts";
import { type Scorer, scorerOf } from "../../market/pipeline/scorer.ts";
import { serveParent } from "../../service/subprocess.ts";
import { Tick } from "../hot/ring.ts";
import { loadNative } from "../release/native-model.ts";
import { CHECKS, type Release, type ReleaseFiles } from "../release/release.ts";
import { checkVectors } from "../release/vectors.ts";
import type { Evidence } from "./gates.ts";
import { type ComparisonSettings, ComparisonTally, HealthTally } from "./tallies.ts";

export interface ShadowRelease extends ReleaseFiles {
  readonly release: Release;
}

class ShadowModel {
  readonly scorer: Scorer;
  health = new HealthTally();

  constructor({ release, bundle }: ShadowRelease) {
    this.scorer = scorerOf(loadNative(bundle).model, release.score, release.features.length);
  }

  /** Its score for a tick, or NaN. */
  play(tick: Tick): number {
    const { scorer, health } = this;
    tick.replayTo(scorer);
    if (!tick.isScorable) return Number.NaN;
    const start = performance.now();
    try {
      if (scorer.answer() === "warming") return Number.NaN;
      health.add(1e6 * (performance.now() - start), Number.isFinite(scorer.score) ? "score" : "non-finite");
      scorer.prepare();
      return scorer.score;
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      health.add(1e6 * (performance.now() - start), "error", error.message);
      return Number.NaN;
    }
  }
}

class ShadowRun {
  readonly #candidate: ShadowModel;
  readonly #incumbent: ShadowModel | undefined;
  readonly #settings: ComparisonSettings;
  readonly #tick: Tick;
  #comparison: ComparisonTally;

  constructor(
    candidate: ShadowRelease,
    incumbent: ShadowRelease | undefined,
    settings: Omit<ComparisonSettings, "thresholds">,
  ) {
    this.#candidate = new ShadowModel(candidate);
    checkVectors(this.#candidate.scorer, parseJson(CHECKS, Buffer.from(candidate.checks).toString(), "its checks"));
    this.#incumbent = incumbent && new ShadowModel(incumbent);
    this.#settings = {
      ...settings,
      thresholds: [this.#incumbent?.scorer.threshold ?? 0, this.#candidate.scorer.threshold],
    };
    this.#comparison = new ComparisonTally(this.#settings);
    this.#tick = new Tick(candidate.release.features.length);
  }

  play(records: Float64Array, afterGap: boolean): Evidence {
    const candidate = this.#candidate;
    const incumbent = this.#incumbent;
    const tick = this.#tick;
    if (afterGap) for (const model of [candidate, incumbent]) model?.scorer.reset();
    for (let at = 0; at < records.length; at += tick.stride) {
      tick.read(records, at).afterBreak ||= afterGap && at === 0;
      const running = incumbent?.play(tick) ?? Number.NaN;
      const offered = candidate.play(tick);
      if (Number.isFinite(offered)) tick.status = "ready";
      this.#comparison.add(tick, running, offered);
    }
    return {
      health: candidate.health.result(),
      incumbentP99Micros: incumbent?.health.result().p99Micros,
      comparison: incumbent && this.#comparison.result(),
    };
  }

  forget(): void {
    this.#comparison = new ComparisonTally(this.#settings);
  }
}

let run: ShadowRun | undefined;

const api = {
  open(...releases: ConstructorParameters<typeof ShadowRun>): void {
    run = new ShadowRun(...releases);
  },
  play: (records: Float64Array, afterGap: boolean): Evidence => defined(run).play(records, afterGap),
  /** Starts the comparison anew. */
  forget: (): void => defined(run).forget(),
};
export type Shadow = typeof api;

serveParent(api);
