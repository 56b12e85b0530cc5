import type { Command } from "commander";
import * as parse from "../arguments.ts";

export function defineReplay(program: Command): void {
  program
    .command("replay")
    .description("play market data through a pipeline, and measure what latency costs")
    .argument("<pipeline>", "a pipeline file")
    .argument("[data...]", "recordings, oldest first; with several instruments, as NAME=FILE")
    .option("--synthetic [seed]", "play five minutes of a generated feed instead", parse.count)
    .option("--symbol <name>", "which of the pipeline's symbols to play; default: its data.symbol")
    .option("--json", "print JSON")
    .optionsGroup("The cost of latency:")
    .option("--latency <delays>", "times, or on-device, hybrid, cloud; default: 0 and those three", parse.names)
    .option("--thresholds <scores>", "thresholds to try at each latency, in the same pass", parse.nonNegatives)
    .option("--service <time>", "how long a tick occupies the pipeline; default: measured", parse.duration)
    .option("--compare <pipelines>", "other pipelines to show beside it", parse.names)
    .option("--report <file>", "write an HTML report with charts")
    .option("--trades-out <file>", "each trade of the study, as .csv, .parquet, .feather or .jsonl")
    .optionsGroup("Writing (alone, these skip the study):")
    .option("--signals-out <file>", "every tick's status and signal, as .csv, .parquet, .feather or .jsonl")
    .option(
      "--features-out <file>",
      "features and forward-looking labels for training, as .csv, .parquet, .feather or .jsonl",
    )
    .option("--context-out <file>", "a snapshot of past states for the feature context()")
    .option("--events-out <file>", "the decoded events, for C or Python to read, as .events")
    .action(async (pipeline, data, flags) => (await import("../replay.ts")).replay(pipeline, data, flags));
}
