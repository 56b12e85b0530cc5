// What a node with many symbols takes: time to start, memory, and raw messages a second. It needs Linux, with taskset.
import { execFileSync, spawn } from "node:child_process";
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
import { writeRecording } from "./symbols-recording.ts";

const command = new Command("npm run bench:symbols --")
  .argument("[symbols...]", "how many", ["1", "50", "500"])
  .option("--messages <count>", "in each recording", count, 1_200_000)
  .option("--seconds <time>", "for which generated markets play without a pause, before memory is read", positive, 3)
  .parse();
const { messages, seconds } = command.opts<{ messages: number; seconds: number }>();

const inRoot = (path: string): string => join(import.meta.dirname, "..", path);
const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
const [pipeline, recording] = ["pipeline.json", "messages.txt"].map((name) => join(folder, name));
const example = JSON.parse(readFileSync(inRoot("examples/binance/pipeline.json"), "utf8"));
const LAST_CPU = cpus().length - 1;
/** A node that has no release yet, so that only the compiler's cache is warm. */
const newDir = (): string => mkdtempSync(join(folder, "node-"));
const megabytes = (bytes: number): string => `${formatCount(Math.round(bytes / 1e6))} MB`;

async function serve(seconds: number) {
  const flags = ["--synthetic", "--speed", "Infinity", "--no-signals", "--port", "0", "--dir", newDir()];
  const start = performance.now();
  const child = spawn(process.execPath, [inRoot("dist/cli/main.js"), "serve", pipeline, ...flags], {
    stdio: ["ignore", "ignore", "pipe"],
    env: { ...process.env, PRETICK_TOKEN: undefined },
  });
  const closed = once(child, "close");
  const log: string[] = [];
  const http = await new Promise<string>((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      if (line.includes('"msg":"started"')) resolve(JSON.parse(line).http);
      else log.push(line);
    });
    void closed.then(() => reject(new Error(log.join("\n"))));
  });
  const readySeconds = (performance.now() - start) / 1e3;
  try {
    await sleep(1000 * seconds);
    const { pipelines } = (await (await fetch(`${http}/status`)).json()) as NodeStatus;
    const [, kibibytes] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8")) ?? [];
    return { readySeconds, ticks: pipelines[0].ticks, residentBytes: 1024 * Number(kibibytes) };
  } finally {
    child.kill();
    await closed;
  }
}

function play(written: number, confined: boolean): Record<"perSecond" | "perCpuSecond" | "residentBytes", number> {
  const options = { pipelines: [pipeline], feed: [recording], dir: newDir(), cpus: confined ? undefined : [LAST_CPU] };
  const node = [process.execPath, inRoot("bench/symbols-node.js"), JSON.stringify({ ...options, messages: written })];
  const [program, ...args] = confined ? ["taskset", "--cpu-list", `${LAST_CPU}`, ...node] : node;
  const result = JSON.parse(execFileSync(program, args, { encoding: "utf8" }));
  if (result.ticks !== written) throw new Error(`${written} messages made ${result.ticks} ticks`);
  return result;
}

const rows = [
  ["symbols", "ready", "memory, generated", "memory, raw", "hot thread on a core", "node on a core", "by CPU time"],
];
try {
  for (const [i, size] of command.processedArgs[0].entries()) {
    const symbols = range(count(size)).map((index) => `COIN${index}USDT`);
    const model = { ...example.model, file: inRoot(`examples/binance/${example.model.file}`) };
    writeFileSync(pipeline, JSON.stringify({ ...example, model, symbols }));
    if (i === 0) await serve(0);
    const served = await serve(seconds);
    const written = writeRecording(recording, symbols, messages);
    const [pinned, confined] = [play(written, false), play(written, true)];
    rows.push([
      size,
      `${served.readySeconds.toFixed(2)} s`,
      `${megabytes(served.residentBytes)} after ${formatCount(served.ticks)} ticks`,
      megabytes(Math.max(pinned.residentBytes, confined.residentBytes)),
      ...[pinned.perSecond, confined.perSecond, confined.perCpuSecond].map(
        (rate) => `${formatCount(Math.round(rate))}/s`,
      ),
    ]);
  }
} finally {
  rmSync(folder, { recursive: true });
}
console.log(`${cpus()[0].model}, Node ${process.versions.node}. Memory is the most that was resident.`);
console.log(`Rates are of raw Binance messages from a file, each with a tick. Signals are counted, and not written.\n`);
console.log(table(rows, "rrrrrrr"));
