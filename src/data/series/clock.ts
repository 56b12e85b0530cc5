// Finds the columns that give a row its time, and reads them.
import { PretickError } from "../../base/errors.ts";
import { range, unique } from "../../base/lists.ts";
import type { Row } from "../batch.ts";
import { looksNumeric } from "../numbers.ts";
import type { Instant } from "../time.ts";
import { type DateOrder, dateOrderOf, dayOf, isTimeZone, looksLikeTime, parseTime, type TimeOptions } from "../time.ts";
import type { Headings, SampledRows } from "./headings.ts";
import type { BarStamp } from "./layouts.ts";
import { respelling } from "./time-format.ts";

const START_HEADINGS = [
  "open_time",
  "time_open",
  "start_time",
  "start",
  "begin",
  "bar_start",
  "window_start",
  "period_start",
  "time_period_start",
  "open_timestamp",
  "start_timestamp",
];
const END_HEADINGS = [
  "close_time",
  "time_close",
  "end_time",
  "end",
  "bar_end",
  "window_end",
  "period_end",
  "time_period_end",
  "close_timestamp",
  "end_timestamp",
];
const TIME_HEADINGS = [
  "time_ns",
  "ts_recv",
  "local_timestamp",
  "ts_event",
  "sip_timestamp",
  "timestamp",
  "datetime",
  "unix",
  "unix_timestamp",
  ...START_HEADINGS,
  "date",
  "time",
  "gmt_time",
  "local_time",
  "event_time",
  "transact_time",
  "ts",
  ...END_HEADINGS,
];
const CLOSE_HEADINGS = ["close", "close_price"];
/** Other abbreviations, such as IST and BST, stand for several zones. */
const ZONE_IN_HEADING = /\((UTC|GMT|[WCE]ET|[A-Z]\w+\/[\w/+-]+)\)$/;
const TIMELIKE_KEY = /time|clock|^ts|^unix|^epoch|^(hour|min|minute|sec|second)s?$|^tod$/;
/** Columns that hold the part of a second, with the nanoseconds in their unit. */
const FRACTIONS: readonly (readonly [key: RegExp, nanos: number])[] = [
  [/^(msecs?|millis|milliseconds?)$/, 1e6],
  [/^(usecs?|micros|microseconds?)$/, 1e3],
  [/^(nsecs?|nanos|nanoseconds?)$/, 1],
];
/** kdb and pandas write a time of day as a span that starts with its days. */
const NO_DAYS = /^0(D| days )/;
const WRITTEN_CLOCK = /^(0D|0 days )?\d\d?:\d\d/;
const COMPACT_CLOCK = /^\d{1,9}$/;

type TimeText = (row: Row) => string;

/** How the rows of a table are timed. */
export interface Clock {
  readonly columns: readonly number[];
  /** What the headings say of the moment in a bar that `read` gives. */
  readonly stamp?: BarStamp;
  /** Rows have a date and no time of day. */
  readonly byDate?: boolean;
  /** A column that seems to tell the time more finely, and is not read. */
  readonly unread?: number;
  readonly text: TimeText;
  read(row: Row): Instant;
}

export const nanosBetween = (from: Instant, to: Instant): number =>
  (to.seconds - from.seconds) * 1e9 + to.nanos - from.nanos;

/** Finds the columns that hold times, and puts together those that each hold a part of one. */
class TimeColumns {
  readonly #headings: Headings;
  readonly #sample: SampledRows;
  /** The column of dates without a time of day, or -1. */
  readonly day: number;

  constructor(headings: Headings, sample: SampledRows) {
    this.#headings = headings;
    this.#sample = sample;
    const dates = [...headings.all(["date", "trade_date", "trading_day", "day", ...TIME_HEADINGS]), ...this.written()];
    const named = headings.named("date");
    this.day = named >= 0 ? named : (dates.find((column) => this.isDay(column)) ?? -1);
  }

  first(column: number): string {
    return this.#sample[0].text(column);
  }

  /** Dates in words or with separators are times under any heading, and under none. */
  written(): number[] {
    const { keys, table } = this.#headings;
    return range(keys.length).filter(
      (column) =>
        (keys[column] !== "" || table.header[column] === "") &&
        looksLikeTime(this.first(column)) &&
        !looksNumeric(this.first(column)),
    );
  }

  /** A cell that is no time at all is a fault of its own row, and says nothing of the column. */
  isDay(column: number): boolean {
    const times = this.#sample.map((row) => row.text(column)).filter(looksLikeTime);
    return looksLikeTime(this.first(column)) && times.every((time) => dayOf(time) !== undefined);
  }

