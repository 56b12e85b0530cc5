// Gathers a file's samples, and has the model answer many at a time, in memory that does not grow with the file.
import { total } from "../base/lists.ts";
import { ARRAY_TYPES, bytesPer, sizeOf, type TypedArray } from "../base/tensor.ts";
import { FailedCheck } from "../runtime/executable.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import type { Model } from "../runtime/model.ts";
import { type Arrays, checkNames } from "../runtime/ports.ts";
import { allocateAnswers } from "../runtime/series.ts";
import type { Stream } from "../runtime/stream.ts";
import { copyInput } from "../runtime/values.ts";
import type { Sample, SampleBatch } from "./data/sample.ts";

/** What each thread gets at a time: inputs and outputs of so many bytes, or so many windows' lengths if that is more. */
const CHUNK = { bytes: 2 << 20, windows: 32 };

/** Consecutive samples. The last `answered` of them have outputs; the others only filled a window. */
export interface Chunk {
  readonly inputs: Arrays;
  readonly rows: number;
  readonly outputs: Arrays;
  readonly answered: number;
  /** A check of the model failed on the sample after these. */
  readonly failure?: FailedCheck;
}

/** The rows from `first` up to `end`. */
export function sliceRows(tensors: readonly TensorInfo[], arrays: Arrays, first: number, end: number): Arrays {
  return Object.fromEntries(
    tensors.map(({ name, dims }) => [name, arrays[name].subarray(first * sizeOf(dims), end * sizeOf(dims))]),
  );
}

export class Answerer {
  /** What each sample holds: with a window or a state, one tick and the early inputs that are not fixed. */
  readonly takes: readonly TensorInfo[];
  readonly #model: Model;
  readonly #fixed: Sample;
  readonly #early: readonly TensorInfo[];
  readonly #stream: Stream<TypedArray> | undefined;
  readonly #windowRows: number;
  readonly #capacity: number;
  readonly #arrays: Arrays;
  readonly #columns: readonly { readonly port: TensorInfo; readonly size: number; readonly data: TypedArray }[];
  /** The first of the rows have been answered, and are kept for the next window and for early inputs that stay. */
  #kept = 0;
  #rows = 0;

  constructor(model: Model, fixed: Sample) {
    const { stream: layout, threads } = model.explain();
    const stream = layout && model.createStream<TypedArray>();
    stream?.set(fixed);
    this.#early = stream?.takes.early.filter(({ name }) => !Object.hasOwn(fixed, name)) ?? [];
    const taken = [...(stream?.takes.tick ?? model.inputs), ...this.#early];
    this.takes = model.inputs.flatMap(({ name }) => taken.filter((input) => input.name === name));
    this.#model = model;
    this.#fixed = fixed;
    this.#stream = stream;
    this.#windowRows = layout?.windowRows ?? 0;
    const rowBytes = total([...this.takes, ...model.outputs].map(({ dtype, dims }) => sizeOf(dims) * bytesPer(dtype)));
    this.#capacity = threads * Math.max(2, Math.ceil(CHUNK.bytes / (rowBytes || 1)), CHUNK.windows * this.#windowRows);
    this.#columns = this.takes.map((port) => {
      const size = sizeOf(port.dims);
      return { port, size, data: new ARRAY_TYPES[port.dtype]((this.#capacity + this.#mostKept) * size) };
    });
    this.#arrays = Object.fromEntries(this.#columns.map(({ port, data }) => [port.name, data]));
  }

  /** A sample that is refused changes nothing. */
  add(sample: Sample): void {
    const row = this.#rows;
    // Readers refuse names that the model lacks.
    for (const { port, size, data } of this.#columns) {
      if (Object.hasOwn(sample, port.name))
        copyInput(port, sample[port.name], data.subarray(row * size, (row + 1) * size));
      else if (row > 0 && this.#early.includes(port)) data.copyWithin(row * size, (row - 1) * size, row * size);
      else checkNames(this.#stream ? "tick" : "run", sample, this.takes, (other) => other === port);
    }
    this.#rows++;
  }

  /** Adds as many samples from `first` on as there is room for, and returns their number. */
  addJoined({ count, arrays }: NonNullable<SampleBatch["joined"]>, first: number): number {
    const rows = Math.min(count - first, this.#capacity - (this.#rows - this.#kept));
    for (const { port, size, data } of this.#columns)
      data.set(arrays[port.name].subarray(first * size, (first + rows) * size) as never, this.#rows * size);
    this.#rows += rows;
    return rows;
  }

  /** It is then time to call `answer`. */
  get isFull(): boolean {
    return this.#rows - this.#kept === this.#capacity;
  }

  /** Hands `take` the samples that were added since the last call. Their inputs are valid until it has finished. */
  async answer(take: (chunk: Chunk) => Promise<void>): Promise<void> {
    const rows = this.#rows;
    const kept = this.#kept;
    if (rows === kept) return;
    this.#kept = rows;
    await take(await this.#answerRows(kept, rows));
    this.#rows = Math.min(rows, this.#mostKept);
    this.#kept = this.#rows;
    for (const { size, data } of this.#columns) data.copyWithin(0, (rows - this.#rows) * size, rows * size);
  }

  get #mostKept(): number {
    return Math.max(1, this.#windowRows - 1);
  }

  async #answerRows(kept: number, end: number): Promise<Chunk> {
    const lead = Math.max(0, this.#windowRows - 1);
    const first = Math.max(0, kept - lead);
    const answered = Math.max(0, end - first - lead);
    const chunk = { inputs: sliceRows(this.takes, this.#arrays, kept, end), rows: end - kept, answered };
    if (answered === 0) return { ...chunk, outputs: allocateAnswers(this.#model.outputs, 0) };
    const rows = sliceRows(this.takes, this.#arrays, first, end);
    const stateful = this.#windowRows === 0 ? this.#stream : undefined;
    const before = stateful?.snapshot();
    try {
      return { ...chunk, outputs: stateful?.run(rows) ?? (await this.#predict(rows, answered)) };
    } catch (failure) {
      if (!(failure instanceof FailedCheck)) throw failure;
      // The samples before it still get their answers.
      if (before) stateful?.restore(before);
      return { failure, ...(await this.#answerRows(kept, Math.max(kept, first + (failure.row ?? 0)))) };
    }
  }

  async #predict(rows: Arrays, answered: number): Promise<Arrays> {
    // One sample needs no proof that the first axis is a batch.
    if (answered === 1 && !this.#stream) return this.#model.createSession<TypedArray>().run(rows);
    return this.#model.predict<TypedArray>({ ...rows, ...this.#fixed });
  }
}
