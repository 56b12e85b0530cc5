// Exporters spell logsigmoid as Log(Sigmoid(x)), and so on. Computed that way, the value in between underflows or
// overflows where the result is an ordinary number. So a logarithm is taken apart along what computes its operand.
import { range } from "../../../base/lists.ts";
import { isFloat } from "../../../base/tensor.ts";
import type { Elementwise } from "../../../graph/elementwise.ts";
import { baseOf, mapOf, type Node, type NodeOf } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { peekScalar } from "../static-values.ts";

/** How many operations are looked through. */
const MAX_DEPTH = 16;

/** The logarithm of a sum of exponentials along `axes`, which stay with extent 1. */
export function logSumExp(ops: Ops, x: Node, axes: readonly number[]): Node {
  const greatest = ops.reduceAxes("max", x, axes, true);
  // Subtracting an infinite maximum would give NaN.
  const shift = ops.where(ops.apply("lt", ops.apply("abs", greatest), Infinity), greatest, 0);
  return ops.add(ops.apply("log", ops.reduceAxes("add", ops.apply("exp", ops.sub(x, shift)), axes, true)), shift);
}

/** Each rule gives a logarithm that needs no exponential to be stored, or undefined if there is none to avoid. */
class Logarithms {
  private readonly ops: Ops;
  private readonly found = new Map<Node, Node | undefined>();
  private depth = 0;

  constructor(ops: Ops) {
    this.ops = ops;
  }

  of(x: Node): Node {
    return this.stable(x) ?? this.ops.apply("log", x);
  }

  private stable(x: Node): Node | undefined {
    if (!isFloat(x.dtype) || this.depth === MAX_DEPTH) return undefined;
    this.depth++;
    if (!this.found.has(x)) this.found.set(x, x.op === "map" ? this.ofMap(x) : this.ofOther(x));
    this.depth--;
    return this.found.get(x);
  }

  private ofOther(x: Node): Node | undefined {
    const { ops } = this;
    const [first, ...others] = x.inputs;
    if (x.op === "reduce") return x.fn === "add" ? this.ofSum(x) : undefined;
    if (x.op === "concat") {
      if (!x.inputs.every((part) => this.stable(part))) return undefined;
      return ops.concat(
        x.inputs.map((part) => this.of(part)),
        x.axis,
      );
    }
    if (x.op !== "view" && x.op !== "merge" && x.op !== "gather") return undefined;
    const inner = this.stable(first);
    if (!inner) return undefined;
    if (x.op === "gather") return ops.gather(inner, others[0]);
    return x.op === "view" ? ops.view(inner, x.map) : ops.merge(inner, x.groups);
  }

  private ofMap(x: NodeOf<"map">): Node | undefined {
    const { ops } = this;
    const [a, b] = x.inputs;
    switch (x.fn) {
      case "exp":
        return a;
      case "sigmoid":
        return this.logSigmoid(a);
      case "cosh":
        return ops.sub(this.logAddExp(a, ops.apply("neg", a)), Math.LN2);
      case "cast": {
        const inner = this.stable(a);
        return inner && ops.cast(inner, x.dtype);
      }
      case "add":
        return this.ofAddition(a, b) ?? this.ofAddition(b, a);
      case "sub":
        return this.scalar(a) === 1 ? this.ofComplement(b) : undefined;
      case "mul":
      case "div": {
        const isPositive = (factor: Node): boolean => Boolean(this.stable(factor)) || (this.scalar(factor) ?? 0) > 0;
        if (!x.inputs.some((factor) => this.stable(factor)) || !x.inputs.every(isPositive)) return undefined;
        return ops.apply(x.fn === "mul" ? "add" : "sub", this.of(a), this.of(b));
      }
      default:
        return undefined;
    }
  }

  private ofAddition(a: Node, b: Node): Node | undefined {
    const right = this.stable(b);
    if (this.scalar(a) === 1) {
      const [negated] = this.operands(b, "neg");
      return negated ? this.ofComplement(negated) : right && this.ops.apply("softplus", right);
    }
    const left = this.stable(a);
    return left && right && this.logAddExp(left, right);
  }

  /** Of 1 - x. */
  private ofComplement(x: Node): Node | undefined {
    const { ops } = this;
    const [logit] = this.operands(x, "sigmoid");
    if (logit) return this.logSigmoid(ops.apply("neg", logit));
    const [a, b] = this.operands(x, "mul");
    const [squashed] = a && a === b ? this.operands(a, "tanh") : [];
    // 1 - tanh² is 1 / cosh².
    return squashed && ops.mul(this.of(ops.apply("cosh", squashed)), -2);
  }

  private ofSum(sum: NodeOf<"reduce">): Node | undefined {
    const { ops } = this;
    const terms = this.stable(sum.inputs[0]);
    if (!terms) return undefined;
    // A softmax has subtracted the greatest term already.
    const [values, shift] = this.operands(terms, "sub");
    const greatest = shift && baseOf(shift);
    if (greatest?.op === "reduce" && greatest.fn === "max" && greatest.inputs[0] === values)
      return ops.apply("log", sum);
    return ops.reshape(logSumExp(ops, terms, range(terms.shape.length).slice(sum.shape.length)), sum.shape);
  }

  private logSigmoid(x: Node): Node {
    const { ops } = this;
    return ops.apply("neg", ops.apply("softplus", ops.apply("neg", x)));
  }

  private logAddExp(a: Node, b: Node): Node {
    const last = a.shape.length;
    return this.ops.at(logSumExp(this.ops, this.ops.stack([a, b], last), [last]), last, 0);
  }

  /** If `x` is `fn` of something, seen through any view. */
  private operands(x: Node, fn: Elementwise): (Node | undefined)[] {
    const base = baseOf(x);
    return base.op === "map" && base.fn === fn ? base.inputs.map((input) => this.ops.view(input, mapOf(x))) : [];
  }

  private scalar(x: Node): number | undefined {
    return peekScalar(this.ops, baseOf(x));
  }
}

export const logarithm = (ops: Ops, x: Node): Node => new Logarithms(ops).of(x);
