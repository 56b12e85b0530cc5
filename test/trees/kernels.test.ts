import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { INSTRUCTION_SETS, isWasm, type Machine } from "../../src/base/machine.ts";
import { sizeOf, tensorOf } from "../../src/base/tensor.ts";
import { translate } from "../../src/compiler/translate.ts";
import { Decisions, nameOf } from "../../src/compiler/tune/decisions.ts";
import { leastAbove } from "../../src/formats/trees/thresholds.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { ModelGraph, NodeOf } from "../../src/graph/node.ts";
import type { Comparison, Tree } from "../../src/graph/trees.ts";
import type { Chooser } from "../../src/kernels/chooser.ts";
import { forestKernel } from "../../src/kernels/forest/kernel.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { compileGraph, differences, graphOf, RUNNABLE_SETS, runCompiled } from "../support/compiled.ts";
import { forSeeds, Random } from "../support/random.ts";
import { runUnderSanitizer } from "../support/standalone.ts";

/** Few enough that features often lie on thresholds. */
const VALUES = [-Infinity, -2, -1, -0.5, -0, 0, 0.5, 1, 2, Infinity, Number.NaN];

/** The thresholds of columns that are ranks, and features on, between and beyond them. */
const RANKS = [1, 2, 3, 5, 8, 9, 40];
const FINE = range(700).map((i) => (i - 350) / 16);

/** Its leaves differ in size, so that a sum's bits tell the order of its terms. The last columns have one threshold. */
function randomTree(random: Random, leaves: number, width: number, thresholds = VALUES): Tree {
  if (leaves === 1) return random.int(-1e9, 1e9) / 3 ** random.int(1, 12);
  const feature = random.int(0, width - 1);
  const left = random.pick([1, leaves - 1, random.int(1, leaves - 1)]);
  return {
    test: { feature, threshold: feature > 0.6 * width ? VALUES[feature % VALUES.length] : random.pick(thresholds) },
    left: randomTree(random, left, width, thresholds),
    right: randomTree(random, leaves - left, width, thresholds),
  };
}

const symmetricTree = (random: Random, [test, ...below]: Comparison[]): Tree =>
  test ? { test, left: symmetricTree(random, below), right: symmetricTree(random, below) } : randomTree(random, 1, 1);

function randomForest(random: Random, width: number, leaves: number, rows = random.pick([[], [3], [9], [2, 3]])) {
  const thresholds = random.pick([VALUES, RANKS, FINE]);
  const trees = range(random.pick([20, 70, 150])).map(() =>
    randomTree(random, random.int(1, leaves), width, thresholds),
  );
  const dims = [width, ...rows];
  const x = tensorOf(
    "float32",
    dims,
    range(sizeOf(dims)).map(() => random.pick(random.pick([VALUES, thresholds, FINE]))),
  );
  return { x, trees, graph: graphOf([x], (ops, x) => ops.forest(ops.moveAxis(x, 0, dims.length - 1), trees)) };
}

const taking = (method: string): Chooser => ({
  choose: (_kind, _site, alternatives) => alternatives().find(({ traits }) => traits[0].startsWith(method))?.value,
  charge() {},
});

/** The usual one comes first. */
function methodsFor({ outputs }: ModelGraph, machine: Machine): string[] {
  const decisions = new Decisions({});
  forestKernel(outputs[0] as NodeOf<"forest">, machine, undefined, decisions);
  return decisions.sites[0].alternatives().map(nameOf);
}

