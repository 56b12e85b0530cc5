import type { Instant } from "../../market/market.ts";
import type { Signal } from "../../market/pipeline/pipeline.ts";
import type { Side } from "../../market/pipeline/side.ts";

const [RECORD, COUNT, SYMBOL, SEQUENCE, SECONDS, NANOS, SCORE, SIDE, SWAP, STRIDE] = Array(10).keys();
/** More than any ring of ticks holds. */
export const SIGNALS_KEPT = 1 << 18;
/** Then a record needs no fence, which would wait for all of it to reach the cache. */
export const STORES_KEEP_ORDER = process.arch === "x64";

/** The part of a tick that is emitted. */
export interface Answer extends Signal, AnswerOrigin {}

interface AnswerOrigin extends Instant {
  /** Its place in the pipeline's `symbols`, or 0. */
  readonly symbol: number;
  /** Counts that symbol's ticks. */
  readonly sequence: number;
  /** The number of the swap that brought the model that answered it. */
  readonly swap: number;
}

/** `index` counts signals, `record` the records of the ring of ticks, and `count` the ticks among those. */
interface KeptSignal extends Readonly<Record<"index" | "record" | "count", number>> {
  readonly answer: Answer;
}

/** Written once here, so that the hot thread takes no page faults. */
export const sharedFloats = (length: number): Float64Array =>
  new Float64Array(new SharedArrayBuffer(8 * length)).fill(Number.NaN);

export interface SignalMemory {
  readonly records: Float64Array;
  /** The low 32 bits of how many records have been written. */
  readonly count: Int32Array;
}

/** A second copy of the ticks that signalled, which the others cannot overwrite. It is read only when they have. */
export class SignalRing {
  readonly memory: SignalMemory;
  #head = 0;

  constructor(memory: SignalMemory) {
    this.memory = memory;
  }

  static allocate(): SignalMemory {
    return { records: sharedFloats(STRIDE * SIGNALS_KEPT), count: new Int32Array(new SharedArrayBuffer(4)) };
  }

  write(
    record: number,
    ticks: number,
    { symbol, sequence, seconds, nanos, swap }: AnswerOrigin,
    { score, side }: Signal,
  ): void {
    const { records, count } = this.memory;
    const at = (this.#head++ & (SIGNALS_KEPT - 1)) * STRIDE;
    records[at + RECORD] = record;
    records[at + COUNT] = ticks;
    records[at + SYMBOL] = symbol;
    records[at + SEQUENCE] = sequence;
    records[at + SECONDS] = seconds;
    records[at + NANOS] = nanos;
    records[at + SCORE] = score;
    records[at + SIDE] = side;
    records[at + SWAP] = swap;
    if (STORES_KEEP_ORDER) count[0] = this.#head;
    else Atomics.store(count, 0, this.#head | 0);
  }

  /** For the reader: the signal with that index or, if it is overwritten, the oldest that is left. */
  from(wanted: number): KeptSignal | undefined {
    const { records, count } = this.memory;
    const written = (): number => wanted + ((Atomics.load(count, 0) - wanted) | 0);
    if (written() === wanted) return undefined;
    for (let index = wanted; ; index = written() - SIGNALS_KEPT + 1) {
      const at = (index & (SIGNALS_KEPT - 1)) * STRIDE;
      const answer: Answer = {
        symbol: records[at + SYMBOL],
        sequence: records[at + SEQUENCE],
        seconds: records[at + SECONDS],
        nanos: records[at + NANOS],
        status: "ready",
        score: records[at + SCORE],
        side: records[at + SIDE] as Side,
        swap: records[at + SWAP],
      };
      const kept = { index, record: records[at + RECORD], count: records[at + COUNT], answer };
      if (written() - index < SIGNALS_KEPT) return kept;
    }
  }
}
