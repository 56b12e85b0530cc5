import type { Command } from "commander";
import * as parse from "../arguments.ts";
import { against, lazily, modelCommand, withCsvOptions } from "./common.ts";
import { defineInspect } from "./inspect.ts";

export function defineRunning(program: Command): void {
  const run = modelCommand(program, "run", "run a model on each sample in a file, or stream its rows")
    .requiredOption("-i, --input <file>", "samples, as .json, .jsonl, .npy, .npz, .csv, .parquet or .feather")
    .option("-o, --output <file>", "write the outputs there, in one of the same formats")
    .option("--set <file>", "values of early inputs, for all ticks; the others come with each row")
    .optionsGroup("Checking:")
    .option("--expect <file>", "compare the outputs with those in a file; exit 1 if they differ")
    .addOption(against("compare the outputs with another runtime's").conflicts("expect"))
    .option("--atol <number>", "a value passes when |error| <= atol + rtol * |expected|", parse.nonNegative, 1e-4)
    .option("--rtol <number>", "see --atol", parse.nonNegative, 1e-4);
  withCsvOptions(run).action(lazily(async () => (await import("../run.ts")).run));

  modelCommand(program, "bench", "measure a model's latency, back to back and spaced")
    .addOption(parse.durationOption("--time <time>", "how long each measurement lasts", "1s"))
    .addOption(parse.durationOption("--gap <time>", "the pause between spaced calls; 0 leaves them out", "1ms"))
    .option("--batch <sizes>", "measure each of these batch sizes, such as 1,2,4,8", parse.counts)
    .option(
      "--rate <per second>",
      "stream: also time ticks that arrive at random at this rate, queueing included",
      parse.count,
    )
    .option(
      "--arrivals <file>",
      "stream: time recorded arrivals, not generated bursts: each line starts with nanoseconds",
    )
    .option("--budget <limits>", "exit 1 if a measurement misses a limit, such as p95=5ms,max=20ms", parse.budgets)
    .option("--profile", "show the time in each fused kernel")
    .addOption(against("measure another runtime too"))
    .action(lazily(async () => (await import("../bench.ts")).bench));

  defineInspect(program);
}
