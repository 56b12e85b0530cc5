import { invariant, PretickError } from "../base/errors.ts";
import { getOrAdd, range, total, unique } from "../base/lists.ts";
import type { Bytes } from "../base/machine.ts";
import {
  bytesPer,
  type DType,
  formatShape,
  isFloat,
  rawBytes,
  type Scalar,
  type Shape,
  sameShape,
  sizeOf,
  type Tensor,
  tensorOf,
  zeros,
} from "../base/tensor.ts";
import { type Rewriter, substitute } from "./copying.ts";
import { type Arithmetic, accepts, type Elementwise, identityOf, isComparison, type Reducer } from "./elementwise.ts";
import {
  along,
  compose,
  contains,
  type IndexMap,
  identityMap,
  image,
  isIdentity,
  mapKey,
  pickAxes,
  wholeBox,
  withTrailingAxes,
} from "./index-map.ts";
import {
  applyRule,
  baseOf,
  type Graph,
  type Node,
  type NodeOf,
  type Op,
  type Operation,
  type Ranks,
  type Rules,
  scanOperands,
  topological,
  variesAlong,
} from "./node.ts";
import type { Constant } from "./packed-format.ts";
import type { Tree } from "./trees.ts";
import { joinAdjacentSlices, lookThrough, mergeAsView, type PendingView, runsOf } from "./view-algebra.ts";

/** Literals up to this size are compared by value. */
const SMALL_LITERAL = 16;
/** No tensor may hold more elements than this. Views are exempt, since they are never stored. */
export const MAX_ELEMENTS = 2 ** 29;

let nextId = 0;

export interface ScanStep {
  readonly states: readonly Node[];
  readonly rows: readonly Node[];
}

/**
 * Makes nodes in normal form, so that passes meet one spelling of each computation:
 * - equal nodes are the same object;
 * - views never nest, and look at the nearest node that holds their elements;
 * - no computed node has an axis of extent 1, or one along which it would only repeat itself.
 */
export class Builder {
  /** Stamped on each new node. */
  origin = "";
  private readonly interned = new Map<string, Node>();

  input(name: string, dtype: DType, shape: Shape): NodeOf<"input"> {
    return this.create({ op: "input", name }, [], dtype, shape);
  }

  parameter(name: string, value: Constant): Node {
    return this.create({ op: "constant", value, parameter: name }, [], value.dtype, value.dims);
  }

  literal(value: Tensor): Node {
    const { dtype, dims, data } = value;
    if (data.length > SMALL_LITERAL) return this.create({ op: "constant", value }, [], dtype, dims);
    const bytes = rawBytes(data);
    return this.intern({ op: "constant", value }, bytes.join(), [], dtype, dims);
  }

  /** A literal with `value` everywhere. */
  full(dtype: DType, shape: Shape, value: Scalar): Node {
    return this.view(this.literal(tensorOf(dtype, [], [value])), pickAxes(shape, []));
  }

  view(x: Node, map: IndexMap): Node {
    if (map.shape.includes(0)) return this.literal(zeros(x.dtype, map.shape));
    invariant(
      map.coordinates.length === x.shape.length && contains(wholeBox(x.shape), image(map)),
      "a view reaches outside its source",
    );
    let look: PendingView = { source: x, map: compose(identityMap(x.shape), map) };
    for (let deeper = lookThrough(look); deeper; deeper = lookThrough(look)) look = deeper;
    if (isIdentity(look.map, look.source.shape)) return look.source;
    return this.intern({ op: "view", map: look.map }, mapKey(look.map), [look.source], x.dtype, map.shape);
  }

  merge(x: Node, groups: readonly number[]): Node {
    const runs = runsOf(x.shape, groups);
    const shape = runs.map(sizeOf);
    if (shape.includes(0)) return this.literal(zeros(x.dtype, shape));
    const asView = mergeAsView(x, groups);
    if (asView) return this.view(baseOf(x), asView);
    const counts = runs.map((run) => run.filter((extent) => extent > 1).length).filter((count) => count > 0);
    const merged = this.intern(
      { op: "merge", groups: counts },
      `${counts}`,
      [this.squeeze(x)],
      x.dtype,
      squeezed(shape),
    );
    return this.reaxis(merged, shape);
  }