  /** Whether it holds times of day, and there are dates to go with them. */
  isClock(column: number): boolean {
    if (this.day < 0 || column === this.day) return false;
    const cell = this.first(column);
    const isNamed = this.#headings.keys[column] === "time" || column === this.#headings.named("time");
    return WRITTEN_CLOCK.test(cell) || (isNamed && COMPACT_CLOCK.test(cell) && !this.#holdsSecondsSince1970(column));
  }

  /** A time of day is better than a whole time that is always midnight, and that is better than nothing. */
  choose(): number {
    const headings = this.#headings;
    const usual = headings.all(TIME_HEADINGS);
    const others = headings.unclaimed().filter((column) => TIMELIKE_KEY.test(headings.keys[column]));
    const isWhole = (column: number): boolean => looksLikeTime(this.first(column));
    const chosen =
      usual.find((column) => isWhole(column) && !this.isDay(column)) ??
      [...usual, ...others].find((column) => this.isClock(column)) ??
      usual.find(isWhole) ??
      this.written()[0] ??
      usual[0] ??
      others.find(isWhole);
    if (chosen === undefined) throw new PretickError("it has no column of times; name one with data.timeColumn");
    const [time = -1] = headings.all(["time"]);
    if (chosen === this.day && time >= 0 && this.first(time) !== "" && !isWhole(time)) {
      throw new PretickError(
        `${headings.nameOf(time)} is ${JSON.stringify(this.first(time))}, which is not a time of day such as 13:45:00; ` +
          "describe it with data.timeFormat or, to go by the dates alone, name their column with data.timeColumn",
      );
    }
    return chosen;
  }

  textOf(column: number): TimeText {
    if (!this.isClock(column)) return (row) => row.text(column);
    // A number loses its leading zeros: 930 is 09:30, but among numbers of six digits it is 00:09:30.
    const longest = Math.max(...this.#sample.map((row) => row.text(column).length));
    const width = longest <= 4 ? 4 : longest <= 6 ? 6 : 9;
    return (row) => {
      const cell = row.text(column);
      const isCompact = COMPACT_CLOCK.test(cell);
      if (cell === "" || (isCompact && cell.length > width)) {
        const name = this.#headings.nameOf(column);
        throw new PretickError(`${name} is "${cell}", unlike the times of day before it; write them as 13:45:00`);
      }
      const clock = isCompact ? cell.padStart(width, "0") : cell.replace(NO_DAYS, "");
      return `${dayOf(row.text(this.day)) ?? row.text(this.day)} ${clock}`;
    };
  }

  /** Nine digits are 13:45:00.000, or a second before September 2001, which then falls on the row's date. */
  #holdsSecondsSince1970(column: number): boolean {
    const date = dayOf(this.first(this.day))?.replace(/\D/g, "");
    const moment = new Date(1e3 * Number(this.first(column)));
    return this.first(column).length === 9 && moment.toISOString().slice(0, 10).replace(/\D/g, "") === date;
  }
}

/** The first date with a part above 12 settles it. */
async function findDateOrder({ table }: Headings, column: number): Promise<DateOrder | undefined> {
  for await (const row of table.rows()) {
    const order = dateOrderOf(row.text(column));
    if (order !== "open") return order === "irrelevant" ? undefined : order;
  }
  return undefined;
}

/** Whether `finer` gives the same seconds as `coarse`, and parts of a second that `coarse` lacks. */
function refines(finer: Clock["read"], coarse: Clock["read"], sample: SampledRows): boolean {
  try {
    const pairs = sample.map((row) => [finer(row), coarse(row)]);
    const agree = pairs.every(([fine, whole]) => fine.seconds === whole.seconds && whole.nanos === 0);
    return agree && pairs.some(([fine]) => fine.nanos > 0);
  } catch (error) {
    // A fault in the column that is read is reported later, with its line.
    if (error instanceof PretickError) return false;
    throw error;
  }
}

/** The zone in a heading such as "Time (EET)". */
function zoneIn(heading: string): string | undefined {
  const zone = ZONE_IN_HEADING.exec(heading.normalize("NFKC"))?.[1];
  return zone !== undefined && !/^(UTC|GMT)$/.test(zone) && isTimeZone(zone) ? zone : undefined;
}

function stampOf(column: number, headings: Headings): BarStamp | undefined {
  if (headings.all(START_HEADINGS).includes(column)) return "start";
  return headings.all(END_HEADINGS).includes(column) ? "end" : undefined;
}

/** The clock of one column, with the dates beside it if it has only times of day. */
async function clockIn(column: number, times: TimeColumns, headings: Headings, options: TimeOptions): Promise<Clock> {
  const columns = times.isClock(column) ? [times.day, column] : [column];
  const text = times.textOf(column);
  const own = {
    timeZone: options.timeZone ?? zoneIn(headings.nameOf(column)),
    dateOrder: options.dateOrder ?? (await findDateOrder(headings, columns[0])),
  };
  const stamp = stampOf(column, headings);
  return {
    columns,
    stamp,
    byDate: columns.length === 1 && times.isDay(column),
    text,
    read: columns.length === 1 ? (row) => row.time(column, own) : (row) => parseTime(text(row), own),
  };
}

/** Adds a column of milliseconds, or the like, to a clock of whole seconds. */
function withFraction(clock: Clock, column: number, unit: number, headings: Headings): Clock {
  const read = (row: Row): Instant => {
    const time = clock.read(row);
    const nanos = Math.round(headings.table.finite(row, column) * unit);
    if (nanos >= 0 && nanos < 1e9) return time.nanos > 0 ? time : { seconds: time.seconds, nanos };
    const name = headings.nameOf(column);
    throw new PretickError(`${name} is ${row.text(column)}, which is not a part of a second; list it in data.ignore`);
  };
  return { ...clock, columns: [...clock.columns, column], read };
}

/** A bar is not known before its end, even if it was received or stamped earlier. */
function notBefore(clock: Clock, end: Clock): Clock {
  const read = (row: Row): Instant => {
    const [time, ending] = [clock.read(row), end.read(row)];
    return nanosBetween(time, ending) > 0 ? ending : time;
  };
  return { columns: [...clock.columns, ...end.columns], stamp: "end", text: clock.text, read };
}

/** The user's format describes the column of times, after that of dates and a space if there is one. */
async function formattedClock(format: string, headings: Headings, options: TimeOptions): Promise<Clock> {
  const respell = respelling(format);
  const column = headings.find("time", TIME_HEADINGS);
  if (column < 0) throw new PretickError("it has no column of times; name one with data.timeColumn");
  const isDate = headings.named("time") < 0 && headings.keys[column] === "date";
  const needsDate = format.endsWith(" since midnight");
  const day = isDate ? column : headings.find("date", needsDate ? ["date"] : []);
  if (needsDate && day < 0) throw new PretickError("it has no column of dates; name one with data.roles.date");
  const dateOrder = options.dateOrder ?? (needsDate ? await findDateOrder(headings, day) : undefined);
  const clockWith = (time = -1): Clock => {
    const columns = unique([day, time]).filter((part) => part >= 0);
    const own = { dateOrder, timeZone: options.timeZone ?? zoneIn(headings.nameOf(column)) };
    const text: TimeText = (row) => columns.map((part) => row.text(part)).join(" ");
    const read = (row: Row): Instant => parseTime(respell(text(row)), own);
    return { columns, stamp: stampOf(column, headings), byDate: !/%[HIT]| since /.test(format), text, read };
  };
  const clock = clockWith(isDate ? headings.all(["time"])[0] : column);
  const end = headings.find("endTime", headings.all(CLOSE_HEADINGS).length > 0 ? END_HEADINGS : []);
  return end < 0 || clock.columns.includes(end) ? clock : notBefore(clock, clockWith(end));
}

export async function clockOf(
  headings: Headings,
  sample: SampledRows,
  options: TimeOptions,
  format?: string,
): Promise<Clock> {
  if (format !== undefined) return formattedClock(format, headings, options);
  const times = new TimeColumns(headings, sample);
  const named = headings.named("time");
  const clock = await clockIn(named >= 0 ? named : times.choose(), times, headings, options);
  const rest = (): number[] => headings.unclaimed().filter((column) => !clock.columns.includes(column));

  const end = headings.find("endTime", END_HEADINGS);
  // In other tables, an end may be that of a label or of a contract.
  const hasBars = clock.stamp === "start" || headings.all(CLOSE_HEADINGS).length > 0;
  const endsBars = hasBars && end >= 0 && (looksLikeTime(times.first(end)) || times.isClock(end));
  if (!clock.columns.includes(end) && (endsBars || headings.named("endTime") >= 0)) {
    return notBefore(clock, await clockIn(end, times, headings, options));
  }
  if (named >= 0) return clock;

  for (const column of rest()) {
    const [, unit] = FRACTIONS.find(([key]) => key.test(headings.keys[column])) ?? [];
    if (looksLikeTime(times.first(column)) || times.isClock(column)) {
      const other = await clockIn(column, times, headings, options);
      if (refines(other.read, clock.read, sample)) return { ...other, stamp: clock.stamp };
    } else if (unit) {
      return withFraction(clock, column, unit, headings);
    }
  }
  const tellsTime = (column: number): boolean =>
    (clock.byDate === true && (TIMELIKE_KEY.test(headings.keys[column]) || WRITTEN_CLOCK.test(times.first(column)))) ||
    (headings.keys[column] === "time" && headings.keys[clock.columns[0]] === "date");
  return { ...clock, unread: rest().find(tellsTime) };
}
