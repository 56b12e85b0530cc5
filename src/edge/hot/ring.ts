import { setTimeout as sleep } from "node:timers/promises";
import type { Instant } from "../../market/market.ts";
import type { Pipeline } from "../../market/pipeline/pipeline.ts";
import type { Scorer, Side } from "../../market/pipeline/scorer.ts";
import { MODEL_EVENTS, STATUSES, type Status } from "../../runtime/pipeline-manifest.ts";
import type { PricedTick } from "../outcomes.ts";
import { type Answer, type SignalMemory, SignalRing, STORES_KEEP_ORDER } from "./signal-ring.ts";

/** What a tick meant for a model, whether one was asked about it, and what its prices are worth. */
export const EVENT = { ...MODEL_EVENTS, asked: 4, priced: 8, afterBreak: 16 } as const;
/** The bits above those hold the status of a failed check. */
export const FAILURE_SHIFT = 5;

const [SECONDS, NANOS, TIME, MID, STATUS, SCORE, SIDE, EVENTS, SWAP, ANSWER, FEATURES, AFTER, ROW] = Array(13).keys();
const [HEAD, TAIL, ASLEEP] = [0, 16, 32];
const RING_BYTES = 32 << 20;
const CAPACITY = { least: 1 << 13, most: 1 << 16 };

/** What the hot thread knows of a tick, beside the pipeline. Times are in milliseconds, or NaN if not measured. */
export interface TickDetails extends Instant {
  readonly events: number;
  readonly swap: number;
  /** From the message to the answer, of which the features took a part. */
  readonly answer: number;
  readonly features: number;
  readonly after: number;
}

/** One record of a ring, decoded. Reading the next overwrites it. */
export class Tick implements PricedTick, Answer {
  sequence = 0;
  seconds = 0;
  nanos = 0;
  time = 0;
  mid = Number.NaN;
  status: Status = "warming";
  score = Number.NaN;
  side: Side = 0;
  events = 0;
  priced = false;
  afterBreak = false;
  swap = 0;
  readonly nanosIn = { answer: Number.NaN, features: Number.NaN, model: Number.NaN, after: Number.NaN };
  readonly row: Float64Array;

  constructor(width: number) {
    this.row = new Float64Array(width);
  }

  /** How many floats a record takes. */
  get stride(): number {
    return ROW + this.row.length;
  }

  /** The place in the manifest's `failures`, from 1, of the check that failed; or 0. */
  get failure(): number {
    return this.events >> FAILURE_SHIFT;
  }

  /** Its features were ready, and all finite. */
  get isScorable(): boolean {
    if (!(this.events & EVENT.took)) return false;
    return this.status !== "non-finite" || this.row.every((value) => Number.isFinite(Math.fround(value)));
  }

  /** The live model ran on it. */
  get isAnswered(): boolean {
    return (this.events & EVENT.asked) !== 0 && (this.failure > 0 || this.isScorable);
  }

  read(records: Float64Array, at: number): this {
    this.seconds = records[at + SECONDS];
    this.nanos = records[at + NANOS];
    this.time = records[at + TIME];
    this.mid = records[at + MID];
    this.status = STATUSES[records[at + STATUS]];
    this.score = records[at + SCORE];
    this.side = records[at + SIDE] as Side;
    this.events = records[at + EVENTS];
    this.priced = (this.events & EVENT.priced) !== 0;
    this.afterBreak = (this.events & EVENT.afterBreak) !== 0;
    this.swap = records[at + SWAP];
    this.nanosIn.features = 1e6 * records[at + FEATURES];
    this.nanosIn.answer = 1e6 * records[at + ANSWER];
    this.nanosIn.model = this.nanosIn.answer - this.nanosIn.features;
    this.nanosIn.after = 1e6 * records[at + AFTER];
    for (let i = 0; i < this.row.length; i++) this.row[i] = records[at + ROW + i];
    return this;
  }

  /** Gives another model the reset and the row that the pipeline's own model got. */
  replayTo(scorer: Scorer): void {
    if (this.events & EVENT.reset) scorer.reset();
    if (this.events & EVENT.took) scorer.take(this.row);
  }
}

export interface RingMemory {
  readonly width: number;
  readonly records: Float64Array;
  /** The low 32 bits of how many records have been written, and how many read. */
  readonly counts: Int32Array;
  readonly signals: SignalMemory;
}

