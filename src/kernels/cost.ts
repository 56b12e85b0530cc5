import { combinations, getOrAdd, range, total } from "../base/lists.ts";
import { INSTRUCTION_SETS, type Machine } from "../base/machine.ts";
import { bytesPer, sizeOf } from "../base/tensor.ts";
import { SHORT_STRIDE } from "./lanes.ts";
import { costOf } from "./math.ts";
import {
  axesOf,
  dependences,
  foldsOf,
  isSequential,
  type Nest,
  type NestOperand,
  steppedAxes,
  volume,
} from "./nest.ts";
import { CODECS } from "./packed-format.ts";
import { piecesOf, type Schedule } from "./schedule.ts";

// A model of a modern core, only good enough to rank schedules.
const PER_CYCLE = { operations: 2, loads: 2, stores: 1, l2Bytes: 40 };
const LATENCY = 4;
const LOOP_CYCLES = { pass: 0.6, exit: 6 };
/** A limit that is nearly reached still costs something. */
const NEAR_LIMIT = 0.15;
/** A product that waits for its weights streams them fastest in short runs. */
const CYCLES_PER_EXTRA_SUM = 0.03;
/** A tile that does not follow the last one in memory waits until the hardware prefetcher has picked up its weights. */
const RESTART_CYCLES = 120;
/** Of the tiles that share an operand, the first fetches all of it, and cannot hide that behind the others' work. */
const FIRST_TILE_STALL = 2;
/** Long code misses the instruction caches, and takes long to build. */
const CYCLES_PER_INSTRUCTION_WRITTEN = 0.06;
/** The share of the first-level cache that a tile's operand can keep, a whole operand, and the tiles that a step ended on. */
const L1_SHARE = { tile: 0.7, whole: 0.4, lastTiles: 0.85 };

/** Enough independent sums to hide their latency. */
export const CHAINS = LATENCY * PER_CYCLE.operations;

interface Work {
  readonly operations: number;
  readonly loads: number;
}

type TileCost = readonly [cycles: number, instructions: number];

/** Estimates how long a nest takes under each schedule. */
export class CostModel {
  readonly lanes: number;
  /** The axes along which each term varies. */
  readonly varies: readonly (readonly number[])[];
  /** Each scope's axes. */
  readonly scopes: readonly (readonly number[])[];
  protected readonly nest: Nest;
  private readonly l1: number;
  /** For each scope, whether each term of its fold waits for the last. */
  private readonly sequential: boolean[] = [];
  /** For each scope, the arithmetic in it, gathered by the axes along which it varies. */
  protected readonly arithmetic: readonly { readonly axes: readonly number[]; cost: number }[][];
  protected readonly reads: readonly { readonly axes: readonly number[]; readonly operand: NestOperand }[][];

  constructor(nest: Nest, machine: Machine) {
    this.nest = nest;
    this.l1 = machine.caches.l1;
    this.lanes = INSTRUCTION_SETS[machine.instructionSet].lanes;
    for (const fold of foldsOf(nest)) this.sequential[fold.inner] = isSequential(nest, fold);
    this.varies = dependences(nest);
    this.scopes = range(foldsOf(nest).length + 1).map((scope) => axesOf(nest, scope));
    this.reads = this.scopes.map((_, scope) =>
      nest.terms.flatMap((term, i) =>
        term.scope === scope && "operand" in term
          ? [{ axes: this.varies[i], operand: nest.operands[term.operand] }]
          : [],
      ),
    );
    this.arithmetic = this.scopes.map((_, scope) => {
      const groups = new Map<string, { axes: readonly number[]; cost: number }>();
      for (const [i, term] of nest.terms.entries())
        if (term.scope === scope && term.kind === "apply")
          getOrAdd(groups, `${this.varies[i].toSorted()}`, () => ({ axes: this.varies[i], cost: 0 })).cost += costOf(
            term.fn,
          );
      return [...groups.values()];
    });
  }

  /** How many registers a tile has of something that varies along `axes`. */
  registers(axes: readonly number[], widths: readonly number[], vectorAxis: number): number {
    let count = 1;
    for (const axis of axes) count *= axis === vectorAxis ? Math.ceil(widths[axis] / this.lanes) : (widths[axis] ?? 1);
    return count;
  }

  bytes(operand: NestOperand, extentOf = (axis: number): number => this.nest.axes[axis].extent): number {
    return (operand.packedFormat ? 2 : bytesPer(operand.dtype)) * sizeOf(steppedAxes(operand.steps).map(extentOf));
  }

  cycles(schedule: Schedule): number {
    const regions = combinations(this.scopes[0].map((axis) => piecesOf(this.nest.axes[axis], schedule.widths[axis])));
    // Even a kernel with nothing to compute has to move what does not fit the first-level cache.
    const moved = [this.nest.operands[0], ...this.reads[0].map(({ operand }) => operand)].map((operand) =>
      this.bytes(operand),
    );
    const moving = total(moved.filter((bytes) => bytes > this.l1 * L1_SHARE.whole)) / PER_CYCLE.l2Bytes;
    return (
      moving +
      total(
        regions.map((pieces) => {
          const [cycles, instructions] = this.tile(
            schedule,
            schedule.widths.map((width, axis) => pieces[axis]?.width ?? width),
          );
          return sizeOf(pieces.map(({ count }) => count)) * cycles + instructions * CYCLES_PER_INSTRUCTION_WRITTEN;
        }),
      )
    );
  }

