import { expect } from "vitest";
import { range } from "../../src/base/lists.ts";
import { sizeOf, type Tensor, type TypedArray } from "../../src/base/tensor.ts";
import type { Model } from "../../src/runtime/model.ts";
import { type Example, mismatches } from "./shared.ts";

function rowOf({ dims, data }: Tensor, axis: number, row: number) {
  const width = sizeOf(dims.slice(axis + 1));
  return Array.from(data as Float32Array).filter((_, i) => Math.floor(i / width) % dims[axis] === row);
}

/** The options that stream an example. Beside a window, all other inputs are early. */
export function streamOptions({ shapes, window, state, runs }: Example) {
  const early = Object.keys(window).length > 0 ? Object.keys(runs[0].inputs).filter((name) => !(name in window)) : [];
  return { shapes, window, state, early };
}

/** Feeds the stored runs as consecutive ticks, and checks each answer. The first window's `pushed` oldest rows ask for none. */
export function expectStoredTicks(model: Model, example: Example, pushed = 0): void {
  const stream = model.createStream<TypedArray>();
  const rows = model.explain().stream?.windowRows || 1;
  for (const [i, { inputs, outputs }] of example.runs.entries()) {
    stream.set(Object.fromEntries(stream.takes.early.map(({ name }) => [name, inputs[name].data])));
    const statuses = range(rows)
      .slice(i === 0 ? 0 : -1)
      .map((row) => {
        const arriving = ({ name }: { name: string }) => [
          name,
          name in example.window ? rowOf(inputs[name], example.window[name], row) : inputs[name].data,
        ];
        return stream[row < pushed ? "push" : "tick"](Object.fromEntries(stream.takes.tick.map(arriving)));
      });
    expect(statuses.indexOf("ready")).toBe(statuses.length - 1);
    const actual = Object.fromEntries(
      model.outputs.map(({ name, dtype, dims }) => [name, { dtype, dims, data: stream.outputs[name] }]),
    );
    expect(mismatches(actual, outputs, example)).toEqual([]);
  }
}
