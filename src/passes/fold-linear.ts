import { getOrAdd, leastBy, range, total } from "../base/lists.ts";
import { isFloat, sizeOf } from "../base/tensor.ts";
import { along, boxShape, image, pickAxes, withTrailingAxes } from "../graph/index-map.ts";
import { evaluate } from "../graph/interpreter.ts";
import { baseOf, type Graph, mapOf, type Node, type NodeOf, trailingAxes, variesAlong } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { partStarts } from "../graph/view-algebra.ts";
import { rewrite, sharedNodes } from "./rewrite.ts";

/** How many nodes back from a contraction to look. */
const LOOKBACK = 6;
/** A pointwise step loads and stores each element, which a product's inner loop does not. */
const POINTWISE_WORK = 3;
const MIN_SAVING = 0.05;
/** A larger bias is probably there to cancel a large input, such as a price. Folding would lose the digits that are left. */
const MAX_FOLDED_BIAS = 16;

/**
 * Reorders sums of products where that is less work, by distributing a contraction over whatever computes its operands.
 * This one rule joins consecutive linear layers, shrinks rank-one embeddings to a multiply-add, divides attention's
 * output instead of its weights, and projects a single query instead of all the keys.
 */
export function foldLinearMaps(graph: Graph): Graph {
  const sharedBefore = sharedNodes(graph);
  return rewrite(graph, (ops) => {
    const folder = new Folder(ops);
    return {
      node(node, inputs) {
        const folds = node.op === "contract" && !node.known && isFloat(node.dtype);
        const copy = folds ? folder.fold(inputs[0], inputs[1], trailingAxes(node).length) : ops.rebuild(node, inputs);
        if (sharedBefore.has(node)) folder.shared.add(baseOf(copy));
        return copy;
      },
    };
  });
}

/** A way to compute a contraction: `value + bias`. */
interface Form {
  readonly value: Node;
  readonly bias?: Node;
  /** The work that it adds, less that of the nodes that it makes needless. */
  readonly work: number;
}

/** An operand, and whether this contraction is all that keeps it alive. */
interface Factor {
  readonly node: Node;
  readonly sole: boolean;
}

function workOf(operand: Node): number {
  const node = baseOf(operand);
  const elements = sizeOf(boxShape(image(mapOf(operand))));
  if (node.known || (node.op !== "contract" && node.op !== "map")) return 0;
  return elements * (node.op === "contract" ? sizeOf(trailingAxes(node)) : POINTWISE_WORK);
}

const valuesOf = (known: Node): Float32Array => evaluate(baseOf(known)).data as Float32Array;

/**
 * Trained weights round every product, so folding them adds no error of a new size. Weights such as 0, ±1 or 0.5 are
 * exact, and may be there to take the difference of two large inputs.
 */
function looksTrained(weights: Node): boolean {
  const values = valuesOf(weights);
  let exact = 0;
  for (let i = 0; i < values.length; i++) {
    if (!Number.isFinite(values[i])) return false;
    exact += Number(Number.isInteger(values[i] * 256));
  }
  return 2 * exact < values.length;
}

class Folder {
  readonly shared = new Set<Node>();
  private readonly ops: Ops;
  private readonly trained = new Map<Node, boolean>();
  private forms = new Map<string, Form>();

  constructor(ops: Ops) {
    this.ops = ops;
  }

  fold(a: Node, b: Node, depth: number): Node {
    const plain = this.ops.contract(a, b, depth);
    this.forms = new Map();
    const form = this.best(this.factor(a, true), this.factor(b, true), depth, LOOKBACK);
    return form.work < (1 - MIN_SAVING) * workOf(plain) ? this.join(form) : plain;
  }

  private join({ value, bias }: Form): Node {
    return bias ? this.ops.map("add", value, bias) : value;
  }

  private factor(node: Node, sole: boolean): Factor {
    return { node, sole: sole && !this.shared.has(baseOf(node)) };
  }

  /** The cheapest way to sum `a · b` over the last `depth` axes. */
  private best(a: Factor, b: Factor, depth: number, lookback: number): Form {
    return getOrAdd(this.forms, `${a.node.id} ${a.sole} ${b.node.id} ${b.sole} ${depth}`, () => {
      const value = this.ops.contract(a.node, b.node, depth);
      const plain = { value, work: workOf(value) };
      if (lookback === 0 || baseOf(a.node) === baseOf(b.node)) return plain;
      const others = [this.distribute(a, b, depth, lookback - 1), this.distribute(b, a, depth, lookback - 1)];
      return leastBy([plain, ...others.flat()], ({ work }) => work);
    });
  }

  /** The forms that look inside `a`. */
  private distribute(a: Factor, b: Factor, depth: number, lookback: number): Form[] {
    const { ops } = this;
    const inner = baseOf(a.node);
    if (inner.known) return [];
    if (inner.op === "concat") return b.node.known ? this.overParts(inner, a, b, depth, lookback) : [];
    if (inner.op !== "contract" && !(inner.op === "map" && ["add", "mul", "div"].includes(inner.fn))) return [];
    const [first, second] = inner.inputs.map((x) => ops.view(x, withTrailingAxes(mapOf(a.node), trailingAxes(inner))));
    const saved = a.sole ? workOf(a.node) : 0;
    const through = (x: Node, other: Node): Form[] => {
      const kept = this.factor(x, a.sole);
      if (inner.op === "contract") return this.reassociate(kept, other, b.node, depth, lookback);
      if (inner.fn === "add") return other.known ? this.overBias(kept, other, b, depth, lookback, saved) : [];
      return this.overScale(inner.fn as "mul" | "div", kept, other, b, depth, lookback);
    };
    const commutes = inner.op === "contract" || inner.fn !== "div";
    return [...through(first, second), ...(commutes ? through(second, first) : [])].map((form) => ({
      ...form,
      work: form.work - saved,
    }));
  }

