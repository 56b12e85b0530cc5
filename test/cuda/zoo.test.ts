import { expect, test } from "vitest";
import { compile } from "../../src/index.ts";
import { runNamed } from "../support/compiled.ts";
import { describeShared, loadZoo, mismatches, zooNetworks } from "../support/shared.ts";
import { expectStoredTicks } from "../support/ticks.ts";
import { optionsFor } from "./options.ts";
import { describeOnStandIn } from "./stand-in.ts";

describeShared("the zoo", () => {
  describeOnStandIn("on a GPU's stand-in", () => {
    test.each([...zooNetworks(), "gbt"])("%s gives the stored answers", async (name) => {
      const zoo = loadZoo(name);
      const options = optionsFor(name, zoo);
      const model = await compile(zoo.path, { ...options, backend: "cuda" });
      expect(model.explain().machine.instructionSet).toBe("cuda");
      const [{ inputs, outputs }] = zoo.runs;
      expect(mismatches(runNamed(model, inputs), outputs, zoo)).toEqual([]);
      if (options.resident) expectStoredTicks(model, zoo, (model.explain().stream?.windowRows ?? 0) - 3);
      model.dispose();
    });
  });
});
