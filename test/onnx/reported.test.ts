// Models that users of such tools report trouble with, in every format.
import { join } from "node:path";
import { expect, it } from "vitest";
import { compile } from "../../src/compiler/compile.ts";
import { runNamed } from "../support/compiled.ts";
import { describeShared, loadCases, mismatches, SHARED } from "../support/shared.ts";

/** With what the message must say. */
const REFUSED: Readonly<Record<string, string>> = { sampling_policy: "export the deterministic model" };

/**
 * Stored answers that are themselves wrong, with the right ones for each run. Without VNNI, ONNX Runtime saturates sums of
 * two products at 16 bits. With it, it gives these, as does the operator's definition in integers.
 */
const ERRATA: Readonly<Record<string, number[][]>> = {
  quantized_operator_format: [
    [0.03876046, -0.00168524, -0.25110042],
    [0.00674095, 0.08594712, -0.28817564],
    [-0.01516714, 0.07415046, -0.14493044],
  ],
};

describeShared("reported models", () => {
  for (const example of loadCases(join(SHARED, "reports/models"))) {
    for (const [run, right] of ERRATA[example.name]?.entries() ?? [])
      Object.assign(example.runs[run].outputs.y.data, right);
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
