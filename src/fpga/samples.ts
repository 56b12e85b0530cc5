// The input rows that calibrate and test a circuit.
import { PretickError } from "../base/errors.ts";
import { getOrAdd, range } from "../base/lists.ts";
import { seededUniform } from "../base/random.ts";
import { sizeOf, zeros } from "../base/tensor.ts";
import { type Graph, type Node, topological } from "../graph/node.ts";
import type { TimedInputs } from "../measure/feeding.ts";
import { type Bounds, hullOf, signedBounds } from "../passes/fixed-point/bounds.ts";
import { type Column, cutsOf, derive, featuresOf, floatOf, INFINITY_KEY } from "../passes/fixed-point/columns.ts";
import { decisionsOf, type Forests } from "../passes/fixed-point/decisions.ts";
import type { FixedRow } from "../passes/fixed-point/lower.ts";
import type { FixedPort } from "../passes/fixed-point/ports.ts";
import { applyToNumbers, unroll, varies } from "../passes/fixed-point/unroll.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { copyInput } from "../runtime/values.ts";
import { isByte } from "./prepare.ts";

const MADE_UP = 1000;
const EXTREMES = 32;

export const tensorsOf = ({ inputs }: Graph): TensorInfo[] =>
  inputs.map(({ name, dtype, shape }) => ({ name, dtype, dims: shape }));

export const rowOf = (graph: Graph, sample: TimedInputs): FixedRow =>
  tensorsOf(graph).map((tensor) => {
    const { data } = zeros(tensor.dtype, tensor.dims);
    copyInput(tensor, sample?.[tensor.name], data);
    return [...(data as Float32Array)];
  });

export const isFiniteRow = (row: FixedRow): boolean => row.every((values) => values.every(Number.isFinite));

/** Rows in which `draw` gives each feature, counted through all the inputs. */
function madeUp(graph: Graph, draw: (feature: number, uniform: () => number) => number): FixedRow[] {
  const uniform = seededUniform(1);
  return range(MADE_UP).map(() => {
    let feature = 0;
    return graph.inputs.map(({ shape }) => range(sizeOf(shape)).map(() => Math.fround(draw(feature++, uniform))));
  });
}

function askForData(): never {
  throw new PretickError(
    "fixed point needs to know how large a network's inputs get: give real ones with --data FILE, or their limits with --range LOW,HIGH",
  );
}

/** The bytes that a file which was quantized elsewhere makes straight from its inputs. */
function inputBytes(graph: Graph): Node[] {
  const isPointwise = (node: Node): boolean => node.known || ["input", "view", "merge", "map"].includes(node.op);
  return topological(graph.outputs).filter((node) => isByte(node) && topological([node]).every(isPointwise));
}

/** Where a model reads its features only as bytes: the ranges beyond which it clips them itself. */
export function clippedRanges(graph: Graph): Bounds[] | undefined {
  const bytes = new Set(inputBytes(graph));
  const readsFloats = topological(graph.outputs, (node) => bytes.has(node)).some(({ op }) => op === "input");
  return readsFloats ? undefined : quantizedRanges(graph);
}

/** For a file that was quantized elsewhere: the range within which each feature's byte moves, if all have one. */
function quantizedRanges(graph: Graph): Bounds[] | undefined {
  const features = featuresOf(graph);
  const columns = unroll(inputBytes(graph), features, {
    map: (node, operands) => derive(operands, (values) => applyToNumbers(node, values)),
  });
  const ends = [...features.values()].flat().map((): number[] => []);
  for (const { feature, at } of columns.flat().filter(varies<Column>)) {
    for (const end of [at(-Infinity), at(Infinity)]) {
      ends[feature].push(...cutsOf((key) => at(floatOf(key)) === end, [-INFINITY_KEY, INFINITY_KEY]).map(floatOf));
    }
  }
  return ends.every((own) => own.length > 0) ? ends.map(hullOf) : undefined;
}

/** Stand-ins for data. For trees they lie on and just below the splits, and for a network all over its inputs' range. */
export function madeUpRows(graph: Graph, forests: Forests, within?: Bounds): FixedRow[] {
  if (within || forests.size === 0) {
    const ranges = within ? undefined : quantizedRanges(graph);
    return madeUp(graph, (feature, uniform) => {
      const { low, high } = within ?? ranges?.[feature] ?? askForData();
      return low + uniform() * (high - low);
    });
  }
  const keys = new Map<number, number[]>();
  for (const { feature, cuts } of [...forests.values()].flat(2).flatMap(decisionsOf)) {
    for (const cut of cuts) getOrAdd(keys, feature, () => []).push(cut - 1, cut);
  }
  return madeUp(graph, (feature, uniform) => {
    const own = keys.get(feature) ?? [0];
    return floatOf(own[Math.floor(uniform() * own.length)]);
  });
}

/** Integers that real data never gives, to drive the sums toward their bounds: the ends of each port, and any bits. */
export function extremeRows(ports: readonly FixedPort[]): FixedRow[] {
  const uniform = seededUniform(2);
  return range(EXTREMES).map((row) =>
    ports.map(({ dims, bits }) => {
      const { low, high } = signedBounds(bits);
      const share = (): number => (row < 2 ? row : row % 2 ? uniform() : Math.round(uniform()));
      return range(sizeOf(dims)).map(() => Math.round(low + share() * (high - low)));
    }),
  );
}
