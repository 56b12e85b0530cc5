import { defined } from "../base/errors.ts";
import { combinations, range, total } from "../base/lists.ts";
import { ALIGNMENT } from "../base/machine.ts";
import { isFloat, sizeOf } from "../base/tensor.ts";
import { identityOf } from "../graph/elementwise.ts";
import { CHAINS } from "./cost.ts";
import { Emitter } from "./emitter.ts";
import { takeHalf } from "./halving.ts";
import { checkedIndex, STATUS_POINTER } from "./indexing.ts";
import type { Address, Kernel, Pointer, Value } from "./ir.ts";
import { foldLanes, loadStrided } from "./lanes.ts";
import { cast, compute, pairwise } from "./math.ts";
import { axesOf, type Fold, foldsOf, isSequential, type Nest, steppedAxes, type Term } from "./nest.ts";
import { type Dimension, Packer, type Packing } from "./packing.ts";
import { panelWidth, placeInPanel } from "./panels.ts";
import { type Piece, piecesOf, type Schedule } from "./schedule.ts";

/** What a kernel may need beside its operands, and how it takes each. */
const EXTRAS = {
  status: STATUS_POINTER,
  /** 0 or 1, changing with each step of the scan. */
  parity: { dtype: "int32", written: false },
  /** Room for an index for each element of a sparse fold. */
  list: { dtype: "int32", written: true },
} as const satisfies Record<string, Pointer>;

export type Extra = keyof typeof EXTRAS;

export interface TiledKernel {
  /** Takes a pointer per operand, and then one per extra. */
  readonly kernel: Kernel;
  readonly extras: readonly Extra[];
  /** For each operand; empty unless it is packed. */
  readonly packings: readonly Packing[];
}

/** Writes the loops of a nest. Every product, convolution, norm, activation and copy is made here. */
export function emitNest(nest: Nest, schedule: Schedule, lanes: number): TiledKernel {
  return new Tiler(nest, schedule, lanes).emit();
}

/** The 32-bit elements in a cache line. */
const LINE = ALIGNMENT / 4;
/** Far enough to cover the latency of main memory. */
const LINES_AHEAD = 64;

/** An element of the current tile: its distance from the tile's start, along each axis of the nest. */
type Point = readonly number[];

type Read = Extract<Term, { kind: "read" }>;

/** The value of each fold whose loops are done, at any point. */
type Folded = ReadonlyMap<Fold, (point: Point) => Value>;

interface OpenLoop extends Piece {
  readonly counter: Value | undefined;
}

class Tiler {
  private readonly nest: Nest;
  private readonly schedule: Schedule;
  private readonly code: Emitter;
  private readonly loops: OpenLoop[] = [];
  private readonly packers: readonly Packer[];
  private readonly extras: readonly Extra[];
  /** For a sparse fold, its axis and the length of its list. */
  private listed?: { readonly axis: number; readonly count: Value };

  constructor(nest: Nest, schedule: Schedule, lanes: number) {
    this.nest = nest;
    this.schedule = schedule;
    const needs = {
      status: nest.terms.some(({ kind }) => kind === "pick"),
      parity: schedule.reading === "alternating",
      list: schedule.reading === "sparse",
    };
    this.extras = (Object.keys(needs) as Extra[]).filter((extra) => needs[extra]);
    const pointers = nest.operands.map(
      ({ dtype, halving }, i): Pointer => ({ dtype: halving ? "int32" : dtype, written: i === 0 }),
    );
    this.code = new Emitter(lanes, [...pointers, ...this.extras.map((extra) => EXTRAS[extra])]);
    this.packers = nest.operands.map(({ halving }, pointer) => new Packer(pointer, halving));
  }

  emit(): TiledKernel {
    if (this.schedule.reading === "sparse") this.listNonzeros(foldsOf(this.nest)[0]);
    this.loopOver(this.schedule.order, [], () => this.tile());
    return {
      kernel: this.code.finish(),
      extras: this.extras,
      packings: this.packers.map((packer) => packer.packing()),
    };
  }

  private extra(extra: Extra, index?: Value): Address {
    return {
      pointer: this.nest.operands.length + this.extras.indexOf(extra),
      offset: 0,
      terms: index ? [[index, 1]] : [],
    };
  }