  concat(operands: readonly Node[], axis: number): Node {
    const [{ dtype, shape: first }] = operands;
    for (const { shape } of operands) requireShapes(shape.with(axis, 0), first.with(axis, 0), [shape, first]);
    requireOneType("concatenate", operands);
    const shape = first.with(axis, total(operands.map((operand) => operand.shape[axis])));
    if (shape.includes(0)) return this.literal(zeros(dtype, shape));
    const filled = operands.filter((operand) => operand.shape[axis] > 0);
    const parts = joinAdjacentSlices(filled, axis).map(({ source, map }) => this.view(source, map));
    if (parts.length === 1) return parts[0];
    return this.withoutRepeats(parts, shape, [axis], (narrowed, kept) => {
      const own = kept.indexOf(axis);
      return this.intern({ op: "concat", axis: own }, `${own}`, narrowed, dtype, select(shape, kept));
    });
  }

  map(fn: Arithmetic, ...operands: Node[]): Node {
    const [{ dtype }] = operands;
    requireOneType(fn, operands);
    if (!accepts(fn, dtype)) throw new PretickError(`${fn} is not defined for ${dtype}`);
    return this.elementwise(fn, operands, isComparison(fn) ? "bool" : dtype);
  }

  select(condition: Node, whenTrue: Node, whenFalse: Node): Node {
    if (condition.dtype !== "bool") throw new PretickError(`a condition must be bool, not ${condition.dtype}`);
    requireOneType("select", [whenTrue, whenFalse]);
    return this.elementwise("select", [condition, whenTrue, whenFalse], whenTrue.dtype);
  }

  cast(x: Node, dtype: DType): Node {
    return x.dtype === dtype ? x : this.elementwise("cast", [x], dtype);
  }

  bitcast(x: Node, dtype: DType): Node {
    if (x.dtype === dtype) return x;
    if (bytesPer(x.dtype) !== bytesPer(dtype) || dtype === "bool")
      throw new PretickError(`cannot reinterpret ${x.dtype} as ${dtype}`);
    return this.elementwise("bitcast", [x], dtype);
  }

  /** Folds the last `depth` axes. */
  reduce(fn: Reducer, x: Node, depth: number): Node {
    if (!accepts(fn, x.dtype)) throw new PretickError(`${fn} is not defined for ${x.dtype}`);
    return this.fold({ op: "reduce", fn }, fn, [x], depth);
  }

  /** Sums the products over the last `depth` axes. */
  contract(a: Node, b: Node, depth: number, bytes?: Bytes): Node {
    requireOneType("multiply", [a, b]);
    requireShapes(a.shape, b.shape);
    if (a.dtype === "bool") throw new PretickError("mul is not defined for bool");
    return this.fold({ op: "contract", bytes }, "add", [a, b], depth);
  }

  gather(data: Node, index: Node, failure?: string): Node {
    const { shape } = index;
    requireIndex(index);
    requireShapes(data.shape.slice(0, -1), shape);
    if (shape.includes(0)) return this.literal(zeros(data.dtype, shape));
    if (data.shape.includes(0)) throw new PretickError("cannot pick from an empty axis");
    return this.withoutRepeats([data, index], shape, [], (narrowed, kept) =>
      this.intern({ op: "gather", failure }, failure ?? "", narrowed, data.dtype, select(shape, kept)),
    );
  }

  forest(x: Node, trees: readonly Tree[]): Node {
    invariant(x.dtype === "float32", "trees compare in float32");
    const shape = x.shape.slice(0, -1);
    if (x.shape.includes(0) || trees.length === 0) return this.full("float64", shape, total(trees.map(Number)));
    return this.withoutRepeats([x], shape, [], (narrowed, kept) =>
      this.create({ op: "forest", trees }, narrowed, "float64", select(shape, kept)),
    );
  }

