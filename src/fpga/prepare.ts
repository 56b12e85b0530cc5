// Reads a model's graph and quantizes it, before it is lowered to fixed point.
import { PretickError } from "../base/errors.ts";
import { type Machine, MODEST_CACHES } from "../base/machine.ts";
import { tensorOf } from "../base/tensor.ts";
import { buildModel } from "../compiler/build.ts";
import type { ReadOptions } from "../compiler/options.ts";
import { readGraph } from "../compiler/read.ts";
import type { ModelFile } from "../compiler/source.ts";
import { readBooster } from "../formats/trees/read.ts";
import { type ModelGraph, type Node, topological } from "../graph/node.ts";
import { checkForCircuit, type FixedRow, type Rounded } from "../passes/fixed-point/lower.ts";
import { runPasses } from "../passes/order.ts";
import { layersOf } from "../passes/precision/layers.ts";
import { CalibratedGraph } from "../quantize/variants.ts";
import { quoteNames } from "../runtime/values.ts";
import { withFixedSteps } from "./int8.ts";

/** The passes weigh their choices for some CPU. Always the same one, so that a design does not depend on the host. */
const MACHINE: Machine = { instructionSet: "avx512vnni", caches: MODEST_CACHES };
/** These only make a CPU faster. */
const CPU_PASSES = ["integers"];

/** The model's graph with only the chosen outputs, after the passes that every target has. */
export function readForCircuit(file: ModelFile, options: ReadOptions, outputs?: readonly string[]): ModelGraph {
  // LightGBM's float64 features would double every comparator.
  const isBooster = readBooster(file.bytes) !== undefined;
  const whole = readGraph(file, { ...options, features: options.features ?? (isBooster ? "float32" : undefined) });
  const outputNames = outputs ?? whole.outputNames;
  const chosen = outputNames.map((name) => {
    if (whole.outputNames.includes(name)) return whole.outputs[whole.outputNames.indexOf(name)];
    const known = quoteNames(whole.outputNames.map((name) => ({ name })));
    throw new PretickError(`the model has no output ${JSON.stringify(name)}; it has ${known}`);
  });
  const graph = runPasses("optimize", { ...whole, outputs: chosen }, { machine: MACHINE, disable: CPU_PASSES });
  checkForCircuit(graph);
  return { ...graph, outputNames };
}

export const isByte = ({ known, dtype }: Node): boolean => !known && (dtype === "int8" || dtype === "uint8");

/** The graph with its layers in int8. A file that was quantized elsewhere stays as it is. */
export async function inInt8(graph: ModelGraph, rows: readonly FixedRow[]): Promise<Rounded> {
  if (layersOf(graph).length === 0 || topological(graph.outputs).some(isByte)) return { ...graph, levels: new Set() };
  const samples = rows.map((row) =>
    Object.fromEntries(graph.inputs.map(({ name, dtype, shape }, i) => [name, tensorOf(dtype, shape, row[i]).data])),
  );
  const calibrated = await CalibratedGraph.calibrate(graph, samples, (probe) =>
    buildModel(probe, { backend: "wasm", cache: false, optimized: () => probe }),
  );
  return withFixedSteps(graph, calibrated.channels);
}
