import { expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { GATES, type GateOptions, judge } from "../../src/edge/trial/gates.ts";
import { ComparisonTally, HealthTally } from "../../src/edge/trial/tallies.ts";
import { Random } from "../support/random.ts";

interface Scenario {
  ticks?: number;
  /** The candidate's score, from what the running model sees and what is to come. */
  score?(seen: number, future: number, random: Random): number;
  micros?(tick: number): number;
  outcome?(tick: number): "score" | "error" | "non-finite";
  gates?: GateOptions;
}

/** The running model sees half of each move of the price. */
function verdictOn(
  { ticks = 3000, score = (seen) => seen, micros = () => 1, outcome = () => "score", gates }: Scenario,
  seed = 1,
) {
  const [random, settings, health] = [new Random(seed), GATES.parse(gates ?? {}), new HealthTally()];
  const comparison = new ComparisonTally({
    quality: settings.quality,
    horizon: 1.5e6,
    feeBp: 0,
    thresholds: [0.3, 0.3],
  });
  let mid = 100;
  for (const i of range(ticks)) {
    const [seen, unseen] = random.floats([2]).data as Float32Array;
    health.add(1000 * micros(i), outcome(i));
    const tick = { time: i * 1e6, mid, status: "ready", priced: true, afterBreak: false } as const;
    comparison.add(tick, seen, score(seen, seen + unseen, random));
    mid *= 1 + (seen + unseen) / 1e4;
  }
  return judge({ health: health.result(), incumbentP99Micros: 1, comparison: comparison.result() }, settings);
}

const BEAT = { mustBeat: true, quality: "squared-error" } as const;

it.each<[string, Scenario, string, RegExp?]>([
  ["the same model", {}, "pass"],
  ["no ticks", { ticks: 0 }, "inconclusive", /0 of 1000/],
  ["a perfect model on too few ticks", { ticks: 999, score: (_, future) => future }, "inconclusive", /999 of 1000/],
  ["too few outcomes", { gates: { minBlocks: 5000 } }, "inconclusive", /of 5000 blocks/],
  ["one error, at once", { ticks: 5, outcome: (i) => (i === 3 ? "error" : "score") }, "fail", /error/],
  ["one NaN", { outcome: (i) => (i === 3 ? "non-finite" : "score") }, "fail", /not finite/],
  [
    "one NaN, where some are allowed",
    { outcome: (i) => (i === 3 ? "non-finite" : "score"), gates: { maxNonFinite: 0.01 } },
    "pass",
  ],
  ["a slow tail", { micros: (i) => (i % 20 ? 1 : 500) }, "fail", /p99 is 50\d/],
  ["rare interruptions", { micros: (i) => (i % 200 ? 1 : 500) }, "pass"],
  ["a tail just past the limit", { micros: (i) => (i % 90 ? 1 : 500) }, "inconclusive", /p99/],
  ["a stated limit", { micros: () => 10, gates: { p99Micros: 5 } }, "fail", /limit 5/],
  ["the opposite sign", { score: (seen) => -seen }, "fail", /opposes/],
  ["a constant", { score: () => 0 }, "fail", /opposes/],
  ["agreeing, but earning less", { score: (seen) => seen / 3 }, "fail", /does worse/],
  ["no better, where it must be", { gates: BEAT }, "declined", /no better/],
  ["better, where it must be", { score: (seen, future) => (seen + future) / 2, gates: BEAT }, "pass"],
])("judges %s", (_, scenario, verdict, reason) => {
  expect(verdictOn(scenario)).toEqual({ verdict, ...(reason && { reason: expect.stringMatching(reason) }) });
});

it("must be surely better in the shadow, and still better once it is live", () => {
  const health = { ticks: 1000, errors: 0, nonFinite: 0, p99Micros: 1, p99FloorMicros: 1 };
  const verdict = (mean: number, live: boolean) =>
    judge(
      { health, live, comparison: { signals: 0, opposed: 0, gain: { blocks: 10, mean, error: 1 } } },
      GATES.parse(BEAT),
    ).verdict;
  expect([verdict(2.1, false), verdict(1.9, false), verdict(0.1, true), verdict(-0.1, true)]).toEqual([
    "pass",
    "declined",
    "pass",
    "declined",
  ]);
});

it("seldom fails a model that is only a little different", () => {
  const score = (seen: number, _: number, random: Random) => seen + 0.05 * (random.floats([1]).data[0] as number);
  const failures = range(100).filter((seed) => verdictOn({ ticks: 1000, score }, seed).verdict === "fail");
  expect(failures.length).toBeLessThanOrEqual(2);
});
