import { type InferenceSession, type InferenceSessionHandler, type SessionHandler, Tensor } from "onnxruntime-common";
import { PretickError } from "../base/errors.ts";
import {
  ARRAY_TYPES,
  type DType,
  formatShape,
  isFloat,
  type Shape,
  sameShape,
  sizeOf,
  type TypedArray,
} from "../base/tensor.ts";
import { compile } from "../compiler/compile.ts";
import { ShapeCache } from "../compiler/shape-cache.ts";
import { openModelFile } from "../compiler/source.ts";
import { withoutExternalData } from "../formats/onnx/edit.ts";
import { elementType } from "../formats/onnx/element-types.ts";
import { fixedExtent } from "../formats/onnx/inputs.ts";
import { decodeModel, type GraphProto, type ValueInfoProto } from "../formats/onnx/schema.ts";
import { BatchRunner, type NamedTensor } from "../runtime/batch-runner.ts";
import { shapesForBatch } from "../runtime/manifest.ts";
import { copyInput } from "../runtime/values.ts";

type Metadata = InferenceSession.TensorValueMetadata;
type Shapes = Readonly<Record<string, Shape>>;
type Feeds = SessionHandler.FeedsType;

interface Variant {
  readonly runner: BatchRunner;
  /** How many times the feeds hold what it was compiled for. */
  readonly samples: number;
}

const MAX_VARIANTS = 64;
/** An integer input of at most this many elements may be a shape, an axis or a mode, on which shapes depend. */
const MAX_SETTING_SIZE = 8;

function metadataOf({ name, type }: ValueInfoProto): Metadata {
  const element = type?.tensor && elementType(type.tensor.element);
  if (!element || element.half)
    throw new PretickError(`${JSON.stringify(name)} must be a tensor of float32, float64, integers or booleans`);
  const shape = (type?.tensor?.shape?.dims ?? []).map((dim) => fixedExtent(dim) ?? dim.symbol);
  return { name, isTensor: true, type: element.dtype, shape };
}

/** A caller that brings a tensor for an output may read the answer there. */
function deliver({ name, dtype, dims, data }: NamedTensor, given: Tensor | null): Tensor {
  if (!given) return new Tensor(dtype, data, [...dims]);
  if (given.type !== dtype || !sameShape(given.dims, dims))
    throw new PretickError(
      `the tensor for output ${JSON.stringify(name)} must be ${dtype} of shape ${formatShape(dims)}`,
    );
  (given.data as TypedArray).set(data as never);
  return given;
}

/** What ONNX Runtime's `InferenceSession` asks of a backend. It compiles for each set of input shapes, but once for all sizes of a batch. */
export class Handler implements InferenceSessionHandler {
  readonly inputMetadata: readonly Metadata[];
  readonly outputMetadata: readonly Metadata[];
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  #source: Uint8Array | undefined;
  readonly #variants = new ShapeCache<BatchRunner>(MAX_VARIANTS);
  /** By the shapes of one sample: how large a batch may be split. */
  readonly #separable = new ShapeCache<number>(MAX_VARIANTS);
  /** Whether the model compiles only with its settings frozen. */
  #freezes = false;

