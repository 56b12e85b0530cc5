import { range } from "../../base/lists.ts";
import { isFloat } from "../../base/tensor.ts";
import { pickAxes } from "../../graph/index-map.ts";
import { evaluate } from "../../graph/interpreter.ts";
import { baseOf, mapOf, type Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { CutPoint } from "../cutting.ts";
import type { Taint } from "./taint.ts";

/** Masks that swallow any score added to them, and those that only make its exponential zero. */
const [ABSORBING, VANISHING] = [-1e15, -1e4];
const LOOKBACK = 5;

/** A node in which an early operand may hide a late one. Where it does, the node is `shown`, or else zero. */
interface Masking {
  readonly mask: Node;
  readonly hides: (value: number) => boolean;
  readonly hidden: Node;
  readonly shown?: Node;
}

/**
 * Sees that a constant mask hides the newest row from the older ones. A select is exact. "Zero times anything is zero"
 * is not, for NaN, so each such step leaves a *guard*: a number that is zero if the step was right for this tick.
 */
export class Masks {
  readonly guards = new Set<Node>();
  private readonly ops: Ops;
  private readonly late: Taint;

  constructor(ops: Ops, late: Taint) {
    this.ops = ops;
    this.late = late;
  }

  /** What a late node comes to if its mask hides the late operand. */
  unmask(node: Node): Node | undefined {
    const { ops } = this;
    const masking = this.maskingOf(node);
    if (!masking) return undefined;
    const { mask, hides, hidden, shown } = masking;
    if (shown) {
      if (!this.all(mask, hides)) return undefined;
      if (node.inputs.length === 2) this.guard(ops.cast(ops.not(ops.map("eq", node, mask)), node.dtype));
      return shown;
    }
    if (!this.vanishes(mask, LOOKBACK)) return undefined;
    if (!mask.known) this.guard(ops.map("abs", mask));
    this.guard(ops.mul(hidden, 0));
    return ops.full(node.dtype, node.shape, 0);
  }

  /** Where a constant mask stops hiding the late operand, along each axis of the node on which it begins by hiding it. */
  cutPoints(node: Node): CutPoint[] {
    const masking = this.maskingOf(node);
    if (!masking?.mask.known) return [];
    return node.shape.flatMap((extent, axis): CutPoint[] => {
      const position = range(extent).findIndex(
        (i) => !this.all(this.ops.slice(masking.mask, axis, i, 1), masking.hides),
      );
      return position > 0 ? [{ axis, position, good: "before" }] : [];
    });
  }

  private maskingOf(node: Node): Masking | undefined {
    const fn = node.op === "map" ? node.fn : node.op;
    const [early, hidden] = [false, true].map((late) =>
      node.inputs.slice(fn === "select" ? 1 : 0).find((x) => this.late.has(x) === late),
    );
    if (!early || !hidden) return undefined;
    if (fn === "select")
      return {
        mask: node.inputs[0],
        hides: (value) => value === Number(early === node.inputs[1]),
        hidden,
        shown: early,
      };
    if (!isFloat(node.dtype)) return undefined;
    if (fn === "add") return { mask: early, hides: (value) => value <= ABSORBING, hidden, shown: early };
    return fn === "mul" || fn === "contract" ? { mask: early, hides: (value) => value === 0, hidden } : undefined;
  }

  private guard(terms: Node): void {
    const distinct = this.ops.withoutBroadcast(terms);
    this.guards.add(this.ops.cast(this.ops.reduce("add", distinct, distinct.shape.length), "float32"));
  }

  private all(x: Node, test: (value: number) => boolean): boolean {
    const holds = (part: Node): boolean => (evaluate(part).data as Float32Array).every(test);
    // One element rules out nearly all weights, without a copy of them.
    return (
      x.known &&
      holds(
        this.ops.view(
          x,
          pickAxes(
            [],
            x.shape.map(() => -1),
          ),
        ),
      ) &&
      holds(this.ops.withoutBroadcast(x))
    );
  }

  /** The operands of `x`, if it is `fn` of them. */
  private operandsOf(x: Node, fn: string, lookback: number): Node[] {
    const base = baseOf(x);
    return lookback > 0 && base.op === "map" && base.fn === fn
      ? base.inputs.map((operand) => this.ops.view(operand, mapOf(x)))
      : [];
  }

  /** Probably zero. */
  private vanishes(x: Node, lookback: number): boolean {
    const factors = [...this.operandsOf(x, "mul", lookback), ...this.operandsOf(x, "div", lookback).slice(0, 1)];
    return (
      this.all(x, (value) => value === 0) ||
      factors.some((factor) => this.vanishes(factor, lookback - 1)) ||
      this.operandsOf(x, "exp", lookback).some((exponent) => this.isDeep(exponent, lookback - 1))
    );
  }

  /** Probably far below zero. */
  private isDeep(x: Node, lookback: number): boolean {
    const terms = [...this.operandsOf(x, "add", lookback), ...this.operandsOf(x, "sub", lookback).slice(0, 1)];
    return this.all(x, (value) => value <= VANISHING) || terms.some((term) => this.isDeep(term, lookback - 1));
  }
}

/** Early guards are summed first, so that the late work adds only one of them. */
export const sumOfGuards = (guards: readonly Node[], late: Taint, ops: Ops): Node | undefined =>
  guards
    .toSorted((a, b) => Number(late.has(a)) - Number(late.has(b)))
    .reduce<Node | undefined>((sum, x) => (sum ? ops.add(sum, x) : x), undefined);
