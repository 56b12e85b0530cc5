import { EVENT } from "./tick.ts";

/** The last rows that a model took without a break. Another process's model gets its window or state back from them. */
export class ModelRows {
  /** How many the model needs. */
  most = 0;
  #rows: Float64Array[] = [];

  /** Call it after each row. `events` say what that meant for the model. */
  follow(row: Float64Array, events: number): void {
    if (events & EVENT.reset) this.clear();
    if (events & EVENT.took) this.add(row);
  }

  add(row: Float64Array): void {
    if (this.#rows.push(row.slice()) > this.most) this.#rows.splice(0, this.#rows.length - this.most);
  }

  clear(): void {
    this.#rows = [];
  }

  copy(): Float64Array<ArrayBuffer> {
    const all = new Float64Array(this.#rows.length * (this.#rows.at(0)?.length ?? 0));
    for (const [i, row] of this.#rows.entries()) all.set(row, i * row.length);
    return all;
  }
}
