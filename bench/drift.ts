// Measures how often drift alarms when none was planted, beside the textbook tests, and how soon it finds planted shifts.
import { basename } from "node:path";
import { Command } from "commander";
import { range, total } from "../src/base/lists.ts";
import { seededUniform } from "../src/base/random.ts";
import { count } from "../src/cli/arguments.ts";
import { formatCount, table } from "../src/cli/terminal.ts";
import { calibrateDrift, DriftMonitor, type DriftOptions, rowsToCalibrate } from "../src/edge/drift/index.ts";
import { BINANCE, ES, marketOption, play } from "./recordings.ts";

const { market, window } = new Command("npm run bench:drift --")
  .addOption(marketOption)
  .option("--window <rows>", "rows in a window", count, 250)
  .parse()
  .opts<{ market: string; window: number }>();

const RATE = 0.05;
const PSI_LIMIT = 0.25;
/** A planted shift is watched for this many windows. */
const PATIENCE = 10;

type Row = readonly number[];
type Window = readonly Row[];

interface Split {
  readonly calibration: readonly Window[];
  readonly heldOut: readonly Window[];
}

const columnOf = (rows: Window, column: number): Float64Array => Float64Array.from(rows, (row) => row[column]);
const percent = (flags: readonly boolean[]): string =>
  `${((100 * flags.filter(Boolean).length) / flags.length).toFixed(1)}%`;

function referenceOf({ calibration }: Split, options: DriftOptions) {
  return calibrateDrift(
    calibration[0][0].map((_, i) => `${i}`),
    Float32Array.from(calibration.flat(2)),
    options,
  );
}

function shareUpTo(sorted: Float64Array, holds: (value: number) => boolean): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(sorted[middle])) low = middle + 1;
    else high = middle;
  }
  return low / sorted.length;
}

/** Two samples, both sorted, with the asymptotic critical value. */
function kolmogorovSmirnov(base: Float64Array, sample: Float64Array, level: number): boolean {
  const gap = (holds: (value: number) => boolean): number =>
    Math.abs(shareUpTo(base, holds) - shareUpTo(sample, holds));
  const distance = sample.reduce(
    (most, x) =>
      Math.max(
        most,
        gap((y) => y < x),
        gap((y) => y <= x),
      ),
    0,
  );
  return distance > Math.sqrt((-Math.log(level / 2) / 2) * (1 / base.length + 1 / sample.length));
}

/** The population stability index, over the deciles of `base`. */
function psi(base: Float64Array, sample: Float64Array): number {
  const edges = [...new Set(range(9).map((i) => base[Math.floor(((i + 1) * base.length) / 10)])), Infinity];
  const [expected, actual] = [base, sample].map((sorted) => {
    const below = edges.map((edge) => shareUpTo(sorted, (value) => value <= edge));
    return below.map((share, i) => Math.max(share - (below[i - 1] ?? 0), 1e-4));
  });
  return total(actual.map((share, i) => (share - expected[i]) * Math.log(share / expected[i])));
}

function ours(split: Split, falseAlarmRate: number): boolean[] {
  const monitor = new DriftMonitor(referenceOf(split, { window, falseAlarmRate }));
  return split.heldOut.flat().flatMap((row) => monitor.add(row)?.drifted ?? []);
}

function textbook(
  { calibration, heldOut }: Split,
  test: (base: Float64Array, sample: Float64Array) => boolean,
): boolean[] {
  const bases = calibration[0][0].map((_, column) => columnOf(calibration.flat(), column).sort());
  return heldOut.map((rows) => bases.some((base, column) => test(base, columnOf(rows, column).sort())));
}

function falseAlarms(title: string, groups: readonly (readonly [string, readonly Split[]])[], rate = RATE): void {
  const rows = groups.map(([name, splits]) => {
    const level = rate / splits[0].calibration[0][0].length;
    const alarms = [
      splits.flatMap((split) => ours(split, rate)),
      splits.flatMap((split) => textbook(split, (base, sample) => kolmogorovSmirnov(base, sample, level))),
      splits.flatMap((split) => textbook(split, (base, sample) => psi(base, sample) > PSI_LIMIT)),
    ];
    return [name, formatCount(alarms[0].length), ...alarms.map(percent)];
  });
  const header = [`${title}, at ${100 * rate}%`, "windows", "Pretick", "KS", "PSI"];
  console.log(`${table([header, ...rows], "lrrrr")}\n`);
}

type Shift = (value: number, column: { mean: number; deviation: number; first: number }) => number;

