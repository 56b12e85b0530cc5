import { getOrAdd, range, unique } from "../base/lists.ts";
import { sameShape } from "../base/tensor.ts";
import { contains, image, mapKey, sectionOf, wholeBox } from "../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node, topological } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { replaceRegions, type Sweep } from "./sweep.ts";

/** The first steps are often special, since exporters fold the initial state into them. */
const FIRST_SAMPLE = 2;
/** Finding the pattern takes two whole steps and the one before them. */
const MIN_PRODUCTS = FIRST_SAMPLE + 3;

/** An operand that moves along its source by `shift` each step. */
interface Sequence {
  readonly operand: Node;
  readonly shift: readonly number[];
}

/** One step of a recurrence, as it stands in the unrolled graph. Steps are numbered from it. */
interface Pattern {
  /** Operands first, without views. */
  readonly nodes: readonly Node[];
  /** The nodes of the step before that it reads, and the positions in `nodes` of their successors. */
  readonly states: ReadonlyMap<Node, number>;
  readonly sequences: readonly Sequence[];
}

/**
 * Turns recurrences that an exporter unrolled back into scans. Products that share their weights mark the steps.
 * Two steps are compared to guess the pattern; the guess is then replayed, and only steps that it reproduces
 * node for node are rolled, so a wrong guess changes nothing.
 */
export function rollRecurrences(graph: Graph): Graph {
  const ops = new Ops();
  // With all nodes made by one builder, to replay a step is to get the very same nodes back.
  const outputs = replaceRegions(ops.inline(graph, graph.inputs, {}), ops, (sweep) => rollAll(sweep, ops));
  return { inputs: graph.inputs, outputs };
}

function rollAll(sweep: Sweep, ops: Ops): void {
  const byWeights = new Map<Node, Node[]>();
  for (const node of sweep.order) {
    const weights = node.op === "contract" && !node.known ? node.inputs.find(({ known }) => known) : undefined;
    if (weights) getOrAdd(byWeights, weights, () => []).push(...node.inputs.filter((x) => x !== weights).map(baseOf));
  }
  for (const anchors of byWeights.values()) {
    const steps = anchors.length >= MIN_PRODUCTS ? sampleSteps(anchors.slice(0, MIN_PRODUCTS), sweep) : undefined;
    const pattern = steps && findPattern(steps);
    const run = pattern && longestRun(pattern, ops, sweep);
    if (run && run.steps.length > 2) replaceRun(pattern, run, sweep, ops);
  }
}

function sameOperation(a: Node, b: Node): boolean {
  const detail = (node: Node): string =>
    `${node.op} ${"fn" in node ? node.fn : ""} ${node.dtype} ${node.inputs.length}`;
  return detail(a) === detail(b) && sameShape(a.shape, b.shape);
}

/**
 * A step is what one anchor needs and no anchor before it does. Returns those from `FIRST_SAMPLE` on, unless they touch
 * a replaced region. The walk ends where only the earlier steps go on, since they reach back to the model's inputs.
 */
function sampleSteps(anchors: readonly Node[], sweep: Sweep): Node[][] | undefined {
  const stepOf = new Map<Node, number>();
  const pending = new Set<Node>();
  const claim = (node: Node, step: number): void => {
    if (node.known || step >= (stepOf.get(node) ?? Infinity)) return;
    stepOf.set(node, step);
    if (step >= FIRST_SAMPLE) pending.add(node);
    else pending.delete(node);
  };
  anchors.forEach(claim);
  for (let i = Math.max(...anchors.map((anchor) => sweep.positionOf(anchor))); pending.size > 0; i--) {
    const node = sweep.order[i];
    const step = stepOf.get(node);
    if (pending.delete(node) && !sweep.isFree(node)) return undefined;
    if (step !== undefined) for (const operand of node.inputs) claim(operand, step);
  }
  return anchors
    .map((anchor, step) => topological([anchor], (node) => stepOf.get(node) !== step).filter(({ op }) => op !== "view"))
    .slice(FIRST_SAMPLE);
}

function findPattern([before, nodes, after]: readonly (readonly Node[])[]): Pattern | undefined {
  const matches = (node: Node, i: number): boolean =>
    node.op !== "scan" && node.op !== "input" && sameOperation(node, after[i]);
  if (nodes.length !== after.length || !nodes.every(matches)) return undefined;
  const positions = new Map(nodes.map((node, i) => [node, i]));
  const states = new Map<Node, number>();
  const sequences = new Map<Node, Sequence>();
  for (const [i, node] of nodes.entries())
    for (const [k, operand] of node.inputs.entries()) {
      const next = after[i].inputs[k];
      if (positions.has(baseOf(operand)) || operand === next) continue;
      const successor = positions.get(baseOf(next));
      if (successor !== undefined && before.includes(baseOf(operand))) states.set(baseOf(operand), successor);
      else if (baseOf(operand) !== baseOf(next)) return undefined;
      else
        sequences.set(operand, {
          operand,
          shift: mapOf(next).coordinates.map(({ offset }, axis) => offset - mapOf(operand).coordinates[axis].offset),
        });
    }
  return states.size > 0 ? { nodes, states, sequences: [...sequences.values()] } : undefined;
}

