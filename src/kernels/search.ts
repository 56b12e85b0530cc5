// Searches for the cheapest schedule of a loop nest.
import { combinations, getOrAdd, leastBy, range, total, unique } from "../base/lists.ts";
import { INSTRUCTION_SETS, isWasm, type Machine } from "../base/machine.ts";
import { bytesPer } from "../base/tensor.ts";
import type { Alternative } from "./chooser.ts";
import { CHAINS, CostModel } from "./cost.ts";
import { vectorizes } from "./math.ts";
import { type Fold, foldsOf, isSequential, type Nest, type NestTerm } from "./nest.ts";
import { panelWidth } from "./panels.ts";
import type { Reading, Schedule } from "./schedule.ts";

const SPARE_REGISTERS = 1;
/** Folds this short are written out in full. */
const SHORT_FOLD = 4;
/** Only the last axis and the longest few others are tiled for a fold. */
const OTHER_TILED_AXES = 2;
/** In multiples of the first-level cache: past this, the share of the weights that it can keep is too small to matter. */
const ALTERNATING_UP_TO = 6;
/** The share of the second-level cache that weights can count on. */
const L2_SHARE = 0.7;
/** Skipping a row of weights must save more than listing it costs. */
const MIN_SPARSE_ROW_BYTES = 256;
/** Tuning also tries folds that are unrolled so many times as far. */
const UNROLLINGS = [1, 2, 4];

export interface Choice {
  readonly schedule: Schedule;
  /** Estimated. */
  readonly cycles: number;
}

/** Picks the vectorization, register tile and loop order that have the least estimated cost. */
export function chooseSchedule(nest: Nest, machine: Machine): Choice {
  return new ScheduleSearch(nest, machine).best();
}

/** For tuning: `usual`, and every other schedule that is valid, whatever the rules of thumb say of it. */
export function otherSchedules(nest: Nest, machine: Machine, usual: Schedule): Alternative<Schedule>[] {
  return new ScheduleSearch(nest, machine).alternatives(usual);
}

export class ScheduleSearch {
  protected readonly nest: Nest;
  private readonly machine: Machine;
  protected readonly model: CostModel;
  protected readonly folds: readonly Fold[];
  protected readonly outer: readonly number[];
  private readonly paneled: boolean;
  /** Each scope's last axis. */
  protected readonly lastAxes: readonly number[];

  constructor(nest: Nest, machine: Machine, model = new CostModel(nest, machine)) {
    this.nest = nest;
    this.machine = machine;
    this.model = model;
    this.folds = foldsOf(nest);
    this.paneled = nest.operands.some(({ paneled }) => paneled);
    this.outer = this.model.scopes[0];
    this.lastAxes = this.model.scopes.map((axes) => axes[axes.length - 1]);
  }

  best(): Choice {
    const choices = this.vectorizations().flatMap((vectorAxes) => this.schedules(vectorAxes));
    return leastBy(
      choices.map((schedule) => ({
        schedule,
        cycles: this.suitsPanels(schedule) ? this.model.cycles(schedule) : Number.POSITIVE_INFINITY,
      })),
      ({ cycles }) => cycles,
    );
  }

  alternatives(usual: Schedule): Alternative<Schedule>[] {
    const all = this.vectorizations().flatMap((vectorAxes) => this.variants(vectorAxes));
    const named = [usual, ...all.filter((schedule) => this.suitsPanels(schedule))].map((value) => ({
      value,
      traits: this.traitsOf(value),
      cycles: () => this.model.cycles(value),
    }));
    const byName = new Map<string, Alternative<Schedule>>();
    return unique(named.map((one) => getOrAdd(byName, `${one.traits}`, () => one)));
  }

