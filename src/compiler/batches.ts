// Finds a model's batch axes, and how large a batch its graph shows to be no more than its samples, end to end.
import { defined, PretickError } from "../base/errors.ts";
import { type Shape, sameShape } from "../base/tensor.ts";
import { fixedExtent } from "../formats/onnx/inputs.ts";
import { readOnnx } from "../formats/onnx/read.ts";
import { type DimensionProto, decodeModel, type ValueInfoProto } from "../formats/onnx/schema.ts";
import { readBooster } from "../formats/trees/read.ts";
import type { Graph, ModelGraph } from "../graph/node.ts";
import { separatesSamples } from "../graph/samples.ts";
import { type BatchManifest, MAX_BATCH, shapesForBatch } from "../runtime/manifest.ts";
import type { ReadOptions } from "./options.ts";
import type { ModelFile } from "./source.ts";

/** A lag shows in any batch that is longer than it, so a proof stands for smaller batches, and never for larger ones. */
const PROVED_SIZES = [2, 61, 4093, 65_536, MAX_BATCH];

function isStackOf(single: Graph, whole: Graph, size: number): boolean {
  const isStack = (side: keyof Graph, i: number): boolean =>
    whole[side][i].shape[0] === size * single[side][i].shape[0];
  return (
    whole.outputs.every((_, i) => isStack("outputs", i)) &&
    whole.inputs.every(({ shape }, i) => isStack("inputs", i) || sameShape(shape, single.inputs[i].shape)) &&
    separatesSamples(single, whole, size)
  );
}

/** Up to how many samples a batch of an ONNX model may be split along the first axis. 1 if there is no proof. */
export function separableSamples(
  { bytes, readExternal }: ModelFile,
  shapesFor: (size: number) => ReadOptions["shapes"],
  constants?: ReadOptions["constants"],
): number {
  const read = (size: number): Graph => readOnnx(bytes, { shapes: shapesFor(size), constants, readExternal });
  let proved = 1;
  try {
    const single = read(1);
    for (const size of PROVED_SIZES) {
      if (!isStackOf(single, read(size), size)) break;
      proved = size;
    }
  } catch (error) {
    // The model takes no such batch.
    if (!(error instanceof PretickError)) throw error;
  }
  return proved;
}

const axesWhere = (dims: Shape, open: (axis: number) => boolean): number[] =>
  [...dims.keys()].filter((axis) => dims[axis] === 1 && open(axis));

/** The batch is every symbolic leading dimension that was read as 1, and whatever shares its symbol. */
function onnxBatchAxes(bytes: Uint8Array, { inputs, outputs, outputNames }: ModelGraph): BatchManifest["axes"] {
  const graph = defined(decodeModel(bytes).graph);
  const declared = (values: readonly ValueInfoProto[], name: string, shape: Shape): DimensionProto[] => {
    const stated = values.find((value) => value.name === name)?.type?.tensor?.shape?.dims;
    return shape.map((extent, axis) => stated?.[axis] ?? { extent: axis === 0 ? undefined : extent, symbol: "" });
  };
  const isOpen = (dim: DimensionProto): boolean => fixedExtent(dim) === undefined;
  const symbols = inputs.flatMap(({ name, shape }) => declared(graph.inputs, name, shape)[0]?.symbol || []);
  return {
    inputs: inputs.map(({ name, shape }) => {
      const dims = declared(graph.inputs, name, shape);
      return axesWhere(shape, (axis) => isOpen(dims[axis]) && (axis === 0 || symbols.includes(dims[axis].symbol)));
    }),
    outputs: outputs.map(({ shape }, i) =>
      axesWhere(shape, (axis) => isOpen(declared(graph.outputs, outputNames[i], shape)[axis])),
    ),
  };
}

/** What batches a model takes, if any. `graph` was read from `file` with `options`. */
export function batchesOf(file: ModelFile, graph: ModelGraph, options: ReadOptions): BatchManifest | undefined {
  if (options.batch !== undefined) return undefined;
  if (readBooster(file.bytes, options)) {
    const leading = ({ shape }: { shape: Shape }): number[] => axesWhere(shape, (axis) => axis === 0);
    return { axes: { inputs: graph.inputs.map(leading), outputs: graph.outputs.map(leading) }, separable: MAX_BATCH };
  }
  const axes = onnxBatchAxes(file.bytes, graph);
  if (axes.inputs.flat().length === 0) return undefined;
  const inputs = graph.inputs.map(({ name, shape }) => ({ name, dims: shape }));
  return {
    axes,
    separable: separableSamples(file, (size) => shapesForBatch(inputs, axes.inputs, size), options.constants),
  };
}
