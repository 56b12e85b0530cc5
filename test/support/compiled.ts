import type { InstructionSet, Machine } from "../../src/base/machine.ts";
import type { Tensor, TypedArray } from "../../src/base/tensor.ts";
import { chooseBackend } from "../../src/compiler/backend.ts";
import { buildFor } from "../../src/compiler/build.ts";
import type { TranslateOptions } from "../../src/compiler/translate.ts";
import type { ModelGraph, Node } from "../../src/graph/node.ts";
import { Ops } from "../../src/graph/ops.ts";
import type { Chooser } from "../../src/kernels/chooser.ts";
import { hostInstructionSets, hostMachine } from "../../src/runtime/host.ts";
import type { Model } from "../../src/runtime/model.ts";
import { startModel } from "../../src/runtime/start.ts";
import { engineInstructionSets } from "../../src/runtime/wasm/engine.ts";
import type { Random } from "./random.ts";
import { mismatches, type Tensors, type Tolerance } from "./shared.ts";

/** All that runs here, of both backends. */
export const RUNNABLE_SETS = [...hostInstructionSets(), ...engineInstructionSets()];

/** A machine with so little cache that small test tensors take the paths meant for large ones. */
export const crampedMachine = (instructionSet: InstructionSet): Machine => ({
  instructionSet,
  caches: { l1: 1024, l2: 16384, l3: 1 << 20 },
});

export async function compileGraph(graph: ModelGraph, options: Partial<TranslateOptions> = {}) {
  const { machine = hostMachine() } = options;
  const backend = await chooseBackend({ instructionSet: machine.instructionSet });
  return startModel((await buildFor({ ...backend, machine }, graph, options)).artifact);
}

/** Takes any alternative but the usual one, wherever there is one. */
export const unusualChooser = (random: Random): Chooser => ({
  choose: (_kind, _site, alternatives) => random.pick(alternatives().slice(1))?.value,
  charge() {},
});

/** One run in a new session. Values for which the model has no input are left out. */
export function runNamed(model: Model, inputs: Tensors): Tensors {
  const values = Object.fromEntries(model.inputs.map(({ name }) => [name, inputs[name].data]));
  const outputs = model.createSession<TypedArray>().run(values);
  return Object.fromEntries(model.outputs.map(({ name, dtype, dims }) => [name, { dtype, dims, data: outputs[name] }]));
}

/** Runs twice, since the second run meets the first one's leftovers in memory. */
export async function runCompiled(
  graph: ModelGraph,
  inputs: readonly Tensor[],
  options?: Partial<TranslateOptions>,
): Promise<Tensor[]> {
  const model = await compileGraph(graph, options);
  const session = model.createSession();
  session.run(Object.fromEntries(graph.inputs.map(({ name }, i) => [name, inputs[i].data])));
  session.run();
  model.dispose();
  return model.outputs.map(({ name, dtype, dims }) => ({ dtype, dims, data: session.outputs[name] }));
}

export const differences = (actual: readonly Tensor[], expected: readonly Tensor[], tolerance: Tolerance) =>
  mismatches({ ...actual } as never, { ...expected } as never, tolerance);

/** The graph of `build` on inputs like `examples`. */
export function graphOf(
  examples: readonly Pick<Tensor, "dtype" | "dims">[],
  build: (ops: Ops, ...inputs: Node[]) => Node | Node[],
): ModelGraph {
  const ops = new Ops();
  const inputs = examples.map(({ dtype, dims }, i) => ops.input(`x${i}`, dtype, dims));
  const outputs = [build(ops, ...inputs)].flat();
  return { inputs, outputs, outputNames: outputs.map((_, i) => `y${i}`) };
}
