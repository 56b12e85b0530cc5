// Counts the alarms of drift monitors when nothing was planted, and the windows that they take to find planted shifts.
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { Command, Option } from "commander";
import { parseDuration } from "../src/base/duration.ts";
import { range, total } from "../src/base/lists.ts";
import { seededUniform } from "../src/base/random.ts";
import { formatCount, table } from "../src/cli/terminal.ts";
import * as current from "../src/edge/drift/index.ts";
import { syntheticFeed } from "../src/market/feeds/synthetic.ts";
import type { Pipeline } from "../src/market/pipeline/pipeline.ts";
import { BINANCE, ES, marketOption, plan, play } from "./recordings.ts";

const { market, against, only } = new Command("npm run bench:drift --")
  .addOption(marketOption)
  .option("--against <module>", "also measure the drift functions of version 0.1.0, from its pretick/node")
  .addOption(new Option("--only <table>").choices(["alarms", "shifts"]))
  .parse()
  .opts<{ market: string; against?: string; only?: string }>();

const WINDOW = 250;
/** What a node calibrates on. */
const FIRST_WINDOWS = 40;
const PATIENCES = [1, 3, 10, 30];
const LEAD_IN = 5;
const STRETCH = 10;

interface Window {
  /** One array for each column. */
  readonly columns: readonly Float32Array[];
  readonly millis: number;
}
type Series = readonly Window[];
type Monitor = Pick<current.DriftMonitor, "add">;

interface Method {
  readonly name: string;
  readonly library: typeof current;
  /** With `column`, it watches only that one, at the threshold that it has among the others. */
  monitor(reference: current.DriftReference, column?: number): Monitor;
}

const part = (reference: current.DriftReference, column?: number): current.DriftReference =>
  column === undefined ? reference : { ...reference, columns: [reference.columns[column]] };

function atTime(time: string, library = current): Method {
  return {
    name: library === current ? time : `${time}, format 1`,
    library,
    monitor(reference, column) {
      const falseAlarmMillis =
        (Number(parseDuration(time)) / 1e6) * (column === undefined ? 1 : reference.columns.length);
      return new current.DriftMonitor(part(reference, column), { falseAlarmMillis });
    },
  };
}

const old: typeof current | undefined = against && (await import(pathToFileURL(resolve(against)).href));
const OLD: Method[] = old
  ? [{ name: "0.1.0", library: old, monitor: (reference, column) => new old.DriftMonitor(part(reference, column)) }]
  : [];

function calibrate({ library }: Method, series: Series): current.DriftReference {
  const names = series[0].columns.map((_, i) => `${i}`);
  const rows = series.flatMap(({ columns }) => range(WINDOW).flatMap((row) => columns.map((values) => values[row])));
  return library.calibrateDrift(names, Float32Array.from(rows), { window: WINDOW, falseAlarmRate: 0.05 });
}

/** Says for each window whether it has drifted. */
function watch(monitor: Monitor, series: Series): boolean[] {
  const row = new Float32Array(series[0].columns.length);
  let now = 0;
  return series.map(({ columns, millis }) => {
    let report: current.DriftReport | undefined;
    for (let i = 0; i < WINDOW; i++) {
      for (let column = 0; column < row.length; column++) row[column] = columns[column][i];
      now += millis / WINDOW;
      report = monitor.add(row, now);
    }
    return report?.drifted === true;
  });
}

const percent = (flags: readonly boolean[], digits = 0): string =>
  `${((100 * flags.filter(Boolean).length) / flags.length).toFixed(digits)}%`;

/** An alarm is a run of drifted windows. */
function alarms(name: string, runs: readonly Series[], methods: readonly Method[]): string[] {
  const minutes = total(runs.flatMap((series) => series.slice(FIRST_WINDOWS).map(({ millis }) => millis))) / 60_000;
  const cells = methods.map((method) => {
    const watched = runs.map((series) =>
      watch(method.monitor(calibrate(method, series.slice(0, FIRST_WINDOWS))), series.slice(FIRST_WINDOWS)),
    );
    const onsets = watched.flatMap((flags) => flags.filter((drifted, i) => drifted && !flags[i - 1]));
    return `${onsets.length} (${percent(watched.flat(), 1)})`;
  });
  return [name, formatCount(Math.round(minutes)), ...cells];
}

type Shift = (value: number, column: { mean: number; deviation: number }) => number;

const SHIFTS: readonly (readonly [string, Shift])[] = [
  ["none", (value) => value],
  ...[0.25, 0.5, 1, 3, 10].map((by): [string, Shift] => [`+ ${by}`, (value, { deviation }) => value + by * deviation]),
  ["scale x 4", (value, { mean }) => mean + 4 * (value - mean)],
  ["stuck", (_, { mean }) => mean],
];

/** Calibrates on the first half of a series, and plants each shift in one column at a time, from onsets in the second. */
function windowsToFind(method: Method, series: Series, shifts: readonly Shift[]): number[][] {
  const [half, longest] = [series.length >> 1, Math.max(...PATIENCES)];
  const reference = calibrate(method, series.slice(0, half));
  const onsets = range(Math.floor((series.length - half) / longest)).map((i) => half + i * longest);
  return reference.columns.flatMap((_, column) => {
    const base = series.slice(0, half).flatMap(({ columns }) => [...columns[column]]);
    const mean = total(base) / base.length;
    const facts = { mean, deviation: Math.sqrt(total(base.map((value) => (value - mean) ** 2)) / base.length) };
    return onsets.map((onset) =>
      shifts.map((shift) => {
        const planted = series.slice(onset - LEAD_IN, onset + longest).map(({ columns, millis }, i) => ({
          columns: [i < LEAD_IN ? columns[column] : columns[column].map((value) => shift(value, facts))],
          millis,
        }));
        return watch(method.monitor(reference, column), planted).slice(LEAD_IN).indexOf(true) + 1 || Infinity;
      }),
    );
  });
}

