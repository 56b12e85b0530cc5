// The statistics that the gates judge.
import { sideOf } from "../../market/pipeline/side.ts";
import { Durations } from "../../service/durations.ts";
import { Outcomes, type PricedTick } from "../outcomes.ts";
import { CLEARLY, type Gates, type Health, type TrialComparison } from "./gates.ts";

export class HealthTally {
  #ticks = 0;
  #errors = 0;
  #firstError: string | undefined;
  #nonFinite = 0;
  readonly #times = new Durations();

  add(nanos: number, outcome: "score" | "error" | "non-finite", message?: string): void {
    this.#firstError ??= message;
    this.#ticks++;
    this.#times.add(nanos);
    if (outcome === "error") this.#errors++;
    if (outcome === "non-finite") this.#nonFinite++;
  }

  result(): Health {
    const timed = this.#times.count;
    // A few slow ticks are the machine's doing, however few ticks there are.
    const surelyBelow = 0.99 - CLEARLY * Math.sqrt((0.99 * 0.01) / timed) - 10 / timed;
    return {
      ticks: this.#ticks,
      errors: this.#errors,
      firstError: this.#firstError,
      nonFinite: this.#nonFinite,
      p99Micros: this.#times.microsAt(0.99),
      p99FloorMicros: surelyBelow > 0 ? this.#times.microsAt(surelyBelow) : 0,
    };
  }
}

export interface ComparisonSettings {
  readonly quality: Gates["quality"];
  readonly horizon: number;
  readonly feeBp: number;
  readonly thresholds: readonly [running: number, candidate: number];
}

/** Labels overlap in time, so gains are averaged over blocks that are long enough to be nearly independent. */
const HORIZONS_IN_A_BLOCK = 2;

export class ComparisonTally {
  readonly #settings: ComparisonSettings;
  /** For each symbol. */
  readonly #outcomes: Outcomes[] = [];
  #signals = 0;
  #opposed = 0;
  #block = { end: -Infinity, sum: 0, rows: 0 };
  readonly #blocks = { count: 0, sum: 0, squares: 0 };

  constructor(settings: ComparisonSettings) {
    this.#settings = settings;
  }

  /** A score is NaN where its model gave none. */
  add(tick: PricedTick, running: number, candidate: number, symbol = 0): void {
    const compared = Number.isFinite(running + candidate);
    this.#outcomes[symbol] ??= new Outcomes(3, this.#settings.horizon, ([time, theirs, ours, label]) =>
      this.#addGain(time, this.#worth(ours, 1, label) - this.#worth(theirs, 0, label)),
    );
    this.#outcomes[symbol].add(tick, compared ? [tick.time, running, candidate] : undefined);
    const { thresholds } = this.#settings;
    if (!compared || !(sideOf(running, thresholds[0]) || sideOf(candidate, thresholds[1]))) return;
    this.#signals++;
    if (Math.sign(running) !== Math.sign(candidate)) this.#opposed++;
  }

  result(): TrialComparison {
    const { count, sum, squares } = this.#blocks;
    const mean = count > 0 ? sum / count : 0;
    const error = count > 1 ? Math.sqrt(Math.max(0, squares - sum * mean) / (count - 1) / count) : 0;
    return { signals: this.#signals, opposed: this.#opposed, gain: { blocks: count, mean, error } };
  }

  #worth(score: number, model: 0 | 1, label: number): number {
    const { quality, thresholds, feeBp } = this.#settings;
    if (quality === "squared-error") return -((score - label) ** 2);
    const side = sideOf(score, thresholds[model]);
    return side * label - Math.abs(side) * feeBp;
  }

  #addGain(time: number, gain: number): void {
    if (time >= this.#block.end) {
      const { sum, rows } = this.#block;
      if (rows > 0) {
        this.#blocks.count++;
        this.#blocks.sum += sum / rows;
        this.#blocks.squares += (sum / rows) ** 2;
      }
      this.#block = { end: time + HORIZONS_IN_A_BLOCK * this.#settings.horizon, sum: 0, rows: 0 };
    }
    this.#block.sum += gain;
    this.#block.rows++;
  }
}
