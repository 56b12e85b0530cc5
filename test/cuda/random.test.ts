import { expect, test } from "vitest";
import { GPU } from "../../src/base/machine.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import { compileGraph, crampedMachine, differences, runCompiled } from "../support/compiled.ts";
import { forSeeds, type Random } from "../support/random.ts";
import { randomGraph, randomStreamModel } from "../support/random-graph.ts";
import { expectTicksLikeGraph } from "../support/random-stream.ts";
import { expectSameBitsOnAnySchedule } from "../support/schedules.ts";
import { expectPredictsOneByOne } from "../support/series.ts";
import { describeOnStandIn, standIn } from "./stand-in.ts";

const anyGpu = (random: Random) =>
  standIn.set({ STAND_IN_BLOCKS: random.int(1, 4), STAND_IN_SEED: random.int(0, 1e6) });

describeOnStandIn("on a GPU's stand-in, random", () => {
  test("graphs agree with the interpreter", () =>
    forSeeds(12, async (random) => {
      anyGpu(random);
      const { graph, inputs } = randomGraph(random, 6);
      const machine = random.pick([GPU, crampedMachine("cuda")]);
      const found = await runCompiled(graph, inputs, { machine });
      expect(differences(found, interpret(graph, inputs), { atol: 3e-5, rtol: 3e-5 })).toEqual([]);
    }));

  test("graphs have the same bits in a block of rows as one by one", () =>
    forSeeds(2, async (random) => {
      anyGpu(random);
      const model = await compileGraph(randomGraph(random, 2).graph, { machine: GPU, predict: true });
      await expectPredictsOneByOne(model, random, random.int(40, 90), true);
      model.dispose();
    }));

  test("streams equal their graphs, with the same bits whatever the calls between ticks", () =>
    forSeeds(3, async (random) => {
      anyGpu(random);
      const made = randomStreamModel(random);
      const options = { ...made.options, machine: crampedMachine("cuda"), predict: true, resident: random.chance() };
      const model = await compileGraph(made.graph, options);
      expectTicksLikeGraph(model, made, random, 50);
      expectSameBitsOnAnySchedule(model, random, 100);
      await expectPredictsOneByOne(model, random, random.int(1, 100), random.chance());
      model.dispose();
    }));
});
