// Runs a node on a local exchange for long, through reloads that change its features, reconnects and restarts. It then
// shows its memory over time, and checks its recording against its record. It needs Linux.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { range } from "../src/base/lists.ts";
import { count, positive } from "../src/cli/arguments.ts";
import { formatCount, table } from "../src/cli/terminal.ts";
import type { NodeStatus } from "../src/edge/index.ts";
import { median } from "../src/timing/latency.ts";
import { LocalBinance } from "../test/support/local-binance.ts";
import { node, writeModel } from "../test/support/onnx-writer.ts";

const command = new Command("npm run bench:soak --")
  .option("--minutes <count>", "in all", positive, 30)
  .option("--symbols <count>", "how many", count, 100)
  .option("--rate <count>", "messages a second, for each symbol", count, 50)
  .parse();
const options = command.opts<{ minutes: number; symbols: number; rate: number }>();

/** How each run of the node ends. */
const STOPS = ["SIGTERM", "SIGKILL", "SIGTERM"] as const;
/** A run has this many stretches. Each has a reload, and every third a lost connection and a lost message. */
const STRETCHES = 12;

const MAIN = join(import.meta.dirname, "../dist/cli/main.js");
const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
const [pipeline, dir, recording] = ["pipeline.json", "node", "recording"].map((name) => join(folder, name));
const symbols = range(options.symbols).map((index) => `COIN${index}USDT`);
const exchange = await LocalBinance.start(symbols);

/** No two versions have the same features, and every other one has a model with a window. */
function writeVersion(version: number): void {
  const features = [
    "imbalance(1)",
    `zscore(ofi(${100 + version}ms), 1s)`,
    `return(${200 + version}ms)`,
    ...(version % 3 === 0 ? [] : [`rollingStd(mid, ${500 + version}ms) / mid`]),
  ];
  const dims = [1, version % 2 === 0 ? 1 : 8, features.length];
  const weights = range(dims[1] * dims[2]).map((i) => Math.cos(i + version) / dims[1]);
  const file = `model-${version}.onnx`;
  const model = writeModel({
    inputs: { x: dims },
    initializers: { w: { dims, data: weights } },
    nodes: [node("bounded", "Tanh", "x"), node("terms", "Mul", "bounded w"), node("y", "ReduceSum", "terms")],
    outputs: ["y"],
  });
  writeFileSync(join(folder, file), model);
  writeFileSync(join(folder, `${file}.features.json`), JSON.stringify(features));
  const settings = { file, threshold: 0.1, options: dims[1] > 1 ? { window: { x: 1 } } : {} };
  const keys = { name: "soak", feed: exchange.feed, symbols, bridge: "20s", features, model: settings };
  writeFileSync(pipeline, JSON.stringify(keys));
}

async function startNode() {
  const flags = ["--dir", dir, "--record", recording, "--port", "0"];
  const child = spawn(process.execPath, [MAIN, "serve", pipeline, ...flags], {
    env: { ...process.env, PRETICK_TOKEN: undefined },
  });
  const closed = once(child, "close");
  child.stdout.resume();
  const http = await new Promise<string>((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      if (line.includes('"msg":"started"')) resolve(JSON.parse(line).http);
      else if (!/"level":"(info|warn)"/.test(line)) console.error(line);
    });
    void closed.then(() => reject(new Error("the node did not start")));
  });
  return {
    child,
    closed,
    status: async () => ((await (await fetch(`${http}/status`)).json()) as NodeStatus).pipelines[0],
    megabytes: () => Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1]) * 1.024e-3,
  };
}

let isPublishing = true;
async function publish(): Promise<void> {
  for (let due = performance.now(); isPublishing; due += 1000 / options.rate) {
    await sleep(due - performance.now());
    await exchange.publish(1);
  }
}

const rows = [["run", "ends by", "ticks", "signals", "releases", "MB by quarter", "most"]];
const publishing = publish();
const stretchSeconds = Math.ceil((60 * options.minutes) / STOPS.length / STRETCHES);
let version = 0;
try {
  writeVersion(version);
  for (const [run, stop] of STOPS.entries()) {
    const running = await startNode();
    const [memory, releases] = [[] as number[], new Set<string | undefined>()];
    try {
      for (const stretch of range(STRETCHES)) {
        writeVersion(++version);
        running.child.kill("SIGHUP");
        for (const second of range(stretchSeconds)) {
          await sleep(1000);
          memory.push(running.megabytes());
          releases.add((await running.status()).release);
          if (stretch % 3 !== 1 || second !== stretchSeconds >> 1) continue;
          exchange.drop(1);
          exchange.spoil(symbols[version % symbols.length], "lost");
        }
      }
      const { ticks, signals } = await running.status();
      const quarters = range(4).map((i) => memory.slice((i * memory.length) / 4, ((i + 1) * memory.length) / 4));
      const medians = quarters.map((part) => Math.round(median(part)));
      const counts = [ticks, signals, releases.size].map((value) => formatCount(value));
      rows.push([`${run + 1}`, stop, ...counts, medians.join(", "), `${Math.round(Math.max(...memory))}`]);
    } finally {
      running.child.kill(stop);
      await running.closed;
    }
  }
  isPublishing = false;
  console.log(`${cpus()[0].model}, Node ${process.versions.node}. Memory is the median of what was resident.\n`);
  console.log(`${table(rows, "rlrrrlr")}\n`);
  const verified = spawnSync(process.execPath, [MAIN, "verify", recording, "--dir", dir], { stdio: "inherit" });
  process.exitCode = verified.status ?? 1;
} finally {
  isPublishing = false;
  await publishing;
  await exchange.close();
  if (process.exitCode === 0) rmSync(folder, { recursive: true });
  else console.error(`Its files are in ${folder}.`);
}
