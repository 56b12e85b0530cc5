// Builds the graph of a batch's losses and predictions.
import { defined } from "../base/errors.ts";
import type { Machine } from "../base/machine.ts";
import { sizeOf, type Tensor } from "../base/tensor.ts";
import { readOnnx } from "../formats/onnx/read.ts";
import { batchGraph } from "../graph/batch.ts";
import type { Graph } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { allNodes } from "../graph/work.ts";
import { hoistInputProducts } from "../passes/hoist.ts";
import { runPasses } from "../passes/order.ts";
import { withRounding } from "../passes/precision/fake-quantize.ts";
import { rewrite } from "../passes/rewrite.ts";
import { lossOn } from "./losses.ts";
import type { TrainerSettings } from "./options.ts";
import type { ParameterFile } from "./parameters.ts";
import type { RowLayout } from "./rows.ts";
import { sampleGraph } from "./sample.ts";

/** These merge weights or look at their values. The other passes leave each weight as the file has it. */
const FOLDING_PASSES = ["constants", "linear", "integers"];

export interface Objective {
  readonly layout: RowLayout;
  /** From a batch's rows and targets, and then each trainable tensor, to each sample's loss and its prediction. */
  readonly graph: Graph;
}

export function objectiveOf(file: ParameterFile, settings: TrainerSettings, machine: Machine): Objective {
  const model = readOnnx(file.bytes, { shapes: settings.shapes, parameters: file.tensors.map(({ name }) => name) });
  const tidy = runPasses("optimize", sampleGraph(model, settings), { machine, disable: [...FOLDING_PASSES, "hoist"] });
  const sample = settings.quantize ? withRounding(tidy, settings.quantize) : tidy;

  const ops = new Ops();
  const [rows] = sample.inputs;
  const [y] = sample.outputs;
  const { of, ...loss } = lossOn(ops, y, settings);
  const targets = ops.input("targets", "float32", [loss.targets]);
  const outputs = [ops.mean(of(targets), [0]), ops.reshape(y, [sizeOf(y.shape)])];
  // Hoisted last, a recurrence's inputs lie step by step, and not sample by sample.
  const batched = hoistInputProducts(batchGraph({ inputs: [rows, targets], outputs, outputNames: [] }, settings.batch));

  // The reader may give one stored tensor several names, so it is known by its values.
  const slots = new Map(file.tensors.map(({ name, dims }) => [name, ops.input(name, "float32", dims)]));
  const names = new Map<Tensor, string>();
  for (const node of allNodes(model))
    if (node.op === "constant" && slots.has(node.parameter ?? "")) names.set(node.value, defined(node.parameter));
  const lifted = rewrite(batched, () => ({
    node: (node) => (node.op === "constant" ? slots.get(names.get(node.value) ?? "") : undefined),
  }));
  return {
    layout: { rows: rows.shape[0], features: rows.shape[1], outputs: sizeOf(y.shape), ...loss },
    graph: { inputs: [...batched.inputs, ...slots.values()], outputs: lifted.outputs },
  };
}
