import { PretickError } from "../../base/errors.ts";

/** The codes of strftime, and what each matches. */
const FIELDS: Readonly<Record<string, string>> = {
  Y: "(?<year>\\d{4})",
  y: "(?<year>\\d\\d)",
  m: "(?<month>\\d\\d?)",
  b: "(?<month>[a-z]{3})",
  B: "(?<month>[a-z]{3,9})",
  d: "(?<day>\\d\\d?)",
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

function patternOf(format: string): RegExp {
  const fault = (why: string): PretickError => new PretickError(`data.timeFormat, "${format}", ${why}`);
  const source = format.replace(/%(.?)|[^\w\s]/g, (literal, code: string | undefined) => {
    if (code === undefined) return `\\${literal}`;
    if (Object.hasOwn(FIELDS, code)) return FIELDS[code];
    throw fault(`has %${code}, which is not one of %${Object.keys(FIELDS).join(" %")}`);
  });
  const names = source.match(/(?<=\(\?<)\w+/g) ?? ([] as string[]);
  if (new Set(names).size < names.length) throw fault("gives a part of the time twice");
  if (!["year", "month", "day"].every((name) => names.includes(name))) throw fault("needs a year, a month and a day");
  if (format.includes("%I") && !names.includes("half")) throw fault("needs %p with %I");
  return new RegExp(`^${source}$`, "i");
}

/** Rewrites times of one strftime format as `parseTime` reads them. */
export function respelling(format: string): (text: string) => string {
  const pattern = patternOf(format);
  return (text) => {
    const parts = pattern.exec(text)?.groups;
    if (!parts) throw new PretickError(`${JSON.stringify(text)} does not fit data.timeFormat, "${format}"`);
    const { month, day, hour = "0", minute = "00", second = "00", fraction = "0", half = "", offset = "" } = parts;
    // As in strptime.
    const year = parts.year.length > 2 ? parts.year : `${Number(parts.year) < 69 ? 20 : 19}${parts.year}`;
    const date = /^\d/.test(month) ? `${year}-${month}-${day}` : `${day}-${month}-${year}`;
    return `${date} ${hour}:${minute}:${second}.${fraction}${half}${offset}`;
  };
}
