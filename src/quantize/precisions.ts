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

export const REDUCED = (Object.keys(FORMATS) as Format[]).filter((format) => format !== "float32");

/** Plain `int8` is whichever of its two kinds does better. */
export type Forced = Format | "int8";
export const PRECISIONS = [...Object.keys(FORMATS), "int8"] as readonly Forced[];
