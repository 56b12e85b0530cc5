import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  decode,
  eventsFeed,
  loadPipeline,
  type PipelineFile,
  type StudyOptions,
  studyLatency,
  studyScores,
  syntheticFeed,
  type Trade,
} from "../../src/market/index.ts";
import { json, pretick } from "../support/command.ts";
import { example, scratchFolder } from "../support/scratch.ts";
import { modelFile, type Quote, quotesFeed, START_SECONDS, summing } from "./support.ts";

const FEATURES = ["imbalance(1)"];
const atMillis = (millis: number): bigint => BigInt(START_SECONDS) * 1_000_000_000n + BigInt(millis * 1e6);

/** Its score is the imbalance. */
const following = (threshold: number, more: Partial<PipelineFile> = {}) =>
  loadPipeline({
    features: FEATURES,
    model: { file: modelFile(FEATURES, summing([1, 1])), threshold },
    execution: { horizon: "100ms", notional: 1 },
    ...more,
  });

async function withTrades<Result>(study: (onTrade: StudyOptions["onTrade"]) => Result | Promise<Result>) {
  const trades: Trade[] = [];
  return { result: await study((trade) => trades.push(trade)), trades };
}

test("a sweep gives what a study of each threshold gives, and plays the feed no more often", async () => {
  const thresholds = [0.2, 0.8, 0.5];
  const options = { latencies: ["0", "3ms", "cloud"], serviceNs: 2e5 };
  let plays = 0;
  const counted: ReturnType<typeof syntheticFeed> = (market, onTick) => {
    plays++;
    return syntheticFeed(15)(market, onTick);
  };
  const plan = await following(0.3);
  const swept = await withTrades((onTrade) => studyLatency(plan, counted, { ...options, thresholds, onTrade }));
  expect(plays).toBe(2);
  expect(swept.result.latencies.map(({ threshold }) => threshold)).toEqual([0.3, 0.3, 0.3]);
  for (const threshold of thresholds) {
    const own = await following(threshold);
    const { result, trades } = await withTrades((onTrade) => studyLatency(own, counted, { ...options, onTrade }));
    expect(result.latencies[0].edgeBpInterval).not.toBeNull();
    expect(swept.result.sweep.filter((one) => one.threshold === threshold)).toEqual(result.latencies);
    expect(swept.trades.filter((one) => one.threshold === threshold)).toEqual(trades);
  }
});

/** A buy signal from 10 ms on, which the row at 20 ms is the first to hold under sampling; a jump at 25 ms. */
const JUMP: Quote[] = [
  [0, 99, 5, 100, 5],
  [10, 99, 15, 100, 5],
  [25, 101, 5, 102, 5],
  [123, 103, 5, 104, 5],
  [500, 50, 5, 51, 5],
];

test("a trade tells of its signal, its fill and its value", async () => {
  const plan = await following(0.4);
  const { trades } = await withTrades((onTrade) =>
    studyLatency(plan, quotesFeed(JUMP), { latencies: ["15ms"], serviceNs: 0, onTrade }),
  );
  expect(trades).toEqual([
    {
      ...{ latency: "15ms", threshold: 0.4, time: atMillis(10), fillTime: atMillis(25), side: 1, score: 0.5 },
      ...{ mid: 99.5, touch: 100, price: 102, traded: 1, exit: 103.5, edgeBp: expect.closeTo(15_000 / 102, 9) },
    },
  ]);
});

test("under sampling, orders meet the book between the rows", async () => {
  const plan = await following(0.4, { sample: "20ms" });
  const tradesOn = async (quotes: Quote[]) => {
    const options = { latencies: ["1ms", "4ms", "6ms"], serviceNs: 0 };
    const { trades } = await withTrades((onTrade) => studyLatency(plan, quotesFeed(quotes), { ...options, onTrade }));
    return trades.map(({ time, price, exit }) => [time, price, exit]);
  };
  expect(await tradesOn(JUMP)).toEqual([
    [atMillis(20), 100, 101.5],
    [atMillis(20), 100, 103.5],
    [atMillis(20), 102, 103.5],
  ]);
  expect(await tradesOn(JUMP.toSpliced(3, 0, [45, 103, 1, 102, 1], [46, 101, 5, 102, 5]))).toEqual([]);
});

