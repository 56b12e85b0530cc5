// JSON has no NaN and no infinity, so they go as text. These are for `JSON.stringify` and `JSON.parse`.
const NOT_FINITE = ["NaN", "Infinity", "-Infinity"];

export const nonFiniteToText = (_: string, value: unknown): unknown =>
  typeof value === "number" && !Number.isFinite(value) ? String(value) : value;

export const nonFiniteFromText = (_: string, value: unknown): unknown =>
  NOT_FINITE.includes(value as string) ? Number(value) : value;
