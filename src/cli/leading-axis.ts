// Runs the compiler's check of an open first axis before a command starts, and gives its advice as flags.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import { PretickError, quoted } from "../base/errors.ts";
import { inputsWithTimeAxis, MAY_BE_TIME, requireBatchAxis } from "../compiler/batch-axis.ts";
import { type ModelFile, openModelFile } from "../compiler/source.ts";
import { located } from "../data/place.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { readSamples } from "./data/read.ts";
import type { CsvOptions } from "./data/table-samples.ts";
import { attempt } from "./paths/check.ts";

type Flags = ModelFlags & CsvOptions & { readonly input?: string; readonly data?: string };

/** A file that cannot be opened is left for the command to report. */
const tryOpening = (path: string): ModelFile | undefined =>
  attempt(() => (statSync(path).isFile() ? openModelFile(path) : undefined));

async function holdsOneSample(path: string, tensors: readonly TensorInfo[], flags: Flags): Promise<boolean> {
  if (!attempt(() => statSync(path).isFile())) return false;
  let count = 0;
  for await (const _ of readSamples(path, tensors, flags)) if (++count > 1) return false;
  return true;
}

async function checkModel(command: Command): Promise<void> {
  const [model] = command.args;
  const flags = command.opts<Flags>();
  const data = flags.input ?? flags.data;
  const file = data === undefined ? undefined : tryOpening(model);
  if (data === undefined || !file) return;
  const { shapes, state, cache } = compileOptions(flags);
  const inputs = await inputsWithTimeAxis(file, { shapes, state, cache });
  if (inputs.length === 0) return;
  if (command.name() === "run" && !flags.window && (await holdsOneSample(data, inputs, { ...flags, model }))) return;
  const [{ name, dims }] = inputs;
  throw new PretickError(
    `${model} ${MAY_BE_TIME}. Say how many rows one sample of ${quoted([name])} has: ` +
      `--shape ${name}=${["ROWS", ...dims.slice(1)]}. Add --window ${name}=0 to slide over the rows`,
  );
}

/** Building the model checks it too, but that comes after other work, or never if a node has it stored. */
async function checkPipeline(path: string): Promise<void> {
  const { readPipeline } = await import("../market/pipeline/load.ts");
  const source = attempt(() => (statSync(path).isFile() ? readPipeline(path) : undefined));
  const model = source?.config.model;
  const file = source && model && tryOpening(resolve(source.folder, model.file));
  if (!model || !file) return;
  await requireBatchAxis(file, model.options).catch((error) => {
    throw located(error, `${path}: model ${model.file}`);
  });
}

export async function checkLeadingAxis(command: Command): Promise<void> {
  if (!["replay", "serve", "rollout"].includes(command.name())) return checkModel(command);
  const pipelines = [command.processedArgs[0], command.getOptionValue("compare") ?? []].flat();
  for (const path of pipelines) await checkPipeline(path);
}
