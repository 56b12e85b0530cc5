import { defined } from "../../base/errors.ts";
import { getOrAdd, range } from "../../base/lists.ts";
import { bytesPer, type DType, isFloat, type Shape } from "../../base/tensor.ts";
import { baseOf, type Graph, mapOf, type Node } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import type { Handover } from "../../passes/stream/cut.ts";
import type { LookAhead } from "../../passes/stream/look-ahead.ts";
import { BLOCK, type OpenState, type OpenWindows } from "../../passes/stream/open-windows.ts";
import type { StreamPlan } from "../../passes/stream/plan.ts";
import { graphFor, Taint } from "../../passes/stream/taint.ts";
import type { Role } from "../../runtime/manifest.ts";
import type { Assembler } from "../assembler.ts";
import type { Routine } from "../ir.ts";
import { lowerGraph, placementIn } from "../lower.ts";
import { homeFor, layoutsFor, portSlot, type Slot, type Target, whole } from "../slots.ts";
import { type Buffer, type Placement, viewed } from "../storage.ts";
import { Control, type Word } from "./control.ts";
import { OpenBlocks } from "./open-blocks.ts";
import { Cursors, copyTo, RingBuffer, targetAt } from "./ring-buffer.ts";

type Work = Routine<Placement>;

export interface StreamSource {
  readonly graph: Graph;
  readonly roles: readonly Role[];
  readonly plan: StreamPlan;
  /** The last passes, for each graph of the plan. */
  finish(graph: Graph, ordered: boolean): Graph;
}

export interface EarlyInput {
  /** Sets `changed`, and takes in the new value. */
  readonly take: Work;
  readonly changed: Word;
  /** Which of `derive` read it. */
  readonly derivations: readonly number[];
  readonly affectsRings: boolean;
  readonly affectsOpenWindows: boolean;
  readonly affectsAhead: boolean;
}

export interface OpenRoutines {
  readonly blocks: OpenBlocks;
  /** Gives one window its first state. */
  readonly begin: Work;
  /** Computes one step of a block, and then makes it the block's state. */
  readonly step: Work;
  readonly keepStep: Work;
  /** Each gives the results of the window that ends next: by reading them off its block, or from the rings alone. */
  readonly collect: Work;
  readonly recompute: Work;
}

export interface AheadRoutine {
  readonly work: Work;
  readonly windows: number;
  /** How many windows after the next one it works for; the slot that it writes; and the next one's slot. */
  readonly distance: Word;
  readonly written: Word;
  readonly read: Word;
}

/**
 * The straight-line pieces of a stream, and the memory between them. `machine.ts` says when each one runs. Whatever more
 * than one of them can compute is lowered in order, so that no bit depends on which did.
 */
export class StreamRoutines {
  readonly control = new Control();
  /** Rows that have come but are not in the rings yet. */
  readonly pending = this.control.word();
  readonly cursors = { logs: new Cursors(this.control), rings: new Cursors(this.control) };
  readonly inputs: readonly Slot[];
  readonly outputs: readonly Slot[];
  readonly logs: ReadonlyMap<number, RingBuffer>;
  /** All zero if the tick's answer stands. */
  readonly guards: Word[] = [];
  readonly early: readonly EarlyInput[];

  /** Each computes what depends on one set of early inputs alone. */
  readonly derive: readonly Work[];
  /** Recomputes all rings from the logs. */
  readonly refill: Work;
  readonly open: OpenRoutines | undefined;
  readonly ahead: AheadRoutine | undefined;
  readonly prepare: Work;
  readonly tick: Work;
  /** Computes the rings' newest rows from the oldest pending row. */
  readonly advance: Work;
  /** Appends those newest rows to the rings. */
  readonly commit: Work;
  readonly log: Work;
  /** Computes the outputs from the logs alone, as a session would. */
  readonly fallback: Work | undefined;
  readonly carry: Work;
  readonly forget: Work;
  /** Marks the outputs as no answer. */
  readonly blank: Work;

  private readonly assembler: Assembler;
  private readonly source: StreamSource;
  private readonly places = new Map<Node, Placement>();
  /** For the results of the open windows that have a row for each step: where they lie for a given window. */
  private readonly histories = new Map<Node, (window: Word) => Placement>();
  private readonly rings: readonly RingBuffer[];
  private readonly kept: Slot[] = [];

