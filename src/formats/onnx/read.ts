import type { ModelGraph } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import { check } from "../checks.ts";
import { classesOf } from "./classes.ts";
import { Constants } from "./constants.ts";
import { bindInputs, type InputOptions } from "./inputs.ts";
import { checkWork } from "./limits.ts";
import { type Provenance, setProvenance } from "./provenance.ts";
import { decodeModel, type ModelProto } from "./schema.ts";
import { lowerModel } from "./scope.ts";
import type { ReadExternal } from "./tensor.ts";
import { withSharedWords } from "./words.ts";

export interface OnnxOptions extends InputOptions, Pick<Provenance, "featureNames"> {
  /** Needed when the model keeps its weights in other files. It is never asked for an absolute path, nor one with "..". */
  readonly readExternal?: ReadExternal;
  /** Initializers that are parameters however small they are, and whatever their names. */
  readonly parameters?: readonly string[];
}

/** Lowers an ONNX model to the primitives, with every shape fixed. */
export function readOnnx(bytes: Uint8Array, options: OnnxOptions = {}): ModelGraph {
  return graphOf(decodeModel(bytes), options);
}

export function graphOf(model: ModelProto, options: OnnxOptions): ModelGraph {
  const { graph } = model;
  check(
    graph?.outputs.length,
    "the file holds no graph with outputs, so it is not a whole ONNX model; copy or export it again",
  );
  const ops = new Ops();
  setProvenance(ops, { producer: model.producer, featureNames: options.featureNames });
  const inputs = bindInputs(ops, graph, options);
  const constants = new Constants(ops, options.readExternal, options.parameters);
  const outputs = withSharedWords(ops, lowerModel(ops, constants, model, graph, inputs));
  const lowered = {
    inputs: [...inputs.values()].map(({ node }) => node).filter((node) => node.op === "input"),
    outputs: outputs.map(({ node }) => node),
    outputNames: graph.outputs.map(({ name }) => name),
    classes: classesOf(outputs),
  };
  checkWork(lowered);
  return lowered;
}
