import { range } from "../../base/lists.ts";
import { baseOf, isPointwise, mapOf, type Node, topological, variesAlong } from "../../graph/node.ts";
import { runsOf } from "../../graph/view-algebra.ts";
import { Taint } from "./taint.ts";

/** A windowed input, and the axis along which it moves by one row per tick. */
export interface WindowInput {
  readonly input: Node;
  readonly axis: number;
}

/** The axis of each operand that goes with an axis of a node's result, for nodes that treat its rows alike. */
export function operandAxis(node: Node, axis: number): number | undefined {
  if (isPointwise(node) || (node.op === "concat" && node.axis !== axis)) return axis;
  if (node.op === "sort" && axis < node.shape.length - 1) return axis;
  const run = node.op === "merge" ? runsOf(range(node.inputs[0].shape.length), node.groups)[axis] : [];
  return run.length === 1 ? run[0] : undefined;
}

/** The one coordinate of a view's base that `axis` moves, if it moves it row for row. */
export function coordinateFollowing(operand: Node, axis: number): number | undefined {
  const { coordinates } = mapOf(operand);
  const moved = range(coordinates.length).filter((own) => coordinates[own].steps[axis] !== 0);
  return moved.length === 1 && coordinates[moved[0]].steps[axis] === 1 ? moved[0] : undefined;
}

/** A node *slides* along an axis if at the next tick each of its rows there is what the row after it is now. */
export class Sliding {
  /** Depends on a window. */
  readonly windowed: Taint;
  /** May change with every tick. */
  private readonly ticking: Taint;
  private readonly axes = new Map<Node, number | undefined>();

  constructor(windows: readonly WindowInput[], otherTickInputs: readonly Node[]) {
    this.windowed = new Taint(windows.map(({ input }) => input));
    this.ticking = new Taint([...windows.map(({ input }) => input), ...otherTickInputs]);
    for (const { input, axis } of windows) this.axes.set(input, input.shape[axis] > 1 ? axis : undefined);
  }

  axisOf(node: Node): number | undefined {
    for (const fresh of topological([node], (other) => other.known || this.axes.has(other)))
      this.axes.set(
        fresh,
        this.windowed.has(fresh) ? range(fresh.shape.length).find((axis) => this.slides(fresh, axis)) : undefined,
      );
    return this.axes.get(node);
  }

  /** Whether a view, or any node, of which the base is already judged slides along `axis`. */
  follows(operand: Node, axis: number): boolean {
    const time = this.axisOf(baseOf(operand));
    return time !== undefined && coordinateFollowing(operand, axis) === time;
  }

  isSteady(node: Node): boolean {
    return !this.ticking.has(node);
  }

  private slides(node: Node, axis: number): boolean {
    const own = node.op === "view" ? undefined : operandAxis(node, axis);
    return (
      own !== undefined && node.inputs.every((x) => (this.isSteady(x) ? !variesAlong(x, own) : this.follows(x, own)))
    );
  }

  /** For a node that reads old rows which slide, and does not slide itself: why not. */
  obstacle(node: Node): string | undefined {
    const operand = node.inputs.find((x) =>
      range(x.shape.length).some((axis) => x.shape[axis] > 1 && this.timeStep(x, axis) !== 0),
    );
    if (node.op === "view" || node.op === "concat" || !operand || this.axisOf(node) !== undefined) return undefined;
    if (node.op === "scan") return "it carries a state from the start of the window";
    const axis = range(node.shape.length).find((own) => this.timeStep(operand, own) !== 0);
    if (axis === undefined && node.inputs.some(({ known }) => known))
      return "it weighs each row by its position in the window";
    if (axis === undefined || !isPointwise(node)) return "it sums up or regroups the window's rows";
    if (this.timeStep(operand, axis) !== 1) return "it takes rows at a stride, so they change places at each tick";
    if (node.inputs.some((x) => this.isSteady(x) && variesAlong(x, axis)))
      return "it depends on a row's position in the window";
    return "it combines each row with a value that changes at every tick";
  }

  private timeStep(operand: Node, axis: number): number {
    return mapOf(operand).coordinates[this.axisOf(baseOf(operand)) ?? -1]?.steps[axis] ?? 0;
  }
}
