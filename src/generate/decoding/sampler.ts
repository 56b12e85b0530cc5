import { PretickError } from "../../base/errors.ts";
import type { Scores } from "../network/network.ts";
import type { Penalize } from "./penalties.ts";

export interface Sampling {
  /** 0 takes the likeliest token. */
  readonly temperature: number;
  readonly topK?: number;
  readonly topP?: number;
  readonly seed: number;
  readonly penalize?: Penalize;
}

/** Below this, dividing by the temperature could overflow, and would change nothing. */
const LEAST_TEMPERATURE = 1e-6;

/** MurmurHash3's finalizer. */
function scramble(word: number): number {
  const first = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return second ^ (second >>> 16);
}

const keyed = (key: number, value: number): number => scramble(scramble(value + 0x9e3779b9) ^ key);
const exponential = (key: number, runner: number): number => -Math.log(((keyed(key, runner) >>> 0) + 0.5) / 2 ** 32);

/**
 * Draws tokens by a race: each runner takes a random time, exponential at the rate of its weight, and the first wins.
 * The times depend only on the seed, the step and the runner. So a draft that runs the same race on similar weights
 * mostly finds the same winner, and what the target draws does not depend on any draft.
 */
export class Sampler {
  /** What the scores' masses must be computed at. */
  readonly temperature: number;
  readonly #greedy: boolean;
  readonly #topK: number;
  readonly #topP: number;
  readonly #key: number;
  readonly #penalize?: Penalize;

  constructor({ temperature, topK = Number.POSITIVE_INFINITY, topP = 1, seed, penalize }: Sampling) {
    this.#penalize = penalize;
    this.#greedy = temperature < LEAST_TEMPERATURE || topK === 1;
    this.temperature = this.#greedy ? 1 : temperature;
    this.#topK = topK;
    this.#topP = topP;
    this.#key = keyed(keyed(0, seed >>> 0), Math.floor(seed / 2 ** 32));
  }

  /** The token at `step` of a text, which follows `before`. Penalties are written into the scores. */
  choose(scores: Scores, step: number, before: readonly number[] = []): number {
    if (this.#penalize) this.#refresh(scores, this.#penalize(scores.logits, before, step));
    const peak = greatest(scores.peaks);
    if (this.#greedy) return tokensFrom(scores, peak)[0];
    const key = keyed(this.#key, step);
    if (this.#topK < scores.logits.length) return this.#amongBest(scores, peak, key);
    // Drawing again until a token is in the nucleus needs no order among the tokens.
    const nucleus = this.#topP < 1 ? this.#topP * scores.masses.reduce((sum, mass) => sum + mass) : undefined;
    for (let attempt = 0; ; attempt++) {
      const token = this.#amongAll(scores, peak, keyed(key, attempt));
      if (nucleus === undefined || this.#massAbove(scores, peak, scores.logits[token], nucleus) < nucleus) return token;
    }
  }

  /** Makes the bins' peaks and masses true again, after the logits of some tokens have changed. */
  #refresh({ logits, peaks, masses }: Scores, changed: readonly number[]): void {
    for (const bin of new Set(changed.map((token) => token % peaks.length))) {
      peaks[bin] = Number.NEGATIVE_INFINITY;
      for (let token = bin; token < logits.length; token += peaks.length)
        peaks[bin] = Math.max(peaks[bin], logits[token]);
    }
    const peak = greatest(peaks);
    if (peak === Number.NEGATIVE_INFINITY) throw new PretickError("the model's generation settings forbid every token");
    if (this.#greedy || this.#topK < logits.length) return;
    masses.fill(0);
    for (let token = 0; token < logits.length; token++)
      masses[token % masses.length] += this.#weight(logits[token], peak);
  }

  #weight(logit: number, peak: number): number {
    return Math.exp((logit - peak) / this.temperature);
  }

  /** The bins race, and then the winner's tokens. */
  #amongAll(scores: Scores, peak: number, key: number): number {
    const { logits, masses } = scores;
    let winner = 0;
    let best = 0;
    for (let bin = 0; bin < masses.length; bin++) {
      const speed = masses[bin] / exponential(key, -1 - bin);
      if (speed > best) [winner, best] = [bin, speed];
    }
    const tokens = [];
    for (let token = winner; token < logits.length; token += masses.length) tokens.push(token);
    return this.#race(scores, peak, tokens, key);
  }

  #amongBest(scores: Scores, peak: number, key: number): number {
    const { logits, peaks } = scores;
    // The k best peaks are k tokens, so none of the k best tokens lies below them.
    const floor = peaks.toSorted().at(-this.#topK) ?? Number.NEGATIVE_INFINITY;
    const best = tokensFrom(scores, floor)
      .sort((a, b) => logits[b] - logits[a])
      .slice(0, this.#topK);
    const weights = best.map((token) => this.#weight(logits[token], peak));
    let kept = 0;
    let left = this.#topP * weights.reduce((sum, weight) => sum + weight);
    while (kept < best.length && left > 0) left -= weights[kept++];
    return this.#race(scores, peak, best.slice(0, kept), key);
  }

  #race({ logits }: Scores, peak: number, tokens: readonly number[], key: number): number {
    const speeds = tokens.map((token) => this.#weight(logits[token], peak) / exponential(key, token));
    return tokens[speeds.indexOf(greatest(speeds))];
  }

  /** The weight of the tokens that are likelier than `logit`, counted until it is `enough`. */
  #massAbove({ logits, peaks }: Scores, peak: number, logit: number, enough: number): number {
    let mass = 0;
    for (let bin = 0; bin < peaks.length && mass < enough; bin++)
      if (peaks[bin] > logit)
        for (let token = bin; token < logits.length; token += peaks.length)
          if (logits[token] > logit) mass += this.#weight(logits[token], peak);
    return mass;
  }
}

function greatest(values: ArrayLike<number>): number {
  let most = Number.NEGATIVE_INFINITY;
  for (let i = 0; i < values.length; i++) if (values[i] > most) most = values[i];
  return most;
}

/** Those whose logits are `floor` or more, in order. */
function tokensFrom({ logits, peaks }: Scores, floor: number): number[] {
  const tokens = [];
  for (let bin = 0; bin < peaks.length; bin++)
    if (peaks[bin] >= floor)
      for (let token = bin; token < logits.length; token += peaks.length)
        if (logits[token] >= floor) tokens.push(token);
  return tokens.sort((a, b) => a - b);
}

/** For scores that were computed at a temperature of 1. */
export const logProbability = ({ logits, peaks, masses }: Scores, token: number): number =>
  logits[token] - greatest(peaks) - Math.log(masses.reduce((sum, mass) => sum + mass));
