import { getOrAdd, leastBy, range } from "../../base/lists.ts";
import { rowMajorStrides } from "../../base/tensor.ts";
import type { Rewriter } from "../../graph/copying.ts";
import { along, type IndexMap, identityMap } from "../../graph/index-map.ts";
import {
  baseOf,
  isPointwise,
  mapOf,
  type Node,
  type NodeOf,
  scanOperands,
  trailingAxes,
  variesAlong,
} from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { runsOf } from "../../graph/view-algebra.ts";
import { type CutPoint, Cutter } from "../cutting.ts";
import type { Masks } from "./masks.ts";
import type { Taint } from "./taint.ts";

export interface TickSplitOptions {
  /** Depends on what arrives with the tick. */
  readonly late: Taint;
  /** Depends on older rows of a window. */
  readonly old: Taint;
  /** Nodes to leave in one piece. */
  readonly keptWhole: ReadonlySet<Node>;
  readonly masks?: Masks;
}

/** How much of a tensor waits for the tick. */
const [EARLY, MIXED, LATE] = [0, 1, 2];

/**
 * Rewrites a graph so that as little as possible depends on the tick. Each node is cut into the rows that the tick
 * reaches and those that it does not, and each sum over both kinds into an early partial sum and a late remainder.
 */
export class TickSplitter {
  /** Why each of these nodes keeps work on the tick. */
  readonly reasons = new Map<Node, string>();
  private readonly ops: Ops;
  private readonly options: TickSplitOptions;
  private readonly cutter: Cutter;
  private readonly done = new Map<Node, Node>();
  private readonly rewriter: Rewriter;

  constructor(ops: Ops, options: TickSplitOptions) {
    this.ops = ops;
    this.options = options;
    this.cutter = new Cutter(ops, (before, after) => {
      const rise = this.grade(after) - this.grade(before);
      return rise === 0 ? [] : [rise > 0 ? "before" : "after"];
    });
    this.rewriter = {
      node: (node, inputs) => {
        if (node.op === "view") return this.cutter.narrow(inputs[0], node.map);
        const copy = ops.rebuild(node, inputs);
        if (!options.keptWhole.has(node)) return isPointwise(node) ? this.split(copy) : copy;
        if (options.late.has(copy))
          this.reasons.set(baseOf(copy), "it relates every row to the newest one, with no mask between them");
        return copy;
      },
      scan: (scan, operands) => this.splitScan(scan, operands),
    };
  }

  run(outputs: readonly Node[]): Node[] {
    return this.ops.substitute(outputs, new Map(), this.rewriter);
  }

  private grade(operand: Node): number {
    const base = baseOf(operand);
    if (!this.options.late.has(base)) return EARLY;
    return (base.op === "concat" || base.op === "merge") && base.inputs.some((part) => this.grade(part) < LATE)
      ? MIXED
      : LATE;
  }

  private split(operand: Node): Node {
    const node = baseOf(operand);
    if (!isPointwise(node) || !this.options.late.has(node)) return operand;
    return this.cutter.narrow(
      getOrAdd(this.done, node, () => this.splitPointwise(node)),
      mapOf(operand),
    );
  }

  private splitPointwise(node: Node): Node {
    const { ops, cutter } = this;
    ops.origin = node.origin;
    const unmasked = this.options.masks?.unmask(node);
    if (unmasked) return unmasked;
    const rank = node.shape.length;
    const cutPoints = node.inputs.flatMap((x) => cutter.cutPoints(x));
    const joints = cutPoints.filter(({ axis }) => axis < rank);
    const across = joints.length > 0 ? joints : (this.options.masks?.cutPoints(node) ?? []);
    if (across.length > 0) {
      const { axis, position } = this.bestOf(across, node.inputs);
      const pieces = [cutter.piece(node, axis, 0, position), cutter.piece(node, axis, position, node.shape[axis])];
      return ops.concat(
        pieces.map((piece) => this.split(piece)),
        axis,
      );
    }
    if (node.op === "reduce" || node.op === "contract") {
      const fold = (operands: readonly Node[]): Node => {
        ops.origin = node.origin;
        const depth = operands[0].shape.length - rank;
        return this.split(
          node.op === "reduce"
            ? ops.reduce(node.fn, operands[0], depth)
            : ops.contract(operands[0], operands[1], depth, node.bytes),
        );
      };
      if (cutPoints.length > 0) {
        const { axis, position } = this.bestOf(cutPoints, node.inputs);
        const ranges = [
          [0, position],
          [position, node.inputs[0].shape[axis]],
        ];
        const [a, b] = ranges.map(([start, end]) => fold(node.inputs.map((x) => cutter.slice(x, axis, start, end))));
        return ops.map(node.op === "reduce" ? node.fn : "add", a, b);
      }
      const unmerged = this.unmergeFoldedAxis(node);
      if (unmerged) return fold(node.inputs.map((x) => cutter.narrow(x, unmerged)));
    }
    this.noteOldRows(node);
    return node;
  }

