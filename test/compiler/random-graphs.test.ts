import { describe, expect, it } from "vitest";
import { interpret } from "../../src/graph/interpreter.ts";
import { optimize, PASSES } from "../../src/passes/order.ts";
import { hostInstructionSets, hostMachine } from "../../src/runtime/host.ts";
import { compileGraph, crampedMachine, differences, RUNNABLE_SETS, runCompiled } from "../support/compiled.ts";
import { forSeeds } from "../support/random.ts";
import { randomGraph } from "../support/random-graph.ts";
import { expectPredictsOneByOne } from "../support/series.ts";

const TOLERANCE = { atol: 3e-5, rtol: 3e-5 };

describe("random graphs", { timeout: 3_000_000 }, () => {
  it("keep their meaning through each pass", () =>
    forSeeds(150, (random) => {
      const { graph, inputs } = randomGraph(random, 2);
      const expected = interpret(graph, inputs);
      optimize(graph, {
        machine: crampedMachine("avx2"),
        threads: random.int(1, 2),
        onPass: (name, after) => expect(differences(interpret(after, inputs), expected, TOLERANCE), name).toEqual([]),
      });
    }));

  it.each(RUNNABLE_SETS)("compile to %s code that agrees with the interpreter", (instructionSet) =>
    forSeeds(10, async (random) => {
      const { graph, inputs } = randomGraph(random, 6);
      const machine = random.pick([hostMachine, crampedMachine])(instructionSet);
      const disable = random.chance(0.3) ? [random.pick(PASSES).name] : [];
      expect(
        differences(await runCompiled(graph, inputs, { machine, disable }), interpret(graph, inputs), TOLERANCE),
      ).toEqual([]);
    }),
  );

  it("have the same bits in a block of rows as one by one", () =>
    forSeeds(8, async (random) => {
      const machine = random.pick([hostMachine, crampedMachine])(random.pick(hostInstructionSets()));
      const model = await compileGraph(randomGraph(random, 3).graph, { machine, predict: true });
      await expectPredictsOneByOne(model, random, random.int(50, 250), true);
      model.dispose();
    }));
});
