import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { ARRAY_TYPES, type DType, isBigInt, isFloat, limitsOf, type Scalar, tensorOf } from "../../src/base/tensor.ts";
import { translate } from "../../src/compiler/translate.ts";
import { takeAlong } from "../../src/formats/onnx/operators/indexing.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { NodeOf } from "../../src/graph/node.ts";
import { formatGraph } from "../../src/graph/print.ts";
import { sortKernel } from "../../src/kernels/sort/kernel.ts";
import { sliceToDemand } from "../../src/passes/slice.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { crampedMachine, graphOf, runCompiled } from "../support/compiled.ts";
import { forSeeds, Random } from "../support/random.ts";
import { runUnderSanitizer } from "../support/standalone.ts";

type Case = readonly [dtype: DType, length: number, start: number, count: number, descending: boolean];

const DTYPES = Object.keys(ARRAY_TYPES) as DType[];
const METHODS = {
  insertion: [21, 1, 2],
  threshold: [613, 0, 9],
  sample: [513, 255, 2],
  merge: [131, 0, 131],
} as const;

/** One row of each kind that could mislead a method. */
function rowsOf(random: Random, dtype: DType, length: number) {
  const [least, greatest] = limitsOf(dtype);
  const row = (element: (i: number) => Scalar) => range(length).map(element);
  const whole = (value: number) => (dtype === "bool" ? value & 1 : value);
  const any = () => (isFloat(dtype) ? random.uniform() - 0.5 : whole(random.int(-(2 ** 31), 2 ** 31)));
  const special = isFloat(dtype) ? [Number.NaN, -Number.NaN, -0, 0, 1, least, greatest] : [least, greatest, 0, 1];
  // These differ only in the bits that a word has no room for.
  const close = (far: number) =>
    isBigInt(dtype)
      ? (BigInt(far) << 60n) + BigInt(random.int(0, 2 ** 19))
      : isFloat(dtype)
        ? far + random.int(0, 900) * 2 ** -52
        : any();
  const rows = [
    row(any),
    row(whole),
    row((i) => whole((length - i) >> 1)),
    row(() => 1),
    row(() => least),
    row(() => greatest),
    row(() => special[0]),
    row(() => random.pick(special)),
    row(() => (random.chance(0.01) ? random.pick(special) : any())),
    row(() => (random.chance(0.99) ? special[0] : any())),
    row(() => close(random.pick([-1, 1, 3]))),
    ...[3, 7, 9, 16].map((period) => row((i) => whole(i % period))),
  ];
  return tensorOf(dtype, [rows.length, length], rows.flat());
}

function sortsOf(cases: readonly Case[], random = new Random(1)) {
  const inputs = cases.map(([dtype, length]) => rowsOf(random, dtype, length));
  const graph = graphOf(inputs, (ops, ...xs) =>
    cases.map(([, , start, count, descending], i) => ops.sort(xs[i], { descending, start, count })),
  );
  return { graph, inputs };
}

async function expectInterpreted(cases: readonly Case[], machine = hostMachine(), random?: Random) {
  const { graph, inputs } = sortsOf(cases, random);
  const expected = interpret(graph, inputs);
  for (const [i, { data }] of (await runCompiled(graph, inputs, { machine })).entries())
    expect(data.join() === expected[i].data.join(), `${cases[i]}`).toBe(true);
}

const everyMethod = (dtype: DType, descending: boolean) =>
  Object.values(METHODS).map((sizes): Case => [dtype, sizes[0], sizes[1], sizes[2], descending]);

