// Slow features across breaks, against the rules of docs/features.md computed from whole lists of rows.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { range, total } from "../../../src/base/lists.ts";
import { loadPipeline, type PipelineFile } from "../../../src/market/index.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { book, type Event, firstMismatch, type Message, tableOf } from "./support.ts";

const [BRIDGE, SLOW, STALE_AFTER] = [20, 100, 8];
const SETTINGS = { bridge: `${BRIDGE}ms`, staleAfter: `${STALE_AFTER}ms`, labels: ["1ms"] };

interface Sample {
  readonly millis: number;
  readonly value: number;
}

interface Row extends Sample {
  readonly isBad: boolean;
  readonly rolls: boolean;
}

/** Rows 1 or 2 ms apart, with halts, silences and rolls, some short and some long, that come in clusters. */
function worldOf(seed: number): { rows: Row[]; messages: Message[] } {
  let state = seed * 7919;
  const uniform = (): number => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  const [rows, messages]: [Row[], Message[]] = [[], []];
  let [millis, value, haltedUntil] = [0, 1000, -1];
  for (const i of range(6000)) {
    const luck = uniform() / (i % 1000 < 150 ? 0.03 : 0.002);
    const length = 1 + Math.floor(26 * uniform());
    millis += luck < 0.4 ? length : 1 + Math.floor(2 * uniform());
    if (luck >= 0.4 && luck < 0.95) haltedUntil = millis + length;
    value += Math.round(20 * (uniform() - 0.5)) / 8;
    const [isHalted, rolls] = [millis < haltedUntil, luck >= 0.95 && luck < 1];
    const events: Event[] = [[isHalted ? "halt" : "resume"], ...book(value)];
    messages.push([millis, rolls ? [["break"], ...events] : events]);
    rows.push({ millis, value, rolls, isBad: isHalted || rolls });
  }
  return { rows, messages };
}

const weightOf = (age: number): number => Math.exp(-age / SLOW);
const meanOf = (values: number[]): number => total(values) / values.length;
const inWindow = (taken: Sample[], now: number): number[] =>
  taken.filter(({ millis }) => millis > now - SLOW).map(({ value }) => value);

/** For each function: how long it warms up, and its value from the rows that it has taken. */
const FUNCTIONS: Record<string, [number, (taken: Sample[], now: number) => number]> = {
  rollingMean: [SLOW, (taken, now) => meanOf(inWindow(taken, now))],
  rollingMax: [SLOW, (taken, now) => Math.max(...inWindow(taken, now))],
  rollingMedian: [
    SLOW,
    (taken, now) => {
      const sorted = inWindow(taken, now).sort((a, b) => a - b);
      return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
    },
  ],
  decayedSum: [5 * SLOW, (taken, now) => total(taken.map(({ millis, value }) => value * weightOf(now - millis)))],
  ema: [
    (5 * SLOW) / Math.LN2,
    (taken) =>
      taken.reduce(
        (mean, { millis, value }, i) =>
          i ? value + (mean - value) * 0.5 ** ((millis - taken[i - 1].millis) / SLOW) : value,
        0,
      ),
  ],
  zscore: [
    5 * SLOW,
    (taken, now) => {
      const weights = taken.map(({ millis }) => weightOf(now - millis));
      const average = (of: (value: number) => number): number =>
        total(taken.map(({ value }, i) => weights[i] * of(value))) / total(weights);
      const mean = average((value) => value);
      return (taken[taken.length - 1].value - mean) / Math.sqrt(average((value) => (value - mean) ** 2));
    },
  ],
};

/** The function of `diff(mid, 3)` on each row, or NaN where it is not warm; and how its breaks have ended. */
function oracle(rows: readonly Row[], name: string) {
  const [warmUp, compute] = FUNCTIONS[name];
  const outcomes = { bridged: 0, tooLong: 0, tooMany: 0 };
  let [run, taken, holes]: [number[], Sample[], { end: number; length: number }[]] = [[], [], []];
  let [isHeld, goodAt] = [false, 0];
  const values = rows.map(({ millis, value, isBad, rolls }, i) => {
    const broke = isBad || i === 0 || rows[i - 1].isBad || millis - rows[i - 1].millis > STALE_AFTER;
    if (broke) [run, isHeld] = [[], true];
    if (!isBad) run.push(value);
    const takenAt = taken.at(-1)?.millis;
    if (isHeld && takenAt !== undefined) {
      // Earlier holes fade only while it takes rows.
      const fadingOf = (k: number): number =>
        weightOf(takenAt - holes[k].end - total(holes.slice(k + 1).map(({ length }) => length)));
      const missed = millis - takenAt + total(holes.map(({ length }, k) => length * fadingOf(k)));
      const [tooLong, tooMany] = [broke && millis - goodAt > BRIDGE, missed > SLOW / 3];
      if (rolls || tooLong || tooMany) [taken, holes] = [[], []];
      else if (run.length > 3) holes.push({ end: millis, length: millis - takenAt });
      if (tooLong) outcomes.tooLong++;
      else if (tooMany) outcomes.tooMany++;
      else if (run.length > 3) outcomes.bridged++;
    }
    if (!isBad) goodAt = millis;
    if (run.length <= 3) return Number.NaN;
    isHeld = false;
    taken.push({ millis, value: value - run[run.length - 4] });
    return millis >= taken[0].millis + warmUp ? compute(taken, millis) : Number.NaN;
  });
  return { values, outcomes };
}

