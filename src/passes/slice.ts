import { defined } from "../base/errors.ts";
import { getOrAdd, range } from "../base/lists.ts";
import { sizeOf } from "../base/tensor.ts";
import {
  type Box,
  boxMap,
  boxShape,
  compose,
  contains,
  hull,
  identityMap,
  image,
  wholeBox,
  within,
} from "../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node, type NodeOf, topological } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { type Fetch, partOf } from "../graph/parts.ts";

/** Two boxes are computed as one if that wastes no more than this share. */
const TOLERATED_WASTE = 0.1;
const MAX_BOXES = 8;
/** Each part of a sort goes through whole rows again. */
const MAX_SORTED_BOXES = 2;

const volumeOf = (box: Box): number => sizeOf(boxShape(box));

function withBox(boxes: readonly Box[], box: Box, most: number): Box[] {
  const near = boxes.find(
    (other) => volumeOf(hull(other, box)) <= (1 + TOLERATED_WASTE) * (volumeOf(other) + volumeOf(box)),
  );
  if (near)
    return withBox(
      boxes.filter((other) => other !== near),
      hull(near, box),
      most,
    );
  return boxes.length < most ? [...boxes, box] : [boxes.reduce(hull, box)];
}

/** Computes only the parts of each tensor that the outputs need: often the last row of many. */
export function sliceToDemand(graph: Graph): Graph {
  const order = topological(graph.outputs).filter(({ op }) => op !== "view");
  const isLeaf = (node: Node): boolean => node.op === "input" || node.op === "constant";
  const wholeOutputs = (fetch: Fetch): Node[] =>
    graph.outputs.map((output) => fetch(output, identityMap(output.shape)));

  // Going backwards, a dry run of each rule shows what it would fetch.
  const demands = new Map<Node, Box[]>();
  const results = new Map<Node, Map<number, Box>>();
  const scratch = new Ops();
  const demand: Fetch = (operand, map) => {
    const base = baseOf(operand);
    const most = base.op === "sort" ? MAX_SORTED_BOXES : MAX_BOXES;
    if (!isLeaf(base)) demands.set(base, withBox(demands.get(base) ?? [], image(compose(mapOf(operand), map)), most));
    return scratch.full(operand.dtype, map.shape, 0);
  };
  wholeOutputs(demand);
  for (const node of order.toReversed()) {
    const boxes = demands.get(node);
    if (node.op === "scan" && results.has(node)) scanOperandsNeeded(node, defined(results.get(node)), demand);
    if (!boxes) continue;
    if (node.op === "result") getOrAdd(results, node.inputs[0], () => new Map()).set(node.index, boxes.reduce(hull));
    else for (const box of boxes) partOf(node, box, scratch, demand);
  }

  const ops = new Ops();
  const parts = new Map<Node, { box: Box; value: Node }[]>();
  const scans = new Map<Node, Map<number, Node>>();
  const supply: Fetch = (operand, outer) => {
    const base = baseOf(operand);
    const map = compose(mapOf(operand), outer);
    if (isLeaf(base)) return ops.view(base, map);
    const { box, value } = defined(
      parts.get(base)?.find(({ box }) => contains(box, image(map))),
      "a demanded part",
    );
    return ops.view(value, within(map, box));
  };
  for (const node of order) {
    if (node.op === "scan" && results.has(node))
      scans.set(node, trimScan(node, defined(results.get(node)), ops, supply));
    const result = node.op === "result" ? scans.get(node.inputs[0])?.get(node.index) : undefined;
    if (result) parts.set(node, [{ box: wholeBox(result.shape), value: result }]);
    else parts.set(node, demands.get(node)?.map((box) => ({ box, value: partOf(node, box, ops, supply) })) ?? []);
  }
  return { inputs: graph.inputs, outputs: wholeOutputs(supply) };
}

/** A scan stops after the last step whose rows are wanted, unless its final state is. */
function stepsNeeded(scan: NodeOf<"scan">, wanted: ReadonlyMap<number, Box>): number {
  return Math.max(...[...wanted].map(([index, box]) => (index < scan.states ? scan.length : box[0][1])));
}

function scanOperandsNeeded(scan: NodeOf<"scan">, wanted: ReadonlyMap<number, Box>, fetch: Fetch): Node[] {
  return scan.inputs.map((operand, i) => {
    const isSequence = i >= scan.states && i < scan.states + scan.sequences;
    const box = wholeBox(operand.shape);
    return fetch(operand, boxMap(isSequence ? box.with(0, [0, stepsNeeded(scan, wanted)]) : box));
  });
}

function trimScan(scan: NodeOf<"scan">, wanted: ReadonlyMap<number, Box>, ops: Ops, fetch: Fetch): Map<number, Node> {
  const kept = range(scan.body.outputs.length).filter((index) => index < scan.states || wanted.has(index));
  const body = sliceToDemand({ inputs: scan.body.inputs, outputs: kept.map((index) => scan.body.outputs[index]) });
  const results = ops.rescan(
    { ...scan, body, length: stepsNeeded(scan, wanted) },
    scanOperandsNeeded(scan, wanted, fetch),
  );
  return new Map(kept.map((index, i) => [index, results[i]]));
}
