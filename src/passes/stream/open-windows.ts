import { getOrAdd, leastBy } from "../../base/lists.ts";
import { bytesPer, type Shape, sizeOf } from "../../base/tensor.ts";
import { applyToBatch, repeated } from "../../graph/batch.ts";
import { along, contains, image, wholeBox } from "../../graph/index-map.ts";
import {
  baseOf,
  mapOf,
  type Node,
  type NodeOf,
  scanOperands,
  topological,
  usersOf,
  variesAlong,
} from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { canFail, countFlops } from "../../graph/work.ts";
import type { Handover } from "./cut.ts";
import type { Ring } from "./rings.ts";
import { coordinateFollowing, operandAxis } from "./sliding.ts";
import { Taint } from "./taint.ts";

/** How many windows take their steps together: a power of two. Four are enough to multiply as fast as weights can be read. */
export const BLOCK = 4;
/** Where every row of a recurrence is wanted, every row of every open window must be kept. */
const MAX_HISTORY_BYTES = 4 << 20;

/** A state of the recurrence. `input` and `next` have a first axis over a block's windows, the youngest first. */
export interface OpenState {
  readonly input: NodeOf<"input">;
  readonly next: Node;
  /** For one window, on its first step. */
  readonly initial: Node;
}

/** A result of the scans for the window that ends with the next tick: a final `state`, or each step's `row`. */
export interface OpenResult {
  readonly input: NodeOf<"input">;
  readonly state?: OpenState;
  readonly row?: Node;
  /** The same, computed afresh. */
  readonly cold: Node;
}

/**
 * A recurrence over a window starts afresh in each, so no state carries over from tick to tick. But every row belongs
 * to `length` windows at once, each of another age, and a block of them can take their step on it together: a matrix
 * product where there were matrix-vector products.
 */
export interface OpenWindows {
  readonly length: number;
  readonly states: readonly OpenState[];
  /** What depends on a window's age. The input is `BLOCK` rows of the value, from the number of the block's step on. */
  readonly tables: readonly Handover[];
  readonly results: readonly OpenResult[];
  /** The step of one window: inputs for its states and its row of each table; its next states, then its results' rows. */
  readonly alone: Record<"states" | "tables" | "outputs", readonly Node[]>;
  /** The given outputs, in terms of those results. */
  readonly outputs: readonly Node[];
}

export function openWindows(
  outputs: readonly Node[],
  rings: readonly Ring[],
  ops: Ops,
  banned: ReadonlySet<Node> = new Set(),
): OpenWindows | undefined {
  const order = topological(outputs);
  const work = (scan: NodeOf<"scan">): number => scan.length * countFlops(scan.body);
  const scans = order.filter(
    (node): node is NodeOf<"scan"> =>
      node.op === "scan" && node.length >= BLOCK && node.states > 0 && work(node) > 0 && !banned.has(node),
  );
  if (scans.length === 0) return undefined;
  const { length } = leastBy(scans, (scan) => -work(scan));
  const opener = new Opener(length, rings, ops);
  const users = usersOf(order);
  const opened = scans.filter((scan) => scan.length === length && opener.open(scan));
  if (opened.length === 0)
    return openWindows(outputs, rings, ops, new Set([...banned, ...scans.filter((scan) => scan.length === length)]));

  const stand = new Map(
    opened
      .flatMap((scan) => users.get(scan) ?? [])
      .map((result) => [result, ops.input("result", result.dtype, result.shape)]),
  );
  const rest = ops.substitute(outputs, stand);
  const needed = new Set(topological(rest));
  const wanted = [...stand].filter(([, input]) => needed.has(input)) as [NodeOf<"result">, NodeOf<"input">][];
  const isStack = ({ index, inputs: [scan] }: NodeOf<"result">): boolean => index >= (scan as NodeOf<"scan">).states;
  const tooLarge = wanted.find(
    ([result]) => isStack(result) && length * sizeOf(result.shape) * bytesPer(result.dtype) > MAX_HISTORY_BYTES,
  );
  if (tooLarge) return openWindows(outputs, rings, ops, new Set([...banned, tooLarge[0].inputs[0]]));

  const results = wanted.map(([result, input]): OpenResult => {
    const { states, outputs: stepped } = opener.steps.get(result.inputs[0]) as Step;
    return isStack(result)
      ? { input, row: stepped[result.index], cold: result }
      : { input, state: states[result.index], cold: result };
  });
  const states = [...opener.steps.values()].flatMap((step) => step.states);
  const read = new Set(topological([...opener.steps.values()].flatMap((step) => step.outputs)));
  const tables = opener.tables.filter(({ input }) => read.has(input));
  return { length, states, tables, results, alone: stepAlone({ states, tables, results }, ops), outputs: rest };
}

/** A block whose windows are all the same one, of which only the first is asked for. */
function stepAlone(
  { states, tables, results }: Pick<OpenWindows, "states" | "tables" | "results">,
  ops: Ops,
): OpenWindows["alone"] {
  const inputs = [...states, ...tables].map(({ input }) => input);
  const singles = inputs.map(({ name, dtype, shape }) => ops.input(name, dtype, shape.slice(1)));
  const outputs = ops.substitute(
    [...states.map(({ next }) => next), ...results.flatMap(({ row }) => row ?? [])],
    new Map(inputs.map((input, i) => [input, repeated(ops, singles[i], BLOCK)])),
  );
  return {
    states: singles.slice(0, states.length),
    tables: singles.slice(states.length),
    outputs: outputs.map((all) => ops.at(all, 0, 0)),
  };
}

