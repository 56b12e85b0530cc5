// One file that runs many symbols.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { placeThreads } from "../../src/edge/placement.ts";
import { loadPipeline } from "../../src/market/index.ts";
import { readPipeline } from "../../src/market/pipeline/load.ts";
import {
  Desk,
  eventually,
  FEATURES,
  isUnbroken,
  linear,
  type Served,
  startCommand,
  TILT,
  windowed,
} from "./support.ts";
import { worldOf } from "./world.js";

const SYMBOLS = ["S1", "S2", "S3"];
const WINDOW = { options: { window: { x: 1 } } };

/** The symbol Sn gets the world of seed n. `special` is code that runs first, and may return. */
function deskWith(desk: Desk, special = ""): Desk {
  const [world, steering] = [join(import.meta.dirname, "world.js"), join(desk.folder, "feed.json")];
  writeFileSync(
    desk.feed,
    `import { worldFeed } from ${JSON.stringify(world)};
    export default async (market, onTick, { symbol }) => {
      ${special}
      return worldFeed(${JSON.stringify(steering)}, Number(market.symbol.slice(1)))(market, onTick);
    };`,
  );
  return desk.setFeatures({ symbols: SYMBOLS });
}

const signalsOf = ({ signals }: Served, symbol: string) => signals.filter((signal) => signal.symbol === symbol);

async function scoresOf(desk: Desk, seed: number, count: number) {
  const [pipeline, next] = [(await loadPipeline(desk.pipeline)).create(), worldOf(seed)];
  return range(count).map(() => {
    next(pipeline.market);
    pipeline.tick();
    return Number.isNaN(pipeline.score) ? null : pipeline.score;
  });
}

it.each([1, 2])("gives each symbol its own ticks through a change of model, on %i threads", async (threads) => {
  const desk = deskWith(new Desk(windowed(4), WINDOW));
  const [handler, seen] = ["handler.js", "seen"].map((name) => join(desk.folder, name));
  writeFileSync(
    handler,
    `import { appendFileSync as add } from "node:fs";
    export default ({ pipeline, symbol, sequence }) => sequence === 7 && add(${JSON.stringify(seen)}, pipeline + symbol + " ");`,
  );
  const before = await Promise.all([1, 2, 3].map((seed) => scoresOf(desk, seed, 50)));
  desk.steer({ until: 50 });
  const served = await desk.serve(["--threads", String(threads), "--handler", handler]);
  await eventually(() => expect(served.signals).toHaveLength(150));
  desk.setModel(windowed(20), WINDOW);
  expect((await served.reload({ sequence: 60 })).error).toMatch(/name a time/);
  await served.reload();
  desk.steer({ until: 100, end: true });
  expect(await served.closed).toEqual([0, null]);
  for (const [i, symbol] of SYMBOLS.entries()) {
    const own = signalsOf(served, symbol);
    expect(isUnbroken(own)).toBe(true);
    expect(own.map(({ score }) => score)).toEqual([...before[i], ...(await scoresOf(desk, i + 1, 100)).slice(50)]);
  }
  expect(readFileSync(seen, "utf8").trim().split(" ").sort()).toEqual(SYMBOLS.map((symbol) => `alpha${symbol}`));
});

it("goes on, and changes its features, while one symbol has failed and another is silent", async () => {
  const special = `if (symbol === "S1") throw new Error("no such market");
    if (symbol === "S2") return new Promise(() => {});`;
  const desk = deskWith(new Desk(linear(1)), special).setFeatures({ staleAfter: "100ms" });
  const served = await desk.serve();
  await eventually(async () =>
    expect((await served.status()).feedFaults).toEqual([
      expect.stringMatching(/S1 in alpha has failed: .*no such market/),
      expect.stringMatching(/S2 in alpha has been silent/),
    ]),
  );
  expect((await served.request("/health")).status).toBe(503);
  desk.setFeatures({ features: ["ema(imbalance(1), 5)", FEATURES[1]] });
  const { release } = await served.reload();
  await eventually(async () => expect((await served.status()).release).toBe(release));
  await served.kill("SIGTERM");
  expect(await served.closed).toEqual([1, null]);
  expect(isUnbroken(served.signals)).toBe(true);
  expect(new Set(served.signals.map(({ symbol, status }) => `${symbol} ${status}`))).toEqual(new Set(["S3 ready"]));
  expect(desk.record.filter(({ event }) => event === "stopped")).toMatchObject([{ symbol: "S1" }]);
});

it("is unhealthy only while its feed is silent", async () => {
  const desk = new Desk(linear(1)).setFeatures({ staleAfter: "500ms" });
  desk.steer({ until: 10 });
  const served = await desk.serve();
  await eventually(async () => expect((await served.request("/health")).status).toBe(503));
  desk.steer({});
  await eventually(async () => expect((await served.request("/health")).status).toBe(200));
});

it("places threads on the CPUs that are given, and within a quota", () => {
  const [one, many] = [{}, { symbols: SYMBOLS }].map((keys) => readPipeline({ features: FEATURES, ...keys }).config);
  expect(placeThreads([one, many], { cpus: [5, 6, 7] }, Infinity)).toEqual([[5], [6, 7]]);
  expect(placeThreads([many], { threads: 8 }, Infinity)[0]).toHaveLength(3);
  expect(placeThreads([many], { threads: 8 }, 2.5)[0]).toHaveLength(2);
  expect(() => placeThreads([one], { cpus: [1] }, 1)).toThrow(/quota of 1/);
  expect(() => placeThreads([one], { cpus: [1, 2] }, Infinity)).toThrow(/a CPU for each/);
  expect(() => placeThreads([one], { threads: 2 })).toThrow(/`symbols`/);
});

it("takes a release with a plugin while each symbol plays its generated market", async () => {
  const desk = new Desk(linear(1)).setFeatures({ symbols: SYMBOLS });
  const flags = ["--synthetic", "--speed", "0.5", "--dir", desk.dir, "--all-ticks"];
  const { child } = startCommand(["serve", desk.pipeline, ...flags]);
  const releases = new Map(SYMBOLS.map((symbol) => [symbol, new Set<string>()]));
  createInterface(child.stdout).on("line", (line) => {
    if (!line.endsWith("}")) return;
    const { symbol, release } = JSON.parse(line);
    releases.get(symbol)?.add(release);
  });
  const counts = () => [...releases.values()].map(({ size }) => size);
  await eventually(() => expect(counts()).toEqual([1, 1, 1]));
  desk.setSign(1).setFeatures(TILT);
  child.kill("SIGHUP");
  await eventually(() => expect(counts()).toEqual([2, 2, 2]));
});
