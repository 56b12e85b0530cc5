import { z } from "zod";
import { validate } from "../base/json-file.ts";
import { check } from "../formats/checks.ts";
import { countRows, type RowLayout, type Rows } from "./rows.ts";

/** The share of the rows that is purged where nothing says how far the targets look ahead. */
const USUAL_PURGE = 0.01;

const SPLIT = z.strictObject({
  /** The share of the rows, at the end, that is held out. */
  validation: z.number().gt(0).lt(1).default(0.2),
  /** Each row's time, in any unit. */
  times: z.custom<Float64Array>((value) => value instanceof Float64Array, "expected a Float64Array").optional(),
  /** How far a target looks ahead: in the unit of `times`, or without them in rows. */
  horizon: z.number().nonnegative().optional(),
});

export type SplitOptions = z.input<typeof SPLIT>;

export interface Split {
  readonly training: Rows;
  readonly validation: Rows;
  /** The rows between them, whose targets look into the held-out period. */
  readonly purged: number;
}

/** Holds out the latest rows, and drops the earlier ones whose targets know anything of them. No window spans the cut. */
export function splitByTime(
  rows: Rows,
  layout: Pick<RowLayout, "features" | "targets">,
  options: SplitOptions = {},
): Split {
  const { validation, times, horizon } = validate(SPLIT, options, "options");
  const count = countRows(rows, layout);
  check(!times || times.length === count, `there are ${count} rows, but ${times?.length} times`);
  const disorder = times?.findIndex((time, i) => !(time >= times[Math.max(0, i - 1)])) ?? -1;
  check(disorder < 0, `the rows must be in time order, but row ${disorder + 1} is earlier than the one before it`);

  const start = count - Math.ceil(validation * count);
  const byTime = times && horizon !== undefined;
  const end = byTime
    ? times.findIndex((time) => time + horizon >= times[start])
    : start - Math.ceil(horizon ?? USUAL_PURGE * count);
  check(
    end > 0,
    `of ${count} rows, none is left for training once the last ${count - start} and those that look into them are gone`,
  );
  const part = (from: number, to: number): Rows => ({
    features: rows.features.subarray(from * layout.features, to * layout.features),
    targets: rows.targets.subarray(from * layout.targets, to * layout.targets),
  });
  return { training: part(0, end), validation: part(start, count), purged: start - end };
}
