import { parseDuration } from "../../base/duration.ts";
import { PretickError } from "../../base/errors.ts";
import { leastBy } from "../../base/lists.ts";

const HOUR = 3600e9;
const DAY = 24 * HOUR;
/** The fewest and the most days in a month, a quarter and a year. */
const CALENDAR_SPANS = [
  [28, 31],
  [89, 92],
  [365, 366],
];
/** Bars have a few different steps. The limit keeps the count small for rows that are not bars. */
const MAX_DISTINCT_STEPS = 1024;

/** The times between a table's rows, in nanoseconds. */
export class TimeSteps {
  least = Infinity;
  readonly #counts = new Map<number, number>();

  add(step: number): void {
    this.least = Math.min(this.least, step);
    const count = this.#counts.get(step);
    if (count || this.#counts.size < MAX_DISTINCT_STEPS) this.#counts.set(step, (count ?? 0) + 1);
  }

  /** The commonest, and the least of those that tie. One short bar at an open must not shorten the others. */
  usual(): number | undefined {
    const counts = [...this.#counts].sort(([a], [b]) => a - b);
    return counts.length === 0 ? undefined : leastBy(counts, ([, count]) => -count)[0];
  }
}

/** How long a bar lasts, given the time from its start to that of the next, which is Infinity for the last. */
export function barLengths(stated: string | undefined, steps: TimeSteps): (untilNext: number) => number {
  if (stated !== undefined) {
    const length = parseDuration(stated);
    if (!length) throw new PretickError(`data.barLength is "${stated}"; write a time above 0, such as 1min`);
    return () => length;
  }
  const usual = steps.usual();
  if (usual === undefined) {
    throw new PretickError("its one bar is stamped at its start, and its end is unknown; set data.barLength");
  }
  if (usual < DAY - HOUR) return (untilNext) => Math.min(usual, untilNext);
  const days = Math.round(usual / DAY);
  const [, mostDays = days] = CALENDAR_SPANS.find(([fewest, most]) => days >= fewest && days <= most) ?? [];
  const length = Math.max(mostDays * DAY, usual - HOUR);
  // The day on which the clocks go back has one more hour.
  return (untilNext) => (untilNext <= length + HOUR ? untilNext : length);
}
