import { defined } from "../base/errors.ts";
import { getOrAdd, range } from "../base/lists.ts";
import { rowMajorStrides, type Shape, sizeOf } from "../base/tensor.ts";
import { type IndexMap, identityMap, inverseOf, isIdentity, rebase } from "../graph/index-map.ts";
import {
  applyRule,
  baseOf,
  type Graph,
  isPointwise,
  mapOf,
  type Node,
  type NodeOf,
  type Rules,
  scanOperands,
  topological,
  usersOf,
} from "../graph/node.ts";
import { partStarts, runsOf } from "../graph/view-algebra.ts";
import type { Assembler } from "./assembler.ts";
import { copyFormula, formulaOf } from "./formula.ts";
import { chooseFused } from "./fusion.ts";
import type { Repeat } from "./ir.ts";
import { homeFor, type Slot, type Target, whole } from "./slots.ts";
import { currentRow, denseLayout, type Placement, viewed } from "./storage.ts";

/** Turns a graph into kernel calls. An output goes to its target, or if it has none, wherever is best. Returns where. */
export function lowerGraph(
  assembler: Assembler,
  graph: Graph,
  inputs: readonly Placement[],
  targets: readonly (Target | undefined)[],
): Placement[] {
  const lowering = new Lowering(assembler, graph, inputs);
  const inPlace = graph.outputs.map((output, i) => targets[i] && lowering.adoptTarget(output, targets[i]));
  lowering.storeAll();
  return graph.outputs.map((output, i) => {
    const target = targets[i];
    if (!target) return lowering.setAside(output);
    if (!inPlace[i]) lowering.write(output, target);
    return placementIn(target.slot);
  });
}

export const placementIn = (slot: Slot): Placement => defined(slot.home, "a slot's home").placement;

/** Computes all the nodes of a graph that are stored. Its outputs can then be written wherever they are wanted. */
class Lowering {
  readonly assembler: Assembler;
  readonly slots = new Map<Node, Slot>();
  readonly placements = new Map<Node, Placement>();
  /** Where the results of each scan ended up. */
  readonly results = new Map<Node, (Slot | undefined)[]>();
  readonly users: Map<Node, Node[]>;
  /** The parts of concatenations that are computed in place. */
  private readonly adopted = new Set<string>();
  /** What scans read one row at a time. */
  private readonly sequences: ReadonlySet<Node>;
  private readonly order: readonly Node[];
  private readonly fused: ReadonlySet<Node>;

  constructor(assembler: Assembler, graph: Graph, inputs: readonly Placement[]) {
    this.assembler = assembler;
    this.order = topological(graph.outputs);
    this.users = usersOf(this.order);
    const sequences = this.order.flatMap((node) =>
      node.op === "scan" ? scanOperands(node, node.inputs).sequences : [],
    );
    this.sequences = new Set(sequences.filter((x) => mapOf(x).coordinates[0]?.steps[0]).map(baseOf));
    this.fused = assembler.fuses ? chooseFused(graph, assembler.ordered, assembler.machine) : new Set();
    for (const [i, input] of graph.inputs.entries()) this.placements.set(input, inputs[i]);
  }

  /** Has a node that is stored anyway computed straight into the target where `operand` is wanted, to save a copy. */
  adoptTarget(operand: Node, { slot, position }: Target): boolean {
    if (!isIdentity(position, slot.shape)) return false;
    if (slot.home) return this.adopt(operand, slot.home.placement);
    if (!this.isUnplaced(operand)) return false;
    this.slots.set(operand, slot);
    return true;
  }

  private isUnplaced(node: Node): boolean {
    const computed = isPointwise(node) || node.op === "concat" || node.op === "merge";
    return computed && !this.fused.has(node) && !this.slots.has(node);
  }

  private adopt(operand: Node, place: Placement): boolean {
    if (!this.adoptOne(operand, place)) return false;
    // A list, not recursion: concatenations can nest thousands deep.
    const housed = [baseOf(operand)];
    for (const node of housed)
      if (node.op === "concat")
        for (const [i, part] of node.inputs.entries())
          if (this.adoptOne(part, viewed(placementIn(this.slotFor(node)), partPosition(node, i)))) {
            this.adopted.add(`${node.id} ${i}`);
            housed.push(baseOf(part));
          }
    return true;
  }

