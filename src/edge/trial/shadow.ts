// Runs a new model beside the running one, on the node's ticks, in a process that may crash without harm.
import { defined, PretickError } from "../../base/errors.ts";
import { parseJson } from "../../base/json-file.ts";
import { type Scoring, scorerOf } from "../../market/pipeline/scorer.ts";
import { serveParent } from "../../service/subprocess.ts";
import { Lender } from "../hot/loan.ts";
import { EVENT, Tick } from "../hot/ring.ts";
import { CHECKS, type Release, type ReleaseFiles } from "../release/release.ts";
import { checkVectors } from "../release/vectors.ts";
import type { Evidence } from "./gates.ts";
import { type ComparisonSettings, ComparisonTally, ConductTally } from "./tallies.ts";

export interface Entrant extends ReleaseFiles {
  readonly release: Release;
}

class Contender {
  readonly scorer: Scoring;
  conduct = new ConductTally();

  constructor({ release, bundle }: Entrant) {
    this.scorer = scorerOf(new Lender(bundle).model, release.score, release.features.length);
  }

  /** Its score for a tick, or NaN. */
  play(tick: Tick): number {
    const { scorer, conduct } = this;
    tick.replayTo(scorer);
    if (!(tick.events & EVENT.took) || !tick.row.every((value) => Number.isFinite(Math.fround(value))))
      return Number.NaN;
    const start = performance.now();
    try {
      if (scorer.answer() === "warming") return Number.NaN;
      conduct.add(1e6 * (performance.now() - start), Number.isFinite(scorer.score) ? "score" : "non-finite");
      scorer.prepare();
      return scorer.score;
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      conduct.add(1e6 * (performance.now() - start), "error");
      return Number.NaN;
    }
  }
}

class Contest {
  readonly #candidate: Contender;
  readonly #incumbent: Contender | undefined;
  readonly #settings: ComparisonSettings;
  readonly #tick: Tick;
  #comparison: ComparisonTally;

  constructor(candidate: Entrant, incumbent: Entrant | undefined, settings: Omit<ComparisonSettings, "thresholds">) {
    this.#candidate = new Contender(candidate);
    checkVectors(this.#candidate.scorer, parseJson(CHECKS, Buffer.from(candidate.checks).toString(), "its checks"));
    this.#incumbent = incumbent && new Contender(incumbent);
    this.#settings = {
      ...settings,
      thresholds: [this.#incumbent?.scorer.threshold ?? 0, this.#candidate.scorer.threshold],
    };
    this.#comparison = new ComparisonTally(this.#settings);
    this.#tick = new Tick(candidate.release.features.length);
  }

  play(records: Float64Array, afterGap: boolean): Evidence {
    const [candidate, incumbent, tick] = [this.#candidate, this.#incumbent, this.#tick];
    if (afterGap) for (const contender of [candidate, incumbent]) contender?.scorer.reset();
    for (let at = 0; at < records.length; at += tick.stride) {
      tick.read(records, at).afterSilence ||= afterGap && at === 0;
      const [running, offered] = [incumbent?.play(tick) ?? Number.NaN, candidate.play(tick)];
      if (Number.isFinite(offered)) tick.status = "ready";
      this.#comparison.add(tick, running, offered);
    }
    return {
      conduct: candidate.conduct.result(),
      incumbentP99Micros: incumbent?.conduct.result().p99Micros,
      comparison: incumbent && this.#comparison.result(),
    };
  }

  forget(): void {
    this.#comparison = new ComparisonTally(this.#settings);
  }
}

let contest: Contest | undefined;

const api = {
  open(...entrants: ConstructorParameters<typeof Contest>): void {
    contest = new Contest(...entrants);
  },
  play: (records: Float64Array, afterGap: boolean): Evidence => defined(contest).play(records, afterGap),
  /** Starts the comparison anew. */
  forget: (): void => defined(contest).forget(),
};
export type Shadow = typeof api;

serveParent(api);
