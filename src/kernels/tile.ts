// Emits a loop nest as a register-tiled kernel.
import { defined } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { bytesPer, isFloat, sizeOf } from "../base/tensor.ts";
import { identityOf } from "../graph/elementwise.ts";
import { CHAINS } from "./cost.ts";
import { type Extra, Frame, type Point } from "./frame.ts";
import { checkedIndex } from "./indexing.ts";
import type { Kernel, Value } from "./ir.ts";
import { foldLanes } from "./lanes.ts";
import { cast, compute, pairwise } from "./math.ts";
import { axesOf, type Fold, foldsOf, isSequential, type Nest, type NestTerm } from "./nest.ts";
import { type Packing, packedSize } from "./packing.ts";
import { type Read, Reader } from "./reader.ts";
import type { Schedule } from "./schedule.ts";

export interface TiledKernel {
  /** Takes a pointer per operand, and then one per extra. */
  readonly kernel: Kernel;
  readonly extras: readonly Extra[];
  /** For each operand; empty unless it is packed. */
  readonly packings: readonly Packing[];
}

/** Writes the loops of a nest. Every product, convolution, norm, activation and copy is made here. */
export function emitNest(nest: Nest, schedule: Schedule, lanes: number): TiledKernel {
  return new Tiler(new Frame(nest, schedule, lanes)).emit();
}

/** Says that its tiles can run at once, and which weights they do not share. */
function asParallel({ pointers, body }: Kernel, { nest, schedule }: Frame, packings: readonly Packing[]): Kernel {
  const counts = schedule.order.map((axis) => nest.axes[axis].extent / schedule.widths[axis]);
  const isTiled = (axis: number): boolean => counts[schedule.order.indexOf(axis)] > 1;
  const described = pointers.map((pointer, i) => {
    const steps = nest.operands[i]?.steps;
    const isOwn =
      packings[i]?.blocks.length === 1 &&
      steps[schedule.vectorAxes[0]] &&
      counts.every(Number.isInteger) &&
      schedule.order.every((axis) => !isTiled(axis) || steps[axis]);
    const bytesPerPass = isOwn ? (packedSize(packings[i]) * bytesPer(pointer.dtype)) / sizeOf(counts) : undefined;
    return { ...pointer, bytesPerPass };
  });
  return { pointers: described, body, isParallel: schedule.order.some(isTiled) };
}

/** The value of each fold whose loops are done, at any point. */
type Folded = ReadonlyMap<Fold, (point: Point) => Value>;

class Tiler {
  private readonly frame: Frame;
  private readonly reader: Reader;

  constructor(frame: Frame) {
    this.frame = frame;
    this.reader = new Reader(frame);
  }

  emit(): TiledKernel {
    const { frame, reader } = this;
    const { nest, schedule } = frame;
    if (schedule.reading === "sparse") {
      const [{ inner, factors }] = foldsOf(nest);
      const origin = nest.axes.map(() => 0);
      frame.skipZeros(axesOf(nest, inner)[0], () => reader.read(nest.terms[factors[0]] as Read, origin, -1));
    }
    if (schedule.onWarps) frame.loopOverTiles(() => this.tile());
    else frame.loopOver(schedule.order, [], () => this.tile());
    const packings = reader.packings();
    const kernel = frame.code.finish();
    return { kernel: schedule.onWarps ? asParallel(kernel, frame, packings) : kernel, extras: frame.extras, packings };
  }

  private tile(): Value[] {
    const { frame } = this;
    const { code, nest } = frame;
    const [vectorAxis] = frame.schedule.vectorAxes;
    const folded = this.foldsIn(0);
    for (const point of frame.points(vectorAxis)) {
      const values = this.evaluate(0, point, folded);
      const result = cast(code, values[nest.terms.length - 1], nest.operands[0].dtype);
      const address = frame.address(0, point);
      if (vectorAxis < 0) code.store(address, result);
      else code.store(address, code.splat(result), nest.padded ? code.lanes : frame.lanesInUse(point, vectorAxis));
    }
    return [];
  }

  private foldsIn(scope: number): Folded {
    const folds = foldsOf(this.frame.nest).filter((fold) => fold.scope === scope);
    return new Map(folds.map((fold) => [fold, this.fold(fold)]));
  }

  /** Emits a fold's loops for the whole tile. Returns how to get its value at a point. */
  private fold(fold: Fold): (point: Point) => Value {
    const { frame } = this;
    const { code } = frame;
    const { fn, inner, factors, dtype, bytes } = fold;
    const axes = axesOf(frame.nest, inner);
    const last = axes[axes.length - 1];
    const vectorAxis = frame.schedule.vectorAxes[inner];
    const points = frame.points(vectorAxis);
    const unrolled = Math.ceil(frame.schedule.widths[last] / (last === vectorAxis ? code.lanes : 1));
    const chains =
      isSequential(frame.nest, fold) || (unrolled === frame.nest.axes[last].extent && axes.length === 1)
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
      const used = last === vectorAxis ? frame.lanesInUse(point, last) : code.lanes;
      return used === code.lanes ? next : code.shuffle(next, sum, (lane) => (lane < used ? lane : code.lanes + lane));
    };
    const identity = code.literal(dtype, identityOf(fn, dtype));
    const initial = range(chains * points.length).map(() => (vectorAxis < 0 ? identity : code.splat(identity)));
    const sums = frame.loopOver(axes, initial, (carried) => {
      const next = [...carried];
      const nested = this.foldsIn(inner);
      for (const [copy, offset] of frame.offsets(last, vectorAxis).entries())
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
    const [resultAxis] = frame.schedule.vectorAxes;
    return (point) => {
      if (resultAxis < 0) return code.firstLane(foldLanes(code, [sumAt(point)], combine));
      const rows = range(frame.lanesInUse(point, resultAxis)).map((lane) =>
        point.with(resultAxis, point[resultAxis] + lane),
      );
      return foldLanes(code, rows.map(sumAt), combine);
    };
  }

  /** The values of a scope's terms at one point, by term number. */
  private evaluate(scope: number, point: Point, folded: Folded): Value[] {
    const { frame } = this;
    const { code } = frame;
    const vectorAxis = frame.schedule.vectorAxes[scope];
    const values: Value[] = [];
    const compileTerm = (term: NestTerm): Value => {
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
          return cast(code, this.reader.read(term, point, vectorAxis), term.dtype);
        case "pick": {
          const index = checkedIndex(
            code,
            values[term.index],
            term.extent,
            frame.extra("status").pointer,
            term.failure,
          );
          const row = frame.address(term.operand, point);
          const vector = frame.nest.operands[term.operand].steps[vectorAxis] === 1;
          return cast(code, code.load({ ...row, terms: [...row.terms, [index, term.step]] }, vector), term.dtype);
        }
      }
    };
    for (const [i, term] of frame.nest.terms.entries()) if (term.scope === scope) values[i] = compileTerm(term);
    return values;
  }
}