function printShifts(name: string, runs: readonly Series[], methods: readonly Method[]): void {
  const shifts = SHIFTS.map(([, shift]) => shift);
  const found = methods.map((method) => runs.flatMap((series) => windowsToFind(method, series, shifts)));
  const rows = SHIFTS.map(([shift], i) => [
    shift,
    ...found.map((trials) => PATIENCES.map((most) => percent(trials.map((delays) => delays[i] <= most))).join(" ")),
  ]);
  const header = [`${name}, ${found[0].length} trials`, ...methods.map((method) => method.name)];
  console.log(`${table([header, ...rows], "lrrrr")}\n`);
}

/** Stationary by construction: ten AR(1) columns, of which every other one is rounded. A window lasts a second. */
function synthetic(seed: number, windows: number, correlation: number, isHeavy = false): Series {
  const uniform = seededUniform(seed);
  const normal = (): number => Math.sqrt(-2 * Math.log(1 - uniform())) * Math.cos(2 * Math.PI * uniform());
  /** Student's, with 4 degrees of freedom and variance 1. */
  const heavy = (): number => normal() / Math.sqrt(-Math.log((1 - uniform()) * (1 - uniform())));
  const [noise, size] = [isHeavy ? heavy : normal, Math.sqrt(1 - correlation ** 2)];
  const state = range(10).map(normal);
  let logVolatility = 0;
  return range(windows).map(() => {
    if (isHeavy) logVolatility = 0.8 * logVolatility + 0.2 * normal();
    const volatility = size * Math.exp(logVolatility);
    const columns = state.map((_, column) =>
      new Float32Array(WINDOW).map(() => {
        state[column] = correlation * state[column] + volatility * noise();
        return column % 2 ? Math.round(state[column]) : state[column];
      }),
    );
    return { columns, millis: 1000 };
  });
}

/** The example's features and its score. */
async function played(run: (onTick: (pipeline: Pipeline) => void) => Promise<void>): Promise<Series> {
  const series: Window[] = [];
  let rows: number[][] = [];
  let start: number | undefined;
  await run(({ status, features, score, time }) => {
    if (status !== "ready") return;
    start ??= time;
    if (rows.push([...features.row, score]) < WINDOW) return;
    const columns = rows[0].map((_, column) => Float32Array.from(rows, (row) => row[column]));
    series.push({ columns, millis: (time - start) / 1e6 });
    [rows, start] = [[], time];
  });
  return series;
}

/** Stretches in a random order keep a market's tails and its correlation over seconds, and lose its changes of regime. */
function shuffled(series: Series, seed: number): Series {
  const uniform = seededUniform(seed);
  return range(Math.floor(series.length / STRETCH))
    .map((i) => ({ place: uniform(), windows: series.slice(i * STRETCH, (i + 1) * STRETCH) }))
    .sort((a, b) => a.place - b.place)
    .flatMap(({ windows }) => windows);
}

const [demo, recorded]: Series[][] = [[], []];
for (const seed of [1, 2, 3]) demo.push(await played((onTick) => plan.create().run(syntheticFeed(1300, seed), onTick)));
for (const recording of [...BINANCE, ES]) recorded.push(await played((onTick) => play(market, recording, onTick)));

if (only !== "shifts") {
  const methods = [...OLD, atTime("1min"), atTime("1h"), atTime("7d"), ...(old ? [atTime("7d", old)] : [])];
  const invented = (correlation: number, isHeavy = false): Series[] =>
    range(6).map((seed) => synthetic(seed, FIRST_WINDOWS + 600, correlation, isHeavy));
  // ESH4 is nearly a day of a closed market, which would flatter the time between alarms.
  const binance = recorded.slice(0, BINANCE.length);
  const rows = [
    ...[0, 0.9, 0.99, 0.999].map((correlation) => alarms(`AR(1) ${correlation}`, invented(correlation), methods)),
    alarms("AR(1) 0.9, heavy tails", invented(0.9, true), methods),
    alarms("the demo's feed", demo, methods),
    alarms(
      "Binance, shuffled",
      [1, 2].flatMap((seed) => binance.map((series) => shuffled(series, seed))),
      methods,
    ),
    alarms("Binance, as recorded", binance, methods),
  ];
  const header = ["alarms (windows drifted)", "minutes", ...methods.map(({ name }) => name)];
  console.log(`${table([header, ...rows], "lrrrrrr")}\n`);
}

if (only !== "alarms") {
  const methods = [...OLD, atTime("1h"), atTime("7d")];
  console.log(`Found within ${PATIENCES.join(", ")} windows\n`);
  printShifts(
    "AR(1) 0.9",
    [1, 2, 3, 4].map((seed) => synthetic(seed, 300, 0.9)),
    methods,
  );
  printShifts(
    "the demo's feed",
    demo.map((series) => series.slice(0, 360)),
    methods,
  );
  printShifts("recordings", recorded, methods);
}
