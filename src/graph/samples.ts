// Proves that an axis is a batch. It might as well be time, or assets that a model ranks against each other.
import { isDeepStrictEqual } from "node:util";
import { defined } from "../base/errors.ts";
import { getOrAdd, range } from "../base/lists.ts";
import { type Shape, sameShape, sizeOf } from "../base/tensor.ts";
import { type Affine, along, type IndexMap, mapKey, substitute, unflatten } from "./index-map.ts";
import {
  applyRule,
  type Graph,
  type Node,
  type NodeOf,
  type Rules,
  scanOperands,
  topological,
  variesAlong,
} from "./node.ts";
import { Ops } from "./ops.ts";
import { runsOf } from "./view-algebra.ts";

/** Where the samples lie in a tensor: index `i` of `axis` belongs to sample `floor(i / stride) % count`. */
interface Place {
  readonly axis: number;
  readonly stride: number;
}

type Places = readonly (Place | undefined)[];

/** What one sample has of a tensor. Without a place, all samples share the whole of it. */
interface Part {
  readonly node: Node;
  readonly place?: Place;
}

interface Batch {
  readonly ops: Ops;
  readonly count: number;
}

/** Some element may depend on another sample than its own, or on which sample it is. */
class Mixed extends Error {}

function prove(condition: unknown): asserts condition {
  if (!condition) throw new Mixed();
}

/** A part as an operand of something whose samples lie at `place`. A shared tensor must be the same for each. */
function placed({ ops, count }: Batch, { node, place: own }: Part, place: Place | undefined): Node {
  if (own || !place) {
    prove(isDeepStrictEqual(own, place));
    return node;
  }
  const extent = node.shape[place.axis];
  prove(extent % (count * place.stride) === 0 && !variesAlong(node, place.axis));
  return ops.slice(node, place.axis, 0, extent / count);
}

/** For a primitive that keeps its operands' first `freeAxes` axes, and does the same at each index of them. */
function alike(node: Node, batch: Batch, operands: readonly Part[], freeAxes = node.shape.length): Part[] {
  const place = operands.find((operand) => operand.place)?.place;
  prove(!place || place.axis < freeAxes);
  const narrowed = operands.map((operand) => placed(batch, operand, place));
  return [{ node: batch.ops.rebuild(node, narrowed), place }];
}

const alikeInRows = (node: Node, batch: Batch, operands: readonly Part[]): Part[] =>
  alike(node, batch, operands, node.shape.length - 1);

/** A view's map for one sample, with the axis of `to` split in two around the samples, if they go from `from` to there. */
function mapWithin(map: IndexMap, source: Shape, from: Place, to: Place, count: number): IndexMap | undefined {
  const digitsOf = (shape: Shape, { axis, stride }: Place): number[] => [shape[axis] / (count * stride), count, stride];
  if (!digitsOf(map.shape, to).every(Number.isInteger)) return undefined;
  const shape = map.shape.toSpliced(to.axis, 1, ...digitsOf(map.shape, to));
  const sample = to.axis + 1;
  const joined = range(shape.length).map((axis) => [count * to.stride, to.stride, 1][axis - to.axis] ?? 0);
  const split = map.shape.map((_, axis): Affine => {
    return axis === to.axis ? { offset: 0, steps: joined } : along(shape.length, axis < to.axis ? axis : axis + 2);
  });
  const coordinates = map.coordinates.map((coordinate) => substitute(coordinate, { shape, coordinates: split }));
  const [outer, read, inner] = unflatten(coordinates[from.axis], shape, digitsOf(source, from)) ?? [];
  if (read?.offset !== 0 || read.steps.some((step, axis) => step !== Number(axis === sample))) return undefined;
  const rest = coordinates.with(from.axis, {
    offset: outer.offset * from.stride + inner.offset,
    steps: outer.steps.map((step, axis) => step * from.stride + inner.steps[axis]),
  });
  if (rest.some(({ steps }) => steps[sample] !== 0)) return undefined;
  return { shape: shape.with(sample, 1), coordinates: rest };
}

function viewPart(
  { map, inputs }: NodeOf<"view">,
  { ops, count }: Batch,
  [{ node, place: from }]: readonly Part[],
): Part[] {
  if (!from) return [{ node: ops.view(node, map) }];
  for (const [axis, step] of map.coordinates[from.axis].steps.entries()) {
    const place = { axis, stride: from.stride / step };
    const within = step > 0 && mapWithin(map, inputs[0].shape, from, place, count);
    if (within) return [{ node: ops.merge(ops.view(node, within), map.shape.map(() => 1).with(axis, 3)), place }];
  }
  throw new Mixed();
}

function mergePart({ groups, inputs }: NodeOf<"merge">, { ops }: Batch, [{ node, place }]: readonly Part[]): Part[] {
  if (!place) return [{ node: ops.merge(node, groups) }];
  const { shape } = inputs[0];
  const runs = runsOf(range(shape.length), groups);
  const axis = runs.findIndex((run) => run.includes(place.axis));
  const inner = runs[axis].filter((other) => other > place.axis).map((other) => shape[other]);
  return [{ node: ops.merge(node, groups), place: { axis, stride: place.stride * sizeOf(inner) } }];
}

const shifted = (place: Place | undefined, by: number): Place | undefined =>
  place && { ...place, axis: place.axis + by };

