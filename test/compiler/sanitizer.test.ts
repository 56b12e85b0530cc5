import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { translate } from "../../src/compiler/translate.ts";
import { readOnnx } from "../../src/formats/onnx/read.ts";
import { hostInstructionSets, hostMachine } from "../../src/runtime/host.ts";
import { crampedMachine, graphOf } from "../support/compiled.ts";
import { forSeeds } from "../support/random.ts";
import { randomGraph, randomStreamModel } from "../support/random-graph.ts";
import { scheduleInC } from "../support/schedules.ts";
import { describeShared, loadZoo } from "../support/shared.ts";
import { runUnderSanitizer } from "../support/standalone.ts";

const RUN = "if (pretick_run(weights, memory)) return 1;";

describe("under AddressSanitizer", () => {
  it.each(hostInstructionSets())("random graphs stay inside their memory on %s", (instructionSet) =>
    forSeeds(2, (random) => {
      const machine = random.pick([hostMachine, crampedMachine])(instructionSet);
      runUnderSanitizer("address,undefined", translate(randomGraph(random, 6).graph, { machine }), RUN);
    }),
  );

  it("streams of random graphs stay inside their memory on any schedule", () =>
    forSeeds(3, (random) => {
      const { graph, options } = randomStreamModel(random);
      const translation = translate(graph, { ...options, machine: hostMachine() });
      runUnderSanitizer("address,undefined", translation, scheduleInC(translation.manifest, 1000));
    }));

  it("a session that is too small is caught", () => {
    const translation = translate(
      graphOf([{ dtype: "float32", dims: [100] }], (ops, x) => ops.mul(x, x)),
      { machine: hostMachine() },
    );
    const manifest = { ...translation.manifest, memoryBytes: translation.manifest.outputs[0].offset + 64 };
    expect(() => runUnderSanitizer("address", { ...translation, manifest }, RUN)).toThrow(/heap-buffer-overflow/);
  });

  describeShared("the zoo", () => {
    it.each(["dqn", "mlp_295k", "lstm_s", "mamba2", "encoder"])("%s stays inside its memory", (name) => {
      runUnderSanitizer(
        "address",
        translate(readOnnx(readFileSync(loadZoo(name).path)), { machine: hostMachine() }),
        RUN,
      );
    });
  });
});