  /** Lists the indices at which the fold's first factor is not zero, without a branch. */
  private listNonzeros({ inner, factors }: Fold): void {
    const { code } = this;
    const [axis] = axesOf(this.nest, inner);
    const { extent } = this.nest.axes[axis];
    const read = this.nest.terms[factors[0]] as Read;
    const [count] = code.loop(extent, [code.literal("int64", 0)], (counter, [length]) => {
      this.loops[axis] = { start: 0, count: extent, width: 1, counter };
      const value = this.read(
        read,
        this.nest.axes.map(() => 0),
        -1,
      );
      code.store(this.extra("list", length), cast(code, defined(counter), "int32"));
      const nonzero = cast(code, code.convert("bitcast", value, "int32"), "bool");
      return [code.apply("add", length, code.convert("cast", nonzero, "int64"))];
    });
    this.listed = { axis, count };
  }

  /** Which piece a loop's pass takes: not always the next in order. */
  private steer(axis: number, { count }: Piece, counter: Value | undefined): Value | undefined {
    const { code } = this;
    if (!counter) return undefined;
    if (axis === this.listed?.axis) return cast(code, code.load(this.extra("list", counter), false), "int64");
    if (this.schedule.reading !== "alternating" || axis !== this.schedule.order[0]) return counter;
    const backwards = cast(code, code.load(this.extra("parity"), false), "bool");
    return code.apply("select", backwards, code.apply("sub", count - 1, counter), counter);
  }

  /** Opens a loop for each piece of each axis, and calls `pass` inside every combination of them. */
  private loopOver(
    axes: readonly number[],
    initial: readonly Value[],
    pass: (carried: readonly Value[]) => readonly Value[],
  ): readonly Value[] {
    if (axes.length === 0) return pass(initial);
    const [axis, ...inner] = axes;
    return piecesOf(this.nest.axes[axis], this.schedule.widths[axis]).reduce(
      (carried: readonly Value[], piece) =>
        this.code.loop(axis === this.listed?.axis ? this.listed.count : piece.count, carried, (counter, values) => {
          this.loops[axis] = { ...piece, counter: this.steer(axis, piece, counter) };
          return this.loopOver(inner, values, pass);
        }),
      initial,
    );
  }

  private tile(): Value[] {
    const { code, nest } = this;
    const [vectorAxis] = this.schedule.vectorAxes;
    const folded = this.foldsIn(0);
    for (const point of this.points(vectorAxis)) {
      const values = this.evaluate(0, point, folded);
      const result = cast(code, values[nest.terms.length - 1], nest.operands[0].dtype);
      const address = this.address(0, point);
      if (vectorAxis < 0) code.store(address, result);
      else code.store(address, code.splat(result), nest.padded ? code.lanes : this.lanesInUse(point, vectorAxis));
    }
    return [];
  }

  /** Where each register of the tile starts along an axis. */
  private offsets(axis: number, vectorAxis: number): number[] {
    const unit = axis === vectorAxis ? this.code.lanes : 1;
    return range(Math.ceil(this.loops[axis].width / unit)).map((i) => i * unit);
  }

  private lanesInUse(point: Point, axis: number): number {
    return Math.min(this.code.lanes, this.loops[axis].width - point[axis]);
  }

  /** The result's axes, those with most registers first, so that the fewest shared values are alive at once. */
  private tileOrder(vectorAxis: number): number[] {
    const registers = (axis: number): number =>
      Math.ceil(this.schedule.widths[axis] / (axis === vectorAxis ? this.code.lanes : 1));
    return axesOf(this.nest, 0).sort((a, b) => registers(b) - registers(a));
  }

  private points(vectorAxis: number): Point[] {
    const order = this.tileOrder(vectorAxis);
    return combinations(order.map((axis) => this.offsets(axis, vectorAxis))).map((offsets) =>
      this.nest.axes.map((_, axis) => offsets[order.indexOf(axis)] ?? 0),
    );
  }

  private foldsIn(scope: number): Folded {
    const folds = foldsOf(this.nest).filter((fold) => fold.scope === scope);
    return new Map(folds.map((fold) => [fold, this.fold(fold)]));
  }

