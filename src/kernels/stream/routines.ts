import { defined } from "../../base/errors.ts";
import { getOrAdd, range } from "../../base/lists.ts";
import { bytesPer, type DType, isFloat } from "../../base/tensor.ts";
import { baseOf, type Graph, mapOf, type Node } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import type { Handover } from "../../passes/stream/cut.ts";
import type { LookAhead } from "../../passes/stream/look-ahead.ts";
import type { StreamPlan } from "../../passes/stream/plan.ts";
import type { BatchedRows } from "../../passes/stream/row-program.ts";
import { Taint } from "../../passes/stream/taint.ts";
import type { Role } from "../../runtime/manifest.ts";
import type { Assembler } from "../assembler.ts";
import { placementIn } from "../lower.ts";
import { portSlot, type Slot, type Target, whole } from "../slots.ts";
import { type Buffer, movedBy, type Placement, viewed } from "../storage.ts";
import { Control, type Word } from "./control.ts";
import { type FinishGraph, oneOf, StreamLowering, type Work } from "./lowering.ts";
import { lowerOpenWindows, type OpenRoutines } from "./open-routines.ts";
import { Cursors, copyTo, RingBuffer, targetAt } from "./ring-buffer.ts";

export interface StreamSource {
  readonly graph: Graph;
  readonly roles: readonly Role[];
  readonly plan: StreamPlan;
  readonly finish: FinishGraph;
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

/** `advance` and `commit` for several pending rows at once. */
export interface BatchRoutines {
  /** Which of the batch's rows `take` and `commit` are about, and how many rows ago that one came. */
  readonly row: Word;
  readonly rowsAgo: Word;
  readonly take: Work;
  readonly advance: Work;
  readonly commit: Work;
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
 * The straight-line pieces of a stream, and the memory between them. `scheduler.ts` says when each one runs. Sums are taken
 * in order, so no bit depends on which of them computed it.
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
  readonly batch: BatchRoutines | undefined;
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
  private readonly lowering: StreamLowering;
  private readonly rings: readonly RingBuffer[];

  constructor(assembler: Assembler, source: StreamSource) {
    this.assembler = assembler;
    this.source = source;
    this.lowering = new StreamLowering(assembler, source.finish);
    const { lowering } = this;
    const { graph, roles, plan } = source;
    const ops = new Ops();
    const withRole = (kind: Role["kind"]): number[] => range(roles.length).filter((i) => roles[i].kind === kind);
    this.inputs = plan.arriving.map(portSlot);
    this.outputs = graph.outputs.map(portSlot);
    const ports = this.inputs.map(placementIn);
    const outputTargets = this.outputs.map(whole);
    for (const [i, input] of plan.arriving.entries())
      lowering.places.set(input, roles[i].kind === "early" ? lowering.keep(portSlot(input)) : ports[i]);
    this.logs = new Map(withRole("window").map((i) => [i, this.logFor(i)]));

    // Each routine is lowered after those that choose the layouts of what it reads.
    const readers = withRole("early").map((i) => new Taint([plan.arriving[i]]));
    const groups = new Map<string, Handover[]>();
    for (const item of plan.derived)
      getOrAdd(groups, readers.map((taint) => taint.has(item.value)).join(), () => []).push(item);
    this.derive = [...groups.values()].map((group, i) => lowering.routine(`derive${i}`, () => this.handOver(group)));
    this.rings = plan.refilled.map(
      ({ dtype, shape }) => new RingBuffer(assembler.stack(dtype, 2 * shape[0], shape.slice(1)), this.cursors.rings),
    );
    const refillTargets = this.rings.map((ring) => ring.refillTarget());
    this.refill = lowering.routine("refill", () =>
      lowering.lower(plan.refilled, refillTargets, this.windowsFromLogs(1)),
    );
    for (const [input, place] of this.ringRows()) lowering.places.set(input, place);
    this.open = plan.open && lowerOpenWindows(plan.open, lowering, this.control, (lag) => this.ringRows(lag));
    this.ahead = plan.lookAhead && this.lowerAhead(plan.lookAhead);
    this.prepare = lowering.routine("prepare", () => {
      this.handOver(plan.prepared, plan.lookAhead?.guard);
      this.handOver(plan.row.sooner);
    });

    const newest = plan.row.inputs.map(({ dtype, shape }) => whole(assembler.slot(dtype, shape)));
    this.tick = lowering.routine("tick", () => {
      const places = lowering.lower(plan.row.later, newest);
      for (const [i, input] of plan.row.inputs.entries()) lowering.places.set(input, places[i]);
      lowering.lower(
        [...plan.outputs, ...(plan.guard ? [plan.guard] : [])],
        [...outputTargets, ...this.guardTargets(plan.guard)],
      );
    });
    this.advance = lowering.routine("advance", () => lowering.lower(plan.row.whole, newest, this.pendingRows()));
    this.batch = plan.batch && this.lowerBatch(plan.batch);
    this.commit = lowering.routine("commit", () => {
      const pending = this.pendingRows();
      for (const [i, { newest: row, origin }] of plan.rings.entries()) {
        const place = pending.get(baseOf(row)) ?? defined(lowering.places.get(baseOf(row)));
        this.rings[i].append(assembler, viewed(place, mapOf(row)), origin);
      }
    });
    this.log = lowering.routine("log", () => {
      for (const [i, log] of this.logs)
        log.append(
          assembler,
          { ...ports[i], steps: ports[i].steps.toSpliced(this.timeAxis(i), 1) },
          graph.inputs[i].name,
        );
    });
    this.fallback =
      this.guards.length > 0 && this.logs.size > 0
        ? lowering.routine("fallback", () => lowering.lower(graph.outputs, outputTargets, this.windowsFromLogs(0)))
        : undefined;

    this.carry = lowering.routine("carry", () => {
      for (const [i, role] of roles.entries())
        if (role.kind === "state")
          copyTo(assembler, placementIn(this.outputs[role.output]), this.inputs[i], ports[i], graph.inputs[i].name);
    });
    const fill = (slots: readonly Slot[], value: (dtype: DType) => number): void => {
      lowering.lower(
        slots.map(({ dtype, shape }) => ops.full(dtype, shape, value(dtype))),
        slots.map(whole),
      );
    };
    this.forget = lowering.routine("forget", () =>
      fill(
        withRole("state").map((i) => this.inputs[i]),
        () => 0,
      ),
    );
    this.blank = lowering.routine("blank", () => fill(this.outputs, (dtype) => (isFloat(dtype) ? Number.NaN : 0)));
    this.early = withRole("early").map((i) => this.earlyInput(i, ops, [...groups.values()]));
  }

