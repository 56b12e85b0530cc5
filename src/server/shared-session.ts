import { ARRAY_TYPES, sizeOf, type TypedArray } from "../base/tensor.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import type { Model } from "../runtime/model.ts";
import type { Arrays } from "../runtime/ports.ts";
import type { Session } from "../runtime/session.ts";
import type { NamedTensor } from "./protocol.ts";
import type { QueuedRequest } from "./queue.ts";

/** Sample `index` of `count`, in a tensor whose first axis is the batch. */
function sampleOf(data: TypedArray, index: number, count: number): TypedArray {
  const length = data.length / count;
  return data.subarray(index * length, (index + 1) * length);
}

const stacked = ({ name, dtype, dims }: TensorInfo, count: number): TensorInfo => ({
  name,
  dtype,
  dims: count === 1 ? dims : dims.with(0, dims[0] * count),
});

/** A compiled model with the one session that all its requests share. */
export class SharedSession {
  readonly model: Model;
  readonly #session: Session<TypedArray>;

  constructor(model: Model) {
    this.model = model;
    this.#session = model.createSession();
  }

  /** Runs `count` times. An input of `count` times the model's length gives each run a part; any other, all of itself. */
  *run(inputs: Arrays, count = 1): QueuedRequest<NamedTensor[]> {
    const session = this.#session;
    const outputs = this.model.outputs.map((port) => ({
      ...stacked(port, count),
      data: new ARRAY_TYPES[port.dtype](sizeOf(port.dims) * count),
    }));
    for (let sample = 0; sample < count; sample++) {
      if (sample > 0) yield;
      for (const { name } of this.model.inputs) {
        const given = inputs[name];
        const target = session.inputs[name];
        target.set((given.length === target.length ? given : sampleOf(given, sample, count)) as never);
      }
      session.run();
      for (const { name, data } of outputs) data.set(session.outputs[name] as never, (sample * data.length) / count);
    }
    return outputs;
  }
}
