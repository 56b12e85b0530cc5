import { existsSync } from "node:fs";
import type { Command } from "commander";
import { PretickError } from "../base/errors.ts";
import { isPipelineBundle } from "../runtime/bundle.ts";
import { readSource } from "../runtime/files.ts";
import { SERVE_GROUPS } from "./flags/common.ts";
import { resumeHangups } from "./hangup.ts";
import { isPipeline } from "./pipeline-file.ts";

function refuseFlags(command: Command, groups: readonly string[], what: string, allowed?: string): void {
  const stray = command.options.find(
    (option) =>
      option.long !== allowed &&
      groups.includes(option.helpGroupHeading ?? "") &&
      command.getOptionValueSource(option.attributeName()) === "cli",
  );
  if (stray) throw new PretickError(`${stray.long} is not for ${what}`);
}

export async function serve(files: readonly string[], command: Command): Promise<void> {
  if (files.every(isPipeline)) {
    refuseFlags(
      command,
      [SERVE_GROUPS.model, "Compiling:"],
      "a pipeline, whose file holds its model's options",
      "--threads",
    );
    // The variable is there for the fleet's commands too, and does not ask a node to join.
    if (command.getOptionValueSource("broker") === "env" && !command.opts().trust)
      command.setOptionValue("broker", undefined);
    return (await import("./serve-node.ts")).serveNode(files, command.opts());
  }
  resumeHangups();
  const bundle = files.find((file) => existsSync(file) && isPipelineBundle(readSource(file).bytes));
  if (bundle)
    throw new PretickError(
      `${bundle} is a pipeline's bundle, and a node builds its own: give the pipeline's JSON file`,
    );
  if (files.length > 1) throw new PretickError("give one model, or any number of pipeline files");
  refuseFlags(command, [SERVE_GROUPS.pipelines, SERVE_GROUPS.fleet], "a model: give a pipeline file");
  return (await import("./serve-model.ts")).serveModelFile(files[0], command.opts());
}
