// Lowers the graphs of a stream's plan one after another, and remembers where each left its values for the next.
import { defined } from "../../base/errors.ts";
import type { DType, Shape } from "../../base/tensor.ts";
import type { Graph, Node } from "../../graph/node.ts";
import { graphFor } from "../../passes/stream/taint.ts";
import type { Assembler } from "../assembler.ts";
import type { Routine } from "../ir.ts";
import { lowerGraph, placementIn } from "../lower.ts";
import { homeFor, layoutsFor, type Slot, type Target } from "../slots.ts";
import { movedBy, type Placement } from "../storage.ts";
import type { Word } from "./control.ts";

export type Work = Routine<Placement>;

/** The last passes, for each graph of the plan. */
export type FinishGraph = (graph: Graph) => Graph;

export class StreamLowering {
  readonly assembler: Assembler;
  /** Where the plan's inputs lie. */
  readonly places = new Map<Node, Placement>();
  /** These keep their contents even if only one routine uses them. */
  readonly kept: Slot[] = [];
  readonly #finish: FinishGraph;

  constructor(assembler: Assembler, finish: FinishGraph) {
    this.assembler = assembler;
    this.#finish = finish;
  }

  keep(slot: Slot): Placement {
    this.kept.push(slot);
    return placementIn(slot);
  }

  /** Room for `count` tensors of a shape, of which cursors choose. */
  stackOf(dtype: DType, count: number, shape: Shape): Placement {
    const slot = this.assembler.stack(dtype, count, shape);
    return this.keep({ ...slot, home: homeFor(slot, layoutsFor(slot, this.assembler.lanes)[0]) });
  }

  routine(name: string, fill: () => void): Work {
    return this.assembler.routine(name, fill);
  }

  lower(
    outputs: readonly Node[],
    targets: readonly Target[],
    overrides: ReadonlyMap<Node, Placement> = new Map(),
  ): Placement[] {
    const graph = this.#finish(graphFor(outputs));
    const inputs = graph.inputs.map(
      (input) => overrides.get(input) ?? defined(this.places.get(input), `the place of ${input.name}`),
    );
    return lowerGraph(this.assembler, graph, inputs, targets);
  }
}

/** The tensor in a stack that a word says. */
export const oneOf = (stack: Placement, word: Word): Placement => ({
  ...movedBy(stack, word),
  steps: stack.steps.slice(1),
});
