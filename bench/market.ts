// Times the path from a raw Binance message to a signal beside the usual way, and the replay of by-order data.
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { GCProfiler, getHeapStatistics } from "node:v8";
import { Command } from "commander";
import { defined } from "../src/base/errors.ts";
import { nonNegative } from "../src/cli/arguments.ts";
import { formatCount, formatMicros, table } from "../src/cli/terminal.ts";
import { readBytes } from "../src/data/unpack.ts";
import { BinanceRecording } from "../src/market/feeds/binance/recording.ts";
import { DbnReader } from "../src/market/feeds/databento/dbn.ts";
import { DatabentoDecoder } from "../src/market/feeds/databento/records.ts";
import { type Feed, loadPipeline, recordedFeed } from "../src/market/index.ts";
import { summarize } from "../src/measure/latency.ts";
import { openOnnxRuntime } from "../src/measure/onnxruntime.ts";

const fromHere = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const command = new Command("npm run bench:market --")
  .argument("[recordings...]", "Binance recordings", [fromHere("../../shared/market/binance/spot_btcusdt_20240808.gz")])
  .option(
    "--orders <file>",
    "a by-order DBN file",
    fromHere("../../shared/market/databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst"),
  )
  .option("--seconds <number>", "how much of a recording is played at its own pace", nonNegative, 20)
  .parse();
const { orders, seconds } = command.opts<{ orders: string; seconds: number }>();
const plan = await loadPipeline(fromHere("../examples/binance/pipeline.json"));

interface Line {
  readonly bytes: Buffer;
  readonly millis: number;
}

/** Takes a line. Returns whether it gave a score, or the promise of one. */
type Contender = (bytes: Buffer) => boolean | Promise<unknown>;

function pretick(): Contender {
  const pipeline = plan.create();
  const recording = new BinanceRecording(pipeline.market);
  return (bytes) => recording.takeLine(bytes, 0, bytes.length) && pipeline.tick() === "ready";
}

const rival = await openOnnxRuntime(fromHere("../examples/binance/model.onnx"), defined(plan.model).inputs);

/** The usual way, and a lenient one: it checks no sequence, never sorts its book, and borrows our features. */
function usual(): Contender {
  const pipeline = plan.create();
  const { market, features } = pipeline;
  const [bids, asks] = [new Map<number, number>(), new Map<number, number>()];
  const apply = (side: Map<number, number>, levels: string[][]): void => {
    for (const [price, size] of levels)
      Number(size) ? side.set(Number(price), Number(size)) : side.delete(Number(price));
  };
  return (bytes) => {
    const text = bytes.toString();
    const parsed = JSON.parse(text.slice(text.indexOf(" ")));
    const message = parsed.data ?? parsed;
    market.advance({ seconds: Number(text.slice(0, 10)), nanos: Number(text.slice(10, 19)) });
    if (message.q) market.trade(message.m ? -Number(message.q) : Number(message.q));
    else if (message.B)
      market.setBook([[Number(message.b), Number(message.B)]], [[Number(message.a), Number(message.A)]]);
    else {
      apply(bids, message.b ?? message.bids);
      apply(asks, message.a ?? message.asks);
    }
    if (pipeline.update() !== "ready") return false;
    (rival.inputs[0].data as Float32Array).set(features.row);
    return rival.run();
  };
}

/** The times, in microseconds, of the lines that gave a score. From `pacedFrom` on, it sleeps until each is due. */
async function time(take: Contender, lines: readonly Line[], pacedFrom = lines.length): Promise<Float64Array> {
  const times = new Float64Array(lines.length);
  const neverWoken = new Int32Array(new SharedArrayBuffer(4));
  let [count, origin] = [0, 0];
  for (let i = 0; i < lines.length; i++) {
    if (i === pacedFrom) [count, origin] = [0, performance.now() - lines[i].millis];
    if (i > pacedFrom) Atomics.wait(neverWoken, 0, 0, origin + lines[i].millis - performance.now());
    const start = performance.now();
    const scored = take(lines[i].bytes);
    if (typeof scored !== "boolean") await scored;
    if (scored) times[count++] = 1000 * (performance.now() - start);
  }
  return times.slice(0, count).sort();
}

/** Over the second half of the recording, when the book's arrays have reached their size. */
function bytesPerMessage(lines: readonly Line[]): number {
  const take = pretick();
  const play = (start: number, end: number): void => {
    for (let i = start; i < end; i++) take(lines[i].bytes);
  };
  const half = lines.length >> 1;
  play(0, half);
  const profiler = new GCProfiler();
  profiler.start();
  const before = getHeapStatistics().used_heap_size;
  play(half, lines.length);
  let bytes = getHeapStatistics().used_heap_size - before;
  for (const { beforeGC, afterGC } of profiler.stop().statistics) {
    bytes += beforeGC.heapStatistics.usedHeapSize - afterGC.heapStatistics.usedHeapSize;
  }
  return bytes / half;
}

// This goes first, because the lines held below would slow the collection of the unpacker's garbage.
const ORDER_RECORD_BYTES = 56;
const PASSES = 15;
const unpacked = await buffer(readBytes(orders));
const records = Math.floor(unpacked.length / ORDER_RECORD_BYTES);
const fromMemory: Feed = (market, onTick) =>
  new DbnReader(new DatabentoDecoder(market), undefined).play(Readable.from([unpacked]), onTick);

async function eventsPerSecond(features: string[], feed: Feed): Promise<string> {
  const withoutModel = await loadPipeline({ features });
  const rates = new Float64Array(PASSES);
  for (const pass of rates.keys()) {
    const start = performance.now();
    await withoutModel.create().run(feed, () => {});
    rates[pass] = (1000 * records) / (performance.now() - start);
  }
  return formatCount(rates.sort()[PASSES >> 1]);
}

const rates = [["events a second by order", "from the file", "unpacked"]];
for (const features of [["imbalance(5)"], plan.config.features]) {
  const label = `features: ${features.length}`;
  rates.push([
    label,
    await eventsPerSecond(features, recordedFeed([orders])),
    await eventsPerSecond(features, fromMemory),
  ]);
}
console.log(`${table(rates, "lrr")}\n`);

for (const path of command.processedArgs[0] as string[]) {
  const texts = (await buffer(readBytes(path))).toString().trim().split("\n");
  const lines = texts.map((text) => ({ bytes: Buffer.from(text), millis: Number(text.slice(0, 19)) / 1e6 }));
  const pacedFrom = lines.findIndex(({ millis }) => millis >= lines[lines.length - 1].millis - 1000 * seconds);
  const rows = [["", "Pretick p50", "p99", "usual p50", "p99", "ratio of p50"]];
  for (const [pace, from] of [
    ["warm-up", undefined],
    ["back to back", undefined],
    ["recorded pace", pacedFrom],
  ] as const) {
    const [ours, theirs] = [summarize(await time(pretick(), lines, from)), summarize(await time(usual(), lines, from))];
    rows.push([
      pace,
      ...[ours.p50, ours.p99, theirs.p50, theirs.p99].map(formatMicros),
      (theirs.p50 / ours.p50).toFixed(1),
    ]);
  }
  const allocated = [1, 2, 3].map(() => bytesPerMessage(lines))[2];
  console.log(`${path}\n${table(rows, "lrrrrr")}\nallocated per message: ${allocated.toFixed(2)} bytes\n`);
}
await rival.release();
