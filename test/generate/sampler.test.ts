import { describe, expect, it } from "vitest";
import { range, total } from "../../src/base/lists.ts";
import { Sampler, type Sampling } from "../../src/generate/decoding/sampler.ts";
import { Random } from "../support/random.ts";
import { deviation, softmax } from "./statistics.ts";

const [BINS, DRAWS] = [7, 20_000];
const random = new Random(3);
const LOGITS = range(60).map(() => Math.fround(5 * random.uniform()));

function scoresOf(logits: number[], temperature: number) {
  const bins = range(BINS).map((bin) => logits.filter((_, token) => token % BINS === bin));
  const mass = (bin: number[]) => total(bin.map((logit) => Math.exp((logit - Math.max(...logits)) / temperature)));
  return {
    logits: Float32Array.from(logits),
    peaks: Float32Array.from(bins, (bin) => Math.max(...bin)),
    masses: Float32Array.from(bins, mass),
  };
}

/** The textbook way: sort everything, and cut it twice. */
function expected({ temperature, topK, topP = 1 }: Omit<Sampling, "seed">) {
  const best = range(LOGITS.length)
    .sort((a, b) => LOGITS[b] - LOGITS[a])
    .slice(0, topK);
  const chances = softmax(best.map((token) => LOGITS[token] / temperature));
  const kept = best.filter((_, rank) => total(chances.slice(0, rank)) < topP);
  return softmax(LOGITS.map((logit, token) => (kept.includes(token) ? logit / temperature : -Infinity)));
}

describe("the sampler", () => {
  it.each([
    { temperature: 1 },
    { temperature: 2.5, topK: 5 },
    { temperature: 1, topK: 20 },
    { temperature: 0.7, topP: 0.6 },
    { temperature: 1, topK: 20, topP: 0.5 },
  ])("draws from the distribution of %o, over seeds and over steps", (settings) => {
    const scores = scoresOf(LOGITS, settings.temperature);
    const sampler = new Sampler({ ...settings, seed: 2 ** 40 });
    const overSteps = range(DRAWS).map((step) => sampler.choose(scores, step));
    const overSeeds = range(DRAWS).map((seed) => new Sampler({ ...settings, seed }).choose(scores, 0));
    for (const draws of [overSteps, overSeeds]) {
      expect(deviation(draws, expected(settings))).toBeLessThan(4);
      expect(deviation(draws, expected({ ...settings, temperature: 1.5 * settings.temperature }))).toBeGreaterThan(4);
    }
  });

  it("takes the first of equal best tokens when it is greedy", () => {
    const scores = scoresOf(LOGITS.with(13, 9).with(21, 9), 1);
    for (const settings of [{ temperature: 0 }, { temperature: 1e-40 }, { temperature: 1, topK: 1 }])
      expect(new Sampler({ ...settings, seed: 1 }).choose(scores, 0)).toBe(13);
  });

  it("mostly draws the same token from similar scores", () => {
    const similar = LOGITS.map((logit) => logit + 0.3 * random.uniform());
    const [ours, theirs] = [LOGITS, similar].map((logits) => scoresOf(logits, 1));
    const sampler = new Sampler({ temperature: 1, seed: 5 });
    const same = range(2000).filter((step) => sampler.choose(ours, step) === sampler.choose(theirs, step));
    expect(same.length / 2000).toBeGreaterThan(0.9);
  });
});
