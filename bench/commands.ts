// Times each command as a user runs it, on a file and on one ten times as long.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { range } from "../src/base/lists.ts";
import { readTrainingTable } from "../src/cli/data/training-table.ts";
import { formatMicros, formatNumber, table } from "../src/cli/terminal.ts";
import { syntheticLines } from "../src/market/feeds/synthetic.ts";

const ROOT = join(import.meta.dirname, "..");
const SIGNAL = "examples/signal.onnx --window ticks";
const PIPELINE = "examples/binance/pipeline.json";
/** N stands for the size. */
const COMMANDS = {
  "--help": "--help",
  "inspect, cached": "inspect examples/signal.onnx",
  "build, cached": `build ${SIGNAL} -o signal.ptk`,
  "run, 100,000 rows of CSV": `run ${SIGNAL} --input rowsN.csv --output outN.npy`,
  "the same, to CSV": `run ${SIGNAL} --input rowsN.csv --output outN.csv`,
  "the same, from JSON lines": `run ${SIGNAL} --input rowsN.jsonl --output outN.npy`,
  "the same, CSV to Parquet": `run ${SIGNAL} --input rowsN.csv --output outN.parquet`,
  "quantize, on them": `quantize ${SIGNAL} --data rowsN.csv --precision int8 -o signal.ptk`,
  "replay, 100,000 messages": `replay ${PIPELINE} feedN.txt`,
  "the same, to features": `replay ${PIPELINE} feedN.txt --features-out featuresN.csv`,
  "train, one epoch on those": "train mlp --data featuresN.csv --predict label(1s) --epochs 1 -o mlp.onnx",
  "replay, to features in Parquet": `replay ${PIPELINE} feedN.txt --features-out featuresN.parquet`,
  "train, one epoch on that": "train mlp --data featuresN.parquet --predict label(1s) --epochs 1 -o mlp.onnx",
  "serve, on the messages": `serve ${PIPELINE} --feed feedN.txt --speed Infinity --signals-out signalsN.jsonl`,
};
const MESSAGES_A_SECOND = 322;

const cwd = mkdtempSync(join(tmpdir(), "pretick-bench-"));
function microsOf(line: string): number {
  const start = performance.now();
  try {
    execFileSync(process.execPath, [join(ROOT, "dist/cli/main.js"), ...line.split(" ")], { cwd, stdio: "pipe" });
  } catch (error) {
    // A model that did not learn was still trained.
    if ((error as { status: number }).status !== 1) throw error;
  }
  return 1000 * (performance.now() - start);
}

try {
  cpSync(join(ROOT, "examples"), join(cwd, "examples"), { recursive: true });
  for (const size of [1, 10]) {
    const rows = range(1e5 * size).map((row) => range(4).map((i) => Math.sin(row * (i + 1.1)).toFixed(6)));
    writeFileSync(join(cwd, `rows${size}.csv`), rows.join("\n"));
    writeFileSync(join(cwd, `rows${size}.jsonl`), rows.map((row) => `{"ticks":[${row}]}`).join("\n"));
    writeFileSync(join(cwd, `feed${size}.txt`), [...syntheticLines((1e5 * size) / MESSAGES_A_SECOND)].join(""));
  }
  const rows = Object.entries(COMMANDS).map(([name, line]) => {
    const small = Math.min(...range(line.includes("N") ? 2 : 5).map(() => microsOf(line.replaceAll("N", "1"))));
    const large = line.includes("N") && microsOf(line.replaceAll("N", "10"));
    return [name, formatMicros(small), ...(large ? [formatMicros(large), `${formatNumber(large / small)}x`] : [])];
  });
  const start = performance.now();
  const features = await readTrainingTable(join(cwd, "features10.parquet"), { predict: ["label(1s)"] });
  rows.push([
    `reading its ${features.targets.length} rows alone`,
    "",
    formatMicros(1000 * (performance.now() - start)),
  ]);
  console.log(table([["command", "time", "ten times the file", "growth"], ...rows], "lrrr"));
} finally {
  rmSync(cwd, { recursive: true });
}