describe("a sort", () => {
  it("is stable, takes NaN for the greatest value, and takes -0 for 0", () => {
    const x = tensorOf("float32", [7], [0, Number.NaN, Infinity, -0, -1, Number.NaN, 0]);
    const graph = graphOf([x], (ops, x) =>
      [false, true].map((descending) => ops.sort(x, { descending, start: 0, count: 7 })),
    );
    expect(interpret(graph, [x]).map(({ data }) => data.join(" "))).toEqual(["4 0 3 6 2 1 5", "1 5 2 0 3 6 4"]);
  });

  it.each(["float32", "int64"] as const)("of %s picks each method where it suits", (dtype) => {
    const sorts = sortsOf(everyMethod(dtype, true)).graph.outputs as NodeOf<"sort">[];
    const methods = sorts.map((node) => /\((.*)\)/.exec(sortKernel(node, [0, 1], 8).report.summary)?.[1]);
    expect(methods).toEqual(Object.keys(METHODS));
  });

  it("finds only the ranks that are read", () => {
    const graph = graphOf([{ dtype: "float32", dims: [512, 8] }], (ops, x) =>
      ops.at(takeAlong(ops, x, 0, ops.argsort(x, 0, { descending: false, start: 0, count: 512 })), 0, 255),
    );
    expect(formatGraph(sliceToDemand(graph))).toContain("int32[8, 1] = sort up, 1 ranks from 255");
  });

  it("agrees with the interpreter by every method in native code", () =>
    expectInterpreted([
      ...everyMethod("float32", true),
      ...everyMethod("float32", false),
      ...everyMethod("float64", true),
      ...everyMethod("int64", false),
    ]));

  it("agrees with the interpreter by every method, on every type, in WebAssembly", () =>
    expectInterpreted(
      DTYPES.flatMap((dtype) => [...everyMethod(dtype, true), ...everyMethod(dtype, false)]),
      crampedMachine("wasm"),
    ));

  it.each([hostMachine(), crampedMachine("wasm")])("scans for the first rank on $instructionSet", (machine) => {
    const cases = [16, 17, 61, 256].flatMap((length) =>
      [true, false].map((descending): Case => ["float32", length, 0, 1, descending]),
    );
    for (const node of sortsOf(cases).graph.outputs as NodeOf<"sort">[])
      expect(sortKernel(node, [0, 1], 16).report.summary).toContain("(scan)");
    return expectInterpreted(cases, machine);
  });

  it("agrees with the interpreter for any length and ranks", () =>
    forSeeds(3, (random) => {
      const cases = range(20).map((): Case => {
        const length = Math.round(2 ** (10.5 * random.uniform()));
        const count = Math.round(length ** random.uniform());
        const start = random.pick([0, 0, length - count, random.int(0, length - count)]);
        return [random.pick(["float32", random.pick(DTYPES)]), length, start, count, random.chance()];
      });
      return expectInterpreted(cases, crampedMachine("wasm"), random);
    }));

  it("orders 65,536 elements as JavaScript does", async () => {
    const x = new Random(2).floats([65536]);
    const ranks = [
      [0, 65536],
      [0, 20],
      [32767, 2],
    ];
    const graph = graphOf([x], (ops, x) =>
      ranks.map(([start, count]) => takeAlong(ops, x, 0, ops.sort(x, { descending: false, start, count }))),
    );
    const sorted = x.data.toSorted();
    const results = await runCompiled(graph, [x], { machine: crampedMachine("wasm") });
    for (const [i, [start, count]] of ranks.entries())
      expect(results[i].data.join() === sorted.slice(start, start + count).join()).toBe(true);
  });

  it("stays inside its memory on any bits", () => {
    const { graph } = sortsOf([
      ...everyMethod("float32", false),
      ["float32", 61, 0, 1, true],
      ["int64", 129, 0, 129, true],
    ]);
    const translation = translate(graph, { machine: hostMachine() });
    const end = Math.min(...translation.manifest.outputs.map(({ offset }) => offset));
    const start = Math.min(...translation.manifest.inputs.map(({ offset }) => offset));
    expect(start).toBeLessThan(end);
    // The masks give any bits, many ties, and keys that differ only in their low bits.
    const run = `uint64_t state = 1, masks[] = {-1ull, 0x7f8000017f800001ull, 0x40000000000000ffull, 0};
      for (int turn = 0; turn < 16; turn++) {
        for (int at = ${start}; at < ${end}; at += 8) {
          state = state * 6364136223846793005ull + 1442695040888963407ull;
          *(uint64_t *)((char *)memory + at) = (state ^ state >> 32) & masks[turn % 4];
        }
        if (pretick_run(weights, memory)) return 1;
      }`;
    runUnderSanitizer("address,undefined", translation, run);
  });
});
