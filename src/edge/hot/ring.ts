import { setTimeout as sleep } from "node:timers/promises";
import type { Instant } from "../../market/market.ts";
import type { Pipeline } from "../../market/pipeline/pipeline.ts";
import { STATUSES } from "../../runtime/pipeline-manifest.ts";
import { type SignalMemory, SignalRing, STORES_KEEP_ORDER, sharedFloats } from "./signal-ring.ts";
import { AT, EVENT, RECORD_LENGTH, type RowTable, Tick, type TickRecords } from "./tick.ts";

const [HEAD, TAIL, ASLEEP] = [0, 16, 32];
const RING_BYTES = 32 << 20;
const CAPACITY = { least: 1 << 13, most: 1 << 16 };

/** What the hot thread knows of a row, beside the pipeline. `Tick` says what these mean. */
export interface TickDetails extends Instant {
  readonly symbol: number;
  readonly sequence: number;
  readonly featureSet: number;
  readonly events: number;
  readonly swap: number;
  /** From the message to the answer, of which the features took a part. */
  readonly answer: number;
  readonly features: number;
  readonly after: number;
}

export interface RingMemory {
  readonly records: Float64Array;
  /** The low 32 bits of how many records have been written, and how many read. */
  readonly counts: Int32Array;
  readonly signals: SignalMemory;
}

/** The last rows of a thread, in shared memory: all that it tells the rest of the node of them. One writes, one reads. */
export class TickRing implements TickRecords {
  readonly memory: RingMemory;
  readonly records: Float64Array;
  /** Each side adds the tables that it knows. */
  readonly tables = new Map<number, RowTable>();
  readonly signals: SignalRing;
  /** A writer that can wait stays within half of it, which leaves the other half as history. */
  readonly capacity: number;
  /** How many records this side knows to be written. */
  head = 0;
  /** For the writer: how many of them were ticks. */
  #count = 0;
  #stagedTick = false;
  readonly #tick = new Tick();

  constructor(memory: RingMemory) {
    this.memory = memory;
    this.records = memory.records;
    this.signals = new SignalRing(memory.signals);
    this.capacity = memory.records.length / RECORD_LENGTH;
  }

  /** For rows of about that width. */
  static create(width: number): TickRing {
    const bytes = 8 * (RECORD_LENGTH + width);
    const capacity = Math.max(CAPACITY.least, Math.min(CAPACITY.most, 2 ** Math.floor(Math.log2(RING_BYTES / bytes))));
    const counts = new Int32Array(new SharedArrayBuffer(4 * (ASLEEP + 1)));
    return new TickRing({ records: sharedFloats(capacity * RECORD_LENGTH), counts, signals: SignalRing.allocate() });
  }

  addTable(featureSet: number, width: number): RowTable {
    const table = { width, values: sharedFloats(this.capacity * width) };
    this.tables.set(featureSet, table);
    return table;
  }

  /** Writes the next record, which may be written again until it is published. One with a signal must not be. */
  stage(pipeline: Pipeline, details: TickDetails, { width, values }: RowTable): void {
    const { mid, features, status, score, side, priced, afterBreak } = pipeline;
    const { records } = this;
    const place = this.head & (this.capacity - 1);
    const at = place * RECORD_LENGTH;
    records[at + AT.seconds] = details.seconds;
    records[at + AT.nanos] = details.nanos;
    records[at + AT.mid] = mid;
    records[at + AT.status] = status === "ready" ? 0 : STATUSES.indexOf(status);
    records[at + AT.score] = score;
    records[at + AT.side] = side;
    records[at + AT.events] = details.events | (priced ? EVENT.priced : 0) | (afterBreak ? EVENT.afterBreak : 0);
    records[at + AT.swap] = details.swap;
    records[at + AT.symbol] = details.symbol;
    records[at + AT.sequence] = details.sequence;
    records[at + AT.count] = this.#count;
    records[at + AT.featureSet] = details.featureSet;
    records[at + AT.answer] = details.answer;
    records[at + AT.features] = details.features;
    records[at + AT.after] = details.after;
    const { row } = features;
    for (let i = 0; i < width; i++) values[place * width + i] = row[i];
    this.#stagedTick = (details.events & EVENT.standby) === 0;
    if (side !== 0) this.signals.write(this.head, this.#count, details, pipeline);
  }

  publish(): void {
    const { counts } = this.memory;
    this.head++;
    if (this.#stagedTick) this.#count++;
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

  tickAt(index: number): Tick {
    return this.#tick.read(this, index & (this.capacity - 1));
  }

  /** A copy of the records from `start` up to `end`. */
  slice(start: number, end: number): TickRecords & { readonly start: number } {
    const copyOf = (values: Float64Array, width: number): Float64Array => {
      const at = (start & (this.capacity - 1)) * width;
      const copy = new Float64Array((end - start) * width);
      const first = values.subarray(at, at + copy.length);
      copy.set(first);
      copy.set(values.subarray(0, copy.length - first.length), first.length);
      return copy;
    };
    const tables = new Map<number, RowTable>();
    for (const [number, { width, values }] of this.tables) tables.set(number, { width, values: copyOf(values, width) });
    return { start, records: copyOf(this.records, RECORD_LENGTH), tables };
  }
}