/** The rows of a sequence for `count` steps from step `first`, if its source has them. */
function rowsOf({ operand, shift }: Sequence, first: number, count: number, ops: Ops): Node | undefined {
  const coordinates = mapOf(operand).coordinates.map(({ offset, steps }, axis) => ({
    offset: offset + first * shift[axis],
    steps: [shift[axis], ...steps],
  }));
  const map = { shape: [count, ...operand.shape], coordinates };
  return contains(wholeBox(baseOf(operand).shape), image(map)) ? ops.view(baseOf(operand), map) : undefined;
}

function instantiate(
  { nodes, states, sequences }: Pattern,
  given: readonly Node[],
  rows: readonly Node[],
  ops: Ops,
): Node[] {
  const replacements = new Map<Node, Node>([...states.keys()].map((state, i) => [state, given[i]]));
  for (const [i, { operand }] of sequences.entries()) replacements.set(operand, rows[i]);
  const inside = new Set(nodes);
  for (const base of nodes.flatMap(({ inputs }) => inputs.map(baseOf)))
    if (!inside.has(base) && !replacements.has(base)) replacements.set(base, base);
  return ops.substitute(nodes, replacements);
}

const nextStates = ({ states }: Pattern, step: readonly Node[]): Node[] =>
  [...states.values()].map((position) => step[position]);

interface Run {
  readonly first: number;
  readonly initial: readonly Node[];
  readonly steps: readonly (readonly Node[])[];
}

function longestRun(pattern: Pattern, ops: Ops, sweep: Sweep): Run {
  const replay = (step: number, states: readonly Node[]): Node[] | undefined => {
    const rows = pattern.sequences.map((sequence) => rowsOf(sequence, step, 1, ops));
    if (!rows.every((row) => row !== undefined)) return undefined;
    const nodes = instantiate(
      pattern,
      states,
      rows.map((row) => ops.at(row, 0, 0)),
      ops,
    );
    return nodes.every((node, i) => sweep.isFree(node) && sameOperation(node, pattern.nodes[i])) ? nodes : undefined;
  };
  let first = 0;
  let initial = [...pattern.states.keys()];
  const steps = [pattern.nodes];
  for (
    let next = replay(1, nextStates(pattern, steps[0]));
    next;
    next = replay(steps.length, nextStates(pattern, next))
  )
    steps.push(next);
  for (
    let earlier = guessEarlierStates(pattern, initial, ops);
    earlier;
    earlier = guessEarlierStates(pattern, initial, ops)
  ) {
    const step = replay(first - 1, earlier);
    if (!step || nextStates(pattern, step).some((state, i) => state !== initial[i])) break;
    steps.unshift(step);
    [first, initial] = [first - 1, earlier];
  }
  return { first, initial, steps };
}

/** Lays the pattern over the nodes that computed `later`, to see what stands where its states do. */
function guessEarlierStates(pattern: Pattern, later: readonly Node[], ops: Ops): Node[] | undefined {
  const counterparts = new Map(nextStates(pattern, pattern.nodes).map((node, i) => [node, later[i]]));
  const found = new Map<Node, Node | undefined>();
  for (const node of pattern.nodes.toReversed()) {
    const counterpart = counterparts.get(node);
    if (!counterpart) continue;
    if (!sameOperation(node, counterpart)) return undefined;
    for (const [k, operand] of node.inputs.entries()) {
      const base = baseOf(operand);
      const actual = counterpart.inputs[k];
      if (!sameShape(operand.shape, actual.shape)) return undefined;
      if (pattern.states.has(base)) found.set(base, found.get(base) ?? unview(operand, actual, ops));
      else if (!counterparts.has(base)) counterparts.set(base, baseOf(actual));
    }
  }
  const states = [...pattern.states.keys()].map((state) => found.get(state));
  return states.every((state) => state !== undefined) ? states : undefined;
}

/** What `actual` is a view of, in the way that `model` is a view of its own base. */
function unview(model: Node, actual: Node, ops: Ops): Node | undefined {
  const { shape, dtype } = baseOf(model);
  const map = mapOf(model);
  if (actual.dtype !== dtype) return undefined;
  if (mapKey(map) === mapKey(mapOf(actual)) && sameShape(shape, baseOf(actual).shape)) return baseOf(actual);
  const section = sectionOf(map, shape);
  return section && ops.view(actual, section);
}

function replaceRun(pattern: Pattern, { first, initial, steps }: Run, sweep: Sweep, ops: Ops): void {
  const rolled = new Set(steps.flat());
  const statePositions = [...pattern.states.values()];
  const isFinalState = (step: number, position: number): boolean =>
    step === steps.length - 1 && statePositions.includes(position);
  const escaping = steps.flatMap((nodes, step) =>
    range(nodes.length)
      .filter((i) => sweep.escapes(nodes[i], rolled))
      .map((position) => ({ step, position })),
  );
  const stacked = unique(
    escaping.filter(({ step, position }) => !isFinalState(step, position)).map(({ position }) => position),
  );

  const sequences = pattern.sequences.map((sequence) => rowsOf(sequence, first, steps.length, ops) as Node);
  const results = ops.scan(steps.length, initial, sequences, (now) => {
    const nodes = instantiate(pattern, now.states, now.rows, ops);
    return { states: nextStates(pattern, nodes), rows: stacked.map((position) => nodes[position]) };
  });
  const replacement = (step: number, position: number): Node =>
    stacked.includes(position)
      ? ops.at(results.rows[stacked.indexOf(position)], 0, step)
      : results.states[statePositions.indexOf(position)];
  sweep.replace(
    rolled,
    new Map(escaping.map(({ step, position }) => [steps[step][position], replacement(step, position)])),
  );
}
