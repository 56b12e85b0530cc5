import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { range, total } from "../../base/lists.ts";
import { momentsOf } from "./norm.ts";
import {
  type AspectMoments,
  DRIFT_OPTIONS,
  type DriftOptions,
  type DriftReference,
  LEAST_WINDOWS,
} from "./reference.ts";
import { type Aspect, byAspect, levelWeight, type Ruler, WindowSummary } from "./summary.ts";

/** These are enough for any rate of false alarms, because a monitor allows for their error and goes on learning. */
const ENOUGH_WINDOWS = 40;
/** The farthest window may be a glitch, so it counts as at most this many times as far as the next. */
const MOST_LEAD = 3;
/** Of a column that creeps, as a share of its median. A spread in basis points follows the price, and that is no drift. */
const LEAST_UNIT = 0.1;
/** A column creeps if a typical window covers at most this share of its whole variation. */
const CREEPING_SHARE = 0.5;
const FLOAT32_EPSILON = 2 ** -23;

/** The fewest rows that `calibrateDrift` accepts. A lax rate of false alarms needs fewer. */
export function rowsToCalibrate(options: DriftOptions): number {
  const { window, falseAlarmRate } = validate(DRIFT_OPTIONS, options, "drift options");
  return window * Math.min(ENOUGH_WINDOWS, Math.max(LEAST_WINDOWS, Math.ceil(2 / falseAlarmRate)));
}

/** Learns what is normal from `rows`, which are row-major and in time order. A last partial window is left out. */
export function calibrateDrift(columns: readonly string[], rows: Float32Array, options: DriftOptions): DriftReference {
  const needed = rowsToCalibrate(options);
  const { window, falseAlarmRate } = validate(DRIFT_OPTIONS, options, "drift options");
  const count = rows.length / columns.length;
  if (!Number.isInteger(count))
    throw new PretickError(`${rows.length} values are not whole rows of ${columns.length} columns`);
  if (count < needed)
    throw new PretickError(
      `drift with windows of ${window} rows takes ${needed} rows to calibrate, not ${count}: give more rows or a shorter window`,
    );

  const rulers = columns.map((_, column) =>
    rulerFor(
      new Float64Array(count).map((_, row) => rows[row * columns.length + column]),
      window,
    ),
  );
  const summary = new WindowSummary(rulers, window);
  const windows: WindowSummary["aspects"][] = [];
  for (let start = 0; start < rows.length; start += columns.length)
    if (summary.add(rows, start)) windows.push(summary.aspects);

  return {
    version: 2,
    window,
    falseAlarmRate,
    windows: windows.length,
    columns: columns.map((name, column) => ({
      name,
      ...rulers[column],
      moments: momentsOfColumn(windows.map((aspects) => aspects[column])),
    })),
  };
}

const medianOf = (values: Float64Array): number => values.toSorted()[values.length >> 1];

function medianDistance(values: Float64Array): number {
  const median = medianOf(values);
  return medianOf(values.map((value) => Math.abs(value - median)));
}

function creeps(values: Float64Array, window: number): boolean {
  const starts = range(Math.floor(values.length / window)).map((i) => i * window);
  const within = Float64Array.from(starts, (start) => medianDistance(values.subarray(start, start + window)));
  return !(medianOf(within) > CREEPING_SHARE * medianDistance(values));
}

/** The unit is a mean distance, which ties do not make zero. It is clipped, so that a wild value cannot inflate it. */
function rulerFor(values: Float64Array, window: number): Ruler {
  const finite = values.filter(Number.isFinite);
  const median = (medianOf(finite) ?? 0) + 0;
  const distances = finite
    .map((value) => Math.abs(value - median))
    .filter(Boolean)
    .sort();
  const clip = distances[Math.floor(0.999 * (distances.length - 1))];
  const unit = distances.reduce((sum, distance) => sum + Math.min(distance, clip), 0) / (finite.length || 1);
  // Rounding is no drift, even in a column that was constant.
  const least = (unit > 0 && creeps(finite, window) ? LEAST_UNIT : 16 * FLOAT32_EPSILON) * Math.abs(median);
  return { median, unit: Math.max(unit, least) || FLOAT32_EPSILON };
}

function momentsOfColumn(windows: readonly Record<Aspect, number>[]): Record<Aspect, AspectMoments> {
  const series = byAspect((aspect) => withoutGlitch(windows.map((window) => window[aspect])));
  const usualSpread = total(series.spread) / windows.length;
  const weights = windows.map(({ spread }) => levelWeight(spread, usualSpread));
  const usualLevel = total(series.level.map((level, i) => level * weights[i])) / total(weights);
  series.level = series.level.map((level, i) => usualLevel + (level - usualLevel) * weights[i]);
  return byAspect((aspect) => momentsOf(series[aspect]));
}

function withoutGlitch(values: readonly number[]): number[] {
  const median = medianOf(Float64Array.from(values));
  const distances = Float64Array.from(values, (value) => Math.abs(value - median)).sort();
  const limit = MOST_LEAD * distances[distances.length - 2];
  return values.map((value) => Math.max(median - limit, Math.min(median + limit, value)));
}
