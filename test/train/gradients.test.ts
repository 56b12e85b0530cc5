import { describe, expect, it } from "vitest";
import { range, total } from "../../src/base/lists.ts";
import { type Tensor, tensorOf } from "../../src/base/tensor.ts";
import { image } from "../../src/graph/index-map.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { Graph, ModelGraph, Node } from "../../src/graph/node.ts";
import { Ops } from "../../src/graph/ops.ts";
import { allNodes } from "../../src/graph/work.ts";
import { blockLongSums } from "../../src/passes/gradient/blocks.ts";
import { differentiate } from "../../src/passes/gradient/differentiate.ts";
import { DERIVATIVES } from "../../src/passes/gradient/elementwise.ts";
import { rewrite } from "../../src/passes/rewrite.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { crampedMachine, differences, graphOf, RUNNABLE_SETS, runCompiled } from "../support/compiled.ts";
import { forSeeds, Random } from "../support/random.ts";
import { randomGraph } from "../support/random-graph.ts";

const doubled = ({ dims, data }: Tensor) => tensorOf("float64", dims, data);

/** A randomly weighted sum of the outputs, with the parameters as further inputs. */
function objective(graph: Graph, inputs: readonly Tensor[], random: Random, dtype: "float32" | "float64") {
  const convert = (value: Tensor) => (dtype === "float64" && value.dtype === "float32" ? doubled(value) : value);
  const parameters = [...allNodes(graph)].filter((node) => node.op === "constant" && node.parameter !== undefined);
  const free = [...graph.inputs, ...parameters];
  const values = [...inputs, ...parameters.map((node) => (node as { value: Tensor }).value)].map(convert);
  const slots = values.map(({ dims }, i) => new Ops().input(`x${i}`, dtype, dims));
  const { outputs } = rewrite({ inputs: [], outputs: graph.outputs }, (ops) => ({
    node: (node) =>
      slots[free.indexOf(node)] ?? (node.op === "constant" ? ops.literal(convert(node.value)) : undefined),
  }));
  const ops = new Ops();
  const sums = outputs.map((y) => ops.contract(y, ops.literal(convert(random.floats(y.shape))), y.shape.length));
  return { graph: { inputs: slots, outputs: [sums.reduce((a, b) => ops.add(a, b))] }, values };
}

function gradientGraph(graph: Graph): ModelGraph {
  const ops = new Ops();
  const { gradients } = differentiate(ops, graph, graph.inputs, graph.inputs);
  const outputs = graph.inputs.map(({ dtype, shape }, i) => gradients[i] ?? ops.full(dtype, shape, 0));
  return { inputs: graph.inputs, outputs, outputNames: outputs.map((_, i) => `g${i}`) };
}

/** Compares with central differences in float64, along a random direction for each of a few inputs and for all at once. */
function expectSlopes(model: Graph, inputs: readonly Tensor[], random: Random) {
  const { graph, values } = objective(model, inputs, random, "float64");
  const gradients = interpret(gradientGraph(graph), values);
  const all = range(values.length);
  for (const moved of [
    all,
    ...random
      .shuffled(all)
      .slice(0, 2)
      .map((i) => [i]),
  ]) {
    const directions = values.map(({ dims }, i) => random.floats(dims, moved.includes(i) ? 1 : 0).data as Float32Array);
    const at = (distance: number) => {
      const shifted = values.map((value, i) => ({
        ...value,
        data: (value.data as Float64Array).map((x, k) => x + distance * directions[i][k]),
      }));
      return Number(interpret(graph, shifted)[0].data[0]);
    };
    const measured = (at(1e-7) - at(-1e-7)) / 2e-7;
    const derived = total(gradients.flatMap(({ data }, i) => Array.from(directions[i], (d, k) => d * Number(data[k]))));
    expect(Math.abs(derived - measured)).toBeLessThan(1e-5 * (1 + Math.abs(measured)));
  }
}

function check(inputs: Tensor[], build: (ops: Ops, ...inputs: Node[]) => Node | Node[], random = new Random(1)) {
  expectSlopes(graphOf(inputs, build), inputs, random);
}

const floats = (...values: number[]) => tensorOf("float32", [values.length], values);

