// The pipelines that are shipped to every language, with events for each.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { EVENT_BYTES, EVENT_FLAGS, EVENT_KINDS, EVENT_OFFSETS } from "../../src/market/events.ts";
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
    trustBeyondSnapshot: true,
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

/** One bar a second with one column, whose values count from `first`. */
export function bars(first: number, count: number): Uint8Array {
  const bytes = Buffer.alloc(count * EVENT_BYTES);
  for (let i = 0; i < count; i++) {
    const event = bytes.subarray(i * EVENT_BYTES);
    event.writeBigInt64LE(BigInt(1e9 * (first + i)), EVENT_OFFSETS.time);
    event.writeDoubleLE(first + i, EVENT_OFFSETS.price);
    event.set([EVENT_KINDS.column, EVENT_FLAGS.end], EVENT_OFFSETS.kind);
  }
  return bytes;
}

/** Its score is the sum of two bars' values and their changes, times the early input `gain`. Its names would break C. */
export function writeGained(folder: string): string {
  const model = {
    inputs: { x: [1, 2, 2], gain: [1] },
    nodes: [node("sum", "ReduceSum", "x"), node("y", "Mul", "sum gain")],
    outputs: ["y"],
  };
  const features = ['column(*/ "pretick_%s\\)', 'diff(column(*/ "pretick_%s\\))'];
  writeFileSync(join(folder, "gained.onnx"), writeModel(model));
  writeFileSync(join(folder, "gained.onnx.features.json"), JSON.stringify(features));
  const options = { window: { x: 1 }, early: ["gain"] };
  writeFileSync(join(folder, "gained.json"), JSON.stringify({ features, model: { file: "gained.onnx", options } }));
  return join(folder, "gained.json");
}
