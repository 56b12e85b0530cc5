import { defined, invariant } from "../base/errors.ts";
import { getOrAdd, range, total } from "../base/lists.ts";
import { INSTRUCTION_SETS, isGpu, type Machine } from "../base/machine.ts";
import { bytesPer, type DType, type Shape, sizeOf, type Tensor, tensorOf } from "../base/tensor.ts";
import { indexError } from "../graph/interpreter.ts";
import type { Node, NodeOf } from "../graph/node.ts";
import { productsPerTerm } from "../graph/work.ts";
import type { KernelReport } from "../runtime/manifest.ts";
import type { Chooser } from "./chooser.ts";
import { forestKernel } from "./forest/kernel.ts";
import type { Formula } from "./formula.ts";
import type { Extra } from "./frame.ts";
import { inPhases } from "./gpu/phases.ts";
import { emitScatter } from "./indexing.ts";
import type { Call, Kernel, Repeat, Routine, Step } from "./ir.ts";
import { axesOf, foldsOf, volume } from "./nest.ts";
import { packedSize } from "./packing.ts";
import type { Slot, Target } from "./slots.ts";
import { sortKernel } from "./sort/kernel.ts";
import { CALL_CYCLES, type Stage, StagePlanner, spansOf } from "./stages.ts";
import { currentRow, type Placement } from "./storage.ts";
import { summarize } from "./summary.ts";
import type { SpansOf } from "./threads/dependencies.ts";
import { parallelize } from "./threads/parallelize.ts";
import { emitNest, type TiledKernel } from "./tile.ts";
import { Weights } from "./weights.ts";

const SCATTER_CYCLES = 4;
/** Of the units after a ReLU, as a rule. */
const ACTIVE_SHARE = 0.5;

/** Collects a program's calls, with the kernels, weights and reports that they need. */
export class Assembler {
  readonly fuses: boolean;
  /** A row's results are the same, bit for bit, however many rows are computed with it, and by however many threads. */
  readonly ordered: boolean;
  readonly failures: string[] = [];
  readonly status: Placement = { buffer: { dtype: "int32", size: 1, depth: 0 }, offset: 0, steps: [], repeats: [] };
  readonly lanes: number;
  private readonly planner: StagePlanner;
  private readonly weights = new Weights();
  private readonly kernels = new Map<string, TiledKernel>();
  private readonly stages = new Map<Call<Placement>, Stage>();
  readonly threads: number;
  private readonly forests = new Map<string, Kernel>();
  private readonly sorts = new Map<string, Kernel>();
  readonly machine: Machine;
  private readonly chooser: Chooser | undefined;
  private readonly open: Repeat[] = [];
  /** The steps so far at the top level, and in each open scan. */
  private readonly blocks: Step<Placement>[][] = [];

  constructor(machine: Machine, fuses: boolean, threads: number, ordered = false, chooser?: Chooser) {
    this.chooser = chooser;
    this.ordered = ordered;
    this.threads = threads;
    this.fuses = fuses;
    this.machine = machine;
    this.lanes = INSTRUCTION_SETS[machine.instructionSet].lanes;
    this.planner = new StagePlanner(machine, ordered, chooser);
  }

  /** A routine of the steps that `fill` adds. */
  routine(name: string, fill: () => void, threads = this.threads): Routine<Placement> {
    const steps = this.record(fill);
    const spansIn = (call: Call<Placement>): ReturnType<SpansOf> => spansOf(this.stages.get(call), this.lanes);
    if (isGpu(this.machine)) return { name, steps: inPhases(steps, spansIn) };
    if (threads === 1) return { name, steps };
    const split = (call: Call<Placement>): Step<Placement>[] | undefined => this.split(call, threads);
    return { name, steps: parallelize(steps, threads, { split, spansOf: spansIn }) };
  }

  /** A call outside all scans as `count` calls, each for a part of its result. */
  split(call: Call<Placement>, count: number): Step<Placement>[] | undefined {
    const stage = this.stages.get(call);
    // A GPU runs all of a call's tiles at once, so each part would take as long as the whole.
    const parts = stage && !isGpu(this.machine) && this.planner.split(stage, count);
    return parts ? this.record(() => parts.forEach(this.emit, this)) : undefined;
  }

  private record(fill: () => void): Step<Placement>[] {
    this.blocks.push([]);
    fill();
    return defined(this.blocks.pop());
  }

  repeat(count: number, fill: (repeat: Repeat) => void, limit?: Placement): void {
    const repeat = { count };
    this.open.push(repeat);
    const body = this.record(() => fill(repeat));
    this.open.pop();
    this.blocks[this.open.length].push({ kind: "repeat", repeat, limit, body });
  }

  slot(dtype: DType, shape: Shape, outermost?: number): Slot {
    return { dtype, shape, outermost, depth: this.open.length };
  }

  /** A slot that is written or read one row at a time. */
  stack(dtype: DType, rows: number, row: Shape): Slot {
    return { ...this.slot(dtype, [rows, ...row]), byRows: true };
  }

  constant(value: Tensor): Placement {
    return this.weights.placementOf(value);
  }

