// Builds the integer graph of a circuit, with the bounds of each value.
import { getOrAdd, range, total } from "../../base/lists.ts";
import { tensorOf } from "../../base/tensor.ts";
import { scalarFunction } from "../../graph/elementwise.ts";
import type { Node } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import { leafFor, type Tree, type TreeOf } from "../../graph/trees.ts";
import { BOUNDS, type Bounds, boundsOf, boundsOfSum, covers, hullOf, type IntegerFunction } from "./bounds.ts";
import { type Element, isConstant, unsupported } from "./unroll.ts";

/** A whole number that varies: a scalar int64 node. Its bounds hold for every input, so nothing ever overflows. */
export interface FixedSignal extends Bounds {
  readonly node: Node;
  /** Its value for a calibration sample. */
  seen(sample: number): number;
}

export type Integer = Element<FixedSignal>;

/** Bounds are doubles, and exact within these. */
const EXACT: Bounds = { low: -(2 ** 52), high: 2 ** 52 };

/** The second operand that leaves the first as it is. */
const NEUTRAL: Partial<Record<IntegerFunction, number>> = { add: 0, sub: 0, mul: 1, shr: 0, or: 0, xor: 0 };

const seenIn = (x: Integer, sample: number): number => (isConstant(x) ? x : x.seen(sample));

export const leavesOf = (tree: TreeOf<unknown>): number[] =>
  isConstant(tree) ? [tree] : [...leavesOf(tree.left), ...leavesOf(tree.right)];

/** Builds the fixed-point graph, and leaves out each step that the bounds show to do nothing. */
export class Signals {
  readonly ops = new Ops();
  /** The numbers of the calibration samples. */
  readonly samples: readonly number[];
  private readonly signals = new Map<Node, FixedSignal>();
  private readonly overflows = new Set<Integer>();
  private readonly stacks = new Map<string, Node>();

  constructor(samples: number) {
    this.samples = range(samples);
  }

  /** Element `index` of a vector of integers. */
  element(vector: Node, index: number, bounds: Bounds, seen: FixedSignal["seen"]): FixedSignal {
    return { ...bounds, node: this.ops.cast(this.ops.at(vector, 0, index), "int64"), seen };
  }

  apply(fn: IntegerFunction, a: Integer, b: Integer): Integer {
    const meaning = scalarFunction(fn, "int64", "int64");
    const compute = (x: number, y: number): number => Number(meaning(BigInt(x), BigInt(y), 0));
    if (isConstant(a) && isConstant(b)) return compute(a, b);
    if (b === NEUTRAL[fn]) return a;
    const [x, y] = [boundsOf(a), boundsOf(b)];
    if (fn === "max" || fn === "min") {
      if (x.low >= y.high) return fn === "max" ? a : b;
      if (y.low >= x.high) return fn === "max" ? b : a;
    }
    const node = this.ops.cast(this.ops.map(fn, this.nodeOf(a), this.nodeOf(b)), "int64");
    return this.signal(node, BOUNDS[fn](x, y), (i) => compute(seenIn(a, i), seenIn(b, i)));
  }

  /** As a balanced tree, which is the shallowest. */
  fold(fn: IntegerFunction, terms: readonly Integer[]): Integer {
    const half = terms.length >> 1;
    return half ? this.apply(fn, this.fold(fn, terms.slice(0, half)), this.fold(fn, terms.slice(half))) : terms[0];
  }

  /** Either bound may be infinite. */
  clamp(x: Integer, { low, high }: Bounds): Integer {
    const raised = low === -Infinity ? x : this.apply("max", x, low);
    return high === Infinity ? raised : this.apply("min", raised, high);
  }

  /** Makes the answer an overflow if `x` leaves the bounds. Either may be infinite. */
  require(x: Integer, { low, high }: Bounds): void {
    const own = boundsOf(x);
    if (own.low < low) this.overflows.add(this.apply("lt", x, low));
    if (own.high > high) this.overflows.add(this.apply("lt", high, x));
  }

  /** A clamp that the model does not have, and so an overflow if it acts. */
  saturate(x: Integer, bounds: Bounds): Integer {
    this.require(x, bounds);
    return this.clamp(x, bounds);
  }

  /** 1 if any value so far left the bounds required of it. */
  overflow(): Integer {
    return this.overflows.size > 0 ? this.fold("or", [...this.overflows]) : 0;
  }

  select(condition: Integer, a: Integer, b: Integer): Integer {
    if (isConstant(condition)) return condition ? a : b;
    const node = this.ops.select(this.ops.cast(condition.node, "bool"), this.nodeOf(a), this.nodeOf(b));
    return this.signal(node, hullOf([a, b]), (i) => seenIn(condition.seen(i) ? a : b, i));
  }

  sum(terms: readonly FixedSignal[], weights: readonly number[]): Integer {
    if (terms.length < 2) return terms.length && this.apply("mul", terms[0], weights[0]);
    const node = this.ops.contract(this.stack(terms), this.vector(weights), 1);
    const seen = (i: number): number => terms.reduce((sum, term, k) => sum + term.seen(i) * weights[k], 0);
    return this.signal(node, boundsOfSum(terms, weights), seen);
  }

  lookUp(table: readonly number[], index: Integer): Integer {
    if (!covers({ low: 0, high: table.length - 1 }, boundsOf(index))) unsupported("its index may be out of range");
    const node = this.ops.gather(this.vector(table), this.nodeOf(index));
    return this.signal(node, hullOf(table), (i) => table[seenIn(index, i)]);
  }

  /** The trees have whole leaves, and test whether a bit is at least 1. */
  forest(bits: readonly Integer[], trees: readonly Tree[]): Integer {
    const { ops } = this;
    if (bits.length === 0) return total(trees.map(Number));
    const node = ops.cast(ops.forest(ops.cast(this.stack(bits), "float32"), trees), "int64");
    const bounds = boundsOfSum(
      trees.map((tree) => hullOf(leavesOf(tree))),
      trees.map(() => 1),
    );
    return this.signal(node, bounds, (i) => total(trees.map((tree) => leafFor(tree, (bit) => seenIn(bits[bit], i)))));
  }

  stack(values: readonly Integer[]): Node {
    const nodes = values.map((value) => this.nodeOf(value));
    return getOrAdd(this.stacks, nodes.map(({ id }) => id).join(), () => this.ops.stack(nodes, 0));
  }

  private vector(values: readonly number[]): Node {
    return this.ops.literal(tensorOf("int64", [values.length], values));
  }

  private nodeOf(value: Integer): Node {
    if (!covers(EXACT, boundsOf(value))) unsupported("a value needs more than 53 bits, or is not finite");
    return isConstant(value) ? this.ops.full("int64", [], value) : value.node;
  }

  private signal(node: Node, bounds: Bounds, compute: FixedSignal["seen"]): Integer {
    if (bounds.low === bounds.high) return bounds.low;
    let values: Float64Array | undefined;
    const remembered = (i: number): number => {
      values ??= Float64Array.from(this.samples, compute);
      return values[i];
    };
    // A forest has too many bits to keep the samples of each.
    return getOrAdd(this.signals, node, () => ({
      ...bounds,
      node,
      seen: bounds.high - bounds.low > 1 ? remembered : compute,
    }));
  }
}
