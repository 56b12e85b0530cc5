import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import { PretickError, quoted } from "../base/errors.ts";
import { sameShape } from "../base/tensor.ts";
import { openModelFile } from "../compiler/source.ts";
import { readOnnx } from "../formats/onnx/read.ts";
import type { Graph } from "../graph/node.ts";
import { separatesSamples } from "../graph/samples.ts";
import { readPipeline } from "../market/pipeline/load.ts";
import type { ModelFlags } from "./arguments.ts";
import type { CsvOptions } from "./data/csv.ts";
import { readSamples } from "./data/read.ts";
import { attempt } from "./paths/check.ts";

/** Many rows show a long lag. A model may take fewer, as one with a table of positions does. */
const TRIAL_ROWS = [4093, 61, 3];

type Flags = ModelFlags & CsvOptions & { readonly input?: string; readonly data?: string };

/** The inputs whose open first axis is not shown to be a batch. A file with no such axis, or no ONNX at all, has none. */
function inputsWithRows(path: string, shapes: Flags["shape"]): Graph["inputs"] {
  const file = attempt(() => (statSync(path).isFile() ? openModelFile(path) : undefined));
  const read = (batch: number): Graph | undefined =>
    file && attempt(() => readOnnx(file.bytes, { shapes, batch, readExternal: file.readExternal }));
  for (const rows of TRIAL_ROWS) {
    const whole = read(rows);
    const single = whole && read(1);
    if (!whole || !single) continue;
    const isOpen = single.inputs.some(({ shape }, i) => !sameShape(shape, whole.inputs[i].shape));
    return isOpen && !separatesSamples(single, whole, rows) ? single.inputs : [];
  }
  return [];
}

async function holdsOneSample(path: string, inputs: Graph["inputs"], flags: Flags): Promise<boolean> {
  if (!attempt(() => statSync(path).isFile())) return false;
  const tensors = inputs.map(({ name, dtype, shape }) => ({ name, dtype, dims: shape }));
  let count = 0;
  for await (const _ of readSamples(path, tensors, flags)) if (++count > 1) return false;
  return true;
}

const mayBeTime = (model: string): string =>
  `${model} leaves the length of its first axis open, and rows along it may affect each other, as in time`;

async function checkModel(command: Command): Promise<void> {
  const [model] = command.args;
  const flags = command.opts<Flags>();
  const data = flags.input ?? flags.data;
  // With a state, the past comes from there.
  if (data === undefined || flags.state) return;
  const inputs = inputsWithRows(model, flags.shape);
  if (inputs.length === 0) return;
  if (command.name() === "run" && !flags.window && (await holdsOneSample(data, inputs, { ...flags, model }))) return;
  const [{ name, shape }] = inputs;
  throw new PretickError(
    `${mayBeTime(model)}. Say how many rows one sample of ${quoted([name])} has: ` +
      `--shape ${name}=${["ROWS", ...shape.slice(1)]}. Add --window ${name}=0 to slide over the rows`,
  );
}

function checkPipeline(path: string): void {
  const source = attempt(() => (statSync(path).isFile() ? readPipeline(path) : undefined));
  const model = source?.config.model;
  if (!source || !model || model.options.state || model.options.batch) return;
  const [input] = inputsWithRows(resolve(source.folder, model.file), model.options.shapes as Flags["shape"]);
  if (!input) return;
  const [name, dims] = [JSON.stringify(input.name), ["ROWS", ...input.shape.slice(1)].join(", ")];
  throw new PretickError(
    `${path}: ${mayBeTime(model.file)}. Say how many rows it looks at, in the model's options: ` +
      `"shapes": { ${name}: [${dims}] }, "window": { ${name}: 0 }`,
  );
}

/**
 * An open first axis is compiled as 1, and each row of a file, or each tick, is then taken for a sample. If that axis
 * is time, every row would be answered as though it had no past.
 */
export async function checkLeadingAxis(command: Command): Promise<void> {
  if (!["replay", "serve", "rollout"].includes(command.name())) return checkModel(command);
  const pipelines = [command.processedArgs[0], command.getOptionValue("compare") ?? []].flat();
  for (const path of pipelines) checkPipeline(path);
}
