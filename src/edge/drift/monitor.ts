import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { DRIFT_REFERENCE, type DriftReference } from "./reference.ts";
import { ASPECTS, type Aspect, WindowSummary } from "./summary.ts";

export interface ColumnDrift {
  readonly name: string;
  /** Above 1, the column has drifted. */
  readonly score: number;
  /** The first aspect that is past its threshold, or else the nearest to it. */
  readonly aspect: Aspect;
}

export interface DriftReport {
  readonly drifted: boolean;
  readonly columns: readonly ColumnDrift[];
}

/** Compares consecutive windows of rows with a reference. It keeps no rows. */
export class DriftMonitor {
  readonly reference: DriftReference;
  readonly #summary: WindowSummary;

  constructor(reference: DriftReference) {
    this.reference = validate(DRIFT_REFERENCE, reference, "drift reference");
    this.#summary = new WindowSummary(this.reference.columns, this.reference.window);
  }

  /** Takes one value for each column. The last row of each window gets a report. */
  add(row: ArrayLike<number>): DriftReport | undefined {
    const { columns } = this.reference;
    if (row.length !== columns.length)
      throw new PretickError(`the drift reference has ${columns.length} columns, but this row has ${row.length}`);
    return this.#summary.add(row, 0) ? this.#report() : undefined;
  }

  #report(): DriftReport {
    const columns = this.reference.columns.map(({ name, bands }, column): ColumnDrift => {
      const scores = ASPECTS.map((aspect, i) => {
        const { usual, tolerance } = bands[aspect];
        return Math.abs(this.#summary.aspects[column * ASPECTS.length + i] - usual) / tolerance;
      });
      const score = Math.max(...scores);
      return { name, score, aspect: ASPECTS[scores.findIndex((each) => each >= Math.min(score, 1))] };
    });
    return { drifted: columns.some(({ score }) => score > 1), columns };
  }
}
