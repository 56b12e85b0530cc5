// Tree inputs as functions of one raw float32 feature.
import { range, unique } from "../../base/lists.ts";
import { sizeOf } from "../../base/tensor.ts";
import type { Graph, Node } from "../../graph/node.ts";
import { firstWhere } from "./bounds.ts";
import { type Element, isConstant, unsupported } from "./unroll.ts";

export const INFINITY_KEY = 0x7f800000;
export const NAN_KEY = -INFINITY_KEY - 1;

/** Keys are integers in the order of the floats, with NaN below them all. */
const keyOf = (x: number): number => Math.sign(x) * new Int32Array(Float32Array.of(Math.abs(x)).buffer)[0];
export const floatOf = (key: number): number =>
  key <= NAN_KEY ? NaN : Math.sign(key) * new Float32Array(Int32Array.of(Math.abs(key)).buffer)[0];

/** A function of one raw feature. Features count through all the inputs. */
export interface Column {
  readonly feature: number;
  at(x: number): number;
}

export function featuresOf({ inputs }: Graph): Map<Node, Column[]> {
  let feature = 0;
  const next = (): Column => ({ feature: feature++, at: (x) => x });
  return new Map(inputs.map((input) => [input, range(sizeOf(input.shape)).map(next)]));
}

export function derive(operands: readonly Element<Column>[], fn: (values: number[]) => number): Element<Column> {
  const [feature, other] = unique(operands.flatMap((operand) => (isConstant(operand) ? [] : [operand.feature])));
  if (other !== undefined) unsupported("it combines raw features ahead of the trees or the first layer");
  const at = (x: number): number => fn(operands.map((operand) => (isConstant(operand) ? operand : operand.at(x))));
  return feature === undefined ? at(0) : { feature, at };
}

/** The keys at which `holds` changes, given that it does so at most once between neighbouring probes. */
export function cutsOf(holds: (key: number) => boolean, probes: readonly number[]): number[] {
  const answers = probes.map(holds);
  const changes = range(probes.length - 1).filter((i) => answers[i] !== answers[i + 1]);
  return changes.map((i) => firstWhere((key) => holds(key) !== answers[i], probes[i], probes[i + 1]));
}

export function probesAround(marks: Iterable<number>): number[] {
  const keys = [-Infinity, 0, Infinity, ...marks].flatMap((mark) => [-1, 0, 1].map((step) => keyOf(mark) + step));
  return unique(keys.filter((key) => key >= NAN_KEY && key <= INFINITY_KEY)).sort((a, b) => a - b);
}
