import { type Command, InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../../base/duration.ts";
import { CPU_BACKENDS } from "../../base/machine.ts";
import { splitNames } from "../../market/formula/names.ts";
import * as parse from "../arguments.ts";
import { backendOption, decimalOption, lazily } from "./common.ts";

/** A heading such as zscore(ofi(1s),5s) has commas of its own. */
const headings = (text: string, earlier: readonly string[] = []): string[] => [...earlier, ...splitNames(text)];

function numbers(text: string): number[] {
  const values = parse.names(text).map((item) => (item === "" ? Number.NaN : Number(item)));
  if (values.every((value, i) => Number.isFinite(value) && !(value <= values[i - 1]))) return values;
  throw new InvalidArgumentError("Expected numbers in rising order, such as 0.1,0.5,0.9.");
}

function horizon(text: string): parse.Horizon {
  if (/^\d+$/.test(text)) return { rows: Number(text) };
  const nanos = parseDuration(text);
  if (nanos === undefined) throw new InvalidArgumentError("Expected a time such as 5s, or a number of rows.");
  return { nanos };
}

export function defineTrain(program: Command): void {
  program
    .command("train")
    .description("fine-tune a model, or train a new one, on a table of rows in time order")
    .argument("<model>", "an ONNX file; or mlp or lstm, for a new model")
    .requiredOption("--data <file>", "a table with a header, such as `replay --features-out` writes")
    .requiredOption("--predict <columns>", "the targets, by name or number from 1", headings)
    .requiredOption("-o, --output <file>", "the ONNX file to write, if it beats the starting model")
    .option("--json", "print JSON")
    .optionsGroup("Data:")
    .option(
      "--columns <list>",
      "the features; default: those that the model lists, or all but times and labels",
      headings,
    )
    .option("--validation <share>", "the latest rows, which are held out; default: 20%", parse.share)
    .option(
      "--horizon <time|rows>",
      "how far the targets look ahead; default: a label's own, or 1% of the rows",
      horizon,
    )
    .option("--time-column <name>", "the column of times, where the file leaves it open")
    .addOption(new Option("--date-order <order>", "for dates such as 01/02/2024").choices(["day-first", "month-first"]))
    .addOption(decimalOption())
    .option("--symbol <name>", "one instrument of several")
    .option("--symbol-column <name>", "the column that names the instrument, where the file leaves it open")
    .option("--exchange <name>", "one exchange of several")
    .option("--ignore <columns>", "columns that mean nothing, whatever their headings", headings)
    .optionsGroup("Objective:")
    .addOption(new Option("--loss <name>", "default: squared").choices(["squared", "cross-entropy", "quantile"]))
    .option("--quantiles <levels>", "for the quantile loss; default: 0.1,0.5,0.9", numbers)
    .option("--bins <edges>", "for cross-entropy: cut the targets into classes, as -0.5,0.5 does into three", numbers)
    .option("--head <output>", "the output to train, where the model has several")
    .option("--layers <names>", "train only these", parse.names)
    .option("--freeze <names>", "leave these layers as they are", parse.names)
    .addOption(new Option("--quantize <format>", "train through its rounding").choices(["int8", "int4"]))
    .optionsGroup("Optimizer:")
    .option("--epochs <count>", "at most; default: 20", parse.count)
    .option("--patience <count>", "stop after this many epochs without a gain; default: 5", parse.count)
    .option("--batch <count>", "samples per step; default: 32", parse.count)
    .option("--learning-rate <number>", "default: 0.001", parse.nonNegative)
    .option("--weight-decay <number>", "default: 0.01", parse.nonNegative)
    .option("--clip <norm>", "the greatest norm of a gradient, or 0 for any; default: 1", parse.nonNegative)
    .option("--seed <number>", "for a new model's weights and the order of the samples; default: 0", parse.nonNegative)
    .option("--checkpoint <file>", "save progress here, and go on from it if it exists")
    .optionsGroup("The model:")
    .option("--hidden <widths>", "a new model's layers; default: 32,16 for mlp, 32 for lstm", parse.counts)
    .option(
      "--rows <count>",
      "the window of a new lstm, default 32; or with --state the ticks per sample, default 64",
      parse.count,
    )
    .option(
      "--window <input[=axis]>",
      "this input slides over the rows; default: a sole input of 3 or more axes",
      parse.windows,
    )
    .option("--state <input=output>", "this output feeds this input at the next row", parse.states)
    .option("--shape <name=dims>", "an input's shape for one sample, such as past=1,50,20", parse.shape)
    .addOption(backendOption(CPU_BACKENDS))
    .option("--no-cache", "neither read nor write the cache")
    .action(lazily(async () => (await import("../train.ts")).train));
}
