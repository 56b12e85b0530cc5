export const formatCount = (count: number): string => Math.round(count).toLocaleString("en-US");
export const counted = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Three significant digits, and all those before the point. */
export const formatNumber = (value: number): string =>
  value >= 99.95 || value === 0 ? formatCount(value) : value.toPrecision(3);

export const formatPercent = (share: number): string =>
  Number.isFinite(share) ? `${Number((100 * share).toPrecision(2))}%` : "∞";

function scaled(value: number, step: number, units: readonly string[]): string {
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log(value) / Math.log(step))));
  return `${power === 0 ? formatCount(value) : formatNumber(value / step ** power)} ${units[power]}`;
}

export const formatMicros = (micros: number): string => scaled(micros * 1000, 1000, ["ns", "µs", "ms", "s"]);
export const formatBytes = (bytes: number): string => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);
export const formatFlops = (flops: number): string => scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP"]);

/** In whole units, of which there are at least two above a second. */
export function formatAge(millis: number): string {
  const seconds = Math.max(0, millis / 1000);
  const units = [
    [86_400, "days"],
    [3600, "h"],
    [60, "min"],
  ] as const;
  const [length, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.round(seconds / length)} ${unit}`;
}
