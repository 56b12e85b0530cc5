// The formats that a layer can take, and the precisions that a user can force.
/** What a layer can be turned into, and the bytes that a weight then takes. */
export const FORMATS = {
  float32: 4,
  float16: 2,
  bfloat16: 2,
  int16: 2,
  "int8-dynamic": 1,
  "int8-static": 1,
  int4: 0.5625,
} as const;
export type Format = keyof typeof FORMATS;

/** What the search tries. `int8-static` is no faster than `int8-dynamic`, and coarser in a calm market. */
export const REDUCED: readonly Format[] = ["float16", "bfloat16", "int16", "int8-dynamic", "int4"];

/** The budget of error where a format is forced and none is given. */
export const DEFAULT_MAX_ERROR = 0.05;

/** Plain `int8` is `int8-dynamic`. */
export type Forced = Format | "int8";
export const PRECISIONS = [...Object.keys(FORMATS), "int8"] as readonly Forced[];
