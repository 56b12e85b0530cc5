import { PretickError } from "../base/errors.ts";
import { range, unique } from "../base/lists.ts";
import {
  type DType,
  formatShape,
  isFloat,
  rowMajorStrides,
  type Shape,
  sizeOf,
  tensorOf,
  zeros,
} from "../base/tensor.ts";
import { Builder } from "./builder.ts";
import { type Arithmetic, identityOf, type Reducer } from "./elementwise.ts";
import { type Affine, along, identityMap, pickAxes } from "./index-map.ts";
import { type Node, type Ranks, variesAlong } from "./node.ts";

/** A number stands for a literal of the other operands' type. */
export type Operand = Node | number;

/** NumPy-style operations, each a few primitives. Axes count from 0 and are never negative. */
export class Ops extends Builder {
  /** Applies `fn` with NumPy's broadcasting. */
  apply(fn: Arithmetic, ...operands: Operand[]): Node {
    return this.map(fn, ...this.broadcastAll(this.nodes(operands)));
  }

  reverse(x: Node, axis: number): Node {
    return this.slice(x, axis, x.shape[axis] - 1, x.shape[axis], -1);
  }

  add(a: Operand, b: Operand): Node {
    return this.apply("add", a, b);
  }

  sub(a: Operand, b: Operand): Node {
    return this.apply("sub", a, b);
  }

  mul(a: Operand, b: Operand): Node {
    return this.apply("mul", a, b);
  }

  div(a: Operand, b: Operand): Node {
    return this.apply("div", a, b);
  }

  square(x: Node): Node {
    return this.mul(x, x);
  }

  not(condition: Node): Node {
    return this.apply("xor", condition, 1);
  }

  where(condition: Node, whenTrue: Operand, whenFalse: Operand): Node {
    const [c, a, b] = this.broadcastAll([condition, ...this.nodes([whenTrue, whenFalse])]);
    return this.select(c, a, b);
  }

  /** 0, 1, 2, ... along one axis of `shape`. */
  iota(dtype: DType, shape: Shape, axis: number): Node {
    return this.view(this.literal(tensorOf(dtype, [shape[axis]], range(shape[axis]))), pickAxes(shape, [axis]));
  }

  broadcast(x: Node, shape: Shape): Node {
    const added = shape.length - x.shape.length;
    if (added < 0 || x.shape.some((extent, axis) => extent !== 1 && extent !== shape[added + axis]))
      throw new PretickError(`cannot broadcast ${formatShape(x.shape)} to ${formatShape(shape)}`);
    return this.view(
      x,
      pickAxes(
        shape,
        x.shape.map((extent, axis) => (extent === 1 ? -1 : added + axis)),
      ),
    );
  }

  /** `x` with extent 1 along each axis on which it only repeats. */
  withoutBroadcast(x: Node): Node {
    return this.view(x, identityMap(x.shape.map((extent, axis) => (variesAlong(x, axis) ? extent : 1))));
  }

  broadcastAll(operands: readonly Node[]): Node[] {
    const shape = broadcastShape(operands.map((operand) => operand.shape));
    return operands.map((operand) => this.broadcast(operand, shape));
  }

  /** Axis `k` of the result is axis `order[k]` of `x`. */
  transpose(x: Node, order: readonly number[]): Node {
    const positions = x.shape.map((_, axis) => order.indexOf(axis));
    if (order.length !== positions.length || positions.includes(-1))
      throw new PretickError(`${formatShape(order)} is not an order of the axes of ${formatShape(x.shape)}`);
    return this.view(
      x,
      pickAxes(
        order.map((axis) => x.shape[axis]),
        positions,
      ),
    );
  }

  moveAxis(x: Node, from: number, to: number): Node {
    return this.transpose(x, range(x.shape.length).toSpliced(from, 1).toSpliced(to, 0, from));
  }