  constructor(assembler: Assembler, source: StreamSource) {
    this.assembler = assembler;
    this.source = source;
    const { graph, roles, plan } = source;
    const ops = new Ops();
    const withRole = (kind: Role["kind"]): number[] => range(roles.length).filter((i) => roles[i].kind === kind);
    this.inputs = plan.arriving.map(portSlot);
    this.outputs = graph.outputs.map(portSlot);
    const ports = this.inputs.map(placementIn);
    const outputTargets = this.outputs.map(whole);
    for (const [i, input] of plan.arriving.entries())
      this.places.set(input, roles[i].kind === "early" ? this.keep(portSlot(input)) : ports[i]);
    this.logs = new Map(withRole("window").map((i) => [i, this.logFor(i)]));

    // Each routine is lowered after those that choose the layouts of what it reads.
    const readers = withRole("early").map((i) => new Taint([plan.arriving[i]]));
    const groups = new Map<string, Handover[]>();
    for (const item of plan.derived)
      getOrAdd(groups, readers.map((taint) => taint.has(item.value)).join(), () => []).push(item);
    this.derive = [...groups.values()].map((group, i) => this.routine(`derive${i}`, () => this.handOver(group)));
    this.rings = plan.refilled.map(
      ({ dtype, shape }) => new RingBuffer(assembler.stack(dtype, 2 * shape[0], shape.slice(1)), this.cursors.rings),
    );
    const refillTargets = this.rings.map((ring) => ring.refillTarget());
    this.refill = this.inOrder("refill", () => this.lower(plan.refilled, refillTargets, this.windowsFromLogs(1)));
    for (const [input, place] of this.ringRows()) this.places.set(input, place);
    this.open = plan.open && this.lowerOpenWindows(plan.open);
    this.ahead = plan.lookAhead && this.lowerAhead(plan.lookAhead);
    this.prepare = this.routine("prepare", () => {
      this.handOver(plan.prepared, plan.lookAhead?.guard);
      assembler.inOrder(() => this.handOver(plan.row.sooner));
    });

    const newest = plan.row.inputs.map(({ dtype, shape }) => whole(assembler.slot(dtype, shape)));
    this.tick = this.routine("tick", () => {
      const places = assembler.inOrder(() => this.lower(plan.row.later, newest));
      for (const [i, input] of plan.row.inputs.entries()) this.places.set(input, places[i]);
      this.lower(
        [...plan.outputs, ...(plan.guard ? [plan.guard] : [])],
        [...outputTargets, ...this.guardTargets(plan.guard)],
      );
    });
    this.advance = this.inOrder("advance", () => this.lower(plan.row.whole, newest, this.pendingRows()));
    this.commit = this.routine("commit", () => {
      const pending = this.pendingRows();
      for (const [i, { newest: row, origin }] of plan.rings.entries()) {
        const place = pending.get(baseOf(row)) ?? defined(this.places.get(baseOf(row)));
        this.rings[i].append(assembler, viewed(place, mapOf(row)), origin);
      }
    });
    this.log = this.routine("log", () => {
      for (const [i, log] of this.logs)
        log.append(
          assembler,
          { ...ports[i], steps: ports[i].steps.toSpliced(this.timeAxis(i), 1) },
          graph.inputs[i].name,
        );
    });
    this.fallback =
      this.guards.length > 0 && this.logs.size > 0
        ? this.routine("fallback", () => this.lower(graph.outputs, outputTargets, this.windowsFromLogs(0)))
        : undefined;

    this.carry = this.routine("carry", () => {
      for (const [i, role] of roles.entries())
        if (role.kind === "state")
          copyTo(assembler, placementIn(this.outputs[role.output]), this.inputs[i], ports[i], graph.inputs[i].name);
    });
    const fill = (slots: readonly Slot[], value: (dtype: DType) => number): void => {
      this.lower(
        slots.map(({ dtype, shape }) => ops.full(dtype, shape, value(dtype))),
        slots.map(whole),
      );
    };
    this.forget = this.routine("forget", () =>
      fill(
        withRole("state").map((i) => this.inputs[i]),
        () => 0,
      ),
    );
    this.blank = this.routine("blank", () => fill(this.outputs, (dtype) => (isFloat(dtype) ? Number.NaN : 0)));
    this.early = withRole("early").map((i) => this.earlyInput(i, ops, [...groups.values()]));
  }

  /** What must keep its contents even if only one routine uses it. */
  lasting(): Buffer[] {
    return [
      this.control.buffer,
      ...[...this.inputs, ...this.outputs, ...this.kept].map((slot) => placementIn(slot).buffer),
    ];
  }

  private keep(slot: Slot): Placement {
    this.kept.push(slot);
    return placementIn(slot);
  }

  private routine(name: string, fill: () => void): Work {
    return this.assembler.routine(name, fill);
  }

