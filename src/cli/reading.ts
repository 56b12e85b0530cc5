// How a data file was understood, in words.
import { getOrAdd } from "../base/lists.ts";
import type { FileReading } from "../market/feeds/file-reading.ts";

const NAMES_SHOWN = 12;

const STAMPS = {
  start: "stamped at their start, and played at their end",
  end: "stamped at their end",
  unknown: "played at their own time",
};

export function formatNames(names: readonly string[], shown = NAMES_SHOWN): string {
  const more = names.length - shown;
  const first = names.slice(0, shown).map((name) => name || "(unnamed)");
  return first.join(", ") + (more > 0 ? ` and ${more} more` : "");
}

export function formatLayout({ layout, holds, barStamp }: FileReading): string {
  const what = layout === "table" ? `a table of ${holds}` : layout.includes(holds) ? layout : `${layout}: ${holds}`;
  return barStamp ? `${what}, ${STAMPS[barStamp]}` : what;
}

/** Files that were read alike share a line. */
export function formatReadings(readings: ReadonlyMap<string, FileReading>): string[] {
  const files = new Map<string, string[]>();
  for (const [path, reading] of readings) {
    const { used = [], ignored = [] } = reading.columns ?? {};
    const lists = Object.entries({ using: used, ignoring: ignored }).filter(([, names]) => names.length > 0);
    const parts = [formatLayout(reading), ...lists.map(([verb, names]) => `${verb} ${formatNames(names)}`)];
    getOrAdd(files, parts.join("; "), () => []).push(path);
  }
  return [...files].map(([how, paths]) => `read ${formatNames(paths)} as ${how}`);
}

/** For JSON. */
export const plainReading = ({ columns, ...reading }: FileReading): object => ({
  ...reading,
  used: columns?.used,
  ignored: columns?.ignored,
});
