import { defined, invariant, PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import type { Bytes } from "../base/machine.ts";
import {
  isFloat,
  rowMajorStrides,
  type Scalar,
  type Shape,
  sizeOf,
  type Tensor,
  type TypedArray,
  zeros,
} from "../base/tensor.ts";
import { identityOf, scalarFunction } from "./elementwise.ts";
import { multiplyFloats } from "./float-product.ts";
import { type Affine, forEachIndex, offsetsOf, substitute } from "./index-map.ts";
import {
  applyRule,
  type Graph,
  type Node,
  type NodeOf,
  type Rules,
  scanOperands,
  topological,
  trailingAxes,
} from "./node.ts";
import { summing } from "./trees.ts";
import { partStarts } from "./view-algebra.ts";

/** Element `i` is `data[offset + steps · i]`, so that views cost nothing. */
export interface Strided extends Affine {
  readonly data: TypedArray;
  /** A scan's outputs. */
  readonly results?: readonly Strided[];
}

const strided = ({ data, dims }: Tensor): Strided => ({ data, offset: 0, steps: rowMajorStrides(dims) });
const blank = (node: Node): Strided => strided(zeros(node.dtype, node.shape));
const row = ({ data, offset, steps }: Strided, i: number): Strided => ({
  data,
  offset: offset + i * steps[0],
  steps: steps.slice(1),
});

function copy(shape: Shape, from: Strided, to: Strided): Strided {
  forEachIndex(shape, [from, to], (at) => {
    to.data[at[1]] = from.data[at[0]];
  });
  return to;
}

/** Fills a node's result with `element`, which is given the position of each operand. */
function tabulate(node: Node, operands: readonly Strided[], element: (at: readonly number[]) => Scalar): Strided {
  const result = blank(node);
  forEachIndex(node.shape, operands, (at, position) => {
    result.data[position] = element(at);
  });
  return result;
}

/** How far each element along a node's folded axes lies from the first. */
const foldedOffsets = (node: Node, { steps }: Strided): Int32Array =>
  offsetsOf(trailingAxes(node), steps.slice(node.shape.length));

export function indexError(node: Node, extent: number): string {
  if (node.op === "gather" && node.failure) return node.failure;
  return `node "${node.origin}" got an index outside ${-extent}..${extent - 1}`;
}

function checkedIndex(node: Node, index: Scalar, extent: number): number {
  if (index < -extent || index >= extent) throw new PretickError(indexError(node, extent));
  return (Number(index) + extent) % extent;
}

function dotOfBytes(a: number, b: number, bytes: Bytes): number {
  const bits = bytes === "paired" ? 16 : 8;
  const rest = 32 - bits;
  let sum = 0;
  for (let shift = 0; shift < 32; shift += bits)
    sum += (bytes === "unsigned" ? (a << shift) >>> rest : (a << shift) >> rest) * ((b << shift) >> rest);
  return sum;
}

/** NaN is the greatest value. */
const compare = (a: Scalar, b: Scalar): number =>
  a < b ? -1 : a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));

function runScan(scan: NodeOf<"scan">, operands: readonly Strided[]): Strided {
  const { sequences, fixed, states: initial } = scanOperands(scan, operands);
  const rows = scan.body.outputs.slice(scan.states);
  const stacks = rows.map(({ dtype, shape }) => strided(zeros(dtype, [scan.length, ...shape])));
  const order = topological(scan.body.outputs);
  let states = initial;
  for (const step of range(scan.length)) {
    const outputs = run(scan.body, [...states, ...sequences.map((sequence) => row(sequence, step)), ...fixed], order);
    states = outputs.slice(0, scan.states);
    for (const [i, stack] of stacks.entries()) copy(rows[i].shape, outputs[scan.states + i], row(stack, step));
  }
  return { ...blank(scan), results: [...states, ...stacks] };
}

