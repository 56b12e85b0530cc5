import { expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { GATES, type GateOptions, judge } from "../../src/edge/trial/gates.ts";
import { RateTally } from "../../src/edge/trial/signal-rates.ts";
import { Random } from "../support/random.ts";

const HEALTH = { ticks: 1000, errors: 0, nonFinite: 0, p99Micros: 1, p99FloorMicros: 1 };

/** How many signals a model gives for a symbol in a second, or NaN while it has no score. */
type Rate = (second: number, symbol: number) => number;

interface Scenario {
  readonly running: Rate;
  readonly candidate: Rate;
  readonly seconds?: number;
  readonly symbols?: readonly string[];
  readonly gates?: GateOptions;
}

/** The judgement after each second, since a node looks again and again. */
function judgementsOf({ seconds = 200, symbols, gates, ...rates }: Scenario) {
  const tally = new RateTally({ horizon: 1e9, thresholds: [0.3, 0.6], symbols });
  const settings = GATES.parse(gates ?? {});
  return range(seconds).map((second) => {
    for (const symbol of range(symbols?.length ?? 1)) {
      const row = { time: 1.7e18 + second * 1e9, symbol };
      const counts = (["running", "candidate"] as const).map((model) => [model, rates[model](second, symbol)] as const);
      // Each score is just on one side of that model's own threshold.
      for (const [model, count] of counts)
        tally.add(model, row, Number.isNaN(count) ? count : model === "running" ? 0.2 : 0.5);
      for (const [model, count] of counts)
        for (let i = 0; i < count; i++) tally.add(model, row, model === "running" ? -0.4 : 0.7);
    }
    return judge({ health: HEALTH, rates: tally.result() }, settings);
  });
}

const verdictsOf = (scenario: Scenario) => [...new Set(judgementsOf(scenario).map(({ verdict }) => verdict))];
const steady =
  (count: number): Rate =>
  () =>
    count;
const SYMBOLS = range(20).map((i) => `S${i}`);

it.each<[string, Scenario, string[]]>([
  ["4,000 a second against none", { running: steady(4000), candidate: steady(0) }, ["inconclusive", "fail"]],
  ["none against 4,000 a second", { running: steady(0), candidate: steady(4000) }, ["inconclusive", "fail"]],
  ["a twentieth", { running: steady(400), candidate: steady(20) }, ["inconclusive", "fail"]],
  ["a fifth", { running: steady(400), candidate: steady(80) }, ["pass"]],
  ["no signals from either", { running: steady(0), candidate: steady(0) }, ["pass"]],
  ["a few against none", { running: (second) => Number(second % 25 === 0), candidate: steady(0) }, ["pass"]],
  ["one burst", { running: (second) => (second === 0 ? 1e4 : 0), candidate: steady(0) }, ["inconclusive"]],
  ["a long warm-up", { running: steady(100), candidate: (second) => (second < 195 ? Number.NaN : 100) }, ["pass"]],
  [
    "a model that stops scoring",
    { running: steady(100), candidate: (second) => (second < 1 ? 100 : Number.NaN) },
    ["pass", "inconclusive", "fail"],
  ],
  ["a wider limit", { running: steady(400), candidate: steady(20), gates: { maxRateChange: 25 } }, ["pass"]],
  ["no limit", { running: steady(400), candidate: steady(0), gates: { maxRateChange: "any" } }, ["pass"]],
])("judges %s", (_, scenario, verdicts) => {
  expect(verdictsOf(scenario)).toEqual(verdicts);
});

it("names one symbol that falls silent among many", () => {
  const scenario = {
    running: steady(50),
    candidate: (_: number, symbol: number) => (symbol === 7 ? 0 : 50),
    symbols: SYMBOLS,
  };
  expect(verdictsOf(scenario)).toEqual(["inconclusive", "fail"]);
  expect(judgementsOf(scenario).at(-1)?.reason).toMatch(/^it gave 0 signals for S7 where the running model gave 10000/);
});

/** Bursts of five seconds on average, about once a minute, whose sizes differ a hundredfold. */
function bursts(random: Random): Rate {
  const sizes: number[] = [];
  return (_, symbol) => {
    if (!sizes[symbol]) sizes[symbol] = random.int(1, 60) === 1 ? random.pick([1, 10, 100]) : 0;
    else if (random.int(1, 5) === 1) sizes[symbol] = 0;
    return sizes[symbol];
  };
}

it.each([
  [200, undefined],
  [20, SYMBOLS],
])("seldom fails a model whose bursts only come at other times, in %i trials of ten minutes", (trials, symbols) => {
  const failures = range(trials).filter((seed) => {
    const random = new Random(seed + 1);
    return verdictsOf({ running: bursts(random), candidate: bursts(random), seconds: 600, symbols }).includes("fail");
  });
  expect(failures.length).toBeLessThanOrEqual(trials / 100);
});
