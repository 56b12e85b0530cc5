// The three series of a model that are watched for drift, as a node and a release's reference both see them.
import { nameOf } from "../market/formula/names.ts";
import type { PipelineConfig } from "../market/pipeline/config.ts";
import { horizonOf, Outcomes, type PricedTick } from "./outcomes.ts";
import { DRIFT_KINDS, type DriftKind } from "./release/release.ts";

export const DEFAULT_WINDOW = 250;

export interface ScoredTick extends PricedTick {
  readonly score: number;
  readonly row: Float64Array;
}

export const driftColumns = ({ features }: PipelineConfig): Record<DriftKind, string[]> => ({
  features: features.map(nameOf),
  predictions: ["score"],
  outcomes: ["error", "edge"],
});

export const byDriftKind = <T>(of: (kind: DriftKind) => T): Record<DriftKind, T> =>
  Object.fromEntries(DRIFT_KINDS.map((kind) => [kind, of(kind)])) as Record<DriftKind, T>;

/** `row` is valid only during the call. */
type RowListener = (kind: DriftKind, row: Float64Array, millis: number) => void;

/** Turns one symbol's ticks into rows of its features, its scores, and how those turn out once the horizon has passed. */
export class DriftRows {
  readonly #emit: RowListener;
  readonly #every: number;
  readonly #outcomes: Outcomes;
  readonly #score = new Float64Array(1);
  readonly #outcome = new Float64Array(2);
  #untilWatched = 0;
  #millis = 0;

  /** One tick in `every` makes rows. */
  constructor(config: PipelineConfig, emit: RowListener, every = 1) {
    this.#emit = emit;
    this.#every = every;
    this.#outcomes = new Outcomes(1, horizonOf(config), (values) => this.#addOutcome(values[0], values[1]));
  }

  add(tick: ScoredTick): void {
    const isWatched = this.#untilWatched === 0;
    this.#untilWatched = (this.#untilWatched || this.#every) - 1;
    const scored = isWatched && Number.isFinite(tick.score) ? this.#score : undefined;
    this.#millis = tick.time / 1e6;
    this.#score[0] = tick.score;
    this.#outcomes.add(tick, scored);
    if (isWatched && tick.status === "ready") this.#emit("features", tick.row, this.#millis);
    if (scored) this.#emit("predictions", scored, this.#millis);
  }

  #addOutcome(score: number, label: number): void {
    this.#outcome[0] = label - score;
    this.#outcome[1] = Math.sign(score) * label;
    this.#emit("outcomes", this.#outcome, this.#millis);
  }
}
