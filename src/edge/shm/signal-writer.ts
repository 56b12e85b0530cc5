import koffi from "koffi";
import { STATUSES, type Status } from "../../runtime/pipeline-manifest.ts";
import { STORES_KEEP_ORDER } from "../hot/signal-ring.ts";
import { LANE_HEAD_BYTES, laneBytes, RECORD, RECORD_BYTES, RELEASE_BYTES, SIGNAL } from "./layout.ts";

/** Where a pipeline's threads write: a lane each, from this address on. */
export interface SignalLanes {
  readonly address: number;
  readonly capacity: number;
  /** The place of its name. Those of its symbols follow. */
  readonly pipeline: number;
  readonly allTicks: boolean;
}

/** A symbol whose tick has just been answered. */
export interface Answered {
  readonly index: number;
  readonly sequence: number;
  readonly release: string;
  readonly serving: {
    readonly status: Status;
    readonly score: number;
    readonly side: number;
    copyTime(to: Int32Array, at: number): void;
  };
}

/** Writes one thread's signals, with no system call and no allocation. */
export class SignalWriter {
  readonly #lanes: SignalLanes;
  readonly #words: Int32Array;
  readonly #floats: Float64Array;
  readonly #releaseWords = new Int32Array(RELEASE_BYTES / 4);
  readonly #releaseBytes = new Uint8Array(this.#releaseWords.buffer);
  #release = "";
  #written = 0;

  constructor(lanes: SignalLanes, thread: number) {
    const bytes = laneBytes(lanes.capacity);
    const memory = koffi.view(BigInt(lanes.address + thread * bytes), bytes);
    this.#lanes = lanes;
    // So that no tick takes a page fault.
    this.#words = new Int32Array(memory).fill(0);
    this.#floats = new Float64Array(memory);
  }

  write({ index, sequence, release, serving }: Answered): void {
    const { capacity, pipeline, allTicks } = this.#lanes;
    const { status, side } = serving;
    if (side === 0 && !allTicks) return;
    if (release !== this.#release) this.#setRelease(release);
    const words = this.#words;
    const floats = this.#floats;
    const at = (LANE_HEAD_BYTES + (this.#written & (capacity - 1)) * RECORD_BYTES) >> 2;
    const number = ++this.#written;
    const stamp = number << 1;

    if (STORES_KEEP_ORDER) words[at] = stamp - 1;
    else {
      // Later stores may pass a releasing store, but not the acquiring load that follows it.
      Atomics.store(words, at, stamp - 1);
      Atomics.load(words, at);
    }
    words[at + RECORD.symbol / 4] = pipeline + 1 + index;
    words[at + RECORD.number / 4] = number;
    words[at + RECORD.number / 4 + 1] = number / 2 ** 32;
    words[at + SIGNAL.sequence / 4] = sequence;
    words[at + SIGNAL.sequence / 4 + 1] = sequence / 2 ** 32;
    serving.copyTime(words, at + SIGNAL.time / 4);
    floats[(at >> 1) + SIGNAL.score / 8] = serving.score;
    words[at + SIGNAL.pipeline / 4] = pipeline;
    words[at + SIGNAL.side / 4] = (side & 255) | ((status === "ready" ? 0 : STATUSES.indexOf(status)) << 8);
    for (let i = 0; i < RELEASE_BYTES / 4; i++) words[at + SIGNAL.release / 4 + i] = this.#releaseWords[i];
    if (STORES_KEEP_ORDER) words[at] = stamp;
    else Atomics.store(words, at, stamp);
    // As a float, which moves all 64 bits in one store and needs no BigInt.
    floats[0] = floats[(at >> 1) + RECORD.number / 8];
  }

  #setRelease(release: string): void {
    this.#release = release;
    for (let i = 0; i < RELEASE_BYTES - 1; i++) this.#releaseBytes[i] = i < release.length ? release.charCodeAt(i) : 0;
  }
}