  /** `count` elements along `axis`, from `start`, `step` apart. */
  slice(x: Node, axis: number, start: number, count: number, step = 1): Node {
    const inside = (index: number): boolean => index >= 0 && index < x.shape[axis];
    if (count < 0 || (count > 0 && !(inside(start) && inside(start + (count - 1) * step))))
      throw new PretickError(
        `${count} elements from index ${start} do not fit in axis ${axis} of ${formatShape(x.shape)}`,
      );
    const coordinates = identityMap(x.shape).coordinates.with(axis, along(x.shape.length, axis, step, start));
    return this.view(x, { shape: x.shape.with(axis, count), coordinates });
  }

  /** One index of `axis`, which is dropped. */
  at(x: Node, axis: number, index: number): Node {
    return this.reshape(this.slice(x, axis, index, 1), x.shape.toSpliced(axis, 1));
  }

  stack(parts: readonly Node[], axis: number): Node {
    return this.concat(
      parts.map((part) => this.reshape(part, part.shape.toSpliced(axis, 0, 1))),
      axis,
    );
  }

  reshape(x: Node, shape: Shape): Node {
    if (sizeOf(shape) !== sizeOf(x.shape))
      throw new PretickError(`cannot reshape ${formatShape(x.shape)} to ${formatShape(shape)}`);
    if (shape.includes(0)) return this.literal(zeros(x.dtype, shape));
    // Merge the shortest runs of axes whose sizes agree on both sides, then split each.
    const source = this.squeeze(x);
    const groups: number[] = [];
    const coordinates: Affine[] = [];
    for (let from = 0, to = 0; from < source.shape.length; ) {
      const [firstFrom, firstTo] = [from, to];
      let have = source.shape[from++];
      let want = 1;
      while (have !== want)
        if (have < want) have *= source.shape[from++];
        else want *= shape[to++];
      const strides = rowMajorStrides(shape.slice(firstTo, to));
      groups.push(from - firstFrom);
      coordinates.push({ offset: 0, steps: shape.map((_, axis) => strides[axis - firstTo] ?? 0) });
    }
    return this.view(this.merge(source, groups), { shape, coordinates });
  }

  /** Surrounds `axis` with copies of the scalar `fill`. */
  pad(x: Node, axis: number, before: number, after: number, fill: Operand): Node {
    const [, value] = this.nodes([x, fill]);
    const margin = (count: number): Node => this.broadcast(value, x.shape.with(axis, count));
    return this.concat([margin(before), x, margin(after)], axis);
  }

  /** With `keep`, the folded axes stay, with extent 1. */
  reduceAxes(fn: Reducer, x: Node, axes: readonly number[], keep = false): Node {
    const others = range(x.shape.length).filter((axis) => !axes.includes(axis));
    const folded = this.reduce(fn, this.transpose(x, [...others, ...axes.toSorted((a, b) => a - b)]), axes.length);
    return keep
      ? this.reshape(
          folded,
          x.shape.map((extent, axis) => (axes.includes(axis) ? 1 : extent)),
        )
      : folded;
  }

  mean(x: Node, axes: readonly number[], keep = false): Node {
    return this.div(this.reduceAxes("add", x, axes, keep), sizeOf(axes.map((axis) => x.shape[axis])));
  }

  softmax(x: Node, axes: readonly number[]): Node {
    const weights = this.apply("exp", this.sub(x, this.reduceAxes("max", x, axes, true)));
    // The sum is at least 1, so its reciprocal is safe.
    return this.mul(weights, this.div(1, this.reduceAxes("add", weights, axes, true)));
  }

  /** A running `fn` along `axis`, each element included in its own result. */
  cumulative(fn: Reducer, x: Node, axis: number): Node {
    const start = this.full(x.dtype, x.shape.toSpliced(axis, 1), identityOf(fn, x.dtype));
    const { rows } = this.scan(x.shape[axis], [start], [this.moveAxis(x, axis, 0)], ({ states, rows }) => {
      const next = [this.map(fn, states[0], rows[0])];
      return { states: next, rows: next };
    });
    return this.moveAxis(rows[0], 0, axis);
  }

  /** The positions along `axis` of the elements at these ranks. */
  argsort(x: Node, axis: number, ranks: Ranks): Node {
    const last = x.shape.length - 1;
    return this.moveAxis(this.sort(this.moveAxis(x, axis, last), ranks), last, axis);
  }

