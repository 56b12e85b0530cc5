// The process that `buildInSubprocess` starts.
import { crc32 } from "node:zlib";
import { defined, PretickError } from "../base/errors.ts";
import { seededUniform } from "../base/random.ts";
import type { Shape } from "../base/tensor.ts";
import { buildFile } from "../compiler/build.ts";
import { type ModelContents, modelFileOf, openModelFile } from "../compiler/source.ts";
import { fixedExtent } from "../formats/onnx/inputs.ts";
import { type DimensionProto, decodeModel, type ValueInfoProto } from "../formats/onnx/schema.ts";
import { readBooster } from "../formats/trees/read.ts";
import { encodeBundle, isBundle } from "../runtime/bundle.ts";
import { readSource } from "../runtime/files.ts";
import { load } from "../runtime/load.ts";
import type { Manifest, TensorInfo } from "../runtime/manifest.ts";
import { serveParent } from "../service/subprocess.ts";
import type { BatchAxes, BuildRequest, Built } from "./build-client.ts";
import { allFinite, randomInputs } from "./trial.ts";

const axesWhere = (dims: Shape, open: (axis: number) => boolean): number[] =>
  [...dims.keys()].filter((axis) => dims[axis] === 1 && open(axis));

const leadingAxis = ({ dims }: TensorInfo): number[] => axesWhere(dims, (axis) => axis === 0);

/** The batch is every symbolic leading dimension that was compiled as 1, and whatever shares its symbol. */
function onnxBatchAxes(bytes: Uint8Array, { inputs, outputs }: Manifest): BatchAxes {
  const graph = defined(decodeModel(bytes).graph);
  const declared = (values: readonly ValueInfoProto[], { name, dims }: TensorInfo): DimensionProto[] => {
    const stated = values.find((value) => value.name === name)?.type?.tensor?.shape?.dims;
    return dims.map((extent, axis) => stated?.[axis] ?? { extent: axis === 0 ? undefined : extent, symbol: "" });
  };
  const isOpen = (dim: DimensionProto): boolean => fixedExtent(dim) === undefined;
  const symbols = inputs.flatMap((input) => declared(graph.inputs, input)[0]?.symbol || []);
  return {
    inputs: inputs.map((input) => {
      const dims = declared(graph.inputs, input);
      return axesWhere(input.dims, (axis) => isOpen(dims[axis]) && (axis === 0 || symbols.includes(dims[axis].symbol)));
    }),
    outputs: outputs.map((output) => axesWhere(output.dims, (axis) => isOpen(declared(graph.outputs, output)[axis]))),
  };
}

function batchesOf(files: ModelContents, manifest: Manifest): Built["batches"] {
  const separable = readBooster(files.bytes) !== undefined;
  const axes = separable
    ? { inputs: manifest.inputs.map(leadingAxis), outputs: manifest.outputs.map(leadingAxis) }
    : onnxBatchAxes(files.bytes, manifest);
  return axes.inputs.flat().length > 0 ? { files, axes, separable } : undefined;
}

async function bundleFor({ source, options }: BuildRequest): Promise<Omit<Built, "finite">> {
  if (typeof source === "string") {
    const { bytes } = readSource(source);
    if (isBundle(bytes)) return { bundle: bytes };
  }
  const file = typeof source === "string" ? openModelFile(source) : modelFileOf(source);
  const { artifacts, contents } = await buildFile(file, options);
  return { bundle: encodeBundle(artifacts, crc32), batches: batchesOf(contents, artifacts[0].manifest) };
}

async function givesFiniteOutputs(
  bundle: Uint8Array,
  { options: { backend, instructionSet } }: BuildRequest,
): Promise<boolean> {
  const model = await load(bundle, { backend, instructionSet });
  try {
    return Object.values(model.createSession().run(randomInputs(model.inputs, seededUniform(1)))).every(allFinite);
  } catch (error) {
    // Made-up indices may well be out of range.
    if (error instanceof PretickError) return false;
    throw error;
  }
}

async function build(request: BuildRequest): Promise<Built> {
  const built = await bundleFor(request);
  return { ...built, finite: await givesFiniteOutputs(built.bundle, request) };
}

serveParent({ build });