  sort(x: Node, { descending, start, count }: Ranks): Node {
    const last = x.shape.length - 1;
    invariant(start >= 0 && count >= 0 && start + count <= x.shape[last], "ranks lie within the sorted axis");
    const shape = x.shape.with(last, count);
    if (shape.includes(0) || x.shape[last] === 1) return this.full("int32", shape, 0);
    const operation = { op: "sort", descending, start, count } as const;
    return this.withoutRepeats([x.dtype === "bool" ? this.cast(x, "int32") : x], shape, [last], (narrowed, kept) =>
      this.intern(operation, `${descending} ${start}`, narrowed, "int32", select(shape, kept)),
    );
  }

  scatter(fn: Reducer | "replace", data: Node, index: Node, updates: Node): Node {
    requireIndex(index);
    requireOneType("scatter", [data, updates]);
    requireShapes(index.shape, updates.shape);
    requireShapes(data.shape.slice(0, -1), index.shape.slice(0, -1));
    if (fn !== "replace" && !accepts(fn, data.dtype)) throw new PretickError(`${fn} is not defined for ${data.dtype}`);
    if (index.shape.includes(0)) return data;
    if (data.shape.includes(0)) throw new PretickError("cannot write into an empty axis");
    return this.intern({ op: "scatter", fn }, fn, [data, index, updates], data.dtype, data.shape);
  }

  /**
   * Calls `step` once, to trace a recurrence over the first axis of `sequences`. It may use any other node too.
   * Returns the final states, and the rows stacked along a new first axis.
   */
  scan(
    length: number,
    initial: readonly Node[],
    sequences: readonly Node[],
    step: (now: ScanStep) => ScanStep,
  ): ScanStep {
    for (const { shape } of sequences) requireShapes(shape.slice(0, 1), [length]);
    const rowShapes = sequences.map(({ shape }) => shape.slice(1));
    const checkedStep = (now: ScanStep): ScanStep => {
      const next = step(now);
      invariant(next.states.length === initial.length, "a scan step must return every state");
      next.states.forEach((state, i) => {
        requireOneType("carry", [state, initial[i]]);
        requireShapes(state.shape, initial[i].shape);
      });
      return next;
    };
    if (length === 1) {
      const { states, rows } = checkedStep({
        states: initial,
        rows: sequences.map((x, i) => this.reaxis(x, rowShapes[i])),
      });
      return { states, rows: rows.map((row) => this.reaxis(row, [1, ...row.shape])) };
    }
    const stateSlots = initial.map(({ dtype, shape }) => this.input("state", dtype, squeezed(shape)));
    const rowSlots = sequences.map(({ dtype }, i) => this.input("row", dtype, squeezed(rowShapes[i])));
    const next = checkedStep({
      states: stateSlots.map((slot, i) => this.reaxis(slot, initial[i].shape)),
      rows: rowSlots.map((slot, i) => this.reaxis(slot, rowShapes[i])),
    });
    const shapes = [...initial.map(({ shape }) => shape), ...next.rows.map(({ shape }) => [length, ...shape])];
    const outputs = [...next.states, ...next.rows].map((output) => this.squeeze(output));
    const { body, captured } = this.close({ inputs: [...stateSlots, ...rowSlots], outputs });
    const operands = [...initial, ...sequences].map((operand) => this.squeeze(operand));
    const counts = { length, states: initial.length, sequences: sequences.length };
    const scan = this.create({ op: "scan", body, ...counts }, [...operands, ...captured], "bool", []);
    const results = outputs.map(({ dtype }, index) => {
      if (shapes[index].includes(0)) return this.literal(zeros(dtype, shapes[index]));
      if (length === 0) return initial[index];
      return this.reaxis(
        this.intern({ op: "result", index }, `${index}`, [scan], dtype, squeezed(shapes[index])),
        shapes[index],
      );
    });
    return { states: results.slice(0, initial.length), rows: results.slice(initial.length) };
  }

  /** The same operation on other operands, which may have other extents. */
  rebuild(node: Node, inputs: readonly Node[]): Node {
    this.origin = node.origin;
    return applyRule(REBUILD, node, this, inputs);
  }

