import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { BACKENDS, backendOf } from "../../src/base/machine.ts";
import { sizeOf, type Tensor, tensorOf } from "../../src/base/tensor.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import { STREAM_PASSES } from "../../src/passes/stream/plan.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { compileGraph, crampedMachine, differences, RUNNABLE_SETS } from "../support/compiled.ts";
import { forSeeds } from "../support/random.ts";
import { randomStreamModel } from "../support/random-graph.ts";
import { expectSameBitsOnAnySchedule } from "../support/schedules.ts";
import { expectPredictsOneByOne } from "../support/series.ts";

describe("a window stream of a random graph", () => {
  it.each(BACKENDS)(
    "equals the graph on its last rows, with the same bits whatever the calls between ticks: %s",
    { timeout: 3_000_000 },
    (backend) =>
      forSeeds(24, async (random) => {
        const { graph, windows, options } = randomStreamModel(random);
        const sets = RUNNABLE_SETS.filter((name) => backendOf(name) === backend);
        const machine = random.pick([hostMachine, crampedMachine])(random.pick(sets));
        const disable = random.chance(0.15) ? [random.pick(Object.keys(STREAM_PASSES))] : [];
        const model = await compileGraph(graph, {
          ...options,
          machine,
          disable,
          predict: random.chance(),
          threads: backend === "wasm" ? 1 : random.pick([1, 1, 2]),
        });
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

        for (const tick of range(90)) {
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
        expectSameBitsOnAnySchedule(model, random, 800);
        await expectPredictsOneByOne(model, random, random.int(1, 500), random.chance());
        model.dispose();
      }),
  );
});