  failureFor(node: Node, extent: number): number {
    return this.failures.push(indexError(node, extent));
  }

  write(formula: Formula, target: Target): void {
    if (target.position.shape.includes(0)) return;
    for (const stage of this.planner.plan(formula, target, this.open)) this.emit(stage);
  }

  scatter(node: NodeOf<"scatter">, operands: readonly Placement[]): void {
    const { shape } = node.inputs[1];
    const extent = node.shape[node.shape.length - 1];
    const described = operands.map(({ buffer, steps }) => ({ dtype: buffer.dtype, steps }));
    const kernel = emitScatter(
      { fn: node.fn, shape, extent, operands: described, failure: this.failureFor(node, extent) },
      this.lanes,
    );
    const report = { layers: [node.origin], summary: `scatter of ${shape.join("×")}`, flops: 0, weightBytesRead: 0 };
    this.call(kernel, [...operands, this.status], this.open.length, report, SCATTER_CYCLES * sizeOf(shape));
  }

  forest(node: NodeOf<"forest">, sums: Placement, rows: Placement): void {
    const stride = rows.steps[node.shape.findLastIndex((extent) => extent > 1)];
    const { key, site, emit, scratch, tables, report, cycles } = forestKernel(node, this.machine, stride, this.chooser);
    const buffer = { dtype: "int32", size: scratch, depth: this.open.length } as const;
    const args = [sums, rows, { buffer, offset: 0, steps: [], repeats: [] }, ...tables.map((t) => this.constant(t))];
    this.call(getOrAdd(this.forests, key, emit), args, this.open.length, report, cycles, [site]);
  }

  /** Each of the `rows` must be contiguous. */
  sort(node: NodeOf<"sort">, positions: Placement, rows: Placement): void {
    const { key, emit, scratch, report, cycles } = sortKernel(node, rows.steps, isGpu(this.machine) ? 1 : this.lanes);
    const depth = this.open.length;
    const work = scratch.map((buffer) => ({ buffer: { ...buffer, depth }, offset: 0, steps: [], repeats: [] }));
    this.call(getOrAdd(this.sorts, key, emit), [positions, rows, ...work], depth, report, cycles);
  }

  private emit(stage: Stage): void {
    const { nest, formula, order } = stage;
    invariant(Number.isFinite(stage.cycles), "weights in panels are read across their columns");
    const { kernel, packings, extras } = getOrAdd(this.kernels, stage.key, () =>
      emitNest(nest, stage.schedule, this.lanes),
    );
    const args = stage.operands.map((operand, i) => {
      if (!nest.operands[i].packed) return operand;
      // A whole panel starts where its first column would.
      if (nest.operands[i].paneled)
        return { ...operand, offset: operand.offset / (nest.operands[i].packedFormat ? 2 : 1) };
      const axes = order.filter((axis) => operand.steps[axis] !== 0);
      const ordered = { ...operand, steps: axes.map((axis) => operand.steps[axis]) };
      return this.weights.pack(
        ordered,
        axes.map((axis) => formula.axes[axis].extent),
        packings[i],
      );
    });
    const products = foldsOf(nest).filter(({ factors }) => factors.length > 1);
    const weightBytes = total(packings.map((packing, i) => packedSize(packing) * bytesPer(nest.operands[i].dtype)));
    const call = this.call(
      kernel,
      [...args, ...extras.map((extra) => this.extra(extra, stage))],
      stage.depth,
      {
        layers: formula.layers,
        summary: summarize(nest, stage.schedule),
        flops:
          2 *
          volume(nest, axesOf(nest, 0)) *
          total(products.map(({ inner, bytes }) => productsPerTerm(bytes) * volume(nest, axesOf(nest, inner)))),
        weightBytesRead: Math.ceil(stage.schedule.reading === "sparse" ? ACTIVE_SHARE * weightBytes : weightBytes),
      },
      stage.cycles + CALL_CYCLES,
      stage.routeSite ? [stage.key, stage.routeSite] : [stage.key],
    );
    this.stages.set(call, stage);
  }

  private extra(extra: Extra, { nest, depth }: Stage): Placement {
    if (extra === "status") return this.status;
    if (extra === "list") {
      const size = volume(nest, axesOf(nest, 1));
      return { buffer: { dtype: "int32", size, depth }, offset: 0, steps: [], repeats: [] };
    }
    const repeat = this.open[depth - 1];
    const parities = tensorOf(
      "int32",
      [repeat.count],
      range(repeat.count).map((step) => step % 2),
    );
    return currentRow(this.constant(parities), repeat);
  }

  private call(
    kernel: Kernel,
    args: readonly Placement[],
    depth: number,
    each: Omit<KernelReport, "calls">,
    cycles: number,
    sites: readonly string[] = [],
  ): Call<Placement> {
    const calls = sizeOf(this.open.slice(0, depth).map(({ count }) => count));
    const report = { ...each, calls, flops: calls * each.flops, weightBytesRead: calls * each.weightBytesRead };
    this.chooser?.charge(sites, report);
    const call = { kind: "call", kernel, args, report, cycles } as const;
    this.blocks[depth].push(call);
    return call;
  }
}
