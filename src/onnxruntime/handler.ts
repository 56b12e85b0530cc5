import { type InferenceSession, type InferenceSessionHandler, type SessionHandler, Tensor } from "onnxruntime-common";
import { PretickError } from "../base/errors.ts";
import { formatShape, isFloat, sameShape, type TypedArray } from "../base/tensor.ts";
import { compile } from "../compiler/compile.ts";
import { ShapeCache } from "../compiler/shape-cache.ts";
import { openModelFile } from "../compiler/source.ts";
import { withoutExternalData } from "../formats/onnx/edit.ts";
import { elementType } from "../formats/onnx/element-types.ts";
import { fixedExtent } from "../formats/onnx/inputs.ts";
import { decodeModel, type GraphProto, type ValueInfoProto } from "../formats/onnx/schema.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import type { Model } from "../runtime/model.ts";
import type { Session } from "../runtime/session.ts";

type Metadata = InferenceSession.TensorValueMetadata;
type Feeds = SessionHandler.FeedsType;

interface Variant {
  readonly model: Model;
  readonly session: Session<TypedArray>;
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
function deliver({ name, dtype, dims }: TensorInfo, data: TypedArray, given: Tensor | null): Tensor {
  if (!given) return new Tensor(dtype, data.slice(), [...dims]);
  if (given.type !== dtype || !sameShape(given.dims, dims))
    throw new PretickError(
      `the tensor for output ${JSON.stringify(name)} must be ${dtype} of shape ${formatShape(dims)}`,
    );
  (given.data as TypedArray).set(data as never);
  return given;
}

/** What ONNX Runtime's `InferenceSession` asks of a backend. It compiles a variant for each set of input shapes. */
export class Handler implements InferenceSessionHandler {
  readonly inputMetadata: readonly Metadata[];
  readonly outputMetadata: readonly Metadata[];
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  #source: Uint8Array | undefined;
  readonly #variants = new ShapeCache<Variant>(MAX_VARIANTS);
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
    const { model, session } = await this.#variantFor(taken);
    session.run(Object.fromEntries(model.inputs.map(({ name }) => [name, taken[name].data as TypedArray])));
    const fetched = model.outputs.filter(({ name }) => Object.hasOwn(fetches, name));
    return Object.fromEntries(
      fetched.map((port) => [port.name, deliver(port, session.outputs[port.name], fetches[port.name])]),
    );
  }

  /** Copies, since the caller may refill its tensors as soon as `run` has returned its promise. */
  #take(feeds: Feeds): Feeds {
    const copies = this.inputMetadata.map(({ name, type }) => {
      const { type: given, data, dims } = feeds[name];
      if (given !== type)
        throw new PretickError(`input ${JSON.stringify(name)} must be a tensor of ${type}, not ${given}`);
      return [name, new Tensor(type, data.slice(), [...dims])];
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

  #variant(feeds: Feeds, frozen: readonly (readonly [string, Tensor])[]): Promise<Variant> {
    const source = this.#source;
    if (source === undefined) throw new PretickError("this session was released");
    const key = [...Object.values(feeds).map(({ dims }) => dims), ...frozen.map(([, { data }]) => data)].join(";");
    return this.#variants.get(key, async () => {
      const shapes = Object.fromEntries(Object.entries(feeds).map(([name, { dims }]) => [name, dims]));
      const constants = Object.fromEntries(
        frozen.map(([name, { data, dims }]) => [name, { data: data as TypedArray, dims }]),
      );
      const model = await compile(source, { shapes, constants });
      return { model, session: model.createSession<TypedArray>() };
    });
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
