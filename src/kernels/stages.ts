// Chooses layouts, and splits a formula into kernel calls.
import { getOrAdd, leastBy, range, total, unique } from "../base/lists.ts";
import { INSTRUCTION_SETS, isGpu, type Machine } from "../base/machine.ts";
import { sizeOf } from "../base/tensor.ts";
import { type Interval, reach, wholeBox } from "../graph/index-map.ts";
import { bind } from "./bind.ts";
import type { Chooser } from "./chooser.ts";
import { copyFormula, type Formula } from "./formula.ts";
import { scheduleOnWarps } from "./gpu/schedule.ts";
import type { Repeat } from "./ir.ts";
import { vectorizes } from "./math.ts";
import { type Nest, type NestTerm, type Normalized, nestKey, normalize, steppedAxes } from "./nest.ts";
import { panelWidth } from "./panels.ts";
import { type Choice, chooseSchedule, otherSchedules } from "./search.ts";
import { type Home, homeFor, layoutsFor, type Target, whole } from "./slots.ts";
import { candidateLayouts, currentRow, isWeights, type Layout, type Placement, viewed } from "./storage.ts";

/** One call of one nest, ready to emit. */
export interface Stage extends Normalized, Choice {
  readonly key: string;
  /** Where each operand lies, over the formula's axes. */
  readonly operands: readonly Placement[];
  readonly formula: Formula;
  /** Inside how many of the open scans it runs. */
  readonly depth: number;
  /** With a chooser: the site at which its route was chosen. */
  readonly routeSite?: string;
}

/** A way to compute a formula: its stages in order, and the home that it gives its target. */
interface Route {
  readonly stages: readonly Stage[];
  readonly home: Home;
  readonly cycles: number;
}

export const CALL_CYCLES = 15;
const CYCLES_PER_SHARED_ELEMENT = 0.1;

/** Chooses layouts, and with them where to transpose, by asking the scheduler what each choice would cost. */
export class StagePlanner {
  private readonly machine: Machine;
  private readonly lanes: number;
  private readonly schedules = new Map<string, Choice>();
  private readonly ordered: boolean;
  private readonly chooser: Chooser | undefined;

  constructor(machine: Machine, ordered = false, chooser?: Chooser) {
    this.chooser = chooser;
    this.ordered = ordered;
    this.machine = machine;
    this.lanes = INSTRUCTION_SETS[machine.instructionSet].lanes;
  }

  /** The cheapest stages that put `formula` at `target`, inside the scans `open`. */
  plan(formula: Formula, target: Target, open: readonly Repeat[]): readonly Stage[] {
    const routes = this.routes(formula, target, open);
    const constrained = target.slot.home !== undefined || target.position.shape.length !== target.slot.shape.length;
    if (constrained && formula.terms.length > 1) routes.push(this.throughTemporary(formula, target, open));
    if (endsInScalarCast(formula)) routes.push(this.castApart(formula, target, open));
    const { stages, home } = this.chooseRoute(routes);
    target.slot.home = home;
    return stages;
  }

  private chooseRoute(routes: readonly Route[]): Route {
    const usual = cheapest(routes);
    if (!this.chooser || routes.length === 1) return usual;
    const routeSite = `layout ${routes.map(({ stages }) => stages.map(({ key }) => key)).join(" or ")}`;
    const alternatives = unique([usual, ...routes.filter(({ cycles }) => Number.isFinite(cycles))]).map((value) => ({
      value,
      traits: [`layout ${routes.indexOf(value)}`],
      cycles: () => value.cycles,
    }));
    const route = this.chooser.choose("layout", routeSite, () => alternatives) ?? usual;
    return { ...route, stages: route.stages.map((stage) => ({ ...stage, routeSite })) };
  }

  /** It keeps the usual schedule's estimate, so that layouts, threads and a stream's slices stay as they are. */
  private schedule(nest: Nest, key: string): Choice {
    const usual = (isGpu(this.machine) ? scheduleOnWarps : chooseSchedule)(nest, this.machine);
    const chosen = this.chooser?.choose("schedule", key, () => otherSchedules(nest, this.machine, usual.schedule));
    return chosen ? { ...usual, schedule: chosen } : usual;
  }

