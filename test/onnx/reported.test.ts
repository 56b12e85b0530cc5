// Models that users of such tools report trouble with, in every format.
import { join } from "node:path";
import { expect, it } from "vitest";
import { PretickError } from "../../src/base/errors.ts";
import { compile } from "../../src/compiler/compile.ts";
import { runNamed } from "../support/compiled.ts";
import { describeShared, loadCases, mismatches, SHARED } from "../support/shared.ts";

const REFUSED = new Set([
  // Its answers are random.
  "sampling_policy",
]);

describeShared("reported models", () => {
  for (const example of loadCases(join(SHARED, "reports/models"))) {
    // WebAssembly builds in a fraction of a C compiler's time.
    const build = () => compile(example.path, { shapes: example.shapes, instructionSet: "wasm" });
    if (REFUSED.has(example.name))
      it(`${example.name} is refused`, () => expect(build()).rejects.toThrow(PretickError));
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
