// What a node adds to a tick: a hot swap, and training beside it. And how soon it rolls back.
import { spawn } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { setEnvironmentData } from "node:worker_threads";
import { Command } from "commander";
import { defined } from "../src/base/errors.ts";
import { range } from "../src/base/lists.ts";
import { count } from "../src/cli/arguments.ts";
import type * as Node from "../src/edge/index.ts";
import { packPipeline } from "../src/edge/release/pack.ts";
import { GATES } from "../src/edge/trial/gates.ts";
import { TRAINING } from "../src/fleet/federation/protocol.ts";
import type { TrainingProcess } from "../src/fleet/federation/training-process.ts";
import { OnnxWriter } from "../src/formats/onnx/write.ts";
import { compile } from "../src/index.ts";
import { readPipeline } from "../src/market/pipeline/load.ts";
import { Subprocess } from "../src/service/subprocess.ts";
import { percentile } from "../src/timing/latency.ts";
import { findModels, streamOptions } from "./models.ts";
import { markdownTable, micros } from "./table.ts";

const command = new Command("npm run bench:node --")
  .argument("[models...]", "names in the zoo, or folders", ["lstm_s", "lstm_step"])
  .option("--swaps <count>", "for each model", count, 9)
  .option("--no-pin", "let the pipeline's thread share its CPU")
  .parse();
const { swaps, pin } = command.opts<{ swaps: number; pin: boolean }>();

// Threads cannot load TypeScript.
const built = (path: string): URL => new URL(`../dist/${path}.js`, import.meta.url);
const { startNode, createLogger }: typeof Node = await import(built("edge/index").href);
const EXAMPLE = join(import.meta.dirname, "../examples/binance/pipeline.json");
const GAP_MILLIS = 0.25;
/** A swap's cost is looked for in this many ticks on either side of it. */
const AROUND = 32;
const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
const median = (values: readonly number[]): number => percentile(Float64Array.from(values).sort(), 0.5);

async function startOn(pipeline: string) {
  const [latencies, occupied, conditions] = [1 << 20, 1 << 20, 1].map((length) =>
    new Float64Array(new SharedArrayBuffer(8 * length)).fill(1),
  );
  setEnvironmentData("bench", { gapMillis: GAP_MILLIS, latencies, occupied, conditions });
  const [feed, handler] = ["node-feed.js", "node-handler.js"].map((file) => join(import.meta.dirname, file));
  const dir = mkdtempSync(join(folder, "node-"));
  const node = await startNode({
    pipelines: [pipeline],
    dir,
    cpus: pin ? [cpus().length - 1] : undefined,
    feed: [feed],
    handler,

    log: createLogger("error"),
  });
  await sleep(1500);
  const [supervisor] = node.supervisors;
  const ticksDuring = async (work: Promise<unknown>): Promise<Float64Array> => {
    const start = supervisor.runner.threads[0].ring.refresh();
    await work;
    return latencies.slice(start, supervisor.runner.threads[0].ring.refresh()).sort();
  };
  return { node, supervisor, latencies, occupied, conditions, ticksDuring };
}

async function pipelineFor(entry: ReturnType<typeof findModels>[number]): Promise<string> {
  const options = streamOptions(entry) ?? {};
  const model = await compile(entry.path, options);
  const input = Object.values((model.explain().stream ? model.createStream() : model.createSession()).inputs)[0];
  const features = range(input.length).map((i) => `scale(imbalance(1), 0, ${i + 1})`);
  const [file, pipeline] = [".onnx", ".json"].map((ending) => join(folder, entry.name + ending));
  copyFileSync(entry.path, file);
  writeFileSync(`${file}.features.json`, JSON.stringify(features));
  writeFileSync(
    pipeline,
    JSON.stringify({ features, model: { file, options, output: model.outputs[0].name, index: 0, onSwap: "replay" } }),
  );
  return pipeline;
}