  /** Σ (x + c) · b = Σ x · b + Σ c · b. It saves nothing by itself: a shift alone may be exact, and is never folded. */
  private overBias(x: Factor, bias: Node, b: Factor, depth: number, lookback: number, saved: number): Form[] {
    if (!valuesOf(bias).every((value) => Math.abs(value) <= MAX_FOLDED_BIAS)) return [];
    const shift = this.ops.contract(bias, b.node, depth);
    const rest = this.best(x, shift.known ? b : { ...b, sole: false }, depth, lookback);
    const sum = this.sum([rest, { value: shift, work: workOf(shift) }]);
    return [{ ...sum, work: sum.work + saved + 1 }];
  }

  /** A scale moves out of the sum if it does not vary along it, and else onto the other factor. */
  private overScale(fn: "mul" | "div", x: Factor, scale: Node, b: Factor, depth: number, lookback: number): Form[] {
    const { ops } = this;
    const rank = scale.shape.length - depth;
    if (range(depth).every((i) => !variesAlong(scale, rank + i))) {
      const rest = this.best(x, b, depth, lookback);
      const value = ops.map(fn, this.join(rest), this.withoutAxes(scale, range(rank)));
      // Both steps become the product's epilogue.
      return [{ value, work: rest.work + workOf(value) / POINTWISE_WORK }];
    }
    if (!scale.known || !b.node.known || !valuesOf(scale).every((value) => Math.abs(Math.log2(Math.abs(value))) < 30))
      return [];
    return [this.best(x, { node: ops.map(fn, b.node, scale), sole: false }, depth, lookback)];
  }

  /** Σ (Σ x · w) · b = Σ x · (Σ w · b), where the inner sum takes the axes along which x does not vary. */
  private reassociate(x: Factor, w: Node, b: Node, depth: number, lookback: number): Form[] {
    const { ops } = this;
    const weights = [w, x.node].find(({ known }) => known);
    const rank = b.shape.length - depth;
    const early = range(depth)
      .map((i) => rank + i)
      .filter((axis) => !variesAlong(x.node, axis));
    if (!weights || early.length === 0 || !getOrAdd(this.trained, baseOf(weights), () => looksTrained(weights)))
      return [];
    const late = range(w.shape.length).filter((axis) => !early.includes(axis));
    const spread = ops.view(b, pickAxes(w.shape, range(b.shape.length)));
    const [left, right] = [w, spread].map((factor) => ops.transpose(factor, [...late, ...early]));
    const joined = ops.contract(left, right, early.length);
    const rest = this.best(
      { ...x, node: this.withoutAxes(x.node, late) },
      { node: joined, sole: false },
      late.length - rank,
      lookback,
    );
    return [{ ...rest, work: rest.work + workOf(joined) }];
  }

  /** A sum along a concatenation is the sum over its parts. */
  private overParts(concat: NodeOf<"concat">, a: Factor, b: Factor, depth: number, lookback: number): Form[] {
    const { offset, steps } = mapOf(a.node).coordinates[concat.axis];
    const axis = steps.findIndex((step) => step !== 0);
    const whole =
      offset === 0 &&
      `${steps}` === `${along(steps.length, axis).steps}` &&
      a.node.shape[axis] === concat.shape[concat.axis];
    if (!whole || axis < steps.length - depth) return [];
    const parts = partStarts(concat).map((start, i) => {
      const [x, weights] = [a, b].map(({ node }) =>
        this.ops.slice(node, axis, start, concat.inputs[i].shape[concat.axis]),
      );
      return this.best(this.factor(x, a.sole), { node: weights, sole: false }, depth, lookback);
    });
    return [this.sum(parts)];
  }

  private sum(forms: readonly Form[]): Form {
    const add = (terms: readonly Node[]): Node | undefined =>
      terms.length > 0 ? terms.reduce((a, b) => this.ops.map("add", a, b)) : undefined;
    const terms = forms.flatMap(({ value, bias }) => (bias ? [value, bias] : [value]));
    const [varying, fixed] = [terms.filter(({ known }) => !known), terms.filter(({ known }) => known)];
    const work = total(forms.map((form) => form.work)) + Math.max(0, varying.length - 1) * sizeOf(terms[0].shape);
    const [value, bias] = [add(varying), add(fixed)];
    return value ? { value, bias, work } : { value: bias as Node, work };
  }

  /** `x` over only the `kept` axes. It must not vary along the others. */
  private withoutAxes(x: Node, kept: readonly number[]): Node {
    return this.ops.view(
      x,
      pickAxes(
        kept.map((axis) => x.shape[axis]),
        x.shape.map((_, axis) => kept.indexOf(axis)),
      ),
    );
  }
}