  private routes(formula: Formula, target: Target, open: readonly Repeat[]): Route[] {
    const { slot } = target;
    const homes = slot.home ? [slot.home] : layoutsFor(slot, this.lanes).map((layout) => homeFor(slot, layout));
    const folded = range(formula.axes.length).filter((axis) => formula.axes[axis].scope > 0);
    return homes.flatMap((home) => {
      // Vectors may run along the result's contiguous axis, or along the one axis that is folded.
      const axes = [destination(target, home).steps.indexOf(1), ...(folded.length === 1 ? folded : [])];
      const turned = axes
        .map((axis) => this.withTurnedSources(formula, axis, open))
        .filter(({ copies }) => copies.length > 0);
      return [{ formula, copies: [] }, ...turned].map((way) =>
        after(way.copies, this.route(way.formula, target, home, open)),
      );
    });
  }

  /** Computes in whatever layout suits the formula, and then copies. */
  private throughTemporary(formula: Formula, target: Target, open: readonly Repeat[]): Route {
    const { dtype } = target.slot;
    const shape = formula.axes.filter(({ scope }) => scope === 0).map(({ extent }) => extent);
    const first = cheapest(this.routes(formula, whole({ dtype, shape, depth: open.length }), open));
    return after(
      [first],
      cheapest(this.routes(copyFormula(shape, first.home.placement, dtype, formula.layers), target, open)),
    );
  }

  /** Computes in float32, where vectors can be used, and then converts. */
  private castApart(formula: Formula, target: Target, open: readonly Repeat[]): Route {
    const { dtype } = target.slot;
    const shape = formula.axes.map(({ extent }) => extent);
    const floats = { ...formula, terms: formula.terms.slice(0, -1) };
    const first = cheapest(this.routes(floats, whole({ dtype: "float32", shape, depth: open.length }), open));
    const copy = copyFormula(shape, first.home.placement, "float32", formula.layers);
    const cast: NestTerm = { kind: "apply", fn: "cast", args: [0], dtype, scope: 0 };
    return after([first], cheapest(this.routes({ ...copy, terms: [...copy.terms, cast] }, target, open)));
  }

  /** Has each source that is not contiguous along `axis` copied first, outside every scan that it does not follow. */
  private withTurnedSources(
    formula: Formula,
    axis: number,
    open: readonly Repeat[],
  ): { formula: Formula; copies: Route[] } {
    const copies: Route[] = [];
    const sources = [...formula.sources];
    for (const term of formula.terms.length > 1 ? formula.terms : []) {
      if (term.kind !== "read") continue;
      const source = sources[term.operand];
      if (isWeights(source.buffer) || [0, 1, undefined].includes(source.steps[axis])) continue;
      const axes = steppedAxes(source.steps);
      const shape = axes.map((own) => formula.axes[own].extent);
      const depth = Math.max(source.buffer.depth, ...source.repeats.map(([repeat]) => open.indexOf(repeat) + 1));
      const slot = { dtype: term.dtype, shape, depth };
      const layout = candidateLayouts(shape, this.lanes).find(
        ({ strides }) => strides[axes.indexOf(axis)] === 1,
      ) as Layout;
      const copy = copyFormula(
        shape,
        { ...source, steps: axes.map((own) => source.steps[own]) },
        term.dtype,
        formula.layers,
      );
      const route = this.route(copy, whole(slot), homeFor(slot, layout), open.slice(0, depth));
      copies.push({ ...route, cycles: route.cycles / sizeOf(open.slice(depth).map(({ count }) => count)) });
      sources[term.operand] = {
        ...route.home.placement,
        steps: source.steps.map((_, own) => layout.strides[axes.indexOf(own)] ?? 0),
      };
    }
    return { formula: { ...formula, sources }, copies };
  }

  private route(formula: Formula, target: Target, home: Home, open: readonly Repeat[]): Route {
    const stage = this.stage(formula, destination(target, home), this.mayOverrun(target, home), open.length);
    return { stages: [stage], home, cycles: stage.cycles + CALL_CYCLES };
  }

  private stage(formula: Formula, result: Placement, padded: boolean, depth: number): Stage {
    const { operands, nest } = bind(formula, result, padded, depth > 0);
    const normalized = normalize(this.ordered ? { ...nest, ordered: true } : nest);
    const key = nestKey(normalized.nest);
    const choice = getOrAdd(this.schedules, key, () => this.schedule(normalized.nest, key));
    return { ...normalized, ...choice, key, operands, formula, depth };
  }