  private inOrder(name: string, fill: () => void): Work {
    return this.routine(name, () => this.assembler.inOrder(fill));
  }

  private guardTargets(guard: Node | undefined): Target[] {
    const slots = guard ? [portSlot(guard)] : [];
    this.guards.push(...slots.map((slot) => this.keep(slot)));
    return slots.map(whole);
  }

  /** Computes values wherever suits them, for later routines to read. */
  private handOver(handovers: readonly Handover[], guard?: Node): void {
    const guards = guard ? [guard] : [];
    const places = this.lower([...guards, ...handovers.map(({ value }) => value)], this.guardTargets(guard));
    for (const [i, { input }] of handovers.entries()) this.places.set(input, places[guards.length + i]);
  }

  private lower(
    outputs: readonly Node[],
    targets: readonly Target[],
    overrides: ReadonlyMap<Node, Placement> = new Map(),
  ): Placement[] {
    const graph = this.source.finish(graphFor(outputs), this.assembler.ordered);
    const inputs = graph.inputs.map(
      (input) => overrides.get(input) ?? defined(this.places.get(input), `the place of ${input.name}`),
    );
    return lowerGraph(this.assembler, graph, inputs, targets);
  }

  private timeAxis(input: number): number {
    return (this.source.roles[input] as Extract<Role, { kind: "window" }>).axis;
  }

  private logFor(input: number): RingBuffer {
    const { dtype, shape } = this.source.graph.inputs[input];
    const slot = portSlot({
      dtype,
      shape: [2 * shape[this.timeAxis(input)], ...shape.toSpliced(this.timeAxis(input), 1)],
    });
    this.keep(slot);
    return new RingBuffer(slot, this.cursors.logs);
  }

  /** Rows of the logs, with time moved back to where the model's inputs have it. */
  private fromLogs(inputs: readonly Node[], rowsOf: (log: RingBuffer) => Placement): Map<Node, Placement> {
    return new Map(
      [...this.logs].map(([i, log]) => {
        const {
          steps: [stride, ...steps],
          ...rows
        } = rowsOf(log);
        return [inputs[i], { ...rows, steps: steps.toSpliced(this.timeAxis(i), 0, stride) }];
      }),
    );
  }

  /** The whole windows, as they will be `ahead` ticks from now as far as they are known. */
  private windowsFromLogs(ahead: number): Map<Node, Placement> {
    return this.fromLogs(this.source.graph.inputs, (log) => log.rows(ahead));
  }

  private pendingRows(): Map<Node, Placement> {
    return this.fromLogs(this.source.plan.arriving, (log) => log.rows(log.length, this.pending));
  }

  private ringRows(lag?: Word): Map<Node, Placement> {
    return new Map(this.source.plan.rings.map(({ older, first }, i) => [older, this.rings[i].rows(-first, lag)]));
  }

  /** Room for `count` tensors of a shape, of which cursors choose. */
  private stackOf(dtype: DType, count: number, shape: Shape): Placement {
    const slot = this.assembler.stack(dtype, count, shape);
    return this.keep({ ...slot, home: homeFor(slot, layoutsFor(slot, this.assembler.lanes)[0]) });
  }

  private lowerOpenWindows({ length, states, tables, results }: OpenWindows): OpenRoutines {
    const { assembler } = this;
    const blocks = new OpenBlocks(this.control, length);
    const ofState = new Map(
      states.map((state) => [state, this.stackOf(state.input.dtype, blocks.slots, state.initial.shape)]),
    );
    const stateAt = (state: OpenState, window: Word): Placement => oneOf(defined(ofState.get(state)), window);
    for (const [{ input }, all] of ofState) this.places.set(input, movedBy(all, blocks.block, BLOCK * all.steps[0]));
    for (const { input } of tables) {
      const table = defined(this.places.get(input));
      this.places.set(input, movedBy(table, blocks.step, table.steps[0]));
    }
    // A block's other windows write before and after their own rows, so each history has a margin.
    const histories = results.flatMap(({ input, row }) => {
      if (!row) return [];
      const all = this.stackOf(input.dtype, blocks.slots, input.shape.with(0, length + 2 * (BLOCK - 1)));
      const [perWindow, perRow, ...steps] = all.steps;
      this.histories.set(input, (window) => ({ ...oneOf(all, window), offset: (BLOCK - 1) * perRow }));
      const ofBlock = movedBy(movedBy(all, blocks.block, BLOCK * perWindow), blocks.step, perRow);
      return [{ row, place: { ...ofBlock, steps: [perWindow + perRow, ...steps] } }];
    });

    const rows = this.ringRows(blocks.rowsAgo);
    const begin = this.inOrder("begin_window", () =>
      this.lower(
        states.map(({ initial }) => initial),
        states.map((state) => targetAt(state.initial, stateAt(state, blocks.beginner))),
        rows,
      ),
    );
    let next: Placement[] = [];
    const step = this.inOrder("step_block", () => {
      next = this.lower([...states.map((state) => state.next), ...histories.map(({ row }) => row)], [], rows);
    });
    const keepStep = this.routine("keep_step", () => {
      for (const [i, { input, next: value }] of states.entries())
        copyTo(assembler, next[i], input, defined(this.places.get(input)), value.origin);
      for (const [i, { row, place }] of histories.entries())
        copyTo(assembler, next[states.length + i], row, place, row.origin);
    });

    const targets = results.map(({ input }) => {
      const history = this.histories.get(input);
      return history ? targetAt(input, history(blocks.nearest)) : whole(assembler.slot(input.dtype, input.shape));
    });
    const recompute = this.inOrder("recompute", () =>
      this.lower(
        results.map(({ cold }) => cold),
        targets,
      ),
    );
    for (const [i, { input }] of results.entries()) this.places.set(input, placementIn(targets[i].slot));
    const collect = this.routine("collect", () => {
      for (const { input, state, cold } of results)
        if (state)
          copyTo(assembler, stateAt(state, blocks.nearest), input, defined(this.places.get(input)), cold.origin);
    });
    return { blocks, begin, step, keepStep, collect, recompute };
  }

