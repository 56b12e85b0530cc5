import { type Command, Option } from "commander";
import { PRECISIONS } from "../../quantize/precisions.ts";
import * as parse from "../arguments.ts";
import { lazily, modelCommand, withBuildOptions, withCsvOptions } from "./common.ts";

export function defineBuilding(program: Command): void {
  const build = modelCommand(
    program,
    "build",
    "compile a model or a pipeline into a bundle or a C library, or a model into Verilog",
  )
    .requiredOption("-o, --output <path>", "the bundle to write, such as model.ptk; for C or Verilog, a folder")
    .option("--batch <size>", "samples per run", parse.count);
  withBuildOptions(build, "verilog")
    .optionsGroup("For an FPGA, with --target verilog:")
    .option("--data <file>", "real inputs in order of time, to choose the ranges and measure the error")
    .option("--range <low,high>", "without --data: the limits of all inputs, such as -4,4", parse.interval)
    .option("--outputs <names>", "the outputs to keep; default: all", parse.names)
    .option("--reuse <count>", "products per multiplier, and so cycles per sample; default: 1", parse.count)
    .option("--max-error <share>", "of how much an output varies; default: 5%", parse.share)
    .option("--simulate", "run the test bench in Verilator, and report its cycles")
    .option("--synthesize", "report the resources that Yosys counts");
  withCsvOptions(build).action(lazily(async () => (await import("../build.ts")).build));

  const quantize = modelCommand(
    program,
    "quantize",
    "make a model faster with less precision, within a budget of error",
  )
    .requiredOption("--data <file>", "real inputs in order of time, in any format that `run` reads")
    .option("--set <file>", "values of early inputs, for all ticks")
    .option(
      "--max-error <share>",
      "of how much an output varies, such as 1%; with --precision, default: 5%",
      parse.share,
    )
    .addOption(new Option("--precision <format>", "force one format on every layer").choices(PRECISIONS))
    .option("--prune", "also try removing units that the data leaves idle")
    .option("--no-prune", "remove no units; the default")
    .option("-o, --output <path>", "the bundle to write, such as model.ptk; with --emit c, a folder")
    .option("--report <file>", "write an HTML report, with each layer's error measured on the held-out data")
    .option("--chart <file>", "write only the report's chart of latency against error, as SVG");
  withCsvOptions(withBuildOptions(quantize)).action(lazily(async () => (await import("../quantize.ts")).quantize));
}
