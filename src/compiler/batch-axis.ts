// An open first axis is compiled as 1, and each row of a file, or each tick, is then taken for a sample. If that axis is
// time, every row would be answered as though it had no past. So whatever feeds a model rows checks the axis first.
import { serialize } from "node:v8";
import { PretickError } from "../base/errors.ts";
import { sameShape } from "../base/tensor.ts";
import type { Graph } from "../graph/node.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { Cache } from "./cache.ts";
import { cachedValue } from "./fingerprint.ts";
import { type CompileOptions, checkOptions } from "./options.ts";
import type { ModelFile } from "./source.ts";

/** Many rows show a long lag. A model may take fewer, as one with a table of positions does. */
const TRIAL_ROWS = [4093, 61, 3];

export const MAY_BE_TIME =
  "leaves the length of its first axis open, and rows along it may affect each other, as in time";

async function analyze({ bytes, readExternal }: ModelFile, options: CompileOptions): Promise<TensorInfo[]> {
  const { readOnnx } = await import("../formats/onnx/read.ts");
  const { separatesSamples } = await import("../graph/samples.ts");
  const read = (batch: number): Graph | undefined => {
    try {
      return readOnnx(bytes, { shapes: options.shapes, constants: options.constants, batch, readExternal });
    } catch {
      // It is no ONNX model, or takes no such batch. Building it reports any fault.
      return undefined;
    }
  };
  for (const rows of TRIAL_ROWS) {
    const whole = read(rows);
    const single = whole && read(1);
    if (!whole || !single) continue;
    const isOpen = single.inputs.some(({ shape }, i) => !sameShape(shape, whole.inputs[i].shape));
    if (!isOpen || separatesSamples(single, whole, rows)) return [];
    return single.inputs.map(({ name, dtype, shape }) => ({ name, dtype, dims: shape }));
  }
  return [];
}

/** The model's inputs, if it has an open first axis that its graph does not show to be a batch. Otherwise none. */
export async function inputsWithTimeAxis(file: ModelFile, options: CompileOptions): Promise<TensorInfo[]> {
  checkOptions(options);
  // With a state, the past comes from there. With a batch, the user has said what the axis is.
  if (options.state || options.batch) return [];
  // The key does not cover external files, so an answer that may depend on one is not stored.
  let isSelfContained = true;
  const readExternal = (location: string): Uint8Array => {
    isSelfContained = false;
    return file.readExternal(location);
  };
  return cachedValue(
    await Cache.open(options.cache),
    { kind: "axis", parts: [file.bytes, serialize([options.shapes, options.constants])] },
    () => analyze({ ...file, readExternal }, options),
    () => isSelfContained,
  );
}

/** Why a model must not be fed rows, if it must not. */
export async function seriesRefusalFor(file: ModelFile, options: CompileOptions): Promise<string | undefined> {
  const [input] = await inputsWithTimeAxis(file, options);
  if (!input) return undefined;
  const name = JSON.stringify(input.name);
  const dims = ["ROWS", ...input.dims.slice(1)].join(", ");
  return (
    `the model ${MAY_BE_TIME}. Say how many rows it looks at, in its options: ` +
    `"shapes": { ${name}: [${dims}] }, "window": { ${name}: 0 }`
  );
}

export async function requireBatchAxis(file: ModelFile, options: CompileOptions): Promise<void> {
  const refusal = await seriesRefusalFor(file, options);
  if (refusal) throw new PretickError(refusal);
}
