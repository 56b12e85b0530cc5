import { seededUniform } from "../../base/random.ts";
import { ARRAY_TYPES, sameShape, sizeOf, type TypedArray } from "../../base/tensor.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import type { Model } from "../../runtime/model.ts";
import type { Arrays } from "../../runtime/ports.ts";
import type { Session } from "../../runtime/session.ts";
import type { NamedTensor } from "./protocol.ts";
import type { Job } from "./queue.ts";
import { allFinite, randomInputs } from "./trial.ts";

/** Of an output's largest element: what two orders of the same sums may differ by. */
const ROUNDING = 1e-4;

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
export class Runner {
  readonly model: Model;
  readonly #session: Session<TypedArray>;

  constructor(model: Model) {
    this.model = model;
    this.#session = model.createSession();
  }

  /** Runs `count` times. An input of `count` times the model's length gives each run a part; any other, all of itself. */
  *run(inputs: Arrays, count = 1): Job<NamedTensor[]> {
    const session = this.#session;
    const outputs = this.model.outputs.map((port) => ({
      ...stacked(port, count),
      data: new ARRAY_TYPES[port.dtype](sizeOf(port.dims) * count),
    }));
    for (let sample = 0; sample < count; sample++) {
      if (sample > 0) yield;
      for (const { name } of this.model.inputs) {
        const [given, target] = [inputs[name], session.inputs[name]];
        target.set((given.length === target.length ? given : sampleOf(given, sample, count)) as never);
      }
      session.run();
      for (const { name, data } of outputs) data.set(session.outputs[name] as never, (sample * data.length) / count);
    }
    return outputs;
  }
}

function agree(a: TypedArray, b: TypedArray, share = 0): boolean {
  const [x, y] = [a, b].map((data) => Array.from<number | bigint, number>(data, Number));
  const slack = share * x.filter(Number.isFinite).reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return x.every((value, i) => Object.is(value, y[i]) || Math.abs(value - y[i]) <= slack);
}

/**
 * Whether `batch`, compiled for `count` samples, does what `single` does for each. A symbolic first axis may be time, or
 * assets that the model ranks against each other. Without clear evidence the answer is no, which is slower but safe.
 */
export function* separatesSamples(single: Runner, batch: Runner, count: number): Job<boolean> {
  const { inputs, outputs } = batch.model;
  const isStack = (whole: TensorInfo, part: TensorInfo): boolean =>
    part.dims.length > 0 && sameShape(whole.dims, stacked(part, count).dims);
  const split = inputs.filter((port, i) => isStack(port, single.model.inputs[i]));
  if (!inputs.every((port, i) => split.includes(port) || sameShape(port.dims, single.model.inputs[i].dims)))
    return false;
  if (!outputs.every((port, i) => isStack(port, single.model.outputs[i]))) return false;

  const uniform = seededUniform(1);
  const draws = [uniform, ...[2, 200, 2e5].map((width) => () => width * (uniform() - 0.5)), () => Number.NaN];
  const informative = new Set<string>();
  for (const draw of draws) {
    const given = randomInputs(inputs, uniform, draw);
    const [together, apart] = [yield* batch.run(given), yield* single.run(given, count)];
    if (!together.every(({ data }, i) => agree(data, apart[i].data, ROUNDING))) return false;
    for (const { name, data } of together)
      if (allFinite(data) && !agree(sampleOf(data, 0, count), sampleOf(data, 1, count))) informative.add(name);

    // However little the other samples matter, they would change some bit of this one.
    for (const [trial, otherDraw] of draws.entries()) {
      yield;
      const kept = (data: TypedArray): TypedArray => sampleOf(data, trial % count, count);
      const others = randomInputs(split, uniform, otherDraw);
      for (const { name } of split) kept(others[name]).set(kept(given[name]) as never);
      const again = yield* batch.run({ ...given, ...others });
      if (!together.every(({ data }, i) => agree(kept(data), kept(again[i].data)))) return false;
    }
  }
  return informative.size === outputs.length;
}
