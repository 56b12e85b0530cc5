import { beforeAll, describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { describeShared, type Example, mismatches, openConformance, type Tensors } from "../support/shared.ts";
import { type Job, readModel, runTogether } from "./engine.ts";

/** The cases that must be refused, with what the message must say. Every other case must pass. */
const REFUSED: Readonly<Record<string, RegExp>> = {
  test_attention_3d_with_past_and_present_qk_matmul_softcap: /Attention.*"softcap" with a float mask/,
  test_attention_4d_with_qk_matmul_softcap: /Attention.*"softcap" with a float mask/,
};

/** For operators that the cases in scope leave out. */
const FURTHER_CASES = [
  "test_compress_0",
  "test_compress_1",
  "test_compress_default_axis",
  "test_compress_negative_axis",
  "test_nonzero_example",
  "test_lrn",
  "test_upsample_nearest",
  "test_resize_upsample_scales_nearest",
  "test_resize_upsample_sizes_nearest_not_larger",
  "test_resize_upsample_sizes_nearest_round_prefer_ceil_asymmetric",
  "test_resize_upsample_scales_linear_align_corners",
  "test_resize_downsample_scales_linear_half_pixel_symmetric",
  "test_resize_downsample_sizes_linear_pytorch_half_pixel",
  "test_resize_upsample_scales_cubic",
];

type Correction = (stored: number, index: number) => number;

/** Exact zeros are stored with rounding noise that is past the tolerance. */
const withoutNoise: Correction = (stored) => (stored === Math.fround(1.9073487e-7) ? 0 : stored);
/** Stored values wrap around where the standard, and ONNX Runtime, saturate. */
const saturatedAt =
  (...indices: number[]): Correction =>
  (stored, index) =>
    indices.includes(index) ? -128 : stored;

/** The cases whose stored output is itself wrong. They run against a corrected one, and do not count as passing. */
const ERRATA: Readonly<Record<string, Correction>> = {
  test_dft_inverse: withoutNoise,
  test_dft_inverse_opset19: withoutNoise,
  test_qlinearmatmul_2D_int8_float16: saturatedAt(5),
  test_qlinearmatmul_2D_int8_float32: saturatedAt(5),
  test_qlinearmatmul_3D_int8_float16: saturatedAt(1, 2, 7, 8),
  test_qlinearmatmul_3D_int8_float32: saturatedAt(1, 2, 7, 8),
};

function corrected(example: Example): Example {
  const [{ data }] = Object.values(example.runs[0].outputs);
  if (example.name in ERRATA) for (let i = 0; i < data.length; i++) data[i] = ERRATA[example.name](Number(data[i]), i);
  return example;
}

/** Does as a user would: freezes the inputs that a refusal asks for, and tries again. */
function readFollowingAdvice(example: Example, constants: Tensors = {}): Job {
  const [{ inputs }] = example.runs;
  try {
    return { graph: readModel(example.path, { constants }), inputs };
  } catch (error) {
    const advice = /pass (".*") in `constants`/.exec(`${error}`);
    if (!advice) throw error;
    const names: string[] = JSON.parse(`[${advice[1]}]`);
    const frozen = Object.fromEntries(names.map((name) => [name, inputs[name]]));
    return readFollowingAdvice(example, { ...constants, ...frozen });
  }
}

const CASES_PER_MODEL = 40;

describeShared("ONNX's operator tests", () => {
  const { names, load } = openConformance();
  it.each(Object.keys(REFUSED))("%s is refused", (name) => {
    expect(() => readFollowingAdvice(load(name))).toThrow(REFUSED[name]);
  });

  const accepted = [...names, ...FURTHER_CASES].filter((name) => !(name in REFUSED));
  for (const model of range(Math.ceil(accepted.length / CASES_PER_MODEL))) {
    const batch = accepted.slice(model * CASES_PER_MODEL, (model + 1) * CASES_PER_MODEL);
    describe(`compiled together, from ${batch[0]} on`, () => {
      let faults: string[][];
      beforeAll(async () => {
        const examples = batch.map((name) => corrected(load(name)));
        const jobs = examples.map((example) => readFollowingAdvice(example));
        const backends = [await runTogether(jobs), await runTogether(jobs, "wasm")];
        faults = examples.map((example, i) =>
          backends.flatMap((outputs) => mismatches(outputs[i], example.runs[0].outputs, example)),
        );
      });
      for (const [i, name] of batch.entries()) it(name, () => expect(faults[i], faults[i][0]).toEqual([]));
    });
  }
});
