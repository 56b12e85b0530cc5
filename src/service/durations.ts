import { createHistogram } from "node:perf_hooks";

/** A histogram of nanoseconds, to two digits. */
export class Durations {
  count = 0;
  readonly #histogram = createHistogram({ figures: 2 });

  /** NaN is a time that was not measured. */
  add(nanos: number): void {
    if (Number.isNaN(nanos)) return;
    this.count++;
    this.#histogram.record(Math.max(1, Math.round(nanos)));
  }

  /** 0 if it is empty. */
  microsAt(fraction: number): number {
    return this.count > 0 ? this.#histogram.percentile(100 * fraction) / 1000 : 0;
  }
}