interface Step {
  readonly states: readonly OpenState[];
  readonly outputs: readonly Node[];
}

class Opener {
  readonly steps = new Map<Node, Step>();
  readonly tables: Handover[] = [];
  private readonly length: number;
  private readonly ops: Ops;
  private readonly rings: ReadonlySet<Node>;
  private readonly old: Taint;
  private readonly aged = new Map<string, Node | null>();

  constructor(length: number, rings: readonly Ring[], ops: Ops) {
    this.length = length;
    this.ops = ops;
    this.rings = new Set(rings.map(({ older }) => older));
    this.old = new Taint(this.rings);
  }

  open(scan: NodeOf<"scan">): boolean {
    const { ops } = this;
    const { states, sequences, fixed } = scanOperands(scan, scan.inputs);
    const initial = states.map((x) => this.forNewestWindow(x));
    const rows = sequences.map((x) => this.byAge(x, 0));
    const usable = scan.inputs.some((x) => this.old.has(x)) && !fixed.some((x) => this.old.has(x));
    if (!usable || !initial.every((x) => x !== undefined) || !rows.every((x) => x !== undefined)) return false;
    ops.origin = scan.origin;
    const inputs = states.map(({ dtype, shape }) => ops.input("open states", dtype, [BLOCK, ...shape]));
    const outputs = applyToBatch(
      ops,
      scan.body,
      [...inputs, ...rows, ...fixed.map((x) => repeated(ops, x, BLOCK))],
      BLOCK,
    );
    // A block's windows that have not begun or have ended take steps too, on values that could fail a check.
    if (canFail({ inputs, outputs })) return false;
    this.steps.set(scan, {
      states: inputs.map((input, i) => ({ input, next: outputs[i], initial: initial[i] })),
      outputs,
    });
    return true;
  }

  /** A value of the current window, computed instead for the window that takes its first step now. */
  private forNewestWindow(value: Node): Node | undefined {
    const readers = topological([value]).flatMap((node) => (node.op === "view" ? [] : node.inputs));
    const moved = new Map<Node, Node>();
    for (const operand of [value, ...readers].filter((x) => this.rings.has(baseOf(x)))) {
      const later = this.later(operand, operand.shape, mapOf(operand).coordinates[0].steps);
      if (!later) return undefined;
      moved.set(operand, later);
    }
    return this.ops.substitute([value], moved)[0];
  }

  /** A view of a ring, `length - 1` rows on, with a new shape and new steps through time. */
  private later(operand: Node, shape: Shape, steps: readonly number[]): Node | undefined {
    const { coordinates } = mapOf(operand);
    const map = { shape, coordinates: coordinates.with(0, { offset: coordinates[0].offset + this.length - 1, steps }) };
    return contains(wholeBox(baseOf(operand).shape), image(map)) ? this.ops.view(baseOf(operand), map) : undefined;
  }

  /** Along `axis`, the result has for each window of a block the operand's row at that window's age. */
  private byAge(operand: Node, axis: number): Node | undefined {
    if (!this.old.has(operand)) return this.fromTable(operand, axis);
    const shape = operand.shape.with(axis, BLOCK);
    const base = baseOf(operand);
    const map = mapOf(operand);
    const time = coordinateFollowing(operand, axis);
    if (time === undefined) return undefined;
    const { offset, steps } = map.coordinates[time];
    if (this.rings.has(base)) return time === 0 ? this.later(operand, shape, steps.with(axis, 0)) : undefined;
    if (offset !== 0 || base.shape[time] !== this.length || `${steps}` !== `${along(steps.length, axis).steps}`)
      return undefined;
    const aged = getOrAdd(this.aged, `${base.id} ${time}`, () => this.nodeByAge(base, time) ?? null);
    return aged ? this.ops.view(aged, { ...map, shape }) : undefined;
  }

  private fromTable(operand: Node, axis: number): Node {
    const { ops } = this;
    if (!variesAlong(operand, axis)) return ops.slice(operand, axis, 0, BLOCK);
    const byAge = ops.withoutBroadcast(ops.moveAxis(operand, axis, 0));
    const input = ops.input("by age", operand.dtype, byAge.shape.with(0, BLOCK));
    this.tables.push({ input, value: ops.pad(byAge, 0, BLOCK - 1, BLOCK - 1, 0) });
    return ops.broadcast(ops.moveAxis(input, 0, axis), operand.shape.with(axis, BLOCK));
  }

  private nodeByAge(node: Node, time: number): Node | undefined {
    if (node.op === "result") {
      const step = this.steps.get(node.inputs[0]);
      return step && time === 0 && node.index >= step.states.length ? step.outputs[node.index] : undefined;
    }
    const axis = operandAxis(node, time);
    const operands = axis === undefined ? [undefined] : node.inputs.map((x) => this.byAge(x, axis));
    return operands.every((x) => x !== undefined) ? this.ops.rebuild(node, operands) : undefined;
  }
}
