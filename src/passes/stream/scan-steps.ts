// Rewrites the scans over a window as a few of their steps, from given states, on the rings' newest rows.
import { getOrAdd } from "../../base/lists.ts";
import type { Shape } from "../../base/tensor.ts";
import { applyToBatch, repeated } from "../../graph/batch.ts";
import { along, contains, image, wholeBox } from "../../graph/index-map.ts";
import { baseOf, mapOf, type Node, type NodeOf, scanOperands, topological, variesAlong } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { canFail } from "../../graph/work.ts";
import type { Handover } from "./cut.ts";
import type { Ring } from "./rings.ts";
import { coordinateFollowing, operandAxis } from "./sliding.ts";
import { Taint } from "./taint.ts";

/** How many windows take their steps together: a power of two. Four are enough to multiply as fast as weights can be read. */
export const BLOCK = 4;

/** A state of the recurrence. In a block, `input` and `next` have a first axis over its windows, the youngest first. */
export interface OpenState {
  readonly input: NodeOf<"input">;
  readonly next: Node;
  /** For the window that takes its first step now, and for the one that ends next. */
  readonly initial: Node;
  readonly first: Node;
}

export interface StepChoice {
  /** Of the scans. */
  readonly length: number;
  /** This many steps of consecutive ages: one for each of as many windows, all on one row, or all of one window. */
  readonly count: number;
  readonly across: "windows" | "steps";
}

interface TakenScan {
  readonly states: readonly OpenState[];
  /** The next states, and then the rows, which have a first axis over the ages. */
  readonly outputs: readonly Node[];
}

export class ScanSteps {
  readonly taken = new Map<Node, TakenScan>();
  readonly #tables: Handover[] = [];
  readonly #choice: StepChoice;
  readonly #ops: Ops;
  readonly #rings: ReadonlySet<Node>;
  readonly #old: Taint;
  readonly #aged = new Map<string, Node | null>();

  constructor(choice: StepChoice, rings: readonly Ring[], ops: Ops) {
    this.#choice = choice;
    this.#ops = ops;
    this.#rings = new Set(rings.map(({ older }) => older));
    this.#old = new Taint(this.#rings);
  }

  get states(): OpenState[] {
    return [...this.taken.values()].flatMap(({ states }) => states);
  }

  /** What depends on a window's age alone. Each value has a margin, and its input is some rows of it. */
  get tables(): Handover[] {
    const read = new Set(topological([...this.taken.values()].flatMap(({ outputs }) => outputs)));
    return this.#tables.filter(({ input }) => read.has(input));
  }

  /** False if the scan's operands are not the same for a row in every window. Call it for scans in their order. */
  take(scan: NodeOf<"scan">): boolean {
    const ops = this.#ops;
    const { count, across } = this.#choice;
    const { states, sequences, fixed } = scanOperands(scan, scan.inputs);
    const initial = states.map((x) => this.#forNewestWindow(x));
    const rows = sequences.map((x) => this.#byAge(x, 0));
    const usable = scan.inputs.some((x) => this.#old.has(x)) && !fixed.some((x) => this.#old.has(x));
    if (!usable || !initial.every((x) => x !== undefined) || !rows.every((x) => x !== undefined)) return false;
    ops.origin = scan.origin;
    const leading = across === "windows" ? [count] : [];
    const inputs = states.map(({ dtype, shape }) => ops.input("open states", dtype, [...leading, ...shape]));
    const outputs =
      across === "windows"
        ? applyToBatch(ops, scan.body, [...inputs, ...rows, ...fixed.map((x) => repeated(ops, x, count))], count)
        : ops.rescan({ ...scan, length: count }, [...inputs, ...rows, ...fixed]);
    // A block's windows that have not begun or have ended take steps too, on values that could fail a check.
    if (across === "windows" && canFail({ inputs, outputs })) return false;
    this.taken.set(scan, {
      states: inputs.map((input, i) => ({ input, next: outputs[i], initial: initial[i], first: states[i] })),
      outputs,
    });
    return true;
  }

  /** A value of the current window, computed instead for the window that takes its first step now. */
  #forNewestWindow(value: Node): Node | undefined {
    const readers = topological([value]).flatMap((node) => (node.op === "view" ? [] : node.inputs));
    const moved = new Map<Node, Node>();
    for (const operand of [value, ...readers].filter((x) => this.#rings.has(baseOf(x)))) {
      const later = this.#later(operand, 1, operand.shape, mapOf(operand).coordinates[0].steps);
      if (!later) return undefined;
      moved.set(operand, later);
    }
    return this.#ops.substitute([value], moved)[0];
  }

  /** A view of a ring, moved on to the window's last `rows` steps, with a new shape and new steps through time. */
  #later(operand: Node, rows: number, shape: Shape, steps: readonly number[]): Node | undefined {
    const { coordinates } = mapOf(operand);
    const offset = coordinates[0].offset + this.#choice.length - rows;
    const map = { shape, coordinates: coordinates.with(0, { offset, steps }) };
    return contains(wholeBox(baseOf(operand).shape), image(map)) ? this.#ops.view(baseOf(operand), map) : undefined;
  }

  /** Along `axis`, the result has the operand's row for each of the steps. */
  #byAge(operand: Node, axis: number): Node | undefined {
    if (!this.#old.has(operand)) return this.#fromTable(operand, axis);
    const { length, count, across } = this.#choice;
    const shape = operand.shape.with(axis, count);
    const base = baseOf(operand);
    const map = mapOf(operand);
    const time = coordinateFollowing(operand, axis);
    if (time === undefined) return undefined;
    const { offset, steps } = map.coordinates[time];
    if (this.#rings.has(base)) {
      if (time !== 0) return undefined;
      return across === "windows"
        ? this.#later(operand, 1, shape, steps.with(axis, 0))
        : this.#later(operand, count, shape, steps);
    }
    if (offset !== 0 || base.shape[time] !== length || `${steps}` !== `${along(steps.length, axis).steps}`)
      return undefined;
    const aged = getOrAdd(this.#aged, `${base.id} ${time}`, () => this.#nodeByAge(base, time) ?? null);
    return aged ? this.#ops.view(aged, { ...map, shape }) : undefined;
  }

  #fromTable(operand: Node, axis: number): Node {
    const ops = this.#ops;
    const { count } = this.#choice;
    if (!variesAlong(operand, axis)) return ops.slice(operand, axis, 0, count);
    const byAge = ops.withoutBroadcast(ops.moveAxis(operand, axis, 0));
    const input = ops.input("by age", operand.dtype, byAge.shape.with(0, count));
    this.#tables.push({ input, value: ops.pad(byAge, 0, BLOCK - 1, BLOCK - 1, 0) });
    return ops.broadcast(ops.moveAxis(input, 0, axis), operand.shape.with(axis, count));
  }

  #nodeByAge(node: Node, time: number): Node | undefined {
    if (node.op === "result") {
      const scan = this.taken.get(node.inputs[0]);
      return scan && time === 0 && node.index >= scan.states.length ? scan.outputs[node.index] : undefined;
    }
    const axis = operandAxis(node, time);
    const operands = axis === undefined ? [undefined] : node.inputs.map((x) => this.#byAge(x, axis));
    return operands.every((x) => x !== undefined) ? this.#ops.rebuild(node, operands) : undefined;
  }
}