test("a pipeline's table gives the trades that its feed gives, when orders are small", async () => {
  const plan = await following(0.6);
  const table = plan.create().process(await decode(plan, syntheticFeed(15)));
  const options = { latencies: ["0", "2ms", "hybrid"], thresholds: [0.6], serviceNs: 5e5 };
  const execution = { horizon: "100ms", notional: 1 };
  const fed = await withTrades((onTrade) => studyLatency(plan, syntheticFeed(15), { ...options, onTrade }));
  const tabled = await withTrades((onTrade) => studyScores(table, { ...options, execution, onTrade }));
  expect(fed.trades.length).toBeGreaterThan(100);
  expect(tabled.trades).toEqual(fed.trades);
  expect(fed.result.sweep).toMatchObject(tabled.result.sweep);
});

test.each([undefined, "20ms"])("a study goes on from a snapshot, on decoded events, with sample %s", async (sample) => {
  const plan = await following(0.4, { sample });
  const earlier = plan.create();
  earlier.process(await decode(plan, quotesFeed([[-3000, 99, 5, 100, 5]])));
  const options = { latencies: ["1ms", "15ms"], serviceNs: 0 };
  const events = eventsFeed(await decode(plan, quotesFeed(JUMP)));
  const start = earlier.snapshot();
  const resumed = await withTrades((onTrade) => studyLatency(plan, events, { ...options, start, onTrade }));
  const whole = quotesFeed([[-3000, 99, 5, 100, 5], ...JUMP]);
  const { trades } = await withTrades((onTrade) => studyLatency(plan, whole, { ...options, onTrade }));
  expect(trades.length).toBe(2);
  expect(resumed.trades).toEqual(trades);
});

const tableOf = (millis: number[], bid = millis.map(() => 99)) => ({
  time: BigInt64Array.from(millis, atMillis),
  bid,
  ask: millis.map(() => 100),
  score: millis.map((_, row) => (row === 0 ? 1 : Number.NaN)),
});

test.each([
  ["good prices", tableOf([0, 500, 2000]), 1],
  ["bars, which have no silences", tableOf([0, 60_000, 120_000]), 1],
  ["a crossed book", tableOf([0, 500, 2000], [99, 101, 99]), 0],
  ["a missing price", tableOf([0, 500, 2000], [99, Number.NaN, 99]), 0],
  ["a stale row", { ...tableOf([0, 500, 2000]), status: [0, 4, 0] }, 0],
  ["a silence", tableOf([0, 500, 60_000]), 0],
])("a table's trade across %s", (_, table, trades) => {
  expect(studyScores(table, { latencies: ["0"] }).sweep).toMatchObject([{ signals: 1, trades, unvalued: 1 - trades }]);
});

test("bad tables and options are refused by name", async () => {
  const table = tableOf([0, 1, 2]);
  expect(() => studyScores(tableOf([0, 5, 3]))).toThrow("time goes back by 0.002 s at row 2");
  expect(() => studyScores({ ...table, score: [1] })).toThrow("score has 1 rows, and time has 3");
  expect(() => studyScores({ ...table, bid: [101, 101, 101] })).toThrow("no higher than ask");
  expect(() => studyScores(table, { thresholds: [-1] })).toThrow("thresholds[0]");
  expect(() => studyScores(table, { latencies: ["10"] })).toThrow("the latency 10 is neither");
  expect(() => studyScores(table, { execution: { horizon: "1" } })).toThrow("execution.horizon");
  const plan = await loadPipeline({ features: FEATURES });
  await expect(studyLatency(plan, quotesFeed(JUMP), { thresholds: [1] })).rejects.toThrow("has no model");
});

test("the command sweeps thresholds, and writes the trades", async () => {
  const path = join(scratchFolder(), "trades.csv");
  const command = ["replay", example("binance/pipeline.json"), "--synthetic", "--latency", "1ms", "--thresholds"];
  const { sweep } = await json(...command, "0.7,1", "--trades-out", path);
  const [header, ...lines] = readFileSync(path, "utf8").trim().split("\n");
  expect(header).toBe("latency,threshold,time_ns,fill_time_ns,side,score,mid,touch,price,traded,exit,edge_bp");
  const counts = ["1ms,0.7,", "1ms,1,"].map((start) => lines.filter((line) => line.startsWith(start)).length);
  expect(sweep.map(({ trades }: { trades: number }) => trades)).toEqual(counts);
  expect(counts[0]).toBeGreaterThan(counts[1]);
  expect((await pretick(...command, "0.7,high")).stderr).toContain("a number, 0 or more");
});
