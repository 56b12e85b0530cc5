import { describe, expect, it } from "vitest";
import { OPERATOR_CASES, single } from "../../bench/operator-cases.ts";
import { range } from "../../src/base/lists.ts";
import { assemble } from "../../src/compiler/translate.ts";
import { readOnnx } from "../../src/formats/onnx/read.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import { cyclesOf } from "../../src/kernels/ir.ts";
import { openOnnxRuntime } from "../../src/measure/onnxruntime.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { differences } from "../support/compiled.ts";
import { type ModelSpec, writeModel } from "../support/onnx-writer.ts";
import { forSeeds, type Random } from "../support/random.ts";
import { scratchFile } from "../support/scratch.ts";

/** The same on any host, so that the estimates are too. */
const MACHINE = {
  ...hostMachine(),
  instructionSet: "avx2",
  caches: { l1: 1 << 15, l2: 1 << 20, l3: 1 << 25 },
} as const;

function estimatedCycles(spec: ModelSpec) {
  const { program } = assemble(readOnnx(writeModel(spec), {}), { machine: MACHINE });
  return cyclesOf(program.entries[0].steps);
}

describe("estimated time", () => {
  it.each(Object.entries(OPERATOR_CASES))("of %s grows no faster than n log n", (_, { sizes, model }) => {
    // The shortest cases of a long list take another, direct way, and the longest take long to assemble.
    const small = sizes.length > 2 ? sizes[1] : sizes[0];
    const large = sizes.find((n) => n >= 8 * small) ?? Number.NaN;
    const growth = estimatedCycles(model(large)) / estimatedCycles(model(small));
    // The factor allows for tensors that outgrow a cache.
    expect(growth).toBeLessThan((2 * large * Math.log(large)) / (small * Math.log(small)));
  });
});

async function expectAsOnnxRuntime(random: Random, spec: ModelSpec) {
  const bytes = writeModel(spec);
  const graph = readOnnx(bytes, {});
  const inputs = graph.inputs.map(({ shape }) => random.floats(shape));
  const infos = graph.inputs.map(({ name, dtype, shape }) => ({ name, dtype, dims: shape }));
  const reference = await openOnnxRuntime(scratchFile("model.onnx", bytes), infos);
  for (const [i, { data }] of reference.inputs.entries()) data.set(inputs[i].data as never);
  const { y } = await reference.run();
  await reference.release();
  const expected = { dtype: "float32", dims: (y as never as { dims: number[] }).dims, data: y.data } as const;
  expect(differences(interpret(graph, inputs), [expected], { atol: 1e-4, rtol: 1e-4 })).toEqual([]);
}

describe("the quicker forms agree with ONNX Runtime", () => {
  it("for wide pools", () =>
    forSeeds(10, async (random) => {
      const kernel = random.pick([[75], [333], [512], [13, 11], [5, 70], [6, 7, 5]]);
      const [strides, dilations] = range(2).map(() => kernel.map(() => random.pick([1, 1, 1, 2])));
      const space = kernel.map((size, i) => 2 * size * dilations[i] + 3);
      const pads = [...kernel, ...kernel].map(() => random.pick([0, 3]));
      const operator = random.pick(["MaxPool", "AveragePool"]);
      await expectAsOnnxRuntime(
        random,
        single(operator, [[1, 2, ...space]], { kernel_shape: kernel, strides, dilations, pads }),
      );
    }));

  it("for transposed convolutions with strides", () =>
    forSeeds(16, async (random) => {
      const each = (...choices: number[]) => range(rank).map(() => random.pick(choices));
      const rank = random.pick([1, 2]);
      const group = random.pick([1, 2]);
      const strides = each(1, 2, 3, 5);
      const attributes = {
        group,
        strides,
        dilations: each(1, 1, 1, 2),
        pads: [...each(0, 1), ...each(0, 1)],
        output_padding: strides.map((stride) => random.pick([0, stride - 1])),
      };
      const shapes = [
        [2, 2 * group, ...each(3, 6)],
        [2 * group, 3, ...each(1, 2, 4, 7)],
      ];
      await expectAsOnnxRuntime(random, single("ConvTranspose", shapes, attributes));
    }));

  it("for an Einsum of several operands", () =>
    forSeeds(16, async (random) => {
      const extents = Object.fromEntries([..."abcde"].map((label) => [label, random.pick([2, 3, 6])]));
      const some = (labels: string[]) => labels.filter(() => random.pick([true, false]));
      const terms = range(random.pick([2, 3, 4])).map(() => [...some([..."abc"]), random.pick(["d", "e"])]);
      const result = some([...new Set(terms.flat())]).reverse();
      const equation = `${terms.map((term) => term.join(""))}->${result.join("")}`;
      const shapes = terms.map((term) => term.map((label) => extents[label]));
      await expectAsOnnxRuntime(random, single("Einsum", shapes, { equation }));
    }));
});
