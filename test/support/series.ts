// `predict` has the bits of a session or a stream that takes the same rows one by one.
import { expect } from "vitest";
import { range } from "../../src/base/lists.ts";
import { isFloat, sizeOf, type TypedArray, zeros } from "../../src/base/tensor.ts";
import type { TensorInfo } from "../../src/runtime/manifest.ts";
import type { Model } from "../../src/runtime/model.ts";
import type { Random } from "./random.ts";

const rowsOf = (all: TypedArray, { dims }: TensorInfo, start: number, count = 1) =>
  all.subarray(start * sizeOf(dims), (start + count) * sizeOf(dims));

/** A NaN equals any other. With `withNaN`, the series has one in its middle. */
export async function expectPredictsOneByOne(model: Model, random: Random, answers: number, withNaN = false) {
  const stream = model.explain().stream && model.createStream<TypedArray>();
  const lead = Math.max(0, (model.explain().stream?.windowRows ?? 0) - 1);
  const draw = (inputs: readonly TensorInfo[], rows: number) =>
    Object.fromEntries(
      inputs.map(({ name, dtype, dims }) => [
        name,
        (isFloat(dtype) ? random.floats([rows, ...dims]) : zeros(dtype, [rows, ...dims])).data,
      ]),
    );
  const inputs = stream?.takes.tick ?? model.inputs;
  const [series, early] = [draw(inputs, lead + answers), draw(stream?.takes.early ?? [], 1)];
  const [first] = Object.values(series);
  if (withNaN && first instanceof Float32Array) first[first.length >> 1] = Number.NaN;
  const predicted = await model.predict<TypedArray>({ ...series, ...early }, { threads: random.int(1, 3) });

  const session = model.createSession<TypedArray>();
  stream?.set(early);
  for (const row of range(lead + answers)) {
    const values = Object.fromEntries(inputs.map((input) => [input.name, rowsOf(series[input.name], input, row)]));
    if (row < lead) stream?.push(values);
    else if (stream) stream.tick(values);
    else session.run(values);
    for (const output of row < lead ? [] : model.outputs) {
      const [ours, theirs] = [
        rowsOf(predicted[output.name], output, row - lead),
        (stream ?? session).outputs[output.name],
      ];
      const at = Array.from(theirs as Float32Array).findIndex((value, i) => !Object.is(value, ours[i]));
      if (at >= 0) expect.fail(`at row ${row}, ${output.name}[${at}] is ${ours[at]}, and ${theirs[at]} one by one`);
    }
  }
  for (const { name, dims } of model.outputs) expect(predicted[name]).toHaveLength(answers * sizeOf(dims));
}
