import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { BinanceRecording } from "../../src/market/feeds/binance/recording.ts";
import {
  type Book,
  type DataOptions,
  type Feed,
  Market,
  recordedFeed,
  Top,
  timestampOf,
} from "../../src/market/index.ts";
import { type ModelSpec, node, writeModel } from "../support/onnx-writer.ts";
import { scratchFile } from "../support/scratch.ts";
import { SHARED } from "../support/shared.ts";

export const recording = (name: string): string => join(SHARED, "market", name);
export const binanceLines = (name: string): string[] =>
  gunzipSync(readFileSync(recording(`binance/${name}.gz`)))
    .toString()
    .trim()
    .split("\n");

export const linesFeed =
  (lines: readonly string[]): Feed =>
  (market, onTick) =>
    new BinanceRecording(market).play([Buffer.from(lines.join("\n"))], onTick);

/** The best levels of each side, as [price, size]. */
export function levelsOf(book: Book, depth: number): { bids: number[][]; asks: number[][] } {
  const { bidPrices, bidSizes, askPrices, askSizes } = new Top(depth).copy(book);
  const pairs = (prices: Float64Array, sizes: Float64Array) =>
    Array.from(prices, (price, level) => [price, sizes[level]]).filter(([, size]) => size > 0);
  return { bids: pairs(bidPrices, bidSizes), asks: pairs(askPrices, askSizes) };
}

export async function ticksOf(paths: string | string[], options: DataOptions = {}, depth = 1, columns: string[] = []) {
  const market = new Market(depth, columns);
  const tick = () => ({
    time: timestampOf(market),
    ...levelsOf(market.book, depth),
    flow: market.flow,
    columns: [...market.columns],
  });
  const ticks: ReturnType<typeof tick>[] = [];
  await recordedFeed([paths].flat(), options)(market, () => ticks.push(tick()));
  return ticks;
}

export type Quote = readonly [
  millis: number,
  bid: number,
  bidSize: number,
  ask: number,
  askSize: number,
  flow?: number,
];
export const START_SECONDS = 1_700_000_000;

export const quotesFeed =
  (quotes: readonly Quote[]): Feed =>
  async (market, onTick) => {
    for (const [millis, bid, bidSize, ask, askSize, flow] of quotes) {
      market.advance({ seconds: START_SECONDS + Math.floor(millis / 1000), nanos: Math.round((millis % 1000) * 1e6) });
      market.setBook([[bid, bidSize]], [[ask, askSize]]);
      if (flow) market.trade(flow);
      onTick();
    }
  };

export function modelFile(features: readonly string[], spec: ModelSpec): string {
  const path = scratchFile("model.onnx", writeModel(spec));
  writeFileSync(`${path}.features.json`, JSON.stringify(features));
  return path;
}

/** Its score is the sum of its input. */
export const summing = (dims: number[]): ModelSpec => ({
  inputs: { x: dims },
  nodes: [node("y", "ReduceSum", "x")],
  outputs: ["y"],
});
