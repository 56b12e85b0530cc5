// Says how a data file is understood, by playing it.
import { PretickError } from "../base/errors.ts";
import { validate } from "../base/json-file.ts";
import { located } from "../data/place.ts";
import type { DataOptions } from "../data/table.ts";
import type { Instant } from "../data/time.ts";
import { PIPELINE } from "../market/pipeline/config.ts";
import type { Gaps } from "../market/replay/gaps.ts";
import { type Outline, outlineOf } from "../market/replay/outline.ts";
import { inspectTable } from "./inspect-table.ts";
import { formatLayout, formatNames, plainReading } from "./reading.ts";
import { counted, formatCount, formatMicros, report, table } from "./terminal.ts";

export interface DataFlags {
  readonly data: DataOptions;
  /** In microseconds. */
  readonly silence?: number;
  readonly json?: boolean;
}

const INSTRUMENTS_SHOWN = 20;
const COLUMNS_SHOWN = 100;
/** How readers refuse a table that is sound, but of something else. */
const NO_PRICES = /no column of prices/;
const NO_TIMES = /no column of times|neither a header nor|neither flat rows with a time/;

const GAP_NAMES = { silences: "silence", brokenBooks: "broken book", halts: "halt", breaks: "new contract" } as const;
const LONG_UNITS = Object.entries({ d: 86_400e9, h: 3600e9, min: 60e9 });

function formatInstant({ seconds, nanos }: Instant): string {
  const decimals = `.${String(nanos).padStart(9, "0")}`.replace(/\.?(000)+$/, "");
  return new Date(seconds * 1e3).toISOString().replace(".000", decimals);
}

function formatLength(nanos: number): string {
  const [unit, length] = LONG_UNITS.find(([, length]) => nanos >= length) ?? [];
  return length ? `${Number((nanos / length).toFixed(2))} ${unit}` : formatMicros(nanos / 1e3);
}

const says = (error: unknown, pattern: RegExp): error is PretickError =>
  error instanceof PretickError && pattern.test(error.message);

export async function inspectData(path: string, { data: given, silence, json }: DataFlags): Promise<void> {
  // Checked as a pipeline's file would be, to which they can be copied.
  const { data = {} } = validate(PIPELINE, { features: ["mid"], data: given }, "the options");
  const silenceNs = silence === undefined ? undefined : silence * 1e3;
  const play = (depth: number): Promise<Outline> => outlineOf(path, data, { depth, silenceNs });
  try {
    // Both refusals come before the first row is played.
    const outline = await play(1).catch((error: unknown) => (says(error, NO_PRICES) ? play(0) : Promise.reject(error)));
    reportOutline(outline, given, json);
  } catch (error) {
    if (!says(error, NO_TIMES)) throw error;
    await inspectTable(path, data, error.message.replace(`${path}: `, ""), json).catch((fault: unknown) =>
      Promise.reject(located(fault, path)),
    );
  }
}

const plainGaps = ({ count, longest }: Gaps): object => ({
  count,
  longest: longest.map(({ from, nanos = null }) => ({ from: formatInstant(from), nanos })),
});

function reportOutline(outline: Outline, data: DataOptions, json: boolean | undefined): void {
  const { reading, census, ticks, trades, span, silenceNs, gaps } = outline;
  const instruments = [...census.counts].flatMap(([name, rows]) => (name === "" ? [] : [{ name, rows }]));
  const [first, last] = span?.map(formatInstant) ?? [];
  const played = census.played || undefined;
  const plain = Object.fromEntries(Object.entries(gaps).map(([kind, found]) => [kind, plainGaps(found)]));
  const result = {
    ...plainReading(reading),
    data,
    instruments,
    played,
    ticks,
    trades,
    first,
    last,
    silenceNs,
    ...plain,
  };
  const { used = [], ignored = [] } = reading.columns ?? {};
  const facts = [
    ["layout", formatLayout(reading)],
    ["instrument", played && instruments.length > 1 ? `${played}, one of ${formatCount(instruments.length)}` : played],
    ["span", span && `${first} to ${last}`],
    ["ticks", formatCount(ticks) + (trades > 0 ? `, with ${counted(trades, "trade")}` : "")],
    ["columns used", formatNames(used, COLUMNS_SHOWN)],
    [reading.holds === "features" ? "for column()" : "columns ignored", formatNames(ignored, COLUMNS_SHOWN)],
    ["silences", ticks > 1 && `${formatCount(gaps.silences.count)} of over ${formatLength(silenceNs)}`],
    ["broken books", reading.columns && gaps.brokenBooks.count === 0 ? "" : formatCount(gaps.brokenBooks.count)],
    ["halts", gaps.halts.count > 0 && formatCount(gaps.halts.count)],
    ["new contracts", gaps.breaks.count > 0 && formatCount(gaps.breaks.count)],
    ["for a pipeline", Object.keys(data).length > 0 && `"data": ${JSON.stringify(data)}`],
  ];
  report(result, json, () => [
    table(facts.filter((row): row is string[] => Boolean(row[1]))),
    ...(instruments.length > 1 ? instrumentList(instruments) : []),
    instruments.length > 1 && reading.holds === "messages" && reading.layout !== "Pretick"
      ? "A pipeline needs each instrument's messages in a file of their own."
      : "",
    gapList(gaps),
  ]);
}

function instrumentList(instruments: readonly { readonly name: string; readonly rows: number }[]): string[] {
  const rows = instruments.slice(0, INSTRUMENTS_SHOWN).map(({ name, rows }) => [name, formatCount(rows)]);
  const more = instruments.length - INSTRUMENTS_SHOWN;
  return [
    table([["instrument", "rows"], ...rows], "lr") + (more > 0 ? `\nand ${more} more, which --json lists` : ""),
    "The span and the gaps are of one instrument. Choose another with --symbol or --exchange.",
  ];
}

function gapList(gaps: Outline["gaps"]): string {
  const rows = Object.entries(GAP_NAMES).flatMap(([kind, name]) =>
    gaps[kind as keyof typeof GAP_NAMES].longest.map(({ from, nanos }) => [
      name,
      formatInstant(from),
      nanos === undefined ? "to the end" : nanos > 0 ? formatLength(nanos) : "",
    ]),
  );
  return rows.length > 0 ? table([["longest gaps", "from", "length"], ...rows], "llr") : "";
}
