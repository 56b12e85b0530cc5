// Pipelines with instruments, definitions and sampling on a node, and features that run as WebAssembly.
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, it } from "vitest";
import { horizonOf } from "../../src/edge/outcomes.ts";
import { packFormulas } from "../../src/edge/release/formulas.ts";
import { requireFit } from "../../src/edge/release/keys.ts";
import { recordingsFeed } from "../../src/market/feeds/open.ts";
import { endlessFeed, syntheticLines } from "../../src/market/feeds/synthetic.ts";
import { type Feed, loadPipeline } from "../../src/market/index.ts";
import type { PipelineFile } from "../../src/market/pipeline/config.ts";
import { readPipeline } from "../../src/market/pipeline/load.ts";
import { encodeBundle } from "../../src/runtime/bundle.ts";
import { scratchFile, scratchFolder } from "../support/scratch.ts";
import { Desk, eventually, FEATURES, isUnbroken, linear, lookUp, startCommand, TILT, windowed } from "./support.ts";
import { worldFeed } from "./world.js";

const WINDOW = { options: { window: { x: 1 } } };
const PAIR = {
  instruments: { eth: {}, btc: {} },
  define: ["tilt = imbalance(1)"],
  features: ["lead = btc.tilt - tilt", "smooth = ema(tilt, 5)"],
};

/** The first rows that the library makes of a feed, as a node prints them. */
async function rowsOf(desk: Desk, feed: Feed, most = Infinity) {
  const rows: object[] = [];
  const enough = new Error("enough");
  await (await loadPipeline(desk.pipeline))
    .create()
    .run(feed, ({ timestamp, status, score, side }) => {
      const row = { time: String(timestamp), status, side, score: Number.isNaN(score) ? null : score };
      if (rows.push({ sequence: rows.length, ...row }) === most) throw enough;
    })
    .catch((error) => expect(error).toBe(enough));
  return rows;
}

async function printed(desk: Desk, flags: readonly string[], most = Infinity) {
  const { child } = startCommand([
    "serve",
    desk.pipeline,
    "--dir",
    desk.dir,
    "--all-ticks",
    "--speed",
    "Infinity",
    ...flags,
  ]);
  const rows: object[] = [];
  for await (const line of createInterface(child.stdout)) {
    const { pipeline, release, ...row } = JSON.parse(line);
    if (rows.push(row) === most) break;
  }
  child.stdout.destroy();
  return rows;
}

it.each([undefined, "1ms", { trades: 3 }])(
  "gives the library's rows for two recordings, sampled by %j",
  async (sample) => {
    const desk = new Desk(windowed(4), WINDOW).setFeatures({ ...PAIR, sample });
    const files = ["eth", "btc"].map(
      (name, i) => `${name}=${scratchFile(`${name}.txt`, [...syntheticLines(3, i + 1)].join(""))}`,
    );
    const expected = await rowsOf(desk, recordingsFeed(PAIR, files));
    expect(expected.at(-1)).toMatchObject({ status: "ready" });
    expect(await printed(desk, ["--feed", ...files])).toEqual(expected);
  },
);

it("invents a market for each instrument", async () => {
  const desk = new Desk(linear(1)).setFeatures(PAIR);
  expect(await printed(desk, ["--synthetic"], 500)).toEqual(await rowsOf(desk, endlessFeed(1), 500));
});

it("waits in the middle of a silence that makes more rows than the ring holds", async () => {
  const desk = new Desk(linear(1)).setFeatures({ sample: "10us" });
  const file = scratchFile("quiet.csv", "time,bid,ask,bid_size,ask_size\n1700000000,1,2,3,1\n1700000001,1,2,1,3\n");
  const expected = await rowsOf(desk, recordingsFeed({}, [file]));
  expect(expected.length).toBeGreaterThan(2 ** 16);
  expect(await printed(desk, ["--feed", file])).toEqual(expected);
});

it("coalesces sampled rows, and changes its model at the tick that was named", async () => {
  const desk = new Desk(windowed(4), WINDOW).setFeatures({ sample: "3ms" });
  desk.steer({ until: 0 });
  const served = await desk.serve(["--coalesce"]);
  desk.setModel(windowed(6), WINDOW);
  const { release } = await served.reload({ sequence: 24 });
  desk.steer({ until: 200, burst: 50, end: true });
  await served.closed;
  const expected = await rowsOf(desk, worldFeed(join(desk.folder, "feed.json"), 1));
  const { signals } = served;
  expect([isUnbroken(signals), signals.length]).toEqual([true, expected.length]);
  expect(signals.findIndex((signal) => release.startsWith(String(signal.release)))).toBe(24);
  const answered = signals.slice(24).filter(({ score }) => score !== null);
  expect(answered).toHaveLength(3);
  expect(answered).toMatchObject(answered.map(({ sequence }) => expected[sequence]));
});

