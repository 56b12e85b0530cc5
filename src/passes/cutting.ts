// Splits computations along an axis, at the boundaries of concatenations.
import { range } from "../base/lists.ts";
import { sizeOf } from "../base/tensor.ts";
import { boxMap, contains, image, reach, wholeBox, within } from "../graph/index-map.ts";
import { baseOf, mapOf, type Node, type NodeOf, scanOperands } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { type Fetch, partOf } from "../graph/parts.ts";
import { partStarts, runsOf } from "../graph/view-algebra.ts";

/** A place to cut an axis so that the `good` side reads nothing from the other side of some concatenation's boundary. */
export interface CutPoint {
  readonly axis: number;
  readonly position: number;
  readonly good: "before" | "after";
}

/** The good sides of the boundary between two neighbouring parts. */
export type SideRule = (before: Node, after: Node, axis: number) => CutPoint["good"][];

/**
 * Cuts computations apart where their operands are joined. A tensor that is partly one thing and partly another is a
 * concatenation; cutting each reader at the boundaries carries that division through a graph, by the axis rules alone.
 */
export class Cutter {
  private readonly ops: Ops;
  private readonly sideRule: SideRule;

  constructor(ops: Ops, sideRule: SideRule) {
    this.ops = ops;
    this.sideRule = sideRule;
  }

  /** A view that depends on no part of a concatenation that it does not read. */
  readonly narrow: Fetch = (operand, map) => {
    const view = this.ops.view(operand, map);
    const base = baseOf(view);
    const box = image(mapOf(view));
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

  /** An operand's cut points, on its own axes. */
  cutPoints(operand: Node): CutPoint[] {
    const map = mapOf(operand);
    return this.ownCutPoints(baseOf(operand)).flatMap(({ axis, position, good }) => {
      // With the coordinate mirrored for a good side that comes after, the good indices are those below `limit`.
      const sign = good === "before" ? 1 : -1;
      const steps = map.coordinates[axis].steps.map((step) => sign * step);
      const limit = good === "before" ? position : 1 - position;
      return range(steps.length).flatMap((own): CutPoint[] => {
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

  private ownCutPoints(node: Node): CutPoint[] {
    if (node.op === "merge") {
      const [operand] = node.inputs;
      const runs = runsOf(range(operand.shape.length), node.groups);
      return this.cutPoints(operand).flatMap((cutPoint) => {
        const axis = runs.findIndex(([first]) => first === cutPoint.axis);
        return axis < 0
          ? []
          : [
              {
                ...cutPoint,
                axis,
                position: cutPoint.position * sizeOf(runs[axis].slice(1).map((i) => operand.shape[i])),
              },
            ];
      });
    }
    if (node.op !== "concat") return [];
    const { axis, inputs } = node;
    return partStarts(node).flatMap((start, i) => [
      ...(i > 0 ? this.sideRule(inputs[i - 1], inputs[i], axis) : []).map((good) => ({ axis, position: start, good })),
      ...this.cutPoints(inputs[i]).map((cutPoint) =>
        cutPoint.axis === axis ? { ...cutPoint, position: start + cutPoint.position } : cutPoint,
      ),
    ]);
  }

  /** Runs a scan in segments that end at `cuts`, each from the states that the last one left. `run` builds a segment. */
  inSegments(
    scan: NodeOf<"scan">,
    operands: readonly Node[],
    cuts: readonly number[],
    run: (segment: NodeOf<"scan">, operands: Node[]) => readonly Node[],
    fetch?: Fetch,
  ): Node[] {
    const { states: initial, sequences, fixed } = scanOperands(scan, operands);
    const segments: (readonly Node[])[] = [];
    for (const [i, end] of [...cuts, scan.length].entries()) {
      const start = cuts[i - 1] ?? 0;
      const states = segments.at(-1)?.slice(0, scan.states) ?? initial;
      segments.push(
        run({ ...scan, length: end - start }, [
          ...states,
          ...sequences.map((x) => this.slice(x, 0, start, end, fetch)),
          ...fixed,
        ]),
      );
    }
    return segments[segments.length - 1].map((last, index) =>
      index < scan.states
        ? last
        : this.ops.concat(
            segments.map((results) => results[index]),
            0,
          ),
    );
  }
}
