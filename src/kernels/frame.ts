// The open loops and the current register tile, while a kernel is emitted.
import { defined } from "../base/errors.ts";
import { combinations, range, total } from "../base/lists.ts";
import { rowMajorStrides, sizeOf } from "../base/tensor.ts";
import { Emitter } from "./emitter.ts";
import { STATUS_POINTER } from "./indexing.ts";
import type { Address, Pointer, Value } from "./ir.ts";
import { cast } from "./math.ts";
import { axesOf, type Nest, steppedAxes } from "./nest.ts";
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

/** An element of the current tile: its distance from the tile's start, along each axis of the nest. */
export type Point = readonly number[];

interface OpenLoop extends Piece {
  readonly counter: Value | undefined;
}

/** In 32 bits without a sign, where dividing by a constant costs least. */
function digitOf(code: Emitter, number: Value, stride: number, base: number): Value {
  const digit = code.apply("rem", code.apply("div", code.convert("cast", number, "uint32"), stride), base);
  return code.convert("cast", digit, "int64");
}

/** A kernel that is being emitted: the loops that are open, and the tile that one pass of them covers. */
export class Frame {
  readonly nest: Nest;
  readonly schedule: Schedule;
  readonly code: Emitter;
  readonly extras: readonly Extra[];
  /** By axis. */
  readonly loops: OpenLoop[] = [];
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
      ({ dtype, packedFormat }, i): Pointer => ({ dtype: packedFormat ? "int32" : dtype, written: i === 0 }),
    );
    this.code = new Emitter(lanes, [...pointers, ...this.extras.map((extra) => EXTRAS[extra])]);
  }

  extra(extra: Extra, index?: Value): Address {
    return {
      pointer: this.nest.operands.length + this.extras.indexOf(extra),
      offset: 0,
      terms: index ? [[index, 1]] : [],
    };
  }

  /** Lists the indices of `axis` at which a value is not zero, without a branch. Its loop then visits only those. */
  skipZeros(axis: number, valueHere: () => Value): void {
    const { code } = this;
    const { extent } = this.nest.axes[axis];
    const [count] = code.loop(extent, [code.literal("int64", 0)], (counter, [length]) => {
      this.loops[axis] = { start: 0, count: extent, width: 1, counter };
      const value = valueHere();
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
  loopOver(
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

  /** The same for the result's axes, as one loop that numbers all their tiles. */
  loopOverTiles(pass: () => void): void {
    const { code, nest, schedule } = this;
    const regions = combinations(schedule.order.map((axis) => piecesOf(nest.axes[axis], schedule.widths[axis])));
    const counts = regions.map((pieces) => sizeOf(pieces.map(({ count }) => count)));
    const inRegion = (region: number, tile: Value | undefined): Value[] => {
      const strides = rowMajorStrides(regions[region].map(({ count }) => count));
      for (const [i, piece] of regions[region].entries()) {
        const counter = tile && piece.count > 1 ? digitOf(code, tile, strides[i], piece.count) : undefined;
        this.loops[schedule.order[i]] = { ...piece, counter };
      }
      pass();
      return [];
    };
    const from = (region: number, tile: Value | undefined): readonly Value[] =>
      !tile || region === regions.length - 1
        ? inRegion(region, tile)
        : code.branch(
            code.apply("lt", tile, counts[region]),
            () => inRegion(region, tile),
            () => from(region + 1, code.apply("sub", tile, counts[region])),
          );
    code.loop(total(counts), [], (tile) => from(0, tile));
  }

  /** Where each register of the tile starts along an axis. */
  offsets(axis: number, vectorAxis: number): number[] {
    const unit = axis === vectorAxis ? this.code.lanes : 1;
    return range(Math.ceil(this.loops[axis].width / unit)).map((i) => i * unit);
  }

  lanesInUse(point: Point, axis: number): number {
    return Math.min(this.code.lanes, this.loops[axis].width - point[axis]);
  }

  /** The result's axes, those with most registers first, so that the fewest shared values are alive at once. */
  tileOrder(vectorAxis: number): number[] {
    const registers = (axis: number): number =>
      Math.ceil(this.schedule.widths[axis] / (axis === vectorAxis ? this.code.lanes : 1));
    return axesOf(this.nest, 0).sort((a, b) => registers(b) - registers(a));
  }

  points(vectorAxis: number): Point[] {
    const order = this.tileOrder(vectorAxis);
    return combinations(order.map((axis) => this.offsets(axis, vectorAxis))).map((offsets) =>
      this.nest.axes.map((_, axis) => offsets[order.indexOf(axis)] ?? 0),
    );
  }

  address(operand: number, point: Point, offset = 0, steps = this.nest.operands[operand].steps): Address {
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
}
