// Computes the graph for one row, in kernels of a size that a C compiler is quick with.
import { defined } from "../../base/errors.ts";
import { getOrAdd, unique } from "../../base/lists.ts";
import { type Node, topological, uniformValue } from "../../graph/node.ts";
import type { Step } from "../../kernels/ir.ts";
import { decay64 } from "../../kernels/math64.ts";
import type { Domain, FeatureGraph, Primitive, WarmUp } from "../formula/graph.ts";
import { sizeOfMap, writeMap } from "./arithmetic.ts";
import type { KernelWriter, Quantity, StepWriter } from "./code.ts";
import type { Field } from "./memory.ts";
import { gatherParts } from "./parts.ts";
import type { Stateful, StatefulSetting } from "./stateful.ts";

const STATEMENTS_PER_KERNEL = 700;

/** What the features read, and how they reach a plugin. */
export interface FeatureInputs {
  read(code: KernelWriter, node: Node, primitive: Extract<Primitive, { kind: "market" }>): Quantity;
  isHeld(code: KernelWriter, warmUp: WarmUp): Quantity;
  /** Where a plugin's operands go, and its value comes from. */
  pluginOperands(index: number): Field;
  callPlugin(index: number): Step[];
}

/** A stretch of one kernel. A plugin's call ends that kernel. */
interface Task {
  readonly operands: readonly Node[];
  readonly results: readonly Node[];
  readonly size: number;
  step(code: KernelWriter, operands: readonly Quantity[]): Quantity[];
  readonly after?: () => Step[];
}

export class FeatureCode {
  /** All that is computed, operands first. */
  readonly nodes: readonly Node[];
  readonly #graph: FeatureGraph;
  readonly #setting: StatefulSetting;
  readonly #parts: ReadonlyMap<Stateful, Domain>;
  readonly #states = new Map<Node, { readonly field: Field; readonly initial: number }>();

  constructor(graph: FeatureGraph, roots: readonly Node[], setting: StatefulSetting) {
    this.nodes = graph.reachable(roots);
    this.#graph = graph;
    this.#setting = setting;
    this.#parts = gatherParts(graph, this.nodes, setting);
    for (const node of this.nodes) {
      const primitive = graph.primitives.get(node);
      if (primitive?.kind === "state")
        this.#states.set(node, { field: setting.memory.cell("state", "float64"), initial: primitive.initial });
    }
  }

