import { getOrAdd } from "../base/lists.ts";
import { isGpu, type Machine } from "../base/machine.ts";
import { isFloat, sizeOf } from "../base/tensor.ts";
import {
  boxShape,
  compose,
  dependsOn,
  type IndexMap,
  identityMap,
  image,
  mapKey,
  withTrailingAxes,
} from "../graph/index-map.ts";
import {
  baseOf,
  type Graph,
  isPointwise,
  mapOf,
  type Node,
  topological,
  trailingAxes,
  usersOf,
} from "../graph/node.ts";
import { sumsFor } from "../passes/interleave.ts";
import { costOf } from "./math.ts";

const MAX_NODES_PER_KERNEL = 96;
const MAX_FOLDS_PER_KERNEL = 3;
const MAX_RECOMPUTATIONS = 3;
/** So few would leave most of a vector idle. */
const FEW_SUMS = 4;
/** These cost no more than loading their result. A product is left out, as it may round differently each time. */
const CHEAP = new Set(["add", "sub", "neg", "abs", "eq", "lt", "le"]);

/** A group of nodes that will become one kernel. */
interface Group {
  nodes: number;
  readonly folds: Node[];
}

/** How a kernel reads a node: where, for each index of its loops, and inside which fold. */
interface Use {
  readonly group: Group;
  readonly fold?: Node;
  readonly map: IndexMap;
}

/**
 * Decides which nodes are never stored, but computed inside the kernels that read them. Working back from the
 * outputs, a node joins its reader's kernel if each of its elements is then still computed only once.
 * Where sums are `ordered`, a product of bytes may also join the sum over its groups.
 */
export function chooseFused(graph: Graph, ordered = false, machine?: Machine): Set<Node> {
  const order = topological(graph.outputs);
  const users = usersOf(order);
  const fused = new Set<Node>();
  const stored = new Set<Node>();
  const uses = new Map<Node, Use[]>();

  const record = (operand: Node, { group, fold, map }: Use): void => {
    const use = { group, fold, map: compose(mapOf(operand), map) };
    const known = getOrAdd(uses, baseOf(operand), () => []);
    const same = (other: Use): boolean =>
      other.group === group && other.fold === fold && mapKey(other.map) === mapKey(use.map);
    if (known.length <= MAX_RECOMPUTATIONS && !known.some(same)) known.push(use);
  };
  const ownKernel = (node: Node): Use => ({ group: { nodes: 0, folds: [] }, map: identityMap(node.shape) });
  const isStoredAnyway = (operand: Node): boolean => {
    const base = baseOf(operand);
    return !isPointwise(base) || repeats(mapOf(operand)) || (users.get(base)?.length ?? 0) > 1;
  };

  const nestsIn = (outer: Node, inner: Node): boolean =>
    multipliesBytes(inner)
      ? !multipliesBytes(outer)
      : // A GPU deals a sum out to have work for all its warps. A batch has enough, and need not store the parts.
        machine !== undefined &&
        isGpu(machine) &&
        hasWeights(inner) &&
        outer.op === "reduce" &&
        sizeOf(outer.shape) >= sumsFor(machine).enough;

  const joins = (node: Node, all: readonly Use[]): boolean => {
    if (stored.has(node) || all.some(({ group, map }) => repeats(map) || group.nodes >= MAX_NODES_PER_KERNEL))
      return false;
    if (all.length > 1)
      return (
        node.op === "map" && CHEAP.has(node.fn) && all.length <= MAX_RECOMPUTATIONS && node.inputs.every(isStoredAnyway)
      );
    const [{ group, fold }] = all;
    if (!isFold(node)) return !(ordered && fold && runsInScalars(fold) && isCostly(node));
    if (fold && ordered) return trailingAxes(fold).length === 1 && nestsIn(fold, node);
    // Products with weights all suit the same schedule. Other folds may not.
    return (
      !fold &&
      group.folds.length < MAX_FOLDS_PER_KERNEL &&
      (group.folds.length === 0 || [node, ...group.folds].every(hasWeights))
    );
  };

  for (const output of graph.outputs) record(output, ownKernel(output));
  for (const node of order.toReversed()) {
    if (node.op === "view") continue;
    if (!isPointwise(node)) {
      const copied = node.op === "scan" ? node.states : node.op === "scatter" ? 1 : node.inputs.length;
      for (const operand of node.inputs.slice(0, copied)) record(operand, ownKernel(operand));
      for (const operand of node.inputs.slice(copied)) stored.add(baseOf(operand));
      continue;
    }
    const all = uses.get(node) ?? [];
    if (joins(node, all)) fused.add(node);
    if (fused.has(node) && all.length > 1) for (const operand of node.inputs) stored.add(baseOf(operand));
    if (node.op === "gather") stored.add(baseOf(node.inputs[0]));
    for (const use of fused.has(node) ? all : [ownKernel(node)]) {
      use.group.nodes++;
      if (isFold(node)) use.group.folds.push(node);
      for (const operand of node.inputs)
        record(operand, {
          ...use,
          fold: isFold(node) ? node : use.fold,
          map: withTrailingAxes(use.map, trailingAxes(node, operand)),
        });
    }
  }
  return fused;
}

const isFold = (node: Node): boolean => node.op === "reduce" || node.op === "contract";
const multipliesBytes = (node: Node): boolean => node.op === "contract" && node.bytes !== undefined;
/** A sum in order has vectors along its result alone. */
const runsInScalars = (fold: Node): boolean => isFloat(fold.dtype) && sizeOf(fold.shape) <= FEW_SUMS;
const isCostly = (node: Node): boolean => node.op === "map" && costOf(node.fn) > 1;
const hasWeights = (node: Node): boolean => node.op === "contract" && node.inputs.some(({ known }) => known);

/** Reads some element more than once, as a broadcast or a sliding window does. */
function repeats(map: IndexMap): boolean {
  return (
    map.shape.some((extent, axis) => extent > 1 && !dependsOn(map, axis)) ||
    sizeOf(map.shape) > sizeOf(boxShape(image(map)))
  );
}