  /** The same work in `count` stages, cut along the axis that costs least, given that each core needs its own copy of what the parts share. */
  split({ formula, operands, nest, depth, routeSite }: Stage, count: number): readonly Stage[] | undefined {
    const [result] = operands;
    const options = formula.axes.flatMap(({ extent, scope }, axis) => {
      const paneled = nest.operands.some((operand) => operand.paneled);
      const unit = result.steps[axis] !== 1 ? 1 : paneled ? panelWidth(this.lanes) : this.lanes;
      const units = Math.ceil(extent / unit);
      if (scope > 0 || units < count) return [];
      const bounds = range(count + 1).map((i) => Math.min(extent, unit * Math.round((i * units) / count)));
      const stages = range(count).map((i) => {
        const moved = (placement: Placement): Placement => ({
          ...placement,
          offset: placement.offset + bounds[i] * placement.steps[axis],
        });
        const axes = formula.axes.with(axis, { extent: bounds[i + 1] - bounds[i], scope });
        const part = { ...formula, axes, sources: formula.sources.map(moved) };
        return { ...this.stage(part, moved(result), nest.padded, depth), routeSite };
      });
      const shared = operands
        .filter(({ steps }) => steps[axis] === 0)
        .map(({ steps }) => sizeOf(steppedAxes(steps).map((own) => formula.axes[own].extent)));
      // If each part writes one contiguous range, the core that wrote it can also read it next.
      const interleaved = result.steps.some((step) => step > result.steps[axis]) ? result.buffer.size : 0;
      return [
        {
          stages,
          cycles:
            Math.max(...stages.map(({ cycles }) => cycles)) + (total(shared) + interleaved) * CYCLES_PER_SHARED_ELEMENT,
        },
      ];
    });
    return options.length > 0 ? leastBy(options, ({ cycles }) => cycles).stages : undefined;
  }

  /** Whether a whole vector stored at the end of each row that the kernel writes stays within that row's padding. */
  private mayOverrun({ slot, position }: Target, { paddedAxis }: Home): boolean {
    if (paddedAxis === undefined) return false;
    const coordinate = position.coordinates[paddedAxis];
    const [start, end] = reach(coordinate, wholeBox(position.shape));
    const followsOneAxis = steppedAxes(coordinate.steps).length === 1;
    return followsOneAxis && start % this.lanes === 0 && end === slot.shape[paddedAxis];
  }
}

/** The elements of its buffer that each operand may touch, counting the unused lanes of vector loads. */
export function spansOf(stage: Stage | undefined, lanes: number): (Interval | undefined)[] {
  if (!stage) return [];
  const { nest, schedule, formula, operands } = stage;
  const readsInVain = (term: NestTerm): boolean => {
    const axis = schedule.vectorAxes[term.scope];
    const stride = "operand" in term ? (nest.operands[term.operand].steps[axis] ?? 0) : 0;
    return stride !== 0 && (stride !== 1 || nest.axes[axis].extent % lanes !== 0);
  };
  const box = wholeBox(formula.axes.map(({ extent }) => extent));
  return operands.map((operand, i) => {
    const own = nest.terms.flatMap((term) => ("operand" in term && term.operand === i ? [term] : []));
    const offsets = own.map((term) => (term.kind === "read" ? term.offset : Number.NaN));
    if (operand.cursors || offsets.some(Number.isNaN)) return undefined;
    const [start, end] = reach(operand, box);
    return [start + Math.min(0, ...offsets), end + Math.max(0, ...offsets) + (own.some(readsInVain) ? lanes : 0)];
  });
}

/** Whether it is elementwise work in float32, followed by a cast that has no vector form. */
function endsInScalarCast({ axes, terms }: Formula): boolean {
  const [work, last] = terms.slice(-2);
  return (
    axes.every(({ scope }) => scope === 0) &&
    work.kind === "apply" &&
    work.dtype === "float32" &&
    last?.kind === "apply" &&
    last.fn === "cast" &&
    !vectorizes("cast", "float32", last.dtype)
  );
}

const cheapest = (routes: readonly Route[]): Route => leastBy(routes, ({ cycles }) => cycles);

function after(earlier: readonly Route[], last: Route): Route {
  const all = [...earlier, last];
  return {
    stages: all.flatMap(({ stages }) => stages),
    home: last.home,
    cycles: total(all.map(({ cycles }) => cycles)),
  };
}

function destination({ position, row }: Target, { placement }: Home): Placement {
  const part = viewed(placement, position);
  return row ? currentRow(part, row) : part;
}
