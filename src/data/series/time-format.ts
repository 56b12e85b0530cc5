import { PretickError } from "../../base/errors.ts";
import { NANOS_PER } from "../batch.ts";
import { dayOf, parseTime } from "../time.ts";

/** The codes of strftime, and what each matches. */
const FIELDS: Readonly<Record<string, string>> = {
  Y: "(?<year>\\d{4})",
  y: "(?<year>\\d\\d)",
  m: "(?<month>\\d\\d?)",
  b: "(?<month>[a-z]{3})",
  B: "(?<month>[a-z]{3,9})",
  d: "(?<day>\\d\\d?)",
  j: "(?<dayOfYear>\\d{1,3})",
  a: "[a-z]{3}",
  A: "[a-z]{6,9}",
  H: "(?<hour>\\d\\d?)",
  I: "(?<hour>\\d\\d?)",
  M: "(?<minute>\\d\\d)",
  S: "(?<second>\\d\\d)",
  f: "(?<fraction>\\d{1,9})",
  p: "(?<half>[ap]m)",
  z: "(?<offset>Z|[+-]\\d\\d:?\\d\\d)",
};

const SHORTHANDS: Readonly<Record<string, string>> = { F: "%Y-%m-%d", T: "%H:%M:%S" };
const UNITS: Readonly<Record<string, bigint>> = {
  days: NANOS_PER.day,
  h: 3600n * NANOS_PER.s,
  min: 60n * NANOS_PER.s,
  s: NANOS_PER.s,
  ms: NANOS_PER.ms,
  us: NANOS_PER.us,
  ns: NANOS_PER.ns,
};
const COUNTED = /^(\w+) since (.+)$/;
const ON_ONE_DAY = /^(.+) on (\d{4}-\d\d-\d\d)$/;
const DATE_AND_COUNT = /^(?:(.+) )?(-?\d{1,20})(?:[.,](\d{1,20}))?$/;

const misfit = (text: string, format: string): PretickError =>
  new PretickError(`${JSON.stringify(text)} does not fit data.timeFormat, "${format}"`);

/** For a format such as "ns since 2000-01-01", or "ms since midnight" beside a date. */
function countRespelling(format: string, unitName: string, origin: string): (text: string) => string {
  if (!Object.hasOwn(UNITS, unitName)) {
    throw new PretickError(`data.timeFormat, "${format}", must count one of ${Object.keys(UNITS).join(", ")}`);
  }
  const unit = UNITS[unitName];
  const isDaily = origin === "midnight";
  const start = isDaily ? { seconds: 0, nanos: 0 } : parseTime(origin);
  const zone = /(Z|UTC|GMT|:\d\d[+-]\d\d:?\d\d)$/i.test(origin) ? "Z" : "";
  // A spreadsheet's fraction of a day is good to the millisecond.
  const step = unit > NANOS_PER.s ? NANOS_PER.ms : 1n;
  return (text) => {
    const [, date, whole, decimals = ""] = DATE_AND_COUNT.exec(text) ?? [];
    if (whole === undefined || isDaily !== (date !== undefined)) throw misfit(text, format);
    const count = (((BigInt(whole + decimals) * unit) / 10n ** BigInt(decimals.length) + step / 2n) / step) * step;
    const total = BigInt(start.seconds) * NANOS_PER.s + BigInt(start.nanos) + count;
    const iso: string | null = new Date(Number(total / NANOS_PER.s) * 1e3).toJSON();
    if (!iso || total < 0n || (isDaily && total >= NANOS_PER.day)) throw misfit(text, format);
    const clock = `${iso.slice(11, 19)}.${String(total % NANOS_PER.s).padStart(9, "0")}`;
    return `${isDaily ? (dayOf(date) ?? date) : iso.slice(0, 10)} ${clock}${zone}`;
  };
}

function patternOf(format: string, codes: string): RegExp {
  const fault = (why: string): PretickError => new PretickError(`data.timeFormat, "${format}", ${why}`);
  const spelledOut = codes.replace(/%([FT])/g, (_, code: string) => SHORTHANDS[code]);
  const source = spelledOut.replace(/%(.?)|[^\w\s]/g, (literal, code: string | undefined) => {
    if (code === undefined) return `\\${literal}`;
    if (Object.hasOwn(FIELDS, code)) return FIELDS[code];
    throw fault(`has %${code}, which is not one of %${Object.keys(FIELDS).join(" %")}`);
  });
  const names = source.match(/(?<=\(\?<)\w+/g) ?? ([] as string[]);
  if (new Set(names).size < names.length) throw fault("gives a part of the time twice");
  if (!(names.includes("dayOfYear") ? ["year"] : ["year", "month", "day"]).every((name) => names.includes(name))) {
    throw fault('needs a year, a month and a day, or one date for all rows, as in "%H:%M on 2024-01-31"');
  }
  if (format.includes("%I") && !names.includes("half")) throw fault("needs %p with %I");
  return new RegExp(`^${source}$`, "i");
}

/** Rewrites times of one format as `parseTime` reads them. */
export function respelling(format: string): (text: string) => string {
  const [, unit, origin] = COUNTED.exec(format) ?? [];
  if (unit) return countRespelling(format, unit, origin);
  const [, clockCodes, onlyDay] = ON_ONE_DAY.exec(format) ?? [];
  const pattern = patternOf(format, onlyDay ? `%F ${clockCodes}` : format);
  return (text) => {
    const parts = pattern.exec(onlyDay ? `${onlyDay} ${text}` : text)?.groups;
    if (!parts) throw misfit(text, format);
    const { month, day, hour = "0", minute = "00", second = "00", fraction = "0", half = "", offset = "" } = parts;
    // As in strptime.
    const year = parts.year.length > 2 ? parts.year : `${Number(parts.year) < 69 ? 20 : 19}${parts.year}`;
    let date = /^\d/.test(month) ? `${year}-${month}-${day}` : `${day}-${month}-${year}`;
    if (parts.dayOfYear) {
      date = new Date(Date.UTC(Number(year), 0, Number(parts.dayOfYear))).toISOString().slice(0, 10);
      if (!date.startsWith(year)) throw misfit(text, format);
    }
    return `${date} ${hour}:${minute}:${second}.${fraction}${half}${offset}`;
  };
}
