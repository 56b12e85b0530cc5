// How soon a C program in another process has a node's signal, through a ring and through JSON lines.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { Command } from "commander";
import { defined } from "../src/base/errors.ts";
import { positive } from "../src/cli/arguments.ts";
import { percentile } from "../src/timing/latency.ts";
import { markdownTable, micros } from "./table.ts";

const { seconds } = new Command("npm run bench:ring --")
  .option("--seconds <number>", "for each of the two outputs", positive, 12)
  .parse()
  .opts<{ seconds: number }>();

const ROOT = join(import.meta.dirname, "..");
const GAP_NANOS = 250_000;
const count = Math.min(1 << 20, Math.round((seconds * 1e9) / GAP_NANOS));
const [nodeCpu, engineCpu] = [1, 2].map((back) => cpus().length - back);
const [folder, shared] = [tmpdir(), "/dev/shm"].map((parent) => mkdtempSync(join(parent, "pretick-bench-")));
const [engine, pipeline, answerTimes] = ["engine", "pipeline.json", "times"].map((name) => join(folder, name));

async function measure(output: "ring" | "JSON lines") {
  const [events, signals] = ["events", "signals"].map((name) => join(shared, `${name} ${output}`));
  const usesRing = output === "ring";
  const flags = {
    feed: `ring:${events}`,
    ring: signals,
    cpus: nodeCpu,
    dir: join(folder, "node"),
    handler: join(ROOT, "bench/ring-handler.js"),
  };
  const args = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const node = spawn(
    process.execPath,
    [join(ROOT, "dist/cli/main.js"), "serve", pipeline, ...args, ...(usesRing ? ["--no-signals"] : [])],
    {
      env: { ...process.env, ANSWER_TIMES: answerTimes },
    },
  );
  const closed = once(node, "exit");
  await new Promise((resolve, reject) => {
    const log: string[] = [];
    createInterface(node.stderr).on("line", (line) => (line.includes('"started"') ? resolve(line) : log.push(line)));
    node.on("close", () => reject(new Error(log.join("\n"))));
  });
  const engineArgs = [events, usesRing ? signals : "-", count, GAP_NANOS, engineCpu].map(String);
  const printed = await text(defined(spawn(engine, engineArgs, { stdio: [node.stdout, "pipe", "inherit"] }).stdout));
  node.kill();
  await closed;

  const answered = readFileSync(answerTimes);
  const ticks = printed
    .trim()
    .split("\n")
    .map((line, i) => [...line.split(" ").map(BigInt), answered.readBigInt64LE(8 * i)])
    // The first third warms the features and the code up.
    .slice(count / 3)
    .filter(([, received]) => received > 0n);
  if (ticks.length < count / 2) throw new Error(`only ${ticks.length} signals came through the ${output}`);
  const spans = (from: 0 | 2) => Float64Array.from(ticks, (times) => Number(times[1] - times[from]) / 1000).sort();
  return [
    { name: `answer to reader, ${output}`, spans: spans(2) },
    { name: `event to signal, ${output}`, spans: spans(0) },
  ];
}

try {
  execFileSync("cc", ["-O2", `-I${ROOT}/include`, join(ROOT, "bench/ring-engine.c"), "-o", engine]);
  cpSync(join(ROOT, "examples/binance"), folder, { recursive: true });
  // So that every tick signals. The node does not hurry with the lines of those that do not.
  const example = JSON.parse(readFileSync(pipeline, "utf8"));
  writeFileSync(pipeline, JSON.stringify({ ...example, model: { ...example.model, threshold: 1e-12 } }));
  const rows = [...(await measure("ring")), ...(await measure("JSON lines"))];
  const columns = [50, 99].map((p) =>
    micros<(typeof rows)[number]>(`p${p}`, ({ spans }) => percentile(spans, p / 100)),
  );
  console.log(markdownTable(rows, columns, {}));
} finally {
  for (const made of [folder, shared]) rmSync(made, { recursive: true });
}
