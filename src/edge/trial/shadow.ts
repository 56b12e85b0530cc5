// Runs a new model beside the running one, on the node's ticks, in a process that may crash without harm.
import { defined, PretickError } from "../../base/errors.ts";
import { parseJson } from "../../base/json-file.ts";
import { getOrAdd } from "../../base/lists.ts";
import { type Scorer, scorerOf } from "../../market/pipeline/scorer.ts";
import type { Model } from "../../runtime/model.ts";
import { serveParent } from "../../service/subprocess.ts";
import type { TickRing } from "../hot/ring.ts";
import { RECORD_LENGTH, Tick } from "../hot/tick.ts";
import { loadNative } from "../release/native-model.ts";
import { CHECKS, type Release, type ReleaseFiles } from "../release/release.ts";
import { checkVectors } from "../release/vectors.ts";
import type { Evidence } from "./gates.ts";
import { ScorePairs } from "./pairs.ts";
import { type Contender, type RateSettings, RateTally } from "./signal-rates.ts";
import { type ComparisonSettings, ComparisonTally, HealthTally } from "./tallies.ts";

export interface ShadowRelease extends ReleaseFiles {
  readonly release: Release;
  /** The number that the records of its features' rows have. */
  readonly featureSet: number;
}

type Settings = ComparisonSettings & RateSettings;
type Batch = ReturnType<TickRing["slice"]>;

class ShadowModel {
  readonly featureSet: number;
  readonly health = new HealthTally();
  readonly #model: Model;
  readonly #release: Release;
  readonly #scorers = new Map<number, Scorer>();

  constructor({ release, bundle, featureSet }: ShadowRelease) {
    this.featureSet = featureSet;
    this.#model = loadNative(bundle).model;
    this.#release = release;
  }

  scorerOf(symbol: number): Scorer {
    const { score, features } = this.#release;
    return getOrAdd(this.#scorers, symbol, () => scorerOf(this.#model, score, features.length));
  }

  /** Its score for one of its own rows, or NaN. */
  play(tick: Tick): number {
    const { health } = this;
    const scorer = this.scorerOf(tick.symbol);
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
  readonly #settings: Settings;
  readonly #tick = new Tick();
  /** For each ring, the record that should come next, and the symbols that have had rows since it last did not. */
  readonly #rings: { next: number; readonly symbols: Map<number, ScorePairs> }[] = [];
  #comparison: ComparisonTally;
  #rates: RateTally;

  constructor(candidate: ShadowRelease, incumbent: ShadowRelease | undefined, settings: Omit<Settings, "thresholds">) {
    const checks = parseJson(CHECKS, Buffer.from(candidate.checks).toString(), "its checks");
    this.#candidate = new ShadowModel(candidate);
    checkVectors(this.#candidate.scorerOf(0), checks);
    this.#incumbent = incumbent && new ShadowModel(incumbent);
    const thresholds = [incumbent?.release.score.threshold ?? 0, candidate.release.score.threshold] as const;
    this.#settings = { ...settings, thresholds };
    this.#comparison = new ComparisonTally(this.#settings);
    this.#rates = new RateTally(this.#settings);
  }

  /** Takes a batch from each ring. */
  play(batches: readonly Batch[]): Evidence {
    const candidate = this.#candidate;
    const incumbent = this.#incumbent;
    for (const [i, batch] of batches.entries()) {
      const count = batch.records.length / RECORD_LENGTH;
      const symbols = this.#rings[i]?.next === batch.start ? this.#rings[i].symbols : new Map<number, ScorePairs>();
      this.#rings[i] = { next: batch.start + count, symbols };
      for (let place = 0; place < count; place++) {
        const tick = this.#tick.read(batch, place);
        const pairs = symbols.get(tick.symbol) ?? this.#begin(tick.symbol, symbols);
        if (tick.featureSet === incumbent?.featureSet) this.#compare("running", pairs, incumbent.play(tick));
        if (tick.featureSet !== candidate.featureSet) continue;
        const score = candidate.play(tick);
        if (incumbent) this.#compare("candidate", pairs, score);
      }
    }
    return {
      health: candidate.health.result(),
      incumbentP99Micros: incumbent?.health.result().p99Micros,
      comparison: incumbent && this.#comparison.result(),
      rates: incumbent && this.#rates.result(),
    };
  }

  forget(): void {
    this.#comparison = new ComparisonTally(this.#settings);
    this.#rates = new RateTally(this.#settings);
  }

  #compare(model: Contender, pairs: ScorePairs, score: number): void {
    pairs.add(model, this.#tick, score);
    this.#rates.add(model, this.#tick, score);
  }

  /** Rows of the symbol may have been skipped before this one. */
  #begin(symbol: number, symbols: Map<number, ScorePairs>): ScorePairs {
    for (const model of [this.#candidate, this.#incumbent]) model?.scorerOf(symbol).reset();
    this.#rates.restart(symbol);
    const pairs = new ScorePairs((tick, running, candidate) => this.#comparison.add(tick, running, candidate, symbol));
    symbols.set(symbol, pairs);
    return pairs;
  }
}

let run: ShadowRun | undefined;

const api = {
  open(...releases: ConstructorParameters<typeof ShadowRun>): void {
    run = new ShadowRun(...releases);
  },
  play: (batches: readonly Batch[]): Evidence => defined(run).play(batches),
  /** Starts the comparison anew. */
  forget: (): void => defined(run).forget(),
};
export type Shadow = typeof api;

serveParent(api);
