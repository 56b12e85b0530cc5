import type { Command, Option } from "commander";
import { PretickError } from "../../base/errors.ts";
import * as parse from "../arguments.ts";
import type { InspectFlags } from "../inspect.ts";
import type { DataFlags } from "../inspect-data.ts";
import { modelCommand } from "./common.ts";
import { dataOptions } from "./data.ts";

const DATA_GROUP = "For a data file:";

export function defineInspect(program: Command): void {
  const command = modelCommand(
    program,
    "inspect",
    "show what a model or a pipeline is and compiles to, or how a data file is understood",
  )
    .option("--batch <size>", "samples per run", parse.count)
    .option("--kernels", "list the fused kernels")
    .option("--graph [passes]", "print the graph after each pass, or after those named", parse.names)
    .option("--code", "print the generated C")
    .optionsGroup(DATA_GROUP)
    .option("--silence <time>", "a longer time without a tick is a gap; default: 5s, or a missing bar", parse.duration);
  for (const option of dataOptions()) command.addOption(option);
  command.registeredArguments[0].description = "a model, a pipeline, a bundle, a recording or a table";

  const isGiven = (option: Option): boolean => command.getOptionValueSource(option.attributeName()) === "cli";
  command.action(async (path: string, flags: InspectFlags & Omit<DataFlags, "data"> & DataFlags["data"]) => {
    const isData = await (await import("../data-file.ts")).holdsData(path);
    const given = command.options.filter((option) => isGiven(option) && option.long !== "--json");
    const misplaced = given.find((option) => (option.helpGroupHeading === DATA_GROUP) !== isData);
    if (misplaced) {
      const why = isData ? `a model, and ${path} holds data` : `a data file, and ${path} is not one`;
      throw new PretickError(`${misplaced.long} is for ${why}`);
    }
    if (!isData) return (await import("../inspect.ts")).inspect(path, flags);
    const { silence, json, cache: _, ...data } = flags;
    await (await import("../inspect-data.ts")).inspectData(path, { data, silence, json });
  });
}