const SHIFTS: readonly (readonly [string, Shift])[] = [
  ["none", (value) => value],
  ...[0.5, 1, 2, 4].map((by): [string, Shift] => [`mean + ${by} sd`, (value, { deviation }) => value + by * deviation]),
  ...[0.1, 2, 4, 10].map((by): [string, Shift] => [`scale x ${by}`, (value, { mean }) => mean + by * (value - mean)]),
  ["stuck", (_, { first }) => first],
];

/** Plants each shift in one column at a time, from many onsets, and counts the windows until that column alarms. */
function delays(title: string, splits: readonly Split[]): void {
  const found = SHIFTS.map((): number[] => []);
  for (const split of splits) {
    const reference = referenceOf(split, { window, falseAlarmRate: RATE });
    for (const [column, alone] of reference.columns.entries()) {
      const base = Array.from(columnOf(split.calibration.flat(), column));
      const mean = total(base) / base.length;
      const deviation = Math.sqrt(total(base.map((value) => (value - mean) ** 2)) / base.length);
      const monitor = new DriftMonitor({ ...reference, columns: [alone] });
      for (let onset = 0; onset + PATIENCE <= split.heldOut.length; onset += PATIENCE) {
        const windows = split.heldOut.slice(onset, onset + PATIENCE);
        const facts = { mean, deviation, first: windows[0][0][column] };
        for (const [i, [, shift]] of SHIFTS.entries()) {
          const alarms = (rows: Window): boolean =>
            rows.some((row) => monitor.add([shift(row[column], facts)])?.drifted);
          found[i].push(windows.findIndex(alarms) + 1 || Infinity);
        }
      }
    }
  }
  const rows = found.map((all, i) => {
    const median = all.sort((a, b) => a - b)[all.length >> 1];
    const within = [1, 3, PATIENCE].map((most) => percent(all.map((delay) => delay <= most)));
    return [SHIFTS[i][0], ...within, median <= PATIENCE ? `${median}` : `over ${PATIENCE}`];
  });
  const header = [`${title}, ${found[0].length} trials`, "in 1 window", "in 3", `in ${PATIENCE}`, "median windows"];
  console.log(`${table([header, ...rows], "lrrrr")}\n`);
}

const windowsOf = (rows: Window): Window[] =>
  range(Math.floor(rows.length / window)).map((i) => rows.slice(i * window, (i + 1) * window));

/** Stationary by construction: ten AR(1) columns, of which every other one is rounded to whole numbers. */
function synthetic(seed: number, correlation: number, falseAlarmRate = RATE): Split {
  const uniform = seededUniform(seed);
  const normal = (): number => Math.sqrt(-2 * Math.log(1 - uniform())) * Math.cos(2 * Math.PI * uniform());
  let state = range(10).map(normal);
  const next = (): Row => {
    state = state.map((value) => correlation * value + Math.sqrt(1 - correlation ** 2) * normal());
    return state.map((value, column) => (column % 2 ? Math.round(value) : value));
  };
  const calibration = windowsOf(range(rowsToCalibrate({ window, falseAlarmRate })).map(next));
  return { calibration, heldOut: windowsOf(range(50 * window).map(next)) };
}

for (const [rate, correlations] of [
  [RATE, [0, 0.9, 0.99, 0.999]],
  [0.01, [0.99]],
] as const) {
  const splits = (correlation: number): Split[] => range(40).map((seed) => synthetic(seed, correlation, rate));
  falseAlarms(
    "synthetic",
    correlations.map((correlation) => [`AR(1) ${correlation}`, splits(correlation)]),
    rate,
  );
}
delays(
  "AR(1) 0.9",
  range(8).map((seed) => synthetic(seed, 0.9)),
);

const recorded: [string, Window[]][] = [];
for (const recording of [...BINANCE, ES]) {
  const name = basename(recording);
  const rows: Row[] = [];
  await play(market, recording, ({ status, features, score }) => {
    if (status === "ready") rows.push([...features.row, score].map(Math.fround));
  });
  if (rows.length >= 2 * rowsToCalibrate({ window, falseAlarmRate: RATE })) recorded.push([name, windowsOf(rows)]);
  else console.log(`${name} is left out: its ${rows.length} ready ticks are too few\n`);
}

function report(title: string, calibrates: (window: number, windows: number) => boolean): Split[] {
  const splits = recorded.map(([, windows]) => ({
    calibration: windows.filter((_, i) => calibrates(i, windows.length)),
    heldOut: windows.filter((_, i) => !calibrates(i, windows.length)),
  }));
  falseAlarms(title, [...recorded.map(([name], i) => [name, [splits[i]]] as const), ["all", splits]]);
  return splits;
}

report("alternate stretches", (i) => Math.floor(i / 5) % 2 === 0);
delays(
  "recordings",
  report("the later half", (i, windows) => i < windows / 2),
);
