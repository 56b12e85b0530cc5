import { range } from "../base/lists.ts";
import { sizeOf } from "../base/tensor.ts";
import { boxMap, contains, image, reach, wholeBox, within } from "../graph/index-map.ts";
import { baseOf, mapOf, type Node, type NodeOf, scanOperands } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { type Fetch, partOf } from "../graph/parts.ts";
import { partStarts, runsOf } from "../graph/view-algebra.ts";

/** A place to cut an axis so that the `good` side reads nothing from the other side of some concatenation's joint. */
export interface Seam {
  readonly axis: number;
  readonly position: number;
  readonly good: "before" | "after";
}

/** The good sides of the joint between two neighbouring parts. */
export type Judge = (before: Node, after: Node, axis: number) => Seam["good"][];

/**
 * Cuts computations apart where their operands are joined. A tensor that is partly one thing and partly another is a
 * concatenation; cutting each reader at the joints carries that division through a graph, by the axis rules alone.
 */
export class Cutter {
  private readonly ops: Ops;
  private readonly judge: Judge;

  constructor(ops: Ops, judge: Judge) {
    this.ops = ops;
    this.judge = judge;
  }

  /** A view that depends on no part of a concatenation that it does not read. */
  readonly narrow: Fetch = (operand, map) => {
    const view = this.ops.view(operand, map);
    const [base, box] = [baseOf(view), image(mapOf(view))];
    if ((base.op !== "concat" && base.op !== "merge") || contains(box, wholeBox(base.shape))) return view;
    const origin = this.ops.origin;
    const part = partOf(base, box, this.ops, this.narrow);
    this.ops.origin = origin;
    return this.ops.view(part, within(mapOf(view), box));
  };

  slice(x: Node, axis: number, start: number, end: number, fetch = this.narrow): Node {
    return fetch(x, boxMap(wholeBox(x.shape).with(axis, [start, end])));
  }

  /** Computes only a range of one axis of a node. */
  piece(node: Node, axis: number, start: number, end: number): Node {
    return partOf(node, wholeBox(node.shape).with(axis, [start, end]), this.ops, this.narrow);
  }

  /** An operand's seams, on its own axes. */
  seams(operand: Node): Seam[] {
    const map = mapOf(operand);
    return this.ownSeams(baseOf(operand)).flatMap(({ axis, position, good }) => {
      // With the coordinate mirrored for a good side that comes after, the good indices are those below `limit`.
      const sign = good === "before" ? 1 : -1;
      const steps = map.coordinates[axis].steps.map((step) => sign * step);
      const limit = good === "before" ? position : 1 - position;
      return range(steps.length).flatMap((own): Seam[] => {
        const [, end] = reach(
          { offset: sign * map.coordinates[axis].offset, steps: steps.with(own, 0) },
          wholeBox(map.shape),
        );
        const bound = (limit - end) / steps[own];
        const cut = steps[own] > 0 ? Math.floor(bound) + 1 : Math.ceil(bound);
        return cut > 0 && cut < map.shape[own]
          ? [{ axis: own, position: cut, good: steps[own] > 0 ? "before" : "after" }]
          : [];
      });
    });
  }

  private ownSeams(node: Node): Seam[] {
    if (node.op === "merge") {
      const [operand] = node.inputs;
      const runs = runsOf(range(operand.shape.length), node.groups);
      return this.seams(operand).flatMap((seam) => {
        const axis = runs.findIndex(([first]) => first === seam.axis);
        return axis < 0
          ? []
          : [{ ...seam, axis, position: seam.position * sizeOf(runs[axis].slice(1).map((i) => operand.shape[i])) }];
      });
    }
    if (node.op !== "concat") return [];
    const { axis, inputs } = node;
    return partStarts(node).flatMap((start, i) => [
      ...(i > 0 ? this.judge(inputs[i - 1], inputs[i], axis) : []).map((good) => ({ axis, position: start, good })),
      ...this.seams(inputs[i]).map((seam) =>
        seam.axis === axis ? { ...seam, position: start + seam.position } : seam,
      ),
    ]);
  }

  /** Runs a scan in stretches that end at `cuts`, each from the states that the last one left. `run` builds a stretch. */
  inStretches(
    scan: NodeOf<"scan">,
    operands: readonly Node[],
    cuts: readonly number[],
    run: (stretch: NodeOf<"scan">, operands: Node[]) => readonly Node[],
    fetch?: Fetch,
  ): Node[] {
    const { states: initial, sequences, fixed } = scanOperands(scan, operands);
    const stretches: (readonly Node[])[] = [];
    for (const [i, end] of [...cuts, scan.length].entries()) {
      const start = cuts[i - 1] ?? 0;
      const states = stretches.at(-1)?.slice(0, scan.states) ?? initial;
      stretches.push(
        run({ ...scan, length: end - start }, [
          ...states,
          ...sequences.map((x) => this.slice(x, 0, start, end, fetch)),
          ...fixed,
        ]),
      );
    }
    return stretches[stretches.length - 1].map((last, index) =>
      index < scan.states
        ? last
        : this.ops.concat(
            stretches.map((results) => results[index]),
            0,
          ),
    );
  }
}
