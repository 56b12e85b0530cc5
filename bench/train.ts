// Times one training step of each model beside PyTorch's, both on one thread, and prints a Markdown table.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { Command } from "commander";
import { count, nonNegative } from "../src/cli/arguments.ts";
import { formatNumber } from "../src/cli/terminal.ts";
import { decodeModel } from "../src/formats/onnx/schema.ts";
import { readSource } from "../src/runtime/files.ts";
import { measure, randomNormal } from "../src/timing/latency.ts";
import { createTrainer } from "../src/train/index.ts";
import { findModels, streamOptions, type ZooModel } from "./models.ts";
import { markdownTable, micros, ratio } from "./table.ts";

/** As in train.py. */
const UNROLL = 16;
const SAMPLES = 4096;

interface Result {
  readonly name: string;
  readonly pretick: number;
  readonly flops: number;
  /** PyTorch, with each of its AdamWs. */
  readonly usual?: number;
  readonly fused?: number;
}

const command = new Command("npm run bench:train --")
  .argument("[models...]", "names in the zoo, or folders that hold a model or several; default: dqn lstm_s")
  .option("--no-peers", "time Pretick alone")
  .option("--batch <count>", "samples per step", count, 32)
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 2)
  .option("--json", "print JSON")
  .parse();
const { peers, batch, seconds, json } = command.opts<{ peers: boolean; batch: number; seconds: number; json?: true }>();

/** Nothing, for a model that is not one of bench/zoo/export.py's. */
function timePyTorch(name: string): Pick<Result, "usual" | "fused"> {
  const args = ["-B", join(import.meta.dirname, "train.py"), name, `${batch}`, `${seconds}`];
  return JSON.parse(execFileSync(process.env.PRETICK_PYTHON ?? "python3", args, { encoding: "utf8" }));
}

/** A step is all that `fit` does for it: drawing the batch, forward, squared loss, backward, clipping and AdamW. */
async function race(model: ZooModel): Promise<Result> {
  const { name, path } = model;
  const { window, state } = (existsSync(join(dirname(path), "case.json")) && streamOptions(model)) || {};
  const output = decodeModel(readSource(path).bytes).graph?.outputs[0].name;
  const trainer = await createTrainer(path, { batch, window, state, output, unroll: UNROLL });
  const { layout } = trainer;
  const column = (width: number): Float32Array => new Float32Array((SAMPLES + layout.rows) * width).map(randomNormal);
  const run = trainer.start({ features: column(layout.features), targets: column(layout.targets) });
  const { p50 } = await measure({ inputs: [], run: () => void run.step() }, { seconds });
  const flops = trainer.explain().flops.compiled;
  trainer.dispose();
  return { name, pretick: p50, flops, ...(peers ? timePyTorch(name) : {}) };
}

const results: Result[] = [];
for (const model of findModels(command.args.length > 0 ? command.args : ["dqn", "lstm_s"]))
  if (!model.booster) results.push(await race(model));
const columns = [
  micros<Result>("Pretick", ({ pretick }) => pretick),
  { heading: "GFLOP/s", value: ({ flops, pretick }: Result) => flops / pretick / 1000, format: formatNumber },
  micros<Result>("PyTorch", ({ usual = Number.NaN }) => usual),
  micros<Result>("with fused AdamW", ({ fused = Number.NaN }) => fused),
  ratio<Result>(
    "vs the better",
    ({ pretick, usual = Number.NaN, fused = Number.NaN }) => Math.min(usual, fused) / pretick,
  ),
];
console.log(
  json ? JSON.stringify(results, null, 2) : `A step at batch ${batch}. ${markdownTable(results, columns, {})}`,
);
