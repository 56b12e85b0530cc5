import { defined } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { bytesPer, type DType, isFloat } from "../../base/tensor.ts";
import type { Graph, Node } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import type { OpenWindows } from "../../passes/stream/open-windows.ts";
import type { StreamPlan } from "../../passes/stream/plan.ts";
import { graphFor, Taint } from "../../passes/stream/taint.ts";
import type { Role } from "../../runtime/manifest.ts";
import type { Assembler } from "../assembler.ts";
import type { Routine } from "../ir.ts";
import { lowerGraph, placementIn } from "../lower.ts";
import { homeFor, layoutsFor, portSlot, type Slot, type Target, whole } from "../slots.ts";
import type { Buffer, Placement } from "../storage.ts";
import { Control, type Word } from "./control.ts";
import { Cursors, copyTo, RingBuffer } from "./ring-buffer.ts";

type Work = Routine<Placement>;

export interface StreamSource {
  readonly graph: Graph;
  readonly roles: readonly Role[];
  readonly plan: StreamPlan;
  /** The last passes, for each graph of the plan. */
  finish(graph: Graph): Graph;
}

export interface EarlyInput {
  /** Sets `changed`, and takes in the new value. */
  readonly take: Work;
  readonly changed: Word;
  readonly affectsRings: boolean;
  readonly affectsOpenWindows: boolean;
}

/** The straight-line pieces of a stream, and the memory between them. `machine.ts` says when each one runs. */
export class StreamRoutines {
  readonly control = new Control();
  /** Rows that have come but are not in the rings yet, and the steps that the open windows are behind, less one. */
  readonly pending = this.control.word();
  readonly lag = this.control.word();
  readonly cursors = {
    logs: new Cursors(this.control),
    rings: new Cursors(this.control),
    histories: new Cursors(this.control),
  };
  readonly inputs: readonly Slot[];
  readonly outputs: readonly Slot[];
  readonly logs: ReadonlyMap<number, RingBuffer>;
  /** Zero if the tick's answer stands. */
  readonly guard: Word | undefined;
  readonly early: readonly EarlyInput[];

  /** Recomputes all rings from the logs. */
  readonly refill: Work;
  readonly open:
    | { readonly length: number; readonly step: Work; readonly collect: Work; readonly recompute: Work }
    | undefined;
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
    this.rings = plan.rings.map(
      ({ refilled: { dtype, shape } }) =>
        new RingBuffer(assembler.stack(dtype, 2 * shape[0], shape.slice(1)), this.cursors.rings),
    );
    this.refill = this.routine("refill", () =>
      this.lower(
        plan.rings.map(({ refilled }) => refilled),
        this.rings.map((ring) => ring.refillTarget()),
        this.windowsFromLogs(1),
      ),
    );
    for (const [input, place] of this.ringRows()) this.places.set(input, place);
    this.open = plan.open && this.lowerOpenWindows(plan.open);
    this.prepare = this.routine("prepare", () => {
      const places = this.lower(
        plan.prepared.map(({ value }) => value),
        [],
      );
      for (const [i, { input }] of plan.prepared.entries()) this.places.set(input, places[i]);
    });

    const newest = plan.newest.map(({ dtype, shape }) => whole(assembler.slot(dtype, shape)));
    const guards = plan.guard ? [plan.guard] : [];
    const guardSlots = guards.map(portSlot);
    this.guard = guardSlots.map((slot) => this.keep(slot))[0];
    this.tick = this.routine("tick", () =>
      this.lower([...plan.outputs, ...plan.newest, ...guards], [...outputTargets, ...newest, ...guardSlots.map(whole)]),
    );
    this.advance = this.routine("advance", () =>
      this.lower(
        plan.rings.map((ring) => ring.newest),
        newest,
        this.pendingRows(),
      ),
    );
    this.commit = this.routine("commit", () => {
      for (const [i, ring] of this.rings.entries())
        ring.append(assembler, placementIn(newest[i].slot), plan.rings[i].refilled.origin);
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
      plan.guard && this.logs.size > 0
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
    this.early = withRole("early").map((i) => this.earlyInput(i, ops));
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

  private lower(
    outputs: readonly Node[],
    targets: readonly Target[],
    overrides: ReadonlyMap<Node, Placement> = new Map(),
  ): Placement[] {
    const graph = this.source.finish(graphFor(outputs));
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

  private lowerOpenWindows({ length, states, histories, results }: OpenWindows): StreamRoutines["open"] {
    const { assembler } = this;
    const settled = (slot: Slot): Slot => ({ ...slot, home: homeFor(slot, layoutsFor(slot, assembler.lanes)[0]) });
    const pasts = histories.map(
      ({ next }) =>
        new RingBuffer(settled(assembler.stack(next.dtype, 2 * length, next.shape)), this.cursors.histories),
    );
    for (const { input } of states)
      this.places.set(input, this.keep(settled(assembler.stack(input.dtype, length, input.shape.slice(1)))));
    for (const [i, { input }] of histories.entries()) this.places.set(input, pasts[i].rows());

    const step = this.routine("step_open_windows", () => {
      const next = this.lower(
        [...states, ...histories].map((aged) => aged.next),
        [],
        this.ringRows(this.lag),
      );
      for (const [i, { input, next: value }] of states.entries())
        copyTo(assembler, next[i], input, defined(this.places.get(input)), value.origin);
      for (const [i, past] of pasts.entries())
        past.append(assembler, next[states.length + i], histories[i].next.origin);
    });
    const targets = results.map(({ input }) => whole(assembler.slot(input.dtype, input.shape)));
    const collect = this.routine("collect", () =>
      this.lower(
        results.map(({ warm }) => warm),
        targets,
      ),
    );
    const recompute = this.routine("recompute", () =>
      this.lower(
        results.map(({ cold }) => cold),
        targets,
      ),
    );
    for (const [i, { input }] of results.entries()) this.places.set(input, placementIn(targets[i].slot));
    return { length, step, collect, recompute };
  }

  private earlyInput(i: number, ops: Ops): EarlyInput {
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
    const affected = new Taint([input]);
    const affectsOpenWindows =
      plan.open?.results.some(({ cold }) => affected.has(cold)) ||
      plan.open?.states.some(({ next }) => affected.has(next));
    return {
      take,
      changed: this.keep(changed),
      affectsRings: plan.rings.some(({ newest }) => affected.has(newest)),
      affectsOpenWindows: affectsOpenWindows === true,
    };
  }
}
