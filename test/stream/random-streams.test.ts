import { describe, it } from "vitest";
import { backendOf, CPU_BACKENDS } from "../../src/base/machine.ts";
import { STREAM_PASSES } from "../../src/passes/stream/plan.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { compileGraph, crampedMachine, RUNNABLE_SETS } from "../support/compiled.ts";
import { forSeeds } from "../support/random.ts";
import { randomStreamModel } from "../support/random-graph.ts";
import { expectTicksLikeGraph } from "../support/random-stream.ts";
import { expectSameBitsOnAnySchedule } from "../support/schedules.ts";
import { expectPredictsOneByOne } from "../support/series.ts";

describe("a window stream of a random graph", () => {
  it.each(CPU_BACKENDS)(
    "equals the graph on its last rows, with the same bits whatever the calls between ticks: %s",
    { timeout: 3_000_000 },
    (backend) =>
      forSeeds(24, async (random) => {
        const made = randomStreamModel(random);
        const { graph, options } = made;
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
        expectTicksLikeGraph(model, made, random, 90);
        expectSameBitsOnAnySchedule(model, random, 800);
        await expectPredictsOneByOne(model, random, random.int(1, 500), random.chance());
        model.dispose();
      }),
  );
});