function scanParts(scan: NodeOf<"scan">, batch: Batch, operands: readonly Part[]): Part[] {
  const { ops } = batch;
  const { states, sequences, fixed } = scanOperands(scan, operands);
  prove(sequences.every(({ place }) => place?.axis !== 0));
  const step = (now: readonly Node[], places: Places, rows: readonly Node[]): Part[] =>
    partsOf(batch, scan.body, [
      ...now.map((node, i) => ({ node, place: places[i] })),
      ...rows.map((node, i) => ({ node, place: shifted(sequences[i].place, -1) })),
      ...fixed,
    ]);

  // A state that starts out shared, as zeros do, learns its place from what the first step makes of it.
  const firstRows = sequences.map(({ node }) => ops.input("row", node.dtype, node.shape.slice(1)));
  const initialAt = (places: Places): Node[] => states.map((state, i) => placed(batch, state, places[i]));
  const settle = (places: Places): Places => {
    const next = step(initialAt(places), places, firstRows);
    const learnt = places.map((place, i) => place ?? next[i].place);
    return isDeepStrictEqual(learnt, places) ? places : settle(learnt);
  };
  const places = settle(states.map(({ place }) => place));

  let rows: Part[] = [];
  const narrowed = sequences.map(({ node }) => node);
  const results = ops.scan(scan.length, initialAt(places), narrowed, (now) => {
    const next = step(now.states, places, now.rows);
    rows = next.slice(scan.states);
    return { states: places.map((place, i) => placed(batch, next[i], place)), rows: rows.map(({ node }) => node) };
  });
  return [
    ...results.states.map((node, i) => ({ node, place: places[i] })),
    ...results.rows.map((node, i) => ({ node, place: shifted(rows[i].place, 1) })),
  ];
}

/** Each primitive on one sample's parts of its operands. */
const PARTS: Rules<[Batch, readonly Part[]], Part[]> = {
  input: (node) => [{ node }],
  constant: (node) => [{ node }],
  view: viewPart,
  merge: mergePart,
  concat: alike,
  map: alike,
  reduce: alike,
  contract: alike,
  gather: alike,
  forest: alike,
  sort: alikeInRows,
  scatter: alikeInRows,
  scan: scanParts,
  result: (node, _, results) => [results[node.index]],
};

function partsOf(batch: Batch, graph: Graph, args: readonly Part[]): Part[] {
  const parts = new Map<Node, Part[]>(graph.inputs.map((input, i) => [input, [args[i]]]));
  const partOf = (node: Node): Part[] => (node.known ? [{ node }] : defined(parts.get(node)));
  for (const node of topological(graph.outputs, (node) => node.known || parts.has(node)))
    parts.set(node, applyRule(PARTS, node, batch, node.inputs.flatMap(partOf)));
  return graph.outputs.flatMap(partOf);
}

/** All that a node is, apart from its operands and a scan's body. */
function meaningOf(node: Node): unknown {
  const { id: _id, inputs, origin: _origin, ...rest } = node;
  const common = [node.op, node.dtype, node.shape, inputs.length];
  if (node.op === "constant") return [common, node.value.data];
  if (node.op === "view") return [common, mapKey(node.map)];
  if (node.op === "scan") return [common, node.length, node.states, node.sequences];
  return rest;
}

/** Whether two graphs are the same computation, node for node. */
function sameGraph(a: Graph, b: Graph): boolean {
  if (a.outputs.length !== b.outputs.length) return false;
  const compared = new Map<Node, Set<Node>>();
  const pairs = a.outputs.map((output, i) => [output, b.outputs[i]]);
  for (const [x, y] of pairs) {
    const partners = getOrAdd(compared, x, () => new Set());
    if (partners.has(y)) continue;
    partners.add(y);
    if (x.op === "input") {
      if (y !== b.inputs[a.inputs.indexOf(x)]) return false;
    } else if (!isDeepStrictEqual(meaningOf(x), meaningOf(y))) return false;
    if (x.op === "scan" && y.op === "scan" && !sameGraph(x.body, y.body)) return false;
    for (const [i, operand] of x.inputs.entries()) pairs.push([operand, y.inputs[i]]);
  }
  return true;
}

/** The place of the samples in a tensor that is `count` of `part`, end to end along one axis. */
function placeIn(whole: Shape, part: Shape, count: number): Place | undefined {
  if (sameShape(whole, part)) return undefined;
  const axis = part.findIndex((extent, axis) => extent !== whole[axis]);
  prove(axis >= 0 && sameShape(whole, part.with(axis, part[axis] * count)));
  return { axis, stride: part[axis] };
}

/**
 * Whether `whole` gives each of its `count` samples just what `single` gives that sample alone. It follows the samples
 * through `whole`, which yields one sample's graph, and compares that with `single`. False means that it found no proof.
 * A proof holds for its own `count` only: a lag of five rows does not show among three.
 */
export function separatesSamples(single: Graph, whole: Graph, count: number): boolean {
  const batch = { ops: new Ops(), count };
  try {
    const args = single.inputs.map((node, i) => ({ node, place: placeIn(whole.inputs[i].shape, node.shape, count) }));
    const outputs = partsOf(batch, whole, args).map((part, i) =>
      placed(batch, part, placeIn(whole.outputs[i].shape, single.outputs[i].shape, count)),
    );
    return sameGraph({ inputs: single.inputs, outputs }, single);
  } catch (error) {
    if (error instanceof Mixed) return false;
    throw error;
  }
}
