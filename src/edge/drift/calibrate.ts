import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { range, total } from "../../base/lists.ts";
import { DRIFT_OPTIONS, type DriftOptions, type DriftReference } from "./reference.ts";
import { ASPECTS, type Aspect, type Ruler, WindowSummary } from "./summary.ts";

/** So many calibration windows must reach the threshold, so that one freak window cannot set it. */
const LEAST_ALARMS = 2;
/** A window is judged without the whole stretch of time that it lies in, because its neighbours resemble it. */
const STRETCHES = 5;
/** Counts are compared by their logarithms, and a quarter more or less is never remarkable. */
const LEAST_COUNT_DEVIATION = 0.25;
/** Of a column that creeps, as a share of its median. A spread in basis points follows the price, and that is no drift. */
const LEAST_UNIT = 0.1;
/** A column creeps if a typical window covers at most this share of its whole variation. */
const CREEPING_SHARE = 0.5;
const FLOAT32_EPSILON = 2 ** -23;

interface Norm {
  readonly usual: number;
  readonly deviation: number;
}

/** The fewest rows with which `calibrateDrift` can keep this false-alarm rate. */
export function rowsToCalibrate(options: DriftOptions): number {
  const { window, falseAlarmRate } = validate(DRIFT_OPTIONS, options, "drift options");
  return window * Math.max(2 * STRETCHES, Math.ceil(LEAST_ALARMS / falseAlarmRate));
}

/** Learns what is normal from `rows`, which are row-major and in time order. A last partial window is left out. */
export function calibrateDrift(columns: readonly string[], rows: Float32Array, options: DriftOptions): DriftReference {
  const needed = rowsToCalibrate(options);
  const { window, falseAlarmRate } = options;
  const count = rows.length / columns.length;
  if (!Number.isInteger(count))
    throw new PretickError(`${rows.length} values are not whole rows of ${columns.length} columns`);
  if (count < needed)
    throw new PretickError(
      `a false-alarm rate of ${falseAlarmRate} with windows of ${window} rows takes ${needed} rows to calibrate, ` +
        `not ${count}: give more rows, a shorter window or a higher rate`,
    );

  const rulers = columns.map((_, column) =>
    rulerFor(
      new Float64Array(count).map((_, row) => rows[row * columns.length + column]),
      window,
    ),
  );
  const summary = new WindowSummary(rulers, window);
  const windows: Float64Array[] = [];
  for (let start = 0; start < rows.length; start += columns.length)
    if (summary.add(rows, start)) windows.push(summary.aspects.slice());

  // The conformal quantile: a new window is as likely to rank anywhere among these as they are themselves.
  const alarms = Math.floor(falseAlarmRate * (windows.length + 1));
  const threshold = Math.max(1, heldOutScores(windows, window).sort((a, b) => b - a)[alarms - 1]);
  const bands = normsOf(windows, window).map(({ usual, deviation }) => ({ usual, tolerance: threshold * deviation }));
  return {
    version: 1,
    window,
    falseAlarmRate,
    windows: windows.length,
    columns: columns.map((name, column) => ({
      name,
      ...rulers[column],
      bands: Object.fromEntries(ASPECTS.map((aspect, i) => [aspect, bands[column * ASPECTS.length + i]])) as Record<
        Aspect,
        (typeof bands)[number]
      >,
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

/**
 * How each aspect of each column varies from window to window. Fourth powers give an aspect with heavy tails a wider
 * band, so that it does not raise the threshold of all the others. The farthest window is left out: it may be a glitch.
 */
function normsOf(windows: readonly Float64Array[], window: number): Norm[] {
  return range(windows[0].length).map((i) => {
    const values = windows.map((aspects) => aspects[i]).sort((a, b) => a - b);
    const usual = values[values.length >> 1];
    const powers = values.map((value) => (value - usual) ** 4);
    const kept = powers[0] > powers[powers.length - 1] ? powers.slice(1) : powers.slice(0, -1);
    const deviation = (total(kept) / kept.length) ** 0.25;
    const isCount = ["activity", "missing"].includes(ASPECTS[i % ASPECTS.length]);
    // An aspect that never varied is still allowed the noise of independent rows.
    return { usual, deviation: Math.max(deviation, isCount ? LEAST_COUNT_DEVIATION : 0.5 / Math.sqrt(window)) };
  });
}

/** For each window, how many deviations its most unusual aspect is from the other stretches. */
function heldOutScores(windows: readonly Float64Array[], window: number): number[] {
  return range(STRETCHES).flatMap((stretch) => {
    const [start, end] = [stretch, stretch + 1].map((edge) => Math.floor((edge * windows.length) / STRETCHES));
    const norms = normsOf(windows.toSpliced(start, end - start), window);
    return windows
      .slice(start, end)
      .map((aspects) =>
        norms.reduce((most, { usual, deviation }, i) => Math.max(most, Math.abs(aspects[i] - usual) / deviation), 0),
      );
  });
}