describe.each(RUNNABLE_SETS)("forests on %s", (instructionSet) => {
  const machine = hostMachine(instructionSet);
  const { lanes } = INSTRUCTION_SETS[instructionSet];
  const kinds = [
    { method: "sweep,", widths: [1, lanes, lanes + 1], leaves: 3, rows: [3] },
    ...(instructionSet === "baseline" ? [] : [{ method: "sweep of bytes", widths: [2, 37], leaves: 30, rows: [3] }]),
    { method: "descent", widths: [300, 1025], leaves: 300, rows: [3] },
    { method: "bitwise", widths: [lanes + 3], leaves: 40, rows: [32 * lanes + 13] },
  ] as const;

  it("equal the interpreter", () =>
    forSeeds(16, async (random) => {
      const { x, graph } = randomForest(
        random,
        random.int(1, random.pick([2, 5, 17]) * lanes),
        random.pick([1, 4, 12, 40, 300]),
      );
      const compiled = await runCompiled(graph, [x], { machine });
      expect(differences(compiled, interpret(graph, [x]), { atol: 0, rtol: 0 })).toEqual([]);
    }));

  it.each([8, 31, 255, 600])("give a row the same bits in a block as alone, with up to %d leaves", async (leaves) => {
    const random = new Random(leaves + lanes);
    // On a narrow row, the widest machines sweep small trees sooner.
    const width = random.int(1, 5 * lanes) + (leaves <= 8 ? 16 * lanes : 0);
    const rows = random.pick([0, 32 * lanes, 64 * lanes]) + random.pick([61, 90, 32 * lanes]);
    const { x, trees, graph } = randomForest(random, width, leaves, [rows]);
    expect(methodsFor(graph, machine).join()).toContain("bitwise");
    const [inBlocks] = await runCompiled(graph, [x], { machine, chooser: taking("bitwise") });

    const oneRow = graphOf([{ dtype: "float32", dims: [width] }], (ops, x) => ops.forest(x, trees));
    const model = await compileGraph(oneRow, { machine });
    const session = model.createSession();
    const alone = range(rows).map(
      (row) => session.run({ x0: range(width).map((i) => Number(x.data[i * rows + row])) }).y0[0],
    );
    model.dispose();
    expect([...inBlocks.data]).toEqual(alone);
    expect([...interpret(graph, [x])[0].data]).toEqual(alone);
  });

  it.each([
    { method: `symmetric, ${lanes} at a time`, width: lanes > 4 ? 2 * lanes + 1 : lanes + 1, depth: 6, rows: 3 },
    { method: "symmetric, 1 at a time", width: 700, depth: 3, rows: 2 },
    { method: "bitwise by levels", width: 300, depth: 9, rows: 32 * lanes + 61 },
  ])("equal the interpreter on symmetric trees, by $method", async ({ method, width, depth, rows }) => {
    const random = new Random(width);
    // Few columns of a wide row, which is where blocks pay on every machine.
    const features = range(12).map(() => random.int(0, width - 1));
    const randomTest = () => ({ feature: random.pick(features), threshold: random.pick(VALUES) });
    const trees = range(60).map((i) =>
      symmetricTree(random, range(i < 5 ? Math.min(i, depth) : depth).map(randomTest)),
    );
    const values = range(rows * width).map(() => random.pick(VALUES));
    const x = tensorOf("float32", [rows, width], values);
    const graph = graphOf([x], (ops, x) => ops.forest(x, trees));
    expect(methodsFor(graph, machine).join()).toContain(method);
    const compiled = await runCompiled(graph, [x], { machine, chooser: taking(method) });
    expect(differences(compiled, interpret(graph, [x]), { atol: 0, rtol: 0 })).toEqual([]);
  });

  if (instructionSet !== "baseline")
    it.each([
      { method: "symmetric in bytes", width: 5, depth: 8 },
      { method: "symmetric in bytes", width: 290, depth: 5 },
      { method: "sweep of bytes", width: 290, depth: 5 },
    ])("equal the interpreter by $method, on $width columns", async ({ method, width, depth }) => {
      const random = new Random(width);
      const randomTest = () => ({
        feature: random.int(0, width - 1),
        threshold: random.pick(random.pick([VALUES, FINE])),
      });
      const trees = range(300).map((i) => symmetricTree(random, range(Math.min(i, depth)).map(randomTest)));
      const values = range(5 * width).map(() => random.pick(random.pick([VALUES, FINE])));
      const x = tensorOf("float32", [5, width], values);
      const graph = graphOf([x], (ops, x) => ops.forest(x, trees));
      expect(methodsFor(graph, machine).join()).toContain(method);
      const options = { machine, chooser: taking(method) };
      const compiled = await runCompiled(graph, [x], options);
      expect(differences(compiled, interpret(graph, [x]), { atol: 0, rtol: 0 })).toEqual([]);
      if (!isWasm(instructionSet))
        runUnderSanitizer(
          "address,undefined",
          translate(graph, options),
          "if (pretick_run(weights, memory)) return 1;",
        );
    });

  it("equal the interpreter by every method that suits them", () =>
    forSeeds(3, async (random) => {
      const { graph, x } = randomForest(random, random.pick([1, 5, 30, 100]), random.pick([2, 12, 125]));
      for (const method of methodsFor(graph, machine)) {
        const compiled = await runCompiled(graph, [x], { machine, chooser: taking(method) });
        expect(differences(compiled, interpret(graph, [x]), { atol: 0, rtol: 0 }), method).toEqual([]);
      }
    }));

  // The sanitizers are part of the C compiler.
  if (!isWasm(instructionSet))
    it.each(kinds)("stay inside their memory in a $method", ({ method, widths, leaves, rows }) =>
      forSeeds(1, (random) => {
        const translation = translate(randomForest(random, random.pick(widths), leaves, [...rows]).graph, {
          machine,
          chooser: taking(method),
        });
        expect(translation.manifest.report.kernels.map(({ summary }) => summary).join()).toContain(method);
        runUnderSanitizer("address,undefined", translation, "if (pretick_run(weights, memory)) return 1;");
      }),
    );
});

it("the code for 4,000 trees is no longer than that for 400", () => {
  const [few, many] = [400, 4000].map((count) => {
    const trees = range(count).map((seed) => randomTree(new Random(seed), 31, 64));
    const graph = graphOf([{ dtype: "float32", dims: [640] }], (ops, x) => ops.forest(x, trees));
    return translate(graph, { machine: hostMachine() }).sources.join().split("\n").length;
  });
  expect(many).toBe(few);
});

it.each([
  [0.1, true, "float32", Math.fround(0.1)],
  [0.7, true, "float32", Math.fround(0.7) + 2 ** -24],
  [1, true, "float32", 1],
  [1, false, "float32", 1 + 2 ** -23],
  [-1, false, "float64", -1 + 2 ** -53],
  [0, false, "float32", 2 ** -126],
  [-1e-40, false, "float32", 0],
  [1e300, false, "float32", Infinity],
  [-1e300, true, "float32", -(2 - 2 ** -23) * 2 ** 127],
  [Infinity, false, "float64", Number.NaN],
] as const)("the least value above %d (inclusive: %s) in %s is %d", (bound, inclusive, dtype, least) => {
  expect(leastAbove(bound, inclusive, dtype)).toBe(least);
});
