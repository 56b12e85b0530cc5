// Separates the padded rows at a window's edges from the rows that slide.
import type { Rewriter } from "../../graph/copying.ts";
import { baseOf, isPointwise, mapOf, type Node, scanOperands, variesAlong } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { type CutPoint, Cutter } from "../cutting.ts";
import { coordinateFollowing, operandAxis, type Sliding } from "./sliding.ts";

/**
 * Separates the rows at a window's edges, which padding makes different from the others, so that those between slide.
 * Likewise it separates the first steps of a recurrence, so that the remaining ones all look alike.
 */
export function separateEdges(outputs: readonly Node[], sliding: Sliding, ops: Ops): Node[] {
  const slides = (x: Node, axis: number): boolean => x.shape[axis] > 1 && sliding.follows(x, axis);
  /** Row by row, a function of a scan's rows. */
  const recurs = (x: Node, axis: number, lookback = 4): boolean => {
    const base = baseOf(x);
    const time = coordinateFollowing(x, axis);
    if (time === undefined || lookback === 0 || !variesAlong(x, axis) || !sliding.windowed.has(x)) return false;
    const own = operandAxis(base, time);
    return base.op === "result"
      ? time === 0
      : own !== undefined && base.inputs.some((operand) => recurs(operand, own, lookback - 1));
  };
  const cutter = new Cutter(ops, (before, after, axis) => [
    ...(slides(before, axis) ? (["before"] as const) : []),
    ...(slides(after, axis) || recurs(after, axis) ? (["after"] as const) : []),
  ]);

  /** The cuts around the rows of an axis that are clear of all cut points. */
  const interior = (cutPoints: readonly CutPoint[], axis: number, extent: number): [start: number, end: number] => {
    const positions = (side: CutPoint["good"]): number[] =>
      cutPoints.filter((cutPoint) => cutPoint.axis === axis && cutPoint.good === side).map(({ position }) => position);
    return [Math.max(0, ...positions("after")), Math.min(extent, ...positions("before"))];
  };

  const separate = (node: Node): Node => {
    const cutPoints = node.inputs.flatMap((x) => cutter.cutPoints(x));
    for (const [axis, extent] of node.shape.entries()) {
      const [start, end] = interior(cutPoints, axis, extent);
      if (end - start === extent || end - start < 2) continue;
      const middle = cutter.piece(node, axis, start, end);
      if (!slides(middle, axis) && !(start > 0 && recurs(middle, axis))) continue;
      const edge = (from: number, to: number): Node[] => (from < to ? [cutter.piece(node, axis, from, to)] : []);
      return ops.concat([...edge(0, start), middle, ...edge(end, extent)], axis);
    }
    return node;
  };

  const rewriter: Rewriter = {
    node(node, inputs) {
      if (node.op === "view") return cutter.narrow(inputs[0], node.map);
      const copy = ops.rebuild(node, inputs);
      return isPointwise(node) && isPointwise(baseOf(copy)) && sliding.windowed.has(copy)
        ? ops.view(separate(baseOf(copy)), mapOf(copy))
        : copy;
    },
    scan(scan, operands) {
      const [start] = interior(
        scanOperands(scan, operands).sequences.flatMap((x) => cutter.cutPoints(x)),
        0,
        scan.length,
      );
      return cutter.inSegments(scan, operands, start > 0 ? [start] : [], (segment, own) => ops.rescan(segment, own));
    },
  };
  return ops.substitute(outputs, new Map(), rewriter);
}
