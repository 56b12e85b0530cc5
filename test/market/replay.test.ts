import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import {
  type Feed,
  loadPipeline,
  type PipelineFile,
  type StudyOptions,
  studyLatency,
  writeFeatures,
} from "../../src/market/index.ts";
import { Tally } from "../../src/market/replay/tally.ts";
import { Trader } from "../../src/market/replay/trader.ts";
import { json, pretick } from "../support/command.ts";
import { Random } from "../support/random.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeShared } from "../support/shared.ts";
import { modelFile, type Quote, quotesFeed, recording, START_SECONDS, summing } from "./support.ts";

const EXAMPLE = example("binance/pipeline.json");

/** Studies a model that follows the imbalance. */
async function study(feed: Feed, options: StudyOptions, execution: PipelineFile["execution"] = {}) {
  const features = ["imbalance(1)"];
  const model = { file: modelFile(features, summing([1, 1])), threshold: 0.5 };
  const plan = await loadPipeline({ features, model, execution: { horizon: "100ms", notional: 100, ...execution } });
  return (await studyLatency(plan, feed, { serviceNs: 0, ...options })).latencies;
}

/** A buy signal at 10 ms, and a jump at 15 ms. */
const JUMP: Quote[] = [
  [0, 99, 5, 100, 5],
  [10, 99, 50, 100, 5],
  [15, 101, 5, 102, 5],
  [500, 50, 5, 51, 5],
];

test("an order meets the book as it stood after its delay", async () => {
  const [quick, slow, fine] = await study(quotesFeed(JUMP), { latencies: ["4ms", "5ms", "10us"] }, { feeBp: 2 });
  const near = (value: number) => expect.closeTo(value, 6);
  expect(quick).toMatchObject({
    delayNs: 4e6,
    trades: 1,
    edgeBp: near(150),
    netEdgeBp: near(148),
    slippagePerMillion: near(0),
    hitRate: 1,
  });
  expect(slow).toMatchObject({
    edgeBp: near(-5000 / 102),
    slippagePerMillion: near(20_000),
    hitRate: 0,
    falseSignalRate: 0,
  });
  expect([quick.resolved, fine.resolved, quick.edgeBpInterval]).toEqual([true, false, null]);
});

test("an order walks the levels, and gets no more than they hold", async () => {
  const feed: Feed = async (market, onTick) => {
    for (const seconds of [0, 1]) {
      market.advance({ seconds, nanos: 0 });
      market.setBook(
        [[98, 50]],
        [
          [100, 1],
          [110, 1],
        ],
      );
      onTick();
    }
  };
  const [result] = await study(feed, { latencies: ["0"] }, { notional: 420 });
  expect(result).toMatchObject({
    fillRate: 0.5,
    edgeBp: expect.closeTo(1e4 * (99 / 105 - 1), 6),
    falseSignalRate: 1,
    unvalued: 1,
  });
});

test("a tick waits behind an earlier one, and gives way to a later one", async () => {
  const latencies = ["on-device"];
  const [alone] = await study(quotesFeed(JUMP), { latencies, serviceNs: 3e6 });
  const [queued] = await study(quotesFeed(JUMP.toSpliced(1, 0, [9.5, 99, 5, 100, 5])), { latencies, serviceNs: 3e6 });
  const [overtaken] = await study(quotesFeed(JUMP), { latencies, serviceNs: 20e6 });
  expect([alone.hitRate, queued.hitRate, overtaken.trades]).toEqual([1, 0, 0]);
});

test.each([
  ["is prepared", 200, 202],
  ["is answering: for the answer, and then all that its own needs", 1, 2 + 25 + 2],
  ["has just begun to prepare: for one slice, and then the rest that its own answer needs", 3, 12 + 15 + 2],
  ["prepares for later ticks: for one slice", 45, 52 + 2],
  ["is in its last, short slice", 93, 97 + 2],
])("a tick waits, when the pipeline %s", async (_, arrival, answered) => {
  const { market } = (await loadPipeline({ features: ["imbalance(1)"] })).create();
  const topAt = (bid: number) => ({
    bidPrices: Float64Array.of(bid),
    bidSizes: Float64Array.of(5),
    askPrices: Float64Array.of(bid + 1),
    askSizes: Float64Array.of(5),
  });
  const hitsIfPriceJumpsAt = (jump: number): number => {
    const trader = new Trader(
      { service: 2, prepare: 95, slice: 10, catchUp: 25, transit: [0, 0] },
      { horizon: 500, spacing: 1, notional: 1, multiplier: 1, feeBp: 0 },
      market,
    );
    trader.decide(0, 0, topAt(99));
    trader.decide(arrival, 1, topAt(99));
    trader.settle(jump, topAt(99));
    trader.settle(1000, topAt(101));
    return trader.tally.sum("hits");
  };
  expect([hitsIfPriceJumpsAt(answered - 0.5), hitsIfPriceJumpsAt(answered + 0.5)]).toEqual([0, 1]);
});

test.each<[string, Quote[]]>([
  ["a crossed book", JUMP.toSpliced(3, 0, [50, 102, 1, 102, 1])],
  ["a long silence", JUMP.with(3, [60_000, 50, 5, 51, 5])],
])("no trade is valued across %s", async (_, quotes) => {
  expect(await study(quotesFeed(quotes), { latencies: ["0"] })).toMatchObject([
    { trades: 0, unvalued: 1, edgeBp: null },
  ]);
});