  /** What must keep its contents even if only one routine uses it. */
  lasting(): Buffer[] {
    return [
      this.control.buffer,
      ...(this.open?.detachedStep?.buffers ?? []),
      ...[...this.inputs, ...this.outputs, ...this.lowering.kept].map((slot) => placementIn(slot).buffer),
    ];
  }

  private guardTargets(guard: Node | undefined): Target[] {
    const slots = guard ? [portSlot(guard)] : [];
    this.guards.push(...slots.map((slot) => this.lowering.keep(slot)));
    return slots.map(whole);
  }

  /** Computes values wherever suits them, for later routines to read. */
  private handOver(handovers: readonly Handover[], guard?: Node): void {
    const guards = guard ? [guard] : [];
    const places = this.lowering.lower([...guards, ...handovers.map(({ value }) => value)], this.guardTargets(guard));
    for (const [i, { input }] of handovers.entries()) this.lowering.places.set(input, places[guards.length + i]);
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
    this.lowering.keep(slot);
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

  private pendingRows(rowsAgo = this.pending): Map<Node, Placement> {
    return this.fromLogs(this.source.plan.arriving, (log) => log.rows(log.length, rowsAgo));
  }

  private ringRows(lag?: Word): Map<Node, Placement> {
    return new Map(this.source.plan.rings.map(({ older, first }, i) => [older, this.rings[i].rows(-first, lag)]));
  }

  private lowerBatch({ arriving, outputs }: BatchedRows): BatchRoutines {
    const { assembler, lowering } = this;
    const [row, rowsAgo] = [this.control.word(), this.control.word()];
    const stackFor = ({ dtype, shape }: Node): Placement => lowering.stackOf(dtype, shape[0], shape.slice(1));
    const logged = this.pendingRows(rowsAgo);
    const take = lowering.routine("take_row", () => {
      for (const [single, all] of arriving) {
        const stack = stackFor(all);
        lowering.places.set(all, stack);
        copyTo(assembler, defined(logged.get(single)), single, oneOf(stack, row), all.name);
      }
    });
    const stacks = outputs.map(stackFor);
    const targets = outputs.map((output, i) => targetAt(output, stacks[i]));
    const advance = lowering.routine("advance_batch", () => lowering.lower(outputs, targets));
    const commit = lowering.routine("commit_row", () => {
      for (const [i, { origin }] of this.source.plan.rings.entries())
        this.rings[i].append(assembler, oneOf(stacks[i], row), origin);
    });
    return { row, rowsAgo, take, advance, commit };
  }

  private lowerAhead({ windows, settled, recent, ahead }: LookAhead): AheadRoutine {
    const [distance, written, read] = range(3).map(() => this.control.word());
    for (const { input, source, start } of [...settled, ...recent]) {
      const place = defined(this.lowering.places.get(source));
      this.lowering.places.set(input, { ...place, offset: place.offset + start * place.steps[0] });
    }
    const later = settled.map(({ input, source }): [Node, Placement] => {
      const place = defined(this.lowering.places.get(input));
      const history = this.open?.histories.get(source);
      return [input, history ?? movedBy(place, distance, place.steps[0])];
    });
    const stacks = ahead.map(({ input }) => this.lowering.stackOf(input.dtype, windows, input.shape));
    const work = this.lowering.routine("look_ahead", () =>
      this.lowering.lower(
        ahead.map(({ value }) => value),
        ahead.map(({ input }, i) => targetAt(input, oneOf(stacks[i], written))),
        new Map(later),
      ),
    );
    for (const [i, { input }] of ahead.entries()) this.lowering.places.set(input, oneOf(stacks[i], read));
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
    const take = this.lowering.routine(`take${i}`, () => {
      this.lowering.lower([differs], [whole(changed)], new Map([[given, port]]));
      copyTo(this.assembler, port, input, defined(this.lowering.places.get(input)), input.name);
    });
    const direct = new Taint([input]);
    const affected = new Taint([
      input,
      ...plan.derived.filter(({ value }) => direct.has(value)).map((item) => item.input),
    ]);
    const affects = (nodes: readonly Node[] = []): boolean => nodes.some((node) => affected.has(node));
    return {
      take,
      changed: this.lowering.keep(changed),
      derivations: range(groups.length).filter((group) => direct.has(groups[group][0].value)),
      affectsRings: affects(plan.row.whole),
      affectsOpenWindows:
        affects(plan.open?.states.flatMap(({ initial, next }) => [initial, next])) ||
        affects(plan.open?.results.map(({ cold }) => cold)),
      affectsAhead: affects(plan.lookAhead?.ahead.map(({ value }) => value)),
    };
  }
}