describe("gradients", { timeout: 3_000_000 }, () => {
  const BINARY = ["add", "sub", "mul", "div", "rem", "pow", "max", "min"];
  const NOT_ON_FLOATS = ["and", "or", "xor", "shl", "shr", "eq", "lt", "le", "select", "cast", "bitcast"];
  it.each(Object.keys(DERIVATIVES).filter((fn) => !NOT_ON_FLOATS.includes(fn)))("of %s match its slope", (fn) => {
    const positive = ["sqrt", "log", "pow"].includes(fn);
    const x = fn === "acosh" ? floats(1.2, 2, 3.1) : floats(0.3, positive ? 0.1 : -0.65, 0.9);
    check([x, floats(0.7, 0.4, -0.25)], (ops, a, b) => ops.apply(fn as "add", ...(BINARY.includes(fn) ? [a, b] : [a])));
  });

  it("pass back through any affine view", () =>
    forSeeds(300, (random) => {
      const shape = range(random.int(1, 4)).map(() => random.int(1, 4));
      const rank = random.int(1, 3);
      const owners = shape.map(() => random.int(-1, rank - 1));
      const diagonal = random.chance(0.2);
      const stepLists = range(rank).map((own) =>
        owners.map((owner) => (diagonal || owner === own ? random.int(-3, 5) : 0)),
      );
      const box = image({ shape, coordinates: stepLists.map((steps) => ({ offset: 0, steps })) });
      const coordinates = stepLists.map((steps, own) => ({ offset: random.int(0, 1) - box[own][0], steps }));
      const source = random.floats(box.map(([start, end]) => end - start + random.int(1, 2)));
      check([source], (ops, x) => [ops.view(x, { shape, coordinates }), ops.slice(x, 0, 1, 1)], random);
    }));

  it.each([[[2, 3, 4]], [[2, 0, 4]], [[0, 3, 0]]])("of the product of %j need no division by zero", (values) => {
    const index = tensorOf("int32", [3], [1, -1, 0]);
    check([floats(...values)], (ops, x) => ops.reduce("mul", x, 1));
    check([floats(5, 7), floats(...values)], (ops, x, y) => ops.scatter("mul", x, ops.literal(index), y));
  });

  it("pass through nested scans, and around whole-number states", () => {
    const random = new Random(2);
    check([random.floats([4, 3, 2]), random.floats([2, 2])], (ops, x, w) => {
      const start = [ops.full("float32", [2], 0.5), ops.full("int32", [], 0)];
      const outer = ops.scan(4, start, [x], ({ states: [h, count], rows: [block] }) => {
        const inner = ops.scan(3, [h], [block], ({ states: [c], rows: [row] }) => {
          const next = ops.apply("tanh", ops.add(ops.mul(ops.matmul(c, w), h), row));
          return { states: [next], rows: [ops.mul(next, next)] };
        });
        const next = ops.where(ops.apply("lt", count, 3), inner.states[0], h);
        return { states: [next, ops.add(count, 1)], rows: [inner.rows[0], w] };
      });
      return [outer.states[0], ...outer.rows];
    });
  });

  it("stay finite where a branch that is not taken overflows", () => {
    const x = floats(200, -1);
    const elu = graphOf([x], (ops, a) => ops.where(ops.apply("lt", a, 0), ops.apply("exp", a), a));
    expect([...interpret(gradientGraph(elu), [x])[0].data]).toEqual([1, Math.fround(Math.exp(-1))]);
  });

  it("match finite differences on random graphs", () =>
    forSeeds(100, (random) => {
      const { graph, inputs } = randomGraph(random, 1);
      expectSlopes(graph, inputs, random);
    }));

  it("keep their values when long sums are cut into blocks", async () => {
    let blocked = 0;
    await forSeeds(20, (random) => {
      const sizes = [random.pick([16, 24, 35]), random.int(20, 40), random.int(16, 24)];
      const inputs = [random.floats(sizes), random.floats([sizes[2], random.int(17, 30)])];
      const layer = graphOf(inputs, (ops, x, w) =>
        ops.apply("tanh", ops.matmul(ops.slice(x, 0, sizes[0] - 1, sizes[0], -1), w)),
      );
      const whole = gradientGraph(layer);
      const cut = blockLongSums(whole, crampedMachine("avx2"));
      blocked += [...allNodes(cut)].filter(({ op }) => op === "scan").length;
      expect(differences(interpret(cut, inputs), interpret(whole, inputs), { atol: 1e-5, rtol: 1e-5 })).toEqual([]);
    });
    expect(blocked).toBeGreaterThan(15);
  });

  it.each(RUNNABLE_SETS)("compile to %s code that agrees with the interpreter", (instructionSet) =>
    forSeeds(2, async (random) => {
      const made = randomGraph(random, 3);
      const { graph, values } = objective(made.graph, made.inputs, random, "float32");
      const backward = gradientGraph(graph);
      const machine = random.pick([hostMachine, crampedMachine])(instructionSet);
      const [actual, expected] = [await runCompiled(backward, values, { machine }), interpret(backward, values)];
      for (const [i, want] of expected.entries()) {
        // A gradient is a long sum, so its error goes with the size of the tensor's values, not of each element.
        const largest = (want.data as Float32Array).reduce((most, value) => Math.max(most, Math.abs(value)), 1);
        expect(differences([actual[i]], [want], { atol: 1e-4 * largest, rtol: 0 })).toEqual([]);
      }
    }),
  );
});
