import { createRequire } from "node:module";
import { Command } from "commander";
import { defineBuilding } from "./flags/building.ts";
import { defineFleet } from "./flags/fleet.ts";
import { defineGenerate } from "./flags/generate.ts";
import { defineReplay } from "./flags/replay.ts";
import { defineRunning } from "./flags/running.ts";
import { defineServe } from "./flags/serve.ts";
import { defineTrain } from "./flags/train.ts";

export function createProgram(): Command {
  const { description, version } = createRequire(import.meta.url)("../../package.json");
  const program = new Command("pretick")
    .description(description)
    .version(version)
    .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "pretick:")) })
    .exitOverride();
  for (const define of [
    defineRunning,
    defineBuilding,
    defineReplay,
    defineServe,
    defineFleet,
    defineTrain,
    defineGenerate,
  ])
    define(program);
  return program;
}