  get domains(): Domain[] {
    return unique([
      ...this.#parts.values(),
      ...[...this.#states.keys()].map((node) => this.#graph.factsOf(node).domain),
    ]);
  }

  /** Empties what has that slow warm-up, or without one, all that is fast. */
  restart(code: KernelWriter, domain: Domain, slow?: WarmUp): void {
    const graph = this.#graph;
    const isMeant = (node: Node): boolean => graph.factsOf(node).domain === domain && graph.slowWarmUpOf(node) === slow;
    for (const part of this.#parts.keys()) if (isMeant(part.results[0])) part.restart(code);
    for (const [node, { field, initial }] of this.#states) if (isMeant(node)) code.set(field, initial);
  }

  get parts(): Stateful[] {
    return [...this.#parts.keys()];
  }

  /** Stores each of `outputs` at its place in `row`. */
  write(steps: StepWriter, inputs: FeatureInputs, outputs: readonly Node[], row: Field): Step[] {
    const kernels: Task[][] = [[]];
    let size = 0;
    for (const task of this.#tasks(inputs, outputs, row)) {
      if (size > 0 && size + task.size > STATEMENTS_PER_KERNEL) {
        kernels.push([]);
        size = 0;
      }
      kernels[kernels.length - 1].push(task);
      size = task.after ? Infinity : size + task.size;
    }
    const lastKernelToRead = new Map(
      kernels.flatMap((tasks, i) => tasks.flatMap(({ operands }) => operands.map((node) => [node, i] as const))),
    );
    const spills = new Map<Node, Field>();
    return kernels.flatMap((tasks, i) => [
      ...steps.kernel((code) => {
        const values = new Map<Node, Quantity>();
        const computed = (node: Node): Quantity => getOrAdd(values, node, () => reload(code, node, spills));
        for (const task of tasks) {
          const { operands, results } = task;
          for (const [k, value] of task.step(code, operands.map(computed)).entries()) {
            values.set(results[k], value);
            if ((lastKernelToRead.get(results[k]) ?? i) === i) continue;
            spills.set(results[k], this.#setting.memory.cell("scratch", "float64"));
            code.set(defined(spills.get(results[k])), value);
          }
        }
      }),
      ...(tasks.at(-1)?.after?.() ?? []),
    ]);
  }

  /** In order. An output or a next state is stored as soon as it can be, so that it need not be held. */
  #tasks(inputs: FeatureInputs, outputs: readonly Node[], row: Field): Task[] {
    const graph = this.#graph;
    const parts = this.parts.map((part) => this.#unlessHeld(part, inputs));
    const partOf = new Map(parts.flatMap((part) => part.results.map((node) => [node, part] as const)));
    const order = topological(this.nodes, undefined, (node) => partOf.get(node)?.operands ?? graph.operandsOf(node));
    const places = new Map(order.map((node, i) => [node, i]));
    const stores = new Map<Node, Task[]>();
    const store = (value: Node, field: Field, index: number, ...earlier: Node[]): void => {
      const last = order[Math.max(...[value, ...earlier].map((node) => defined(places.get(node))))];
      const step = (code: KernelWriter, [stored]: readonly Quantity[]): Quantity[] => {
        code.set(field, stored, index);
        return [];
      };
      getOrAdd(stores, last, () => []).push({ operands: [value], results: [], size: 1, step });
    };
    for (const [i, node] of outputs.entries()) store(node, row, i);
    for (const [state, { field }] of this.#states) store(defined(graph.next.get(state)), field, 0, state);
    return unique(
      order.flatMap((node) => [
        ...(partOf.has(node) ? [defined(partOf.get(node))] : this.#tasksOf(node, inputs)),
        ...(stores.get(node) ?? []),
      ]),
    );
  }

  /** A slow window takes no row while it is held. */
  #unlessHeld(part: Stateful, inputs: FeatureInputs): Task {
    const { operands, results, size } = part;
    const slow = this.#graph.slowWarmUpOf(results[0]);
    if (!slow) return part;
    const step = (code: KernelWriter, values: readonly Quantity[]): Quantity[] =>
      code.either(
        inputs.isHeld(code, slow),
        () => results.map(() => code.real(Number.NaN)),
        () => part.step(code, values),
      );
    return { operands, results, size, step };
  }

  #tasksOf(node: Node, inputs: FeatureInputs): Task[] {
    const { clock } = this.#setting;
    const task = (size: number, write: (code: KernelWriter, operands: readonly Quantity[]) => Quantity): Task => ({
      operands: node.inputs,
      results: [node],
      size,
      step: (code, operands) => [write(code, operands)],
    });
    if (node.op === "map") return [task(sizeOfMap(node), (code, operands) => writeMap(code, node, operands))];
    const primitive = this.#graph.primitives.get(node);
    switch (primitive?.kind) {
      case "market":
        return [task(3, (code) => inputs.read(code, node, primitive))];
      case "clock":
        return [task(1, (code) => code.get(clock[primitive.field]).as("float64"))];
      case "decay":
        return [
          task(30, (code) => code.wrap(decay64(code.emitter, code.get(clock.elapsed).mul(-1 / primitive.nanos).value))),
        ];
      case "hold": {
        const slow = defined(this.#graph.slowWarmUpOf(node));
        return [task(3, (code) => inputs.isHeld(code, slow).choose(code.real(Number.NaN), 0))];
      }
      case "state":
        return [task(1, (code) => code.get(defined(this.#states.get(node)).field))];
      case "plugin": {
        const { operands, index } = primitive;
        const exchange = inputs.pluginOperands(index);
        const step = (code: KernelWriter, values: readonly Quantity[]): Quantity[] => {
          for (const [i, value] of values.entries()) code.set(exchange, value, i);
          return [];
        };
        const call = { operands, results: [], size: operands.length, step, after: () => inputs.callPlugin(index) };
        return [call, task(1, (code) => code.get(exchange))];
      }
      default:
        // A constant, which is written wherever it is used.
        return [];
    }
  }
}

/** A constant, or what an earlier kernel left. */
export function reload(code: KernelWriter, node: Node, spills: ReadonlyMap<Node, Field>): Quantity {
  const constant = uniformValue(node);
  if (constant !== undefined) return code.wrap(code.emitter.literal(node.dtype, constant));
  const value = code.get(defined(spills.get(node), "a value of an earlier kernel"));
  return node.dtype === "bool" ? value.ne(0) : value;
}