/** The last ticks of a pipeline, in shared memory: all that its thread tells the rest of the node. One writes, one reads. */
export class TickRing {
  readonly memory: RingMemory;
  readonly signals: SignalRing;
  /** A writer that can wait stays within half of it, which leaves the other half as history. */
  readonly capacity: number;
  /** How many records this side knows to be written. */
  head = 0;
  readonly #tick: Tick;

  constructor(memory: RingMemory) {
    this.memory = memory;
    this.signals = new SignalRing(memory.signals);
    this.#tick = new Tick(memory.width);
    this.capacity = memory.records.length / this.#tick.stride;
  }

  static create(width: number): TickRing {
    const bytes = 8 * (ROW + width);
    const capacity = Math.max(CAPACITY.least, Math.min(CAPACITY.most, 2 ** Math.floor(Math.log2(RING_BYTES / bytes))));
    // Written once here, so that the hot thread takes no page faults.
    const records = new Float64Array(new SharedArrayBuffer(capacity * bytes)).fill(Number.NaN);
    const counts = new Int32Array(new SharedArrayBuffer(4 * (ASLEEP + 1)));
    return new TickRing({ width, records, counts, signals: SignalRing.allocate() });
  }

  /** Writes the next record, which may be written again until it is published. One with a signal must not be. */
  stage(pipeline: Pipeline, details: TickDetails): void {
    const { time, mid, features, status, score, side, priced, afterBreak } = pipeline;
    const { records, width } = this.memory;
    const at = (this.head & (this.capacity - 1)) * (ROW + width);
    records[at + SECONDS] = details.seconds;
    records[at + NANOS] = details.nanos;
    records[at + TIME] = time;
    records[at + MID] = mid;
    records[at + STATUS] = status === "ready" ? 0 : STATUSES.indexOf(status);
    records[at + SCORE] = score;
    records[at + SIDE] = side;
    records[at + EVENTS] = details.events | (priced ? EVENT.priced : 0) | (afterBreak ? EVENT.afterBreak : 0);
    records[at + SWAP] = details.swap;
    records[at + FEATURES] = details.features;
    records[at + ANSWER] = details.answer;
    records[at + AFTER] = details.after;
    const { row } = features;
    for (let i = 0; i < width; i++) records[at + ROW + i] = row[i];
    if (side !== 0) this.signals.write(this.head, details, score, side, details.swap);
  }

  publish(): void {
    const { counts } = this.memory;
    this.head++;
    if (STORES_KEEP_ORDER) counts[HEAD] = this.head;
    else Atomics.store(counts, HEAD, this.head | 0);
  }

  wakeReader(): void {
    const { counts } = this.memory;
    if (counts[ASLEEP] === 0) return;
    counts[ASLEEP] = 0;
    Atomics.notify(counts, HEAD);
  }

  /** For a feed that can wait: whether the reader is too far behind. */
  isFull(): boolean {
    return ((this.head - this.memory.counts[TAIL]) | 0) >= this.capacity / 2;
  }

  /** For the reader: learns how far the writer is. */
  refresh(): number {
    this.head += (Atomics.load(this.memory.counts, HEAD) - this.head) | 0;
    return this.head;
  }

  /** Resolves after a while, or with `wakeOnSignal`, when the writer has a signal. */
  async wait(millis: number, wakeOnSignal: boolean): Promise<void> {
    const { counts } = this.memory;
    if (!wakeOnSignal) return sleep(millis);
    Atomics.store(counts, ASLEEP, 1);
    await Atomics.waitAsync(counts, HEAD, this.head | 0, millis).value;
  }

  markRead(upTo: number): void {
    Atomics.store(this.memory.counts, TAIL, upTo | 0);
  }

  /** The oldest record that the writer is not about to overwrite. */
  get oldest(): number {
    return Math.max(0, this.head - this.capacity + 1);
  }

  tickAt(sequence: number): Tick {
    const tick = this.#tick.read(this.memory.records, (sequence & (this.capacity - 1)) * this.#tick.stride);
    tick.sequence = sequence;
    return tick;
  }

  /** A copy of the records from `start` up to `end`. */
  slice(start: number, end: number): Float64Array {
    const { records } = this.memory;
    const { stride } = this.#tick;
    const at = (start & (this.capacity - 1)) * stride;
    const copy = new Float64Array((end - start) * stride);
    const first = records.subarray(at, at + copy.length);
    copy.set(first);
    copy.set(records.subarray(0, copy.length - first.length), first.length);
    return copy;
  }
}