  /** Schedules with equal traits give the same code. */
  private traitsOf({ vectorAxes, widths, order, reading, prefetches, readsAhead }: Schedule): string[] {
    const looped = order.filter((axis) => widths[axis] < this.extent(axis));
    const unrolling = this.lastAxes
      .slice(1)
      .map((axis, i) => widths[axis] / this.unrolled(axis, widths, vectorAxes[i + 1]));
    return [
      `tile ${this.outer.map((axis) => widths[axis]).join("x")} along ${vectorAxes.join("/")}`,
      looped.length > 1 && order[0] !== this.outer[0] ? "by columns" : "by rows",
      reading,
      prefetches || readsAhead ? "prefetched" : "on demand",
      `unrolled ${unrolling.map((factor) => factor.toPrecision(2)).join("/")}`,
    ];
  }

  private variants(vectorAxes: readonly number[]): Schedule[] {
    const [last] = this.lastAxes;
    const streams = !this.paneled && vectorAxes[1] === last && this.weightBytes() > 0;
    const readings = unique<Reading>([
      "plain",
      ...(streams ? (["paired"] as const) : []),
      ...(streams && this.nest.revisited ? (["alternating"] as const) : []),
      ...(streams && this.skipsZeros() ? (["sparse"] as const) : []),
    ]);
    const spreads = this.nest.operands.some(({ packed, steps }) => packed && !steps[vectorAxes[1]]);
    const tiles = this.tiles(vectorAxes);
    return readings.flatMap((reading) =>
      combinations<readonly number[]>([tiles, this.ordersFor(reading)]).flatMap(([tile, order]) => {
        const prefetches = streams && reading === "plain" && last > 0 && order[0] === last;
        const readsAhead = spreads && this.folds.length > 0;
        const hints = [
          { prefetches: false, readsAhead: false },
          { prefetches, readsAhead },
        ];
        return (reading === "paired" ? [1] : UNROLLINGS).flatMap((factor) => {
          const widths = this.withUnrolling(tile, vectorAxes, reading, factor);
          return hints.map((hint) => ({ vectorAxes, widths, order, reading, ...hint }));
        });
      }),
    );
  }

  private ordersFor(reading: Reading): (readonly number[])[] {
    const [last] = this.lastAxes;
    const byColumns = [last, ...this.outer.slice(0, -1)];
    if (reading === "alternating") return [byColumns];
    return this.folds.length > 0 && last > 0 ? [this.outer, byColumns] : [this.outer];
  }

  /** Panels are read one at a time, by vectors along their columns, while all rows pass. */
  private suitsPanels({ vectorAxes, widths, order }: Schedule): boolean {
    const [last] = this.lastAxes;
    return this.nest.operands.every(
      ({ paneled, steps }) =>
        !paneled ||
        (vectorAxes.every((axis) => axis === last) &&
          order[0] === last &&
          widths[last] === Math.min(panelWidth(this.model.lanes), this.extent(last)) &&
          this.outer.every((axis) => (steps[axis] !== 0) === (axis === last))),
    );
  }

  private extent(axis: number): number {
    return this.nest.axes[axis].extent;
  }

  /** Vectors run along the result, or along the folded axes with a sum across lanes at the end. */
  private vectorizations(): number[][] {
    const [last, ...folded] = this.lastAxes;
    const [stored] = this.nest.operands;
    const contiguous = (axis: number): boolean =>
      this.nest.operands.some(({ steps, packed }) => !packed && steps[axis] === 1);
    const acrossLanes =
      folded.length > 0 &&
      folded.every(contiguous) &&
      this.folds.every((fold) => fold.scope === 0 && !isSequential(this.nest, fold));
    const optionsFor = (axis: number): number[][] =>
      [this.lastAxes.map(() => axis), ...(acrossLanes ? [[axis, ...folded]] : [])].filter((vectorAxes) =>
        this.nest.terms.every((term, i) => this.allows(term, i, vectorAxes)),
      );
    const vectors = stored.steps[last] === 1 && bytesPer(stored.dtype) === 4 ? optionsFor(last) : [];
    return vectors.length > 0 && this.extent(last) > SHORT_FOLD ? vectors : [...vectors, ...optionsFor(-1)];
  }

