import { createRequire } from "node:module";
import { Command } from "commander";
import { defineBuilding } from "./flags/building.ts";
import { defineFleet } from "./flags/fleet.ts";
import { defineGenerate } from "./flags/generate.ts";
import { defineVerify } from "./flags/recording.ts";
import { defineReplay } from "./flags/replay.ts";
import { defineRunning } from "./flags/running.ts";
import { defineServe } from "./flags/serve.ts";
import { defineTrain } from "./flags/train.ts";

/** These feed a model the rows of a file or a feed. */
const SAMPLING = ["run", "quantize", "train", "build", "replay", "serve", "rollout"];

async function checkBeforeWork(command: Command): Promise<void> {
  // Looking for a model's parts would read the whole recording into memory.
  if (command.name() === "inspect" && (await (await import("./data-file.ts")).holdsData(command.args[0]))) return;
  await (await import("./paths/commands.ts")).checkPaths(command);
  if (SAMPLING.includes(command.name())) await (await import("./leading-axis.ts")).checkLeadingAxis(command);
}

export function createProgram(): Command {
  const { description, version } = createRequire(import.meta.url)("../../package.json");
  const program = new Command("pretick")
    .description(description)
    .version(version)
    .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "pretick:")) })
    .hook("preAction", (_, command) => checkBeforeWork(command))
    .exitOverride();
  for (const define of [
    defineRunning,
    defineBuilding,
    defineReplay,
    defineServe,
    defineVerify,
    defineFleet,
    defineTrain,
    defineGenerate,
  ])
    define(program);
  return program;
}