/** What each primitive means. Sums and products of floats are taken in double precision and rounded once. */
const MEANING: Rules<[readonly Strided[]], Strided> = {
  input: (node) => {
    throw new Error(`internal error: input ${node.name} has no value`);
  },
  constant: (node) => strided(node.value),
  view: (node, [x]) => ({ data: x.data, ...substitute(x, node.map) }),
  merge: (node, [x]) => ({ ...blank(node), data: copy(node.inputs[0].shape, x, blank(node.inputs[0])).data }),
  concat: (node, parts) => {
    const result = blank(node);
    for (const [i, start] of partStarts(node).entries())
      copy(node.inputs[i].shape, parts[i], { ...result, offset: start * result.steps[node.axis] });
    return result;
  },
  map: (node, operands) => {
    const fn = scalarFunction(node.fn, node.inputs[0].dtype, node.dtype);
    const [a, b, c] = operands.map(({ data }) => data);
    return tabulate(node, operands, (at) => fn(a[at[0]], b?.[at[1]], c?.[at[2]]));
  },
  reduce: (node, [x]) => {
    const fn = scalarFunction(node.fn, node.dtype, node.dtype);
    const offsets = foldedOffsets(node, x);
    const start = identityOf(node.fn, node.dtype);
    return tabulate(node, [x], ([at]) => offsets.reduce((sofar: Scalar, k) => fn(sofar, x.data[at + k], 0), start));
  },
  contract: (node, [a, b]) => {
    if (isFloat(node.dtype)) {
      const result = blank(node);
      multiplyFloats(node.shape, trailingAxes(node), a, b, result.data);
      return result;
    }
    const [aOffsets, bOffsets] = [foldedOffsets(node, a), foldedOffsets(node, b)];
    const { bytes } = node;
    if (bytes) {
      const product = (x: Scalar, y: Scalar): number => dotOfBytes(Number(x), Number(y), bytes);
      return tabulate(node, [a, b], (at) =>
        aOffsets.reduce((sum, offset, k) => sum + product(a.data[at[0] + offset], b.data[at[1] + bOffsets[k]]), 0),
      );
    }
    const [add, mul] = [scalarFunction("add", node.dtype, node.dtype), scalarFunction("mul", node.dtype, node.dtype)];
    return tabulate(node, [a, b], ([aAt, bAt]) =>
      aOffsets.reduce(
        (sum: Scalar, offset, k) => add(sum, mul(a.data[aAt + offset], b.data[bAt + bOffsets[k]], 0), 0),
        0,
      ),
    );
  },
  gather: (node, [table, index]) => {
    const extent = trailingAxes(node)[0];
    const step = table.steps[node.shape.length];
    return tabulate(
      node,
      [table, index],
      (at) => table.data[at[0] + step * checkedIndex(node, index.data[at[1]], extent)],
    );
  },
  forest: (node, [x]) => {
    const step = x.steps[node.shape.length];
    const sumFor = summing(node.trees);
    return tabulate(node, [x], ([at]) => sumFor((feature) => x.data[at + step * feature] as number));
  },
  sort: (node, [x]) => {
    const result = blank(node);
    const last = node.shape.length - 1;
    const sign = node.descending ? -1 : 1;
    forEachIndex(node.shape.slice(0, last), [x], ([at], position) => {
      const values = range(node.inputs[0].shape[last]).map((i) => x.data[at + i * x.steps[last]]);
      const order = range(values.length).sort((i, j) => sign * compare(values[i], values[j]));
      for (const rank of range(node.count)) result.data[position * node.count + rank] = order[node.start + rank];
    });
    return result;
  },
  scatter: (node, [data, index, updates]) => {
    const result = copy(node.shape, data, blank(node));
    const combine =
      node.fn === "replace" ? (_: Scalar, update: Scalar) => update : scalarFunction(node.fn, node.dtype, node.dtype);
    const rowStart = { offset: 0, steps: result.steps.with(-1, 0) };
    forEachIndex(node.inputs[1].shape, [rowStart, index, updates], (at) => {
      const target = at[0] + checkedIndex(node, index.data[at[1]], defined(node.shape.at(-1)));
      result.data[target] = combine(result.data[target], updates.data[at[2]], 0);
    });
    return result;
  },
  scan: runScan,
  result: (node, [scan]) => defined(scan.results)[node.index],
};

/** Values of known nodes, kept for as long as the nodes live. */
const knownValues = new WeakMap<Node, Strided>();

function run(graph: Graph, args: readonly Strided[], order: readonly Node[]): Strided[] {
  const values = new Map<Node, Strided>(graph.inputs.map((input, i) => [input, args[i]]));
  const lookUp = (node: Node): Strided | undefined => values.get(node) ?? knownValues.get(node);
  const value = (node: Node): Strided => defined(lookUp(node));
  for (const node of order)
    if (!lookUp(node)) (node.known ? knownValues : values).set(node, applyRule(MEANING, node, node.inputs.map(value)));
  return graph.outputs.map(value);
}

function dense(node: Node, value: Strided): Tensor {
  const whole =
    value.offset === 0 &&
    value.data.length === sizeOf(node.shape) &&
    `${value.steps}` === `${rowMajorStrides(node.shape)}`;
  return { dtype: node.dtype, dims: node.shape, data: (whole ? value : copy(node.shape, value, blank(node))).data };
}

/** Runs a graph the plain way. This defines what compiled code must compute; it never serves inference. */
export function interpret(graph: Graph, inputs: readonly Tensor[]): Tensor[] {
  return run(graph, inputs.map(strided), topological(graph.outputs)).map((value, i) => dense(graph.outputs[i], value));
}

/** The value of a node that depends on constants alone. */
export function evaluate(node: Node): Tensor {
  invariant(node.known, "only a known node has a value while compiling");
  const pending = topological([node], (operand) => knownValues.has(operand));
  return dense(node, run({ inputs: [], outputs: [node] }, [], pending)[0]);
}