  /** Joins `axis` with the next one: pieces that start `step` apart are added where they overlap. */
  overlapAdd(x: Node, axis: number, step: number): Node {
    const [count, length] = x.shape.slice(axis);
    const laps = Math.ceil(length / step);
    const padded = this.pad(x, axis + 1, 0, laps * step - length, 0);
    const added = this.sumAntidiagonals(this.reshape(padded, x.shape.toSpliced(axis + 1, 1, laps, step)), axis);
    const joined = this.reshape(added, added.shape.toSpliced(axis, 2, added.shape[axis] * step));
    return this.slice(joined, axis, 0, (count - 1) * step + length);
  }

  /** Einstein summation, with one label per axis. An extent of 1 broadcasts; a label used twice takes a diagonal. */
  einsum<Label>(
    a: Node,
    aLabels: readonly Label[],
    b: Node,
    bLabels: readonly Label[],
    result: readonly Label[],
  ): Node {
    const labels = [...aLabels, ...bLabels];
    const extents = [...a.shape, ...b.shape];
    const space = unique([...result, ...labels]);
    const shape = space.map((label) => extents.find((extent, i) => labels[i] === label && extent !== 1) ?? 1);
    if (extents.some((extent, i) => extent !== 1 && extent !== shape[space.indexOf(labels[i])]))
      throw new PretickError(`cannot multiply ${formatShape(a.shape)} by ${formatShape(b.shape)}`);
    const spread = (x: Node, own: readonly Label[]): Node =>
      this.view(
        x,
        pickAxes(
          shape,
          own.map((label, axis) => (x.shape[axis] === 1 ? -1 : space.indexOf(label))),
        ),
      );
    return this.contract(spread(a, aLabels), spread(b, bLabels), space.length - result.length);
  }

  /** NumPy's `matmul`. */
  matmul(a: Node, b: Node): Node {
    if (a.shape.length === 0 || b.shape.length === 0 || a.shape.at(-1) !== (b.shape.at(-2) ?? b.shape[0]))
      throw new PretickError(`cannot multiply ${formatShape(a.shape)} by ${formatShape(b.shape)}`);
    const batch = range(Math.max(a.shape.length, b.shape.length, 2) - 2).map(String);
    const [rows, columns] = [a.shape.length > 1 ? ["row"] : [], b.shape.length > 1 ? ["column"] : []];
    const aLabels = [...batch, ...rows, "depth"].slice(-a.shape.length);
    const bLabels = [...batch, "depth", ...columns].slice(-b.shape.length);
    return this.einsum(a, aLabels, b, bLabels, [...batch, ...rows, ...columns]);
  }

  /** `y[u] = Σ x[u - k, k]` over `axis` and the next one. The shorter of the two is summed. */
  private sumAntidiagonals(given: Node, axis: number): Node {
    const x = given.shape[axis] < given.shape[axis + 1] ? this.moveAxis(given, axis, axis + 1) : given;
    const [long, short] = x.shape.slice(axis);
    const rank = x.shape.length;
    const skewed = { offset: short - 1, steps: along(rank, axis).steps.with(axis + 1, -1) };
    const diagonals = this.view(this.pad(x, axis, short - 1, short - 1, 0), {
      shape: x.shape.with(axis, long + short - 1),
      coordinates: range(rank).map((own) => (own === axis ? skewed : along(rank, own))),
    });
    return this.reduceAxes("add", diagonals, [axis + 1]);
  }

  private nodes(operands: readonly Operand[]): Node[] {
    const dtype = operands.find((operand) => typeof operand !== "number")?.dtype ?? "float32";
    if (!isFloat(dtype) && operands.some((operand) => typeof operand === "number" && !Number.isInteger(operand)))
      throw new PretickError(`this operation needs floats, not ${dtype}`);
    return operands.map((operand) => (typeof operand === "number" ? this.full(dtype, [], operand) : operand));
  }
}

/** The shape that NumPy would broadcast to, if the shapes fit at all. */
export function broadcastShape(shapes: readonly Shape[]): number[] {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  return range(rank).map(
    (axis) => shapes.map((shape) => shape.at(axis - rank) ?? 1).find((extent) => extent !== 1) ?? 1,
  );
}
