import { getOrAdd, leastBy } from "../../base/lists.ts";
import { bytesPer, sizeOf } from "../../base/tensor.ts";
import { applyToBatch, repeated } from "../../graph/batch.ts";
import { along, contains, image, pickAxes, wholeBox } from "../../graph/index-map.ts";
import { baseOf, mapOf, type Node, type NodeOf, scanOperands, topological, usersOf } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { countFlops } from "../../graph/work.ts";
import type { Ring } from "./rings.ts";
import { coordinateFollowing, operandAxis } from "./sliding.ts";
import { Taint } from "./taint.ts";

const MIN_STEPS = 4;
/** Where every row of a recurrence is wanted, every row of every open window must be kept. */
const MAX_HISTORY_BYTES = 4 << 20;

/** A tensor that one step of the open windows updates. Its first axis is the window's age. */
export interface Aged {
  readonly input: NodeOf<"input">;
  readonly next: Node;
}

/**
 * A recurrence over a window starts afresh in each, so no state carries over from tick to tick. But every row belongs
 * to `length` windows at once, each of another age, and all of them can take their step on it together: one matrix
 * product where there was a chain of `length` matrix-vector products.
 */
export interface OpenWindows {
  readonly length: number;
  readonly states: readonly Aged[];
  /** `input` stands for the last `length` values of `next`, oldest first. */
  readonly histories: readonly Aged[];
  /** The scans' results for the current window: as they are read off the open ones, and as they are computed afresh. */
  readonly results: readonly { readonly input: NodeOf<"input">; readonly warm: Node; readonly cold: Node }[];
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
      node.op === "scan" && node.length >= MIN_STEPS && node.states > 0 && work(node) > 0 && !banned.has(node),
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
    ([result]) => isStack(result) && 2 * length * sizeOf(result.shape) * bytesPer(result.dtype) > MAX_HISTORY_BYTES,
  );
  if (tooLarge) return openWindows(outputs, rings, ops, new Set([...banned, tooLarge[0].inputs[0]]));

  const histories: Aged[] = [];
  const results = wanted.map(([result, input]) => {
    const { states, outputs: stepped } = opener.steps.get(result.inputs[0]) as Step;
    if (!isStack(result)) return { input, warm: ops.at(states[result.index].input, 0, length - 1), cold: result };
    const history = ops.input("history", result.dtype, [length, ...result.shape]);
    histories.push({ input: history, next: stepped[result.index] });
    // The current window took its row r when it was r steps old: a diagonal.
    return { input, warm: ops.view(history, pickAxes(result.shape, [0, ...result.shape.keys()])), cold: result };
  });
  return {
    length,
    states: [...opener.steps.values()].flatMap(({ states }) => states),
    histories,
    results,
    outputs: rest,
  };
}

interface Step {
  readonly states: readonly Aged[];
  readonly outputs: readonly Node[];
}

class Opener {
  readonly steps = new Map<Node, Step>();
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
    const { ops, length } = this;
    const { states, sequences, fixed } = scanOperands(scan, scan.inputs);
    const initial = states.map((x) => this.forNewestWindow(x));
    const rows = sequences.map((x) => this.byAge(x, 0));
    const usable = scan.inputs.some((x) => this.old.has(x)) && !fixed.some((x) => this.old.has(x));
    if (!usable || !initial.every((x) => x !== undefined) || !rows.every((x) => x !== undefined)) return false;
    ops.origin = scan.origin;
    const inputs = states.map(({ dtype, shape }) => ops.input("open states", dtype, [length, ...shape]));
    const before = inputs.map((input, i) =>
      ops.concat([repeated(ops, initial[i], 1), ops.slice(input, 0, 0, length - 1)], 0),
    );
    const outputs = applyToBatch(
      ops,
      scan.body,
      [...before, ...rows, ...fixed.map((x) => repeated(ops, x, length))],
      length,
    );
    this.steps.set(scan, { states: inputs.map((input, i) => ({ input, next: outputs[i] })), outputs });
    return true;
  }

  /** A value of the current window, computed instead for the window that takes its first step now. */
  private forNewestWindow(value: Node): Node | undefined {
    const readers = topological([value]).flatMap((node) => (node.op === "view" ? [] : node.inputs));
    const moved = new Map<Node, Node>();
    for (const operand of [value, ...readers].filter((x) => this.rings.has(baseOf(x)))) {
      const later = this.later(operand, mapOf(operand).coordinates[0].steps);
      if (!later) return undefined;
      moved.set(operand, later);
    }
    return this.ops.substitute([value], moved)[0];
  }

  /** A view of a ring, `length - 1` rows on, with new steps through time. */
  private later(operand: Node, steps: readonly number[]): Node | undefined {
    const { shape, coordinates } = mapOf(operand);
    const map = { shape, coordinates: coordinates.with(0, { offset: coordinates[0].offset + this.length - 1, steps }) };
    return contains(wholeBox(baseOf(operand).shape), image(map)) ? this.ops.view(baseOf(operand), map) : undefined;
  }

  /** Row r along `axis` of the result is the operand's row r in the window that is r steps old. */
  private byAge(operand: Node, axis: number): Node | undefined {
    if (!this.old.has(operand)) return operand;
    const base = baseOf(operand);
    const map = mapOf(operand);
    const time = coordinateFollowing(operand, axis);
    if (time === undefined) return undefined;
    const { offset, steps } = map.coordinates[time];
    if (this.rings.has(base)) return time === 0 ? this.later(operand, steps.with(axis, 0)) : undefined;
    if (offset !== 0 || base.shape[time] !== this.length || `${steps}` !== `${along(steps.length, axis).steps}`)
      return undefined;
    const aged = getOrAdd(this.aged, `${base.id} ${time}`, () => this.nodeByAge(base, time) ?? null);
    return aged ? this.ops.view(aged, map) : undefined;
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
