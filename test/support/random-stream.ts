import { expect } from "vitest";
import { range } from "../../src/base/lists.ts";
import { sizeOf, type Tensor, tensorOf } from "../../src/base/tensor.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { Model } from "../../src/runtime/model.ts";
import { differences } from "./compiled.ts";
import type { Random } from "./random.ts";
import type { randomStreamModel } from "./random-graph.ts";

/** Each tick equals the graph on its last rows, whatever bursts, early inputs, snapshots and resets come between. */
export function expectTicksLikeGraph(
  model: Model,
  { graph, windows }: ReturnType<typeof randomStreamModel>,
  random: Random,
  ticks: number,
) {
  const longest = Math.max(...windows.map(({ length }) => length));
  let stream = model.createStream();
  let early = random.floats([3]);
  let history: Tensor[][] = [];
  stream.set({ early: early.data });

  const arrive = () => {
    const rows = windows.map(({ width }) => random.floats([width]));
    if (random.chance(0.015)) rows[0].data[0] = Number.NaN;
    history.push(rows);
    for (const [i, { input }] of windows.entries()) stream.inputs[input.name].set(rows[i].data as Float32Array);
  };
  const lastRows = ({ input, length, width, axis }: (typeof windows)[number], i: number) => {
    const element = (at: number) =>
      axis === 0 ? [Math.floor(at / width), at % width] : [at % length, Math.floor(at / length)];
    const values = range(sizeOf(input.shape))
      .map(element)
      .map(([time, column]) => history.slice(-length)[time][i].data[column]);
    return tensorOf("float32", input.shape, values);
  };
  const interruptions = [
    () =>
      range(random.pick([1, 1, 2, 3, 7, 40])).forEach(() => {
        arrive();
        stream.push();
      }),
    () => stream.set({ early: early.data }),
    () => {
      early = random.floats([3]);
      stream.set({ early: early.data });
    },
    () => {
      const snapshot = stream.snapshot();
      stream = random.chance() ? model.createStream() : stream;
      stream.restore(snapshot);
    },
    () => {
      if (!random.chance(0.2)) return;
      stream.reset();
      history = [];
    },
  ];

  for (const tick of range(ticks)) {
    while (random.chance(tick % 45 < 15 ? 0.4 : 0.02)) {
      if (random.chance(0.3)) stream.prepare();
      random.pick(interruptions)();
    }
    if (random.chance(0.7)) stream[random.pick(["prepare", "prepareInBackground"] as const)]();
    arrive();
    const whole = random.floats([3]);
    stream.inputs.whole.set(whole.data as Float32Array);
    expect(stream.tick()).toBe(history.length >= longest ? "ready" : "warming");
    if (history.length < longest) continue;
    const actual = model.outputs.map(({ name, dtype, dims }) => ({ dtype, dims, data: stream.outputs[name] }));
    expect(
      differences(actual, interpret(graph, [early, whole, ...windows.map(lastRows)]), { atol: 3e-5, rtol: 3e-5 }),
      `tick ${tick}`,
    ).toEqual([]);
  }
}