  /** Copies `graph` onto `args`, one per input. */
  inline(graph: Graph, args: readonly Node[], rewriter?: Rewriter): Node[] {
    return this.substitute(graph.outputs, new Map(graph.inputs.map((input, i) => [input, args[i]])), rewriter);
  }

  /** `roots` with some of their ancestors replaced. Without a rewriter, what does not depend on those stays as it is. */
  substitute(roots: readonly Node[], replacements: ReadonlyMap<Node, Node>, rewriter?: Rewriter): Node[] {
    return substitute(this, roots, replacements, rewriter);
  }

  /** The results of the same scan on other operands. */
  rescan(scan: NodeOf<"scan">, operands: readonly Node[], rewriter?: Rewriter): Node[] {
    const { states, sequences, fixed } = scanOperands(scan, operands);
    const results = this.scan(scan.length, states, sequences, (now) => {
      const outputs = this.inline(scan.body, [...now.states, ...now.rows, ...fixed], rewriter);
      this.origin = scan.origin;
      return { states: outputs.slice(0, scan.states), rows: outputs.slice(scan.states) };
    });
    return [...results.states, ...results.rows];
  }

  /** Drops every axis of extent 1. */
  squeeze(x: Node): Node {
    return this.reaxis(x, squeezed(x.shape));
  }

  /** A reshape that only adds and drops axes of extent 1. */
  private reaxis(x: Node, shape: Shape): Node {
    const wide = range(shape.length).filter((axis) => shape[axis] !== 1);
    let next = 0;
    return this.view(
      x,
      pickAxes(
        shape,
        x.shape.map((extent) => (extent === 1 ? -1 : wide[next++])),
      ),
    );
  }

  /** Turns what a traced body uses from outside into further inputs. Work that does not vary thereby leaves the loop. */
  private close(open: Graph): { body: Graph; captured: Node[] } {
    const varying = new Set<Node>(open.inputs);
    // Ids only grow, so no node older than the body's inputs can depend on them.
    const firstId = open.inputs[0]?.id ?? nextId;
    for (const node of topological(open.outputs, ({ id }) => id < firstId))
      if (node.inputs.some((input) => varying.has(input))) varying.add(node);
    const used = [...varying].flatMap((node) => node.inputs).concat(open.outputs);
    const captured = unique(used.map(baseOf)).filter((node) => !varying.has(node) && !node.known);
    const slots = captured.map(({ dtype, shape }) => this.input("fixed", dtype, shape));
    const origin = this.origin;
    const outputs = this.substitute(open.outputs, new Map(captured.map((node, i) => [node, slots[i]])));
    this.origin = origin;
    return { body: { inputs: [...open.inputs, ...slots], outputs }, captured };
  }

  private elementwise(fn: Elementwise, operands: readonly Node[], dtype: DType): Node {
    const [{ shape }] = operands;
    for (const operand of operands) requireShapes(operand.shape, shape);
    if (shape.includes(0)) return this.literal(zeros(dtype, shape));
    return this.withoutRepeats(operands, shape, [], (narrowed, kept) =>
      this.intern({ op: "map", fn }, fn, narrowed, dtype, select(shape, kept)),
    );
  }

  private fold(
    operation: Operation<"reduce" | "contract">,
    fn: Reducer,
    operands: readonly Node[],
    depth: number,
  ): Node {
    const [{ dtype, shape: whole }] = operands;
    const shape = whole.slice(0, whole.length - depth);
    if (whole.includes(0)) return this.full(dtype, shape, identityOf(fn, dtype));
    const folded = squeezed(whole.slice(shape.length));
    const trimmed = operands.map((operand) => this.reaxis(operand, [...shape, ...folded]));
    const bytes = "bytes" in operation ? operation.bytes : undefined;
    if (folded.length === 0 && !bytes) return trimmed.length === 1 ? trimmed[0] : this.map("mul", ...trimmed);
    return this.withoutRepeats(trimmed, shape, [], (narrowed, kept) =>
      this.intern(operation, bytes ?? fn, narrowed, dtype, select(shape, kept)),
    );
  }