  private adoptOne(operand: Node, place: Placement): boolean {
    const node = baseOf(operand);
    const inverse = inverseOf(mapOf(operand), node.shape);
    if (!inverse || !this.isUnplaced(node) || node.dtype !== place.buffer.dtype) return false;
    const placement = viewed(place, inverse);
    this.slots.set(node, { ...this.assembler.slot(node.dtype, node.shape), home: { placement } });
    return true;
  }

  storeAll(): void {
    // A fused part of a concatenation is written as soon as it can be, which frees what it reads.
    const early = new Map<Node, [NodeOf<"concat">, number][]>();
    for (const node of this.order)
      if (node.op === "concat")
        for (const [i, part] of node.inputs.entries())
          if (this.isFused(part)) getOrAdd(early, baseOf(part), () => []).push([node, i]);
    for (const node of this.order) {
      if (!this.fused.has(node)) applyRule(LOWER, node, this);
      for (const [concat, i] of early.get(node) ?? []) this.writePart(concat, i);
    }
  }

  /** Where `value` lies, having made sure that this is not among the graph's inputs. */
  setAside(value: Node): Placement {
    if (!this.isFused(value) && baseOf(value).op !== "input") return this.locate(value);
    const slot = this.assembler.slot(value.dtype, value.shape);
    this.write(value, whole(slot));
    return placementIn(slot);
  }

  isFused(operand: Node): boolean {
    return this.fused.has(baseOf(operand));
  }

  slotFor(node: Node, outermost?: number): Slot {
    return getOrAdd(this.slots, node, () => ({
      ...this.assembler.slot(node.dtype, node.shape, outermost),
      byRows: this.sequences.has(node),
    }));
  }

  /** Records that a node's slot is now filled. */
  settle(node: Node, slot: Slot = this.slotFor(node)): void {
    this.placements.set(node, placementIn(slot));
  }

  /** Where a stored node, or a view of one, lies. */
  locate(operand: Node): Placement {
    return viewed(defined(this.placements.get(baseOf(operand)), "an operand's place"), mapOf(operand));
  }

  write(value: Node, target: Target): void {
    const placementOf = (node: Node): Placement | undefined => this.placements.get(node);
    const failureFor = (node: Node, extent: number): number => this.assembler.failureFor(node, extent);
    this.assembler.write(formulaOf(value, { placementOf, failureFor }, this.assembler.ordered), target);
  }

  writePart(concat: NodeOf<"concat">, i: number): void {
    if (this.adopted.has(`${concat.id} ${i}`)) return;
    this.write(concat.inputs[i], { slot: this.slotFor(concat, concat.axis), position: partPosition(concat, i) });
  }
}

/** From the index of a concatenation's part to that of the whole. */
function partPosition(concat: NodeOf<"concat">, i: number): IndexMap {
  const origin = concat.shape.map(() => 0).with(concat.axis, -partStarts(concat)[i]);
  return rebase(identityMap(concat.inputs[i].shape), origin);
}

function ownKernel(node: Node, lowering: Lowering): void {
  lowering.write(node, whole(lowering.slotFor(node)));
  lowering.settle(node);
}

/** From the index of a merge's operand to that of its result. */
function mergePosition(shape: Shape, groups: readonly number[]): IndexMap {
  const coordinates = runsOf(range(shape.length), groups).map((axes) => {
    const strides = rowMajorStrides(axes.map((axis) => shape[axis]));
    return { offset: 0, steps: shape.map((_, axis) => strides[axes.indexOf(axis)] ?? 0) };
  });
  return { shape, coordinates };
}