  private allows(term: NestTerm, i: number, vectorAxes: readonly number[]): boolean {
    const { varies } = this.model;
    if (term.kind === "fold" && vectorAxes[term.inner] >= 0)
      return term.dtype === "float32" || (term.dtype === "int32" && term.fn !== "mul");
    const axis = vectorAxes[term.scope];
    if (!varies[i].includes(axis)) return axis < 0 || i < this.nest.terms.length - 1 || term.dtype === "float32";
    if (term.kind === "apply") return vectorizes(term.fn, this.nest.terms[term.args[0]].dtype, term.dtype);
    if (term.kind === "literal" || term.kind === "fold") return true;
    const { dtype, steps } = this.nest.operands[term.operand];
    if (term.kind === "pick" && (varies[term.index].includes(axis) || steps[axis] !== 1)) return false;
    return term.dtype === "float32" || dtype === "int32";
  }

  protected schedules(vectorAxes: readonly number[]): Schedule[] {
    const [last] = this.lastAxes;
    const reading = this.reading(vectorAxes);
    const prefetches =
      reading === "plain" &&
      last > 0 &&
      vectorAxes[1] === last &&
      !this.nest.revisited &&
      this.weightBytes() > this.machine.caches.l1;
    const readsAhead = this.nest.operands.some(
      (operand) =>
        operand.packed && !operand.steps[vectorAxes[1]] && this.model.bytes(operand) > this.machine.caches.l2,
    );
    const orders = this.ordersFor(reading);
    return this.tiles(vectorAxes).flatMap((tile) => {
      const widths = this.withUnrolling(tile, vectorAxes, reading);
      return orders.map((order) => ({
        vectorAxes,
        widths,
        order,
        reading,
        prefetches: prefetches && order[0] === last,
        readsAhead,
      }));
    });
  }

  private weightBytes(): number {
    const [last, ...folded] = this.lastAxes;
    const weights = this.nest.operands.filter(
      ({ packed, steps }) => packed && steps[last] !== 0 && folded.some((axis) => steps[axis] !== 0),
    );
    return total(weights.map((operand) => this.model.bytes(operand)));
  }

  /** Only a product of a few rows with weights waits for those weights. */
  private reading(vectorAxes: readonly number[]): Reading {
    const { nest, model } = this;
    const [last] = this.lastAxes;
    const rows = model.registers(
      this.outer.slice(0, -1),
      nest.axes.map(({ extent }) => extent),
      -1,
    );
    const bytes = this.weightBytes();
    const { l1, l2 } = this.machine.caches;
    if (this.paneled || rows >= CHAINS / 2 || vectorAxes[1] !== last || bytes < l1 / 2) return "plain";
    if (this.skipsZeros() && 4 * this.extent(last) >= MIN_SPARSE_ROW_BYTES) return "sparse";
    const partlyKept = bytes > l1 && bytes <= ALTERNATING_UP_TO * l1;
    if (nest.revisited && (partlyKept || bytes > L2_SHARE * l2)) return "alternating";
    // V8 would load all of the first of a pair before it uses any, and run out of registers.
    return bytes > ALTERNATING_UP_TO * l1 && !isWasm(this.machine.instructionSet) ? "paired" : "plain";
  }

  /** Whether it is a product of one row that has many zeros. */
  private skipsZeros(): boolean {
    const { axes, terms } = this.nest;
    const [{ sparse, factors }] = this.folds;
    const isRow = terms[factors[0]].kind === "read" && !this.model.varies[factors[0]].includes(this.lastAxes[0]);
    return sparse && isRow && axes.length === 2 && this.extent(1) > SHORT_FOLD;
  }