  /** Emits a fold's loops for the whole tile. Returns how to get its value at a point. */
  private fold(fold: Fold): (point: Point) => Value {
    const { code } = this;
    const { fn, inner, factors, dtype, bytes } = fold;
    const axes = axesOf(this.nest, inner);
    const [last, vectorAxis] = [axes[axes.length - 1], this.schedule.vectorAxes[inner]];
    const points = this.points(vectorAxis);
    const unrolled = Math.ceil(this.schedule.widths[last] / (last === vectorAxis ? code.lanes : 1));
    const chains =
      isSequential(this.nest, fold) || (unrolled === this.nest.axes[last].extent && axes.length === 1)
        ? 1
        : Math.min(unrolled, Math.ceil(CHAINS / points.length));
    const combine = (a: Value, b: Value): Value => compute(code, fn, [a, b], dtype);
    const accumulate = (sum: Value, a: Value, b: Value | undefined): Value => {
      if (b === undefined) return combine(sum, a);
      if (bytes) return code.apply(`${bytes}Dot`, a, b, sum);
      return isFloat(dtype) ? code.apply("fma", a, b, sum) : combine(sum, code.apply("mul", a, b));
    };
    const step = (sum: Value, point: Point, nested: Folded): Value => {
      const values = this.evaluate(inner, point, nested);
      const next = accumulate(sum, values[factors[0]], values[factors[1]]);
      const used = last === vectorAxis ? this.lanesInUse(point, last) : code.lanes;
      return used === code.lanes ? next : code.shuffle(next, sum, (lane) => (lane < used ? lane : code.lanes + lane));
    };
    const identity = code.literal(dtype, identityOf(fn, dtype));
    const initial = range(chains * points.length).map(() => (vectorAxis < 0 ? identity : code.splat(identity)));
    const sums = this.loopOver(axes, initial, (carried) => {
      const next = [...carried];
      const nested = this.foldsIn(inner);
      for (const [copy, offset] of this.offsets(last, vectorAxis).entries())
        for (const [i, point] of points.entries()) {
          const slot = (copy % chains) * points.length + i;
          next[slot] = step(next[slot], point.with(last, offset), nested);
        }
      return next;
    });
    const slots = new Map(points.map((point, i) => [`${point}`, i]));
    const sumAt = (point: Point): Value =>
      pairwise(
        range(chains).map((chain) => sums[chain * points.length + defined(slots.get(`${point}`))]),
        combine,
      );
    if (last !== vectorAxis) return sumAt;
    const [resultAxis] = this.schedule.vectorAxes;
    return (point) => {
      if (resultAxis < 0) return code.firstLane(foldLanes(code, [sumAt(point)], combine));
      const rows = range(this.lanesInUse(point, resultAxis)).map((lane) =>
        point.with(resultAxis, point[resultAxis] + lane),
      );
      return foldLanes(code, rows.map(sumAt), combine);
    };
  }

  /** The values of a scope's terms at one point, by term number. */
  private evaluate(scope: number, point: Point, folded: Folded): Value[] {
    const { code } = this;
    const vectorAxis = this.schedule.vectorAxes[scope];
    const values: Value[] = [];
    const compileTerm = (term: Term): Value => {
      switch (term.kind) {
        case "literal":
          return code.literal(term.dtype, term.value);
        case "apply":
          return compute(
            code,
            term.fn,
            term.args.map((arg) => values[arg]),
            term.dtype,
          );
        case "fold":
          return defined(folded.get(term))(point);
        case "read":
          return cast(code, this.read(term, point, vectorAxis), term.dtype);
        case "pick": {
          const index = checkedIndex(code, values[term.index], term.extent, this.extra("status").pointer, term.failure);
          const row = this.address(term.operand, point);
          const vector = this.nest.operands[term.operand].steps[vectorAxis] === 1;
          return cast(code, code.load({ ...row, terms: [...row.terms, [index, term.step]] }, vector), term.dtype);
        }
      }
    };
    for (const [i, term] of this.nest.terms.entries()) if (term.scope === scope) values[i] = compileTerm(term);
    return values;
  }

  private read({ operand, offset }: Read, point: Point, vectorAxis: number): Value {
    const { code } = this;
    const { steps, packed, paneled } = this.nest.operands[operand];
    const stride = steps[vectorAxis] ?? 0;
    if (paneled) return this.readPanel(operand, point, vectorAxis);
    if (packed) return this.readPacked(operand, point, vectorAxis);
    if (stride === 0 || stride === 1) return code.load(this.address(operand, point, offset), stride === 1);
    const column = (point[steps.indexOf(1)] ?? 0) % code.lanes;
    return loadStrided(
      code,
      this.address(operand, point, offset - column),
      stride,
      this.lanesInUse(point, vectorAxis),
      column,
    );
  }

  private address(operand: number, point: Point, offset = 0, steps = this.nest.operands[operand].steps): Address {
    const axes = steppedAxes(steps);
    return {
      pointer: operand,
      offset: offset + total(axes.map((axis) => steps[axis] * (this.loops[axis].start + point[axis]))),
      terms: axes.flatMap((axis) => {
        const { counter, width } = this.loops[axis];
        return counter ? [[counter, steps[axis] * width] as const] : [];
      }),
    };
  }

