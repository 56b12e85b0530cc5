import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range, total } from "../../src/base/lists.ts";
import { compile } from "../../src/index.ts";
import { loadPipeline, type PipelineFile, type RunOptions, writeContext } from "../../src/market/index.ts";
import { forSeeds } from "../support/random.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";
import { modelFile, type Quote, quotesFeed, START_SECONDS, summing } from "./support.ts";

async function play(file: PipelineFile, quotes: readonly Quote[], options?: RunOptions) {
  const ticks: { status: string; score: number; side: number; row: number[] }[] = [];
  const pipeline = (await loadPipeline(file)).create();
  await pipeline.run(
    quotesFeed(quotes),
    ({ status, score, side, features }) => ticks.push({ status, score, side, row: [...features.row] }),
    options,
  );
  return ticks;
}

const steady = (millis: number, bidSize = 1): Quote => [millis, 99, bidSize, 101, 1];

test("features equal their definitions over the whole past", () =>
  forSeeds(10, async (random) => {
    let time = 0;
    const quotes = range(1500).map((): Quote => {
      time += random.int(0, 9);
      return [time, random.int(97, 99), random.int(1, 9), random.int(100, 102), random.int(1, 9), random.int(-2, 2)];
    });
    const [, bid, bidSize, ask, askSize] = quotes[quotes.length - 1];
    const midOf = (quote: Quote) => (quote[1] + quote[3]) / 2;
    const weight = ([millis]: Quote) => Math.exp((millis - time) / 50);
    const decayed = (term: (now: Quote, before: Quote) => number) =>
      total(quotes.slice(1).map((now, i) => weight(now) * term(now, quotes[i])));
    const average = (term: (quote: Quote) => number) =>
      total(quotes.map((quote) => weight(quote) * term(quote))) / total(quotes.map(weight));
    const [mid, meanSize] = [(bid + ask) / 2, average((quote) => quote[2])];
    const joined = (price: number, size: number, oldPrice: number, oldSize: number) =>
      price > oldPrice ? size : price < oldPrice ? -oldSize : size - oldSize;
    const expected = {
      mid,
      spread: (1e4 * (ask - bid)) / mid,
      microprice: (bid * askSize + ask * bidSize) / (bidSize + askSize),
      "imbalance(1)": (bidSize - askSize) / (bidSize + askSize),
      "fromMid(askPrice(1))": (1e4 * (ask - mid)) / mid,
      "scale(askSize(1), 2, 4)": (askSize - 2) / 4,
      "return(50ms)": 1e4 * (mid / midOf(quotes.findLast(([millis]) => millis <= time - 50) as Quote) - 1),
      "volatility(50ms)": Math.sqrt(decayed((now, before) => (1e4 * (midOf(now) / midOf(before) - 1)) ** 2)),
      "tradeFlow(50ms)": decayed((now) => now[5] ?? 0),
      "ofi(50ms)": decayed(
        (now, old) => joined(now[1], now[2], old[1], old[2]) - joined(-now[3], now[4], -old[3], old[4]),
      ),
      "zscore(bidSize(1), 50ms)": (bidSize - meanSize) / Math.sqrt(average((quote) => (quote[2] - meanSize) ** 2)),
    };
    const ticks = await play({ features: Object.keys(expected) }, quotes);
    expect(ticks.at(-1)?.row).toEqual(Object.values(expected).map((value) => expect.closeTo(value, 9)));
  }));

test("only a ready tick gives a signal, and a bad book starts the warm-up again", async () => {
  const features = ["bidSize(1)", "return(10ms)"];
  const quotes: Quote[] = [
    steady(0),
    steady(9),
    steady(10),
    [11, 101, 1, 101, 1],
    steady(12),
    steady(22, 1e39),
    steady(23, 3),
  ];
  const ticks = await play({ features, model: { file: modelFile(features, summing([1, 2])), threshold: 2 } }, quotes);
  expect(ticks.map(({ status, score, side }) => `${status} ${score} ${side}`)).toEqual([
    "warming NaN 0",
    "warming NaN 0",
    "ready 1 0",
    "crossed NaN 0",
    "warming NaN 0",
    "non-finite NaN 0",
    "ready 3 1",
  ]);
});

test("a silence starts the features and the model again", async () => {
  const features = ["return(10ms)"];
  const model = { file: modelFile(features, summing([1, 2, 1])), options: { window: { x: 1 } } };
  const moved = (millis: number): Quote => [millis, 199, 1, 201, 1];
  const quotes = [steady(0), steady(10), steady(20), moved(3_600_000), moved(3_600_010), moved(3_600_020)];
  const ticks = await play({ features, model }, quotes);
  expect(ticks.map(({ status, score }) => (status === "ready" ? score : status))).toEqual([
    ...["warming", "warming", 0],
    ...["warming", "warming", 0],
  ]);
});

