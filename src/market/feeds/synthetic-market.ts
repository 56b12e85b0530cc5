// An invented market with a planted signal. It says nothing of any real one.
import { seededUniform } from "../../base/random.ts";

export const SYNTHETIC = { startSeconds: 1_700_000_000, ticksPerUnit: 100, levels: 20 } as const;
const MAX_JUMP_TICKS = 250;
const MEAN_GAP_MS = 4;
/** How long the hidden pressure, which tilts the book and then moves the price, takes to fade. */
const PRESSURE_MS = 60;
const DEPTH_EVERY_MS = 100;

/** Each step brings a best quote, perhaps a trade before it, and perhaps the levels after it. */
export class SyntheticMarket {
  /** Since the start. */
  millis = 0;
  /** In ticks. The ask is the next. */
  bid = 6_000_000;
  bidSize = 5;
  askSize = 5;
  /** 1 or -1 by the aggressor, or 0 if the step has no trade. */
  tradeSide = 0;
  tradeTicks = 0;
  tradeSize = 0;
  hasDepth = false;
  readonly #uniform: () => number;
  #pressure = 0;
  #depthAt = 0;

  constructor(seed: number) {
    this.#uniform = seededUniform(seed);
  }

  step(): void {
    const uniform = this.#uniform;
    const gap = -MEAN_GAP_MS * Math.log(1 - uniform());
    const decay = Math.exp(-gap / PRESSURE_MS);
    const pressure = this.#pressure * decay + Math.sqrt(1 - decay ** 2) * this.#noise();
    this.millis += gap;
    this.#pressure = pressure;
    this.tradeSide = 0;
    if (uniform() < 0.25) {
      const sold = pressure + this.#noise() < 0;
      this.tradeSide = sold ? -1 : 1;
      this.tradeTicks = sold ? this.bid : this.bid + 1;
      this.tradeSize = rounded(uniform());
      if (uniform() < 0.4 * pressure ** 2) this.bid += Math.round(this.tradeSide * MAX_JUMP_TICKS * uniform());
    }
    const tilt = 0.98 * Math.tanh(0.8 * pressure + 0.3 * this.#noise());
    this.bidSize = rounded(5 + 5 * tilt);
    this.askSize = rounded(5 - 5 * tilt);
    this.hasDepth = this.millis >= this.#depthAt;
    if (this.hasDepth) this.#depthAt = this.millis + DEPTH_EVERY_MS;
  }

  #noise(): number {
    return Math.sqrt(12) * (this.#uniform() - 0.5);
  }
}

const rounded = (size: number): number => Math.round(1000 * size) / 1000;

/** The size of a level, from 0 for the best. */
export const sizeAt = (level: number, best: number): number => (level === 0 ? best : 5 + level);
