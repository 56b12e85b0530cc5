import { getOrAdd, range } from "../../base/lists.ts";
import { tensorOf } from "../../base/tensor.ts";
import { along, identityMap, pickAxes } from "../../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node, variesAlong } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { type Layer, rewriteLayers } from "./layers.ts";

/** The channels of a layer's input that stay. Each of the others is replaced by its mean, which folds into a bias. */
export interface Pruning {
  readonly keep: readonly number[];
  readonly mean: readonly number[];
}

/** Removes whole units: from the layer that reads them, from the one that computes them, and from all steps between. */
export function prune(graph: Graph, prunings: readonly (Pruning | undefined)[]): Graph {
  return rewriteLayers(graph, prunings, pruneLayer);
}

function pruneLayer({ node, x, weights, channels }: Layer, { keep, mean }: Pruning, ops: Ops): Node | undefined {
  if (!channels) return undefined;
  const take = taker(keep, ops);
  const [fewer, own] = [take(x, channels.axis), take(weights, channels.axis)];
  ops.origin = node.origin;
  if (!fewer || !own) return undefined;
  const depth = x.shape.length - node.shape.length;
  const dropped = ops.parameter(
    node.origin,
    tensorOf(
      "float32",
      [mean.length],
      mean.map((value, i) => (keep.includes(i) ? 0 : value)),
    ),
  );
  return ops.add(
    ops.contract(fewer, own, depth),
    ops.contract(ops.view(dropped, pickAxes(x.shape, [channels.axis])), weights, depth),
  );
}

/** Computes only the indices `keep` of an axis, if all that varies along it goes back to constants. */
function taker(keep: readonly number[], ops: Ops): (x: Node, axis: number) => Node | undefined {
  const known = new Map<string, Node | null>();
  const fromConstant = (x: Node, axis: number): Node => {
    const shape = x.shape.map((extent, i) => (i === axis ? keep.length : variesAlong(x, i) ? extent : 1));
    const table = ops.view(x, pickAxes([...shape, x.shape[axis]], range(shape.length).with(axis, shape.length)));
    const index = ops.view(ops.literal(tensorOf("int32", [keep.length], keep)), pickAxes(shape, [axis]));
    return ops.broadcast(ops.gather(table, index), x.shape.with(axis, keep.length));
  };
  const fromOperands = (node: Node, axis: number): Node | null => {
    const rowwise = node.op === "map" || node.op === "contract" || (node.op === "concat" && node.axis !== axis);
    const operands = rowwise ? node.inputs.map((x) => take(x, axis)) : [undefined];
    return operands.every((x) => x !== undefined) ? ops.rebuild(node, operands) : null;
  };
  const take = (x: Node, axis: number): Node | undefined => {
    const shape = x.shape.with(axis, keep.length);
    if (!variesAlong(x, axis)) return ops.view(x, identityMap(shape));
    if (x.known) return fromConstant(x, axis);
    const base = baseOf(x);
    const { coordinates } = mapOf(x);
    const moved = range(coordinates.length).filter((i) => coordinates[i].steps[axis] !== 0);
    const [own] = moved;
    if (
      moved.length > 1 ||
      base.shape[own] !== x.shape[axis] ||
      `${coordinates[own].steps}` !== `${along(shape.length, axis).steps}`
    )
      return undefined;
    const fewer = getOrAdd(known, `${base.id} ${own}`, () => fromOperands(base, own));
    return fewer ? ops.view(fewer, { shape, coordinates }) : undefined;
  };
  return take;
}
