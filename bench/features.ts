// Times the feature language: Alpha158 beside polars and KunQuant, compiling, and longer windows.
// $PYTHON needs numpy, polars and KunQuant. The first run also compiles KunQuant's library, which it keeps.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { range } from "../src/base/lists.ts";
import { seededUniform } from "../src/base/random.ts";
import { formatCount, formatNumber } from "../src/cli/terminal.ts";
import { decode, type Feed, loadPipeline, type PipelinePlan } from "../src/market/index.ts";

const { values: flags } = parseArgs({
  options: { rows: { type: "string", default: "1000000" }, "no-peers": { type: "boolean" } },
});
const ROWS = Number(flags.rows);
/** As many as the first of 64 instruments has. */
const COMPARED_ROWS = Math.floor(ROWS / 64);
const KUNQUANT_CACHE = join(homedir(), ".cache", "pretick-kunquant");
const COLUMNS = ["open", "high", "low", "close", "volume"];
const WINDOW_FUNCTIONS = [
  "lag(x, W)",
  "ema(x, W)",
  "rollingSum(x, W)",
  "rollingStd(x, W)",
  "rollingMax(x, W)",
  "rollingArgMax(x, W)",
  "rollingCorr(x, y, W)",
  "rollingSlope(x, W)",
  "rollingRank(x, W)",
  "rollingQuantile(x, W, 0.8)",
];
const WINDOWS = ["10", "100", "1000", "10000", "1000s", "10000s"];
const DEFINE = ["x = column(close)", "y = column(volume)"];

interface Timing {
  readonly name: string;
  readonly nanos: number;
  /** For a second call, after the first one's result has been freed. */
  readonly secondNanos: number;
  /** The features whose values are not Pretick's. */
  readonly differing: readonly string[];
}

/** A random walk in whole cents, so that there are ties. */
function randomBars(): Float64Array[] {
  const uniform = seededUniform(1);
  const cents = (most: number): number => Math.floor(uniform() * (most + 1));
  const columns = COLUMNS.map(() => new Float64Array(ROWS));
  let close = 100_000;
  for (let row = 0; row < ROWS; row++) {
    const open = close;
    close += cents(40) - 20;
    const prices = [open, Math.max(open, close) + cents(10), Math.min(open, close) - cents(10), close];
    for (const [i, price] of prices.entries()) columns[i][row] = price / 100;
    columns[4][row] = 100 + cents(10_000);
  }
  return columns;
}

const bars = randomBars();

/** The bars, a second apart. */
const barFeed =
  (rows: number): Feed =>
  async (market, onTick) => {
    const columns = market.columnNames.map((name) => bars[COLUMNS.indexOf(name)]);
    for (let row = 0; row < rows; row++) {
      market.advance({ seconds: 1_700_000_000 + row, nanos: 0 });
      for (let i = 0; i < columns.length; i++) market.setColumn(i, columns[i][row]);
      onTick();
    }
  };

/** From decoded events to columns, with the time to allocate them. */
function timeProcess(plan: PipelinePlan, events: Uint8Array) {
  const pipeline = plan.create();
  const start = performance.now();
  const table = pipeline.process(events);
  return { table, nanos: (1e6 * (performance.now() - start)) / table.time.length };
}

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

/** Frees the results of earlier calls first. A collection frees arrays in the background, and the next waits for that. */
function timeAfterFreeing(plan: PipelinePlan, events: Uint8Array): number {
  collectGarbage();
  collectGarbage();
  return timeProcess(plan, events).nanos;
}

function printTable(caption: string, headings: readonly string[], rows: readonly (readonly string[])[]): void {
  const lines = [headings, headings.map((_, i) => (i ? "---:" : "---")), ...rows];
  console.log(`${caption}\n\n${lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n")}\n`);
}

