import { Outcomes, type PricedTick } from "../../edge/internal.ts";
import { RowQueue } from "../../market/buffers.ts";
import type { Rows } from "../../train/index.ts";

/** A pipeline's latest features with the returns that followed. They stay in this process and its trainer. */
export class RecentRows {
  readonly #width: number;
  readonly #outcomes: Outcomes;
  readonly #rows: RowQueue;
  readonly #numbered: Float64Array;
  #last = Number.NaN;

  constructor(width: number, horizon: number, most: number) {
    this.#width = width;
    this.#rows = new RowQueue(width + 1);
    this.#numbered = new Float64Array(width + 1);
    this.#outcomes = new Outcomes(width + 1, horizon, (values, afterBreak) => {
      // A row of NaN keeps windows from spanning a hole.
      if (afterBreak || values[0] !== this.#last + 1) this.#append(values.subarray(1).map(() => Number.NaN));
      this.#last = values[0];
      this.#append(values.subarray(1));
      while (this.#rows.length > most) this.#rows.dropOldest();
    });
  }

  get length(): number {
    return this.#rows.length;
  }

  add(tick: PricedTick & { readonly sequence: number; readonly row: Float64Array }): void {
    this.#numbered[0] = tick.sequence;
    this.#numbered.set(tick.row, 1);
    this.#outcomes.add(tick, this.#numbered);
  }

  last(count: number): Rows {
    const { values, end, length, width } = this.#rows;
    const kept = Math.min(count, length);
    const features = new Float32Array(kept * this.#width);
    const targets = new Float32Array(kept);
    for (let row = 0, at = end - kept * width; row < kept; row++, at += width) {
      features.set(values.subarray(at, at + this.#width), row * this.#width);
      targets[row] = values[at + this.#width];
    }
    return { features, targets };
  }

  #append(row: Float64Array): void {
    const at = this.#rows.append();
    this.#rows.values.set(row, at);
  }
}
