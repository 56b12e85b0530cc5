import type { FeatureSet } from "../../market/features/set.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { Pipeline, type Status } from "../../market/pipeline/pipeline.ts";
import type { TickRing } from "./ring.ts";
import type { Switchboard } from "./switchboard.ts";

/** Reading the clock is most of what telemetry costs, so one tick in so many is timed. A prime follows no feed's rhythm. */
const TIME_EVERY = 13;

/** A pipeline that times its stages, and leaves a record of each tick in a ring. */
export class TimedPipeline extends Pipeline {
  readonly #ring: TickRing;
  readonly #board: Switchboard;
  readonly #clock = performance;
  readonly #notes = { events: 0, loan: 0, answer: Number.NaN, features: Number.NaN, after: Number.NaN };
  #start = Number.NaN;
  #untilTimed = 0;
  #unrecorded = false;

  constructor(features: FeatureSet, board: Switchboard, config: PipelineConfig, ring: TickRing) {
    super(features, board, config);
    this.#ring = ring;
    this.#board = board;
  }

  /** The number of the present tick, from 0 when the node starts. */
  get sequence(): number {
    return this.#ring.head;
  }

  override update(): Status {
    // In a burst, the last tick got no answer.
    if (this.#unrecorded) this.record();
    this.#unrecorded = true;
    this.#untilTimed = (this.#untilTimed || TIME_EVERY) - 1;
    if (this.#untilTimed === 0) this.#start = this.#clock.now();
    this.#board.begin();
    const status = super.update();
    this.#notes.features = this.#elapsed();
    this.#notes.answer = Number.NaN;
    return status;
  }

  override answer(): Status {
    const status = super.answer();
    this.#notes.answer = this.#elapsed();
    return status;
  }

  /** Call it once the signal is out. */
  record(): void {
    this.#unrecorded = false;
    const notes = this.#notes;
    notes.events = this.#board.events;
    notes.loan = this.#board.loan;
    this.#ring.write(this, notes);
    notes.after = Number.NaN;
    if (this.side !== 0) this.#ring.wakeReader();
  }

  /** The time since the answer goes into the next tick's record. */
  override prepare(): void {
    super.prepare();
    this.#notes.after = this.#elapsed() - this.#notes.answer;
  }

  #elapsed(): number {
    return this.#untilTimed === 0 ? this.#clock.now() - this.#start : Number.NaN;
  }
}
