// Small models with each kind of input that a series can have.
import { range } from "../../src/base/lists.ts";
import type { ModelGraph } from "../../src/graph/node.ts";
import { Ops } from "../../src/graph/ops.ts";

export const waves = (count: number): Float32Array => Float32Array.from(range(count), (i) => Math.sin(1.7 * i));

/** Picks one row of a window of three, times a gain. An index above 2 fails a check. */
export function picker() {
  const ops = new Ops();
  const inputs = [ops.input("x", "float32", [3]), ops.input("index", "int32", []), ops.input("gain", "float32", [])];
  const outputs = [ops.mul(ops.gather(inputs[0], inputs[1]), inputs[2])];
  return { graph: { inputs, outputs, outputNames: ["y"] }, options: { window: { x: 0 }, early: ["gain"] } };
}

/** A state that decays by an early input. */
export function decayingSum() {
  const ops = new Ops();
  const [x, sum, decay] = ["x", "sum", "decay"].map((name) => ops.input(name, "float32", []));
  const next = ops.add(ops.mul(sum, decay), x);
  const graph = { inputs: [x, sum, decay], outputs: [ops.mul(next, x), next], outputNames: ["y", "next"] };
  return { graph, options: { state: { sum: "next" }, early: ["decay"] } };
}

/** Squares a row of three. */
export function squares(): ModelGraph {
  const ops = new Ops();
  const x = ops.input("x", "float32", [1, 3]);
  return { inputs: [x], outputs: [ops.mul(x, x)], outputNames: ["y"] };
}
