// Models that users of such tools report trouble with, in every format.
import { join } from "node:path";
import { expect, it } from "vitest";
import { compile } from "../../src/compiler/compile.ts";
import { runNamed } from "../support/compiled.ts";
import { describeShared, loadCases, mismatches, SHARED } from "../support/shared.ts";

/** With what the message must say. */
const REFUSED: Readonly<Record<string, string>> = { sampling_policy: "export the deterministic model" };

describeShared("reported models", () => {
  for (const example of loadCases(join(SHARED, "reports/models"))) {
    // WebAssembly builds in a fraction of a C compiler's time.
    const build = () => compile(example.path, { shapes: example.shapes, instructionSet: "wasm" });
    if (example.name in REFUSED)
      it(`${example.name} is refused`, () => expect(build()).rejects.toThrow(REFUSED[example.name]));
    else
      it(`${example.name} equals its source`, async () => {
        const model = await build();
        const wrong = example.runs.flatMap(({ inputs, outputs }) =>
          mismatches(runNamed(model, inputs), outputs, example),
        );
        model.dispose();
        expect(wrong).toEqual([]);
      });
  }
});