  private tile(schedule: Schedule, widths: readonly number[]): TileCost {
    const outer = this.scopes[0];
    const [vectorAxis] = schedule.vectorAxes;
    const { operations, loads } = this.work(0, widths, vectorAxis);
    const ragged = vectorAxis >= 0 && widths[vectorAxis] % this.lanes !== 0 && !this.nest.padded;
    const stores = this.registers(outer, widths, vectorAxis) * (ragged ? 2 : 1);
    let cycles =
      Math.max(operations / PER_CYCLE.operations, loads / PER_CYCLE.loads, stores / PER_CYCLE.stores) +
      LOOP_CYCLES.pass;
    if (schedule.reading === "alternating") cycles += RESTART_CYCLES;
    let instructions = operations + loads + stores;
    for (let scope = 1; scope < this.scopes.length; scope++) {
      const fold = this.fold(scope, schedule, widths);
      const parent = foldsOf(this.nest).find(({ inner }) => inner === scope)?.scope;
      cycles += fold[0] * (parent ? volume(this.nest, this.scopes[parent]) : 1);
      instructions += fold[1];
    }
    return [cycles, instructions];
  }

  private fold(scope: number, schedule: Schedule, tile: readonly number[]): TileCost {
    const [axes, outer, vectorAxis] = [this.scopes[scope], this.scopes[0], schedule.vectorAxes[scope]];
    const last = axes[axes.length - 1];
    const sums = this.registers(outer, tile, vectorAxis);
    const shuffles =
      vectorAxis === last
        ? 3 * sums + 2 * Math.log2(this.lanes) * this.registers(outer, tile, schedule.vectorAxes[0])
        : 0;
    const loops = volume(this.nest, axes.slice(0, -1));
    let cycles = shuffles / PER_CYCLE.operations;
    let instructions = shuffles;
    for (const { count, width } of piecesOf(this.nest.axes[last], tile[last])) {
      const widths = tile.with(last, width);
      const work = this.work(scope, widths, vectorAxis);
      const operations = work.operations + sums * this.registers([last], widths, vectorAxis);
      const limits = [
        operations / PER_CYCLE.operations,
        work.loads / PER_CYCLE.loads,
        this.streamed(scope, schedule, widths) / PER_CYCLE.l2Bytes,
      ];
      const passes = count * loops;
      const latency = this.sequential[scope] ? LATENCY * width : passes > 1 ? LATENCY : 0;
      cycles += passes * (Math.max(...limits, latency) + NEAR_LIMIT * total(limits) + LOOP_CYCLES.pass);
      if (limits[2] > limits[0] && schedule.reading !== "sparse")
        cycles += passes * CYCLES_PER_EXTRA_SUM * Math.max(0, sums - CHAINS) * sums;
      cycles += passes > 1 ? loops * LOOP_CYCLES.exit : 0;
      instructions += operations + work.loads;
    }
    return [cycles, instructions];
  }

  /** One pass over the terms of a scope. */
  private work(scope: number, widths: readonly number[], vectorAxis: number): Work {
    let [operations, loads] = [0, 0];
    for (const { axes, cost } of this.arithmetic[scope]) operations += cost * this.registers(axes, widths, vectorAxis);
    for (const { axes, operand } of this.reads[scope]) {
      const count = this.registers(axes, widths, vectorAxis);
      const stride = operand.packed ? 1 : (operand.steps[vectorAxis] ?? 0);
      if (stride === 0 || stride === 1) {
        loads += operand.packedFormat ? Math.ceil(count / 2) : count;
        operations += operand.packedFormat ? (count * CODECS[operand.packedFormat].cost) / 2 : 0;
        continue;
      }
      const columns = Math.min(this.lanes, widths[operand.steps.indexOf(1)] ?? 1);
      const short = stride > 0 && stride <= SHORT_STRIDE;
      loads += (count / columns) * (short ? stride : Math.min(this.lanes, widths[vectorAxis]));
      operations += count * (short ? stride : this.lanes / columns + Math.log2(columns));
    }
    return { operations, loads };
  }

  /** The bytes that one pass of a fold has to fetch from beyond the first-level cache. */
  private streamed(
    scope: number,
    { order, widths: tile, reading, vectorAxes }: Schedule,
    widths: readonly number[],
  ): number {
    const { axes } = this.nest;
    const innermost = order.findLast((axis) => tile[axis] < axes[axis].extent);
    let bytes = 0;
    for (const { operand } of this.reads[scope]) {
      const [whole, perTile] = [
        this.bytes(operand),
        this.bytes(operand, (axis) => (axes[axis].scope === 0 ? tile[axis] : axes[axis].extent)),
      ];
      const kept = innermost !== undefined && operand.steps[innermost] === 0;
      if (whole <= this.l1 * L1_SHARE.whole) continue;
      if (kept && perTile <= this.l1 * L1_SHARE.tile) {
        const sharers = Math.ceil(axes[innermost].extent / tile[innermost]);
        bytes += (FIRST_TILE_STALL * this.bytes(operand, (axis) => widths[axis])) / sharers;
        continue;
      }
      // A tile that is left over always runs last, and takes the room of the others.
      const room = this.l1 * L1_SHARE.lastTiles - (whole % perTile);
      const stillThere = reading === "alternating" ? Math.max(0, Math.floor(room / perTile)) * perTile : 0;
      // An odd register has a word to itself.
      const registers = this.registers(steppedAxes(operand.steps), widths, vectorAxes[scope]);
      const waste = operand.packedFormat ? 1 + (registers % 2) / registers : 1;
      bytes += waste * this.bytes(operand, (axis) => widths[axis]) * Math.max(0, 1 - stillThere / whole);
    }
    return bytes;
  }
}
