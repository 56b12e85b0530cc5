// The pipelines that are shipped to every language, with events for each.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { mergedFeed, type PipelineTable, STATUSES, syntheticFeed } from "../../src/market/index.ts";
import { node, writeModel } from "../support/onnx-writer.ts";

const SECONDS = 14;
const FEATURES = [
  "imbalance(3)",
  "lead = btc.return(100ms)",
  "stretch = rollingZscore(ratio, 40)",
  "middle = rollingMedian(spread + tradeVolume, 200ms)",
  "pretick_kernel1 = ema(btc.imbalance(1), 10)",
];

/** Two instruments, rows by the clock, and a model with a window of 8 rows. Returns the pipeline's file. */
export function writeLeadLag(folder: string, changes: object = {}): string {
  const model = {
    inputs: { x: [1, 8, FEATURES.length] },
    nodes: [node("bent", "Tanh", "x"), node("y", "ReduceSum", "bent")],
    outputs: ["y"],
  };
  const names = FEATURES.map((feature) => feature.split(" = ")[0]);
  writeFileSync(join(folder, "window.onnx"), writeModel(model));
  writeFileSync(join(folder, "window.onnx.features.json"), JSON.stringify(names));
  const file = {
    instruments: { eth: {}, btc: {} },
    define: ["ratio = log(btc.mid / mid)"],
    features: FEATURES,
    labels: ["100ms", "high = future(rollingMax(mid, 50ms), 50ms)"],
    sample: "10ms",
    model: { file: "window.onnx", options: { window: { x: 1 } }, threshold: 0.5 },
    ...changes,
  };
  writeFileSync(join(folder, "lead-lag.json"), JSON.stringify(file));
  return join(folder, "lead-lag.json");
}

export const oneFeed = () => syntheticFeed(SECONDS);
export const twoFeeds = () => mergedFeed({ eth: syntheticFeed(SECONDS, 1), btc: syntheticFeed(SECONDS, 2) });

export type Row = (string | number)[];

/** Rows as the example engines print them. Equal numbers have equal bits, and so do zeros. */
export const rowsOf = (table: PipelineTable): Row[] =>
  Array.from(table.time, (time, i) => [
    `${time}`,
    STATUSES[table.status[i]],
    ...[table.score, table.side, ...table.features].map((column) => column[i]),
  ]);

export const parseRows = (printed: string): Row[] =>
  printed
    .split("\n")
    .filter(Boolean)
    .map((line) => line.split(" ").map((word, i) => (i < 2 ? word : Number(word.replace("inf", "Infinity")))));
