/** The mean is taken over about this many windows, so that the threshold is steady yet follows the feed. */
const MEAN_WINDOWS = 256;
const MEDIAN_WINDOWS = 64;
const LEAST_MILLIS = 1e-3;
/** A window counts in full if it lasts this share of the median. */
const FULL_SHARE = 0.8;
const LEAST_WEIGHT = 0.05;

/** How long windows last, on the clock of their rows. */
export class Pace {
  meanMillis = 0;
  /**
   * How much the last window counts, up to 1. A burst fills many windows with one moment of the market. It is measured
   * against the median, which a night without rows does not move.
   */
  weight = 1;
  readonly #recent = new Float64Array(MEDIAN_WINDOWS);
  #windows = 0;
  #start: number;

  constructor(firstMillis: number) {
    this.#start = firstMillis;
  }

  endWindow(millis: number): void {
    const lasted = Math.max(LEAST_MILLIS, millis - this.#start);
    this.#start = millis;
    this.#recent[this.#windows++ % MEDIAN_WINDOWS] = lasted;
    this.meanMillis += (lasted - this.meanMillis) / Math.min(this.#windows, MEAN_WINDOWS);
    const sorted = this.#recent.slice(0, this.#windows).sort();
    const median = sorted[(sorted.length - 1) >> 1];
    this.weight = Math.max(LEAST_WEIGHT, Math.min(1, lasted / (FULL_SHARE * median)));
  }
}
