import type { Norm } from "./norm.ts";

/** The shifts that are looked for, in normal scores. The small ones take many windows to find, and the largest takes one. */
const SHIFTS = [1, 2, 4, 8];
const MOST_SCORE = 10;
/** The log-likelihood ratio, of normal against still shifted, that clears an alarm. */
const CLEARING_EVIDENCE = 6;
/** The weight of a window in the size of a shift that has been found. */
const SIZE_WEIGHT = 1 / 8;
/** Windows are learned this late, so that a shift is found before it becomes normal. */
const MOST_DELAY = 32;
/** A short reference has more need to learn, so the delay is at most this share of it. */
const DELAY_SHARE = 1 / 4;

export type Direction = "up" | "down";

/** How one window is judged. */
export interface Terms {
  /** The evidence that raises an alarm. */
  readonly threshold: number;
  /** How much of its evidence counts, up to 1. */
  readonly weight: number;
}

/**
 * Page's test for a shift in one direction. Its sums are log-likelihood ratios, so without a shift each is above a
 * threshold h in at most one window of e^h. The sums rise together, and count as one test.
 */
class Cusum {
  score = 0;
  readonly #norm: Norm;
  readonly #sums = SHIFTS.map(() => 0);
  /** During an alarm: how far the windows are from normal, and the evidence that they are back. */
  #size = 0;
  #recovery = 0;

  constructor(norm: Norm) {
    this.#norm = norm;
  }

  add(offset: number, before: number, { threshold, weight }: Terms): void {
    const sums = this.#sums;
    const surprise = this.#norm.surprise(offset, before);
    let score = 0;
    for (let i = 0; i < SHIFTS.length; i++) {
      sums[i] = Math.max(0, sums[i] + weight * SHIFTS[i] * (surprise - SHIFTS[i] / 2));
      score = Math.max(score, Math.min(MOST_SCORE, sums[i] / threshold));
    }
    if (this.score <= 1) {
      this.score = score;
      if (score > 1) this.#size = this.#norm.distance(offset);
    } else if (this.#hasRecovered(offset, weight)) {
      sums.fill(0);
      this.score = this.#recovery = 0;
    } else this.score = Math.max(this.score, score);
  }

  /** The sums would take as long to fall as they took to rise, so the end of a shift has a test of its own. */
  #hasRecovered(offset: number, weight: number): boolean {
    const distance = this.#norm.distance(offset);
    const size = Math.max(SHIFTS[0], this.#size);
    this.#recovery = Math.max(0, this.#recovery + weight * size * (size / 2 - distance));
    this.#size += SIZE_WEIGHT * (distance - this.#size);
    return this.#recovery > CLEARING_EVIDENCE;
  }
}

/** Tests one aspect of one column in both directions, and learns from the windows that lead to no alarm. */
export class AspectTest {
  readonly norm: Norm;
  readonly #up: Cusum;
  readonly #down: Cusum;
  readonly #unlearned: number[] = [];
  #last: number | undefined;

  constructor(norm: Norm) {
    this.norm = norm;
    this.#up = new Cusum(norm);
    this.#down = new Cusum(norm);
  }

  get score(): number {
    return Math.max(this.#up.score, this.#down.score);
  }

  get direction(): Direction {
    return this.#down.score > this.#up.score ? "down" : "up";
  }

  add(value: number, terms: Terms): void {
    const { norm } = this;
    const offset = value - norm.mean;
    const before = (this.#last ?? norm.mean) - norm.mean;
    this.#last = value;
    this.#up.add(offset, before, terms);
    this.#down.add(-offset, -before, terms);
    const unlearned = this.#unlearned;
    if (this.score > 1) unlearned.length = 0;
    else if (unlearned.push(value) > Math.min(MOST_DELAY, DELAY_SHARE * norm.windows))
      norm.learn(unlearned.shift() as number);
  }
}