test("so does a silence of the book alone, though trades go on", async () => {
  const pipeline = (await loadPipeline({ features: ["return(1s)"] })).create();
  const statuses = [100, 100, 0, 0, 200, 200].map((mid, i) => {
    pipeline.market.advance({ seconds: START_SECONDS + 2 * i, nanos: 0 });
    if (mid) pipeline.market.setBook([[mid - 1, 1]], [[mid + 1, 1]]);
    else pipeline.market.trade(1);
    return pipeline.tick();
  });
  expect(statuses).toEqual(["warming", "ready", "ready", "ready", "warming", "ready"]);
});

test("a window takes every row of a burst, and only the last is answered", async () => {
  const features = ["bidSize(1)"];
  const file = { features, model: { file: modelFile(features, summing([1, 3, 1])), options: { window: { x: 1 } } } };
  const quotes = [1, 2, 4, 8, 16].map((size, i) => steady(i, size));
  expect((await play(file, quotes)).map(({ status, score }) => (status === "ready" ? score : status))).toEqual([
    "warming",
    "warming",
    7,
    14,
    28,
  ]);
  expect(await play(file, quotes, { coalesce: true })).toMatchObject([{ score: 28 }]);
});

test("a bundle serves as the model", async () => {
  const features = ["bidSize(1)", "mid"];
  const source = modelFile(features, summing([1, 2]));
  const file = join(scratchFolder(), "model.ptk");
  await (await compile(source)).save(file);
  await expect(loadPipeline({ features: features.toReversed(), model: { file } })).rejects.toThrow("its feature 1");
  expect(await play({ features, model: { file } }, [steady(0, 5)])).toMatchObject([{ score: 105 }]);
});

test("swapped features are refused", async () => {
  const [first, second, ...rest] = JSON.parse(readFileSync(example("binance/pipeline.json"), "utf8")).features;
  const swapped = loadPipeline({ features: [second, first, ...rest], model: { file: example("binance/model.onnx") } });
  await expect(swapped).rejects.toThrow("its feature 1 is imbalance(1), but the pipeline's is spread");
});

test.each<[object, string]>([
  [{ features: ["midd"] }, "feature midd: there is no such feature"],
  [{ features: ["ofi(5)"] }, "expected a time above 0, such as 100ms, not 5"],
  [{ features: ["mid(1)"] }, "no use for 1"],
  [{ features: ["zscore(ofi(1s), 1s"] }, "brackets do not match"],
  [{ features: ["mid", " mid"] }, "listed twice"],
  [{ features: ["mid"], execution: { fee: 1 } }, 'execution: Unrecognized key: "fee"'],
  [{ features: ["mid"], data: { timeZone: "Mars" } }, "data.timeZone"],
])("refuses the pipeline %j", (file, message) => expect(loadPipeline(file as PipelineFile)).rejects.toThrow(message));

test("a plugin adds a feature", async () => {
  const source = `export const times = (args) => { const by = args.number();
    return { depth: 1, memory: 0, update(view, row, at) { row[at] = by * view.mid; } }; };`;
  expect(await play({ features: ["times(3)"], plugins: [scratchFile("mine.mjs", source)] }, [steady(0)])).toMatchObject(
    [{ row: [300] }],
  );
});

test("context gives what followed like states, and is not ready while its snapshot lies in the future", async () => {
  // The mid rises by 1% after a large bid, and falls back after a small one.
  const past = range(3000).map((i): Quote => (i % 2 ? [i, 100, 1, 102, 1] : [i, 99, 9, 101, 1]));
  const file = join(scratchFolder(), "context.json");
  await writeContext(file, await loadPipeline({ features: ["bidSize(1)"], labels: ["1ms"] }), quotesFeed(past));
  expect(JSON.parse(readFileSync(file, "utf8")).asOf).toBe(START_SECONDS + 3);
  const ticks = await play({ features: [`context(${file}, 5)`] }, [steady(2999, 8), steady(3000, 8), steady(3001, 2)]);
  expect(ticks).toMatchObject([
    { status: "warming" },
    { status: "ready", row: [expect.closeTo(100, 9)] },
    { status: "ready", row: [expect.closeTo(-1e4 / 101, 9)] },
  ]);
});