async function timeSwaps(name: string, pipeline: string) {
  const { node, supervisor, latencies, occupied } = await startOn(pipeline);
  const switches: number[] = [];
  supervisor.runner.on("switched", (_, sequence) => switches.push(sequence));
  for (const _ of range(swaps)) await node.reload(supervisor.source.name).then(() => sleep(200));
  await node.close();
  const worst = (times: Float64Array, later: number): number[] =>
    switches.map((sequence) => Math.max(...times.subarray(sequence + later - AROUND, sequence + later + AROUND)));
  const figures = {
    signal: median(worst(latencies, 400)),
    "around a swap": median(worst(latencies, 0)),
    "the worst swap": Math.max(...worst(latencies, 0)),
    "thread busy": median(worst(occupied, 400)),
    "busy around a swap": median(worst(occupied, 0)),
  };
  return { name, figures };
}

/** The softsign of exp(size) is NaN for a huge size: a fault that shows only once the model is live. */
async function timeRollbacks(): Promise<number[]> {
  const write = (name: string, operator: string): string => {
    const writer = new OnnxWriter();
    writer.node("y", operator, [writer.node("large", "Exp", ["x"])]);
    const [file, pipeline] = [".onnx", ".json"].map((ending) => join(folder, name + ending));
    writeFileSync(file, writer.finish("x", [1], "y", [1]));
    writeFileSync(`${file}.features.json`, '["bidSize(1)"]');
    writeFileSync(pipeline, JSON.stringify({ name: "alpha", features: ["bidSize(1)"], model: { file } }));
    return pipeline;
  };
  const { node, supervisor, conditions } = await startOn(write("sound", "Tanh"));
  const { release, bundle, checks } = await packPipeline(readPipeline(write("brittle", "Softsign")));
  const [gates, id, times] = [GATES.parse({ quality: "none" }), "0".repeat(64), [] as number[]];
  const until = async (isServing: boolean): Promise<void> => {
    while ((supervisor.runner.serving?.id === id) !== isServing) await sleep(1);
  };
  for (const attempt of range(swaps)) {
    const fetch = async () => ({ bundle, checks });
    supervisor.updater.reconciler.desired = [
      { id, by: "", release: { ...release, sequence: 1 }, attempt, gates, live: true, settled: false, fetch },
    ];
    await until(true).then(() => sleep(100 * Math.random()));
    const start = performance.now();
    conditions[0] = 1000;
    await until(false);
    times.push(performance.now() - start);
    conditions[0] = 1;
  }
  await node.close();
  return times;
}

async function p99BesideTraining(): Promise<number[]> {
  const { node, ticksDuring } = await startOn(EXAMPLE);
  const { release, source } = await packPipeline(readPipeline(EXAMPLE));
  const random = (length: number): Float32Array => Float32Array.from({ length }, Math.random);
  const rows = { features: random(2e5 * release.features.length), targets: random(2e5) };
  const runs: number[][] = [[], [], []];
  for (const _ of range(11)) {
    runs[0].push(percentile(await ticksDuring(sleep(2000)), 0.99));
    const trainer = new Subprocess<TrainingProcess>(built("fleet/federation/training-process"), 19);
    const training = trainer.call(
      600,
      "trainRelease",
      defined(source),
      release,
      rows,
      TRAINING.parse({ epochs: 10 }),
      "",
    );
    runs[1].push(percentile(await ticksDuring(training), 0.99));
    trainer.close();
    const spinner = spawn("sh", ["-c", "while :; do :; done"]);
    runs[2].push(percentile(await ticksDuring(sleep(2000)), 0.99));
    spinner.kill();
  }
  await node.close();
  return runs.map(median);
}

try {
  const results = [await timeSwaps("example", EXAMPLE)];
  for (const entry of findModels(command.processedArgs[0]))
    results.push(await timeSwaps(entry.name, await pipelineFor(entry)));
  type Result = (typeof results)[number];
  const headings = Object.keys(results[0].figures) as (keyof Result["figures"])[];
  const columns = headings.map((heading) => micros<Result>(heading, ({ figures }) => figures[heading]));
  console.log(`The worst of ${2 * AROUND} ticks:`);
  console.log(markdownTable(results, columns, {}));
  const rollbacks = await timeRollbacks();
  console.log(
    `From a fault to the last good model: ${median(rollbacks).toFixed(0)} ms, and at most ${Math.max(...rollbacks).toFixed(0)} ms.`,
  );
  const [idle, training, spinning] = (await p99BesideTraining()).map((p99) => p99.toFixed(2));
  console.log(`A tick's p99 in µs: ${idle} alone, ${training} beside training, ${spinning} beside an empty loop.`);
} finally {
  rmSync(folder, { recursive: true });
}
