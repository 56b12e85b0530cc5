/** What is measured of each column in each window. A change in one can upset those after it. */
export const ASPECTS = ["missing", "activity", "level", "spread"] as const;
export type Aspect = (typeof ASPECTS)[number];

export const byAspect = <T>(of: (aspect: Aspect) => T): Record<Aspect, T> =>
  Object.fromEntries(ASPECTS.map((aspect) => [aspect, of(aspect)])) as Record<Aspect, T>;

/**
 * What an aspect that never varied is still allowed. Counts are compared by their logarithms, and a quarter more or less
 * is never remarkable. The others get the noise of independent rows.
 */
export const leastDeviation = (aspect: Aspect, window: number): number =>
  aspect === "missing" || aspect === "activity" ? 0.25 : 0.5 / Math.sqrt(window);

/** The mean of a turbulent window says less, so its distance from the usual one is scaled down by this. */
export const levelWeight = (spread: number, usualSpread: number): number => Math.min(1, Math.exp(usualSpread - spread));

/** Brings a column's values near 0 and to about unit size. */
export interface Ruler {
  readonly median: number;
  readonly unit: number;
}

/** A spread below this many units is as good as none, which keeps its logarithm finite. */
const LEAST_SPREAD = 0.1;
const LINEAR_UNITS = 8;

/** Linear near the median and logarithmic far from it: one spike weighs little, yet no shift is too large to see. */
const tame = (units: number): number => LINEAR_UNITS * Math.asinh(units / LINEAR_UNITS);

/** Reduces rows to a few numbers per column and window. Calibration and monitoring share it, so they cannot differ. */
export class WindowSummary {
  /** For each column, of the last whole window. */
  aspects: readonly Readonly<Record<Aspect, number>>[] = [];
  readonly #window: number;
  readonly #medians: Float64Array;
  readonly #perUnit: Float64Array;
  readonly #previous: Float64Array;
  /** What `tame` made of those. Many columns keep their value from row to row. */
  readonly #tamed: Float64Array;
  readonly #sums: Float64Array;
  readonly #squares: Float64Array;
  readonly #changes: Uint32Array;
  readonly #present: Uint32Array;
  #rows = 0;

  constructor(rulers: readonly Ruler[], window: number) {
    const width = rulers.length;
    this.#window = window;
    this.#medians = Float64Array.from(rulers, ({ median }) => median);
    this.#perUnit = Float64Array.from(rulers, ({ unit }) => 1 / unit);
    this.#previous = new Float64Array(width).fill(Number.NaN);
    this.#tamed = new Float64Array(width);
    this.#sums = new Float64Array(width);
    this.#squares = new Float64Array(width);
    this.#changes = new Uint32Array(width);
    this.#present = new Uint32Array(width);
  }

  /** Takes the row at `start`, and tells whether it ended a window. */
  add(values: ArrayLike<number>, start: number): boolean {
    for (let column = 0; column < this.#medians.length; column++) {
      const value = Math.fround(values[start + column]);
      if (!Number.isFinite(value)) continue;
      const changed = value !== this.#previous[column];
      if (changed) this.#tamed[column] = tame((value - this.#medians[column]) * this.#perUnit[column]);
      const tamed = this.#tamed[column];
      this.#sums[column] += tamed;
      this.#squares[column] += tamed * tamed;
      if (this.#present[column]++ > 0 && changed) this.#changes[column]++;
      this.#previous[column] = value;
    }
    if (++this.#rows < this.#window) return false;
    this.#close();
    return true;
  }

  #close(): void {
    this.aspects = Array.from(this.#present, (present, column) => {
      const level = this.#sums[column] / (present || 1);
      const variance = Math.max(0, this.#squares[column] / (present || 1) - level * level);
      return {
        level,
        spread: Math.log(Math.sqrt(variance) + LEAST_SPREAD),
        activity: Math.log1p(this.#changes[column]),
        missing: Math.log1p(this.#window - present),
      };
    });
    for (const tally of [this.#sums, this.#squares, this.#changes, this.#present]) tally.fill(0);
    this.#rows = 0;
  }
}