  /** The cut point whose good side leaves the operands earliest. */
  private bestOf(cutPoints: readonly CutPoint[], operands: readonly Node[]): CutPoint {
    return leastBy(cutPoints, ({ axis, position, good }) => {
      const side = (x: Node): Node =>
        good === "before"
          ? this.cutter.slice(x, axis, 0, position)
          : this.cutter.slice(x, axis, position, x.shape[axis]);
      return operands.reduce((sum, x) => sum + (axis < x.shape.length ? this.grade(side(x)) : 0), 0);
    });
  }

  /** Flattening [channels, time] scatters the newest row. A sum over the flat axis can go over the two axes instead. */
  private unmergeFoldedAxis(node: Node): IndexMap | undefined {
    const mixed = node.inputs.find((x) => baseOf(x).op === "merge" && this.grade(x) === MIXED);
    const merge = mixed && (baseOf(mixed) as NodeOf<"merge">);
    if (!merge) return undefined;
    const runs = runsOf(merge.inputs[0].shape, merge.groups);
    const own = runs.findIndex((run) => run.length > 1);
    const axis = mapOf(mixed).coordinates[own].steps.indexOf(1);
    if (axis < node.shape.length || mixed.shape[axis] !== merge.shape[own]) return undefined;
    const shape = mixed.shape.toSpliced(axis, 1, ...runs[own]);
    const strides = rowMajorStrides(runs[own]);
    const coordinates = identityMap(shape).coordinates.toSpliced(axis, strides.length, {
      offset: 0,
      steps: along(shape.length, -1).steps.toSpliced(axis, strides.length, ...strides),
    });
    const map = { shape, coordinates };
    return baseOf(this.ops.view(mixed, map)) === merge ? undefined : map;
  }

  /** A late node that goes over older rows again keeps work on the tick that a stream would otherwise save. */
  private noteOldRows(node: Node): void {
    const { late, old } = this.options;
    const newest = node.inputs.filter((x) => late.has(x));
    const revisits = (x: Node): boolean =>
      !late.has(x) &&
      old.has(x) &&
      range(x.shape.length).some((axis) => variesAlong(x, axis) && !newest.some((y) => variesAlong(y, axis)));
    if (!node.inputs.some(revisits)) return;
    const how = trailingAxes(node).length > 0 ? "multiplies older rows by" : "combines older rows with";
    this.reasons.set(node, `it ${how} a value that depends on the tick`);
  }

  /** The steps before the first late row run early. */
  private splitScan(scan: NodeOf<"scan">, operands: readonly Node[]): Node[] {
    const { ops, cutter } = this;
    const { late } = this.options;
    const { states, sequences, fixed } = scanOperands(scan, operands);
    const isEarlyUpTo = (end: number): boolean => !sequences.some((x) => late.has(cutter.slice(x, 0, 0, end)));
    const ends = sequences
      .flatMap((x) => cutter.cutPoints(x))
      .filter(({ axis }) => axis === 0)
      .map(({ position }) => position);
    const startsLate = [...states, ...fixed].some((x) => late.has(x));
    const cut = startsLate ? 0 : Math.max(0, ...ends.filter(isEarlyUpTo));
    const results = cutter.inSegments(scan, operands, cut > 0 ? [cut] : [], (segment, own) =>
      ops.rescan(segment, own, segment.length === 1 ? this.rewriter : undefined),
    );
    if (cut === 0 && operands.some((x) => late.has(x)))
      for (const result of results)
        this.reasons.set(
          baseOf(result),
          `all ${scan.length} steps of its recurrence follow one that depends on the tick`,
        );
    return results;
  }
}