  /** Has `build` compute only along the axes of `shape` on which some operand varies, and broadcasts its result. */
  private withoutRepeats(
    operands: readonly Node[],
    shape: Shape,
    alwaysKept: readonly number[],
    build: (narrowed: readonly Node[], kept: readonly number[]) => Node,
  ): Node {
    const axes = range(shape.length);
    const kept = axes.filter((axis) => alwaysKept.includes(axis) || operands.some((x) => variesAlong(x, axis)));
    if (kept.length === axes.length) return build(operands, kept);
    const narrow = (x: Node): Node => {
      const coordinates = axes.map((axis) => along(kept.length, kept.indexOf(axis)));
      return this.view(x, withTrailingAxes({ shape: select(x.shape, kept), coordinates }, x.shape.slice(axes.length)));
    };
    return this.view(build(operands.map(narrow), kept), pickAxes(shape, kept));
  }

  private intern(operation: Operation, detail: string, inputs: readonly Node[], dtype: DType, shape: Shape): Node {
    const key = `${operation.op} ${detail} ${dtype} ${shape} ${inputs.map(({ id }) => id)}`;
    return getOrAdd(this.interned, key, () => this.create(operation, inputs, dtype, shape) as Node);
  }

  private create<O extends Op>(
    operation: Operation<O> & { op: O },
    inputs: readonly Node[],
    dtype: DType,
    shape: Shape,
  ): NodeOf<O> {
    if (operation.op !== "view" && sizeOf(shape) > MAX_ELEMENTS)
      throw new PretickError(`a tensor of shape ${formatShape(shape)} is past the limit of ${MAX_ELEMENTS} elements`);
    const known = operation.op !== "input" && inputs.every((input) => input.known);
    return { ...operation, id: nextId++, inputs, dtype, shape, known, origin: this.origin };
  }
}

const squeezed = (shape: Shape): number[] => shape.filter((extent) => extent !== 1);
const select = (shape: Shape, axes: readonly number[]): number[] => axes.map((axis) => shape[axis]);

function requireShapes(a: Shape, b: Shape, shown: readonly Shape[] = [a, b]): void {
  if (!sameShape(a, b)) throw new PretickError(`shapes ${shown.map(formatShape).join(" and ")} do not fit together`);
}

function requireOneType(action: string, [first, ...others]: readonly Node[]): void {
  const other = others.find(({ dtype }) => dtype !== first.dtype);
  if (other) throw new PretickError(`cannot ${action} ${first.dtype} with ${other.dtype}`);
}

function requireIndex({ dtype }: Node): void {
  if (isFloat(dtype) || dtype === "bool") throw new PretickError(`an index must be an integer, not ${dtype}`);
}

const depthOf = (node: Node): number => node.inputs[0].shape.length - node.shape.length;

const REBUILD: Rules<[Builder, readonly Node[]], Node> = {
  input: (node) => node,
  constant: (node, b) =>
    node.parameter === undefined && sizeOf(node.shape) <= SMALL_LITERAL ? b.literal(node.value) : node,
  view: (node, b, [x]) => b.view(x, node.map),
  merge: (node, b, [x]) => b.merge(x, node.groups),
  concat: (node, b, parts) => b.concat(parts, node.axis),
  map: ({ fn, dtype }, b, operands) => {
    if (fn === "select") return b.select(operands[0], operands[1], operands[2]);
    return fn === "cast" || fn === "bitcast" ? b[fn](operands[0], dtype) : b.map(fn, ...operands);
  },
  reduce: (node, b, [x]) => b.reduce(node.fn, x, depthOf(node)),
  contract: (node, b, [x, y]) => b.contract(x, y, depthOf(node), node.bytes),
  gather: (node, b, [data, index]) => b.gather(data, index, node.failure),
  forest: (node, b, [x]) => b.forest(x, node.trees),
  sort: (node, b, [x]) => b.sort(x, node),
  scatter: (node, b, [data, index, updates]) => b.scatter(node.fn, data, index, updates),
  scan: () => {
    throw new Error("internal error: a scan is rebuilt with rescan()");
  },
  result: (_, __, [copy]) => copy,
};
