import type { FeatureSet } from "../../market/features/set.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { Pipeline, type Status } from "../../market/pipeline/pipeline.ts";
import type { Ring } from "./ring.ts";
import type { Switchboard } from "./switchboard.ts";

/** Reading the clock is most of what telemetry costs, so the stage that no signal waits for is sampled. */
const AFTER_EVERY = 16;

/** A pipeline that times its stages, and leaves a record of each tick in a ring. */
export class TimedPipeline extends Pipeline {
  readonly #ring: Ring;
  readonly #board: Switchboard;
  readonly #clock = performance;
  readonly #notes = { events: 0, loan: 0, features: Number.NaN, model: Number.NaN, after: Number.NaN };
  #lastReading = Number.NaN;
  #unrecorded = false;

  constructor(features: FeatureSet, board: Switchboard, config: PipelineConfig, ring: Ring) {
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
    const start = this.#clock.now();
    this.#board.begin(start);
    const status = super.update();
    this.#lastReading = this.#clock.now();
    this.#notes.features = this.#lastReading - start;
    this.#notes.model = Number.NaN;
    return status;
  }

  override answer(): Status {
    const status = super.answer();
    const end = this.#clock.now();
    this.#notes.model = end - this.#lastReading;
    this.#lastReading = end;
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
    if (this.#ring.head % AFTER_EVERY === 0) this.#notes.after = this.#clock.now() - this.#lastReading;
  }
}
