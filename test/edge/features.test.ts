// Releases that change a pipeline's features.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { ScorePairs } from "../../src/edge/trial/pairs.ts";
import { loadPipeline } from "../../src/market/index.ts";
import { Desk, eventually, FEATURES, isUnbroken, linear, windowed } from "./support.ts";
import { worldOf } from "./world.js";

const SLOW = { features: ["rollingMean(imbalance(1), 30)", "bidSize(1)"] };

/** What the library gives for the desk's present file, if it has seen the ticks from `first` on. */
async function scoresOf(desk: Desk, count: number, first = 0) {
  const [pipeline, next] = [(await loadPipeline(desk.pipeline)).create(), worldOf(1)];
  return range(count).map((i) => {
    next(i < first ? undefined : pipeline.market);
    if (i >= first) pipeline.tick();
    return Number.isNaN(pipeline.score) ? null : pipeline.score;
  });
}

async function heldAt(desk: Desk, until: number) {
  desk.steer({ until });
  const served = await desk.serve();
  await eventually(() => expect(served.signals).toHaveLength(until));
  return served;
}

it.each([
  ["a session", linear(2), {}, 130],
  ["a window", windowed(8), { options: { window: { x: 1 } } }, 137],
] as const)("answers with the old features until the new ones and %s are ready", async (_, model, settings, from) => {
  const desk = new Desk(linear(1));
  const before = await scoresOf(desk, from);
  const served = await heldAt(desk, 100);
  desk.setFeatures(SLOW).setModel(model, settings);
  const { release } = await served.reload();
  expect((await served.status()).next).toEqual({ release, symbolsLeft: 1 });
  desk.steer({ until: 200, end: true });
  await served.closed;
  expect(isUnbroken(served.signals)).toBe(true);
  expect(served.signals.map(({ score }) => score)).toEqual([
    ...before,
    ...(await scoresOf(desk, 200, 100)).slice(from),
  ]);
  expect(desk.record.filter(({ event }) => event === "serving").at(-1)).toMatchObject({ release, from });
});

it("gives new features the levels that came before them", async () => {
  const desk = new Desk(linear(1));
  writeFileSync(
    desk.feed,
    `export default async (market, onTick) => {
      for (let i = 0; ; i++) {
        market.advance({ seconds: 1.7e9 + Math.floor(i / 1000), nanos: (i % 1000) * 1e6 });
        if (i === 0) market.setBook([[100, 1], [99, 2], [98, 7]], [[101, 1], [102, 2], [103, 3]]);
        else market.book.bids.set(100, 1 + (i % 3));
        onTick();
        await new Promise((resolve) => setTimeout(resolve, 2));
      }
    };`,
  );
  const served = await desk.serve();
  desk.setFeatures({ features: ["bidSize(3)", "askSize(3)"] });
  await served.reload();
  await eventually(() => expect(served.signals.at(-1)?.score).toBe(7));
  expect(new Set(served.signals.map(({ status }) => status))).toEqual(new Set(["ready"]));
});

it("keeps the old release while the new one gives no finite score, reads another column, or throws", async () => {
  const desk = new Desk(linear(1));
  const served = await desk.serve();
  desk.setFeatures({ features: ["column(volume)", FEATURES[1]] });
  expect((await served.reload()).error).toMatch(/reads the column volume/);

  desk.setFeatures({ features: ["log(-bidSize(1))", FEATURES[1]] });
  const { release } = await served.reload();
  const count = served.signals.length;
  await eventually(() => expect(served.signals.length).toBeGreaterThan(count + 200));
  expect((await served.status()).next?.release).toBe(release);

  const plugin =
    "let n = 0; export const own = () => ({ depth: 1, memory: 1e12, update() { if (n++ > 2000) null.x; } });";
  writeFileSync(join(desk.folder, "own.js"), plugin);
  desk.setFeatures({ plugins: ["own.js"], features: ["own", FEATURES[1]] });
  await served.reload();
  desk.steer({ burst: 500 });
  await eventually(() =>
    expect(desk.record.at(-1)).toMatchObject({ event: "refused", reason: expect.stringMatching(/own\.js:1 threw/) }),
  );
  await served.kill("SIGTERM");
  expect(isUnbroken(served.signals)).toBe(true);
  expect(new Set(served.signals.map(({ release, status }) => `${release} ${status}`)).size).toBe(1);
});

it("lines up scores by time, whichever side comes first and however it samples", () => {
  const pairs: number[][] = [];
  const lined = new ScorePairs(({ time }, running, candidate) => pairs.push([time, running, candidate]));
  const add = (side: "running" | "candidate", time: number, score: number) =>
    lined.add(side, { time, status: "ready", mid: 1, priced: true, afterBreak: false }, score);
  for (const time of [1, 2, 3, 4]) add("running", time, time);
  for (const time of [2, 4, 6]) add("candidate", time, -time);
  add("running", 5, 5);
  expect(pairs).toEqual([
    [1, 1, Number.NaN],
    [2, 2, -2],
    [3, 3, -2],
    [4, 4, -4],
    [5, 5, -4],
  ]);
});
