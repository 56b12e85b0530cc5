// Plays the recordings that have enough book data through the example pipeline.
import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { Option } from "commander";
import { loadPipeline, recordedFeed } from "../src/market/index.ts";
import type { Pipeline } from "../src/market/pipeline/pipeline.ts";

/** Each is a folder, and the start of the names of one instrument's files. These four were recorded side by side. */
export const BINANCE = ["binance/spot_btcusdt", "binance/spot_ethusdt", "binance/usdm_btcusdt", "binance/cm_btcusd"];
export const ES = "databento/esh4";

export const marketOption = new Option("--market <folder>", "the recordings").default(
  join(import.meta.dirname, "../../shared/market"),
);

export const plan = await loadPipeline(join(import.meta.dirname, "../examples/binance/pipeline.json"));

export function play(market: string, recording: string, onTick: (pipeline: Pipeline) => void): Promise<void> {
  const folder = join(market, dirname(recording));
  const files = readdirSync(folder).filter((file) => file.startsWith(basename(recording)));
  return plan.create().run(recordedFeed(files.sort().map((file) => join(folder, file))), onTick);
}
