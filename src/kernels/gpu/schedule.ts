// Schedules a nest for a GPU. The tiles are a CPU's, with a warp for a vector; what they cost is not.
import { combinations, range, total } from "../../base/lists.ts";
import { GPU_WARPS, type Machine, WARPS_PER_BLOCK } from "../../base/machine.ts";
import { sizeOf } from "../../base/tensor.ts";
import { CostModel } from "../cost.ts";
import { foldsOf, type Nest, volume } from "../nest.ts";
import { piecesOf, type Schedule } from "../schedule.ts";
import { type Choice, ScheduleSearch } from "../search.ts";

// A model of a large GPU, in cycles, only good enough to rank schedules.
/** A barrier between blocks; a load from the second-level cache; an instruction of a warp that runs alone. */
const LATENCY = { barrier: 2000, load: 300, instruction: 2 };
/** What one multiprocessor issues in a cycle: instructions, and pieces of 32 bytes that it loads. */
const PER_CYCLE = { instructions: 4, sectors: 2 };
const SECTOR_ELEMENTS = 8;
const NEAR_LIMIT = 0.25;
/** A fold is unrolled until a pass has about this many loads, which then wait together. */
const LOADS_AT_ONCE = 32;
const MOST_UNROLLED = 16;

interface Pass {
  readonly instructions: number;
  readonly loads: number;
  readonly sectors: number;
}

class WarpCosts extends CostModel {
  override cycles({ widths, vectorAxes }: Schedule): number {
    const { nest, scopes } = this;
    const parents = new Map(foldsOf(nest).map(({ inner, scope }) => [inner, scope]));
    const passesOf = (scope: number): number =>
      scope === 0
        ? 1
        : sizeOf(scopes[scope].map((axis) => Math.ceil(nest.axes[axis].extent / widths[axis]))) *
          (parents.get(scope) ? volume(nest, scopes[parents.get(scope) as number]) : 1);
    const passes = scopes.map((_, scope) => ({ count: passesOf(scope), ...this.pass(scope, widths, vectorAxes) }));
    const [instructions, sectors] = (["instructions", "sectors"] as const).map((kind) =>
      total(passes.map((pass) => pass.count * pass[kind])),
    );
    const rounds = total(passes.map(({ count, loads }) => count * Math.ceil(loads / LOADS_AT_ONCE)));

    const regions = combinations(scopes[0].map((axis) => piecesOf(nest.axes[axis], widths[axis])));
    const tiles = total(regions.map((pieces) => sizeOf(pieces.map(({ count }) => count))));
    const threadsEach = vectorAxes.some((axis) => axis >= 0) ? 1 : Math.min(this.lanes, tiles);
    const warps = Math.ceil(tiles / threadsEach);
    const perMultiprocessor = Math.ceil((warps * WARPS_PER_BLOCK) / GPU_WARPS);
    const limits = [
      Math.ceil(warps / GPU_WARPS) * (rounds * LATENCY.load + instructions * LATENCY.instruction),
      (perMultiprocessor * instructions) / PER_CYCLE.instructions,
      (perMultiprocessor * sectors * threadsEach) / PER_CYCLE.sectors,
    ];
    // Each region's code is written out, and long code takes long to build.
    const written = regions.length * total(passes.map((pass) => pass.instructions));
    return LATENCY.barrier + Math.max(...limits) + NEAR_LIMIT * (total(limits) + written);
  }

  /** What a warp does in one pass over a scope. */
  pass(scope: number, widths: readonly number[], vectorAxes: readonly number[]): Pass {
    const vectorAxis = vectorAxes[scope];
    const count = (axes: readonly number[]): number => this.registers(axes, widths, vectorAxis);
    const sectorsOf = (step: number): number =>
      Math.ceil((Math.min(this.lanes, widths[vectorAxis] ?? 1) * Math.min(step, SECTOR_ELEMENTS)) / SECTOR_ELEMENTS) ||
      1;
    const reads = this.reads[scope].map(({ axes, operand: { steps, packed } }) => ({
      loads: count(axes),
      sectors: count(axes) * sectorsOf(Math.min(Math.abs(steps[vectorAxis] ?? 0), packed ? 1 : Infinity)),
    }));
    const results = count(scope === 0 ? this.scopes[0] : [...this.scopes[0], ...this.scopes[scope].slice(-1)]);
    const loads = total(reads.map((read) => read.loads));
    return {
      instructions: total(this.arithmetic[scope].map(({ axes, cost }) => cost * count(axes))) + results + loads,
      loads,
      sectors: total(reads.map((read) => read.sectors)) + (scope === 0 ? results * sectorsOf(1) : 0),
    };
  }
}

/** One that leaves no remainder, if any is near: each tile's weights then lie in one piece. */
function unrollingNear(wanted: number, passes: number): number {
  const near = range(Math.floor(1.5 * wanted) + 1).slice(Math.ceil(wanted / 2));
  return near.findLast((copies) => passes % copies === 0) ?? Math.ceil(wanted);
}

class WarpSearch extends ScheduleSearch {
  declare protected readonly model: WarpCosts;

  protected override schedules(vectorAxes: readonly number[]): Schedule[] {
    const { nest, model } = this;
    return this.tiles(vectorAxes).map((tile) => {
      const once = nest.axes.map(
        ({ extent, scope }, axis) => tile[axis] ?? (axis === vectorAxes[scope] ? Math.min(extent, model.lanes) : 1),
      );
      const widths = nest.axes.map(({ extent, scope }, axis) => {
        const isInnermost =
          scope > 0 && axis === this.lastAxes[scope] && !this.folds.some((fold) => fold.scope === scope);
        if (!isInnermost) return once[axis];
        const copies = Math.min(MOST_UNROLLED, LOADS_AT_ONCE / model.pass(scope, once, vectorAxes).loads);
        return Math.min(extent, once[axis] * unrollingNear(copies, extent / once[axis]));
      });
      const plainly = { reading: "plain", prefetches: false, readsAhead: false } as const;
      return { vectorAxes, widths, order: this.outer, ...plainly, onWarps: true };
    });
  }
}

export const scheduleOnWarps = (nest: Nest, machine: Machine): Choice =>
  new WarpSearch(nest, machine, new WarpCosts(nest, machine)).best();