  /** Every tile of the result that fits the registers. */
  protected tiles(vectorAxes: readonly number[]): number[][] {
    const { registers } = INSTRUCTION_SETS[this.machine.instructionSet];
    const { lanes } = this.model;
    const [last] = this.lastAxes;
    const others = this.outer.slice(0, -1).sort((a, b) => this.extent(b) - this.extent(a));
    const transposes = (axis: number): boolean =>
      this.nest.operands.some(({ steps, packed }) => !packed && steps[axis] === 1 && steps[last] !== 0);
    const widthsFor = (axis: number): number[] => {
      const unit = axis === vectorAxes[0] ? lanes : 1;
      const units = Math.ceil(this.extent(axis) / unit);
      // Among widths that need as many tiles, the narrowest gives the most equal tiles.
      const even = range(registers).map((n) => Math.ceil(units / Math.ceil(units / (n + 1))));
      const rank = axis === last ? 0 : others.indexOf(axis);
      const forFolds = rank === 0 ? even : rank < OTHER_TILED_AXES ? even.filter((count) => units % count === 0) : [1];
      if (this.paneled && rank === 0 && axis === vectorAxes[0]) return [Math.min(panelWidth(lanes), this.extent(axis))];
      const counts = this.folds.length > 0 ? forFolds : axis === last ? [1, 2, 3, 4] : [1, 2, 4];
      return unique(
        [...counts, ...(axis !== last && transposes(axis) ? [lanes] : [])].map((count) =>
          Math.min(count * unit, this.extent(axis)),
        ),
      );
    };
    const fits = (tile: readonly number[]): boolean =>
      this.model.registers(range(tile.length), tile, vectorAxes[vectorAxes.length - 1]) <= registers;
    return this.outer
      .map(widthsFor)
      .reduce<number[][]>(
        (heads, widths) => heads.flatMap((head) => widths.map((width) => [...head, width])).filter(fits),
        [[]],
      )
      .filter((tile) => this.folds.every((fold) => this.registersFor(fold, tile, vectorAxes[fold.inner]) <= registers));
  }

  /** The sums, and the factor that stays in registers while the other streams past it. An enclosing fold's sums can wait in memory. */
  private registersFor(fold: Fold, tile: readonly number[], vectorAxis: number): number {
    const count = (axes: readonly number[]): number =>
      this.model.registers(
        axes.filter((axis) => axis < tile.length),
        tile,
        vectorAxis,
      );
    const sums = count(this.outer);
    const shared = fold.factors.map((factor) => count(this.model.varies[factor])).filter((values) => values < sums);
    // Without an instruction for bytes, each is widened into two registers first.
    const widening =
      fold.bytes && fold.bytes !== "paired" && !INSTRUCTION_SETS[this.machine.instructionSet].hasByteDot ? 2 : 1;
    return sums + widening * ((shared.length > 0 ? Math.min(...shared) : 0) + SPARE_REGISTERS);
  }

  /** Unrolls each fold's last axis, `factor` times as far as it takes to have enough independent sums. */
  private withUnrolling(
    tile: readonly number[],
    vectorAxes: readonly number[],
    reading: Reading,
    factor = 1,
  ): number[] {
    return this.nest.axes.map(({ extent, scope }, axis) => {
      if (scope === 0) return tile[axis];
      if (axis !== this.lastAxes[scope] || reading === "sparse" || this.folds.some((fold) => fold.scope === scope))
        return 1;
      const unit = axis === vectorAxes[scope] ? this.model.lanes : 1;
      const width = reading === "paired" ? 2 * unit : factor * this.unrolled(axis, tile, vectorAxes[scope]);
      return extent <= SHORT_FOLD * unit ? extent : Math.min(extent, width);
    });
  }

  private unrolled(axis: number, tile: readonly number[], vectorAxis: number): number {
    const sums = this.model.registers(this.outer, tile, vectorAxis);
    return (axis === vectorAxis ? this.model.lanes : 1) * 2 ** Math.ceil(Math.log2(Math.ceil(CHAINS / sums)));
  }
}