  /** Each tile of rows asks for its share of the lines that one pass of the fold will read in the next panel. */
  private prefetchNextPanel({ pointer, offset, terms }: Address, perPass: number, passes: number): void {
    const { counter, count } = this.loops[this.schedule.order[this.schedule.order.length - 1]];
    if (!counter) return;
    const share = Math.ceil(perPass / LINE / count);
    for (const line of range(share))
      this.code.prefetch({
        pointer,
        offset: Math.ceil(offset + passes * perPass) + line * LINE,
        terms: [...terms, [counter, share * LINE]],
      });
  }

  /** Panels come from main memory, so each line is asked for early: by a few lines, or if rows take turns, by a panel. */
  private readPanel(operand: number, point: Point, columns: number): Value {
    const { code } = this;
    const { steps, halving } = this.nest.operands[operand];
    const [width, perWord] = [panelWidth(code.lanes), halving ? 2 : 1];
    const { word, half } = placeInPanel(point[columns], code.lanes, halving);
    const inWords = steps.map((step, axis) => (axis === columns ? step : step * width) / perWord);
    const address = this.address(operand, point.with(columns, 0), word, inWords);
    const rows = this.schedule.order.slice(1);
    if (half === 0 && word % LINE === 0 && rows.every((axis) => point[axis] === 0 && this.loops[axis].start === 0)) {
      const turns = rows.map((axis) => this.loops[axis]).find(({ counter }) => counter);
      if (!turns?.counter) code.prefetch({ ...address, offset: address.offset + LINES_AHEAD * LINE });
      else {
        const [panel, counter, count] = [inWords[columns] * width, turns.counter, turns.count];
        const slowed = inWords.map((step, axis) => (axis === columns ? step : Math.ceil(step / count)));
        const ahead = this.address(operand, point.with(columns, 0), panel + Math.floor(word / count), slowed);
        code.prefetch({ ...ahead, terms: [...ahead.terms, [counter, Math.floor(panel / count)]] });
      }
    }
    const loaded = code.load(address, true);
    return halving ? takeHalf(code, halving, loaded, half) : loaded;
  }

  /** Lays a constant out in the order of the open loops, and then of the tile: the kernel reads it front to back. */
  private readPacked(operand: number, point: Point, vectorAxis: number): Value {
    const { steps, halving } = this.nest.operands[operand];
    const own = (axes: readonly number[]): number[] => axes.filter((axis) => steps[axis] !== 0);
    const folded = steppedAxes(steps).filter((axis) => this.nest.axes[axis].scope > 0);
    const looped = [...own(this.schedule.order), ...folded];
    const passes = looped.map((axis): Dimension => {
      const { count, width, counter } = this.loops[axis];
      return { extent: count, step: steps[axis] * width, lanesBefore: 0, index: counter ?? 0 };
    });
    const registers = (axis: number): Dimension => {
      const unit = axis === vectorAxis ? this.code.lanes : 1;
      const extent = Math.ceil(this.loops[axis].width / unit);
      return {
        extent,
        step: steps[axis] * unit,
        lanesBefore: axis === vectorAxis ? unit : 0,
        index: point[axis] / unit,
      };
    };
    const [copies, tile] = [folded.map(registers), own(this.tileOrder(vectorAxis)).map(registers)];
    const start = total(looped.map((axis) => steps[axis] * this.loops[axis].start));
    const [outer, within] =
      this.schedule.reading === "paired" ? [[...copies, ...passes], tile] : [passes, [...copies, ...tile]];
    const vector = steps[vectorAxis]
      ? { lanes: this.code.lanes, step: steps[vectorAxis], length: this.loops[vectorAxis].width }
      : undefined;
    const { address, half } = this.packers[operand].locate(start, outer, within, vector);
    if (folded.length > 0 && point.every((offset) => offset === 0)) {
      const perPass = (sizeOf(within.map(({ extent }) => extent)) * (vector?.lanes ?? 1)) / (halving ? 2 : 1);
      if (this.schedule.prefetches && vector)
        this.prefetchNextPanel(address, perPass, sizeOf(folded.map((axis) => this.loops[axis].count)));
      if (this.schedule.readsAhead && !vector)
        for (const line of range(Math.ceil(perPass / LINE)))
          this.code.prefetch({ ...address, offset: address.offset + (LINES_AHEAD + line) * LINE });
    }
    const loaded = this.code.load(address, vector !== undefined);
    return halving ? takeHalf(this.code, halving, loaded, half) : loaded;
  }
}