const ALL = Object.keys(FUNCTIONS).map((name) => `${name}(diff(mid, 3), ${SLOW}ms)`);
const steady = (from: number, to: number, instrument = 0): Message[] =>
  range(to - from).map((i) => [from + i, book(1000 + ((from + i) % 7), 1 + ((from + i) % 5)), instrument]);

describe("a slow feature over a fast one", () => {
  // A label's input is NaN until it is warm, whatever the other features do.
  const file: PipelineFile = { ...SETTINGS, features: ALL, labels: ALL.map((formula, i) => `l${i} = ${formula}`) };

  it.each([1, 2, 3])("follows the rules in random world %i", async (seed) => {
    const { rows, messages } = worldOf(seed);
    const { labels, statuses } = await tableOf(file, messages);
    const expected = Object.keys(FUNCTIONS).map((name) => oracle(rows, name));
    for (const [i, { values, outcomes }] of expected.entries()) {
      expect(outcomes.bridged).toBeGreaterThan(0);
      if (seed === 1) expect(Math.min(outcomes.tooLong, outcomes.tooMany)).toBeGreaterThan(0);
      expect(values.some(Number.isFinite)).toBe(true);
      expect(firstMismatch(ALL[i], labels[i], values, (size) => 1e-9 * (1 + size))).toEqual([]);
    }
    expect(statuses.map((status) => status === "ready")).toEqual(
      rows.map((_, row) => expected.every(({ values }) => !Number.isNaN(values[row]))),
    );
  });
});

describe("bridge", () => {
  const features = [
    "zscore(ofi(2ms), 100ms)",
    "volatility(100ms)",
    "tradeFlow(100ms)",
    "rollingCorr(mid, diff(bidSize(1)), 100ms)",
    "rollingMax(elapsed, 100ms)",
    "rollingMean(ema(imbalance(1), 100ms), 200ms)",
    "diff(rollingMean(mid, 100ms), 4)",
  ];
  const without = { ...SETTINGS, bridge: undefined, features };

  it("changes no row of a feed without breaks, or whose breaks are all longer", async () => {
    const messages = [...steady(0, 1000), ...steady(1020, 2000)];
    const [bridged, plain] = [await tableOf({ ...SETTINGS, features }, messages), await tableOf(without, messages)];
    expect(plain.statuses.at(-1)).toBe("ready");
    expect(bridged).toEqual(plain);
  });

  it("waits only for the fast features, and lets nothing across the break into the slow ones", async () => {
    const jumped = steady(1019, 1100).map(([millis], i): Message => [millis, book(2000 + (i % 7), 1 + (i % 5))]);
    const table = await tableOf({ ...SETTINGS, features }, [...steady(0, 1000), ...jumped]);
    expect(table.statuses.slice(999)).toEqual(["ready", ...Array(10).fill("warming"), ...Array(71).fill("ready")]);
    expect(table.features[1][1010]).toBeLessThan(table.features[1][999]);
    expect(table.features[4][1010]).toBe(0.001);
  });

  it("leaves alone what does not read the broken instrument", async () => {
    const file = { ...SETTINGS, instruments: { a: {}, b: {} }, features: ["ema(mid, 100ms)", "b.ema(mid, 100ms)"] };
    const run = (halt: Event[]) =>
      tableOf(file, [
        ...range(800).flatMap((i) => [...steady(i, i + 1), ...steady(i, i + 1, 1)]),
        [800, [...halt, ...book(1000)], 1],
        [801, [["resume"]], 1],
        ...steady(802, 806),
      ]);
    const [whole, broken] = [await run([]), await run([["halt"]])];
    expect(broken.features[0]).toEqual(whole.features[0]);
    expect(broken.statuses.slice(1599, 1603)).toEqual(["ready", "stale", "warming", "ready"]);
  });

  it("shows a plugin no NaN from a slow argument", async () => {
    const plugin = join(scratchFolder(), "sum.mjs");
    writeFileSync(
      plugin,
      `export const summed = (args) => {
        const inner = args.feature();
        let sum = 0;
        return { depth: 1, memory: 0, reset() { sum = 0; }, update(view, row, at) { inner.update(view, row, at); row[at] = sum += row[at]; } };
      };`,
    );
    const file = { ...SETTINGS, plugins: [plugin], features: ["summed(rollingMin(bidSize(1), 100ms))"] };
    const { features } = await tableOf(file, [...steady(0, 200), ...steady(210, 214)]);
    expect(features[0].slice(200)).toEqual([Number.NaN, 1, 2, 3]);
  });

  it("is part of a pipeline's identity", async () => {
    const create = async (bridge?: string) => (await loadPipeline({ features: ["mid"], bridge })).create();
    const [bridged, plain] = [await create("1s"), await create()];
    expect(() => plain.restore(bridged.snapshot())).toThrow(/another/);
  });
});
