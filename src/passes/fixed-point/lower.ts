import { defined, PretickError } from "../../base/errors.ts";
import { range, total } from "../../base/lists.ts";
import { isFloat, sizeOf } from "../../base/tensor.ts";
import { type Graph, type ModelGraph, type Node, topological } from "../../graph/node.ts";
import { countLeaves } from "../../graph/trees.ts";
import { FixedArithmetic } from "./arithmetic.ts";
import { type Bounds, covers, hullOf, signedBounds } from "./bounds.ts";
import { type Forests, keySignal, sumOfTrees } from "./decisions.ts";
import { operationsOf } from "./operations.ts";
import { encode, type FixedPort, INPUT_BITS, inputFormat, sideBySide } from "./ports.ts";
import { type RealValue, realOf } from "./real.ts";
import { Signals } from "./signals.ts";
import { namingNode, unroll, unsupported } from "./unroll.ts";

/** The elements of each input, or of each output. */
export type FixedRow = readonly (readonly number[])[];

/** A model whose layers round their inputs, in the nodes `levels`. Those get a fixed number of bits. */
export interface Rounded extends ModelGraph {
  readonly levels: ReadonlySet<Node>;
}

/**
 * A model in integers alone. Its graph defines what the hardware computes. It has a vector for each port, and a last
 * output of one bit: the overflow flag, which is set if any value went beyond what the circuit holds.
 */
export interface FixedPoint {
  readonly graph: Graph;
  readonly inputs: readonly FixedPort[];
  readonly outputs: readonly FixedPort[];
}

/** Each is past what the largest FPGAs hold. */
const LIMITS = { products: 2 ** 19, elements: 2 ** 16, leaves: 2 ** 18 };

/** An element that hardly varies makes its output's step at most this much finer than the others need. */
const MAX_STEP_RATIO = 2 ** 12;

function costOf(node: Node): Partial<typeof LIMITS> {
  const size = sizeOf(node.shape);
  if (node.known || node.op === "view") return {};
  if (node.op === "forest") return { leaves: size * total(node.trees.map(countLeaves)) };
  const folds = node.op === "contract" || node.op === "reduce";
  return { elements: size, products: folds ? sizeOf(node.inputs[0].shape) : 0 };
}

/** Refuses what can be seen to have no circuit without any data. */
export function checkForCircuit(graph: Graph): void {
  const order = topological([...graph.inputs, ...graph.outputs]);
  const hasTrees = order.some(({ op }) => op === "forest");
  for (const node of order) {
    namingNode(node, () => {
      if (node.op === "scan") unsupported("it is a recurrence or a loop");
      if (node.op === "input" && node.dtype !== "float32" && (hasTrees || !isFloat(node.dtype))) {
        unsupported(`it is ${node.dtype}, not float32`);
      }
    });
  }
  if (graph.outputs.every(({ known }) => known)) throw new PretickError("no output depends on an input");
  for (const kind of Object.keys(LIMITS) as (keyof typeof LIMITS)[]) {
    let sum = 0;
    for (const node of order) {
      sum += costOf(node)[kind] ?? 0;
      if (sum > LIMITS[kind]) namingNode(node, () => unsupported(`it takes the model past ${LIMITS[kind]} ${kind}`));
    }
  }
}

/**
 * `forests` are those of the graph. The `samples` choose how fine each value's steps are, and must be finite unless trees
 * read them. If the model itself clips its features, `clipped` has the range of each, counted through all the inputs.
 */
export function toFixedPoint(
  model: Rounded,
  forests: Forests,
  samples: readonly FixedRow[],
  clipped?: readonly Bounds[],
): FixedPoint {
  const signals = new Signals(samples.length);
  const arithmetic = new FixedArithmetic(signals);
  const inputs = sideBySide(
    model.inputs.map(({ name, shape: dims }, i) =>
      forests.size > 0
        ? { name, dims, bits: 32 }
        : { name, dims, bits: INPUT_BITS, fixed: inputFormat(samples.map((sample) => sample[i])) },
    ),
  );
  const vectors = inputs.map(({ name, dims, bits }) => signals.ops.input(name, `int${bits}`, [sizeOf(dims)]));
  const elements = inputs.map((port, i) => {
    const seen = samples.map((sample) => encode(port, sample[i]));
    const bounds = signedBounds(port.bits);
    return range(sizeOf(port.dims)).map((k) => signals.element(vectors[i], k, bounds, (sample) => seen[sample][k]));
  });

  const given = new Map<Node, readonly RealValue[]>();
  if (forests.size > 0) {
    const keys = elements.flat().map((bits) => keySignal(signals, bits));
    for (const [node, rows] of forests) {
      given.set(
        node,
        rows.map((trees) => sumOfTrees(signals, keys, trees)),
      );
    }
  } else {
    const values = inputs.map(({ fixed }, i) => {
      const { steps, origins } = defined(fixed);
      return elements[i].map((signal, k) => ({ signal, step: steps[k], origin: origins[k] }));
    });
    for (const [i, node] of model.inputs.entries()) {
      given.set(
        node,
        values[i].map(({ signal, step, origin }) => realOf(signal, step, origin)),
      );
    }
    // A sender saturates, so a port's ends stand for anything beyond them.
    for (const [feature, { signal, step, origin }] of values.flat().entries()) {
      const held = { low: origin + step * signal.low, high: origin + step * signal.high };
      if (!clipped || !covers(held, clipped[feature]))
        signals.require(signal, { low: signal.low + 1, high: signal.high - 1 });
    }
  }

  const results = unroll(model.outputs, given, operationsOf(arithmetic, model.levels)).map((values, i) =>
    namingNode(model.outputs[i], () => {
      const { dtype, shape: dims } = model.outputs[i];
      // One step for the tensor, so that its elements can be compared as they are.
      const { low, high } = arithmetic.stepsFor(values);
      const step = isFloat(dtype) ? Math.max(low, high / MAX_STEP_RATIO) : 1;
      const counts = values.map((value) => arithmetic.count(value, step));
      const bits = ([16, 32] as const).find((width) => covers(signedBounds(width), hullOf(counts))) ?? (64 as const);
      const fixed = { steps: counts.map(() => step), origins: counts.map(() => 0) };
      return { node: signals.stack(counts), port: { name: model.outputNames[i], dims, bits, fixed } };
    }),
  );
  return {
    graph: { inputs: vectors, outputs: [...results.map(({ node }) => node), signals.stack([signals.overflow()])] },
    inputs,
    outputs: sideBySide(results.map(({ port }) => port)),
  };
}
