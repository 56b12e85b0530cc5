import { describe, expect, it } from "vitest";
import { Account, DraftLengthPolicy } from "../../src/generate/decoding/draft-length.ts";
import { ngramDraft } from "../../src/generate/decoding/drafts.ts";
import { Sampler } from "../../src/generate/decoding/sampler.ts";
import { forSeeds, Random } from "../support/random.ts";

const ROWS = [1, 2, 4, 6, 8, 16];

interface World {
  tokens: number;
  perRow: number;
  perDrafted: number;
  catchUp: number;
  chance(done: number): number;
}

/** Writes a text on a simulated clock, on which a plain step takes 1. Returns the speed-up. */
function simulate({ tokens, perRow, perDrafted, catchUp, chance }: World, random: Random) {
  const passes = new Map(ROWS.map((rows) => [rows, 1 + perRow * (rows - 1)]));
  const [pacer, account] = [new DraftLengthPolicy({ passes, perDrafted }), new Account(tokens)];
  let [done, time, behind] = [0, 0, catchUp];
  while (done < tokens) {
    const outlook = { prior: 0.8, most: tokens - done - 1, catchUp: behind };
    const drafted = pacer.choose(outlook, account);
    let accepted = 0;
    while (accepted < drafted && random.chance(chance(done))) accepted++;
    const [drafting, verifying] = [
      drafted * perDrafted,
      passes.get(ROWS.find((rows) => rows > drafted) ?? 0) ?? Number.NaN,
    ];
    pacer.learn(outlook, { drafted, accepted, catchingUp: outlook.catchUp, drafting, verifying }, account);
    time += drafting + verifying + (drafted > 0 ? behind : 0);
    behind = drafted > 0 ? 0 : behind;
    done += accepted + 1;
  }
  return tokens / time;
}

describe("the pacer", () => {
  it("never loses 5%, whatever a draft costs and however it fails", () =>
    forSeeds(300, (random) => {
      const [early, late] = [random.uniform() ** 3, random.uniform() ** 3];
      const world = {
        tokens: random.int(1, 600),
        perRow: random.uniform() ** 2,
        perDrafted: 0.001 + 2 * random.uniform() ** 2,
        catchUp: 10 * random.uniform() ** 4,
        chance: (done: number) => (done < 50 ? early : late),
      };
      expect(simulate(world, random)).toBeGreaterThan(1 / 1.05);
    }));

  const cheap = { tokens: 3000, perRow: 0.03, perDrafted: 0.15, catchUp: 0 };

  it.each([0.5, 0.8, 0.95])("comes near the best fixed length at an acceptance of %d", (chance) => {
    const gain = (rows: number) => (1 - chance ** rows) / (1 - chance) / (1 + 0.18 * (rows - 1));
    expect(simulate({ ...cheap, chance: () => chance }, new Random(1))).toBeGreaterThan(
      0.92 * Math.max(...ROWS.map(gain)),
    );
  });

  it("takes up a draft again that has become good", () => {
    expect(simulate({ ...cheap, chance: (done) => (done < 300 ? 0 : 0.9) }, new Random(1))).toBeGreaterThan(2);
  });
});

describe("the n-gram draft", () => {
  const propose = (tokens: number[]) =>
    ngramDraft.offer(tokens, 0).propose(4, new Sampler({ temperature: 0, seed: 0 }), 0);

  it("follows the longest match, then the latest, and repeats a loop", () => {
    expect(propose([1, 2, 3, 4, 5, 9, 2, 7, 1, 2])).toEqual([3, 4, 5, 9]);
    expect(propose([2, 3, 2, 4, 5, 6, 7, 2])).toEqual([4, 5, 6, 7]);
    expect(propose([9, 1, 2, 1, 2])).toEqual([1, 2, 1, 2]);
    expect(ngramDraft.offer([1, 2, 3], 0).most).toBe(0);
  });
});
