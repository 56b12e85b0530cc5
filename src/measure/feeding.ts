// Feeds the samples of a file to a session, a stream or another runtime.
import { PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { sizeOf, type TypedArray, zeros } from "../base/tensor.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import type { Model } from "../runtime/model.ts";
import type { Arrays } from "../runtime/ports.ts";
import { copyInput, type Values } from "../runtime/values.ts";

/** The values of each tensor, for one run or one tick. */
export type TimedInputs = Readonly<Record<string, Values>>;

/** Runs a model on the samples of a file, one after another. */
export interface Feeder {
  /** What each sample holds. */
  readonly takes: readonly TensorInfo[];
  /** The outputs, or undefined while a window fills. */
  feed(sample: TimedInputs): Arrays | undefined;
}

export function sessionFeeder(model: Model): Feeder {
  const session = model.createSession<TypedArray>();
  return { takes: model.inputs, feed: (sample) => session.run(sample) };
}

/** Each sample is one tick. It brings along the early inputs that are not `fixed`. */
export function streamFeeder(model: Model, fixed: TimedInputs): Feeder {
  const stream = model.createStream<TypedArray>();
  stream.set(fixed);
  const early = stream.takes.early.filter(({ name }) => !Object.hasOwn(fixed, name));
  const only = (sample: TimedInputs, wanted: boolean): TimedInputs =>
    Object.fromEntries(Object.entries(sample).filter(([key]) => early.some(({ name }) => name === key) === wanted));
  return {
    takes: model.inputs.flatMap(({ name }) => [...stream.takes.tick, ...early].filter((input) => input.name === name)),
    feed(sample) {
      if (early.length > 0) stream.set(only(sample, true));
      return stream.tick(early.length > 0 ? only(sample, false) : sample) === "warming" ? undefined : stream.outputs;
    },
  };
}

/** The whole inputs that a runtime without streams needs for each sample. */
export class WholeInputs {
  readonly arrays: Arrays;
  private readonly model: Model;
  private readonly roles;

  constructor(model: Model, fixed: TimedInputs) {
    this.model = model;
    this.roles = new Map(Object.entries(model.explain().stream?.roles ?? {}));
    this.arrays = Object.fromEntries(model.inputs.map(({ name, dtype, dims }) => [name, zeros(dtype, dims).data]));
    this.take(fixed);
  }

  take(sample: TimedInputs): void {
    for (const input of this.model.inputs.filter(({ name }) => Object.hasOwn(sample, name))) {
      const role = this.roles.get(input.name);
      const array = this.arrays[input.name];
      if (role?.kind !== "window") {
        copyInput(input, sample[input.name], array);
        continue;
      }
      const row = zeros(input.dtype, input.dims.with(role.axis, 1));
      copyInput({ ...input, dims: row.dims }, sample[input.name], row.data);
      const width = sizeOf(input.dims.slice(role.axis + 1));
      const span = width * input.dims[role.axis];
      array.copyWithin(0, width);
      for (const i of range(array.length / span))
        array.set(row.data.subarray(i * width, (i + 1) * width) as never, (i + 1) * span - width);
    }
  }

  /** Feeds the states from that runtime's own outputs. */
  carry(outputs: TimedInputs): void {
    for (const [name, role] of this.roles) {
      if (role.kind !== "state") continue;
      const next = outputs[this.model.outputs[role.output].name];
      if (Array.from(next).some((value) => !Number.isFinite(Number(value))))
        throw new PretickError(
          "a state is no longer finite. A stream rejects such a tick and another runtime does not, so they cannot be compared",
        );
      this.arrays[name].set(next as never);
    }
  }
}
