import type { FeatureSet } from "../../market/features/set.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { Pipeline, type Status } from "../../market/pipeline/pipeline.ts";
import type { TickRing } from "./ring.ts";
import type { SwappableScorer } from "./swappable-scorer.ts";

/** Reading the clock is most of what telemetry costs, so one tick in so many is timed. A prime follows no feed's rhythm. */
const TIME_EVERY = 13;

/** A pipeline that times its stages, and leaves a record of each tick in a ring. */
export class TimedPipeline extends Pipeline {
  readonly #ring: TickRing;
  readonly #model: SwappableScorer;
  readonly #clock = performance;
  readonly #details = { events: 0, swap: 0, answer: Number.NaN, features: Number.NaN, after: Number.NaN };
  #start = Number.NaN;
  #untilTimed = 0;
  #unrecorded = false;

  constructor(features: FeatureSet, scorer: SwappableScorer, config: PipelineConfig, ring: TickRing) {
    super(features, scorer, config);
    this.#ring = ring;
    this.#model = scorer;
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
    this.#model.begin();
    const status = super.update();
    this.#details.features = this.#elapsed();
    this.#details.answer = Number.NaN;
    return status;
  }

  override answer(): Status {
    const status = super.answer();
    this.#details.answer = this.#elapsed();
    return status;
  }

  /** Call it once the signal is out. */
  record(): void {
    this.#unrecorded = false;
    const details = this.#details;
    details.events = this.#model.events;
    details.swap = this.#model.swap;
    this.#ring.write(this, details);
    details.after = Number.NaN;
    if (this.side !== 0) this.#ring.wakeReader();
  }

  /** The time since the answer goes into the next tick's record. */
  override prepare(): void {
    super.prepare();
    this.#details.after = this.#elapsed() - this.#details.answer;
  }

  #elapsed(): number {
    return this.#untilTimed === 0 ? this.#clock.now() - this.#start : Number.NaN;
  }
}
