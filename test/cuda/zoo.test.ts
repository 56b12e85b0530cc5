import { expect, test } from "vitest";
import { compile } from "../../src/index.ts";
import { runNamed } from "../support/compiled.ts";
import { describeShared, loadZoo, mismatches, zooNetworks } from "../support/shared.ts";
import { expectStoredTicks, streamOptions } from "../support/ticks.ts";
import { describeOnStandIn } from "./stand-in.ts";

describeShared("the zoo", () => {
  describeOnStandIn("on a GPU's stand-in", () => {
    test.each([...zooNetworks(), "gbt"])("%s gives the stored answers, whole and tick by tick", async (name) => {
      const zoo = loadZoo(name);
      const streams = Object.keys({ ...zoo.window, ...zoo.state }).length > 0;
      const options = streams ? { ...streamOptions(zoo), resident: name.startsWith("lstm") } : {};
      const model = await compile(zoo.path, { ...options, backend: "cuda" });
      expect(model.explain().machine.instructionSet).toBe("cuda");
      const [{ inputs, outputs }] = zoo.runs;
      expect(mismatches(runNamed(model, inputs), outputs, zoo)).toEqual([]);
      if (streams) expectStoredTicks(model, zoo, (model.explain().stream?.windowRows ?? 0) - 3);
      model.dispose();
    });
  });
});
