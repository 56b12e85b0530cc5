import { z } from "zod";
import { ASPECTS, byAspect, leastDeviation } from "./summary.ts";

export const WINDOW = z.int().min(2).max(1e9);
const RATE = z.number().gt(0).max(0.5);
export const LEAST_WINDOWS = 10;

export const DRIFT_OPTIONS = z.object({
  /** Rows in a window. */
  window: WINDOW,
  /** For a monitor that is given no time between false alarms: how many a window may raise, for all columns together. */
  falseAlarmRate: RATE.default(1e-6),
});

/** Of one aspect over the windows. The covariance is with the window before, and `fourth` is of what that leaves unexplained. */
const MOMENTS = z.strictObject({
  mean: z.number(),
  variance: z.number().nonnegative(),
  covariance: z.number(),
  fourth: z.number().nonnegative(),
});

const COLUMN = { name: z.string(), median: z.number(), unit: z.number().min(1e-100) };

const FORMAT_2 = z.strictObject({
  version: z.literal(2),
  window: WINDOW,
  falseAlarmRate: RATE,
  /** How many windows it was calibrated on. */
  windows: z.int().min(LEAST_WINDOWS),
  /** Which of a pipeline's `symbols` made the rows. */
  symbol: z.string().optional(),
  columns: z.array(z.strictObject({ ...COLUMN, moments: z.record(z.enum(ASPECTS), MOMENTS) })).min(1),
});

/** `tolerance` is the aspect's deviation, times one threshold for the whole reference. */
const BAND = z.strictObject({ usual: z.number(), tolerance: z.number().positive() });

const FORMAT_1 = FORMAT_2.omit({ symbol: true }).extend({
  version: z.literal(1),
  columns: z.array(z.strictObject({ ...COLUMN, bands: z.record(z.enum(ASPECTS), BAND) })).min(1),
});

/** Format 1 lacks correlations and tails. These are guessed, and count as few windows, so that a monitor soon learns better. */
const GUESSED = { correlation: 0.5, kurtosis: 3, windows: 20 };

function upgrade({ columns, windows, ...options }: z.infer<typeof FORMAT_1>): DriftReference {
  // An aspect that never varied, as `missing` hardly does, has the least deviation, which gives the threshold away.
  const threshold = Math.min(
    ...columns.flatMap(({ bands }) =>
      ASPECTS.map((aspect) => bands[aspect].tolerance / leastDeviation(aspect, options.window)),
    ),
  );
  const { correlation, kurtosis } = GUESSED;
  const momentsOf = ({ usual, tolerance }: z.infer<typeof BAND>): AspectMoments => {
    const variance = (tolerance / threshold) ** 2;
    const fourth = kurtosis * (variance * (1 - correlation ** 2)) ** 2;
    return { mean: usual, variance, covariance: correlation * variance, fourth };
  };
  return {
    ...options,
    version: 2,
    windows: Math.min(windows, GUESSED.windows),
    columns: columns.map(({ bands, ...column }) => ({
      ...column,
      moments: byAspect((aspect) => momentsOf(bands[aspect])),
    })),
  };
}

/** What normal rows look like. Plain JSON, of a size that depends only on the number of columns. It upgrades format 1. */
export const DRIFT_REFERENCE = z
  .discriminatedUnion("version", [FORMAT_1, FORMAT_2])
  .transform((stored) => (stored.version === 1 ? upgrade(stored) : stored));

export type AspectMoments = z.infer<typeof MOMENTS>;
export type DriftOptions = z.input<typeof DRIFT_OPTIONS>;
export type DriftReference = z.infer<typeof FORMAT_2>;
export type StoredDriftReference = z.input<typeof DRIFT_REFERENCE>;