function timePeers(folder: string, ours: readonly Float64Array[]): Timing[] {
  const write = (name: string, columns: readonly Float64Array[]): void =>
    writeFileSync(join(folder, name), Buffer.concat(columns.map(({ buffer }) => new Uint8Array(buffer))));
  write("bars", bars);
  write("ours", ours);
  const script = [join(import.meta.dirname, "peers/features.py"), folder, KUNQUANT_CACHE];
  const output = execFileSync(process.env.PYTHON ?? "python3", script, { encoding: "utf8" });
  return output
    .split("\n")
    .filter((line) => line.startsWith("{"))
    .map((line) => JSON.parse(line));
}

async function alpha158(folder: string): Promise<void> {
  const plan = await loadPipeline(join(import.meta.dirname, "../examples/alpha158/pipeline.json"));
  const { table: head } = timeProcess(plan, await decode(plan, barFeed(COMPARED_ROWS)));
  const events = await decode(plan, barFeed(ROWS));
  const [nanos, secondNanos] = range(2).map(() => timeAfterFreeing(plan, events));
  const ours = head.features.map((column) => column.slice());
  const peers = flags["no-peers"] ? [] : timePeers(folder, ours);
  printTable(
    `Alpha158 on ${formatCount(ROWS)} bars, in float64, on one thread. ${cpus()[0].model}.`,
    [
      "",
      "first call, ns a row",
      "against Pretick",
      "second call",
      "against Pretick",
      "features within 1e-6 of Pretick's",
    ],
    [
      ["Pretick", formatCount(nanos), "", formatCount(secondNanos), "", ""],
      ...peers.map((peer) => [
        peer.name,
        formatCount(peer.nanos),
        `${formatNumber(peer.nanos / nanos)}x`,
        formatCount(peer.secondNanos),
        `${formatNumber(peer.secondNanos / secondNanos)}x`,
        `${ours.length - peer.differing.length}`,
      ]),
    ],
  );
  for (const { name, differing } of peers.filter(({ differing }) => differing.length > 0)) {
    console.log(`${name} differs in ${differing.join(", ")}.\n`);
    if (name.startsWith("polars")) process.exitCode = 1;
  }
}

async function longerWindows(): Promise<void> {
  const rows: string[][] = [];
  let events: Uint8Array | undefined;
  for (const formula of WINDOW_FUNCTIONS) {
    const plans = await Promise.all(
      WINDOWS.map((window) => loadPipeline({ define: DEFINE, features: [formula.replace("W", window)] })),
    );
    const decoded = events ?? (await decode(plans[0], barFeed(Math.ceil(ROWS / 5))));
    const times = plans.map((plan) => Math.min(...range(2).map(() => timeProcess(plan, decoded).nanos)));
    const cells = times.map((nanos, i) => {
      const isTenfold = i > 0 && WINDOWS[i].replace("0", "") === WINDOWS[i - 1];
      return formatCount(nanos) + (isTenfold ? ` (${formatNumber(nanos / times[i - 1])}x)` : "");
    });
    rows.push([`\`${formula}\``, ...cells]);
    events = decoded;
  }
  const caption = "The ns a row of a pipeline of one feature, by its window W. Rows are a second apart.";
  printTable(caption, ["", ...WINDOWS], rows);
}

/** Every kind of window, by rows and by time, each of another size and over one of five series. */
async function compiling(folder: string): Promise<void> {
  const series = ["mid", "spread", "imbalance(5)", "log(microprice)", "buyVolume - sellVolume"];
  const features = range(200).map((i) => {
    const window = i % 20 < 10 ? `${5 + i}` : `${10 * i}ms`;
    const formula = WINDOW_FUNCTIONS[i % 10].replace("W", window).replace(", y,", ", bidSize(1),");
    return formula.replace("(x,", `(${series[Math.floor(i / 20) % series.length]},`);
  });
  process.env.PRETICK_CACHE = join(folder, "cache");
  const start = performance.now();
  (await loadPipeline({ features })).create();
  console.log(`200 features compile in ${formatNumber((performance.now() - start) / 1000)} s, with an empty cache.`);
}

const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
try {
  await alpha158(folder);
  await longerWindows();
  await compiling(folder);
} finally {
  rmSync(folder, { recursive: true });
}
