import { defined } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import type { Machine } from "../base/machine.ts";
import { bytesPer, sizeOf } from "../base/tensor.ts";
import { along, boxShape, identityMap, image, pickAxes } from "../graph/index-map.ts";
import { baseOf, type Graph, isPointwise, mapOf, type Node, topological, variesAlong } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { rewriteBodies } from "./rewrite.ts";
import { replaceRegions, type Sweep } from "./sweep.ts";

/** A block has at least this many rows where they share an operand, as queries share the keys. */
const MIN_SHARING_ROWS = 16;

/**
 * Never stores a score matrix. A *score* is a large tensor spanned by two much smaller ones, or a pointwise function of
 * such a tensor. Scores, and the folds that consume them, become a scan over blocks of rows that stay in cache.
 * That covers softmax attention with any mask or bias, and equally Mamba-2's matrix of decays.
 */
export function fuseAttention(graph: Graph, machine: Machine): Graph {
  const budget = budgetOf(machine);
  const ops = new Ops();
  const outputs = replaceRegions(graph.outputs, ops, (sweep) => {
    const scores = findScores(sweep.order, machine);
    const tried = new Set<Node>();
    for (const seed of scores) {
      if (tried.has(seed)) continue;
      const core = connectedTo(seed, scores, sweep);
      for (const node of core) tried.add(node);
      const region = withAllBetween(core, sweep);
      const equals = region.every((node) => sweep.isFree(node)) ? inBlocks(region, sweep, budget, ops) : undefined;
      if (equals) sweep.replace(region, equals);
    }
  });
  return rewriteBodies({ inputs: graph.inputs, outputs }, (body) => fuseAttention(body, machine));
}

const bytesOf = ({ shape, dtype }: Node): number => sizeOf(shape) * bytesPer(dtype);

/** Scores larger than this many bytes are computed in blocks of about that size. */
const budgetOf = (machine: Machine): number => machine.caches.l1 / 2;

export function findScores(order: readonly Node[], machine: Machine): Set<Node> {
  const scores = new Set<Node>();
  for (const node of order) {
    if (node.known || (node.op !== "map" && node.op !== "contract")) continue;
    const size = sizeOf(node.shape);
    const spanned =
      node.inputs.length > 1 && node.inputs.every((x) => !x.known && 2 * sizeOf(boxShape(image(mapOf(x)))) <= size);
    const follows = node.op === "map" && node.inputs.some((x) => scores.has(baseOf(x)));
    if (follows || (spanned && bytesOf(node) > budgetOf(machine))) scores.add(node);
  }
  return scores;
}

/** The scores connected to `seed`, and their readers. */
function connectedTo(seed: Node, scores: ReadonlySet<Node>, sweep: Sweep): Node[] {
  const core = new Set([seed]);
  for (const node of core) {
    for (const operand of node.inputs.map(baseOf)) if (scores.has(operand)) core.add(operand);
    if (scores.has(node)) for (const reader of sweep.readersOf(node)) core.add(reader);
  }
  return [...core];
}

/** Adds whatever lies on a path between two of the nodes. Operands first, without views. */
function withAllBetween(core: readonly Node[], sweep: Sweep): Node[] {
  const last = core.reduce((latest, node) => Math.max(latest, sweep.positionOf(node)), 0);
  const downstream = new Set(core);
  for (const node of downstream)
    for (const reader of sweep.readersOf(node)) if (sweep.positionOf(reader) < last) downstream.add(reader);
  return topological(core, (node) => !downstream.has(baseOf(node))).filter(({ op }) => op !== "view");
}

/** The axis of each node in the region that runs in step with `axis` of its first, if they all have one. */
function followAxis(region: readonly Node[], axis: number): Map<Node, number> | undefined {
  const inside = new Set(region);
  const edges = region.flatMap((user) =>
    user.inputs.filter((x) => inside.has(baseOf(x))).map((operand) => ({ user, operand })),
  );
  const axes = new Map([[region[0], axis]]);
  for (const [node, own] of axes)
    for (const { user, operand } of edges) {
      const base = baseOf(operand);
      const { coordinates } = mapOf(operand);
      if (user === node && !axes.has(base))
        axes.set(
          base,
          coordinates.findIndex(({ steps }) => steps[own] !== 0),
        );
      if (base === node && !axes.has(user)) axes.set(user, coordinates[own]?.steps.indexOf(1) ?? -1);
    }
  const inStep = ({ user, operand }: (typeof edges)[number]): boolean =>
    mapOf(operand).coordinates.every(({ offset, steps }, own) => {
      const userAxis = defined(axes.get(user));
      return own === axes.get(baseOf(operand))
        ? offset === 0 && `${steps}` === `${along(steps.length, userAxis).steps}`
        : steps[userAxis] === 0;
    });
  const extent = region[0].shape[axis];
  return region.every((node) => node.shape[axes.get(node) ?? -1] === extent) && edges.every(inStep) ? axes : undefined;
}