  private lowerAhead({ windows, settled, recent, ahead }: LookAhead): AheadRoutine {
    const [distance, written, read] = range(3).map(() => this.control.word());
    for (const { input, source, start } of [...settled, ...recent]) {
      const place = defined(this.places.get(source));
      this.places.set(input, { ...place, offset: place.offset + start * place.steps[0] });
    }
    const later = settled.map(({ input, source }): [Node, Placement] => {
      const place = defined(this.places.get(input));
      const history = this.open && this.histories.get(source)?.(this.open.blocks.aimed);
      return [input, history ?? movedBy(place, distance, place.steps[0])];
    });
    const stacks = ahead.map(({ input }) => this.stackOf(input.dtype, windows, input.shape));
    const work = this.routine("look_ahead", () =>
      this.lower(
        ahead.map(({ value }) => value),
        ahead.map(({ input }, i) => targetAt(input, oneOf(stacks[i], written))),
        new Map(later),
      ),
    );
    for (const [i, { input }] of ahead.entries()) this.places.set(input, oneOf(stacks[i], read));
    return { work, windows, distance, written, read };
  }

  private earlyInput(i: number, ops: Ops, groups: readonly Handover[][]): EarlyInput {
    const { plan } = this.source;
    const input = plan.arriving[i];
    const given = ops.input("given", input.dtype, input.shape);
    const port = placementIn(this.inputs[i]);
    const bits = (x: Node): Node =>
      isFloat(x.dtype) ? ops.bitcast(x, bytesPer(x.dtype) === 4 ? "int32" : "int64") : x;
    const differs = ops.reduce(
      "max",
      ops.cast(ops.not(ops.map("eq", bits(given), bits(input))), "int32"),
      input.shape.length,
    );
    const changed = portSlot(differs);
    const take = this.routine(`take${i}`, () => {
      this.lower([differs], [whole(changed)], new Map([[given, port]]));
      copyTo(this.assembler, port, input, defined(this.places.get(input)), input.name);
    });
    const direct = new Taint([input]);
    const affected = new Taint([
      input,
      ...plan.derived.filter(({ value }) => direct.has(value)).map((item) => item.input),
    ]);
    const affects = (nodes: readonly Node[] = []): boolean => nodes.some((node) => affected.has(node));
    return {
      take,
      changed: this.keep(changed),
      derivations: range(groups.length).filter((group) => direct.has(groups[group][0].value)),
      affectsRings: affects(plan.row.whole),
      affectsOpenWindows:
        affects(plan.open?.states.flatMap(({ initial, next }) => [initial, next])) ||
        affects(plan.open?.results.map(({ cold }) => cold)),
      affectsAhead: affects(plan.lookAhead?.ahead.map(({ value }) => value)),
    };
  }
}

const movedBy = (placement: Placement, word: Word, step: number): Placement => ({
  ...placement,
  cursors: [...(placement.cursors ?? []), [word, step]],
});

/** The tensor in a stack that a word says. */
const oneOf = (stack: Placement, word: Word): Placement => ({
  ...movedBy(stack, word, stack.steps[0]),
  steps: stack.steps.slice(1),
});
