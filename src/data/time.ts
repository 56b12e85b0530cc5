import { TZDate } from "@date-fns/tz";
import { PretickError } from "../base/errors.ts";

/** A moment since 1970, in two whole numbers, because one float cannot hold its nanoseconds. */
export interface Instant {
  readonly seconds: number;
  readonly nanos: number;
}

export type DateOrder = "day-first" | "month-first";

export interface TimeOptions {
  /** For dates such as 01/02/2024. */
  readonly dateOrder?: DateOrder;
  /** For times that name no offset. UTC by default. */
  readonly timeZone?: string;
}

const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/** The lengths left out would fall before 1973, and are times of day. */
const SINCE_1970 = /^(\d{9,10}(?:\d{3}){0,3})(?:[.,](\d+))?$/;
const DATES = [
  /^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)/,
  /^(?<year>(?:19|20)\d\d)(?<month>\d\d)(?<day>\d\d)(?=$|[ TD_-]|\d{4}(?:\d\d(?:\d{3})?)?$)/,
  /^(?<first>\d\d?)[-/.](?<second>\d\d?)[-/.](?<year>\d{4}|\d\d)/,
  /^(?<day>\d\d?)[- ](?<month>[a-z]{3,9})[- ](?<year>\d{4}|\d\d)/i,
  /^(?<month>[a-z]{3,9})\.? (?<day>\d\d?),? (?<year>\d{4})/i,
];
const CLOCK =
  /^(?:(?:[TD_]|,?\s+)?(\d\d?):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?\s*([ap]m)?)?\s*(Z|UTC|GMT)?(?:([+-]\d\d):?(\d\d)?)?$/i;
/** Other ways to write what follows the date, each with the way that `CLOCK` reads. */
const CLOCK_SPELLINGS: readonly (readonly [RegExp, string])[] = [
  [/^(\s+\d\d?)[- ]?([ap]m)$/i, "$1:00 $2"],
  [/^([\sT]?\d{6}) ?(\d{3}|\d{6,7}|\d{9})$/, "$1.$2"],
  [/^(\s+\d\d:\d\d:\d\d):(\d{3})$/, "$1.$2"],
];
/** FIX puts a dash after the date. Without the seconds, it starts an offset. */
const DASHED_CLOCK = /^-(?=\d\d:\d\d:\d\d)/;
const MIDNIGHT = /^([T\s]00:00(:00(\.0+)?)?(Z|[+-]00:?00)?)?$/;

function matchClock(text: string): RegExpExecArray | null {
  const usual = CLOCK.exec(text);
  if (usual) return usual;
  const [pattern, spelling] = CLOCK_SPELLINGS.find(([each]) => each.test(text)) ?? [DASHED_CLOCK, " "];
  return CLOCK.exec(text.replace(pattern, spelling));
}

/** The wall clock at start-up plus the monotonic one, so that it never steps. */
export function now(): Instant {
  const millis = performance.timeOrigin + performance.now();
  return { seconds: Math.floor(millis / 1e3), nanos: Math.floor((millis % 1e3) * 1e6) };
}

export const nanosOf = (decimals = ""): number => Number(decimals.padEnd(9, "0").slice(0, 9));

/** A count of s, ms, µs or ns since 1970, if its size leaves no doubt that it is one. */
export function instantOfCount(count: number | bigint): Instant | undefined {
  const size = Number(count);
  if (!Number.isInteger(size) || (typeof count === "number" && !Number.isSafeInteger(count))) return undefined;
  for (let perSecond = 1; perSecond <= 1e9; perSecond *= 1e3) {
    if (size < 1e9 * perSecond || size >= 9e9 * perSecond) continue;
    const part = typeof count === "number" ? count % perSecond : Number(count % BigInt(perSecond));
    return { seconds: Math.round((size - part) / perSecond), nanos: part * (1e9 / perSecond) };
  }
  return undefined;
}