it.each([
  ["a window and a plugin", () => new Desk(windowed(4), WINDOW).setFeatures(TILT).setSign(1), 1],
  ["a failed check", () => new Desk(lookUp), 10_000],
])("gives the same ticks without a C compiler, with %s", async (_, createDesk, size) => {
  const desk = createDesk();
  desk.steer({ until: 450, burst: 50, end: true, size });
  const play = async (env: object) => {
    const { signals, log, closed } = await desk.serve([], { env });
    await closed;
    expect(log.filter(({ level }) => !level)).toEqual([]);
    const failed = log.filter(({ event }) => event === "failed").length > 0;
    return { signals, failed, slowed: log.some(({ msg }) => /WebAssembly/.test(msg)) };
  };
  const native = await play({});
  expect(native).toMatchObject({ signals: { length: 450 }, failed: size > 1, slowed: false });
  expect(await play({ CC: "no-such-compiler", PRETICK_CACHE: scratchFolder() })).toEqual({ ...native, slowed: true });
});

it("gives another definition another release, and shows drift by name", async () => {
  const desk = new Desk(linear(1)).setFeatures({ define: ["t = imbalance(1)"], features: ["t", "size = bidSize(1)"] });
  const first = await desk.play();
  const second = await desk.setFeatures({ define: ["t = -imbalance(1)"] }).play();
  expect(second.score).toBe(-Number(first.score));
  expect(second.release).not.toBe(first.release);

  desk.steer({ until: 3000, burst: 500 });
  const served = await desk.serve(["--drift-window", "50"]);
  await eventually(() => expect(served.signals).toHaveLength(3000));
  desk.steer({ until: 3500, burst: 500, size: 50 });
  await eventually(async () => expect((await served.status()).drift.features.columns).toContain("size"));
  expect(await (await served.request("/metrics")).text()).toContain('status="overflow"} 0');
});

const ETH = { exchange: "binance", symbol: "ETHUSDT" } as const;
const configOf = (keys: Partial<PipelineFile>) => readPipeline({ features: FEATURES, ...keys }).config;

it.each<[Partial<PipelineFile>, Partial<PipelineFile>, RegExp | undefined]>([
  [{ features: ["mid"], sample: "1s" }, { features: ["mid = 2 * spread"] }, undefined],
  [{ instruments: { a: {}, b: {} } }, { instruments: { b: {}, a: {} } }, /`instruments`/],
  [{ instruments: { a: ETH } }, { instruments: { a: { ...ETH, symbol: "SOLUSDT" } } }, /`instruments`/],
  [{ instruments: { a: ETH } }, { instruments: { a: { ...ETH, streamUrl: "ws://127.0.0.1:1" } } }, undefined],
  [{ instruments: { a: ETH }, symbols: ["A"] }, { instruments: { a: {} }, symbols: ["B", "C"] }, undefined],
])("holds a release made for %j against %j", async (made, running, reason) => {
  const { formulas } = await packFormulas(readPipeline({ features: FEATURES, ...made }));
  const check = expect(() => requireFit({ features: configOf(made).features, formulas }, configOf(running)));
  if (reason) check.toThrow(reason);
  else check.not.toThrow();
});

it.each<[Partial<PipelineFile>, RegExp]>([
  [{ features: ["mid = 2 * spread"] }, /feature 1 is mid, but/],
  [{ features: ["mid"], define: ["mid = spread"] }, /`define`/],
  [{ features: ["mid"], sample: "1s" }, /`sample`/],
])("runs no release of format 1 on %j", (running, reason) => {
  expect(() => requireFit({ features: ["mid"] }, configOf(running))).toThrow(reason);
});

it("takes its horizon from the first label that is a plain time, or else from execution", () => {
  const formula = "y = future(mid, 5)";
  expect(horizonOf(configOf({ labels: [formula, "2s", "3s"] }))).toBe(2e9);
  expect(horizonOf(configOf({ labels: [formula], execution: { horizon: "7s" } }))).toBe(7e9);
});

it("asks for a pipeline's file in place of its bundle", async () => {
  const bundle = scratchFile(
    "alpha.ptk",
    encodeBundle([], undefined, { name: "alpha", file: {}, contexts: [], targets: [] }),
  );
  const { closed, log } = startCommand(["serve", bundle, "--synthetic"]);
  expect(await closed).toEqual([2, null]);
  expect(log.at(-1)?.msg).toMatch(/alpha\.ptk is a pipeline's bundle.*give the pipeline's JSON file/);
});