function lowerScan(scan: NodeOf<"scan">, lowering: Lowering): void {
  const { assembler } = lowering;
  const { body, length } = scan;
  const { states, sequences, fixed } = scanOperands(scan, scan.inputs);
  const carried = states.map((initial) => {
    const slot = assembler.slot(initial.dtype, initial.shape);
    lowering.write(initial, whole(slot));
    return slot;
  });
  const read = new Set(lowering.users.get(scan)?.map((user) => user.op === "result" && user.index));
  const stacked = range(body.outputs.length).filter((index) => index >= scan.states && read.has(index));
  const stacks = stacked.map((index) => assembler.stack(body.outputs[index].dtype, length, body.outputs[index].shape));

  const limit = sequences.map((x) => lowering.locate(x).scanLimit).find((word) => word !== undefined);
  const eachStep = (repeat: Repeat): void => {
    const inputs = [
      // A state stays in one place, but it changes with each step: nothing that reads it may leave the loop.
      ...carried.map((slot): Placement => ({ ...placementIn(slot), repeats: [[repeat, 0]] })),
      ...sequences.map((x) => currentRow(lowering.locate(x), repeat)),
      ...fixed.map((x) => lowering.locate(x)),
    ];
    const outputs = [...body.outputs.slice(0, scan.states), ...stacked.map((index) => body.outputs[index])];
    const step = new Lowering(assembler, { inputs: body.inputs, outputs }, inputs);
    step.storeAll();
    for (const [i, slot] of stacks.entries()) step.write(outputs[scan.states + i], { ...whole(slot), row: repeat });
    // States are overwritten only once nothing reads them any more.
    const next = carried.map((_, i) => step.setAside(outputs[i]));
    for (const [i, slot] of carried.entries())
      assembler.write(copyFormula(slot.shape, next[i], slot.dtype, [scan.origin]), whole(slot));
  };
  assembler.repeat(length, eachStep, limit);
  lowering.results.set(
    scan,
    range(body.outputs.length).map((index) => carried[index] ?? stacks[stacked.indexOf(index)]),
  );
}

function denseSlot({ dtype, shape }: Node, { assembler }: Lowering): Slot {
  const slot = assembler.slot(dtype, shape);
  return { ...slot, home: homeFor(slot, denseLayout(shape)) };
}

function denseCopy(x: Node, lowering: Lowering): Placement {
  const slot = denseSlot(x, lowering);
  lowering.write(x, whole(slot));
  return placementIn(slot);
}

function lowerSort(node: NodeOf<"sort">, lowering: Lowering): void {
  const [x] = node.inputs;
  const stored = lowering.isFused(x) ? undefined : lowering.locate(x);
  const rows = stored?.steps.at(-1) === 1 ? stored : denseCopy(x, lowering);
  const positions = denseSlot(node, lowering);
  lowering.assembler.sort(node, placementIn(positions), rows);
  lowering.settle(node, positions);
}

function lowerForest(node: NodeOf<"forest">, lowering: Lowering): void {
  const [x] = node.inputs;
  const inRows = (): Placement => {
    // The columns that the forests of several classes share need no copy, if they lie in rows already.
    const stored = baseOf(x).op === "concat" ? lowering.locate(x) : undefined;
    const rowAxes = node.shape.filter((extent) => extent > 1).length;
    if (stored?.steps.at(-1) === 1 && rowAxes <= 1 && stored.steps.every((step) => step >= 0)) return stored;
    return denseCopy(x, lowering);
  };
  const sums = denseSlot(node, lowering);
  lowering.assembler.forest(node, placementIn(sums), inRows());
  lowering.settle(node, sums);
}

const LOWER: Rules<[Lowering], void> = {
  input: () => {},
  view: () => {},
  constant: (node, { placements, assembler }) => {
    placements.set(node, assembler.constant(node.value));
  },
  map: ownKernel,
  reduce: ownKernel,
  contract: ownKernel,
  gather: ownKernel,
  forest: lowerForest,
  sort: lowerSort,
  merge: (node, lowering) => {
    const [operand] = node.inputs;
    lowering.write(operand, { slot: lowering.slotFor(node), position: mergePosition(operand.shape, node.groups) });
    lowering.settle(node);
  },
  concat: (node, lowering) => {
    // The largest part goes first, so that the layout suits it.
    const weight = (i: number): number => (node.inputs[i].known ? 0 : sizeOf(node.inputs[i].shape));
    const late = range(node.inputs.length).filter((i) => !lowering.isFused(node.inputs[i]));
    for (const i of late.sort((a, b) => weight(b) - weight(a))) lowering.writePart(node, i);
    lowering.settle(node);
  },
  scatter: (node, lowering) => {
    const [data, index, updates] = node.inputs;
    lowering.write(data, whole(lowering.slotFor(node)));
    lowering.settle(node);
    lowering.assembler.scatter(
      node,
      [node, index, updates].map((operand) => lowering.locate(operand)),
    );
  },
  scan: lowerScan,
  result: (node, lowering) => lowering.settle(node, defined(lowering.results.get(node.inputs[0])?.[node.index])),
};