/** The moment at which the clocks of a zone show what those of UTC show at `wall`. */
export function zonedInstant(wall: Instant, timeZone: string): Instant {
  const at = new Date(wall.seconds * 1e3);
  const day = [at.getUTCFullYear(), at.getUTCMonth(), at.getUTCDate()] as const;
  const moment = new TZDate(...day, at.getUTCHours(), at.getUTCMinutes(), at.getUTCSeconds(), timeZone);
  return { seconds: moment.getTime() / 1e3, nanos: wall.nanos };
}

function splitDate(text: string): { parts: Record<string, string>; clock: string } | undefined {
  for (const pattern of DATES) {
    const match = pattern.exec(text);
    if (match?.groups) return { parts: match.groups, clock: text.slice(match[0].length) };
  }
  return undefined;
}

export const looksLikeTime = (text: string): boolean => SINCE_1970.test(text) || splitDate(text) !== undefined;

/** The date of a time that is only a date, or is at midnight. */
export function dayOf(text: string): string | undefined {
  const date = splitDate(text);
  if (date) return MIDNIGHT.test(date.clock) ? text.slice(0, text.length - date.clock.length) : undefined;
  if (!SINCE_1970.test(text)) return undefined;
  const { seconds, nanos } = parseTime(text);
  return seconds % 86_400 === 0 && nanos === 0 ? new Date(seconds * 1e3).toISOString().slice(0, 10) : undefined;
}

/** What a date proves about the order of day and month. */
export function dateOrderOf(text: string): DateOrder | "open" | "irrelevant" {
  const { first, second } = splitDate(text)?.parts ?? {};
  if (first === undefined) return "irrelevant";
  if (Number(first) > 12) return "day-first";
  return Number(second) > 12 ? "month-first" : "open";
}

/** Reads a date and time, or a count of s, ms, µs or ns since 1970, which its length tells apart. */
export function parseTime(text: string, { dateOrder, timeZone }: TimeOptions = {}): Instant {
  const date = splitDate(text);
  const [, whole, decimals = ""] = SINCE_1970.exec(text) ?? [];
  if (whole && !date) {
    const split = whole.length - 3 * Math.ceil((whole.length - 10) / 3);
    return { seconds: Number(whole.slice(0, split)), nanos: nanosOf(whole.slice(split) + decimals) };
  }
  const clock = date && matchClock(date.clock);
  if (!date || !clock)
    throw new PretickError(
      `${JSON.stringify(text)} is not a time; write it as 2024-01-31 13:45:00, or set data.timeFormat`,
    );

  const { first, second, year: yearText } = date.parts;
  if (first !== undefined && !dateOrder) {
    throw new PretickError(`${JSON.stringify(text)} may have the day or the month first; set data.dateOrder`);
  }
  const [dayPart, monthPart] = dateOrder === "day-first" ? [first, second] : [second, first];
  const { day: dayText = dayPart, month: monthText = monthPart } = date.parts;
  const [, hours = 0, minutes = 0, seconds = 0, fraction, half, utc, offsetHours, offsetMinutes = 0] = clock;
  const century = yearText.length > 2 ? 0 : Number(yearText) < 70 ? 2000 : 1900;
  const month = /^\d/.test(monthText) ? Number(monthText) - 1 : MONTHS.indexOf(monthText.slice(0, 3).toLowerCase());
  const hour = half ? (Number(hours) % 12) + (half.toLowerCase() === "pm" ? 12 : 0) : Number(hours);
  const fields = [century + Number(yearText), month, Number(dayText), hour, Number(minutes), Number(seconds)] as const;

  const asUtc = new Date(Date.UTC(...fields));
  const exists =
    asUtc.getUTCMonth() === month && asUtc.getUTCHours() === hour && asUtc.getUTCMinutes() === Number(minutes);
  if (!exists || (half?.toLowerCase() === "am" && Number(hours) > 12)) {
    throw new PretickError(`there is no such time as ${JSON.stringify(text)}`);
  }
  const offset = offsetHours ? Number(offsetHours) * 3600 + Number(offsetHours[0] + offsetMinutes) * 60 : 0;
  const time = { seconds: asUtc.getTime() / 1e3 - offset, nanos: nanosOf(fraction) };
  return timeZone && !utc && !offsetHours ? zonedInstant(time, timeZone) : time;
}

export function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}