test("intervals hold the true mean about 95% of the time", () => {
  const random = new Random(1);
  const held = range(200).filter(() => {
    const tally = new Tally();
    for (const block of range(40)) Object.assign(tally.block(block), { gain: random.uniform(), traded: 1 });
    const [low, high] = tally.ratio("gain", "traded").interval ?? [];
    return Number(low) < 0.5 && Number(high) > 0.5;
  });
  expect(held.length).toBeGreaterThan(178);
  expect(held.length).toBeLessThan(198);
});

test("labels look exactly their horizon ahead, and rows without a future are left out", async () => {
  const path = join(scratchFolder(), "features.csv");
  const quotes = [100, 200, 400, 100].map((mid, i): Quote => [10 * i, mid - 1, 1, mid + 1, 1]);
  await writeFeatures(
    path,
    await loadPipeline({ features: ["scale(mid, 0, 2)"], labels: ["9ms", "10ms"] }),
    quotesFeed(quotes),
  );
  expect(readFileSync(path, "utf8").trim().split("\n")).toEqual([
    'time_ns,"scale(mid,0,2)",label(9ms),label(10ms)',
    `${START_SECONDS}000000000,50,0,10000`,
    `${START_SECONDS}010000000,100,0,10000`,
  ]);
});

test.each<[string, Quote, number]>([
  ["a crossed book", [35, 101, 1, 101, 1], 40],
  ["a feature that is not finite", [35, 99, 1e39, 101, 1], 40],
  ["a silence", [30, 99, 1, 101, 1], 60_000],
])("a row of NaN marks %s in the training data", async (_, odd, resumed) => {
  const path = join(scratchFolder(), "features.csv");
  const run = (start: number, size: number) => range(4).map((i): Quote => [start + 10 * i, 99, size, 101, 1]);
  const plan = await loadPipeline({ features: ["bidSize(1)"], labels: ["1ms"] });
  await writeFeatures(path, plan, quotesFeed([...run(0, 1), odd, ...run(resumed, 2)]));
  const sizes = readFileSync(path, "utf8").trim().split("\n").slice(1);
  expect(sizes.map((line) => line.split(",")[1]).join()).toMatch(/^(1,)+NaN,2,2,2$/);
});

test("the command compares pipelines on the synthetic feed, and its report keeps names as text", async () => {
  const config = JSON.parse(readFileSync(EXAMPLE, "utf8"));
  const other = { ...config, name: "<script>x</script>", model: { file: example("binance/model.onnx"), threshold: 1 } };
  const report = join(scratchFolder(), "report.html");
  const flags = [
    "--latency",
    "0,cloud",
    "--compare",
    scratchFile("other.json", JSON.stringify(other)),
    "--report",
    report,
  ];
  const { synthetic, latencies, compared, signals } = await json("replay", EXAMPLE, "--synthetic", ...flags);
  expect([synthetic, latencies[0].delayNs]).toEqual([true, 0]);
  expect(latencies[0].edgeBp).toBeGreaterThan(latencies[1].edgeBp);
  expect(compared[0].signals).toBeLessThan(signals);
  const html = readFileSync(report, "utf8");
  expect(html).toContain("SYNTHETIC");
  expect(html).toContain("&lt;script&gt;x&lt;/script&gt;");
  expect(html).not.toContain("<script");
});

test("the command merges named recordings, and writes named features, labels and events", async () => {
  const bars = (...closes: number[]) =>
    scratchFile(
      "bars.csv",
      `close_time,close\n${closes.map((close, i) => `2024-01-0${i + 1}T00:00Z,${close}`).join("\n")}`,
    );
  const file = {
    instruments: { eth: {}, btc: {} },
    define: ["ratio = btc.mid / mid"],
    features: ["twice = 2 * ratio"],
    labels: ["next = future(ratio, 1)"],
    sample: "1d",
  };
  const [features, events] = ["features.csv", "all.events"].map((name) => join(scratchFolder(), name));
  const path = scratchFile("pipeline.json", JSON.stringify(file));
  const data = [`eth=${bars(1, 2, 4, 8)}`, `btc=${bars(10, 30, 80, 80)}`];
  await json("replay", path, ...data, "--features-out", features, "--events-out", events);
  expect(readFileSync(features, "utf8").trim().split("\n")).toEqual([
    "time_ns,twice,label(next)",
    "1704067200000000000,20,15",
    "1704153600000000000,30,20",
  ]);
  const table = (await loadPipeline(path)).create().process(readFileSync(events));
  expect([...table.features[0]]).toEqual([20, 30, 40]);
});

test("the command names a fault's place, and never writes over its data", async () => {
  const data = scratchFile("feed.txt", '1700000000000 {"u":1}');
  const broken = await pretick("replay", EXAMPLE, data);
  expect(broken).toMatchObject({
    code: 2,
    stderr: `pretick: ${data}: line 1: this quote message lacks some of its fields\n`,
  });
  expect((await pretick("replay", EXAMPLE, data, "--signals-out", data)).stderr).toContain("is also an input");
});

describeShared("the example pipeline", () => {
  test("has an edge that latency wears down, on every Binance recording", async () => {
    const names = readdirSync(recording("binance"));
    expect(names).toHaveLength(6);
    for (const name of names) {
      const { latencies } = await json("replay", EXAMPLE, recording(`binance/${name}`), "--latency", "0,50ms");
      expect(latencies[0].edgeBpInterval[0]).toBeGreaterThan(0);
      expect(latencies[0].edgeBp).toBeGreaterThan(latencies[1].edgeBp);
    }
  });
});