  private constructor(source: Uint8Array, { inputs, outputs, initializers }: GraphProto) {
    const stored = new Set(initializers.map(({ name }) => name));
    this.#source = source;
    this.inputMetadata = inputs.filter(({ name }) => !stored.has(name)).map(metadataOf);
    this.outputMetadata = outputs.map(metadataOf);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  static async open(source: string | Uint8Array, options?: InferenceSession.SessionOptions): Promise<Handler> {
    if (options?.externalData?.length)
      throw new PretickError("`externalData` is not supported: give the model's path, with its data files beside it");
    const { bytes, readExternal } = openModelFile(source);
    const { graph } = decodeModel(bytes);
    if (!graph?.outputs.length) throw new PretickError("the file holds no graph with outputs, so it is no ONNX model");
    // Compiling comes later, when the caller may have reused the bytes, or replaced the files.
    return new Handler(withoutExternalData(bytes, readExternal), graph);
  }

  async run(feeds: Feeds, fetches: SessionHandler.FetchesType): Promise<SessionHandler.ReturnType> {
    const taken = this.#take(feeds);
    const { runner, samples } = await this.#variantFor(taken);
    const inputs = Object.fromEntries(Object.entries(taken).map(([name, { data }]) => [name, data as TypedArray]));
    const job = runner.run(inputs, samples);
    let step = job.next();
    while (!step.done) step = job.next();
    const fetched = step.value.filter(({ name }) => Object.hasOwn(fetches, name));
    return Object.fromEntries(fetched.map((output) => [output.name, deliver(output, fetches[output.name])]));
  }

  /** Copies, since the caller may refill its tensors as soon as `run` has returned its promise. */
  #take(feeds: Feeds): Feeds {
    const copies = this.inputMetadata.map(({ name, type }) => {
      const { type: given, data, dims } = feeds[name];
      if (given !== type)
        throw new PretickError(`input ${JSON.stringify(name)} must be a tensor of ${type}, not ${given}`);
      const port = { name, dtype: type as DType, dims };
      const copy = new ARRAY_TYPES[port.dtype](sizeOf(dims));
      copyInput(port, data, copy);
      return [name, new Tensor(type, copy, [...dims])];
    });
    return Object.fromEntries(copies);
  }

  async #variantFor(feeds: Feeds): Promise<Variant> {
    const settings = Object.entries(feeds).filter(
      ([, { type, size }]) => !isFloat(type as never) && size <= MAX_SETTING_SIZE,
    );
    if (this.#freezes) return this.#variant(feeds, settings);
    try {
      return await this.#variant(feeds, []);
    } catch (error) {
      if (!(error instanceof PretickError) || settings.length === 0) throw error;
      const variant = await this.#variant(feeds, settings);
      this.#freezes = true;
      return variant;
    }
  }

  async #variant(feeds: Feeds, frozen: readonly (readonly [string, Tensor])[]): Promise<Variant> {
    const source = this.#source;
    if (source === undefined) throw new PretickError("this session was released");
    const constants = Object.fromEntries(
      frozen.map(([name, { data, dims }]) => [name, { data: data as TypedArray, dims }]),
    );
    const keyOf = (shapes: Shapes): string =>
      [...Object.values(shapes), ...frozen.map(([, { data }]) => data)].join(";");
    const compiled = (shapes: Shapes, predict: boolean): Promise<BatchRunner> =>
      this.#variants.get(
        `${predict};${keyOf(shapes)}`,
        async () => new BatchRunner(await compile(source, { shapes, constants, predict })),
      );

    const tensors = this.inputNames.map((name) => ({ name, dims: feeds[name].dims }));
    const axes = this.inputMetadata.map(({ shape }) => (typeof shape[0] === "string" ? [0] : []));
    const [samples, ...others] = tensors.flatMap(({ dims }, i) => axes[i].map((axis) => dims[axis]));
    if (samples > 1 && others.every((size) => size === samples)) {
      const shapesFor = (size: number): Shapes => shapesForBatch(tensors, axes, size);
      const single = shapesFor(1);
      const separable = await this.#separable.get(keyOf(single), async () => {
        const { separableSamples } = await import("../compiler/batches.ts");
        return separableSamples(openModelFile(source), shapesFor, constants);
      });
      if (samples <= separable) return { runner: await compiled(single, true), samples };
    }
    return { runner: await compiled(shapesForBatch(tensors, [], 1), false), samples: 1 };
  }

  /** Runs that are under way hold their variants, so those are left to the garbage collector. */
  async dispose(): Promise<void> {
    this.#source = undefined;
    this.#variants.clear();
  }

  startProfiling(): never {
    throw new PretickError("to profile a model, use `pretick bench --profile`");
  }

  endProfiling(): never {
    this.startProfiling();
  }
}
