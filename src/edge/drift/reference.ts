import { z } from "zod";
import { ASPECTS } from "./summary.ts";

export const DRIFT_OPTIONS = z.object({
  /** Rows in a window. */
  window: z.int().min(2).max(1e9),
  /** The share of drift-free windows that may alarm, for all columns together. */
  falseAlarmRate: z.number().gt(0).max(0.5),
});

/** An aspect alarms when it is more than `tolerance` from `usual`. */
const BAND = z.strictObject({ usual: z.number(), tolerance: z.number().positive() });

const COLUMN = z.strictObject({
  name: z.string(),
  median: z.number(),
  unit: z.number().min(1e-100),
  bands: z.record(z.enum(ASPECTS), BAND),
});

/** What normal rows look like. Plain JSON, of a size that depends only on the number of columns. */
export const DRIFT_REFERENCE = z.strictObject({
  version: z.literal(1),
  ...DRIFT_OPTIONS.shape,
  /** How many windows it was calibrated on. */
  windows: z.int().positive(),
  columns: z.array(COLUMN).min(1),
});

export type DriftOptions = z.infer<typeof DRIFT_OPTIONS>;
export type DriftReference = z.infer<typeof DRIFT_REFERENCE>;
