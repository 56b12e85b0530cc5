import { quoted } from "../../base/errors.ts";
import { type ModelGraph, topological } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import { at, check, refuse } from "../checks.ts";
import { classesOf } from "./classes.ts";
import { Constants } from "./constants.ts";
import type { OnnxValue } from "./element-types.ts";
import { bindInputs, type InputOptions } from "./inputs.ts";
import { checkWork } from "./limits.ts";
import { type Provenance, setProvenance } from "./provenance.ts";
import { decodeModel, type ModelProto } from "./schema.ts";
import { lowerModel } from "./scope.ts";
import { FIXED_SHAPE_ADVICE } from "./selection.ts";
import { peekScalar } from "./static-values.ts";
import type { ReadExternal } from "./tensor.ts";
import type { AnyValue } from "./values.ts";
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

/** Only a tensor of fixed shape can leave a model. */
function outputOf(ops: Ops, value: AnyValue): OnnxValue {
  if ("items" in value)
    refuse("it is a sequence; return the tensors one by one, or join them with torch.stack or torch.cat");
  if ("present" in value) {
    check(
      value.element && peekScalar(ops, value.present) === 1,
      "it is an optional that may be empty; return a tensor in every case",
    );
    return outputOf(ops, value.element);
  }
  if (!value.selection) return value;
  const sources = topological([value.selection.mask]).filter((node) => node.op === "input");
  const freeze = sources.every(({ dtype }) => dtype === "bool")
    ? `; if the mask never changes, pass ${quoted(sources.map(({ name }) => name))} in \`constants\``
    : "";
  return refuse(`its length depends on data, as that of x[mask] or NonZero does; ${FIXED_SHAPE_ADVICE}${freeze}`);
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
  const outputs = withSharedWords(
    ops,
    lowerModel(ops, constants, model, graph, inputs).map((value, i) =>
      at(`output "${graph.outputs[i].name}"`, () => outputOf(ops, value)),
    ),
  );
  const lowered = {
    inputs: [...inputs.values()].map(({ node }) => node).filter((node) => node.op === "input"),
    outputs: outputs.map(({ node }) => node),
    outputNames: graph.outputs.map(({ name }) => name),
    classes: classesOf(outputs),
  };
  checkWork(lowered);
  return lowered;
}
