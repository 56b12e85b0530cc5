// One loaded version of the served model: its signature, and how it runs batches.
import { PretickError } from "../base/errors.ts";
import { total } from "../base/lists.ts";
import { bytesPer, sameShape, sizeOf } from "../base/tensor.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { ShapeCache } from "../compiler/shape-cache.ts";
import type { ModelContents } from "../compiler/source.ts";
import { BatchRunner } from "../runtime/batch-runner.ts";
import { load } from "../runtime/load.ts";
import { MAX_BATCH, shapesForBatch, type TensorInfo } from "../runtime/manifest.ts";
import type { Model } from "../runtime/model.ts";
import type { Arrays } from "../runtime/ports.ts";
import { Refusal } from "../service/access.ts";
import type { BuildBundle, Built } from "./build-client.ts";
import type { Cancellation } from "./cancellation.ts";
import { type GivenTensor, type NamedTensor, readInputs, refuseShape, requireAll } from "./protocol.ts";
import { overloaded, type WorkQueue } from "./queue.ts";

/** For a model that mixes its samples: its largest batch, how many sizes stay compiled, and how many may wait to be. */
const MAX_MIXED_BATCH = 4096;
const MAX_SIZES = 32;
const MAX_WAITING_BUILDS = 8;

export interface VersionContext {
  readonly build: BuildBundle;
  readonly options: CompileOptions;
  readonly queue: WorkQueue;
}

/** A request's inputs, checked. */
export interface Batch {
  readonly inputs: Arrays;
  readonly size: number;
}

const loadBuilt = ({ bundle }: Built, { pin, backend, instructionSet }: CompileOptions): Promise<Model> =>
  load(bundle, { pin, backend, instructionSet });

/** One loading of the model's file. It is unloaded when no request or sequence refers to it any more. */
export class ModelVersion {
  readonly number: number;
  readonly model: Model;
  readonly finite: boolean;
  /** With -1 for the batch. */
  readonly signature: Readonly<Record<"inputs" | "outputs", readonly TensorInfo[]>>;
  /** Of one sample's inputs and outputs. */
  readonly sampleBytes: number;
  /** Of one sequence, if the model streams. */
  readonly streamBytes: number | undefined;
  readonly #single: BatchRunner;
  readonly #batches: Built["batches"];
  readonly #files: ModelContents | undefined;
  readonly #context: VersionContext;
  readonly #sized = new ShapeCache<BatchRunner>(MAX_SIZES);
  #lastBuild: Promise<unknown> = Promise.resolve();
  #waitingBuilds = 0;

  static async load(path: string, number: number, context: VersionContext): Promise<ModelVersion> {
    const built = await context.build({ source: path, options: context.options });
    return new ModelVersion(number, await loadBuilt(built, context.options), built, context);
  }

  private constructor(number: number, model: Model, { finite, batches, files }: Built, context: VersionContext) {
    const opened = (side: "inputs" | "outputs"): TensorInfo[] => {
      const shapes = shapesForBatch(model[side], batches?.axes[side] ?? [], -1);
      return model[side].map((port) => ({ ...port, dims: shapes[port.name] }));
    };
    this.number = number;
    this.model = model;
    this.finite = finite;
    this.signature = { inputs: opened("inputs"), outputs: opened("outputs") };
    this.sampleBytes = total(
      Object.values(this.signature)
        .flat()
        .map(({ dtype, dims }) => (dims.includes(-1) ? Math.abs(sizeOf(dims)) * bytesPer(dtype) : 0)),
    );
    this.streamBytes = model.explain().stream?.streamBytes;
    this.#single = new BatchRunner(model);
    this.#batches = batches;
    this.#context = context;
    this.#files = files;
  }

  read(given: readonly GivenTensor[]): Batch {
    let size: number | undefined;
    const inputs = readInputs(given, this.signature.inputs, (tensor, { dims }) => {
      size ??= tensor.shape[dims.indexOf(-1)];
      const expected = dims.map((extent) => (extent === -1 ? (size ?? -1) : extent));
      if (!sameShape(tensor.shape, expected))
        refuseShape(tensor, tensor.shape.length === dims.length ? expected : dims);
      if (size !== undefined && size < 1) throw new PretickError("a batch needs at least one sample");
      if (size !== undefined && size > MAX_BATCH)
        throw new Refusal(413, `a batch may have ${MAX_BATCH} samples at most`);
      return expected;
    });
    requireAll(this.signature.inputs, inputs);
    return { inputs, size: size ?? 1 };
  }

  /** A build goes on when its request is cancelled, so that a later request finds it done. */
  async run({ inputs, size }: Batch, cancellation: Cancellation): Promise<NamedTensor[]> {
    const { queue } = this.#context;
    if (size <= (this.#batches?.separable ?? 1)) return queue.run(this.#single.run(inputs, size), cancellation);
    const whole = await cancellation.race(this.#sized.get(`${size}`, () => this.#enqueueBuild(size)));
    return queue.run(whole.run(inputs), cancellation);
  }

  #enqueueBuild(size: number): Promise<BatchRunner> {
    const files = this.#files;
    const separable = this.#batches?.separable ?? 1;
    if (!files || separable >= MAX_MIXED_BATCH)
      throw new Refusal(413, `a batch of this model may have ${separable} samples at most`);
    if (size > MAX_MIXED_BATCH)
      throw new Refusal(413, `this model is compiled for each size of batch, which may be ${MAX_MIXED_BATCH} at most`);
    if (this.#waitingBuilds >= MAX_WAITING_BUILDS) throw overloaded("too many new sizes of batch are being compiled");
    this.#waitingBuilds++;
    const runner = this.#lastBuild.then(() => this.#compile(files, size)).finally(() => this.#waitingBuilds--);
    this.#lastBuild = runner.catch(() => {});
    return runner;
  }

  async #compile(source: ModelContents, size: number): Promise<BatchRunner> {
    const { build, options } = this.#context;
    const { window: _window, state: _state, early: _early, ...whole } = options;
    const shapes = shapesForBatch(this.model.inputs, this.#batches?.axes.inputs ?? [], size);
    return new BatchRunner(await loadBuilt(await build({ source, options: { ...whole, shapes } }), options));
  }
}
