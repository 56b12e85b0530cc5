import { PretickError, quoted } from "../base/errors.ts";
import { validate } from "../base/json-file.ts";
import { total, unique } from "../base/lists.ts";
import type { Shape } from "../base/tensor.ts";
import { openModelFile } from "../compiler/source.ts";
import { check } from "../formats/checks.ts";
import { withInitializers, withoutAliases, withoutExternalData } from "../formats/onnx/edit.ts";
import { decodeModel } from "../formats/onnx/schema.ts";
import { MASK_LEVEL, type TrainableTensor, trainableTensors } from "../formats/onnx/trainable.ts";
import { readBooster } from "../formats/trees/read.ts";
import type { ModelSource } from "../runtime/files.ts";
import { SELECTION, type Selection } from "./options.ts";

/** Where a tensor lies among the flat parameters. */
export interface ParameterInfo {
  readonly name: string;
  readonly dims: Shape;
  readonly offset: number;
  readonly size: number;
}

const NAMES_SHOWN = 40;

/** TorchScript names a node "/blocks.0/conv/Conv", where PyTorch says "blocks.0.conv". */
function modulesOf(layer: string): string[] {
  const path = layer.split("/").slice(1, -1);
  return layer.startsWith("/") && path.length > 0 ? [path.join("."), ...path, layer] : [layer];
}

function choose(all: readonly TrainableTensor[], selection: Selection): TrainableTensor[] {
  const { layers, freeze } = validate(SELECTION, selection, "options");
  const named = (wanted: string): TrainableTensor[] => {
    const matches = (name: string): boolean => name === wanted || name.startsWith(`${wanted}.`);
    const found = all.filter(({ name, layers }) => [name, ...layers.flatMap(modulesOf)].some(matches));
    if (found.length > 0) return found;
    const known = unique(all.map(({ name, layers }) => (layers.length > 0 ? modulesOf(layers[0])[0] : name)));
    const more = known.length > NAMES_SHOWN ? ` and ${known.length - NAMES_SHOWN} more` : "";
    throw new PretickError(
      `no layer "${wanted}" has weights to train; there are ${quoted(known.slice(0, NAMES_SHOWN))}${more}`,
    );
  };
  const [chosen, frozen] = [new Set(layers?.flatMap(named) ?? all), new Set(freeze.flatMap(named))];
  return all.filter((tensor) => chosen.has(tensor) && !frozen.has(tensor));
}

/** Whether these can be a model's weights. Past this size they could be taken for a mask, and mean divergence anyway. */
export const areValidWeights = (values: Float32Array): boolean => values.every((value) => Math.abs(value) < MASK_LEVEL);

/** An ONNX file, seen as one flat list of parameters and the rest. */
export class ParameterFile {
  /** The model as one file, in which each weight is an initializer. */
  readonly bytes: Uint8Array;
  readonly tensors: readonly ParameterInfo[];
  readonly values: Float32Array;

  constructor(source: ModelSource, selection: Selection) {
    const { bytes, readExternal } = openModelFile(source);
    check(!readBooster(bytes, {}), "it is a tree ensemble, which has no gradient; train it again with its own library");
    this.bytes = withoutAliases(withoutExternalData(bytes, readExternal));
    const { graph } = decodeModel(this.bytes);
    const all = graph ? trainableTensors(graph) : [];
    check(
      all.length > 0,
      "the model has no float32 weights to train; it must be a network, neither quantized nor float16",
    );
    const chosen = choose(all, selection);
    check(chosen.length > 0, "all the chosen layers are frozen, so there is nothing to train");
    this.values = new Float32Array(total(chosen.map(({ data }) => data.length)));
    let end = 0;
    this.tensors = chosen.map(({ name, dims, data }) => {
      this.values.set(data, end);
      end += data.length;
      return { name, dims, offset: end - data.length, size: data.length };
    });
  }

  /** Refuses what could not be this model's parameters. */
  check(values: Float32Array): void {
    check(values instanceof Float32Array, "the parameters must be a Float32Array");
    check(values.length === this.values.length, `the model has ${this.values.length} parameters, not ${values.length}`);
    check(areValidWeights(values), `a parameter is not finite, or past ±${MASK_LEVEL.toExponential()}`);
  }

  with(values: Float32Array): Uint8Array {
    this.check(values);
    const parts = this.tensors.map(({ name, offset, size }) => [name, values.subarray(offset, offset + size)] as const);
    return withInitializers(this.bytes, new Map(parts));
  }
}

/** A model's trainable tensors in the order of their names, each row-major. Compiles nothing. */
export const readParameters = (model: ModelSource, selection: Selection = {}): Float32Array =>
  new ParameterFile(model, selection).values;

/** The same model with these parameters. Compiles nothing. */
export const writeParameters = (model: ModelSource, values: Float32Array, selection: Selection = {}): Uint8Array =>
  new ParameterFile(model, selection).with(values);

export const describeParameters = (model: ModelSource, selection: Selection = {}): readonly ParameterInfo[] =>
  new ParameterFile(model, selection).tensors;
