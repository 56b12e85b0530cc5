import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { AspectTest, type Direction, type Terms } from "./cusum.ts";
import { Norm } from "./norm.ts";
import { Pace } from "./pace.ts";
import { DRIFT_REFERENCE, type DriftReference, type StoredDriftReference } from "./reference.ts";
import { ASPECTS, type Aspect, byAspect, leastDeviation, levelWeight, WindowSummary } from "./summary.ts";

const MOST_RATE = 0.5;

export const MONITOR_OPTIONS = z.strictObject({
  /** The least mean time between false alarms, for all columns together, on the clock of the rows' times. */
  falseAlarmMillis: z.number().positive().optional(),
});
export type DriftMonitorOptions = z.infer<typeof MONITOR_OPTIONS>;

export interface ColumnDrift {
  readonly name: string;
  /** The evidence over its threshold, up to 10. Above 1, the column has drifted. */
  readonly score: number;
  /** The first aspect that is past its threshold, or else the nearest to it. */
  readonly aspect: Aspect;
  readonly direction: Direction;
}

export interface DriftReport {
  readonly drifted: boolean;
  readonly columns: readonly ColumnDrift[];
}

/** Gathers evidence, window by window, that rows differ from a reference. It keeps no rows. */
export class DriftMonitor {
  /** As it was given, in the present format. What the monitor learns is not added to it. */
  readonly reference: DriftReference;
  readonly #summary: WindowSummary;
  readonly #tests: readonly Record<Aspect, AspectTest>[];
  readonly #falseAlarmMillis: number | undefined;
  #pace: Pace | undefined;

  constructor(reference: StoredDriftReference, options: DriftMonitorOptions = {}) {
    this.reference = validate(DRIFT_REFERENCE, reference, "drift reference");
    this.#falseAlarmMillis = validate(MONITOR_OPTIONS, options, "drift options").falseAlarmMillis;
    const { columns, window, windows } = this.reference;
    this.#summary = new WindowSummary(columns, window);
    this.#tests = columns.map(({ moments }) =>
      byAspect((aspect) => new AspectTest(new Norm(moments[aspect], windows, leastDeviation(aspect, window)))),
    );
  }

  /** Takes one value for each column, and with `falseAlarmMillis` the row's time. The last row of each window gets a report. */
  add(row: ArrayLike<number>, millis = Number.NaN): DriftReport | undefined {
    const { columns } = this.reference;
    if (row.length !== columns.length)
      throw new PretickError(`the drift reference has ${columns.length} columns, but this row has ${row.length}`);
    if (this.#falseAlarmMillis !== undefined) {
      if (!Number.isFinite(millis))
        throw new PretickError("with falseAlarmMillis, each row needs its time in milliseconds");
      this.#pace ??= new Pace(millis);
    }
    if (!this.#summary.add(row, 0)) return undefined;
    this.#pace?.endWindow(millis);
    const terms = this.#terms();
    const judged = columns.map(({ name }, column) => this.#judge(name, column, terms));
    return { drifted: judged.some(({ score }) => score > 1), columns: judged };
  }

  #terms(): Terms {
    const { columns, falseAlarmRate } = this.reference;
    const [pace, between] = [this.#pace, this.#falseAlarmMillis];
    const rate = pace && between ? Math.min(MOST_RATE, pace.meanMillis / between) : falseAlarmRate;
    // Each aspect of each column, in each direction, gets an equal share of the false alarms.
    return { threshold: Math.log((2 * ASPECTS.length * columns.length) / rate), weight: pace?.weight ?? 1 };
  }

  #judge(name: string, column: number, terms: Terms): ColumnDrift {
    const tests = this.#tests[column];
    const measured = { ...this.#summary.aspects[column] };
    const { mean } = tests.level.norm;
    measured.level = mean + (measured.level - mean) * levelWeight(measured.spread, tests.spread.norm.mean);
    let worst: Aspect = ASPECTS[0];
    let score = 0;
    for (const aspect of ASPECTS) {
      const test = tests[aspect];
      test.add(measured[aspect], terms);
      if (score <= 1 && test.score > score) worst = aspect;
      score = Math.max(score, test.score);
    }
    return { name, score, aspect: worst, direction: tests[worst].direction };
  }
}
