// Runs a batch of any size on a model that was compiled for one sample, in steps that other work may come between.
import { defined } from "../base/errors.ts";
import { sizeOf, type TypedArray } from "../base/tensor.ts";
import type { Series } from "./executable.ts";
import { BACKING, type Block, type Executable } from "./executable.ts";
import type { SeriesManifest, TensorInfo } from "./manifest.ts";
import type { Model } from "./model.ts";
import type { Arrays } from "./ports.ts";
import { allocateAnswers, atRow, storeAnswer } from "./series.ts";
import type { Session } from "./session.ts";

export interface NamedTensor extends TensorInfo {
  readonly data: TypedArray;
}

/** A step takes more blocks while it is shorter than this. */
const STEP_MILLIS = 0.5;

/** A step leaves nothing in the runner's memory, so several batches can take turns. */
export class BatchRunner {
  readonly model: Model;
  readonly #session: Session<TypedArray>;
  readonly #executable: Executable;
  #blockMemory: Block | undefined;

  constructor(model: Model) {
    this.model = model;
    this.#session = model.createSession();
    this.#executable = defined(BACKING.get(this.#session)).executable;
  }

  /** An input of `count` times the model's length gives each sample a part; any other, all of itself. */
  *run(inputs: Arrays, count = 1): Generator<void, NamedTensor[], void> {
    const { inputs: ports, outputs } = this.model;
    const { series, stream } = this.#executable.manifest;
    const answers = allocateAnswers(outputs, count);
    const isStacked = ({ name, dims }: TensorInfo): boolean => inputs[name].length > sizeOf(dims);
    // A stream's blocks slide its window, and take no whole inputs.
    if (series && !stream && ports.some(isStacked)) {
      const columns = ports.map((port) => ({
        port,
        data: inputs[port.name],
        step: isStacked(port) ? sizeOf(port.dims) : 0,
      }));
      yield* this.#runBlocks({ rows: count, columns }, answers, series);
    } else yield* this.#runSamples(inputs, answers, count);
    return outputs.map(({ name, dtype, dims }) => ({
      name,
      dtype,
      dims: count === 1 ? dims : dims.with(0, dims[0] * count),
      data: answers[name],
    }));
  }

  *#runBlocks(series: Series, answers: Arrays, { blockRows, threadBytes }: SeriesManifest): Generator<void> {
    const { threads } = this.#executable.manifest;
    this.#blockMemory ??= this.#executable.allocate(threads * threadBytes);
    const memory = this.#blockMemory;
    for (let first = 0, rows = blockRows * threads; first < series.rows; ) {
      if (first > 0) yield;
      const end = Math.min(series.rows, first + rows);
      const start = performance.now();
      this.#executable.loop?.("predict", { series, answers, first, end, threads, memory });
      if (performance.now() - start < STEP_MILLIS) rows *= 2;
      first = end;
    }
  }

  *#runSamples(inputs: Arrays, answers: Arrays, count: number): Generator<void> {
    const session = this.#session;
    for (let sample = 0; sample < count; sample++) {
      if (sample > 0) yield;
      for (const { name } of this.model.inputs) {
        const given = inputs[name];
        const target = session.inputs[name];
        const { length } = target;
        target.set((given.length === length ? given : given.subarray(sample * length, (sample + 1) * length)) as never);
      }
      try {
        storeAnswer(answers, sample, session.run());
      } catch (error) {
        throw count === 1 ? error : atRow(error, sample);
      }
    }
  }
}