function rowsPerBlock(
  region: readonly Node[],
  axes: ReadonlyMap<Node, number>,
  extent: number,
  budget: number,
): number {
  const shares = region.some(
    (node) => node.op === "contract" && node.inputs.some((x) => !variesAlong(x, defined(axes.get(node)))),
  );
  const fitting = Math.floor((budget * extent) / Math.max(...region.map(bytesOf)));
  const rows = Math.min(extent, Math.max(fitting, shares ? MIN_SHARING_ROWS : 1));
  return (
    range(Math.ceil(rows / 3))
      .map((fewer) => rows - fewer)
      .find((divisor) => extent % divisor === 0) ?? rows
  );
}

/** What stands for each node of the region that is read from outside it. */
function inBlocks(region: readonly Node[], sweep: Sweep, budget: number, ops: Ops): Map<Node, Node> | undefined {
  if (!region.every(isPointwise)) return undefined;
  const inside = new Set(region);
  const results = region.filter((node) => sweep.escapes(node, inside));
  if (results.some((node) => bytesOf(node) >= Math.max(...region.map(bytesOf)))) return undefined;
  for (const [axis, extent] of region[0].shape.entries()) {
    const axes = followAxis(region, axis);
    const rows = axes ? rowsPerBlock(region, axes, extent, budget) : extent;
    if (!axes || rows === extent) continue;
    const left = extent % rows;
    const pieces = [scanBlocks(region, axes, results, { start: 0, count: Math.floor(extent / rows), rows }, ops)];
    if (left > 0) pieces.push(scanBlocks(region, axes, results, { start: extent - left, count: 1, rows: left }, ops));
    return new Map(
      results.map((node, i) => [
        node,
        ops.concat(
          pieces.map((piece) => piece[i]),
          defined(axes.get(node)),
        ),
      ]),
    );
  }
  return undefined;
}

interface Blocks {
  readonly start: number;
  readonly count: number;
  readonly rows: number;
}

function scanBlocks(
  region: readonly Node[],
  axes: ReadonlyMap<Node, number>,
  results: readonly Node[],
  { start, count, rows }: Blocks,
  ops: Ops,
): Node[] {
  const axisOf = (node: Node): number => defined(axes.get(node));
  // Each operand from outside, one block per step, with its broadcast axes left out.
  const feeds = region.flatMap((user) =>
    user.inputs
      .filter((operand) => !axes.has(baseOf(operand)) && variesAlong(operand, axisOf(user)))
      .map((operand) => {
        const shape = operand.shape.map((extent, axis) =>
          axis === axisOf(user) ? rows : variesAlong(operand, axis) ? extent : 1,
        );
        const { coordinates } = pickAxes(
          [count, ...shape],
          shape.map((_, axis) => axis + 1),
        );
        const moving = { offset: start, steps: coordinates[axisOf(user)].steps.with(0, rows) };
        return {
          user,
          operand,
          blocks: ops.view(operand, { shape: [count, ...shape], coordinates: coordinates.with(axisOf(user), moving) }),
        };
      }),
  );
  const stacked = ops.scan(
    count,
    [],
    feeds.map(({ blocks }) => blocks),
    (now) => {
      const copies = new Map<Node, Node>();
      for (const user of region) {
        const operands = user.inputs.map((operand) => {
          const shape = operand.shape.with(axisOf(user), rows);
          const feed = feeds.findIndex((other) => other.user === user && other.operand === operand);
          if (feed >= 0) return ops.broadcast(now.rows[feed], shape);
          const copy = copies.get(baseOf(operand));
          return copy ? ops.view(copy, { ...mapOf(operand), shape }) : ops.view(operand, identityMap(shape));
        });
        copies.set(user, ops.rebuild(user, operands));
      }
      return { states: [], rows: results.map((node) => defined(copies.get(node))) };
    },
  );
  return results.map((node, i) =>
    ops.reshape(ops.moveAxis(stacked.rows[i], 0, axisOf(node)), node.shape.with(axisOf(node), count * rows)),
  );
}
