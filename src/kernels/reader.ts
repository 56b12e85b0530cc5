// Emits a kernel's loads and prefetches.
import { range, total } from "../base/lists.ts";
import { ALIGNMENT } from "../base/machine.ts";
import { sizeOf } from "../base/tensor.ts";
import type { Frame, Point } from "./frame.ts";
import type { Address, Value } from "./ir.ts";
import { gatherStrided, loadStrided } from "./lanes.ts";
import { type NestTerm, steppedAxes } from "./nest.ts";
import { unpackElement } from "./packed-format.ts";
import { type Dimension, Packer, type Packing } from "./packing.ts";
import { panelWidth, placeInPanel } from "./panels.ts";

/** The 32-bit elements in a cache line. */
const LINE = ALIGNMENT / 4;
/** Far enough to cover the latency of main memory. */
const LINES_AHEAD = 64;

export type Read = Extract<NestTerm, { kind: "read" }>;

/** Loads the elements of a tile: from tensors as they lie, from panels, and from constants that it packs to suit. */
export class Reader {
  private readonly frame: Frame;
  private readonly packers: readonly Packer[];

  constructor(frame: Frame) {
    this.frame = frame;
    this.packers = frame.nest.operands.map(({ packedFormat }, pointer) => new Packer(pointer, packedFormat));
  }

  /** For each operand, once all its reads are written. */
  packings(): Packing[] {
    return this.packers.map((packer) => packer.packing());
  }

  read({ operand, offset }: Read, point: Point, vectorAxis: number): Value {
    const { frame } = this;
    const { code } = frame;
    const { steps, packed, paneled } = frame.nest.operands[operand];
    const stride = steps[vectorAxis] ?? 0;
    if (paneled) return this.readPanel(operand, point, vectorAxis);
    if (packed) return this.readPacked(operand, point, vectorAxis);
    if (stride === 0 || stride === 1) return code.load(frame.address(operand, point, offset), stride === 1);
    if (frame.schedule.onWarps)
      return gatherStrided(code, frame.address(operand, point, offset), stride, frame.lanesInUse(point, vectorAxis));
    const column = (point[steps.indexOf(1)] ?? 0) % code.lanes;
    return loadStrided(
      code,
      frame.address(operand, point, offset - column),
      stride,
      frame.lanesInUse(point, vectorAxis),
      column,
    );
  }

  /** Each tile of rows asks for its share of the lines that one pass of the fold will read in the next panel. */
  private prefetchNextPanel({ pointer, offset, terms }: Address, perPass: number, passes: number): void {
    const { frame } = this;
    const { counter, count } = frame.loops[frame.schedule.order[frame.schedule.order.length - 1]];
    if (!counter) return;
    const share = Math.ceil(perPass / LINE / count);
    for (const line of range(share))
      frame.code.prefetch({
        pointer,
        offset: Math.ceil(offset + passes * perPass) + line * LINE,
        terms: [...terms, [counter, share * LINE]],
      });
  }

  /** Panels come from main memory, so each line is asked for early: by a few lines, or if rows take turns, by a panel. */
  private readPanel(operand: number, point: Point, columns: number): Value {
    const { frame } = this;
    const { code } = frame;
    const { steps, packedFormat } = frame.nest.operands[operand];
    const width = panelWidth(code.lanes);
    const perWord = packedFormat ? 2 : 1;
    const { word, half } = placeInPanel(point[columns], code.lanes, packedFormat);
    const inWords = steps.map((step, axis) => (axis === columns ? step : step * width) / perWord);
    const address = frame.address(operand, point.with(columns, 0), word, inWords);
    const rows = frame.schedule.order.slice(1);
    if (half === 0 && word % LINE === 0 && rows.every((axis) => point[axis] === 0 && frame.loops[axis].start === 0)) {
      const turns = rows.map((axis) => frame.loops[axis]).find(({ counter }) => counter);
      if (!turns?.counter) code.prefetch({ ...address, offset: address.offset + LINES_AHEAD * LINE });
      else {
        const panel = inWords[columns] * width;
        const counter = turns.counter;
        const count = turns.count;
        const slowed = inWords.map((step, axis) => (axis === columns ? step : Math.ceil(step / count)));
        const ahead = frame.address(operand, point.with(columns, 0), panel + Math.floor(word / count), slowed);
        code.prefetch({ ...ahead, terms: [...ahead.terms, [counter, Math.floor(panel / count)]] });
      }
    }
    const loaded = code.load(address, true);
    return packedFormat ? unpackElement(code, packedFormat, loaded, half) : loaded;
  }

  /** Lays a constant out in the order of the open loops, and then of the tile: the kernel reads it front to back. */
  private readPacked(operand: number, point: Point, vectorAxis: number): Value {
    const { frame } = this;
    const { steps, packedFormat } = frame.nest.operands[operand];
    const own = (axes: readonly number[]): number[] => axes.filter((axis) => steps[axis] !== 0);
    const folded = steppedAxes(steps).filter((axis) => frame.nest.axes[axis].scope > 0);
    const looped = [...own(frame.schedule.order), ...folded];
    const passes = looped.map((axis): Dimension => {
      const { count, width, counter } = frame.loops[axis];
      return { extent: count, step: steps[axis] * width, lanesBefore: 0, index: counter ?? 0 };
    });
    const registers = (axis: number): Dimension => {
      const unit = axis === vectorAxis ? frame.code.lanes : 1;
      const extent = Math.ceil(frame.loops[axis].width / unit);
      return {
        extent,
        step: steps[axis] * unit,
        lanesBefore: axis === vectorAxis ? unit : 0,
        index: point[axis] / unit,
      };
    };
    const copies = folded.map(registers);
    const tile = own(frame.tileOrder(vectorAxis)).map(registers);
    const start = total(looped.map((axis) => steps[axis] * frame.loops[axis].start));
    const [outer, within] =
      frame.schedule.reading === "paired" ? [[...copies, ...passes], tile] : [passes, [...copies, ...tile]];
    const vector = steps[vectorAxis]
      ? { lanes: frame.code.lanes, step: steps[vectorAxis], length: frame.loops[vectorAxis].width }
      : undefined;
    const { address, half } = this.packers[operand].locate(start, outer, within, vector);
    if (folded.length > 0 && point.every((offset) => offset === 0)) {
      const perPass = (sizeOf(within.map(({ extent }) => extent)) * (vector?.lanes ?? 1)) / (packedFormat ? 2 : 1);
      if (frame.schedule.prefetches && vector)
        this.prefetchNextPanel(address, perPass, sizeOf(folded.map((axis) => frame.loops[axis].count)));
      if (frame.schedule.readsAhead && !vector)
        for (const line of range(Math.ceil(perPass / LINE)))
          frame.code.prefetch({ ...address, offset: address.offset + (LINES_AHEAD + line) * LINE });
    }
    const loaded = frame.code.load(address, vector !== undefined);
    return packedFormat ? unpackElement(frame.code, packedFormat, loaded, half) : loaded;
  }
}
